//! A node's files as they were before the run, which a restore needs beside etcd's snapshot.

use super::run::Run;
use crate::log::Scope;
use crate::model::problem::Problem;
use crate::model::words;
use crate::route::Target;
use crate::world::Parcel;

/// Sees that `backupDir` has them.
pub async fn node_files(run: &Run<'_>, step_of: Option<&Target>, node: &Target) -> Result<(), Problem> {
    let (machines, parcel, directory) = (run.world.machines, Parcel::NodeFiles { node: &node.name }, run.backup_dir());
    if machines.has_backup(&run.hop, parcel, &directory) {
        return Ok(());
    }
    let save = async || {
        let large = machines.archive_files(&node.login, &run.hop).await?;
        if !large.is_empty() {
            let (name, large) = (&node.name, words::some(large));
            run.notice(
                step_of,
                format!("of {large} on {name}, the backup has only the files that a flag names: there are too many"),
            );
        }
        Ok(machines.download(&node.login, &run.hop, parcel, &directory).await?)
    };
    Scope::on(&node.name).over(run.wait(step_of).until(save)).await
}
