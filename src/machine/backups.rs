//! Reads the backups in `backupDir`, and the copies of them that control planes keep.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use async_trait::async_trait;
use sha2::{Digest, Sha256};
use tokio::task::spawn_blocking;

use super::fleet::{Fleet, SLOW};
use super::script::script;
use super::ssh::jobs;
use super::transfer::{PKI, SNAPSHOT, SNAPSHOT_INFO};
use crate::model::host::backup::BackupFiles;
use crate::model::host::drift::document::yaml;
use crate::model::host::{Manifests, certificate};
use crate::model::k8s::Pod;
use crate::model::upgrade::{Hop, SnapshotInfo, Version};
use crate::planner::Login;
use crate::ports::{Answer, BackupView, Fault, Place};

const CHECKSUM_BYTES: u64 = 32;
const MISMATCH: &str = "it does not match the checksum at its end";

#[async_trait(?Send)]
impl BackupView for Fleet<'_> {
    async fn snapshots(&self, place: Place<'_>) -> Answer<Vec<SnapshotInfo>> {
        let texts: Vec<String> = match place {
            Place::Here(directory) => (fs::read_dir(directory).into_iter().flatten().flatten())
                .filter_map(|run| fs::read_to_string(run.path().join(SNAPSHOT_INFO)).ok())
                .collect(),
            Place::On(login) => {
                self.ssh.run(login, script!("snapshots")).await?.lines("infos").map(str::to_owned).collect()
            }
        };
        let infos = texts.iter().filter_map(|text| serde_json::from_str::<SnapshotInfo>(text).ok());
        Ok(infos.filter(|info| info.run.hop.has_safe_ids()).collect())
    }

    async fn backup_files(&self, place: Place<'_>, hop: &Hop) -> Answer<BackupFiles> {
        match place {
            Place::Here(directory) => {
                let directory = directory.to_owned();
                spawn_blocking(move || files_in(&directory)).await.map_err(|error| Fault::Refused(error.to_string()))
            }
            Place::On(login) => {
                let script = script!("snapshots", jobs::snapshot_file(hop, "db")).within(SLOW);
                let report = self.ssh.run(login, script).await?;
                let whole = |megabytes: &str| megabytes.parse().ok().filter(|_| report.has("whole"));
                let snapshot = report.get("megabytes").map(|size| whole(size).ok_or_else(|| MISMATCH.to_owned()));
                Ok(BackupFiles { snapshot, ..BackupFiles::default() })
            }
        }
    }

    async fn prepared_manifests(&self, login: &Login, hop: &Hop) -> Answer<Manifests> {
        let report = self.ssh.run(login, script!("prepared", &hop.run)).await?;
        Ok(report.under("manifest:").map(|(component, text)| (component.to_owned(), yaml(text))).collect())
    }

    async fn ended_containers(&self, login: &Login, pods: &[Pod]) -> Answer<BTreeSet<String>> {
        let report = self.ssh.run(login, script!("containers")).await?;
        let runs = |pod: &&Pod| report.lines("running").any(|id| pod.container_id.ends_with(id));
        Ok(pods.iter().filter(|pod| !runs(pod)).map(Pod::object).collect())
    }
}

fn files_in(directory: &Path) -> BackupFiles {
    let mut files = BackupFiles::default();
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        let (name, path) = (entry.file_name().to_string_lossy().into_owned(), entry.path());
        let node = name.strip_prefix("node-").and_then(|rest| rest.strip_suffix(".tar"));
        if name == SNAPSHOT {
            files.snapshot = Some(check_snapshot(&path).map_err(|error| error.to_string()));
            files.version = if directory.join(SNAPSHOT_INFO).exists() { None } else { version_in(&path) };
        } else if name == PKI || node.is_some() {
            files.nodes.extend(node.map(str::to_owned));
            let read = read_archive(&path, &mut files);
            files.damaged.extend(read.err().map(|error| (path.display().to_string(), error.to_string())));
        }
    }
    files
}

/// etcd ends a snapshot with the SHA-256 of all that comes before. Gives its size in megabytes.
fn check_snapshot(path: &Path) -> io::Result<u64> {
    let mut file = File::open(path)?;
    let size = file.metadata()?.len();
    let (mut content, mut digest, mut chunk) =
        ((&mut file).take(size.saturating_sub(CHECKSUM_BYTES)), Sha256::new(), vec![0; 1 << 20]);
    while let length @ 1.. = content.read(&mut chunk)? {
        digest.update(&chunk[..length]);
    }
    let mut checksum = Vec::new();
    file.read_to_end(&mut checksum)?;
    if size > CHECKSUM_BYTES && digest.finalize()[..] == checksum[..] {
        Ok(size >> 20)
    } else {
        Err(io::Error::other(MISMATCH))
    }
}

/// A ConfigMap is in there as plain text, with its earlier revisions.
fn version_in(snapshot: &Path) -> Option<Version> {
    let lines = BufReader::new(File::open(snapshot).ok()?).split(b'\n').map_while(Result::ok);
    let mut follows_kind = false;
    let version = |line: Vec<u8>| {
        let is_wanted = std::mem::replace(&mut follows_kind, line == b"kind: ClusterConfiguration");
        str::from_utf8(line.strip_prefix(b"kubernetesVersion: ").filter(|_| is_wanted)?).ok()?.parse().ok()
    };
    lines.filter_map(version).max()
}

/// To its end. Only pki.tar has certificates at its top.
fn read_archive(path: &Path, files: &mut BackupFiles) -> io::Result<()> {
    let mut entries = 0;
    for entry in tar::Archive::new(File::open(path)?).entries()? {
        let (mut entry, mut bytes) = (entry?, Vec::new());
        if entry.read_to_end(&mut bytes)? as u64 != entry.size() {
            return Err(io::Error::other("it has been cut short"));
        }
        entries += 1;
        let text = String::from_utf8_lossy(&bytes);
        match entry.path()?.to_str() {
            Some("./ca.crt") => files.ca_fingerprints = certificate::fingerprints(&text),
            Some("./etcd/peer.crt") => {
                files.pki_owner = certificate::read(&text).into_iter().find_map(|own| own.common_name)
            }
            _ => {}
        }
    }
    if entries > 0 { Ok(()) } else { Err(io::Error::other("it is empty")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snapshot_that_differs_in_any_way_is_damaged() {
        let (directory, content) = (tempfile::tempdir().unwrap(), vec![7; 3 << 20]);
        let whole = [&content[..], &Sha256::digest(&content)].concat();
        let check = |bytes: &[u8]| {
            fs::write(directory.path().join(SNAPSHOT), bytes).unwrap();
            files_in(directory.path()).snapshot.unwrap()
        };
        assert_eq!(check(&whole), Ok(3));
        let flipped = [&whole[..99], &[8], &whole[100..]].concat();
        for damaged in [&flipped, &whole[..whole.len() - 1], &content, &whole[..9], &[], &Sha256::digest([])] {
            assert_eq!(check(damaged), Err(MISMATCH.to_owned()));
        }
    }

    #[test]
    fn a_snapshot_with_no_file_beside_it_tells_its_own_version() {
        let directory = tempfile::tempdir().unwrap();
        let revision = |version: &str| format!("\0\nkind: ClusterConfiguration\nkubernetesVersion: v{version}\n");
        let text = [revision("1.31.9"), revision("1.32.3"), "kubernetesVersion: v1.35.0\n".to_owned()].concat();
        fs::write(directory.path().join(SNAPSHOT), text).unwrap();
        assert_eq!(files_in(directory.path()).version, Some(Version::new(1, 32, 3)));
    }

    #[test]
    fn an_archive_that_is_cut_short_is_named() {
        let (directory, mut builder, mut header) =
            (tempfile::tempdir().unwrap(), tar::Builder::new(Vec::new()), tar::Header::new_gnu());
        header.set_size(2000);
        builder.append_data(&mut header, "etc/kubernetes/kubelet.conf", &[1; 2000][..]).unwrap();
        let whole = builder.into_inner().unwrap();
        for (name, length) in [("node-w1.tar", whole.len()), ("node-w2.tar", 1000), ("node-w3.tar", 0)] {
            fs::write(directory.path().join(name), &whole[..length]).unwrap();
        }
        let files = files_in(directory.path());
        let damaged: BTreeSet<&str> = files.damaged.iter().map(|(path, _)| path.rsplit('/').next().unwrap()).collect();
        assert_eq!((files.nodes.len(), damaged), (3, ["node-w2.tar", "node-w3.tar"].into()));
    }
}
