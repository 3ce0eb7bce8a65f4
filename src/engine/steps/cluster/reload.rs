//! With the API down, restarts the control planes together: etcd needs most of them for its quorum.

use futures::future::try_join_all;

use crate::engine::steps::node::ready;
use crate::engine::steps::prelude::*;

pub async fn run(cx: &Context<'_>) -> Result<(), Error> {
    let restart = async |node: &Target| {
        hosts::confirm(cx, node).await?;
        ready::explained(cx, node, jobs::run(cx, None, node, Job::Reload { is_down: true }).await).await
    };
    try_join_all(cx.control_planes().iter().map(|node| hosts::on(node, restart(node)))).await.map(drop)
}

pub fn commands(list: &mut CommandList<'_>) {
    for node in list.control_planes.clone() {
        list.runs(&node.name, "systemctl stop kubelet");
        list.restart_static_pods(&node.name, false);
        list.runs(&node.name, "systemctl start kubelet");
        list.may_run(&node.name, "kill …");
    }
}
