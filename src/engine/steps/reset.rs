//! `kubeadm reset`: the point past which the only way is forward.

use crate::engine::run::Run;
use crate::engine::{kept, reconcile};
use crate::model::problem::Problem;
use crate::route::Target;
use crate::world::{Job, Reset};

pub async fn run(run: &Run<'_>, node: &Target) -> Result<(), Problem> {
    run.recognise(node).await?;
    if !node.course.departs() {
        kept::secure(run, node).await?;
    }
    let memory = run.memory(node)?;
    let reset = Reset::of(&memory, &run.config);
    let has_rejoined = run.progress().turns.get(&node.name).is_some_and(|turn| turn.has_rejoined);
    let job = if has_rejoined { Job::Clear(reset) } else { Job::Reset(reset) };
    run.job_if(Some(node), node, job, async || reconcile::check_drained(run, node).await).await
}
