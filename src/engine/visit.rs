//! One node's upgrade: its steps in order, as the journal has them by now.

use std::collections::VecDeque;

use futures::{StreamExt, stream};

use super::chronicle::announce;
use super::observe::HOSTS_AT_ONCE;
use super::removed::{forget, is_removed, unless_vanished};
use super::return_to_service::{LEFT_IN_SERVICE, put_back};
use super::run::Run;
use super::{inspect, reconcile, steps};
use crate::model::announcement::Reason;
use crate::model::cluster::ClusterState;
use crate::model::hook::NodeOutcome;
use crate::model::host::Facts;
use crate::model::memory::{CsiDrivers, Memory};
use crate::model::node::Node;
use crate::model::problem::Problem;
use crate::model::progress::Record;
use crate::model::step::Step;
use crate::model::turn::Turn;
use crate::route::{self, Target, Visit};

const MOST_CORRECTIONS: usize = 5;

/// `may_begin` is asked once more after the gate.
pub async fn make(run: &Run<'_>, visit: &Visit, may_begin: &dyn Fn() -> bool) -> Result<(), Problem> {
    let node = &visit.target;
    if run.progress().half_done(&node.name).is_none_or(|turn| turn.course.dead != node.course.dead) {
        if node.course.dead {
            steps::remember::is_really_dead(run, node)
                .await
                .map_err(|problem| problem.during(&format!("{} is not dead", node.name)))?;
        }
        let live = run.state().await.ok().and_then(|state| state.nodes.get(&node.name).cloned());
        let saved = |live: Node| Memory::of(&live, &Facts::default(), &ClusterState::default(), CsiDrivers::new());
        let metadata = live.filter(|_| !node.course.dead).map(saved).map(Box::new);
        run.record(Record::Began { node: node.name.clone(), course: node.course.clone(), metadata })?;
    }
    let opening = if visit.resumed { Reason::Resumed } else { Reason::Started };
    let steps: Vec<String> = visit.steps.iter().map(Step::to_string).collect();
    announce(run, Some(node), opening, format!("on the way to {}: {}", run.hop.to, steps.join(", "))).await;
    let problem = match unless_vanished(run, node, take_steps(run, visit, may_begin)).await {
        Some(Ok(())) => {
            if run.progress().turns.get(&node.name).is_some_and(|turn| turn.is_over()) {
                announce(run, Some(node), Reason::Finished, format!("its turn on the way to {} is over", run.hop.to))
                    .await;
            }
            return Ok(());
        }
        Some(Err(problem)) => problem,
        None => return forget(run, node).await,
    };
    announce(run, Some(node), Reason::Failed, problem.message.clone()).await;
    let was_committed = run.progress().turns.get(&node.name).is_some_and(Turn::is_committed);
    Err(match put_back(run, node, NodeOutcome::Failed).await {
        Ok(true) if was_committed => problem.detail(format!("{} {LEFT_IN_SERVICE}", node.name)),
        Ok(true) => problem.detail(format!("{} has been put back as it was, and has not been reset", node.name)),
        Ok(false) => problem,
        Err(second) => problem.detail(format!("{} could not be put back in service: {second}", node.name)),
    })
}

/// Takes the visit's steps, and any that the journal has had to take back.
pub async fn take_steps(run: &Run<'_>, visit: &Visit, may_begin: &dyn Fn() -> bool) -> Result<(), Problem> {
    let node = &visit.target;
    let (mut steps, mut known) = (VecDeque::from(visit.steps.clone()), None);
    let most = run.progress().corrections(&node.name) + MOST_CORRECTIONS;
    loop {
        let corrections = run.progress().corrections(&node.name);
        if known.replace(corrections) != Some(corrections) {
            steps = steps_left(run, visit).unwrap_or(steps);
            // A control plane's `upgrade` is no part of its course, and may have been taken back as well.
            let is_open = |turn: &Turn| turn.steps.is_open(Step::Upgrade);
            if run.progress().turns.get(&node.name).is_some_and(is_open) && !steps.contains(&Step::Upgrade) {
                steps.push_front(Step::Upgrade);
            }
        }
        if corrections > most {
            let problem = Problem::new(format!("something keeps changing {} in the middle of its upgrade", node.name));
            return Err(problem.hint("Stop whatever uncordons it, or binds pods to it."));
        }
        let Some(&step) = steps.front() else { return Ok(()) };
        steps::take(run, Some(node), step).await?;
        if run.progress().corrections(&node.name) != corrections {
            continue;
        }
        steps.pop_front();
        // A gate may have taken hours.
        if step == Step::Gate && !run.progress().is_half_done(&node.name) && !may_begin() {
            return Ok(());
        }
    }
}

/// By the journal, as far as the visit goes.
fn steps_left(run: &Run<'_>, visit: &Visit) -> Option<VecDeque<Step>> {
    let progress = run.progress();
    let turn = progress.half_done(&visit.target.name)?;
    let end = turn.course.steps.iter().position(|step| Some(step) == visit.steps.last())?;
    Some(turn.course.steps[..=end].iter().copied().filter(|step| !turn.steps.done.contains(step)).collect())
}

/// For a command that takes a run up: whatever people have done to its unfinished nodes comes first.
/// A node that cannot be looked at now is looked at again before anything is done to it.
pub async fn reconcile_all(run: &Run<'_>) {
    if run.progress().turns.values().all(Turn::is_over) {
        return;
    }
    let Ok(state) = run.wait(None).until(async || run.state().await).await else { return };
    let nodes = inspect::unfinished(run.plan, &route::targets(run.plan, &state, &run.progress()), &run.progress());
    drop(state);
    let one = async |node: &Target| {
        if is_removed(run, node).await {
            forget(run, node).await.ok();
        } else {
            reconcile::on_resume(run, node).await.ok();
        }
    };
    stream::iter(&nodes).for_each_concurrent(HOSTS_AT_ONCE, &one).await;
}
