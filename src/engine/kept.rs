//! A node's kept files: what a reset deletes and a join does not bring back. They are on its own
//! disk, and in the `backupDir` of whichever machine runs kupgrade.

use std::time::Duration;

use super::run::{Run, refuse_mismatch};
use super::settings;
use super::wait::Halt;
use crate::model::host::{Facts, Flag, NoAccess};
use crate::model::memory::HOLDING_TAINT;
use crate::model::preserved::Preserved;
use crate::model::problem::Problem;
use crate::model::step::Step;
use crate::model::words;
use crate::route::Target;
use crate::world::{Fault, Parcel};

const RESTORE_LIMIT: Duration = Duration::from_secs(30);

/// Saves the files of `source` in `backupDir`, as `node`'s.
pub async fn save(run: &Run<'_>, node: &Target, source: &Target) -> Result<(), Halt> {
    let facts = run.world.machines.facts(&source.login, &run.config).await?;
    save_with(run, node, source, &facts).await
}

pub async fn save_with(run: &Run<'_>, node: &Target, source: &Target, facts: &Facts) -> Result<(), Halt> {
    let settings = settings::read_all(run, source, facts).await?;
    let preserved = Preserved::of(source.role(), facts, run.config.certificates_dir());
    run.world.machines.keep_files(&source.login, &run.hop, &preserved, &settings).await?;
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
        format!("its kept files and hand edits are only on the machine that began the run, so it gets {}'s", peer.name),
    );
    run.confirm_host(&peer).await?;
    run.wait(node).until(async || save(run, node, &peer).await).await
}

/// For a machine that a person has joined, which a failure here is no reason to touch further.
pub async fn restore(run: &Run<'_>, node: &Target) {
    let Some(memory) = run.memory(node).ok().filter(|memory| memory.has_kept_files) else { return };
    let (machines, parcel, directory) = (run.world.machines, Parcel::KeptFiles { node: &node.turn }, run.backup_dir());
    let attempt = async || {
        refuse_mismatch(node, machines.identify(&node.login).await?.mismatch(&memory.machine))?;
        machines.upload(&node.login, &run.hop, parcel, &directory).await?;
        machines.restore_files(&node.login, &run.hop).await?;
        Ok(machines.facts(&node.login, &run.config).await?.running_flags)
    };
    match run.wait_for(node, RESTORE_LIMIT).until(attempt).await {
        Ok(flags) => {
            let is_lost = |flag: &&Flag| !flags.contains(flag) && !flag.value.starts_with(HOLDING_TAINT);
            let lost: Vec<String> =
                memory.kubelet_flags.iter().filter(is_lost).map(|flag| format!("--{}", flag.name)).collect();
            if !lost.is_empty() {
                run.notice(
                    Some(node),
                    format!("its kubelet has been joined without the old one's {}", words::some(lost)),
                );
            }
        }
        Err(problem) => {
            let file = directory.join(format!("kept-{}.tar", node.turn));
            run.notice(Some(node), format!("the files in {} could not be put back: {problem}", file.display()));
        }
    }
}

async fn download(run: &Run<'_>, node: &Target, source: &Target) -> Result<(), Fault> {
    run.world
        .machines
        .download(&source.login, &run.hop, Parcel::KeptFiles { node: &node.turn }, &run.backup_dir())
        .await
}
