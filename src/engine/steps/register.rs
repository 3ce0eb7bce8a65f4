//! Creates the new Node before its kubelet can, so that no pod ever sees it bare.

use crate::engine::reconcile;
use crate::engine::run::Run;
use crate::engine::wait::{Halt, not_yet};
use crate::model::memory::Memory;
use crate::model::node::Identity;
use crate::model::problem::Problem;
use crate::route::Target;

pub async fn run(run: &Run<'_>, node: &Target) -> Result<(), Problem> {
    let register = async || {
        if run.world.cluster.node(&node.name).await?.is_some() {
            reconcile::check(run, node).await?;
        }
        attempt(run, node, &run.memory(node)?).await
    };
    run.wait(node).until(register).await
}

pub async fn attempt(run: &Run<'_>, node: &Target, memory: &Memory) -> Result<(), Halt> {
    let inherit = |identity: &mut Identity| {
        memory.restore(identity);
        Memory::close(identity);
    };
    if run.edit_if_there(&node.name, inherit).await?.is_some() {
        return Ok(());
    }
    let new = memory.new_node(&node.name, &*run.state().await?);
    // The machine is already reset, so a refusal is worth waiting out.
    run.world.cluster.create_node(&new).await.map_err(not_yet)
}
