//! Starts the restored control planes together: etcd needs most of them for its quorum.

use futures::future::try_join_all;

use crate::engine::steps::node::ready;
use crate::engine::steps::prelude::*;

pub async fn run(cx: &Context<'_>) -> Result<(), Error> {
    let start = async |node: &Target| ready::explained(cx, node, jobs::run(cx, None, node, Job::Start).await).await;
    try_join_all(cx.control_planes().iter().map(|node| hosts::on(node, start(node)))).await.map(drop)
}

pub fn commands(list: &mut CommandList<'_>) {
    for node in list.control_planes.clone() {
        list.runs(&node.name, "mv /etc/kubernetes/manifests/.kupgrade /etc/kubernetes/manifests/…");
        list.runs(&node.name, "systemctl restart kubelet");
    }
}
