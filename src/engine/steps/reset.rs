//! `kubeadm reset`: the point past which the only way is forward.

use crate::engine::kept;
use crate::engine::run::Run;
use crate::model::problem::Problem;
use crate::route::Target;
use crate::world::{Job, Reset};

pub async fn run(run: &Run<'_>, node: &Target) -> Result<(), Problem> {
    run.recognise(node).await?;
    if !node.course.departs() {
        kept::secure(run, node).await?;
    }
    let memory = run.memory(node)?;
    run.job(Some(node), node, Job::Reset(Reset { cri_socket: memory.cri_socket.as_deref(), config: &run.config })).await
}
