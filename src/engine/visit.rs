//! One node's turn: its steps in order, and the way back while there is one.

use futures::future::join_all;
use std::future::pending;
use std::time::Duration;

use tokio::time::sleep;

use super::chronicle::announce;
use super::hooks;
use super::run::Run;
use super::steps::{self, leave};
use crate::model::announcement::Reason;
use crate::model::event::Event;
use crate::model::hook::Moment;
use crate::model::problem::Problem;
use crate::model::progress::Record;
use crate::model::step::{Step, Way};
use crate::model::turn::Course;
use crate::route::{Target, Visit};
use crate::world::{JobName, JobState};

const PUT_BACK_LIMIT: Duration = Duration::from_secs(120);

pub async fn make(run: &Run<'_>, visit: &Visit) -> Result<(), Problem> {
    let node = &visit.target;
    if run.progress().half_done(&node.name).is_none_or(|turn| turn.course.dead != node.course.dead) {
        if node.course.dead {
            steps::remember::is_really_dead(run, node)
                .await
                .map_err(|problem| problem.during(&format!("{} is not dead", node.name)))?;
        }
        run.record(Record::Began { node: node.name.clone(), course: node.course.clone() })?;
    }
    let opening = if visit.resumed { Reason::Resumed } else { Reason::Started };
    let steps: Vec<String> = visit.steps.iter().map(Step::to_string).collect();
    announce(run, Some(node), opening, format!("on the way to {}: {}", run.hop.to, steps.join(", "))).await;
    let problem = match unless_vanished(run, node, take_steps(run, visit)).await {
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
    Err(match put_back(run, node).await {
        Ok(true) => problem.detail(format!("{} has been put back as it was, and has not been reset", node.name)),
        Ok(false) => problem,
        Err(second) => problem.detail(format!("{} could not be put back in service: {second}", node.name)),
    })
}

async fn take_steps(run: &Run<'_>, visit: &Visit) -> Result<(), Problem> {
    let node = &visit.target;
    if visit.resumed && was_reopened(run, visit).await? {
        steps::take(run, Some(node), Step::Drain).await?;
    }
    for step in &visit.steps {
        steps::take(run, Some(node), *step).await?;
    }
    Ok(())
}

/// Gives `None` if an autoscaler takes a selector's node away first. It is done, as far as anyone cares.
pub async fn unless_vanished<T>(
    run: &Run<'_>,
    node: &Target,
    work: impl Future<Output = Result<T, Problem>>,
) -> Option<Result<T, Problem>> {
    let may_vanish = || {
        node.selected
            && run.progress().turns.get(&node.turn).is_none_or(|turn| {
                !turn.is_committed() && !turn.has_begun(Step::Provision) && !turn.has_begun(Step::Leave)
            })
    };
    let has_vanished = async || may_vanish() && run.world.cluster.node(&node.turn).await == Ok(None) && may_vanish();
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
        hooks::call(run, Moment::AfterNode, Some(&gone)).await?;
    }
    run.record(Record::Vanished { node: node.name.clone() })?;
    run.world.events.emit(Event::Vanished { node: node.name.clone() });
    Ok(())
}

/// Whether someone has let pods onto a drained node between two commands.
async fn was_reopened(run: &Run<'_>, visit: &Visit) -> Result<bool, Problem> {
    let node = &visit.target.clone().with_host_key(&run.progress());
    let stops_pods = visit.steps.iter().any(|step| matches!(step, Step::Reset | Step::Restart));
    if visit.steps.contains(&Step::Drain)
        || !stops_pods
        || run.progress().half_done(&node.name).is_none_or(|turn| turn.machine_may_be_away())
    {
        return Ok(false);
    }
    let (cluster, machines) = (run.world.cluster, run.world.machines);
    let look = async || {
        if machines.job(&node.login, &run.hop, JobName::Reset).await? != JobState::NotStarted {
            return Ok(false);
        }
        let Some(live) = cluster.node(&node.name).await? else { return Ok(false) };
        // A kubelet that has lost its API server could not confirm an eviction.
        let has_left = run.progress().has_begun(&node.name, Step::Leave);
        Ok(!live.identity.cordoned
            || (!has_left && cluster.pods_on(&node.name).await?.iter().any(|pod| pod.is_drained())))
    };
    run.wait(node).until(look).await
}

/// After an interrupt. A `leave` may have a removal in flight, so only a resume can settle it.
pub async fn put_back_drained(run: &Run<'_>) {
    let attempt = async |node: &Target| {
        if let Err(problem) = put_back(run, node).await {
            run.notice(Some(node), format!("could not be put back in service: {problem}"));
        }
    };
    let is_drained =
        |node: &&Target| run.progress().is_half_done(&node.name) && !run.progress().has_begun(&node.name, Step::Leave);
    join_all(run.targets().iter().filter(is_drained).map(attempt)).await;
}

/// Undoes a turn, and says whether there was one that could still be undone.
pub async fn put_back(run: &Run<'_>, node: &Target) -> Result<bool, Problem> {
    let Some(turn) =
        run.progress().half_done(&node.name).filter(|turn| !turn.is_committed() && !node.course.dead).cloned()
    else {
        return Ok(false);
    };
    let wait = run.wait_for(node, PUT_BACK_LIMIT);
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
        hooks::call(run, Moment::Attach, Some(&alone)).await?;
    }
    if turn.has_begun(Step::BeforeDrain) || turn.has_begun(Step::Drain) {
        hooks::call(run, Moment::AfterNode, Some(&alone)).await?;
    }
    run.record(Record::PutBack { node: node.name.clone() })?;
    Ok(true)
}
