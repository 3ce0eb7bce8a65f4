//! The simulated `backupDir`, and the snapshots on the machines.

use std::collections::BTreeSet;

use async_trait::async_trait;
use serde_json::json;

use super::edits;
use super::simulator::Sim;
use super::state::Machine;
use crate::model::host::Manifests;
use crate::model::host::backup::BackupFiles;
use crate::model::k8s::{ETCD, Pod};
use crate::model::upgrade::{Hop, SnapshotInfo};
use crate::planner::Login;
use crate::ports::{Answer, BackupView, Fault, Place, Transfer};

/// In `backups`, for a snapshot that does not match its checksum.
pub const DAMAGE: &str = "damage";

pub fn file_name(hop: &Hop, transfer: Transfer<'_>) -> String {
    match transfer {
        Transfer::Pki { .. } => format!("{}/pki", hop.backup_run()),
        _ => format!("{}/{transfer:?}", hop.backup_run()),
    }
}

impl Sim {
    pub fn upload_for_restore(&self, machine: &mut Machine, hop: &Hop, transfer: Transfer<'_>) -> Answer {
        let name = file_name(hop, transfer);
        match transfer {
            _ if !self.backups.borrow().contains(&name) => {
                return Err(Fault::Refused("it is not in backupDir".to_owned()));
            }
            Transfer::Snapshot => machine.backup.has_uploaded_snapshot = true,
            _ => machine.backup.uploaded = self.archives.borrow().get(&name).cloned(),
        }
        Ok(())
    }
}

#[async_trait(?Send)]
impl BackupView for Sim {
    async fn snapshots(&self, place: Place<'_>) -> Answer<Vec<SnapshotInfo>> {
        self.look(|sim| {
            let infos: Vec<SnapshotInfo> =
                sim.snapshots.values().filter_map(|snapshot| snapshot.info.clone()).collect();
            let on_machine =
                if let Place::On(login) = place { Some(&sim.machine(login)?.backup.snapshots) } else { None };
            let is_there = |info: &SnapshotInfo| match on_machine {
                Some(runs) => runs.contains(&info.run.hop.run),
                None => self.backups.borrow().contains(&file_name(&info.run.hop, Transfer::SnapshotInfo)),
            };
            Ok(infos.into_iter().filter(is_there).collect())
        })
        .await
    }

    async fn backup_files(&self, place: Place<'_>, hop: &Hop) -> Answer<BackupFiles> {
        self.look(|sim| {
            let has = |transfer: Transfer<'_>| self.backups.borrow().contains(&file_name(hop, transfer));
            Ok(match place {
                Place::On(login) => {
                    let snapshot = sim.machine(login)?.backup.snapshots.contains(&hop.run).then_some(Ok(1));
                    BackupFiles { snapshot, ..BackupFiles::default() }
                }
                Place::Here(_) => BackupFiles {
                    snapshot: has(Transfer::Snapshot).then(|| {
                        if self.backups.borrow().contains(DAMAGE) { Err("it is simulated".to_owned()) } else { Ok(1) }
                    }),
                    nodes: sim.machines.keys().filter(|node| has(Transfer::NodeFiles { node })).cloned().collect(),
                    version: sim.snapshots.get(hop.backup_run()).and_then(|snapshot| snapshot.config.version()),
                    ca_fingerprints: sim.config.ca_fingerprints.clone(),
                    ..BackupFiles::default()
                },
            })
        })
        .await
    }

    async fn prepared_manifests(&self, login: &Login, _: &Hop) -> Answer<Manifests> {
        let manifests = |machine: &mut Machine| {
            let version = machine.backup.prepared.as_ref()?.control_plane?;
            let mut manifests = edits::manifests(version, version, &[]);
            let words = [
                format!("--name={}", login.address.host),
                format!("--initial-advertise-peer-urls={}", machine.peer_url()),
            ];
            let command = manifests.get_mut(ETCD)?["spec"]["containers"][0]["command"].as_array_mut()?;
            command.extend(words.map(|word| json!(word)));
            Some(manifests)
        };
        Ok(self.look(|sim| sim.on(login, manifests)).await?.unwrap_or_default())
    }

    async fn ended_containers(&self, login: &Login, _: &[Pod]) -> Answer<BTreeSet<String>> {
        self.look(|sim| sim.on(login, |_| BTreeSet::new())).await
    }
}
