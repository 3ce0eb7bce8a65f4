//! The plan as it is written. Whatever may be left out, or left empty, is optional here.

use std::path::PathBuf;
use std::str::FromStr;

use serde::Deserialize;

use super::reader::{Placed, WordOrKeys};
use super::values::{NodeName, NodePath, Release, Span, SshUser};
use crate::model::address::Address;
use crate::model::finding::Allowance;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct File {
    #[serde(rename = "apiVersion")]
    _api_version: Option<ApiVersion>,
    pub version: Release,
    pub kubeconfig: Option<String>,
    pub context: Option<String>,
    pub strategy: Option<Strategy>,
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
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Timeouts {
    pub drain: Option<Span>,
    pub kubeadm: Option<Span>,
    pub ready: Option<Span>,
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

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Entry {
    pub name: NodeName,
    pub host: Option<Address>,
}

impl FromStr for Entry {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Ok(Self { name: name.parse()?, host: None })
    }
}
