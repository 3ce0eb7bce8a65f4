//! Moves each pod once, by tainting the nodes that have yet to be drained.

use std::future::ready;

use futures::{StreamExt, stream};

use super::nodes;
use crate::engine::assessment::gather_facts::HOSTS_AT_ONCE;
use crate::engine::prelude::*;
use crate::model::k8s::{Role, pending_taint};

const LIMIT: Duration = Duration::from_secs(30);

/// It only saves time, so a failure is worth a word and no more.
pub async fn add(cx: &Context<'_>, execution: &ExecutionPlan, role: Role) {
    let Ok(state) = cx.state().await else { return };
    let drained = execution.tasks().filter(|task| task.target.role() == role && task.steps.contains(&NodeStep::Drain));
    let nodes: Vec<_> = drained.filter_map(|task| state.nodes.get(&task.target.name)).collect();
    let weight = pending_taint::weight(nodes.iter().map(|node| &node.metadata));
    let open = nodes.iter().filter(|node| nodes.len() > 1 && !node.metadata.cordoned);
    let names: Vec<String> = open.map(|node| node.name.clone()).collect();
    drop(state);
    cx.in_flight.borrow_mut().tainted.extend(names.iter().cloned());
    if let Err(error) = edit_all(cx, names, |metadata| pending_taint::add(metadata, weight)).await {
        cx.notice(None, format!("pods may move twice, since a node could not be tainted: {error}"));
    }
}

/// Takes off this command's taints, which the watch may not show yet, and any earlier command's.
pub async fn remove(cx: &Context<'_>) -> Result<(), Error> {
    let mut names = cx.in_flight.borrow().tainted.clone();
    let state = cx.wait_for(None, LIMIT).until(async || cx.state().await).await?;
    names
        .extend(state.nodes.values().filter(|node| pending_taint::is_on(&node.metadata)).map(|node| node.name.clone()));
    drop(state);
    edit_all(cx, names, pending_taint::remove).await?;
    cx.in_flight.borrow_mut().tainted.clear();
    Ok(())
}

async fn edit_all(
    cx: &Context<'_>,
    names: impl IntoIterator<Item = String>,
    change: impl Fn(&mut NodeMetadata),
) -> Result<(), Error> {
    let edit = async |name: String| {
        cx.wait_for(None, LIMIT).until(async || nodes::edit_if_there(cx, &name, &change).await.map(drop)).await
    };
    let failures =
        stream::iter(names).map(&edit).buffer_unordered(HOSTS_AT_ONCE).filter(|edited| ready(edited.is_err()));
    // One node's refusal must not strand the others, but so many mean that the API is gone.
    failures.take(HOSTS_AT_ONCE).collect::<Vec<_>>().await.into_iter().collect()
}
