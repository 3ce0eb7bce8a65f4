//! A node's kept files: what a reset deletes and a join does not bring back. They are on its own
//! disk, and in the `backupDir` of whichever machine runs kupgrade.

use super::run::Run;
use super::wait::Halt;
use crate::model::host::NoAccess;
use crate::model::problem::Problem;
use crate::model::step::Step;
use crate::route::Target;
use crate::world::{Fault, Parcel};

/// Saves the files of `source` in `backupDir`, as `node`'s.
pub async fn save(run: &Run<'_>, node: &Target, source: &Target) -> Result<(), Halt> {
    run.world.machines.keep_files(&source.login, &run.hop, source.role(), &run.config).await?;
    Ok(download(run, node, source).await?)
}

/// Sees that this machine has them: the run may have begun on another.
pub async fn secure(run: &Run<'_>, node: &Target) -> Result<(), Problem> {
    let parcel = Parcel::KeptFiles { node: &node.turn };
    if !run.memory(node)?.has_kept_files || run.world.machines.has_backup(&run.hop, parcel, &run.backup_dir()) {
        return Ok(());
    }
    let owner = run.targets().iter().find(|target| target.name == node.turn && !target.course.dead).cloned();
    if let Some(owner) = owner.map(|owner| owner.with_host_key(&run.progress())) {
        let was_maintained = run.progress().has_begun(&node.turn, Step::Maintain);
        let fetch = async || {
            let machines = run.world.machines;
            // An earlier command's hook has reimaged it.
            let is_new =
                was_maintained && matches!(machines.facts(&owner.login, &run.config).await, Err(NoAccess::Stranger(_)));
            let holds = !is_new && machines.holds(&owner.login, &run.hop, parcel).await?;
            if holds {
                download(run, node, &owner).await?;
            }
            Ok(holds)
        };
        if run.wait(node).until(fetch).await? {
            return Ok(());
        }
    }
    let file = run.backup_dir().join(format!("kept-{}.tar", node.turn));
    let peer = run.peer(node).await?.ok_or_else(|| {
        let hint =
            format!("Copy {} from the machine that began the run, or put an empty tar archive there.", file.display());
        Problem::new("its kept files are neither on its disk nor here, and no other node is like it").hint(hint)
    })?;
    run.notice(
        Some(node),
        format!("its kept files are only on the machine that began the run, so it gets {}'s", peer.name),
    );
    run.confirm_host(&peer).await?;
    run.wait(node).until(async || save(run, node, &peer).await).await
}

async fn download(run: &Run<'_>, node: &Target, source: &Target) -> Result<(), Fault> {
    run.world
        .machines
        .download(&source.login, &run.hop, Parcel::KeptFiles { node: &node.turn }, &run.backup_dir())
        .await
}
