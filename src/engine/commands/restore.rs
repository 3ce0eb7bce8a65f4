//! `restore`: brings the cluster back to a run's snapshot. Until `start` it needs no API.

use std::pin::pin;
use std::rc::Rc;

use futures::future::join_all;
use futures::{StreamExt, stream};
use tokio::time::Instant;

use super::dry_run;
use crate::checkpoint::{Checkpoint, ClusterCopy, Journal};
use crate::engine::assessment::gather_facts::{self, HOSTS_AT_ONCE, SURELY_DOWN};
use crate::engine::assessment::restore::{Clues, Restoration, assess};
use crate::engine::interrupt::{unless_interrupted, until_interrupted};
use crate::engine::prelude::*;
use crate::engine::rollout::{executor, recorder};
use crate::engine::session::holder::with_lease;
use crate::engine::session::lease::Caller;
use crate::engine::session::locks::with_locks;
use crate::engine::session::{last_hooks, startup};
use crate::engine::steps::runner::take_cluster_step;
use crate::engine::steps::shared::restoring;
use crate::engine::targets::Targets;
use crate::engine::wait::Guard;
use crate::model::k8s::{Baseline, LeaseRecord, Reason};
use crate::model::output::UNCHANGED;
use crate::model::upgrade::End;
use crate::planner::restore::{WITH_API, WITHOUT_API};
use crate::planner::{self, Standing};

/// What there is to go by.
struct Found {
    saved: Checkpoint,
    /// If the API answers, and no restore has stopped it since.
    config: Option<ClusterConfig>,
    state: Rc<ClusterState>,
}

pub async fn restore_dry_run(
    view: View<'_>,
    plan: &Plan,
    own: Checkpoint,
    run: Option<&str>,
    with_commands: bool,
) -> Ending {
    let found = find(view, own).await?;
    if let Some(summary) = found.nothing_to_do(run) {
        return Ok(summary);
    }
    if found.config.is_some() {
        startup::check_unheld(view).await?;
    }
    let Restoration { hop, assessment, .. } = found.assess(view, plan, run, jiff::Timestamp::now()).await?;
    dry_run::show(view, plan, &assessment, Some(&hop), with_commands)
}

pub async fn restore(
    world: World<'_>,
    plan: &Plan,
    run: Option<&str>,
    caller: &Caller,
    interrupt: impl Future<Output = ()>,
) -> Ending {
    let mut interrupt = pin!(interrupt);
    let found =
        unless_interrupted(&mut interrupt, Box::pin(find(world.view(), startup::own_checkpoint(world)?))).await?;
    if let Some(summary) = found.nothing_to_do(run) {
        // The last command may have ended before it had given its Lease back.
        let (expired, has_lease) = startup::check_lease(world, caller).await?;
        return if has_lease {
            with_lease(world, caller, expired.as_ref(), async |_| Ok(summary)).await
        } else {
            Ok(summary)
        };
    }
    let prepare = async {
        let lease = if found.config.is_some() { Some(startup::check_lease(world, caller).await?.0) } else { None };
        let restoration = found.assess(world.view(), plan, run, world.clock.now()).await?;
        restoration.assessment.report(world.events);
        restoration.assessment.check_blockers(UNCHANGED)?;
        let Hop { to, .. } = restoration.hop;
        world
            .operator
            .confirm(&format!("Restore the cluster to {to}, and discard every write since the snapshot?"))
            .await?;
        Ok((found.saved, lease, restoration))
    };
    let (saved, lease, restoration) = unless_interrupted(&mut interrupt, Box::pin(prepare)).await?;
    let hop = &restoration.hop;
    let mut control_planes = Targets::listed(&restoration.assessment.execution.targets).included;
    control_planes.retain(Target::is_control_plane);
    let work = async |locks: &dyn Guard| {
        let subject = saved.subject_or(&restoration.assessment.inventory.config.id, hop.from);
        let journal = &Journal::open(world.disk, world.clock, subject, saved, &ClusterCopy::default())?;
        let restore = Restore { world, plan, caller, journal, locks, restoration: &restoration };
        let ending = until_interrupted(interrupt, Cause::Interrupted, Box::pin(restore.run(lease))).await;
        let ending = match ending {
            Err(error) => Err(restore.describe(error).await),
            summary => summary,
        };
        last_hooks::run(world, plan, hop, ending).await
    };
    with_locks(world, caller, &control_planes, work).await
}

/// An etcd that has lost its data may start again empty, under an API server that is ready and knows nothing.
async fn find(view: View<'_>, own: Checkpoint) -> Result<Found, Error> {
    let wait = Wait::new(view.events, None, SURELY_DOWN);
    let config = match own.progress.cluster.begun.contains(&ClusterStep::Stop) {
        true => None,
        false => wait.until(async || Ok(view.cluster.config().await?)).await.ok(),
    };
    if config.is_none() {
        return Ok(Found { saved: own, config, state: Rc::default() });
    }
    let saved = match startup::load_checkpoint(view, own.clone(), SURELY_DOWN).await {
        Ok(loaded) => loaded.saved,
        Err(error) if matches!(*error.cause, Cause::OtherCluster { .. }) => return Err(error),
        // The restore discards the cluster's copy anyway.
        Err(_) => own,
    };
    let state = wait.until(async || Ok(view.cluster.state().await?)).await.unwrap_or_default();
    Ok(Found { saved, config, state })
}

impl Found {
    /// A job that is merely run again must not discard what has been written since it succeeded.
    fn nothing_to_do(&self, run: Option<&str>) -> Option<Summary> {
        let (config, (hop, end)) = self.config.as_ref().zip(self.saved.progress.last.as_ref())?;
        let is_done = hop.kind == RunKind::Restore && *end == End::Finished && config.version() == Some(hop.to);
        let message = format!("nothing to do: the cluster has been restored from run {}", hop.backup_run());
        let hint = Some(format!("To restore it once more, pass `--run {}`.", hop.backup_run()));
        (is_done && run.is_none()).then(|| Summary { hint, ..Summary::new(Outcome::NothingToDo, message) })
    }

    async fn assess(
        &self,
        view: View<'_>,
        plan: &Plan,
        run: Option<&str>,
        now: jiff::Timestamp,
    ) -> Result<Restoration, Error> {
        let config = self.config.as_ref();
        let cluster = config.map(|config| &*config.id).or(self.saved.subject.as_ref().map(|subject| &*subject.cluster));
        let is_own = cluster.is_some_and(|cluster| self.saved.stops_on(cluster).is_some());
        let progress = if is_own { &self.saved.progress } else { &Progress::default() };
        assess(view, plan, Clues { progress, cluster, config, state: &self.state, run }, now).await
    }
}

#[derive(Clone, Copy)]
struct Restore<'a> {
    world: World<'a>,
    plan: &'a Plan,
    caller: &'a Caller,
    journal: &'a Journal<'a>,
    locks: &'a dyn Guard,
    restoration: &'a Restoration,
}

impl Restore<'_> {
    /// With an API that answers, there is a `lease` to take as well, which may be one that has expired.
    async fn run(&self, lease: Option<Option<LeaseRecord>>) -> Ending {
        let (Self { world, caller, .. }, Restoration { hop, assessment, .. }, started) =
            (*self, self.restoration, Instant::now());
        world.events.begin_run(&hop.run);
        if self.journal.progress().kind() != Some(RunKind::Restore) {
            self.journal.record(Record::Opened(hop.clone()))?;
        }
        let cx = &self.context(assessment.inventory.config.clone(), &assessment.execution.targets);
        recorder::record_assessment(cx, assessment, &caller.identity, &caller.command)?;
        cx.record(planner::restore::record(&assessment.execution.targets))?;
        if let Some(expired) = lease {
            self.prepare_under_lease(cx, expired).await?;
        }
        let was_started = cx.progress().cluster.done.contains(&ClusterStep::Start);
        self.take(cx, &WITHOUT_API).await?;
        // The load balancer may have no other.
        for node in cx.control_planes().iter().filter(|_| !cx.progress().cluster.begun.contains(&ClusterStep::Kubelets))
        {
            restoring::close_hooks(cx, node, |moment| *moment == Moment::Attach).await?;
        }

        let is_back = async || {
            let (live, own) = (world.cluster.config().await.map_err(not_yet)?, &cx.config);
            let has_its_ca = live.ca_fingerprints.iter().any(|fingerprint| own.ca_fingerprints.contains(fingerprint));
            match live.id == own.id || (own.id.is_empty() && has_its_ca) {
                true => world.cluster.lease().await.map_err(not_yet),
                false => Err(Cause::OtherApi.into()),
            }
        };
        let lease = cx.wait(None).until(is_back).await.map_err(|error| error.during(During::ReadingCluster))?;
        // The snapshot has the Lease of the run that took it. Only if the API has been back for a while may it be another's.
        let stale = if was_started { startup::check_lease(world, caller).await?.0 } else { lease };
        with_lease(world, caller, stale.as_ref(), async |_| self.finish(started).await).await
    }

    /// An API that takes no write, as when etcd is full, is as good as down, and the locks are enough.
    async fn prepare_under_lease(&self, cx: &Context<'_>, expired: Option<LeaseRecord>) -> Result<(), Error> {
        let mut prepared = Ok(());
        let prepare = async |_: &dyn Guard| {
            prepared = self.take(cx, &[ClusterStep::Prepare]).await;
            Ok(Summary::new(Outcome::Clear, "prepared"))
        };
        match with_lease(self.world, self.caller, expired.as_ref(), prepare).await {
            Err(error) if error.cause.outcome() == Outcome::Locked => Err(error),
            _ => prepared,
        }
    }

    async fn finish(&self, started: Instant) -> Ending {
        let (Self { world, plan, .. }, Restoration { hop, known, .. }) = (*self, self.restoration);
        let Inventory { config, state, .. } = gather_facts::cluster(world.view(), plan).await?;
        let machines = planner::restore::machines(plan, &self.journal.progress(), Some(&known.run), &state);
        let machines = stream::iter(machines)
            .map(|node| self.unless_gone(node, &config))
            .buffered(HOSTS_AT_ONCE)
            .collect::<Vec<_>>()
            .await;
        let cx = &self.context(config, &machines);
        cx.wait(None).until(async || Ok(world.cluster.erase_pages().await?)).await?;
        // What has not recovered by the time of a second command does not hold that up for good.
        let is_second_try =
            cx.progress().cluster.is_open(ClusterStep::Verify) && cx.progress().failures.contains_key(&None);
        let is_unknown = known.run.baseline.workloads.is_empty();
        let baseline = match (is_second_try, is_unknown) {
            (true, _) => Baseline::of(&state).of_workloads(),
            (false, true) => Baseline::of(&state).all_ready(),
            (false, false) => known.run.baseline.clone(),
        };
        drop(state);
        cx.record(Record::Baseline(baseline))?;
        self.take(cx, &[ClusterStep::Kubelets]).await?;
        // Every workload gets time to start, but none can be held to have been healthy.
        if is_unknown {
            executor::take_baseline(cx, &[]).await?;
        }
        self.take(cx, &WITH_API).await?;
        recorder::record_versions(cx).await?;
        cx.record(Record::Closed)?;
        let message = format!(
            "restored the cluster to {}, from run {}, in {}",
            hop.to,
            known.run.hop.run,
            words::span(started.elapsed())
        );
        recorder::announce(cx, None, Reason::Finished, message.clone()).await;
        let aside =
            format!("what it has replaced is in /var/lib/kupgrade/snapshots/{}.replaced-… on each machine", hop.run);
        let left: Vec<&String> = machines.iter().filter(|node| !node.is_included()).map(|node| &node.name).collect();
        let left = (!left.is_empty()).then(|| format!("left as they were, with their kubelets: {}", words::some(left)));
        Ok(Summary { details: [aside].into_iter().chain(left).collect(), ..Summary::new(Outcome::Restored, message) })
    }

    /// A worker that the plan does not name may have been scaled away since the snapshot.
    async fn unless_gone(&self, node: Target, config: &ClusterConfig) -> Target {
        if !node.selected || !node.is_due() || node.is_dead() {
            return node;
        }
        let Err(cause) = Scope::on(&node.name).over(self.world.machines.facts(&node.login, config)).await else {
            return node;
        };
        self.world
            .events
            .emit(Event::Notice { node: None, message: format!("{} is left as it is: {cause}", node.name) });
        Target { standing: Standing::HeldBack, ..node }
    }

    fn context(&self, config: ClusterConfig, machines: &[Target]) -> Context<'_> {
        let hop = self.restoration.hop.clone();
        Context::new((self.world, self.journal, self.locks), self.plan, hop, config, Targets::listed(machines))
    }

    async fn take(&self, cx: &Context<'_>, steps: &[ClusterStep]) -> Result<(), Error> {
        for step in steps {
            if !cx.progress().cluster.done.contains(step) {
                take_cluster_step(cx, *step).await?;
            }
        }
        Ok(())
    }

    /// A restore that fails before it has stopped anything is closed as if it had never begun.
    async fn describe(&self, mut error: Error) -> Error {
        let progress = self.journal.progress();
        if progress.cluster.begun.contains(&ClusterStep::Stop) {
            error.is_resumable = true;
            error
                .details
                .extend(progress.awaits_start().then(|| "the API is down until the restore is finished".to_owned()));
            error
        } else if progress.kind() == Some(RunKind::Restore)
            && give_up(self.world, self.plan, self.journal).await.is_ok()
        {
            error.detail("nothing has been changed, but for images that were pulled")
        } else {
            error
        }
    }
}

/// For one that has yet to stop the control planes, or has started them again.
pub async fn give_up(world: World<'_>, plan: &Plan, journal: &Journal<'_>) -> Ending {
    let progress = journal.progress();
    let has_restored = progress.cluster.begun.contains(&ClusterStep::Stop);
    // Until then, the run that it was to take back needs its own files.
    let hop =
        progress.hop.clone().map(|hop| Hop { undoes: hop.undoes.filter(|_| has_restored), ..hop }).unwrap_or_default();
    let machines = planner::restore::machines(plan, &progress, progress.past_runs().last(), &ClusterState::default());
    let used = machines.iter().filter(|node| !node.is_dead() && (has_restored || node.is_control_plane()));
    join_all(used.map(|node| Scope::on(&node.name).over(world.machines.clean_up(&node.login, &hop)))).await;
    journal.record(Record::Aborted)?;
    let state = if has_restored {
        "the control planes are restored, and workers may still have newer kubelets"
    } else {
        "it had stopped nothing"
    };
    Ok(Summary::new(Outcome::Aborted, format!("the restore to {} is aborted: {state}", hop.to)))
}
