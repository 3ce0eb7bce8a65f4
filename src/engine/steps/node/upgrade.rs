//! In place: kubeadm rewrites the node's manifests and its kubelet's configuration.

use super::ready;
use crate::engine::steps::prelude::*;
use crate::engine::steps::shared::command_list::kubeadm;
use crate::engine::steps::shared::static_pods;
use crate::model::k8s::image::tag;
use crate::planner::arguments::upgrade_arguments;
use crate::ports::Host;

pub async fn run(cx: &Context<'_>, node: &Target) -> Result<(), Error> {
    let earlier = static_pods::last_try(cx, node, JobName::Upgrade).await?;
    let facts = hosts::confirm(cx, node).await?;
    let is_written =
        earlier == JobState::Succeeded && facts.api_server_version.is_none_or(|version| version == cx.hop.to);
    static_pods::attach_after(cx, node, upgrade(cx, node, &facts, is_written).await).await
}

async fn upgrade(cx: &Context<'_>, node: &Target, facts: &Facts, is_written: bool) -> Result<(), Error> {
    if !is_written {
        let prepare = async || {
            if node.is_control_plane() {
                settings::save(cx, node, facts, facts.api_server_version == Some(cx.hop.to)).await?;
            }
            settings::for_upgrade(cx, node, facts).await
        };
        let overrides = &cx.wait(node).until(prepare).await?;
        let on = Host { node: &node.name, facts, config: &cx.config };
        let etcd_image = facts.etcd_images(cx.early_etcd.iter().map(|image| tag(image).to_owned())).pop();
        static_pods::restart(cx, node, facts, Job::Upgrade { on, overrides, etcd_image: etcd_image.as_deref() })
            .await?;
    }
    match &facts.control_plane {
        Some(listens) => ready::explained(cx, node, ready::control_plane(cx, node, listens).await).await,
        None => Ok(()),
    }
}

pub fn commands(list: &mut CommandList<'_>, node: &Target) {
    static_pods::commands(list, node, |list| {
        let (own, to) = (&*node.name, list.execution.to);
        if node.is_control_plane() {
            let config = format!("--config {}/private/upgrading/config.yaml", list.work);
            let is_current = list.inventory.state.component_version("kube-apiserver", own) == Some(to);
            list.runs(own, format!("kubeadm init phase control-plane all {config}"));
            list.runs(own, format!("kubeadm init phase etcd local {config}"));
            if let Some(image) = &list.inventory.early_etcd {
                list.may_run(own, format!("pull_image …:{}", tag(image)));
            }
            list.add(own, format!("kubeadm certs renew all {config}"), is_current);
            list.restart_static_pods(own, is_current);
            list.may_run(own, format!("curl -X DELETE /api/v1/namespaces/kube-system/pods/kube-…-{own}"));
        }
        list.runs(own, kubeadm(&upgrade_arguments(list.plan, &list.inventory.config, to, &list.patches)));
        list.may_run(own, "systemctl restart kubelet");
    });
}
