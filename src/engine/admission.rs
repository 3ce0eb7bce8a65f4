//! What comes before any command that changes a cluster: is another run alive, and what has been done?

use std::time::Duration;

use super::lease::{self, Tenancy, locked};
use super::observe::{self, API_PATIENCE};
use super::rescue::rescue;
use crate::checkpoint::{ClusterCopy, Saved};
use crate::model::claim::{Claim, LAPSE};
use crate::model::event::{Event, Outcome, Summary};
use crate::model::progress::{Progress, Subject};
use crate::model::step::Step;
use crate::plan::Plan;
use crate::world::{Answer, View, World};

/// Who asks for the cluster.
pub struct Caller {
    pub identity: String,
    /// Its command line.
    pub command: String,
    /// Whether to take it even from a run that is alive.
    pub takes_over: bool,
}

/// What is known of earlier commands.
pub struct Recalled {
    pub cluster: String,
    pub saved: Saved,
    pub copy: ClusterCopy,
}

pub struct Admission {
    pub recalled: Recalled,
    /// A claim that is nobody's any more.
    pub lapsed: Option<Claim>,
    has_claim: bool,
}

impl Recalled {
    pub fn subject(&self, plan: &Plan) -> Subject {
        Subject { cluster: self.cluster.clone(), targets: plan.stops.clone() }
    }

    pub fn progress_of(&self, plan: &Plan) -> Result<Progress, Summary> {
        self.saved.progress_of(&self.subject(plan)).map_err(Summary::invalid)
    }
}

impl Admission {
    pub async fn seek(world: World<'_>, plan: &Plan, caller: &Caller) -> Result<Self, Summary> {
        let own = own_journal(world)?;
        if world.disk.fingerprint().is_some() {
            rescue(world, plan, &own.progress).await?;
        }
        let patience = if caller.takes_over { Duration::ZERO } else { LAPSE };
        let (lapsed, has_claim) =
            match lease::tenancy(world.view(), world.disk.fingerprint().as_deref(), patience).await? {
                Tenancy::Free => (None, false),
                Tenancy::Held(_) | Tenancy::Lapsed(_) if caller.takes_over => (None, true),
                Tenancy::Held(claim) => return Err(locked(&claim.holder)),
                Tenancy::Lapsed(claim) => (Some(claim), true),
            };
        let recalled = recall(world.view(), own, API_PATIENCE).await?;
        if recalled.saved.is_superseded() {
            let message = "the cluster knows nothing of the checkpoint's unfinished run, so that has ended elsewhere";
            world.events.emit(Event::Notice { node: None, message: message.to_owned() });
        }
        Ok(Self { recalled, lapsed, has_claim })
    }

    /// Whether a command has ended between its run's end and its own.
    pub fn has_leftovers(&self) -> bool {
        self.has_claim || self.recalled.copy.has_pages() || self.recalled.saved.is_superseded()
    }
}

pub fn own_journal(world: World<'_>) -> Result<Saved, Summary> {
    world.disk.read().and_then(|bytes| Saved::parse(&world.disk.name(), bytes)).map_err(Summary::invalid)
}

/// Sets a checkpoint against the cluster's copy.
pub async fn recall(view: View<'_>, own: Saved, patience: Duration) -> Result<Recalled, Summary> {
    let (config, pages) =
        observe::read(view, patience, async || tokio::try_join!(view.cluster.config(), view.cluster.pages())).await?;
    let copy = ClusterCopy::of(pages);
    let mut saved = own.or_copy(&copy, &config.id).map_err(Summary::invalid)?;
    // No step acts before the cluster has its intent, and only a run's end removes the copy. But
    // so might a slip of the hand, and then the file is all that remembers a node that is out.
    if copy.lines().is_empty()
        && !observe::read(view, patience, async || has_a_node_out(view, &saved.progress).await).await?
    {
        saved.supersede();
    }
    Ok(Recalled { cluster: config.id, saved, copy })
}

async fn has_a_node_out(view: View<'_>, progress: &Progress) -> Answer<bool> {
    for (name, turn) in progress.unsettled() {
        let live = view.cluster.node(name).await?;
        let is_out = match (&live, &turn.memory) {
            (None, _) => !turn.course.departs(),
            (Some(live), None) => live.kubelet != progress.hop.as_ref().map(|hop| hop.to),
            (Some(live), Some(memory)) => {
                let has_set_out =
                    turn.has_begun(Step::Reset) || (turn.successor.is_some() && turn.has_begun(Step::Join));
                memory.is_closed(live) || (live.uid == memory.uid && has_set_out)
            }
        };
        if is_out {
            return Ok(true);
        }
    }
    Ok(false)
}

/// For work that changes nothing, and so can simply be dropped.
pub async fn unless_interrupted<T>(
    interrupt: impl Future<Output = ()>,
    work: impl Future<Output = Result<T, Summary>>,
) -> Result<T, Summary> {
    tokio::select! {
        biased;
        () = interrupt => Err(Outcome::Interrupted.saying("interrupted before anything was changed")),
        result = work => result,
    }
}
