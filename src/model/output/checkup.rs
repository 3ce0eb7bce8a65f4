//! What `check` has found of one cluster.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::Date;
use serde::Serialize;

use super::finding::Finding;
use crate::model::host::drift::edit::KeptEdit;
use crate::model::upgrade::version::{Version, Versions};

/// What could not be seen is absent, and `unseen` says why.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Checkup {
    /// Or `cluster`, where the API is reached with no kubeconfig.
    pub context: String,
    pub server: String,
    /// The oldest API server's.
    pub version: Option<Version>,
    pub versions: Versions,
    pub newest_patch: Option<Version>,
    pub end_of_life: Option<Date>,
    pub nodes: Option<Readiness>,
    /// Of the API servers, the controller managers and the schedulers.
    pub control_plane: Option<Readiness>,
    pub etcd: Option<Readiness>,
    /// Each list begins with the first to expire, of those that matter.
    pub certificates: Vec<Expiry>,
    pub repository_keys: Vec<Expiry>,
    pub edits: Option<Vec<KeptEdit>>,
    /// Why each of those nodes asks for one.
    pub reboots: Option<BTreeMap<String, String>>,
    pub findings: Vec<Finding>,
    pub next_minor: Option<NextMinor>,
    pub unseen: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Readiness {
    pub ready: usize,
    pub total: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Expiry {
    /// Nothing can verify one that a kubelet has signed itself, so little minds its date.
    pub self_signed: bool,
    pub expiry: Timestamp,
    pub node: Option<String>,
    /// A file, or else what it is for.
    pub name: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct NextMinor {
    pub minor: String,
    pub findings: Vec<Finding>,
}

impl FromIterator<bool> for Readiness {
    fn from_iter<T: IntoIterator<Item = bool>>(all: T) -> Self {
        let count = |own: Self, is_ready| Self { ready: own.ready + usize::from(is_ready), total: own.total + 1 };
        all.into_iter().fold(Self { ready: 0, total: 0 }, count)
    }
}

impl NextMinor {
    pub fn blockers(&self) -> usize {
        self.findings.iter().filter(|finding| finding.blocks()).count()
    }
}

impl Checkup {
    pub fn all_findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().chain(self.next_minor.iter().flat_map(|next| &next.findings))
    }

    pub fn needing_attention(&self) -> impl Iterator<Item = &Finding> {
        self.all_findings().filter(|finding| finding.blocks())
    }
}
