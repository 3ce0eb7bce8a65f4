//! In place: kubeadm rewrites the node's manifests and its kubelet's configuration.

use super::{ready, reboot};
use crate::engine::hooks;
use crate::engine::run::Run;
use crate::model::hook::Moment;
use crate::model::problem::Problem;
use crate::route::Target;
use crate::world::{Job, JobName, JobState};

pub async fn run(run: &Run<'_>, node: &Target) -> Result<(), Problem> {
    let facts = run.confirm_host(node).await?;
    let earlier = run
        .wait(node)
        .until(async || Ok(run.world.machines.job(&node.login, &run.hop, JobName::Upgrade).await?))
        .await?;
    // A balancer can do without one control plane of several while its API server restarts.
    let detaches = node.is_control_plane() && run.control_planes().len() > 1;
    if detaches
        && earlier == JobState::NotStarted
        && let Err(problem) = hooks::call(run, Moment::Detach, Some(node)).await
    {
        return Err(hooks::call(run, Moment::Attach, Some(node))
            .await
            .err()
            .into_iter()
            .fold(problem, |problem, second| problem.detail(second.message)));
    }
    if earlier != JobState::Succeeded {
        // On a resume, the gate is long past.
        if earlier != JobState::Running {
            reboot::can_be_spared(run, node, facts.control_plane.as_ref()).await?;
        }
        ready::explained(run, node, run.job(Some(node), node, Job::Upgrade).await).await?;
    }
    if let Some(listens) = &facts.control_plane {
        ready::explained(run, node, ready::control_plane(run, node, listens).await).await?;
    }
    if detaches {
        hooks::call(run, Moment::Attach, Some(node)).await?;
    }
    Ok(())
}
