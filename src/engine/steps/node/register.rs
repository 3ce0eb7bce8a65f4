//! Creates the new Node before its kubelet can, so that no pod ever sees it bare.

use crate::engine::steps::prelude::*;

pub async fn run(cx: &Context<'_>, node: &Target) -> Result<(), Error> {
    let register = async || {
        if cx.world.cluster.node(&node.name).await?.is_some() {
            reconcile::check(cx, node).await?;
        }
        attempt(cx, node, &cx.saved(node)?).await
    };
    cx.wait(node).until(register).await
}

pub async fn attempt(cx: &Context<'_>, node: &Target, saved: &SavedNode) -> Result<(), Halt> {
    let inherit = |metadata: &mut NodeMetadata| {
        saved.restore(metadata);
        SavedNode::cordon(metadata);
    };
    if nodes::edit_if_there(cx, &node.name, inherit).await?.is_some() {
        return Ok(());
    }
    let new = saved.new_node(&node.name, &*cx.state().await?);
    // The machine is already reset, so a refusal is worth waiting out.
    cx.world.cluster.create_node(&new).await.map_err(not_yet)
}

pub fn commands(list: &mut CommandList<'_>, _: &Target) {
    list.runs(API, "POST /api/v1/nodes");
}
