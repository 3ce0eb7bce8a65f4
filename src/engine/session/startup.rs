//! What comes before any command that changes a cluster: is another run alive, and what has been done?

use super::lease::{self, Caller, GLANCE, LeaseState};
use super::offline_recovery::recover;
use crate::checkpoint::{Checkpoint, ClusterCopy};
use crate::engine::assessment::gather_facts::{self, API_PATIENCE};
use crate::engine::assessment::stops;
use crate::engine::prelude::*;
use crate::model::k8s::{LEASE_DURATION, LeaseRecord};
use crate::model::upgrade::{Subject, Version};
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
        self.saved.check_kind(RunKind::Upgrade)?;
        let plan = stops::settle(view, plan, &self.saved, &self.cluster).await?;
        // It ends only a soak that the operator has seen begin.
        Ok(Plan { finalizes: plan.finalizes && self.progress().soak().is_some(), ..plan })
    }

    /// What it says of this cluster, whatever the plan's versions are by now.
    pub fn progress(&self) -> Progress {
        self.saved.stops_on(&self.cluster).map(|_| self.saved.progress.clone()).unwrap_or_default()
    }

    /// For a run that takes back one to that version.
    pub fn subject_back_from(&self, version: Version) -> Subject {
        self.saved.subject_or(&self.cluster, version)
    }

    pub fn progress_of(&self, plan: &Plan) -> Result<Progress, Error> {
        self.saved.progress_of(&self.subject(plan))
    }
}

impl Startup {
    pub async fn check(world: World<'_>, plan: &Plan, caller: &Caller) -> Result<Self, Error> {
        let own = own_checkpoint(world)?;
        if own.progress.awaits_start() {
            own.check_kind(RunKind::Upgrade)?;
        }
        if world.disk.fingerprint().is_some() {
            recover(world, plan, caller, &own.progress).await?;
        }
        let (expired, has_lease) = check_lease(world, caller).await?;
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

/// Fails if another command is alive. Gives a Lease that has expired, and whether there is any.
pub async fn check_lease(world: World<'_>, caller: &Caller) -> Result<(Option<LeaseRecord>, bool), Error> {
    let patience = if caller.takes_over { Duration::ZERO } else { LEASE_DURATION };
    match lease::state(world.view(), world.disk.fingerprint().as_deref(), patience).await? {
        LeaseState::Free => Ok((None, false)),
        LeaseState::Held(_) | LeaseState::Expired(_) if caller.takes_over => Ok((None, true)),
        LeaseState::Held(lease) => Err(Cause::Locked { holder: lease.holder }.into()),
        LeaseState::Expired(lease) => Ok((Some(lease), true)),
    }
}

/// For a dry run, of which another run's unfinished nodes would make nonsense.
pub async fn check_unheld(view: View<'_>) -> Result<(), Error> {
    match lease::state(view, None, GLANCE).await? {
        LeaseState::Held(record) => Err(Cause::Locked { holder: record.holder }.into()),
        _ => Ok(()),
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
    // A restore keeps no copy, and its snapshot has that of the run which took it. A backup of the first release
    // does not name its cluster.
    if own.progress.kind() == Some(RunKind::Restore) && own.stops_on(&config.id).or(own.stops_on("")).is_some() {
        return Ok(LoadedCheckpoint { cluster: config.id, saved: own, copy });
    }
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
