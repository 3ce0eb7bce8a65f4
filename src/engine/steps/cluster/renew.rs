//! Gives every control plane its new certificates before any restarts: one with new ones could not reach peers with expired ones.

use futures::future::try_join_all;

use crate::engine::steps::prelude::*;
use crate::engine::steps::shared::{kubelet_certificates, static_pods};
use crate::model::host::renewal::Installed;
use crate::model::k8s::Role;
use crate::model::upgrade::{Trait, Version};
use crate::planner::renew::{OFFLINE_RUN, offline_hop};
use crate::ports::Host;

pub async fn run(cx: &Context<'_>) -> Result<(), Error> {
    let mut nodes = cx.control_planes();
    nodes.retain(|node| node.is_included() && !cx.progress().is_over(&node.name));
    try_join_all(nodes.iter().map(|node| hosts::on(node, renew(cx, node)))).await.map(drop)
}

async fn renew(cx: &Context<'_>, node: &Target) -> Result<(), Error> {
    let now = cx.world.clock.now();
    // A renewal that began with the API down may have been cut short in the middle of a restart.
    static_pods::outlast(cx, node, &offline_hop(cx.hop.to), JobName::Reload).await?;
    let earlier = static_pods::outlast(cx, node, &cx.hop, JobName::Renew).await?;
    let (facts, before) = tokio::try_join!(hosts::confirm(cx, node), kubelet_certificates::read(cx, node))?;
    if earlier != JobState::Succeeded || cx.hop.run == OFFLINE_RUN || before.has_expired(now) {
        // A later kubeadm may put a certificate in a group that this cluster has not bound, or not read its configuration.
        let is_too_new =
            |own: Version| [Trait::SuperAdmin, Trait::NoV1Beta3].into_iter().any(|new| own.gains(cx.hop.to, new));
        let installed = facts.kubeadm.filter(|own| !is_too_new(*own));
        if installed.is_none() {
            let cri_socket = facts.cri_socket.as_deref();
            let stage = Job::Stage { role: Role::ControlPlane, cri_socket, config: &cx.config, only_kubeadm: true };
            jobs::run(cx, None, node, stage).await?;
        }
        let on = Host { node: &node.name, facts: &facts, config: &cx.config };
        // An upgrade that is under way may have made one that this kubeadm does not know.
        let is_known =
            |name: &String| name != "super-admin.conf" || installed.unwrap_or(cx.hop.to).has(Trait::SuperAdmin);
        let (names, unknown): (Vec<String>, Vec<String>) =
            before.renewable(&facts.ca_keys).map(|own| own.name.clone()).partition(is_known);
        for name in &unknown {
            cx.notice(Some(node), format!("{name} stays as it is, since kubeadm {} does not know it", cx.hop.to));
        }
        jobs::run(cx, None, node, Job::Renew { on, certificates: &names }).await?;
        let after = kubelet_certificates::read(cx, node).await?;
        let is_as_before =
            |own: &Installed| before.get(&own.name).is_some_and(|old| old.certificate == own.certificate);
        let is_stale = |own: &&Installed| own.has_expired(now) || (own.is_due(now) && is_as_before(own));
        if let Some(own) = after.renewable(&facts.ca_keys).filter(|own| is_known(&own.name)).find(is_stale) {
            return Err(
                Cause::NotRenewed { file: own.file.clone(), expiry: format!("{:.0}", own.certificate.expiry) }.into()
            );
        }
    }
    // Only a kubelet starts the components again.
    match before.kubelet_has_expired(now) {
        true => kubelet_certificates::renew(cx, node, &before, node).await,
        false => Ok(()),
    }
}

pub fn commands(list: &mut CommandList<'_>) {
    for node in list.control_planes.clone() {
        let Some(machine) = list.inventory.machine(&node.name) else { continue };
        list.stage(&node.name, node, true);
        for own in machine.certificates.renewable(&machine.facts.ca_keys) {
            list.runs(&node.name, format!("kubeadm certs renew {} --config …", own.name.replace('/', "-")));
        }
        kubelet_certificates::commands(list, node, &node.name, true);
    }
}
