//! In place: starts the new kubelet, with new certificates. Installing its package may or may not have.

use crate::engine::run::Run;
use crate::model::problem::Problem;
use crate::route::Target;
use crate::world::Job;

pub async fn run(run: &Run<'_>, node: &Target) -> Result<(), Problem> {
    run.job(Some(node), node, Job::Restart).await
}
