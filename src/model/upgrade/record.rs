//! The journal's records. Released ones are never changed: add a variant, or a field with a default.

use super::node_progress::{NodePlan, Replacement};
use super::phase::Correction;
use super::saved_node::SavedNode;
use super::step::Step;
use super::version::{Version, Versions};
use crate::model::host::address::Address;
use crate::model::host::drift::addons::{self, Addons, Objects};
use crate::model::host::drift::differences::Difference;
use crate::model::host::drift::document::remove;
use crate::model::host::facts::MachineId;
use crate::model::k8s::budget::Baseline;
use crate::model::k8s::node::{NodeMetadata, Role};
use crate::model::output::command::Invocation;
use crate::model::output::finding::Finding;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use std::fmt;

/// What a journal belongs to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subject {
    pub cluster: String,
    /// Each version that the plan stops at.
    pub targets: Vec<Version>,
}

/// One run to one version, however many commands it takes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hop {
    pub run: String,
    pub from: Version,
    pub to: Version,
    #[serde(default, skip_serializing_if = "RunKind::is_upgrade")]
    pub kind: RunKind,
    /// The upgrade that a rollback or a restore takes back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undoes: Option<String>,
}

impl Hop {
    /// The run whose directory in `backupDir` it uses.
    pub fn backup_run(&self) -> &str {
        self.undoes.as_ref().unwrap_or(&self.run)
    }

    /// The run that it takes back, as far as its files' names go.
    pub fn undone(&self) -> Self {
        Self { run: self.backup_run().to_owned(), from: self.to, to: self.from, ..Self::default() }
    }

    /// The IDs become parts of paths, here and on the nodes.
    pub fn has_safe_ids(&self) -> bool {
        let is_safe = |id: &str| !id.is_empty() && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        is_safe(&self.run) && is_safe(self.backup_run())
    }

    /// Of a control plane's component. A restore gives each the patch that it had.
    pub fn may_end_at(&self, version: Version) -> bool {
        version == self.to || self.kind.keeps_versions() || (self.kind == RunKind::Restore && version < self.from)
    }

    /// `to 1.33.4`, or `at 1.33.4`.
    pub fn aim(&self) -> String {
        format!("{} {}", if self.kind.keeps_versions() { "at" } else { "to" }, self.to)
    }

    pub fn is_within_a_minor(&self) -> bool {
        self.to.minors_above(self.from) == 0
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RunKind {
    #[default]
    Upgrade,
    Rehearsal,
    Rollback,
    Restore,
    Configuration,
    Renewal,
}

impl RunKind {
    pub fn is_upgrade(&self) -> bool {
        *self == Self::Upgrade
    }

    /// Whether each node stays at whichever version it has.
    pub fn keeps_versions(self) -> bool {
        matches!(self, Self::Configuration | Self::Renewal)
    }

    /// The one that begins it, and resumes it.
    pub fn command(self) -> &'static str {
        match self {
            Self::Upgrade => "apply",
            Self::Rehearsal => "rehearse",
            Self::Rollback => "rollback",
            Self::Restore => "restore",
            Self::Configuration => "configure",
            Self::Renewal => "renew",
        }
    }

    /// A rehearsal writes nothing to the cluster, and a restore has none to write to.
    pub fn has_copy_in_cluster(self) -> bool {
        !matches!(self, Self::Rehearsal | Self::Restore)
    }
}

impl fmt::Display for RunKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A node as a run found it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PastNode {
    pub role: Role,
    pub host: Address,
    pub pool: Option<String>,
    pub kubelet: Option<Version>,
}

/// The cluster-wide settings from before `advance`, with no secret.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ClusterSettings {
    /// The document in the kubelet-config ConfigMap.
    pub kubelet: Value,
    /// What the old kubeadm writes, which no control plane has by the time that the addons move.
    pub addons: Objects,
    pub addon_settings: BTreeMap<String, String>,
}

impl ClusterSettings {
    pub fn of(kubelet: &Value, addons: &Addons) -> Self {
        let mut saved = Self {
            kubelet: kubelet.clone(),
            addons: addons.base.clone(),
            addon_settings: addons::settings(&addons.live),
        };
        // One that is missing here passes for an edit, and so is kept.
        remove(&mut saved.kubelet, "", "staticPodURLHeader");
        let containers = saved
            .addons
            .values_mut()
            .filter_map(|object| object.pointer_mut("/spec/template/spec/containers")?.as_array_mut());
        for variables in containers.flatten().filter_map(|container| container.get_mut("env")?.as_array_mut()) {
            variables.retain(|variable| variable["value"].is_null());
        }
        saved
    }
}

/// A step with no `node` is the cluster's. A replacement's steps are filed under the node that it replaces.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "record", rename_all = "kebab-case")]
pub enum Record {
    /// A rollback or a restore may open while the upgrade that it takes back is unfinished.
    Opened(Hop),
    Baseline(Baseline),
    Settings(Box<ClusterSettings>),
    Began {
        node: String,
        #[serde(rename = "course")]
        node_plan: NodePlan,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        metadata: Option<Box<SavedNode>>,
    },
    Remembered {
        node: String,
        #[serde(rename = "memory")]
        saved: Box<SavedNode>,
    },
    Intent {
        node: Option<String>,
        step: Step,
    },
    Done {
        node: Option<String>,
        step: Step,
    },
    Failed {
        node: Option<String>,
        step: Step,
        error: String,
    },
    #[serde(rename = "successor")]
    Replacement {
        node: String,
        #[serde(rename = "successor")]
        replacement: Box<Replacement>,
    },
    /// The machine as `maintain` left it.
    Maintained {
        node: String,
        machine: MachineId,
    },
    /// With `reboot: if-needed`, its operating system has asked for none.
    NoReboot {
        node: String,
    },
    /// A machine that `maintain` or `provision` gave a new SSH host key.
    HostKey {
        node: String,
        key: String,
    },
    /// The cluster has shown the node in another phase than the journal had it in.
    Corrected {
        node: String,
        #[serde(flatten)]
        correction: Correction,
    },
    /// The Node has been edited, or made anew, since it was saved.
    Metadata {
        node: String,
        uid: String,
        #[serde(rename = "identity")]
        metadata: NodeMetadata,
    },
    /// The Node that is in service now, in the old one's place.
    Registered {
        node: String,
        uid: String,
    },
    /// The replacement is off for good, and has been taken out of the cluster.
    Abandoned {
        node: String,
    },
    /// The node is about to be returned to service.
    #[serde(rename = "retreating")]
    ReturningToService {
        node: String,
    },
    /// The node is in service again, as it was before its upgrade.
    #[serde(rename = "put-back")]
    ReturnedToService {
        node: String,
    },
    /// Something else, such as an autoscaler, has removed the node.
    Vanished {
        node: String,
    },
    /// Every control plane runs the new components, and its soak has begun.
    Soaking {
        since: Timestamp,
    },
    /// The machines that a restore is to bring back. With the API down, nothing else may know them all.
    Restoring {
        nodes: BTreeMap<String, PastNode>,
    },
    /// A command takes the run up. From here to `Differences`, only a report reads them.
    #[serde(rename = "surveyed")]
    Assessed {
        #[serde(default)]
        due: usize,
        findings: Vec<Noted>,
        #[serde(default)]
        invocation: Option<Invocation>,
    },
    Waited {
        node: Option<String>,
        step: Step,
        waits: Vec<Waited>,
    },
    /// What is running.
    Versions {
        versions: Versions,
    },
    /// How the settings differ from those before the run.
    Differences {
        differences: Vec<Difference>,
    },
    Closed,
    /// The run ends here, short of its target.
    Aborted,
    /// A command with another checkpoint has ended the run.
    Superseded,
}

/// A finding, without the details that might quote a machine's files.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Noted {
    pub id: String,
    pub object: String,
    pub message: String,
    pub allowed: bool,
}

impl From<&Finding> for Noted {
    fn from(Finding { id, object, message, allowed, .. }: &Finding) -> Self {
        Self { id: id.to_string(), object: object.clone(), message: message.clone(), allowed: *allowed }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Waited {
    pub reason: String,
    pub millis: u64,
}
