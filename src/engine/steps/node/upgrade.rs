//! In place: kubeadm rewrites the node's manifests and its kubelet's configuration.

use super::{leave, ready, reboot};
use crate::engine::steps::prelude::*;
use crate::engine::steps::shared::command_list::kubeadm;
use crate::engine::steps::shared::jobs::job_has_ended;
use crate::planner::arguments::upgrade_arguments;

pub async fn run(cx: &Context<'_>, node: &Target) -> Result<(), Error> {
    let earlier = last_try(cx, node).await?;
    let facts = hosts::confirm(cx, node).await?;
    let is_written =
        earlier == JobState::Succeeded && facts.api_server_version.is_none_or(|version| version == cx.hop.to);
    let Err(error) = upgrade(cx, node, &facts, is_written).await else {
        return attach(cx, node, NodeOutcome::Upgraded).await;
    };
    if !detaches(cx, node) || !cx.plan.has_hook(Moment::Attach, node.pool()) {
        return Err(error);
    }
    if cx.world.machines.api_server(&node.login).await.is_err() {
        return Err(error.detail("its API server does not answer, so the attach hook is left for `apply` or `abort`"));
    }
    let second = attach(cx, node, NodeOutcome::Failed).await.err();
    Err(second.into_iter().fold(error, |error, second| error.detail(second.to_string())))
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
        if detaches(cx, node) {
            hooks::call(cx, Moment::Detach, Some(node)).await?;
        }
        let leaders = leaders_to_restart(cx, facts).await;
        let job = Job::Upgrade { node: &node.name, facts, config: &cx.config, overrides };
        // On a resume, the gate is long past.
        reboot::can_be_spared(cx, node, facts.control_plane.as_ref()).await?;
        ready::explained(cx, node, jobs::run(cx, Some(node), node, job).await).await?;
        cx.wait(node).until(async || leave::free_leases(cx, |held| leaders.contains(&held.process)).await).await?;
    }
    match &facts.control_plane {
        Some(listens) => ready::explained(cx, node, ready::control_plane(cx, node, listens).await).await,
        None => Ok(()),
    }
}

/// For `abort`. Says whether the control plane serves at its old version, and so can stay there.
pub async fn give_up(cx: &Context<'_>, node: &Target) -> Result<bool, Error> {
    last_try(cx, node).await?;
    let stays = cx.world.machines.api_server(&node.login).await.is_ok_and(|version| version != cx.hop.to);
    if stays {
        attach(cx, node, NodeOutcome::Aborted).await?;
    }
    Ok(stays)
}

/// How an earlier command's job has ended. A power cut may have caught it with manifests set aside.
async fn last_try(cx: &Context<'_>, node: &Target) -> Result<JobState, Error> {
    let machines = cx.world.machines;
    let has_ended = async || {
        let state = job_has_ended(machines, node, &cx.hop, JobName::Upgrade).await?;
        if matches!(state, JobState::Failed(_)) && node.is_control_plane() {
            machines.start_control_plane(&node.login, &cx.hop).await?;
        }
        Ok(state)
    };
    cx.wait_for(node, cx.for_step(NodeStep::Upgrade).deadline()).until(has_ended).await
}

/// A load balancer can do without one control plane of several while its API server restarts.
fn detaches(cx: &Context<'_>, node: &Target) -> bool {
    node.is_control_plane() && cx.control_planes().len() > 1
}

async fn attach(cx: &Context<'_>, node: &Target, outcome: NodeOutcome) -> Result<(), Error> {
    if detaches(cx, node) {
        hooks::close(cx, Moment::Attach, node, outcome).await?;
    }
    Ok(())
}

/// The processes that lead from this machine, and that a new version is sure to end.
async fn leaders_to_restart(cx: &Context<'_>, facts: &Facts) -> Vec<String> {
    let mut leaders = Vec::new();
    for component in leave::ELECTED {
        if facts.api_server_version.is_some_and(|version| version != cx.hop.to)
            && let Ok(Some(held)) = cx.world.cluster.leadership(component).await
            && held.hostname == facts.machine.hostname
        {
            leaders.push(held.process);
        }
    }
    leaders
}

pub fn commands(list: &mut CommandList<'_>, node: &Target) {
    let (own, detaches) = (&*node.name, node.is_control_plane() && list.inventory.state.control_planes().count() > 1);
    if detaches {
        list.hooks(Moment::Detach, Some(node), own);
    }
    if node.is_control_plane() {
        let config = format!("--config {}/private/upgrading/config.yaml", list.work);
        let is_current = list.inventory.state.component_version("kube-apiserver", own) == Some(list.execution.to);
        list.hand_over(node);
        list.runs(own, format!("kubeadm init phase control-plane all {config}"));
        list.runs(own, format!("kubeadm init phase etcd local {config}"));
        list.add(own, format!("kubeadm certs renew all {config}"), is_current);
        list.stop_static_pods(own, is_current);
        list.add(own, "mv /etc/kubernetes/manifests/.kupgrade /etc/kubernetes/manifests/…", is_current);
    }
    list.runs(own, kubeadm(&upgrade_arguments(list.plan, &list.patches)));
    list.may_run(own, "systemctl restart kubelet");
    if node.is_control_plane() {
        list.free_leases();
    }
    if detaches {
        list.hooks(Moment::Attach, Some(node), own);
    }
}
