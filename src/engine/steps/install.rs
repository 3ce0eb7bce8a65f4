//! Makes an empty machine ready to join, or to restart: packages, images and kept files.

use super::stage;
use crate::engine::run::Run;
use crate::engine::{kept, reconcile};
use crate::model::problem::Problem;
use crate::route::Target;
use crate::world::{Job, Parcel};

pub async fn run(run: &Run<'_>, node: &Target) -> Result<(), Problem> {
    run.recognise(node).await?;
    let supply = async {
        if run.memory(node)?.has_kept_files {
            kept::secure(run, node).await?;
            let (machines, kept) = (run.world.machines, Parcel::KeptFiles { node: &node.turn });
            run.wait(node)
                .until(async || Ok(machines.upload(&node.login, &run.hop, kept, &run.backup_dir()).await?))
                .await?;
        }
        Ok(())
    };
    // Both of these find their work done, unless the disk is new.
    tokio::try_join!(stage::run(run, node), supply)?;
    let check = async || {
        // A replacement that has joined by itself is drained in `join`, if it has to be.
        if node.is_successor() {
            reconcile::check(run, node).await.map(drop)
        } else {
            reconcile::check_drained(run, node).await
        }
    };
    run.job_if(Some(node), node, Job::Install, check).await
}
