//! Lets the target kubeadm move the cluster-wide state. Replacing nodes would not: a join takes
//! its version from `kubeadm-config`, and runs no migration.

use crate::engine::run::Run;
use crate::engine::settings;
use crate::engine::wait::require;
use crate::log::Scope;
use crate::model::problem::Problem;
use crate::model::step::{Step, Way};
use crate::route::Target;
use crate::world::{Job, Parcel};

pub async fn run(run: &Run<'_>) -> Result<(), Problem> {
    let first = run.first_control_plane()?;
    if run.plan.is_preinstalled() {
        borrow_kubeadm(run, &first).await?;
    }
    let prepare = async || {
        let facts = run.world.machines.facts(&first.login, &run.config).await?;
        if first.way() == Way::InPlace {
            settings::save(run, &first, &facts, true).await?;
        }
        settings::for_advance(run, &first, &facts).await
    };
    let overrides = Scope::on(&first.name).over(run.wait(None).until(prepare)).await?;
    // kubeadm-config moves early in the job, so it cannot show that the migrations after it ran.
    run.job(None, &first, Job::Advance { config: &run.config, overrides: &overrides }).await?;
    let moved = async || {
        let version = run.world.cluster.config().await?.version();
        require(version == Some(run.hop.to), || format!("kubeadm-config does not name {}", run.hop.to))
    };
    run.wait(None).until(moved).await
}

/// With preinstalled packages, only a successor has the target's kubeadm.
async fn borrow_kubeadm(run: &Run<'_>, borrower: &Target) -> Result<(), Problem> {
    let Some(lender) = run
        .targets()
        .iter()
        .filter(|node| run.progress().has_begun(&node.name, Step::Provision))
        .find_map(|node| run.successor(node))
    else {
        return Ok(());
    };
    let (machines, directory) = (run.world.machines, run.backup_dir());
    super::stage::run(run, &lender).await?;
    let borrow = async || {
        machines.download(&lender.login, &run.hop, Parcel::Kubeadm, &directory).await?;
        Ok(machines.upload(&borrower.login, &run.hop, Parcel::Kubeadm, &directory).await?)
    };
    run.wait(None).until(borrow).await
}
