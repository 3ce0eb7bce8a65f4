//! Puts the packages and images on a node's disk, before it is drained.

use crate::engine::run::Run;
use crate::model::problem::Problem;
use crate::route::Target;
use crate::world::{Job, JobName, JobState};

pub async fn run(run: &Run<'_>, node: &Target) -> Result<(), Problem> {
    let look = async || Ok(run.world.machines.job(&node.login, &run.hop, JobName::Stage).await?);
    if run.wait(node).until(look).await? == JobState::Succeeded {
        return Ok(());
    }
    let facts = run.facts(node).await?;
    run.job(
        Some(node),
        node,
        Job::Stage { role: node.role(), cri_socket: facts.cri_socket.as_deref(), config: &run.config },
    )
    .await
}
