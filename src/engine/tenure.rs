//! The time for which a command holds the cluster: the Lease is renewed, and the journal is its own.

use std::cell::RefCell;
use std::time::Duration;

use super::admission::{self, Admission, Caller};
use super::last_hooks::{self, Attempt};
use super::lease::Lease;
use super::observe::API_PATIENCE;
use super::wait::{Wait, not_yet};
use crate::checkpoint::Journal;
use crate::model::event::{Outcome, Summary};
use crate::model::problem::Problem;
use crate::model::progress::{End, Subject};
use crate::model::words;
use crate::plan::Plan;
use crate::world::World;

/// A run that has failed for want of an API should not keep its operator waiting as well.
const HASTE: Duration = Duration::from_secs(5);

pub struct Tenure<'a> {
    pub world: World<'a>,
    pub lease: Lease<'a>,
    pub journal: Journal<'a>,
    /// Whether another command has done anything since this one was admitted.
    pub has_news: bool,
    pub caller: &'a Caller,
    pub attempt: RefCell<Attempt>,
}

impl<'a> Tenure<'a> {
    /// Holds the cluster for as long as `work` takes. If the Lease is lost, `work` is dropped.
    pub async fn hold(
        world: World<'a>,
        plan: &Plan,
        caller: &'a Caller,
        admission: &Admission,
        subject: Subject,
        work: impl AsyncFnOnce(&Self) -> Summary,
    ) -> Result<Summary, Summary> {
        let lease = Lease::take(world, caller, admission.lapsed.as_ref()).await?;
        let open = async {
            let recalled = admission::recall(world.view(), admission::own_journal(world)?, API_PATIENCE).await?;
            let journal = Journal::open(world.disk, world.clock, subject, recalled.saved, &recalled.copy)?;
            Ok::<_, Summary>((journal, recalled.copy != admission.recalled.copy))
        };
        let tenure = match open.await {
            Ok((journal, has_news)) => Self { world, lease, journal, has_news, caller, attempt: RefCell::default() },
            Err(summary) => return Err(release(world, &lease, summary).await),
        };
        let work = async {
            let summary = work(&tenure).await;
            tenure.settle_copy(summary).await
        };
        let ended = tokio::select! {
            biased;
            lost = tenure.lease.keep(|| tenure.nodes_under_way()) => Err(lost),
            summary = Box::pin(work) => Ok(summary),
        };
        let summary = match ended {
            Ok(summary) => release(world, &tenure.lease, summary).await,
            Err(lost) => lost,
        };
        Ok(last_hooks::run(world, plan, tenure.attempt.take(), summary).await)
    }

    fn nodes_under_way(&self) -> Option<String> {
        let progress = self.journal.progress();
        let mut nodes = progress.under_way().peekable();
        nodes.peek().is_some().then(|| words::some(nodes))
    }

    /// The cluster's copy stays, and is brought up to date, while the plan has a hop to finish.
    async fn settle_copy(&self, summary: Summary) -> Summary {
        let is_unfinished = {
            let progress = self.journal.progress();
            let is_on_the_way = progress.last.as_ref().is_some_and(|(hop, end)| {
                *end == End::Finished && Some(&hop.to) != self.journal.subject.targets.last()
            });
            progress.hop.is_some() || (is_on_the_way && !summary.outcome.is_success())
        };
        let settle = async || {
            self.lease.check()?;
            let cluster = self.world.cluster;
            if is_unfinished { self.journal.share(cluster).await } else { cluster.erase_pages().await }.map_err(not_yet)
        };
        match patience(self.world, &summary).until(settle).await {
            Err(problem) if !is_unfinished => left_behind(summary, "the cluster's copy of the checkpoint", &problem),
            _ => summary,
        }
    }
}

async fn release(world: World<'_>, lease: &Lease<'_>, summary: Summary) -> Summary {
    match patience(world, &summary).until(async || lease.release().await.map_err(not_yet)).await {
        Ok(()) => summary,
        Err(problem) => left_behind(summary, "the Lease", &problem),
    }
}

fn patience<'a>(world: World<'a>, summary: &Summary) -> Wait<'a> {
    Wait::new(world.events, None, if summary.outcome.is_success() { 3 * API_PATIENCE } else { HASTE })
}

fn left_behind(mut summary: Summary, what: &str, problem: &Problem) -> Summary {
    summary.account.details.push(format!("{what} could not be removed: {problem}"));
    if summary.outcome.is_success() {
        return Outcome::Failed.because(summary.account.hint("Run the same command to remove it."));
    }
    summary
}
