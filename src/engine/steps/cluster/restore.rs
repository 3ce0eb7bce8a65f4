//! Makes a new etcd cluster of the control planes, from the snapshot, and puts their packages and files back.

use futures::future::try_join_all;
use serde_json::Value;

use crate::engine::steps::prelude::*;
use crate::engine::steps::shared::jobs::job_has_ended;
use crate::engine::steps::shared::restoring;
use crate::model::host::backup::EtcdRestore;
use crate::model::k8s::ETCD;
use crate::model::upgrade::past_run::run_began;

pub async fn run(cx: &Context<'_>) -> Result<(), Error> {
    let (machines, control_planes) = (cx.world.machines, cx.control_planes());
    // Every member must get the same revision, so none is left with what an earlier command has begun.
    let read = async |node: &Target| {
        let attempt = async || {
            job_has_ended(machines, node, &cx.hop, JobName::Restore).await?;
            Ok(machines.prepared_manifests(&node.login, &cx.hop).await?)
        };
        cx.wait_for(None, cx.deadline()).until(attempt).await
    };
    let all = try_join_all(control_planes.iter().map(|node| hosts::on(node, read(node)))).await?;
    let members: Vec<Value> = all.iter().filter_map(|manifests| manifests.get(ETCD).cloned()).collect();
    let age = cx.world.clock.now().duration_since(run_began(cx.hop.backup_run()).unwrap_or_default()).unsigned_abs();
    let restores: Vec<EtcdRestore> = all.iter().map(|own| EtcdRestore::of(own, &members, age)).collect();
    let restores = control_planes
        .iter()
        .zip(&restores)
        .map(|(node, etcd)| hosts::on(node, restoring::restore(cx, node, Some(etcd))));
    try_join_all(restores).await.map(drop)
}

pub fn commands(list: &mut CommandList<'_>) {
    for node in list.control_planes.clone() {
        restoring::restore_commands(list, node);
        list.start_own_pod(&node.name, false);
        list.restore_snapshot(&node.name);
        list.runs(&node.name, "rm -rf --one-file-system …/member");
        list.runs(&node.name, "mv …/etcd/member …/member");
    }
}
