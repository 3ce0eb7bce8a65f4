//! Returns a node to service with its upgrade undone, while that can still be done.

use futures::future::join_all;

use crate::engine::prelude::*;
use crate::engine::steps::node::leave;
use crate::engine::steps::shared::{hooks, nodes, reconcile};
use crate::model::upgrade::{NodePhase, NodePlan};

pub const RETURN_LIMIT: Duration = Duration::from_secs(120);
pub const LEFT_IN_SERVICE: &str = "is left in service, where a person has put it, with its upgrade unfinished";

/// After an interrupt. A `leave` may have a removal in flight, so only a resume can settle it.
pub async fn uncordon_drained(cx: &Context<'_>) {
    let attempt = async |node: &Target| {
        if let Err(error) = return_to_service(cx, node, NodeOutcome::Interrupted).await {
            cx.notice(Some(node), format!("could not be returned to service: {error}"));
        }
    };
    let is_drained = |node: &&Target| {
        cx.progress().unfinished(&node.name).is_some_and(|upgrade| !upgrade.has_begun(NodeStep::Leave))
    };
    join_all(cx.targets.included.iter().filter(is_drained).map(attempt)).await;
}

/// Undoes a node's upgrade, and says whether there was one that could still be undone.
pub async fn return_to_service(cx: &Context<'_>, node: &Target, outcome: NodeOutcome) -> Result<bool, Error> {
    // A node that has been changed for good stays only if a person has returned it to service.
    let may_stay =
        |upgrade: &&NodeProgress| !node.is_dead() && (!upgrade.is_committed() || !upgrade.has_done(NodeStep::Drain));
    let candidate = || cx.progress().unfinished(&node.name).filter(may_stay).cloned();
    let Some(earlier) = candidate() else { return Ok(false) };
    let wait = cx.wait_for(node, RETURN_LIMIT);
    let look = async || {
        let reconciled = reconcile::attempt(cx, node).await?;
        require(reconciled.phase != NodePhase::Changing, || format!("a job is still running on {}", node.name))?;
        Ok(reconciled)
    };
    // The API may be waiting for the control plane that `leave` has stopped.
    let reconciled =
        if earlier.has_begun(NodeStep::Leave) { wait.once(look).await } else { Some(wait.until(look).await?) };
    let is_healthy = reconciled.is_some_and(|reconciled| reconciled.seen.is_healthy());
    let Some(upgrade) = candidate().filter(|upgrade| !upgrade.is_committed() || is_healthy) else { return Ok(false) };
    if upgrade.has_begun(NodeStep::Leave)
        && !leave::undo(cx, node, &cx.wait_for(node, RETURN_LIMIT).under(None)).await?
    {
        return Ok(false);
    }
    cx.commit(Some(node), Record::ReturningToService { node: node.name.clone() }).await?;
    if cx.plan.hooks.iter().any(|hook| hook.remote) {
        wait.until(async || Ok(cx.world.hooks.stop(&node.login).await?)).await?;
    }
    if upgrade.has_begun(NodeStep::Drain) {
        let saved = cx.saved(node)?;
        if node.strategy() != Strategy::InPlace {
            wait.until(async || Ok(cx.world.machines.restore_volumes(&node.login).await?)).await?;
        }
        wait.until(async || nodes::edit(cx, node, |metadata| saved.uncordon(metadata)).await).await?;
    }
    // It is the old node that serves again, so its hooks hear of no replacement.
    let alone = Target {
        plan: NodePlan { strategy: Strategy::Replace, new_machine: None, ..node.plan.clone() },
        ..node.clone()
    };
    if upgrade.has_begun(NodeStep::Detach) {
        hooks::close(cx, Moment::Attach, &alone, outcome).await?;
    }
    if upgrade.has_begun(NodeStep::BeforeDrain) || upgrade.has_begun(NodeStep::Drain) {
        hooks::close(cx, Moment::AfterNode, &alone, outcome).await?;
    }
    cx.record(Record::ReturnedToService { node: node.name.clone() })?;
    Ok(true)
}
