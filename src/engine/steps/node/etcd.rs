//! Moves a member to a patch from which it may go on to etcd's next minor. Only its manifest names
//! that image, and kubeadm writes the manifest anew later in the run, so no pin is left.

use crate::engine::steps::prelude::*;
use crate::engine::steps::shared::static_pods;
use crate::model::output::{CLUSTER, Id};
use crate::model::upgrade::{SafePatches, Version};

pub async fn run(cx: &Context<'_>, node: &Target) -> Result<(), Error> {
    static_pods::last_try(cx, node, JobName::Etcd).await?;
    let facts = hosts::confirm(cx, node).await?;
    static_pods::attach_after(cx, node, upgrade(cx, node, &facts).await).await
}

async fn upgrade(cx: &Context<'_>, node: &Target, facts: &Facts) -> Result<(), Error> {
    let runs = async || cx.wait(node).until(async || healthy_version(cx, node, facts).await).await;
    let Some(patches) = SafePatches::ahead_of(runs().await?).filter(|_| !cx.plan.allows(Id::EtcdVersion, CLUSTER))
    else {
        return Ok(());
    };
    let job = Job::Etcd { cri_socket: facts.cri_socket.as_deref(), images: &facts.etcd_images(patches.tags()) };
    static_pods::restart(cx, node, facts, job).await?;
    match runs().await? {
        runs if runs < patches.first => Err(Cause::EtcdStillOld { runs, needs: patches.first }.into()),
        _ => Ok(()),
    }
}

/// What its member says that it runs, once its API server is ready and every member is healthy.
async fn healthy_version(cx: &Context<'_>, node: &Target, facts: &Facts) -> Result<Version, Halt> {
    let listens = facts.control_plane.as_ref().ok_or(Cause::NoApiServerManifest)?;
    cx.world.machines.api_server(&node.login).await.map_err(not_yet)?;
    let members = cx.world.etcd.members(&node.login, &cx.config).await.map_err(not_yet)?;
    members.check_healthy().map_err(not_yet)?;
    members
        .at(listens.etcd_host())
        .and_then(|member| member.version)
        .ok_or_else(|| not_yet("its member names no version"))
}

pub fn commands(list: &mut CommandList<'_>, node: &Target) {
    static_pods::commands(list, node, |list| {
        list.may_run(&node.name, "pull_image …");
        list.restart_static_pods(&node.name, false);
    });
}
