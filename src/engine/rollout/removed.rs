//! A worker that an autoscaler, or a person, takes out of the cluster for good in the middle of a run.

use std::future::pending;

use tokio::time::sleep;

use crate::engine::assessment::inspect;
use crate::engine::prelude::*;
use crate::engine::steps::shared::{hooks, reconcile};
use crate::model::upgrade::{Inspection, NodePlan};

const WIPE_LIMIT: Duration = Duration::from_secs(10);

fn may_vanish(cx: &Context<'_>, node: &Target) -> bool {
    node.selected && cx.progress().nodes.get(&node.original).is_none_or(NodeProgress::may_vanish)
}

pub async fn is_removed(cx: &Context<'_>, node: &Target) -> bool {
    if !may_vanish(cx, node) || cx.world.cluster.node(&node.original).await != Ok(None) {
        return false;
    }
    let has_begun = cx.progress().nodes.get(&node.original).is_some_and(|upgrade| !upgrade.is_over());
    let is_removed = |(upgrade, seen): (NodeProgress, Inspection)| inspect::is_removed(cx.plan, node, &upgrade, &seen);
    (!has_begun || reconcile::inspect(cx, node).await.is_ok_and(is_removed)) && may_vanish(cx, node)
}

/// Gives `None` if an autoscaler takes a selector's node away first. It is done, as far as anyone cares.
pub async fn unless_vanished<T>(
    cx: &Context<'_>,
    node: &Target,
    work: impl Future<Output = Result<T, Error>>,
) -> Option<Result<T, Error>> {
    let vanishing = async {
        while may_vanish(cx, node) {
            let unlisted = cx.state().await.is_ok_and(|state| !state.nodes.contains_key(&node.original));
            if unlisted && is_removed(cx, node).await {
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
    if result.is_err() && is_removed(cx, node).await { None } else { Some(result) }
}

pub async fn forget(cx: &Context<'_>, node: &Target) -> Result<(), Error> {
    let gone = Target { plan: NodePlan { dead: true, ..node.plan.clone() }, ..node.clone() };
    if cx.progress().has_begun(&node.name, NodeStep::BeforeDrain) {
        hooks::close(cx, Moment::AfterNode, &gone, NodeOutcome::Removed).await?;
    }
    cx.wait_for(node, WIPE_LIMIT).once(async || Ok(cx.world.machines.clean_up(&node.login, &cx.hop).await?)).await;
    cx.record(Record::Vanished { node: node.name.clone() })?;
    cx.world.events.emit(Event::Vanished { node: node.name.clone() });
    Ok(())
}
