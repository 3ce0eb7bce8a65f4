//! What comes before any command that changes a cluster: is another run alive, and what has been done?

use super::lease::{self, Caller, LeaseState};
use super::offline_recovery::recover;
use crate::checkpoint::{Checkpoint, ClusterCopy};
use crate::engine::assessment::gather_facts::{self, API_PATIENCE};
use crate::engine::assessment::stops;
use crate::engine::prelude::*;
use crate::model::k8s::{LEASE_DURATION, LeaseRecord};
use crate::model::upgrade::Subject;
use crate::ports::Answer;

/// What is known of earlier commands.
pub struct LoadedCheckpoint {
    pub cluster: String,
    pub saved: Checkpoint,
    pub copy: ClusterCopy,
}

pub struct Startup {
    pub checkpoint: LoadedCheckpoint,
    /// A Lease that has expired.
    pub expired: Option<LeaseRecord>,
    has_lease: bool,
}

impl LoadedCheckpoint {
    pub fn subject(&self, plan: &Plan) -> Subject {
        Subject { cluster: self.cluster.clone(), targets: plan.stops.clone() }
    }

    /// The plan, with each of its versions settled.
    pub async fn settle(&self, view: View<'_>, plan: &Plan) -> Result<Plan, Error> {
        stops::settle(view, plan, &self.saved, &self.cluster).await
    }

    pub fn progress_of(&self, plan: &Plan) -> Result<Progress, Error> {
        self.saved.progress_of(&self.subject(plan))
    }
}

impl Startup {
    pub async fn check(world: World<'_>, plan: &Plan, caller: &Caller) -> Result<Self, Error> {
        let own = own_checkpoint(world)?;
        if world.disk.fingerprint().is_some() {
            recover(world, plan, &own.progress).await?;
        }
        let patience = if caller.takes_over { Duration::ZERO } else { LEASE_DURATION };
        let (expired, has_lease) =
            match lease::state(world.view(), world.disk.fingerprint().as_deref(), patience).await? {
                LeaseState::Free => (None, false),
                LeaseState::Held(_) | LeaseState::Expired(_) if caller.takes_over => (None, true),
                LeaseState::Held(lease) => return Err(Cause::Locked { holder: lease.holder }.into()),
                LeaseState::Expired(lease) => (Some(lease), true),
            };
        let checkpoint = load_checkpoint(world.view(), own, API_PATIENCE).await?;
        if checkpoint.saved.is_superseded() {
            let message = "the cluster knows nothing of the checkpoint's unfinished run, so that has ended elsewhere";
            world.events.emit(Event::Notice { node: None, message: message.to_owned() });
        }
        Ok(Self { checkpoint, expired, has_lease })
    }

    /// Whether a command has ended between its run's end and its own.
    pub fn has_leftovers(&self) -> bool {
        self.has_lease || self.checkpoint.copy.has_pages() || self.checkpoint.saved.is_superseded()
    }
}

pub fn own_checkpoint(world: World<'_>) -> Result<Checkpoint, Error> {
    world.disk.read().and_then(|bytes| Checkpoint::parse(&world.disk.name(), bytes))
}

/// Sets a checkpoint against the cluster's copy.
pub async fn load_checkpoint(view: View<'_>, own: Checkpoint, patience: Duration) -> Result<LoadedCheckpoint, Error> {
    let (config, pages) =
        gather_facts::read(view, patience, async || tokio::try_join!(view.cluster.config(), view.cluster.pages()))
            .await?;
    let copy = ClusterCopy::of(pages);
    let mut saved = own.or_copy(&copy, &config.id)?;
    // No step acts before the cluster has its intent, and only a run's end removes the copy. But
    // so might a slip of the hand, and then the file is all that remembers a node that is out.
    if copy.lines().is_empty()
        && !gather_facts::read(view, patience, async || has_a_node_out(view, &saved.progress).await).await?
    {
        saved.supersede();
    }
    Ok(LoadedCheckpoint { cluster: config.id, saved, copy })
}

async fn has_a_node_out(view: View<'_>, progress: &Progress) -> Answer<bool> {
    for (name, upgrade) in progress.unsettled() {
        let live = view.cluster.node(name).await?;
        let is_out = match (&live, &upgrade.saved) {
            (None, _) => !upgrade.plan.departs(),
            (Some(live), None) => live.kubelet != progress.hop.as_ref().map(|hop| hop.to),
            (Some(live), Some(saved)) => {
                let has_set_out = upgrade.has_begun(NodeStep::Reset)
                    || (upgrade.replacement.is_some() && upgrade.has_begun(NodeStep::Join));
                saved.is_cordoned(live) || (live.uid == saved.uid && has_set_out)
            }
        };
        if is_out {
            return Ok(true);
        }
    }
    Ok(false)
}
