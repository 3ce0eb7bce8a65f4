//! The time for which a command holds the cluster: the Lease is renewed, and the journal is its own.

use std::cell::RefCell;

use super::last_hooks;
use super::lease::{Caller, Lease};
use super::startup::{self, Startup};
use crate::checkpoint::Journal;
use crate::engine::assessment::gather_facts::API_PATIENCE;
use crate::engine::assessment::summary::Assessment;
use crate::engine::prelude::*;
use crate::engine::rollout::recorder;
use crate::engine::targets::Targets;
use crate::engine::wait::Guard;
use crate::model::k8s::LeaseRecord;
use crate::model::upgrade::Subject;
use crate::model::upgrade::past_run::run_id;

/// A run that has failed for want of an API should not keep its operator waiting as well.
const HASTE: Duration = Duration::from_secs(5);

pub struct Session<'a> {
    pub world: World<'a>,
    pub journal: Journal<'a>,
    /// Whether another command has done anything since this one started.
    pub has_news: bool,
    lease: Lease<'a>,
    caller: &'a Caller,
    /// The last run that it has begun, or resumed.
    hop: RefCell<Option<Hop>>,
}

impl<'a> Session<'a> {
    /// Holds the cluster for as long as `work` takes. If the Lease is lost, `work` is dropped.
    pub async fn hold(
        world: World<'a>,
        plan: &Plan,
        caller: &'a Caller,
        startup: &Startup,
        subject: Subject,
        work: impl AsyncFnOnce(&Self) -> Ending,
    ) -> Ending {
        let lease = Lease::take(world, caller, startup.expired.as_ref()).await?;
        let open = async {
            let loaded = startup::load_checkpoint(world.view(), startup::own_checkpoint(world)?, API_PATIENCE).await?;
            let journal = Journal::open(world.disk, world.clock, subject, loaded.saved, &loaded.copy)?;
            Ok((journal, loaded.copy != startup.checkpoint.copy))
        };
        let session = match open.await {
            Ok((journal, has_news)) => Self { world, lease, journal, has_news, caller, hop: RefCell::default() },
            Err(error) => return release(world, &lease, Err(error)).await,
        };
        let work = Box::pin(async { session.settle_copy(work(&session).await).await });
        let ended = tokio::select! {
            biased;
            lost = session.lease.keep(|| session.nodes_under_way()) => Err(lost),
            ending = work => Ok(ending),
        };
        let ending = async { release(world, &session.lease, ended?).await }.await;
        match session.hop.take() {
            Some(hop) => last_hooks::run(world, plan, &hop, ending).await,
            None => ending,
        }
    }

    /// Begins the run to `plan.version`, or resumes it.
    pub fn begin_run<'s>(&'s self, plan: &'s Plan, assessment: &Assessment) -> Result<Context<'s>, Error> {
        let Assessment { execution, inventory, .. } = assessment;
        let resumed = self.journal.progress().hop.clone().filter(|hop| hop.kind == execution.kind);
        let hop = resumed.clone().unwrap_or_else(|| Hop {
            run: run_id(self.world.clock.now(), getrandom::u32().unwrap_or(std::process::id())),
            from: execution.from,
            to: execution.to,
            kind: execution.kind,
            undoes: plan.rollback.as_ref().map(|rollback| rollback.undoes.run.clone()),
        });
        let targets = Targets::of(&execution.targets, inventory, &self.journal.progress());
        self.world.events.begin_run(&hop.run);
        if resumed.is_none() {
            self.journal.record(Record::Opened(hop.clone()))?;
        }
        self.hop.replace(Some(hop.clone()));
        let mut cx =
            Context::new((self.world, &self.journal, &self.lease), plan, hop, inventory.config.clone(), targets);
        cx.early_etcd = inventory.early_etcd.as_deref().map(Into::into);
        cx.has_external_ca = inventory.keyless_control_plane().is_some();
        cx.records = execution.records.clone();
        recorder::record_settings(&cx, inventory)?;
        recorder::record_assessment(&cx, assessment, &self.caller.identity, &self.caller.command)?;
        Ok(cx)
    }

    fn nodes_under_way(&self) -> Option<String> {
        let progress = self.journal.progress();
        let mut nodes = progress.under_way().peekable();
        nodes.peek().is_some().then(|| words::some(nodes))
    }

    /// The cluster's copy stays, and is brought up to date, while the plan has a hop to finish.
    async fn settle_copy(&self, ending: Ending) -> Ending {
        let is_unfinished = {
            let progress = self.journal.progress();
            progress.hop.is_some() || (progress.is_on_the_way_to(&self.journal.subject.targets) && ending.is_err())
        };
        let settle = async || {
            self.lease.check()?;
            let cluster = self.world.cluster;
            if is_unfinished { self.journal.share(cluster).await } else { cluster.erase_pages().await }.map_err(not_yet)
        };
        match patience(self.world, &ending).until(settle).await {
            Err(error) if !is_unfinished => Err(left_behind(ending, "the cluster's copy of the checkpoint", &error)),
            _ => ending,
        }
    }
}

/// Holds the Lease for as long as `work` takes, for a command that keeps no copy of a checkpoint in the cluster.
pub async fn with_lease(
    world: World<'_>,
    caller: &Caller,
    expired: Option<&LeaseRecord>,
    work: impl AsyncFnOnce(&dyn Guard) -> Ending,
) -> Ending {
    let lease = Lease::take(world, caller, expired).await?;
    let ending = tokio::select! {
        biased;
        lost = lease.keep(|| None) => return Err(lost),
        ending = Box::pin(work(&lease)) => ending,
    };
    release(world, &lease, ending).await
}

async fn release(world: World<'_>, lease: &Lease<'_>, ending: Ending) -> Ending {
    match patience(world, &ending).until(async || lease.release().await.map_err(not_yet)).await {
        Ok(()) => ending,
        Err(error) => Err(left_behind(ending, "the Lease", &error)),
    }
}

fn patience<'a>(world: World<'a>, ending: &Ending) -> Wait<'a> {
    Wait::new(world.events, None, if ending.is_ok() { 3 * API_PATIENCE } else { HASTE })
}

fn left_behind(ending: Ending, what: &str, reason: &Error) -> Error {
    let error = match ending {
        Ok(Summary { message, details, .. }) => {
            details.into_iter().fold(Cause::LeftBehind { success: message }.into(), Error::detail)
        }
        Err(error) => error,
    };
    error.detail(format!("{what} could not be removed: {reason}"))
}
