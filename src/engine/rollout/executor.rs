//! Carries out an execution plan, and assesses the cluster again whenever it has changed under that.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::future::pending;

use super::return_to_service::return_to_service;
use super::staging::Staging;
use super::stop_conditions::StopConditions;
use super::{node_task, recorder, rolling_update};
use crate::engine::assessment::summary::Assessment;
use crate::engine::prelude::*;
use crate::engine::steps::cluster::{snapshot, soak};
use crate::engine::steps::node::provision;
use crate::engine::steps::runner::take_cluster_step;
use crate::engine::steps::shared::pending_taints;
use crate::engine::targets::Targets;
use crate::model::k8s::{Baseline, Node, Role};
use crate::planner::{self, Concurrency, Phase};

const RECOVERY: Duration = Duration::from_mins(2);

/// Gives the number of nodes that it has upgraded.
pub async fn execute(cx: &mut Context<'_>, stop: &StopConditions, mut assessment: Assessment) -> Result<usize, Error> {
    let before = stop.done();
    node_task::reconcile_all(cx).await;
    if abandon_dead_replacements(cx, &assessment.execution).await? {
        assessment = assess_again(cx).await?;
        refuse_blockers(cx, &assessment, "the replacement has been given up")?;
        assessment.report_plan(cx.world.events);
    }
    // A soak is held against the cluster from before it, unless the operator has seen that fail and goes on.
    let is_overruled = cx.plan.finalizes
        && cx
            .progress()
            .failures
            .get(&None)
            .is_some_and(|error| error.starts_with(&During::ComparingAfterSoak.to_string()));
    let keeps_baseline = cx.progress().is_soaking() && !is_overruled;
    if !keeps_baseline && !assessment.execution.urgent().any(|task| task.resumed) {
        take_baseline(cx, &assessment.execution.soon_not_ready).await?;
    }
    if assessment.execution.urgent().next().is_some() {
        let settle = async |task: &NodeTask| {
            // With a blocker in the way, or no time for its drain, a node goes on only if it cannot go back.
            let is_late = stop.check_deadline().is_err() && task.steps.contains(&NodeStep::Drain);
            let outcome = if assessment.is_blocked() { NodeOutcome::Failed } else { NodeOutcome::Interrupted };
            if (assessment.is_blocked() || is_late) && return_to_service(cx, &task.target, outcome).await? {
                Ok(())
            } else {
                node_task::run(cx, task, stop).await
            }
        };
        rolling_update::settle(cx, assessment.execution.urgent(), settle).await?;
        await_watch(cx, &assessment.execution).await;
        assessment = assess_again(cx).await?;
        refuse_blockers(cx, &assessment, "the nodes that were unfinished are back in service")?;
    }
    if assessment.execution.due().any(Target::changes_control_plane) && !snapshot::is_at_hand(cx).await? {
        take_cluster_step(cx, ClusterStep::Snapshot).await?;
    }
    loop {
        let arrivals = follow(cx, stop, &assessment.execution).await?;
        if arrivals.is_empty() {
            break;
        }
        cx.notice(None, format!("{} arrived, and will be upgraded too", words::some(arrivals)));
        assessment = assess_again(cx).await?.making_allowance_for_newcomers();
        refuse_blockers(cx, &assessment, "every node is in service, and none is unfinished")?;
        assessment.report_plan(cx.world.events);
    }
    recorder::record_versions(cx).await?;
    cx.record(Record::Closed)?;
    Ok(stop.done() - before)
}

/// Says whether `--dead` named any.
pub async fn abandon_dead_replacements(cx: &Context<'_>, execution: &ExecutionPlan) -> Result<bool, Error> {
    let mut abandoned = false;
    let has_one = |node: &&Target| cx.progress().unfinished(&node.name).is_some_and(|own| own.replacement.is_some());
    for node in execution.due().filter(has_one) {
        if let Some(replacement) =
            node.replacement(&cx.progress()).filter(|replacement| cx.plan.selection.dead.contains(&replacement.name))
        {
            provision::abandon(cx, node, replacement).await?;
            return_to_service(cx, node, NodeOutcome::Failed).await?;
            abandoned = true;
        }
    }
    Ok(abandoned)
}

/// A resumed run takes a new baseline, so that what has broken since does not hold it up for good.
/// But the pods that the last command evicted first get time to start, or they would count as broken.
pub async fn take_baseline(cx: &Context<'_>, soon_not_ready: &[String]) -> Result<(), Error> {
    let has_recovered = async || {
        let state = cx.state().await?;
        cx.progress().baseline.check_workloads(&state, |_| 0).map_err(not_yet)
    };
    if let Err(error) = cx.wait_for(None, RECOVERY.min(cx.plan.timeouts.ready)).until(has_recovered).await {
        cx.notice(None, format!("going on from the cluster as it is now: {error}"));
    }
    let state = cx.await_state(None).await?;
    cx.record(Record::Baseline(Baseline::of(&state).without(&state, soon_not_ready)))
}

/// An assessment reads the watches, which may still show the nodes that have just been settled as out of service.
async fn await_watch(cx: &Context<'_>, execution: &ExecutionPlan) {
    let settled = execution
        .urgent()
        .flat_map(|task| task.target.replacement(&cx.progress()).into_iter().chain([task.target.clone()]));
    await_nodes(cx, settled.map(|node| node.name).collect()).await;
}

pub async fn await_nodes(cx: &Context<'_>, mut names: Vec<String>) {
    let has_caught_up = async || {
        let gist = |node: &Node| (node.uid.clone(), node.ready, node.kubelet, node.metadata.clone());
        while let Some(name) = names.last() {
            let live = cx.world.cluster.node(name).await?;
            if cx.state().await?.nodes.get(name).map(gist) != live.as_ref().map(gist) {
                return Err(not_yet(format!("the watch does not show {name} as it is yet")));
            }
            names.pop();
        }
        Ok(())
    };
    cx.wait_for(None, RECOVERY).until(has_caught_up).await.ok();
}

pub async fn assess_again(cx: &mut Context<'_>) -> Result<Assessment, Error> {
    let progress = cx.progress();
    let assessment = Assessment::take(cx.world.view(), cx.plan, &progress).await?;
    cx.targets = Targets::of(&assessment.execution.targets, &assessment.inventory, &progress).into();
    cx.has_external_ca = assessment.inventory.keyless_control_plane().is_some();
    cx.records = assessment.execution.records.clone();
    Ok(assessment)
}

/// For an assessment whose findings have not been shown.
fn refuse_blockers(cx: &Context<'_>, assessment: &Assessment, state: &'static str) -> Result<(), Error> {
    assessment.report_blockers(cx.world.events);
    assessment.check_blockers(state)
}

/// Stops early if a selector picks up nodes that the execution plan lacks, and gives their names.
async fn follow(cx: &Context<'_>, stop: &StopConditions, execution: &ExecutionPlan) -> Result<Vec<String>, Error> {
    let executor = Executor { cx, stop, execution, staging: Staging::of(cx, execution), tainted: Cell::new(None) };
    let (opening, rest) = execution
        .phases
        .split_at(execution.phases.iter().position(|phase| matches!(phase, Phase::Stage(_))).unwrap_or(0));
    let arrivals = executor.take(opening).await?;
    if !arrivals.is_empty() {
        return Ok(arrivals);
    }
    let rest = async {
        executor.staging.before_anything().await?;
        executor.take(rest).await
    };
    let staging = async {
        executor.staging.all().await;
        pending().await
    };
    tokio::select! {
        biased;
        ended = rest => ended,
        never = staging => never,
    }
}

struct Executor<'a> {
    cx: &'a Context<'a>,
    stop: &'a StopConditions,
    execution: &'a ExecutionPlan,
    staging: Staging<'a>,
    /// The role whose nodes have been tainted last.
    tainted: Cell<Option<Role>>,
}

impl Executor<'_> {
    async fn take(&self, phases: &[Phase]) -> Result<Vec<String>, Error> {
        let is_concurrent = |node: &Target| self.execution.concurrency_at(node) != Concurrency::ONE;
        let go_together = |one: &Phase, other: &Phase| match (one, other) {
            (Phase::Node(one), Phase::Node(other)) => {
                is_concurrent(&one.target) && one.target.pool() == other.target.pool()
            }
            _ => false,
        };
        for phases in phases.chunk_by(go_together) {
            let may_pause = match &phases[0] {
                Phase::Cluster(ClusterStep::Gate | ClusterStep::Verify) => true,
                Phase::Node(task) if !self.cx.progress().is_unfinished(&task.target.name) => {
                    self.stop.check(0).map(|()| true)?
                }
                _ => false,
            };
            let arrivals = if may_pause { arrivals(self.cx, self.execution).await? } else { Vec::new() };
            match phases {
                _ if !arrivals.is_empty() => return Ok(arrivals),
                [Phase::Cluster(step)] => self.cluster(*step).await?,
                phases => self.nodes(&phases.iter().filter_map(Phase::task).collect::<Vec<_>>()).await?,
            }
        }
        Ok(Vec::new())
    }

    async fn taint_pending(&self, role: Role) {
        let is_over = |node: &&Target| self.cx.progress().is_over(&node.name);
        let left = || self.execution.due().filter(|node| !is_over(node)).count();
        // A canary should not draw every evicted pod to itself.
        if self.tainted.replace(Some(role)) != Some(role) && self.stop.has_room_for(left()) {
            pending_taints::add(self.cx, self.execution, role).await;
        }
    }

    async fn cluster(&self, step: ClusterStep) -> Result<(), Error> {
        let is_under_way = !self.cx.progress().nodes.is_empty() || self.execution.tasks().next().is_none();
        if matches!(step, ClusterStep::Before | ClusterStep::Snapshot | ClusterStep::Advance | ClusterStep::Renew)
            && !is_under_way
        {
            self.stop.check_deadline()?;
        }
        if matches!(step, ClusterStep::Rehearse | ClusterStep::Advance | ClusterStep::Addons | ClusterStep::Kubeadm) {
            self.stop.check_window()?;
        }
        match step {
            // CoreDNS's new pods need not move at all.
            ClusterStep::Addons => self.taint_pending(Role::Worker).await,
            ClusterStep::Advance => self.staging.machine(&self.cx.first_control_plane()?.name).await?,
            ClusterStep::Kubeadm => self.staging.each(Target::takes_only_kubeadm).await?,
            ClusterStep::Soak => self.check_soak().await?,
            _ => {}
        }
        let taken = take_cluster_step(self.cx, step).await;
        // The run is closed as if it had never begun.
        let is_blocked = taken.as_ref().is_err_and(|error| error.cause.outcome() == Outcome::Blocked);
        if step == ClusterStep::Rehearse && is_blocked && !self.cx.progress().has_set_out() {
            self.cx.record(Record::Aborted)?;
        }
        taken
    }

    /// A soak needs no command to watch it.
    async fn check_soak(&self) -> Result<(), Error> {
        let (to, now) = (self.cx.hop.to, self.cx.world.clock.now());
        match soak::span(self.cx).await? {
            (since, None) => Err(Cause::Soaking { to, since: format!("{since:.0}") }.into()),
            (_, Some(end)) if end > now && !self.stop.has_time_for(end.duration_since(now).unsigned_abs()) => {
                Err(Cause::SoakOutlastsDeadline { until: format!("{end:.0}") }.into())
            }
            _ => Ok(()),
        }
    }

    async fn nodes(&self, tasks: &[&NodeTask]) -> Result<(), Error> {
        let Self { cx, stop, execution, .. } = *self;
        let Some(first) = tasks.first() else { return Ok(()) };
        if first.steps.contains(&NodeStep::Drain) {
            self.taint_pending(first.target.role()).await;
        }
        let stage_and_run = async |task: &NodeTask| {
            self.staging.node(&task.target).await?;
            node_task::run(cx, task, stop).await
        };
        match tasks {
            [only] => stage_and_run(only).await?,
            _ => rolling_update::run(cx, stop, execution, tasks, stage_and_run).await?,
        }
        stop.check_none_turned_away()
    }
}

async fn arrivals(cx: &Context<'_>, execution: &ExecutionPlan) -> Result<Vec<String>, Error> {
    if !cx.plan.has_selectors() || cx.hop.kind.keeps_versions() {
        return Ok(Vec::new());
    }
    let state = cx.await_state(None).await?;
    let progress = cx.progress();
    let replacements = progress.lineage.departed.values().flatten().map(|new| &new.name);
    let known: BTreeSet<&String> = execution.targets.iter().map(|target| &target.name).chain(replacements).collect();
    let has_reported = |name: &String| state.nodes.get(name).is_some_and(|node| node.kubelet.is_some());
    let due = planner::targets(cx.plan, &state, &progress).into_iter().filter(Target::is_due).map(|target| target.name);
    Ok(due.filter(|name| !known.contains(name) && has_reported(name)).collect())
}
