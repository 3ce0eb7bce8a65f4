//! Stops every control plane, so that none goes on from what a restore discards.

use futures::future::try_join_all;

use crate::engine::steps::prelude::*;

pub async fn run(cx: &Context<'_>) -> Result<(), Error> {
    try_join_all(cx.control_planes().iter().map(|node| hosts::on(node, jobs::run(cx, None, node, Job::Stop))))
        .await
        .map(drop)
}

pub fn commands(list: &mut CommandList<'_>) {
    for node in list.control_planes.clone() {
        list.runs(&node.name, "systemctl stop kubelet");
        list.may_run(&node.name, "rm /etc/kubernetes/manifests/…");
    }
}
