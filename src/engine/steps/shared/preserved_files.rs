//! A node's preserved files: what a reset deletes and a join does not bring back. They are on its own
//! disk, and in the `backupDir` of whichever machine runs kupgrade.

use super::hosts::{self, refuse_mismatch};
use super::{nodes, settings};
use crate::engine::prelude::*;
use crate::model::host::{Flag, NoAccess, Preserved};
use crate::model::upgrade::HOLDING_TAINT;
use crate::ports::Transfer;

const RESTORE_LIMIT: Duration = Duration::from_secs(30);

/// Saves the files of `source` in `backupDir`, as `node`'s.
pub async fn save(cx: &Context<'_>, node: &Target, source: &Target) -> Result<(), Halt> {
    let facts = cx.world.machines.facts(&source.login, &cx.config).await?;
    save_with(cx, node, source, &facts).await
}

pub async fn save_with(cx: &Context<'_>, node: &Target, source: &Target, facts: &Facts) -> Result<(), Halt> {
    let settings = settings::read_all(cx, source, facts).await?;
    let preserved = Preserved::of(source.role(), facts, cx.config.certificates_dir());
    cx.world.machines.preserve_files(&source.login, &cx.hop, &preserved, &settings).await?;
    Ok(download(cx, node, source).await?)
}

/// Sees that this machine has them: the run may have begun on another.
pub async fn secure(cx: &Context<'_>, node: &Target) -> Result<(), Error> {
    let transfer = Transfer::PreservedFiles { node: &node.original };
    if !cx.saved(node)?.has_preserved_files || cx.world.machines.has_backup(&cx.hop, transfer, &cx.backup_dir()) {
        return Ok(());
    }
    let owner = cx.targets.included.iter().find(|target| target.name == node.original && !target.is_dead()).cloned();
    if let Some(owner) = owner.map(|owner| owner.with_host_key(&cx.progress())) {
        let was_maintained = cx.progress().has_begun(&node.original, NodeStep::Maintain);
        let fetch = async || {
            let machines = cx.world.machines;
            // An earlier command's hook has reimaged it.
            let is_new = was_maintained
                && matches!(machines.facts(&owner.login, &cx.config).await, Err(NoAccess::HostKeyMismatch(_)));
            let holds = !is_new && machines.holds(&owner.login, &cx.hop, transfer).await?;
            if holds {
                download(cx, node, &owner).await?;
            }
            Ok(holds)
        };
        if cx.wait(node).until(fetch).await? {
            return Ok(());
        }
    }
    let file = cx.backup_dir().join(format!("kept-{}.tar", node.original));
    let peer =
        nodes::peer(cx, node).await?.ok_or_else(|| Cause::NoPreservedFiles { path: file.display().to_string() })?;
    cx.notice(
        Some(node),
        format!(
            "its preserved files and hand edits are only on the machine that began the run, so it gets {}'s",
            peer.name
        ),
    );
    hosts::confirm(cx, &peer).await?;
    cx.wait(node).until(async || save(cx, node, &peer).await).await
}

/// For a machine that a person has joined, which a failure here is no reason to touch further.
pub async fn restore(cx: &Context<'_>, node: &Target) {
    let Some(saved) = cx.saved(node).ok().filter(|saved| saved.has_preserved_files) else { return };
    let (machines, transfer, directory) =
        (cx.world.machines, Transfer::PreservedFiles { node: &node.original }, cx.backup_dir());
    let attempt = async || {
        refuse_mismatch(node, machines.identify(&node.login).await?.mismatch(&saved.machine))?;
        machines.upload(&node.login, &cx.hop, transfer, &directory).await?;
        machines.restore_files(&node.login, &cx.hop).await?;
        Ok(machines.facts(&node.login, &cx.config).await?.running_flags)
    };
    match cx.wait_for(node, RESTORE_LIMIT).until(attempt).await {
        Ok(flags) => {
            let is_lost = |flag: &&Flag| !flags.contains(flag) && !flag.value.starts_with(HOLDING_TAINT);
            let lost: Vec<String> =
                saved.kubelet_flags.iter().filter(is_lost).map(|flag| format!("--{}", flag.name)).collect();
            if !lost.is_empty() {
                let message = format!("its kubelet has been joined without the old one's {}", words::some(lost));
                cx.notice(Some(node), message);
            }
        }
        Err(error) => {
            let file = directory.join(format!("kept-{}.tar", node.original));
            cx.notice(Some(node), format!("the files in {} could not be restored: {error}", file.display()));
        }
    }
}

async fn download(cx: &Context<'_>, node: &Target, source: &Target) -> Result<(), Fault> {
    let files = Transfer::PreservedFiles { node: &node.original };
    cx.world.machines.download(&source.login, &cx.hop, files, &cx.backup_dir()).await
}
