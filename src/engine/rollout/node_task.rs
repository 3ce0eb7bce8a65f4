//! One node's upgrade: its steps in order, as the journal has them by now.

use std::collections::VecDeque;
use tokio::time::Instant;

use futures::{StreamExt, stream};

use super::recorder::announce;
use super::removed::{forget, is_removed, unless_vanished};
use super::return_to_service::{LEFT_IN_SERVICE, return_to_service};
use super::stop_conditions::StopConditions;
use crate::engine::assessment::gather_facts::HOSTS_AT_ONCE;
use crate::engine::assessment::inspect;
use crate::engine::prelude::*;
use crate::engine::steps::node::remember;
use crate::engine::steps::runner::take_node_step;
use crate::engine::steps::shared::reconcile;
use crate::model::k8s::{Node, Reason};
use crate::model::upgrade::CsiDrivers;
use crate::planner;

const MOST_CORRECTIONS: usize = 5;

pub async fn run(cx: &Context<'_>, task: &NodeTask, stop: &StopConditions) -> Result<(), Error> {
    let (node, started) = (&task.target, Instant::now());
    if cx.progress().unfinished(&node.name).is_none_or(|upgrade| upgrade.plan.dead != node.is_dead()) {
        if node.is_dead() {
            remember::is_really_dead(cx, node)
                .await
                .map_err(|error| error.during(During::CheckingDead { node: node.name.clone() }))?;
        }
        let live = cx.state().await.ok().and_then(|state| state.nodes.get(&node.name).cloned());
        let saved = |live: Node| SavedNode::of(&live, &Facts::default(), &ClusterState::default(), CsiDrivers::new());
        let metadata = live.filter(|_| !node.is_dead()).map(saved).map(Box::new);
        cx.record(Record::Began { node: node.name.clone(), node_plan: node.plan.clone(), metadata })?;
    }
    let opening = if task.resumed { Reason::Resumed } else { Reason::Started };
    let (lead, last_words) = match cx.hop.kind {
        kind if kind.keeps_versions() => (format!("for its {kind}"), format!("its {kind} is over")),
        _ => (format!("on the way to {}", cx.hop.to), format!("its upgrade to {} is over", cx.hop.to)),
    };
    let steps: Vec<String> = task.steps.iter().map(NodeStep::to_string).collect();
    announce(cx, Some(node), opening, format!("{lead}: {}", steps.join(", "))).await;
    match unless_vanished(cx, node, take_steps(cx, task, stop)).await {
        Some(Ok(())) => {}
        Some(Err(error)) => return Err(after_failure(cx, node, error).await),
        None => forget(cx, node).await?,
    }
    let is_over = cx.progress().is_over(&node.name);
    if is_over {
        announce(cx, Some(node), Reason::Finished, last_words).await;
    }
    stop.note(started.elapsed(), is_over);
    Ok(())
}

async fn after_failure(cx: &Context<'_>, node: &Target, error: Error) -> Error {
    announce(cx, Some(node), Reason::Failed, error.to_string()).await;
    let was_committed = cx.progress().nodes.get(&node.name).is_some_and(NodeProgress::is_committed);
    match return_to_service(cx, node, NodeOutcome::Failed).await {
        Ok(true) if was_committed => error.detail(format!("{} {LEFT_IN_SERVICE}", node.name)),
        Ok(true) => error.detail(format!("{} is back in service as it was, and has not been reset", node.name)),
        Ok(false) => error,
        Err(second) => error.detail(format!("{} could not be returned to service: {second}", node.name)),
    }
}

/// Takes the task's steps, and any that the journal has had to take back.
pub async fn take_steps(cx: &Context<'_>, task: &NodeTask, stop: &StopConditions) -> Result<(), Error> {
    let node = &task.target;
    let (mut steps, mut known) = (VecDeque::from(task.steps.clone()), None);
    let most = cx.progress().corrections(&node.name) + MOST_CORRECTIONS;
    loop {
        let corrections = cx.progress().corrections(&node.name);
        if known.replace(corrections) != Some(corrections) {
            steps = steps_left(cx, task).unwrap_or(steps);
            // A control plane's `upgrade` is no part of its `NodePlan`, and may have been taken back as well.
            let is_open = |upgrade: &NodeProgress| upgrade.steps.is_open(NodeStep::Upgrade);
            let is_seen_to = steps.iter().any(|step| matches!(step, NodeStep::Upgrade | NodeStep::RollBack));
            if cx.progress().nodes.get(&node.name).is_some_and(is_open) && !is_seen_to {
                steps.push_front(NodeStep::Upgrade);
            }
        }
        if corrections > most {
            return Err(Cause::KeepsChanging { node: node.name.clone() }.into());
        }
        let Some(&step) = steps.front() else { return Ok(()) };
        take_node_step(cx, node, step).await?;
        if cx.progress().corrections(&node.name) != corrections {
            continue;
        }
        steps.pop_front();
        // A gate may have taken hours.
        if step == NodeStep::Gate && !cx.progress().is_unfinished(&node.name) && !stop.may_begin() {
            return Ok(());
        }
    }
}

/// By the journal, as far as the task goes.
fn steps_left(cx: &Context<'_>, task: &NodeTask) -> Option<VecDeque<NodeStep>> {
    let progress = cx.progress();
    let upgrade = progress.unfinished(&task.target.name)?;
    let end = upgrade.plan.steps.iter().position(|step| Some(step) == task.steps.last())?;
    Some(upgrade.plan.steps[..=end].iter().copied().filter(|step| !upgrade.steps.done.contains(step)).collect())
}

/// For a command that takes a run up: whatever people have done to its unfinished nodes comes first.
/// A node that cannot be looked at now is looked at again before anything is done to it.
pub async fn reconcile_all(cx: &Context<'_>) {
    if cx.progress().nodes.values().all(NodeProgress::is_over) {
        return;
    }
    let Ok(state) = cx.await_state(None).await else { return };
    let nodes = inspect::unfinished(cx.plan, &planner::targets(cx.plan, &state, &cx.progress()), &cx.progress());
    drop(state);
    let one = async |node: &Target| {
        if is_removed(cx, node).await {
            forget(cx, node).await.ok();
        } else {
            reconcile::on_resume(cx, node).await.ok();
        }
    };
    stream::iter(&nodes).for_each_concurrent(HOSTS_AT_ONCE, &one).await;
}
