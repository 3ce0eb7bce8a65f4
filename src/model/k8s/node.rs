//! A Node, trimmed to what an upgrade needs.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::selector::Labels;
use crate::model::upgrade::version::Version;

/// What control planes had beside the taint that is named like their label.
pub const MASTER_TAINT: &str = "node-role.kubernetes.io/master";

pub const CONTROL_PLANE_LABEL: &str = "node-role.kubernetes.io/control-plane";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    ControlPlane,
    Worker,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::ControlPlane => "control plane",
            Self::Worker => "worker",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Taint {
    pub key: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    pub effect: String,
}

impl Taint {
    pub fn new(key: &str, effect: &str) -> Self {
        Self { key: key.to_owned(), value: None, effect: effect.to_owned() }
    }

    /// A Node holds one taint for each key and effect.
    pub fn clashes_with(&self, other: &Self) -> bool {
        self.key == other.key && self.effect == other.effect
    }
}

/// The part of a Node that people edit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeMetadata {
    pub labels: Labels,
    pub annotations: Labels,
    pub taints: Vec<Taint>,
    pub cordoned: bool,
}

impl NodeMetadata {
    pub fn has_taint(&self, key: &str) -> bool {
        self.taints.iter().any(|taint| taint.key == key)
    }

    pub fn add_taint(&mut self, taint: Taint) {
        if !self.taints.iter().any(|other| other.clashes_with(&taint)) {
            self.taints.push(taint);
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    pub metadata: NodeMetadata,
    pub pod_cidrs: Vec<String>,
    pub provider_id: Option<String>,
    pub finalizers: Vec<String>,
    pub internal_ips: Vec<String>,
    pub external_ips: Vec<String>,
    /// What it offers to pods, as quantities by resource.
    pub allocatable: BTreeMap<String, String>,
    pub ready: bool,
    /// The kubelet's own account of why it is not ready.
    pub not_ready_reason: String,
    /// Absent until a kubelet has reported.
    pub kubelet: Option<Version>,
    /// Such as `containerd://1.7.24`.
    pub runtime: String,
    pub boot_id: String,
    pub attached_volumes: BTreeSet<String>,
    pub volumes_in_use: BTreeSet<String>,
}

impl Node {
    pub fn role(&self) -> Role {
        if self.metadata.labels.contains_key(CONTROL_PLANE_LABEL) { Role::ControlPlane } else { Role::Worker }
    }

    /// Whether it has the old taint, and would keep pods off without it too.
    pub fn has_spare_master_taint(&self) -> bool {
        self.role() == Role::ControlPlane
            && [MASTER_TAINT, CONTROL_PLANE_LABEL].iter().all(|key| self.metadata.has_taint(key))
    }

    pub fn has_address(&self, address: &str) -> bool {
        self.internal_ips.iter().chain(&self.external_ips).any(|own| own == address)
    }
}
