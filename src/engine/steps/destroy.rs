//! Gives up a machine that has left the cluster.

use std::time::Duration;

use crate::engine::run::Run;
use crate::engine::{hooks, reconcile};
use crate::model::hook::Moment;
use crate::model::problem::Problem;
use crate::route::Target;

/// After a crash, the hook may already have taken the machine away.
const WIPE_LIMIT: Duration = Duration::from_secs(10);

pub async fn run(run: &Run<'_>, node: &Target) -> Result<(), Problem> {
    run.wait(node).until(async || reconcile::check_drained(run, node).await).await?;
    let wipe = async || Ok(run.world.machines.clean_up(&node.login, &run.hop).await?);
    if !node.course.dead && run.wait_for(node, WIPE_LIMIT).until(wipe).await.is_err() {
        run.notice(
            Some(node),
            "the old machine does not answer; if it still exists, /var/lib/kupgrade on it holds its kept files",
        );
    }
    hooks::call(run, Moment::Destroy, Some(node)).await?;
    run.world.machines.hang_up(&node.login).await;
    Ok(())
}
