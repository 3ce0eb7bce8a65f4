//! Puts the packages and images on a node's disk, before it is drained.

use crate::engine::steps::prelude::*;

pub async fn run(cx: &Context<'_>, node: &Target) -> Result<(), Error> {
    let look = async || Ok(cx.world.machines.job(&node.login, &cx.hop, JobName::Stage).await?);
    if cx.wait(node).until(look).await? == JobState::Succeeded {
        return Ok(());
    }
    let facts = hosts::facts(cx, node).await?;
    let job = Job::Stage {
        role: node.role(),
        cri_socket: facts.cri_socket.as_deref(),
        config: &cx.config,
        only_kubeadm: node.plan.keeps_kubelet(),
    };
    jobs::run(cx, Some(node), node, job).await
}

pub fn commands(list: &mut CommandList<'_>, node: &Target) {
    list.stage(&node.name, node, false);
}
