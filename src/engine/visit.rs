//! One node's turn: its steps in order, and the way back while there is one.

use futures::future::join_all;
use futures::{StreamExt, stream};
use std::collections::{BTreeSet, VecDeque};
use std::future::pending;
use std::time::Duration;

use tokio::time::sleep;

use super::chronicle::announce;
use super::observe::HOSTS_AT_ONCE;
use super::run::Run;
use super::steps::{self, leave};
use super::wait::require;
use super::{hooks, inspect, reconcile};
use crate::model::announcement::Reason;
use crate::model::cluster::ClusterState;
use crate::model::event::Event;
use crate::model::hook::{Moment, NodeOutcome};
use crate::model::host::Facts;
use crate::model::memory::Memory;
use crate::model::node::Node;
use crate::model::observation::Observation;
use crate::model::phase::NodePhase;
use crate::model::problem::Problem;
use crate::model::progress::Record;
use crate::model::step::{Step, Way};
use crate::model::turn::{Course, Turn};
use crate::route::{self, Target, Visit};

const PUT_BACK_LIMIT: Duration = Duration::from_secs(120);
const WIPE_LIMIT: Duration = Duration::from_secs(10);
const MOST_CORRECTIONS: usize = 5;
pub const LEFT_IN_SERVICE: &str = "is left in service, where a person has put it, with its upgrade unfinished";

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
        let saved = |live: Node| Memory::of(&live, &Facts::default(), &ClusterState::default(), BTreeSet::new());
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

async fn is_removed(run: &Run<'_>, node: &Target) -> bool {
    let may_vanish = || node.selected && run.progress().turns.get(&node.turn).is_none_or(Turn::may_vanish);
    if !may_vanish() || run.world.cluster.node(&node.turn).await != Ok(None) {
        return false;
    }
    let has_begun = run.progress().turns.get(&node.turn).is_some_and(|turn| !turn.is_over());
    let is_removed = |(turn, seen): (Turn, Observation)| inspect::is_removed(run.plan, node, &turn, &seen);
    (!has_begun || reconcile::observe(run, node).await.is_ok_and(is_removed)) && may_vanish()
}

/// Gives `None` if an autoscaler takes a selector's node away first. It is done, as far as anyone cares.
pub async fn unless_vanished<T>(
    run: &Run<'_>,
    node: &Target,
    work: impl Future<Output = Result<T, Problem>>,
) -> Option<Result<T, Problem>> {
    let may_vanish = || node.selected && run.progress().turns.get(&node.turn).is_none_or(Turn::may_vanish);
    let has_vanished = async || is_removed(run, node).await;
    let vanishing = async {
        while may_vanish() {
            let unlisted = run.state().await.is_ok_and(|state| !state.nodes.contains_key(&node.turn));
            if unlisted && has_vanished().await {
                return;
            }
            sleep(Duration::from_secs(1)).await;
        }
        pending().await
    };
    let result = tokio::select! {
        biased;
        () = vanishing => return None,
        result = work => result,
    };
    if result.is_err() && has_vanished().await { None } else { Some(result) }
}

async fn forget(run: &Run<'_>, node: &Target) -> Result<(), Problem> {
    let gone = Target { course: Course { dead: true, ..node.course.clone() }, ..node.clone() };
    if run.progress().has_begun(&node.name, Step::BeforeDrain) {
        hooks::close(run, Moment::AfterNode, &gone, NodeOutcome::Removed).await?;
    }
    run.wait_for(node, WIPE_LIMIT).once(async || Ok(run.world.machines.clean_up(&node.login, &run.hop).await?)).await;
    run.record(Record::Vanished { node: node.name.clone() })?;
    run.world.events.emit(Event::Vanished { node: node.name.clone() });
    Ok(())
}

/// After an interrupt. A `leave` may have a removal in flight, so only a resume can settle it.
pub async fn put_back_drained(run: &Run<'_>) {
    let attempt = async |node: &Target| {
        if let Err(problem) = put_back(run, node, NodeOutcome::Interrupted).await {
            run.notice(Some(node), format!("could not be put back in service: {problem}"));
        }
    };
    let is_drained =
        |node: &&Target| run.progress().half_done(&node.name).is_some_and(|turn| !turn.has_begun(Step::Leave));
    join_all(run.targets().iter().filter(is_drained).map(attempt)).await;
}

/// Undoes a turn, and says whether there was one that could still be undone.
pub async fn put_back(run: &Run<'_>, node: &Target, outcome: NodeOutcome) -> Result<bool, Problem> {
    // A node that has been changed for good stays only if a person has put it back in service.
    let may_stay =
        |turn: &&Turn| !node.course.dead && (!turn.is_committed() || !turn.steps.done.contains(&Step::Drain));
    let candidate = || run.progress().half_done(&node.name).filter(may_stay).cloned();
    let Some(earlier) = candidate() else { return Ok(false) };
    let wait = run.wait_for(node, PUT_BACK_LIMIT);
    let look = async || {
        let reconciled = reconcile::attempt(run, node).await?;
        require(reconciled.phase != NodePhase::Changing, || format!("a job is still running on {}", node.name))?;
        Ok(reconciled)
    };
    // The API may be waiting for the control plane that `leave` has stopped.
    let reconciled = if earlier.has_begun(Step::Leave) { wait.once(look).await } else { Some(wait.until(look).await?) };
    let is_healthy = reconciled.is_some_and(|reconciled| reconciled.seen.is_healthy());
    let Some(turn) = candidate().filter(|turn| !turn.is_committed() || is_healthy) else { return Ok(false) };
    if turn.has_begun(Step::Leave) && !leave::undo(run, node, &run.wait_for(node, PUT_BACK_LIMIT).under(None)).await? {
        return Ok(false);
    }
    run.commit(Some(node), Record::Retreating { node: node.name.clone() }).await?;
    if run.plan.hooks.iter().any(|hook| hook.remote) {
        wait.until(async || Ok(run.world.hooks.stop(&node.login).await?)).await?;
    }
    if turn.has_begun(Step::Drain) {
        let memory = run.memory(node)?;
        if node.way() != Way::InPlace {
            wait.until(async || Ok(run.world.machines.restore_volumes(&node.login).await?)).await?;
        }
        wait.until(async || run.edit_node(node, |identity| memory.reopen(identity)).await).await?;
    }
    // It is the old node that serves again, so its hooks hear of no successor.
    let alone = Target { course: Course { way: Way::Replace, spare: None, ..node.course.clone() }, ..node.clone() };
    if turn.has_begun(Step::Detach) {
        hooks::close(run, Moment::Attach, &alone, outcome).await?;
    }
    if turn.has_begun(Step::BeforeDrain) || turn.has_begun(Step::Drain) {
        hooks::close(run, Moment::AfterNode, &alone, outcome).await?;
    }
    run.record(Record::PutBack { node: node.name.clone() })?;
    Ok(true)
}
