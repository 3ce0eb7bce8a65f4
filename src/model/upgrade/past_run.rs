//! What `rollback` and `restore` know of the upgrade that they take back.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::record::{Hop, PastNode};
use crate::model::k8s::budget::Baseline;

/// A run's ID begins with the time at which it began.
const RUN_TIME: &str = "%Y%m%d-%H%M%S";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PastRun {
    #[serde(flatten)]
    pub hop: Hop,
    pub moves_control_plane: bool,
    /// Whether it has a snapshot that the new version had no hand in.
    pub has_snapshot: bool,
    pub nodes: BTreeMap<String, PastNode>,
    /// How healthy the workloads were.
    pub baseline: Baseline,
}

/// The file beside a snapshot, which stands in for the checkpoint and for the API. It is as secret as the snapshot.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SnapshotInfo {
    #[serde(flatten)]
    pub run: PastRun,
    /// The UID of kube-system.
    pub cluster: String,
    pub taken: Timestamp,
    pub ca_fingerprints: Vec<String>,
    /// The ClusterConfiguration in `kubeadm-config`.
    pub kubeadm: Value,
}

/// Sorts by time, and is safe in a path and as a label's value.
pub fn run_id(now: Timestamp, salt: u32) -> String {
    format!("{}-{:04x}", now.strftime(RUN_TIME), salt & 0xffff)
}

pub fn run_began(id: &str) -> Option<Timestamp> {
    let (time, _) = id.rsplit_once('-')?;
    Timestamp::strptime(format!("{RUN_TIME}%z"), format!("{time}+0000")).ok()
}

/// A run, and what is beside its snapshot if that has been found. The first release wrote nothing there.
#[derive(Clone, Debug)]
pub struct KnownRun {
    pub run: PastRun,
    pub info: Option<SnapshotInfo>,
}

impl KnownRun {
    /// The checkpoint's runs and those that snapshots tell of, each once. The latest is last.
    pub fn all(recorded: Vec<PastRun>, infos: Vec<SnapshotInfo>) -> Vec<Self> {
        let mut all: Vec<Self> = recorded.into_iter().map(|run| Self { run, info: None }).collect();
        for info in infos {
            match all.iter_mut().find(|known| known.run.hop.run == info.run.hop.run) {
                Some(known) => {
                    let nodes =
                        info.run.nodes.clone().into_iter().chain(std::mem::take(&mut known.run.nodes)).collect();
                    *known = Self { run: PastRun { nodes, ..info.run.clone() }, info: Some(info) };
                }
                None => all.push(Self { run: info.run.clone(), info: Some(info) }),
            }
        }
        all.sort_by_key(|known| run_began(&known.run.hop.run));
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_tells_when_its_run_began() {
        let now = "2026-12-25T10:15:00Z".parse().unwrap();
        let id = run_id(now, 0x1_3fa9);
        assert_eq!((&*id, run_began(&id)), ("20261225-101500-3fa9", Some(now)));
    }
}
