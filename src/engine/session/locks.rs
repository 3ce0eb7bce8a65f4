//! With the API down, a lock on each control plane stands in for the Lease.

use std::cell::{Cell, RefCell};

use futures::future::join_all;
use tokio::time::{Instant, sleep};

use super::lease::{Caller, TRUSTED_FOR};
use crate::engine::assessment::gather_facts::API_PATIENCE;
use crate::engine::prelude::*;
use crate::engine::wait::Guard;
use crate::model::k8s::{Holder, LEASE_DURATION};

const RENEWAL: Duration = Duration::from_secs(4);

struct Locks<'a> {
    world: World<'a>,
    holder: Holder,
    control_planes: Vec<&'a Target>,
    /// When the last renewal that held on all of them was sent.
    renewed: Cell<Instant>,
    trouble: RefCell<String>,
}

/// Holds them for as long as `work` takes. If another command takes one, `work` is dropped.
pub async fn with_locks<T>(
    world: World<'_>,
    caller: &Caller,
    control_planes: &[Target],
    work: impl AsyncFnOnce(&dyn Guard) -> Result<T, Error>,
) -> Result<T, Error> {
    let (identity, checkpoint) = (caller.identity.clone(), world.disk.fingerprint());
    let holder = Holder { identity, checkpoint, since: world.clock.now(), nodes: None };
    let mut control_planes: Vec<&Target> = control_planes.iter().collect();
    // Of two commands, the one that gets the first gets them all.
    control_planes.sort_by_key(|node| &node.name);
    let locks =
        Locks { world, holder, control_planes, renewed: Cell::new(Instant::now()), trouble: RefCell::default() };
    let held = async {
        let has_ousted = locks.take(caller.takes_over).await?;
        let work = async {
            if has_ousted {
                sleep(TRUSTED_FOR).await;
            }
            work(&locks).await
        };
        tokio::select! {
            biased;
            lost = locks.keep() => Err(lost),
            ended = Box::pin(work) => ended,
        }
    };
    let ended = held.await;
    // One that is left expires by itself.
    join_all(locks.control_planes.iter().map(|node| world.machines.unlock(&node.login, &locks.holder))).await;
    ended
}

impl Locks<'_> {
    /// Says whether it has taken one from another command.
    async fn take(&self, takes_over: bool) -> Result<bool, Error> {
        let (machines, mut has_ousted) = (self.world.machines, false);
        for node in &self.control_planes {
            let mut first_stamp = None;
            let attempt = async || {
                let Some(other) = machines.lock(&node.login, &self.holder, false).await? else { return Ok(()) };
                if takes_over {
                    has_ousted = true;
                    return Ok(machines.lock(&node.login, &self.holder, true).await.map(drop)?);
                }
                if *first_stamp.get_or_insert_with(|| other.stamp.clone()) != other.stamp {
                    return Err(Cause::Locked { holder: other.holder }.into());
                }
                Err(not_yet(format!(
                    "up to {} to see whether this run is alive: {}",
                    words::span(LEASE_DURATION),
                    other.holder
                )))
            };
            let taken = Wait::new(self.world.events, None, LEASE_DURATION + API_PATIENCE).until(attempt).await;
            taken.map_err(|error| error.during(During::Locking { node: node.name.clone() }))?;
        }
        self.renewed.set(Instant::now());
        Ok(has_ousted)
    }

    async fn keep(&self) -> Error {
        loop {
            sleep(RENEWAL).await;
            let sent = Instant::now();
            let renew = async |node: &Target| {
                (node.name.clone(), self.world.machines.lock(&node.login, &self.holder, false).await)
            };
            let mut trouble = None;
            for (node, answer) in join_all(self.control_planes.iter().copied().map(&renew)).await {
                match answer {
                    Ok(None) => {}
                    Ok(Some(other)) => return Cause::TakenOver { holder: other.holder }.into(),
                    Err(fault) => trouble = Some(format!(" on {node}: {fault}")),
                }
            }
            trouble.map_or_else(|| self.renewed.set(sent), |trouble| drop(self.trouble.replace(trouble)));
        }
    }
}

impl Guard for Locks<'_> {
    fn check(&self) -> Result<(), Halt> {
        require(self.renewed.get().elapsed() < TRUSTED_FOR, || {
            format!("the lock cannot be renewed{}", self.trouble.borrow())
        })
    }
}
