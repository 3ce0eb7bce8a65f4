//! In place: starts the new kubelet, with new certificates. Installing its package may or may not have.

use super::{ready, reboot};
use crate::engine::run::Run;
use crate::engine::{reconcile, settings};
use crate::model::problem::Problem;
use crate::route::Target;
use crate::world::Job;

pub async fn run(run: &Run<'_>, node: &Target) -> Result<(), Problem> {
    let restart = run.wait(node).until(async || settings::for_restart(run, node).await).await?;
    // For a kubelet of another minor, the static pods restart, etcd among them.
    reboot::may_go_down(run, node).await?;
    let restarted =
        run.job_if(Some(node), node, Job::Restart(&restart), async || reconcile::check_drained(run, node).await).await;
    ready::explained(run, node, restarted).await
}
