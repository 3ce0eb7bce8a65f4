//! Deletes the old Node, and the pods still bound to it, which would pass for its successor's.

use futures::future::try_join_all;

use crate::engine::reconcile;
use crate::engine::run::Run;
use crate::engine::wait::{Halt, not_yet};
use crate::model::problem::Problem;
use crate::model::words;
use crate::route::Target;

pub async fn run(run: &Run<'_>, node: &Target) -> Result<(), Problem> {
    let delete = async || {
        reconcile::check_drained(run, node).await?;
        let old = run.memory(node)?.uid;
        // A machine may have died after its new Node was registered.
        let live = if node.course.dead { run.world.cluster.node(&node.name).await? } else { None };
        attempt(run, node, live.as_ref().map_or(&old, |live| &live.uid)).await
    };
    run.wait(node).until(delete).await
}

pub async fn attempt(run: &Run<'_>, node: &Target, uid: &str) -> Result<(), Halt> {
    let cluster = run.world.cluster;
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
