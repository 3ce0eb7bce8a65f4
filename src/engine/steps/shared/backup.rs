//! A node's files as they were before the run, which a restore needs beside etcd's snapshot.

use crate::engine::prelude::*;
use crate::ports::Transfer;

/// Sees that `backupDir` has them: `anew`, as they are now.
pub async fn node_files(cx: &Context<'_>, step_of: Option<&Target>, node: &Target, anew: bool) -> Result<(), Error> {
    let (machines, transfer, directory) =
        (cx.world.machines, Transfer::NodeFiles { node: &node.name }, cx.backup_dir());
    // Only an upgrade can be restored from.
    if !cx.hop.kind.is_upgrade() || (machines.has_backup(&cx.hop, transfer, &directory) && !anew) {
        return Ok(());
    }
    let save = async || {
        let large = machines.archive_files(&node.login, &cx.hop, anew).await?;
        if !large.is_empty() {
            let (name, large) = (&node.name, words::some(large));
            let message =
                format!("of {large} on {name}, the backup has only the files that a flag names: there are too many");
            cx.notice(step_of, message);
        }
        Ok(machines.download(&node.login, &cx.hop, transfer, &directory).await?)
    };
    Scope::on(&node.name).over(cx.wait(step_of).until(save)).await
}
