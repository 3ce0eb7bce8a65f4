//! Makes an empty machine ready to join, or to restart: packages, images and kept files.

use super::stage;
use crate::engine::run::Run;
use crate::model::problem::Problem;
use crate::model::step::Way;
use crate::route::Target;
use crate::world::{Job, Parcel};

pub async fn run(run: &Run<'_>, node: &Target) -> Result<(), Problem> {
    run.confirm_host(node).await?;
    // Both of these find their work done, unless the disk is new.
    stage::run(run, node).await?;
    // A dead worker had nothing that could be kept.
    let has_files =
        node.is_control_plane() || run.progress().turns.get(&node.turn).is_none_or(|turn| !turn.course.dead);
    if node.way() != Way::InPlace && has_files {
        let (machines, kept) = (run.world.machines, Parcel::KeptFiles { node: &node.turn });
        run.wait(node)
            .until(async || Ok(machines.upload(&node.login, &run.hop, kept, &run.backup_dir()).await?))
            .await?;
    }
    run.job(Some(node), node, Job::Install).await
}
