//! Files that travel between a machine and `backupDir`, where only the operator can read them.

use std::io;
use std::path::Path;

use tokio::fs::{self, DirBuilder, File};

use super::jobs;
use super::script::script;
use super::ssh::{Connections, UPLOAD, logged};
use crate::model::progress::Hop;
use crate::route::{Login, commands};
use crate::world::{Answer, Fault, Parcel};

/// Its path on a machine, and its name here.
pub fn places(parcel: Parcel<'_>, hop: &Hop) -> (String, String) {
    match parcel {
        Parcel::Snapshot => (jobs::snapshot_file(hop), "etcd.db".to_owned()),
        Parcel::Kubeadm => (format!("{}/kubeadm", commands::work_dir(&hop.run)), "kubeadm".to_owned()),
        Parcel::Pki { config } => (config.certificates_dir().to_owned(), "pki.tar".to_owned()),
        Parcel::KeptFiles { node } => (format!("{}/kept.tar", jobs::private_dir(hop)), format!("kept-{node}.tar")),
        Parcel::NodeFiles { node } => (format!("{}/before.tar", jobs::private_dir(hop)), format!("node-{node}.tar")),
    }
}

pub async fn is_on(ssh: &Connections, login: &Login, hop: &Hop, parcel: Parcel<'_>) -> Answer<bool> {
    Ok(ssh.run(login, script!("has", places(parcel, hop).0)).await?.has("has"))
}

pub async fn download(ssh: &Connections, login: &Login, hop: &Hop, parcel: Parcel<'_>, directory: &Path) -> Answer {
    let (source, name) = places(parcel, hop);
    let path = directory.join(name);
    let partial = path.with_added_extension("part");
    let fail = |error: io::Error| {
        Fault::Refused(format!("cannot write {}: {error}; set `backupDir` to a place with room", path.display()))
    };
    DirBuilder::new().recursive(true).mode(0o700).create(directory).await.map_err(fail)?;
    let mut file =
        File::options().write(true).create(true).truncate(true).mode(0o600).open(&partial).await.map_err(fail)?;
    let script = script!("send", source);
    logged(ssh.transcript(login, &script.headline()), ssh.receive(login, script, &mut file).await)?;
    file.sync_all().await.map_err(fail)?;
    fs::rename(&partial, &path).await.map_err(fail)
}

pub async fn upload(ssh: &Connections, login: &Login, hop: &Hop, parcel: Parcel<'_>, directory: &Path) -> Answer {
    let (destination, name) = places(parcel, hop);
    if is_on(ssh, login, hop, parcel).await? {
        return Ok(());
    }
    let path = directory.join(name);
    let fail =
        |error: io::Error| Fault::Refused(format!("cannot read {}, which the machine needs: {error}", path.display()));
    let mut file = File::open(&path).await.map_err(fail)?;
    let size = file.metadata().await.map_err(fail)?.len();
    logged(ssh.transcript(login, UPLOAD), ssh.send(login, &mut file).await)?;
    let is_program = matches!(parcel, Parcel::Kubeadm);
    ssh.run(login, script!("receive", &hop.run, destination, size, if is_program { 755 } else { 600 })).await?;
    if is_program { fs::remove_file(&path).await.map_err(fail) } else { Ok(()) }
}
