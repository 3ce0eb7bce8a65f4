//! The plan as it is written. Whatever may be left out, or left empty, is optional here.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Deserializer};

use super::reader::{Placed, WordOrKeys};
use super::values::{LabelKey, LabelQuery, Mirror, NodeName, NodePath, Release, Share, Span, SshUser, Word};
use crate::model::address::Address;
use crate::model::finding::Allowance;
use crate::model::hook::Moment;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct File {
    #[serde(rename = "apiVersion")]
    _api_version: Option<ApiVersion>,
    pub version: Release,
    #[serde(default)]
    pub via: Vec<Placed<Release>>,
    pub revision: Option<Word>,
    pub kubeconfig: Option<String>,
    pub context: Option<String>,
    pub strategy: Option<Strategy>,
    pub max_unavailable: Option<Share>,
    pub max_surge: Option<Share>,
    pub failure_domain: Option<LabelKey>,
    pub reboot: Option<bool>,
    pub restart_daemon_sets: Option<bool>,
    #[serde(default)]
    pub keep: Vec<NodePath>,
    pub backup_dir: Option<String>,
    #[serde(default)]
    pub allow: Vec<Allowance>,
    #[serde(default)]
    pub timeouts: Timeouts,
    #[serde(default)]
    pub ssh: Ssh,
    #[serde(default)]
    pub packages: Packages,
    #[serde(default)]
    pub hooks: Hooks,
    #[serde(default)]
    pub kubeadm: Kubeadm,
    #[serde(default)]
    pub control_plane: Entries,
    #[serde(default)]
    pub workers: Entries,
}

pub type Entries = Vec<Placed<WordOrKeys<Entry>>>;

#[derive(Debug, Deserialize)]
enum ApiVersion {
    #[serde(rename = "kupgrade/v1")]
    V1,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Strategy {
    Replace,
    InPlace,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Timeouts {
    pub drain: Option<Span>,
    pub kubeadm: Option<Span>,
    pub ready: Option<Span>,
    pub hook: Option<Span>,
}

/// What is not set here is left to the operator's ssh_config and agent.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Ssh {
    pub user: Option<SshUser>,
    pub port: Option<u16>,
    pub identity_file: Option<PathBuf>,
    pub jump_host: Option<Address>,
    pub config_file: Option<PathBuf>,
    pub address: Option<AddressKind>,
    pub host_keys: Option<HostKeys>,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AddressKind {
    Name,
    InternalIp,
    ExternalIp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HostKeys {
    Strict,
    AcceptNew,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Kubeadm {
    pub patches: Option<NodePath>,
    #[serde(default)]
    pub ignore_preflight_errors: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Packages {
    pub source: Option<Source>,
    pub mirror: Option<Mirror>,
    pub switch_repository: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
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

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HookEntry {
    pub run: String,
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
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Entry {
    pub name: Option<NodeName>,
    pub host: Option<Address>,
    pub replacement: Option<WordOrKeys<Replacement>>,
    pub strategy: Option<Strategy>,
    pub pool: Option<Word>,
    pub selector: Option<LabelQuery>,
    #[serde(default, deserialize_with = "present")]
    pub nodes: Option<Entries>,
    pub max_unavailable: Option<Share>,
    pub max_surge: Option<Share>,
    pub reboot: Option<bool>,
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

#[derive(Debug, Deserialize)]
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
