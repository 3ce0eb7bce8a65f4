//! Deletes the old Node, and the pods still bound to it, which would pass for its replacement's.

use futures::future::try_join_all;

use crate::engine::steps::prelude::*;

pub async fn run(cx: &Context<'_>, node: &Target) -> Result<(), Error> {
    let delete = async || {
        reconcile::check_drained(cx, node).await?;
        let old = cx.saved(node)?.uid;
        // A machine may have died after its new Node was registered.
        let live = if node.is_dead() { cx.world.cluster.node(&node.name).await? } else { None };
        attempt(cx, node, live.as_ref().map_or(&old, |live| &live.uid)).await
    };
    cx.wait(node).until(delete).await
}

pub async fn attempt(cx: &Context<'_>, node: &Target, uid: &str) -> Result<(), Halt> {
    let cluster = cx.world.cluster;
    cluster.delete_node(&node.name, uid).await.map_err(not_yet)?;
    match cluster.node(&node.name).await? {
        Some(live) if live.uid == uid => {
            Err(not_yet(format!("the Node is held by its finalizers: {}", words::some(&live.finalizers))))
        }
        Some(_) => Ok(()),
        None => {
            let pods = cluster.pods_on(&node.name).await?;
            try_join_all(pods.iter().map(|pod| cluster.delete_pod(pod))).await.map(drop).map_err(not_yet)
        }
    }
}

pub fn commands(list: &mut CommandList<'_>, node: &Target) {
    let own = &*node.name;
    list.runs(API, format!("DELETE /api/v1/nodes/{own}"));
    list.may_run(API, "DELETE /api/v1/namespaces/…/pods/…");
}
