//! One node's turn: its steps in order, and the way back while there is one.

use std::time::Duration;

use super::run::Run;
use super::steps::{self, leave};
use crate::model::problem::Problem;
use crate::model::progress::Record;
use crate::model::step::Step;
use crate::route::{Target, Visit};
use crate::world::{JobName, JobState};

const PUT_BACK_LIMIT: Duration = Duration::from_secs(120);

pub async fn make(run: &Run<'_>, visit: &Visit) -> Result<(), Problem> {
    let node = &visit.target;
    if !run.progress().is_unsettled(&node.name) {
        run.record(Record::Began { node: node.name.clone(), course: node.course() })?;
    }
    let Err(problem) = take_steps(run, visit).await else { return Ok(()) };
    Err(match put_back(run, node).await {
        Ok(true) => problem.detail(format!("{} has been put back as it was, and has not been reset", node.name)),
        Ok(false) => problem,
        Err(second) => problem.detail(format!("{} could not be put back in service: {second}", node.name)),
    })
}

async fn take_steps(run: &Run<'_>, visit: &Visit) -> Result<(), Problem> {
    if visit.resumed && was_reopened(run, visit).await? {
        steps::take(run, Some(&visit.target), Step::Drain).await?;
    }
    for step in &visit.steps {
        steps::take(run, Some(&visit.target), *step).await?;
    }
    Ok(())
}

/// Whether someone has let pods onto a drained node between two commands.
async fn was_reopened(run: &Run<'_>, visit: &Visit) -> Result<bool, Problem> {
    let node = &visit.target;
    if visit.steps.contains(&Step::Drain) || !visit.steps.iter().any(|step| matches!(step, Step::Reset | Step::Restart))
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
        let has_pods =
            !has_begun(run, node, Step::Leave) && cluster.pods_on(&node.name).await?.iter().any(|pod| pod.is_drained());
        Ok(!live.identity.cordoned || has_pods)
    };
    run.wait(node).until(look).await
}

fn has_begun(run: &Run<'_>, node: &Target, step: Step) -> bool {
    run.progress().turns.get(&node.name).is_some_and(|turn| turn.steps.begun.contains(&step))
}

/// After an interrupt. A `leave` may have a removal in flight, so only a resume can settle it.
pub async fn put_back_drained(run: &Run<'_>) {
    for node in run.targets().iter().filter(|node| !has_begun(run, node, Step::Leave)) {
        if let Err(problem) = put_back(run, node).await {
            run.notice(Some(node), format!("could not be put back in service: {problem}"));
        }
    }
}

/// Undoes a turn, and says whether there was one that could still be undone.
async fn put_back(run: &Run<'_>, node: &Target) -> Result<bool, Problem> {
    if run.progress().turns.get(&node.name).is_none_or(|turn| !turn.is_half_done() || turn.is_committed()) {
        return Ok(false);
    }
    let wait = run.wait_for(node, PUT_BACK_LIMIT);
    if has_begun(run, node, Step::Leave) && !leave::undo(run, node, &wait).await? {
        return Ok(false);
    }
    let cordoned = run.memory(node)?.identity.cordoned;
    wait.until(async || run.edit_node(node, |identity| identity.cordoned = cordoned).await).await?;
    run.record(Record::PutBack { node: node.name.clone() })?;
    Ok(true)
}
