//! In place: starts the new kubelet. Installing its package may or may not have.

use crate::engine::run::Run;
use crate::model::problem::Problem;
use crate::route::Target;

pub async fn run(run: &Run<'_>, node: &Target) -> Result<(), Problem> {
    run.wait(node).until(async || Ok(run.world.machines.restart_kubelet(&node.login).await?)).await
}
