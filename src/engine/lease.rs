//! The Lease that admits one run. A lapse is judged by watching for a renewal, so no two clocks
//! need agree.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::admission::Caller;
use super::observe::{self, API_PATIENCE};
use super::wait::{Halt, Wait, not_yet, require};
use crate::model::claim::{Claim, Holder, LAPSE};
use crate::model::event::{Event, Outcome, Summary};
use crate::model::problem::Problem;
use crate::model::words;
use crate::world::{Answer, View, World};

const RENEWAL: Duration = Duration::from_secs(2);
/// Long enough to see a renewal, for a command that changes nothing.
pub const GLANCE: Duration = Duration::from_secs(6);
/// A holder starts nothing once its last renewal is this old, well before anyone may take over.
const TRUSTED_FOR: Duration = Duration::from_secs(15);

pub enum Tenancy {
    Free,
    Lapsed(Claim),
    Held(Claim),
}

/// Watches the claim until it is renewed, or has gone unrenewed for `patience`. Whoever has the
/// lock of the holder's own checkpoint need not wait: that process has ended.
pub async fn tenancy(view: View<'_>, own_checkpoint: Option<&str>, patience: Duration) -> Result<Tenancy, Summary> {
    let Some(first) = observe::read(view, API_PATIENCE, async || view.cluster.claim().await).await? else {
        return Ok(Tenancy::Free);
    };
    if own_checkpoint.is_some() && first.holder.checkpoint.as_deref() == own_checkpoint {
        return Ok(Tenancy::Lapsed(first));
    }
    let (mut watched, mut last_answer) = (Duration::ZERO, Some(Instant::now()));
    let watch = async || {
        // While the API is away, its holder cannot renew it either, so that time does not count.
        let claim = view.cluster.claim().await.inspect_err(|_| last_answer = None)?;
        watched += last_answer.replace(Instant::now()).map_or(Duration::ZERO, |last| last.elapsed());
        match claim {
            None => Ok(Tenancy::Free),
            Some(claim) if claim.stamp != first.stamp => Ok(Tenancy::Held(claim)),
            Some(claim) if watched >= patience => Ok(Tenancy::Lapsed(claim)),
            Some(claim) => Err(not_yet(format!(
                "up to {} to see whether this run is alive: {}",
                words::span(patience),
                claim.holder
            ))),
        }
    };
    Ok(Wait::new(view.events, None, 3 * patience + API_PATIENCE).until(watch).await?)
}

pub fn locked(holder: &Holder) -> Summary {
    let hint = "Wait for it to end, or stop it; `kupgrade status` shows where it is. If it is stuck, pass --take-over.";
    Outcome::Locked.because(Problem::new(format!("another run holds the cluster: {holder}")).hint(hint))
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
    /// `lapsed` is the claim that was seen to be nobody's any more.
    pub async fn take(world: World<'a>, caller: &Caller, lapsed: Option<&Claim>) -> Result<Self, Summary> {
        let lease = Self {
            world,
            holder: Holder { identity: caller.identity.clone(), since: world.clock.now(), ..Holder::default() },
            renewed: Cell::new((Instant::now(), Timestamp::UNIX_EPOCH)),
            stamp: RefCell::default(),
            trouble: RefCell::default(),
        };
        let (own_checkpoint, mut ousted) = (world.disk.fingerprint(), None);
        let attempt = async || {
            let live = world.cluster.claim().await?;
            let is_vacant = |claim: &Claim| {
                claim.holder.identity == caller.identity
                    || lapsed.is_some_and(|lapsed| lapsed.stamp == claim.stamp)
                    || (own_checkpoint.is_some() && claim.holder.checkpoint == own_checkpoint)
            };
            if let Some(other) = live.as_ref().filter(|claim| !is_vacant(claim)) {
                if !caller.takes_over {
                    return Ok(Err(locked(&other.holder)));
                }
                ousted = Some(other.holder.clone());
            }
            Ok(Ok(lease.write(live.map(|claim| claim.stamp), None).await?))
        };
        let taken = Wait::new(world.events, None, API_PATIENCE).until(attempt).await;
        taken.map_err(|problem| problem.during("cannot take the Lease kube-system/kupgrade"))??;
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
        self.stamp.replace(Some(self.world.cluster.write_claim(&holder, stamp.as_deref()).await?));
        self.renewed.set(sent);
        Ok(())
    }

    /// Renews it until it is found to be lost.
    pub async fn keep(&self, nodes: impl Fn() -> Option<String>) -> Summary {
        loop {
            let is_known = self.stamp.borrow().is_some();
            sleep(if is_known { RENEWAL } else { RENEWAL / 8 }).await;
            let stamp = match self.stamp.take() {
                Some(stamp) => Ok(stamp),
                None => match self.world.cluster.claim().await {
                    Ok(Some(claim)) if claim.holder.identity == self.holder.identity => Ok(claim.stamp),
                    Ok(other) => return lost(other),
                    Err(fault) => Err(fault),
                },
            };
            if let Err(fault) = async { self.write(Some(stamp?), nodes()).await }.await {
                self.trouble.replace(format!(": {fault}"));
            }
        }
    }

    /// Whether this run may begin something.
    pub fn check(&self) -> Result<(), Halt> {
        let (instant, time) = self.renewed.get();
        let age = instant.elapsed().max(self.world.clock.now().duration_since(time).unsigned_abs());
        require(age < TRUSTED_FOR, || format!("the Lease cannot be renewed{}", self.trouble.borrow()))
    }

    pub async fn release(&self) -> Answer {
        match self.world.cluster.claim().await?.filter(|claim| claim.holder.identity == self.holder.identity) {
            Some(claim) => self.world.cluster.delete_claim(&claim.stamp).await,
            None => Ok(()),
        }
    }
}

fn lost(other: Option<Claim>) -> Summary {
    let message = match other {
        Some(claim) => format!("another run has taken the cluster over: {}", claim.holder),
        None => "this run's Lease is gone, so another may have taken the cluster over".to_owned(),
    };
    let problem = Problem::new(message).detail("this command has stopped where it was");
    Outcome::Locked.because(problem.hint("`kupgrade status` shows where the run stands."))
}

const _: () = assert!(TRUSTED_FOR.as_secs() * 2 <= LAPSE.as_secs());
