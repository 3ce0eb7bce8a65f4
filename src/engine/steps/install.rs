//! Installs the staged packages on an empty machine.

use crate::engine::run::Run;
use crate::model::problem::Problem;
use crate::route::Target;
use crate::world::Job;

pub async fn run(run: &Run<'_>, node: &Target) -> Result<(), Problem> {
    run.job(Some(node), node, Job::Install).await
}
