//! The Lease that admits one run. Its expiry is found by watching for a renewal, so no two clocks
//! need agree.

use std::cell::{Cell, RefCell};

use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use crate::engine::assessment::gather_facts::{self, API_PATIENCE};
use crate::engine::prelude::*;
use crate::engine::wait::Guard;
use crate::model::k8s::{Holder, LEASE_DURATION, LeaseRecord};
use crate::ports::Answer;

const RENEWAL: Duration = Duration::from_secs(2);
/// Long enough to see a renewal, for a command that changes nothing.
pub const GLANCE: Duration = Duration::from_secs(6);
/// A holder starts nothing once its last renewal is this old, well before anyone may take over.
pub const TRUSTED_FOR: Duration = Duration::from_secs(15);

/// Who asks for the cluster.
pub struct Caller {
    pub identity: String,
    /// Its command line.
    pub command: String,
    /// Whether to take it even from a run that is alive.
    pub takes_over: bool,
}

pub enum LeaseState {
    Free,
    Expired(LeaseRecord),
    Held(LeaseRecord),
}

/// Watches the Lease until it is renewed, or has gone unrenewed for `patience`. Whoever has the
/// lock of the holder's own checkpoint need not wait: that process has ended.
pub async fn state(view: View<'_>, own_checkpoint: Option<&str>, patience: Duration) -> Result<LeaseState, Error> {
    let Some(first) = gather_facts::read(view, API_PATIENCE, async || view.cluster.lease().await).await? else {
        return Ok(LeaseState::Free);
    };
    if own_checkpoint.is_some() && first.holder.checkpoint.as_deref() == own_checkpoint {
        return Ok(LeaseState::Expired(first));
    }
    let (mut watched, mut last_answer) = (Duration::ZERO, Some(Instant::now()));
    let watch = async || {
        // While the API is away, its holder cannot renew it either, so that time does not count.
        let record = view.cluster.lease().await.inspect_err(|_| last_answer = None)?;
        watched += last_answer.replace(Instant::now()).map_or(Duration::ZERO, |last| last.elapsed());
        match record {
            None => Ok(LeaseState::Free),
            Some(record) if record.stamp != first.stamp => Ok(LeaseState::Held(record)),
            Some(record) if watched >= patience => Ok(LeaseState::Expired(record)),
            Some(record) => Err(not_yet(format!(
                "up to {} to see whether this run is alive: {}",
                words::span(patience),
                record.holder
            ))),
        }
    };
    Wait::new(view.events, None, 3 * patience + API_PATIENCE).until(watch).await
}

pub struct Lease<'a> {
    world: World<'a>,
    holder: Holder,
    /// When the last renewal that is known to have held was sent.
    renewed: Cell<(Instant, Timestamp)>,
    /// Absent after a write that may or may not have happened.
    stamp: RefCell<Option<String>>,
    trouble: RefCell<String>,
}

impl<'a> Lease<'a> {
    /// `expired` is the Lease that was seen to have expired.
    pub async fn take(world: World<'a>, caller: &Caller, expired: Option<&LeaseRecord>) -> Result<Self, Error> {
        let lease = Self {
            world,
            holder: Holder { identity: caller.identity.clone(), since: world.clock.now(), ..Holder::default() },
            renewed: Cell::new((Instant::now(), Timestamp::UNIX_EPOCH)),
            stamp: RefCell::default(),
            trouble: RefCell::default(),
        };
        let (own_checkpoint, mut ousted) = (world.disk.fingerprint(), None);
        let attempt = async || {
            let live = world.cluster.lease().await?;
            let is_vacant = |record: &LeaseRecord| {
                record.holder.identity == caller.identity
                    || expired.is_some_and(|expired| expired.stamp == record.stamp)
                    || (own_checkpoint.is_some() && record.holder.checkpoint == own_checkpoint)
            };
            if let Some(other) = live.as_ref().filter(|record| !is_vacant(record)) {
                if !caller.takes_over {
                    return Ok(Err(Cause::Locked { holder: other.holder.clone() }));
                }
                ousted = Some(other.holder.clone());
            }
            Ok(Ok(lease.write(live.map(|record| record.stamp), None).await?))
        };
        let taken = Wait::new(world.events, None, API_PATIENCE).until(attempt).await;
        taken.map_err(|error| error.during(During::TakingLease))??;
        if let Some(holder) = ousted {
            world.events.emit(Event::Notice { node: None, message: format!("taking over from {holder}") });
            // It hears of this at its next renewal. If it cannot, it stops trusting its last one.
            tokio::select! {
                lost = lease.keep(|| None) => return Err(lost),
                () = sleep(TRUSTED_FOR) => {}
            }
        }
        Ok(lease)
    }

    async fn write(&self, stamp: Option<String>, nodes: Option<String>) -> Answer {
        let holder = Holder { nodes, checkpoint: self.world.disk.fingerprint(), ..self.holder.clone() };
        let sent = (Instant::now(), self.world.clock.now());
        self.stamp.replace(Some(self.world.cluster.write_lease(&holder, stamp.as_deref()).await?));
        self.renewed.set(sent);
        Ok(())
    }

    /// Renews it until it is found to be lost.
    pub async fn keep(&self, nodes: impl Fn() -> Option<String>) -> Error {
        loop {
            let is_known = self.stamp.borrow().is_some();
            sleep(if is_known { RENEWAL } else { RENEWAL / 8 }).await;
            let stamp = match self.stamp.take() {
                Some(stamp) => Ok(stamp),
                None => match self.world.cluster.lease().await {
                    Ok(Some(record)) if record.holder.identity == self.holder.identity => Ok(record.stamp),
                    Ok(other) => {
                        return other.map_or(Cause::LeaseGone, |own| Cause::TakenOver { holder: own.holder }).into();
                    }
                    Err(fault) => Err(fault),
                },
            };
            if let Err(fault) = async { self.write(Some(stamp?), nodes()).await }.await {
                self.trouble.replace(format!(": {fault}"));
            }
        }
    }

    pub async fn release(&self) -> Answer {
        match self.world.cluster.lease().await?.filter(|record| record.holder.identity == self.holder.identity) {
            Some(record) => self.world.cluster.delete_lease(&record.stamp).await,
            None => Ok(()),
        }
    }
}

impl Guard for Lease<'_> {
    fn check(&self) -> Result<(), Halt> {
        let (instant, time) = self.renewed.get();
        let age = instant.elapsed().max(self.world.clock.now().duration_since(time).unsigned_abs());
        require(age < TRUSTED_FOR, || format!("the Lease cannot be renewed{}", self.trouble.borrow()))
    }
}

const _: () = assert!(TRUSTED_FOR.as_secs() * 2 <= LEASE_DURATION.as_secs());
