//! Files that travel between a machine and `backupDir`, where only the operator can read them.

use std::io;
use std::path::Path;

use tokio::fs::{self, DirBuilder, File};

use super::script::script;
use super::ssh::client::{Connections, UPLOAD, logged};
use super::ssh::jobs;
use crate::model::upgrade::{Hop, RunKind};
use crate::planner::{Login, arguments};
use crate::ports::{Answer, Fault, Transfer};

pub const SNAPSHOT: &str = "etcd.db";
pub const SNAPSHOT_INFO: &str = "etcd.json";
pub const PKI: &str = "pki.tar";

/// Its path on a machine, and its name here.
pub fn places(transfer: Transfer<'_>, hop: &Hop) -> (String, String) {
    let uploaded = |name: &str| (format!("{}/{name}", jobs::private_dir(hop)), name.to_owned());
    match transfer {
        Transfer::Snapshot if hop.kind == RunKind::Restore => uploaded(SNAPSHOT),
        Transfer::Pki { .. } if hop.kind == RunKind::Restore => uploaded(PKI),
        Transfer::Snapshot => (jobs::snapshot_file(hop, "db"), SNAPSHOT.to_owned()),
        Transfer::SnapshotInfo => (jobs::snapshot_file(hop, "json"), SNAPSHOT_INFO.to_owned()),
        Transfer::Kubeadm => (format!("{}/kubeadm", arguments::work_dir(&hop.run)), "kubeadm".to_owned()),
        Transfer::AdminConf => ("/etc/kubernetes/admin.conf".to_owned(), "admin.conf".to_owned()),
        Transfer::Pki { config } => (config.certificates_dir().to_owned(), PKI.to_owned()),
        Transfer::PreservedFiles { node } => {
            (format!("{}/kept.tar", jobs::private_dir(hop)), format!("kept-{node}.tar"))
        }
        Transfer::NodeFiles { node } => (format!("{}/before.tar", jobs::private_dir(hop)), format!("node-{node}.tar")),
    }
}

pub async fn is_on(ssh: &Connections, login: &Login, hop: &Hop, transfer: Transfer<'_>) -> Answer<bool> {
    Ok(ssh.run(login, script!("has", places(transfer, hop).0)).await?.has("has"))
}

pub async fn download(ssh: &Connections, login: &Login, hop: &Hop, transfer: Transfer<'_>, directory: &Path) -> Answer {
    let (source, name) = places(transfer, hop);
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

pub async fn upload(ssh: &Connections, login: &Login, hop: &Hop, transfer: Transfer<'_>, directory: &Path) -> Answer {
    let (destination, name) = places(transfer, hop);
    if is_on(ssh, login, hop, transfer).await? {
        return Ok(());
    }
    let path = directory.join(name);
    let fail =
        |error: io::Error| Fault::Refused(format!("cannot read {}, which the machine needs: {error}", path.display()));
    let mut file = File::open(&path).await.map_err(fail)?;
    let size = file.metadata().await.map_err(fail)?.len();
    logged(ssh.transcript(login, UPLOAD), ssh.send(login, &mut file).await)?;
    let is_program = matches!(transfer, Transfer::Kubeadm);
    ssh.run(login, script!("receive", &hop.run, destination, size, if is_program { 755 } else { 600 })).await?;
    if is_program { fs::remove_file(&path).await.map_err(fail) } else { Ok(()) }
}
