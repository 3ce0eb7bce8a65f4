//! What a machine says about itself over SSH.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::job::{JobName, JobState};
use crate::model::k8s::cluster::ETCD;
use crate::model::k8s::config::{ClusterConfig, host_and_port};
use crate::model::k8s::image;
use crate::model::upgrade::version::Version;

pub const KUBELET_CONFIG: &str = "/var/lib/kubelet/config.yaml";

/// Where `configure` records what a node was last given.
pub const APPLIED: &str = "/etc/kubernetes/kupgrade-applied.json";

/// What kubeadm makes of the ConfigMaps for one node, by part: see `drift::applied`.
pub type Documents = BTreeMap<String, Value>;

/// kubeadm's static pods, by component.
pub type Manifests = BTreeMap<String, Value>;

pub fn manifest_file(component: &str) -> String {
    format!("/etc/kubernetes/manifests/{component}.yaml")
}

/// Once the kubelet's certificate is gone, this tells the machine from another.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MachineId {
    pub hostname: String,
    pub id: String,
    pub boot_id: String,
}

impl MachineId {
    pub fn mismatch(&self, was: &Self) -> Option<String> {
        let is_same = was.id == self.id && was.hostname == self.hostname;
        (!is_same).then(|| {
            format!(
                "it is the machine {}, and the run began on {} (machine ID {})",
                self.hostname, was.hostname, was.id
            )
        })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub machine: MachineId,
    /// The address of its default route, which kubeadm would pick.
    pub default_ip: String,
    /// The Node that the kubelet's client certificate names; absent once the machine is reset.
    pub node_name: Option<String>,
    /// Whose certificate the kubelet uses, if that is no node's. `node_name` then comes from its host name.
    pub kubelet_user: Option<String>,
    pub ca_fingerprints: Vec<String>,
    /// The URL in the kubelet's kubeconfig.
    pub kubelet_server: Option<String>,
    /// The flags in `kubeadm-flags.env`, which a reset erases.
    pub kubelet_flags: Vec<Flag>,
    /// All the flags of the running kubelet, wherever they come from.
    pub running_flags: Vec<Flag>,
    /// When each of the certificates that Kubernetes uses here expires, by file.
    pub expiries: BTreeMap<String, Timestamp>,
    /// By path, wherever the upgrade writes much.
    pub free_megabytes: BTreeMap<String, u64>,
    /// The size of the file system that /var/lib is on.
    pub disk_megabytes: u64,
    pub etcd_megabytes: u64,
    /// On a control plane.
    pub memory: Option<Memory>,
    pub cgroup_v1: bool,
    /// Whether the kubelet, by any of its flags, leaves its Node to a cloud controller.
    pub external_cloud: bool,
    pub kubelet_config: Value,
    pub kubelet_config_file: Option<String>,
    /// For a kubelet that asks the cluster for its serving certificate: whether it has one.
    pub has_serving_certificate: Option<bool>,
    /// In a soak, as they were before it.
    pub manifests: Manifests,
    /// What `configure` has last given it.
    pub applied: Option<Documents>,
    /// The version that its components emulate, in a soak.
    pub soaks_from: Option<Version>,
    /// The text of those, and of the kubelet's configuration, unit and environment, by path.
    pub files: BTreeMap<String, String>,
    /// The names in each certificate, by its path below the certificates' directory, less `.crt`.
    pub certificate_names: BTreeMap<String, BTreeSet<String>>,
    pub cri_socket: Option<String>,
    /// The installed one.
    pub kubeadm: Option<Version>,
    pub control_plane: Option<ControlPlane>,
    /// The version in its kube-apiserver manifest, or the one that it emulates.
    pub api_server_version: Option<Version>,
    pub has_etcd_manifest: bool,
    /// Whether /var/lib/etcd holds a member's data.
    pub has_etcd_data: bool,
    /// Whether it is a control plane without the key of the cluster's CA.
    pub external_ca: bool,
    /// The CAs whose keys it has, named as in `certificate_names`.
    pub ca_keys: BTreeSet<String>,
    /// What the cluster's own addresses resolve to on this machine.
    pub resolves: BTreeMap<String, Vec<String>>,
}

impl Facts {
    /// How the machine differs from the Node `name` of this cluster. A machine that has been reset
    /// has no certificate to show, and is held against what is saved of it instead.
    pub fn mismatch(&self, name: &str, config: &ClusterConfig, saved: Option<&MachineId>) -> Option<String> {
        if let Some(saved) = saved {
            return self.machine.mismatch(saved);
        }
        match &self.node_name {
            None => Some("it has no kubelet certificate".to_owned()),
            Some(_) if !self.ca_fingerprints.iter().any(|own| config.ca_fingerprints.contains(own)) => {
                Some("it belongs to another cluster".to_owned())
            }
            Some(own) if own != name => Some(format!("its kubelet's certificate is {own}'s")),
            Some(_) => None,
        }
    }

    /// The one by which the cluster knows the machine.
    pub fn address(&self) -> &str {
        let node_ip = || self.running_flags.iter().rfind(|flag| flag.name == "node-ip")?.value.split(',').next();
        let advertised = self.control_plane.as_ref().map(|listens| &*listens.advertise_address);
        advertised.or_else(node_ip).unwrap_or(&self.default_ip)
    }

    pub fn is_loopback(&self, url: &str) -> bool {
        let host = host_and_port(url).0;
        let addresses = self.resolves.get(host).into_iter().flatten().map(String::as_str).chain([host]);
        addresses.filter_map(|address| address.parse::<IpAddr>().ok()).any(|address| address.is_loopback())
    }

    /// Whether its kubelet is told which to use. It may not be running.
    pub fn names_serving_certificate(&self) -> bool {
        !self.kubelet_config["tlsCertFile"].is_null()
            || self.running_flags.iter().any(|flag| flag.name == "tls-cert-file")
            || self.locate("kubelet", "--tls-cert-file").is_some()
    }

    pub fn has_own_kubelet_config(&self) -> bool {
        self.kubelet_config_file.as_ref().is_some_and(|file| file != KUBELET_CONFIG)
    }

    /// `FILE:LINE` of the first setting with that word, in the file of a component or in any of the kubelet's.
    pub fn locate(&self, component: &str, word: &str) -> Option<String> {
        let is_own = |file: &str| match component {
            "kubelet" => !self.manifests.keys().any(|other| file == manifest_file(other)),
            _ => file == manifest_file(component),
        };
        let has_word = |line: &str| {
            let is_part = |c: char| c.is_alphanumeric() || c == '-';
            !line.trim_start().starts_with('#') && line.split(|c| !is_part(c)).any(|own| own == word)
        };
        let mut files = self.files.iter().filter(|(file, _)| is_own(file));
        files.find_map(|(file, text)| Some(format!("{file}:{}", text.lines().position(has_word)? + 1)))
    }

    /// Those that kubeadm has once written for the kubelet, and that a kubelet of `to` refuses.
    pub fn flags_dropped_by(&self, to: Version) -> impl Iterator<Item = &'static str> {
        to.dropped_kubeadm_flags().filter(|name| self.kubelet_flags.iter().any(|flag| flag.name == *name))
    }

    /// etcd's image under each of those tags.
    pub fn etcd_images(&self, tags: impl Iterator<Item = String>) -> Vec<String> {
        let image = self.manifests.get(ETCD).and_then(|pod| pod["spec"]["containers"][0]["image"].as_str());
        tags.filter_map(|tag| Some(image::with_tag(&image::in_open_registry(image?), &tag))).collect()
    }

    /// Why the machine cannot be a replacement.
    pub fn prior_use(&self) -> Option<String> {
        match &self.node_name {
            Some(name) => Some(format!("it is the Node {name} already")),
            None => (self.control_plane.is_some() || self.has_etcd_data)
                .then(|| "it holds a control plane's manifests, or etcd's data".to_owned()),
        }
    }
}

/// In megabytes.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    pub available: u64,
    /// What etcd and the other three components use, less the files that they have mapped.
    pub control_plane: u64,
}

/// What a machine has of Kubernetes just now. It is cheap enough to ask for before any step.
#[derive(Clone, Debug, Default)]
pub struct Installation {
    pub machine: MachineId,
    /// Whether its kubelet has credentials for a cluster.
    pub is_joined: bool,
    pub kubelet_runs: bool,
    /// The installed one, which need not be the one that runs.
    pub kubelet: Option<Version>,
    /// The version in its kube-apiserver manifest.
    pub api_server: Option<Version>,
    /// Those of the run's `JobName::CHANGING` that have started here.
    pub jobs: BTreeMap<JobName, JobState>,
}

impl Installation {
    /// Whether it needs the packages of an older version. An installation that was cut short has to be finished.
    pub fn is_newer_than(&self, kubeadm: Option<Version>, old: Version) -> bool {
        [self.kubelet, kubeadm].iter().any(|own| own.is_none_or(|own| own > old))
            || self.jobs.get(&JobName::Install).is_some_and(|job| *job != JobState::Succeeded)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flag {
    pub name: String,
    pub value: String,
}

/// Where a control plane listens. Neither address need be the one that SSH uses.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ControlPlane {
    pub advertise_address: String,
    pub port: u16,
    pub etcd_peer_url: Option<String>,
}

impl ControlPlane {
    pub fn url(&self) -> String {
        match &self.advertise_address {
            address if address.contains(':') => format!("https://[{address}]:{}", self.port),
            address => format!("https://{address}:{}", self.port),
        }
    }

    pub fn etcd_host(&self) -> &str {
        self.etcd_peer_url.as_deref().map_or(&self.advertise_address, |url| host_and_port(url).0)
    }
}

/// What kubeadm would write on a machine.
#[derive(Clone, Debug, Default)]
pub struct Generated {
    pub manifests: Manifests,
    pub addons: Vec<Value>,
    /// The plan's patches for the kubelet's configuration.
    pub kubelet_patches: Vec<Value>,
    /// Each field of its configuration that it does not know.
    pub ignored: BTreeSet<String>,
    /// What it has said against the upgrade that it was to try.
    pub refusal: Option<String>,
    /// Why the manifests could not be generated.
    pub failure: Option<String>,
}

/// What a pod on a node can do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PodNetwork {
    pub service: bool,
    pub dns: bool,
}

impl PodNetwork {
    pub const WORKING: Self = Self { service: true, dns: true };

    /// `reach a Service`, and the like.
    pub fn lacks(self, wanted: Self) -> Option<&'static str> {
        match (wanted.service && !self.service, wanted.dns && !self.dns) {
            (true, true) => Some("reach a Service or resolve a name"),
            (true, false) => Some("reach a Service"),
            (false, true) => Some("resolve a name"),
            (false, false) => None,
        }
    }
}

/// What a machine can get of the target release.
#[derive(Clone, Debug, Default)]
pub struct Supply {
    /// Where its packages come from, as the plan would name it.
    pub source: Option<String>,
    /// Each package or image that it cannot get, with the reason.
    pub missing: Vec<String>,
    /// Each flag or feature gate in use that the target refuses, in its own words.
    pub refused: Vec<String>,
    /// What installing will do, or keep, beyond the packages themselves.
    pub notes: Vec<String>,
    /// The etcd and the CoreDNS that the target kubeadm runs.
    pub etcd: Option<Version>,
    pub core_dns: Option<Version>,
    /// The sandbox image that it asks for.
    pub pause: Option<String>,
    /// The file in which the runtime's configuration names one, and that image.
    pub sandbox_image: Option<(String, String)>,
}

/// By minor: the newest patch that a machine's package source offers, or why there is none.
pub type Offers = BTreeMap<Version, Result<Version, String>>;

/// Whether a machine can get one of some images.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum ImageSearch {
    Found(String),
    /// Its runtime has none of them, and neither has the registry.
    Absent,
    #[default]
    Unknown,
}

/// An API that someone has asked for, and that a later release drops.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DeprecatedApi {
    /// `group/version/resource`.
    pub name: String,
    pub removed_in: Version,
}

impl DeprecatedApi {
    /// Those in an API server's metrics.
    pub fn all_in(metrics: &str) -> Vec<Self> {
        let api = |line: &str| {
            let labels = line.strip_prefix("apiserver_requested_deprecated_apis{")?;
            let label = |name: &str| {
                labels.split(',').find_map(|pair| pair.strip_prefix(name)?.strip_prefix("=\"")?.split('"').next())
            };
            let name = format!("{}/{}/{}", label("group")?, label("version")?, label("resource")?);
            let removed_in = format!("{}.0", label("removed_release")?).parse().ok()?;
            Some(Self { name: name.trim_start_matches('/').to_owned(), removed_in })
        };
        metrics.lines().filter_map(api).collect()
    }
}

/// Why a machine could not be looked at.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoAccess {
    #[error("{0}")]
    Unreachable(String),
    /// Its host key is not known, or has changed.
    #[error("{0}")]
    HostKeyMismatch(String),
    #[error("{0}")]
    Denied(String),
    #[error("{0}")]
    NotRoot(String),
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_apis_with_a_release_of_removal_count() {
        let metrics = r#"apiserver_requested_deprecated_apis{group="",removed_release="",resource="endpoints",subresource="",version="v1"} 1
apiserver_requested_deprecated_apis{group="a.k8s.io",removed_release="1.34",resource="things",subresource="status",version="v1beta1"} 1"#;
        assert_eq!(
            DeprecatedApi::all_in(metrics),
            [DeprecatedApi { name: "a.k8s.io/v1beta1/things".into(), removed_in: Version::new(1, 34, 0) }]
        );
    }
}
