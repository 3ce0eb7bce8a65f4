//! In place: kubeadm rewrites the node's manifests and its kubelet's configuration.

use super::{leave, ready, reboot};
use crate::engine::jobs::job_has_ended;
use crate::engine::run::Run;
use crate::engine::{hooks, settings};
use crate::model::hook::{Moment, NodeOutcome};
use crate::model::host::Facts;
use crate::model::problem::Problem;
use crate::route::Target;
use crate::world::{Job, JobName, JobState};

pub async fn run(run: &Run<'_>, node: &Target) -> Result<(), Problem> {
    let earlier = last_try(run, node).await?;
    let facts = run.confirm_host(node).await?;
    let is_written =
        earlier == JobState::Succeeded && facts.api_server_version.is_none_or(|version| version == run.hop.to);
    let Err(problem) = upgrade(run, node, &facts, is_written).await else {
        return attach(run, node, NodeOutcome::Upgraded).await;
    };
    if !detaches(run, node) || !run.plan.has_hook(Moment::Attach, node.pool()) {
        return Err(problem);
    }
    if run.world.machines.api_server(&node.login).await.is_err() {
        return Err(problem.detail("its API server does not answer, so the attach hook is left for `apply` or `abort`"));
    }
    let second = attach(run, node, NodeOutcome::Failed).await.err();
    Err(second.into_iter().fold(problem, |problem, second| problem.detail(second.message)))
}

async fn upgrade(run: &Run<'_>, node: &Target, facts: &Facts, is_written: bool) -> Result<(), Problem> {
    if !is_written {
        let prepare = async || {
            if node.is_control_plane() {
                settings::save(run, node, facts, facts.api_server_version == Some(run.hop.to)).await?;
            }
            settings::for_upgrade(run, node, facts).await
        };
        let overrides = &run.wait(node).until(prepare).await?;
        if detaches(run, node) {
            hooks::call(run, Moment::Detach, Some(node)).await?;
        }
        let leaders = leaders_to_restart(run, facts).await;
        let job = Job::Upgrade { node: &node.name, facts, config: &run.config, overrides };
        // On a resume, the gate is long past.
        reboot::can_be_spared(run, node, facts.control_plane.as_ref()).await?;
        ready::explained(run, node, run.job(Some(node), node, job).await).await?;
        run.wait(node).until(async || leave::free_leases(run, |held| leaders.contains(&held.process)).await).await?;
    }
    match &facts.control_plane {
        Some(listens) => ready::explained(run, node, ready::control_plane(run, node, listens).await).await,
        None => Ok(()),
    }
}

/// For `abort`. Says whether the control plane serves at its old version, and so can stay there.
pub async fn give_up(run: &Run<'_>, node: &Target) -> Result<bool, Problem> {
    last_try(run, node).await?;
    let stays = run.world.machines.api_server(&node.login).await.is_ok_and(|version| version != run.hop.to);
    if stays {
        attach(run, node, NodeOutcome::Aborted).await?;
    }
    Ok(stays)
}

/// How an earlier command's job has ended. A power cut may have caught it with manifests set aside.
async fn last_try(run: &Run<'_>, node: &Target) -> Result<JobState, Problem> {
    let machines = run.world.machines;
    let has_ended = async || {
        let state = job_has_ended(machines, node, &run.hop, JobName::Upgrade).await?;
        if matches!(state, JobState::Failed(_)) && node.is_control_plane() {
            machines.start_control_plane(&node.login, &run.hop).await?;
        }
        Ok(state)
    };
    run.wait_for(node, run.plan.timeouts.kubeadm).until(has_ended).await
}

/// A balancer can do without one control plane of several while its API server restarts.
fn detaches(run: &Run<'_>, node: &Target) -> bool {
    node.is_control_plane() && run.control_planes().len() > 1
}

async fn attach(run: &Run<'_>, node: &Target, outcome: NodeOutcome) -> Result<(), Problem> {
    if detaches(run, node) {
        hooks::close(run, Moment::Attach, node, outcome).await?;
    }
    Ok(())
}

/// The processes that lead from this machine, and that a new version is sure to end.
async fn leaders_to_restart(run: &Run<'_>, facts: &Facts) -> Vec<String> {
    let mut leaders = Vec::new();
    for component in leave::ELECTED {
        if facts.api_server_version.is_some_and(|version| version != run.hop.to)
            && let Ok(Some(held)) = run.world.cluster.leadership(component).await
            && held.hostname == facts.machine.hostname
        {
            leaders.push(held.process);
        }
    }
    leaders
}
