//! The plan as it is written. Whatever may be left out, or left empty, is optional here.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::de::value::SeqAccessDeserializer;
use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::reader::{Placed, WordOrKeys};
use super::values::{
    Fingerprint, LabelKey, LabelQuery, Mirror, NodeName, NodePath, Reboot, Release, Share, Soak, Span, SshUser, Word,
    WorkloadName,
};
use crate::model::host::Address;
use crate::model::output::Allowance;
use crate::model::upgrade::Moment;
use crate::model::upgrade::window::Window;

#[derive(Debug, Deserialize, JsonSchema)]
#[schemars(title = "kupgrade plan")]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct File {
    #[serde(rename = "apiVersion")]
    _api_version: Option<ApiVersion>,
    /// The Kubernetes version to upgrade to. A minor alone means its newest patch.
    pub version: Release,
    /// `auto`, or the stops on the way, one for each minor.
    pub via: Option<Via>,
    /// Also rolls each Node whose kupgrade/revision annotation differs.
    pub revision: Option<Word>,
    /// By default, as kubectl finds it.
    pub kubeconfig: Option<String>,
    /// By default, the kubeconfig's current one.
    pub context: Option<String>,
    /// By default replace, but in place for a sole control plane.
    pub strategy: Option<StrategyKey>,
    /// With minor-only, a patch release in place evicts no pod. By default always.
    pub drain: Option<Drain>,
    /// Try each stop on a copy of the cluster's data first.
    pub rehearse: Option<bool>,
    /// How long the new control plane emulates the old minor before the rest goes on, or `manual`.
    pub soak: Option<Soak>,
    /// What becomes of hand edits to manifests and kubelets. By default the run is refused.
    pub drift: Option<Drift>,
    /// Approve the request for a serving certificate of each kubelet that has just joined.
    pub approve_serving_certificates: Option<bool>,
    /// How many of a pool's workers may be out of service at once: 1 by default, or a percentage.
    pub max_unavailable: Option<Share>,
    /// How many replacement nodes may exist beside the workers that they replace: 1 by default, or a percentage.
    pub max_surge: Option<Share>,
    /// Workers that are out together share this label's value. By default topology.kubernetes.io/zone.
    pub failure_domain: Option<LabelKey>,
    /// Reboot each machine while it is empty; with if-needed, only one whose operating system asks for it.
    pub reboot: Option<Reboot>,
    /// No node starts that is unlikely to finish within these hours.
    pub window: Option<Window>,
    /// Workloads whose pods are deleted when a PodDisruptionBudget keeps blocking their eviction.
    #[serde(default)]
    pub delete_pods: Vec<Placed<Deletion>>,
    /// In place: recreate each node's DaemonSet pods.
    pub restart_daemon_sets: Option<bool>,
    /// More files and directories on a node that must survive a reset.
    #[serde(default)]
    pub keep: Vec<NodePath>,
    /// Where snapshots and keys go. By default ~/.local/state/kupgrade.
    pub backup_dir: Option<String>,
    /// Findings that you accept: an id, or id:object.
    #[serde(default)]
    pub allow: Vec<Allowance>,
    #[serde(default)]
    pub timeouts: Timeouts,
    #[serde(default)]
    pub ssh: Ssh,
    #[serde(default)]
    pub packages: Packages,
    /// Your own commands, by the moment at which each runs.
    #[serde(default)]
    pub hooks: Hooks,
    #[serde(default)]
    pub kubeadm: Kubeadm,
    /// Nodes and pools. They go one at a time.
    #[serde(default)]
    pub control_plane: Entries,
    /// Nodes and pools, upgraded in this order.
    #[serde(default)]
    pub workers: Entries,
}

pub type Entries = Vec<Placed<WordOrKeys<Entry>>>;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Deletion {
    /// Its namespace and its name, as in shop/db.
    pub workload: WorkloadName,
    /// How long an eviction must have been blocked.
    pub after: Span,
}

#[derive(Debug)]
pub enum Via {
    Auto,
    Stops(Vec<Placed<Release>>),
}

impl<'de> Deserialize<'de> for Via {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct WordOrList;

        impl<'de> Visitor<'de> for WordOrList {
            type Value = Via;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("`auto`, or a list: [a, b], or one `- item` on each line")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Via, E> {
                let refusal = || {
                    E::custom(format!(
                        "`{text}` is neither `auto` nor a list; write `auto`, or list the stops as in [1.32, 1.33]"
                    ))
                };
                (text == "auto").then_some(Via::Auto).ok_or_else(refusal)
            }

            fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Via, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(items)).map(Via::Stops)
            }
        }

        deserializer.deserialize_any(WordOrList)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Drain {
    #[default]
    Always,
    MinorOnly,
}

#[derive(Debug, Deserialize, JsonSchema)]
enum ApiVersion {
    #[serde(rename = "kupgrade/v1")]
    V1,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "Strategy")]
pub enum StrategyKey {
    Replace,
    InPlace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Drift {
    Refuse,
    Keep,
    Overwrite,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Timeouts {
    /// By default 15m.
    pub drain: Option<Span>,
    /// For each long command on a node. By default 15m.
    pub kubeadm: Option<Span>,
    /// For a node, or the cluster, to be healthy. By default 10m.
    pub ready: Option<Span>,
    /// By default 15m.
    pub hook: Option<Span>,
}

/// What is not set here is left to the operator's ssh_config and agent.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Ssh {
    pub user: Option<SshUser>,
    pub port: Option<u16>,
    pub identity_file: Option<PathBuf>,
    /// [user@]host[:port] of a bastion.
    pub jump_host: Option<Address>,
    pub config_file: Option<PathBuf>,
    /// What to log in to where a node has no `host`.
    pub address: Option<AddressKind>,
    pub host_keys: Option<HostKeys>,
    /// Reach the API through a control plane, with its admin.conf.
    pub tunnel: Option<bool>,
}

impl Ssh {
    /// A pool's settings, over the plan's.
    pub(super) fn over(self, base: Self) -> Self {
        Self {
            user: self.user.or(base.user),
            port: self.port.or(base.port),
            identity_file: self.identity_file.or(base.identity_file),
            jump_host: self.jump_host.or(base.jump_host),
            config_file: self.config_file.or(base.config_file),
            address: self.address.or(base.address),
            host_keys: self.host_keys.or(base.host_keys),
            tunnel: base.tunnel,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum AddressKind {
    Name,
    InternalIp,
    ExternalIp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum HostKeys {
    Strict,
    AcceptNew,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Kubeadm {
    /// A directory of kubeadm patches, on the nodes.
    pub patches: Option<NodePath>,
    #[serde(default)]
    pub ignore_preflight_errors: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Packages {
    pub source: Option<Source>,
    /// Stands in for `https://pkgs.k8s.io` or `https://dl.k8s.io`.
    pub mirror: Option<Mirror>,
    /// If false, use the repositories that the node already has.
    pub switch_repository: Option<bool>,
    /// The fingerprint of a new key that the repository is signed with, for the nodes to trust.
    pub signing_key: Option<Fingerprint>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    #[default]
    Auto,
    Apt,
    Dnf,
    Binary,
    Preinstalled,
}

pub type Hooks = BTreeMap<Moment, Option<Placed<WordOrKeys<HookEntry>>>>;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HookEntry {
    /// A command for sh.
    pub run: String,
    /// Run it as root on the node, and not here.
    pub remote: Option<bool>,
    pub timeout: Option<Span>,
}

impl FromStr for HookEntry {
    type Err = String;

    fn from_str(run: &str) -> Result<Self, String> {
        Ok(Self { run: run.to_owned(), remote: None, timeout: None })
    }
}

/// A node, if it has a `name`, or a pool.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Entry {
    /// A Node's name.
    pub name: Option<NodeName>,
    /// [user@]host[:port], or an ssh_config alias.
    pub host: Option<Address>,
    /// The machine that replaces this node.
    pub replacement: Option<WordOrKeys<Replacement>>,
    pub strategy: Option<StrategyKey>,
    /// A pool's name.
    pub pool: Option<Word>,
    /// A label selector for the pool's Nodes, as for kubectl.
    pub selector: Option<LabelQuery>,
    /// The pool's nodes, by name.
    #[serde(default, deserialize_with = "present")]
    pub nodes: Option<Entries>,
    pub max_unavailable: Option<Share>,
    pub max_surge: Option<Share>,
    pub reboot: Option<Reboot>,
    pub ssh: Option<Ssh>,
    pub hooks: Option<Hooks>,
}

/// An empty `nodes:` is a list with nothing in it, and not a key that was left out.
fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Entries>, D::Error> {
    Entries::deserialize(deserializer).map(Some)
}

impl FromStr for Entry {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Ok(Self { name: Some(name.parse()?), ..Self::default() })
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Replacement {
    pub name: NodeName,
    pub host: Option<Address>,
}

impl FromStr for Replacement {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Ok(Self { name: name.parse()?, host: None })
    }
}
