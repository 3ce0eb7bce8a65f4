//! Returns a node to service with its upgrade undone, while that can still be done.

use std::time::Duration;

use futures::future::join_all;

use super::run::Run;
use super::steps::leave;
use super::wait::require;
use super::{hooks, reconcile};
use crate::model::hook::{Moment, NodeOutcome};
use crate::model::phase::NodePhase;
use crate::model::problem::Problem;
use crate::model::progress::Record;
use crate::model::step::{Step, Way};
use crate::model::turn::{Course, Turn};
use crate::route::Target;

const PUT_BACK_LIMIT: Duration = Duration::from_secs(120);
pub const LEFT_IN_SERVICE: &str = "is left in service, where a person has put it, with its upgrade unfinished";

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
