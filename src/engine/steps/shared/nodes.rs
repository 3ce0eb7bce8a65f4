//! Edits of Nodes, and questions about them, that several steps share.

use crate::engine::prelude::*;

/// Applies `change` to the Node as it is now, and gives its UID.
pub async fn edit(cx: &Context<'_>, node: &Target, change: impl FnOnce(&mut NodeMetadata)) -> Result<String, Halt> {
    Ok(edit_if_there(cx, &node.name, change).await?.ok_or_else(|| Cause::NodeGone { node: node.name.clone() })?)
}

pub async fn edit_if_there(
    cx: &Context<'_>,
    name: &str,
    change: impl FnOnce(&mut NodeMetadata),
) -> Result<Option<String>, Halt> {
    let Some(live) = cx.world.cluster.node(name).await? else { return Ok(None) };
    let mut metadata = live.metadata.clone();
    change(&mut metadata);
    if metadata != live.metadata {
        cx.world.cluster.edit_node(&live, &metadata).await?;
    }
    Ok(Some(live.uid))
}

/// The run's nodes as they are by now.
pub async fn present(cx: &Context<'_>) -> Vec<Target> {
    let state = cx.state().await.ok();
    cx.targets.present(&cx.progress(), state.as_deref())
}

/// A node in service, of the same role and pool, to stand in for one that cannot tell what it had.
pub async fn peer(cx: &Context<'_>, node: &Target) -> Result<Option<Target>, Error> {
    if node.is_control_plane() {
        return Ok(cx.control_planes().into_iter().find(|peer| peer.original != node.original));
    }
    let state = cx.await_state(Some(node)).await?;
    let is_alike = |peer: &&Target| {
        (peer.pool(), peer.role()) == (node.pool(), node.role())
            && !peer.is_dead()
            && !cx.progress().is_unsettled(&peer.name)
            && state.nodes.get(&peer.name).is_some_and(|live| live.ready)
    };
    Ok(cx.targets.included.iter().find(is_alike).map(|peer| peer.clone().with_host_key(&cx.progress())))
}
