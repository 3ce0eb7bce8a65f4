//! Lets the target kubeadm move the cluster-wide state. Replacing nodes would not: a join takes
//! its version from `kubeadm-config`, and runs no migration.

use crate::engine::run::Run;
use crate::engine::wait::require;
use crate::model::problem::Problem;
use crate::world::Job;

pub async fn run(run: &Run<'_>) -> Result<(), Problem> {
    // kubeadm-config moves early in the job, so it cannot show that the migrations after it ran.
    run.job(None, &run.first_control_plane()?, Job::Advance).await?;
    let moved = async || {
        let version = run.world.cluster.config().await?.version();
        require(version == Some(run.hop.to), || format!("kubeadm-config does not name {}", run.hop.to))
    };
    run.wait(None).until(moved).await
}
