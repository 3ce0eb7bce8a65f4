//! In place: kubeadm rewrites the node's manifests and its kubelet's configuration.

use super::{gate, ready};
use crate::engine::run::Run;
use crate::model::problem::Problem;
use crate::route::Target;
use crate::world::{Job, JobName, JobState};

pub async fn run(run: &Run<'_>, node: &Target) -> Result<(), Problem> {
    let facts = run.confirm_host(node).await?;
    let earlier = run
        .wait(node)
        .until(async || Ok(run.world.machines.job(&node.login, &run.hop, JobName::Upgrade).await?))
        .await?;
    if node.is_control_plane() && earlier == JobState::NotStarted {
        run.wait(node).until(async || gate::no_worse(run, node, &facts).await).await?;
    }
    if earlier != JobState::Succeeded {
        run.job(Some(node), node, Job::Upgrade).await?;
    }
    match &facts.control_plane {
        Some(listens) => ready::control_plane(run, node, listens).await,
        None => Ok(()),
    }
}
