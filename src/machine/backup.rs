//! Saves what a machine sends into `backupDir`, where only the operator can read it.

use std::io;
use std::path::{Path, PathBuf};

use tokio::fs::{self, DirBuilder, File};

use super::jobs;
use super::script::script;
use super::ssh::Connections;
use crate::model::progress::Hop;
use crate::route::Login;
use crate::world::{Answer, Backup, Fault};

pub async fn download(
    ssh: &Connections,
    login: &Login,
    hop: &Hop,
    backup: Backup<'_>,
    directory: &Path,
) -> Answer<PathBuf> {
    let (source, name) = match backup {
        Backup::Snapshot => (jobs::snapshot_file(hop), "etcd.db".to_owned()),
        Backup::Pki { config } => (config.certificates_dir().to_owned(), "pki.tar".to_owned()),
        Backup::KeptFiles { node } => (format!("{}/kept.tar", jobs::private_dir(hop)), format!("kept-{node}.tar")),
    };
    let path = directory.join(name);
    let partial = path.with_added_extension("part");
    let fail = |error: io::Error| {
        Fault::Refused(format!("cannot write {}: {error}; set `backupDir` to a place with room", path.display()))
    };
    DirBuilder::new().recursive(true).mode(0o700).create(directory).await.map_err(fail)?;
    let mut file =
        File::options().write(true).create(true).truncate(true).mode(0o600).open(&partial).await.map_err(fail)?;
    ssh.receive(login, script!("send", source), &mut file).await?;
    file.sync_all().await.map_err(fail)?;
    fs::rename(&partial, &path).await.map_err(fail)?;
    Ok(path)
}
