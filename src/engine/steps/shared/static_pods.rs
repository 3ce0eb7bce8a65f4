//! Restarts the static pods of a control plane that is in service: with its hooks, and etcd's leadership.

use futures::future::join_all;

use super::command_list::CommandList;
use super::jobs::{self, job_has_ended};
use super::{hooks, hosts};
use crate::engine::prelude::*;
use crate::engine::steps::node::ready;
use crate::engine::steps::node::reboot;
use crate::model::host::soak::Retag;
use crate::model::k8s::COMPONENTS;
use crate::ports::Host;

/// Runs the job that restarts them. On a worker there is nothing but the job.
pub async fn restart(cx: &Context<'_>, node: &Target, facts: &Facts, job: Job<'_>) -> Result<(), Error> {
    detach(cx, node).await?;
    // On a resume, the gate is long past. The undoing of a soak leaves etcd alone, and must not wait for the cluster's health.
    if !matches!(job, Job::Retag { retag: Retag { soaks_from: None, .. }, .. }) {
        reboot::can_be_spared(cx, node, facts.control_plane.as_ref()).await?;
    }
    ready::explained(cx, node, jobs::run(cx, Some(node), node, job).await).await
}

/// Begins a soak, or undoes one. `retag` says which from the machine's facts, unless there is nothing to restart.
pub async fn retag(cx: &Context<'_>, node: &Target, retag: impl FnOnce(&Facts) -> Option<Retag>) -> Result<(), Error> {
    last_try(cx, node, JobName::Retag).await?;
    let facts = hosts::confirm(cx, node).await?;
    let retag = retag(&facts);
    let restarted = async {
        if let Some(retag) = retag {
            let on = Host { node: &node.name, facts: &facts, config: &cx.config };
            restart(cx, node, &facts, Job::Retag { on, retag }).await?;
        }
        let shows = async || {
            cx.world.machines.api_server(&node.login).await.map_err(not_yet)?;
            let (state, wanted) = (cx.state().await?, retag.and_then(|retag| retag.soaks_from));
            let is_stale = |component: &&str| {
                state.component(component, &node.name).is_none() || state.emulated(component, &node.name) != wanted
            };
            COMPONENTS
                .into_iter()
                .find(is_stale)
                .map_or(Ok(()), |stale| Err(not_yet(format!("the mirror pod of {stale} is not the new one yet"))))
        };
        ready::explained(cx, node, cx.wait(node).until(shows).await).await
    };
    attach_after(cx, node, restarted.await).await
}

/// Has the load balancer take the node again, however the step has ended.
pub async fn attach_after(cx: &Context<'_>, node: &Target, ended: Result<(), Error>) -> Result<(), Error> {
    let Err(error) = ended else { return attach(cx, node, NodeOutcome::Upgraded).await };
    if !detaches(cx, node) || !cx.plan.has_hook(Moment::Attach, node.pool()) {
        return Err(error);
    }
    if cx.world.machines.api_server(&node.login).await.is_err() {
        return Err(error.detail(format!(
            "its API server does not answer, so the attach hook is left for `{}` or `abort`",
            cx.hop.kind.command()
        )));
    }
    let second = attach(cx, node, NodeOutcome::Failed).await.err();
    Err(second.into_iter().fold(error, |error, second| error.detail(second.to_string())))
}

/// For `abort`. Says whether the control plane serves at its old version, or as that, and so can stay there.
pub async fn give_up(cx: &Context<'_>, node: &Target, step: NodeStep) -> Result<bool, Error> {
    last_try(cx, node, if step == NodeStep::Etcd { JobName::Etcd } else { JobName::Upgrade }).await?;
    let stays = match cx.world.machines.api_server(&node.login).await {
        Ok(version) => version != cx.hop.to || hosts::confirm(cx, node).await?.soaks_from.is_some(),
        Err(_) => false,
    };
    if stays {
        attach(cx, node, NodeOutcome::Aborted).await?;
    }
    Ok(stays)
}

/// How an earlier command's job has ended. A power cut may have caught it with manifests set aside.
pub async fn last_try(cx: &Context<'_>, node: &Target, job: JobName) -> Result<JobState, Error> {
    outlast(cx, node, &cx.hop, job).await
}

/// The same, for a job of any run.
pub async fn outlast(cx: &Context<'_>, node: &Target, hop: &Hop, job: JobName) -> Result<JobState, Error> {
    let machines = cx.world.machines;
    let has_ended = async || {
        let state = job_has_ended(machines, node, hop, job).await?;
        if matches!(state, JobState::Failed(_)) && node.is_control_plane() {
            machines.start_control_plane(&node.login, hop).await?;
        }
        Ok(state)
    };
    cx.wait_for(node, cx.plan.timeouts.kubeadm).until(has_ended).await
}

/// A load balancer can do without one control plane of several while its API server restarts.
fn detaches(cx: &Context<'_>, node: &Target) -> bool {
    node.is_control_plane() && cx.control_planes().len() > 1
}

pub async fn detach(cx: &Context<'_>, node: &Target) -> Result<(), Error> {
    if detaches(cx, node) {
        hooks::call(cx, Moment::Detach, Some(node)).await?;
    }
    Ok(())
}

/// For a command that does not begin from a healthy cluster: the last API server that serves stays until another does.
pub async fn await_another_api_server(cx: &Context<'_>, node: &Target) -> Result<(), Error> {
    let serves = async |node: &Target| cx.world.machines.api_server(&node.login).await.is_ok();
    let others: Vec<Target> = cx.control_planes().into_iter().filter(|other| other.name != node.name).collect();
    let can_be_spared = async || {
        let another_serves = others.is_empty() || join_all(others.iter().map(&serves)).await.contains(&true);
        require(another_serves || !serves(node).await, || "no other API server is ready".to_owned())
    };
    cx.wait(node).until(can_be_spared).await
}

pub async fn attach(cx: &Context<'_>, node: &Target, outcome: NodeOutcome) -> Result<(), Error> {
    if detaches(cx, node) {
        hooks::close(cx, Moment::Attach, node, outcome).await?;
    }
    Ok(())
}

pub fn retag_commands(list: &mut CommandList<'_>, node: &Target) {
    commands(list, node, |list| {
        list.may_run(&node.name, "pull_image …");
        list.restart_static_pods(&node.name, false);
        list.may_run(&node.name, format!("curl -X DELETE /api/v1/namespaces/kube-system/pods/kube-…-{}", node.name));
    });
}

/// The commands around those of the job, which `own` adds.
pub fn commands(list: &mut CommandList<'_>, node: &Target, own: impl FnOnce(&mut CommandList<'_>)) {
    let detaches = node.is_control_plane() && list.inventory.state.control_planes().count() > 1;
    if detaches {
        list.hooks(Moment::Detach, Some(node), &node.name);
    }
    list.hand_over(node);
    own(list);
    if detaches {
        list.hooks(Moment::Attach, Some(node), &node.name);
    }
}
