//! Gives each control plane all that its restore needs, so that little can fail once they have been stopped.

use futures::future::try_join_all;

use crate::engine::assessment;
use crate::engine::steps::prelude::*;
use crate::engine::steps::shared::restoring;
use crate::model::host::backup::BackupFiles;
use crate::ports::{Place, Transfer};

pub async fn run(cx: &Context<'_>) -> Result<(), Error> {
    let backup = cx.wait_for(None, cx.deadline()).until(async || fetch_snapshot(cx).await).await?;
    let prepare = async |node: &Target| restoring::prepare(cx, node, &backup).await;
    try_join_all(cx.control_planes().iter().map(|node| hosts::on(node, prepare(node)))).await.map(drop)
}

/// Sees that `backupDir` has it, whole.
async fn fetch_snapshot(cx: &Context<'_>) -> Result<BackupFiles, Halt> {
    let (machines, directory, undone, control_planes) =
        (cx.world.machines, cx.backup_dir(), cx.hop.undone(), cx.control_planes());
    if !machines.has_backup(&undone, Transfer::Snapshot, &directory) {
        let copies = assessment::restore::copies(cx.world.view(), &control_planes, &cx.hop).await;
        let holder =
            control_planes.iter().find(|node| copies.iter().any(|(name, copy)| *name == node.name && copy.is_ok()));
        let holder = holder.ok_or_else(|| not_yet("no control plane that answers has a whole copy of the snapshot"))?;
        machines.download(&holder.login, &undone, Transfer::Snapshot, &directory).await?;
        cx.notice(None, format!("the snapshot has been fetched from {} into {}", holder.name, directory.display()));
    }
    let files = machines.backup_files(Place::Here(&directory), &undone).await?;
    match files.snapshot.clone().unwrap_or_else(|| Err("it is gone".to_owned())) {
        Ok(_) => Ok(files),
        Err(reason) => Err(Cause::NoSnapshot { reason }.into()),
    }
}

pub fn commands(list: &mut CommandList<'_>) {
    list.control_planes.clone().into_iter().for_each(|node| restoring::prepare_commands(list, node));
}
