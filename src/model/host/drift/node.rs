//! All that people may have set on one node, and what kubeadm needs to be told so that it stays.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::document::{list, merge_patch, remove, same};
use super::edit::Merged;
use super::kubelet::KubeletConfig;
use super::pod;
use super::rename::Renames;
use crate::model::host::facts::{Facts, Flag, Generated, Manifests};
use crate::model::k8s::cluster::ETCD;
use crate::model::k8s::config::{ClusterConfig, api_host_and_port, host_and_port};
use crate::model::k8s::node::NodeMetadata;

/// Each certificate that has names, with the place for more of them in a ClusterConfiguration.
pub const NAMED_CERTIFICATES: [(&str, &[&str]); 3] = [
    ("apiserver", &["apiServer", "certSANs"]),
    ("etcd/server", &["etcd", "local", "serverCertSANs"]),
    ("etcd/peer", &["etcd", "local", "peerCertSANs"]),
];

/// It may hold secrets, so it is saved on the machine and among its preserved files, and never in the checkpoint.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeSettings {
    pub name: String,
    /// The one that Kubernetes uses, and that of its default route.
    pub addresses: [String; 2],
    pub manifests: Manifests,
    /// What the kubeadm that wrote them writes.
    pub base: Manifests,
    pub kubelet: KubeletConfig,
    /// Whether the kubelet reads another file than kubeadm's.
    pub has_own_config: bool,
    pub kubelet_flags: Vec<Flag>,
    pub kubelet_server: Option<String>,
    /// Whether that is none that kubeadm would write.
    pub has_own_server: bool,
    pub certificate_names: BTreeMap<String, BTreeSet<String>>,
    /// Those of them that kubeadm would leave out.
    pub extra_names: BTreeMap<String, BTreeSet<String>>,
    /// What the running kubelet says of itself, if it could be asked.
    pub effective_kubelet: Value,
    pub metadata: NodeMetadata,
}

/// What goes with a kubeadm command on a node, beside the plan's own options.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Overrides {
    /// JSON merge patches, by kubeadm's name for their targets.
    pub patches: BTreeMap<String, Value>,
    pub kubelet_server: Option<String>,
    pub extra_names: BTreeMap<String, BTreeSet<String>>,
    pub renames: Renames,
}

impl NodeSettings {
    /// `shared` is the kubelet-config ConfigMap's document from before the cluster was advanced.
    pub fn of(name: &str, facts: &Facts, generated: &Generated, config: &ClusterConfig, shared: &Value) -> Self {
        let listens = facts.control_plane.as_ref();
        let is_kubeadms = |server: &String| {
            let own = listens.map(|listens| (&*listens.advertise_address, listens.port));
            let usual = [Some(&*config.join_server), config.endpoint()].map(|url| url.map(api_host_and_port));
            usual.contains(&Some(api_host_and_port(server))) || own == Some(api_host_and_port(server))
        };
        let extra = |(certificate, place): (&str, &[&str])| {
            let usual = usual_names(name, facts, config, place);
            let names: BTreeSet<String> =
                facts.certificate_names.get(certificate)?.difference(&usual).cloned().collect();
            (!names.is_empty() && (place[0] != ETCD || config.has_local_etcd()))
                .then(|| (certificate.to_owned(), names))
        };
        Self {
            name: name.to_owned(),
            addresses: [facts.address().to_owned(), facts.default_ip.clone()],
            manifests: facts.manifests.clone(),
            base: generated.manifests.clone(),
            kubelet: KubeletConfig {
                live: facts.kubelet_config.clone(),
                shared: shared.clone(),
                patches: generated.kubelet_patches.clone(),
            },
            has_own_config: facts.has_own_kubelet_config() || facts.kubelet_config.is_null() || shared.is_null(),
            kubelet_flags: facts.running_flags.clone(),
            has_own_server: facts.kubelet_server.as_ref().is_some_and(|server| !is_kubeadms(server)),
            kubelet_server: facts.kubelet_server.clone(),
            extra_names: NAMED_CERTIFICATES.into_iter().filter_map(extra).collect(),
            certificate_names: facts.certificate_names.clone(),
            ..Self::default()
        }
    }

    /// By component, for each manifest that `new` has too.
    pub fn merge_manifests(&self, new: &Manifests, overwrite: bool) -> BTreeMap<String, Merged> {
        self.merge_renamed(new, overwrite, &Renames::default())
    }

    fn merge_renamed(&self, new: &Manifests, overwrite: bool, renames: &Renames) -> BTreeMap<String, Merged> {
        let merged = |(component, new): (&String, &Value)| {
            let (base, live) = (self.base.get(component).unwrap_or(new), self.manifests.get(component)?);
            let [base, live] = [base, live].map(|pod| renames.document(pod, new));
            Some((component.clone(), pod::merge(component, [&base, &live, new], overwrite)))
        };
        new.iter().filter_map(merged).collect()
    }

    pub fn merge_kubelet(&self, shared: &Value, overwrite: bool) -> Merged {
        if self.has_own_config { Merged::default() } else { self.kubelet.merge(shared, overwrite) }
    }

    pub fn count_edits(&self) -> usize {
        self.merge_manifests(&self.base, false).values().map(|merged| merged.edits.len()).sum()
    }

    /// Whether any manifest is other than kubeadm would write it again.
    pub fn needs_manifest_patches(&self) -> bool {
        self.base.len() < self.manifests.len()
            || !manifest_patches(&self.base, self.merge_manifests(&self.base, false)).is_empty()
    }

    /// For `kubeadm upgrade`, which may restart the kubelet of a node that is in service. So that one's
    /// configuration stays just as it is, until the node is drained.
    pub fn for_upgrade(&self, new: &Manifests, shared: &Value, overwrite: bool) -> Overrides {
        let mut patches = manifest_patches(new, self.merge_manifests(new, overwrite));
        patches.extend(self.kubelet_patch(shared, &self.kubelet.live));
        Overrides { patches, kubelet_server: self.own_server().map(str::to_owned), ..Overrides::default() }
    }

    /// For `kubeadm join`, on this machine or on the one that `renames` leads to.
    pub fn for_join(&self, new: &Manifests, shared: &Value, overwrite: bool, renames: Renames) -> Overrides {
        let mut patches = manifest_patches(new, self.merge_renamed(new, overwrite, &renames));
        let mut kubelet = renames.document(&self.merge_kubelet(shared, overwrite).document, shared);
        if !renames.0.is_empty() {
            remove(&mut kubelet, "", "providerID");
        }
        patches.extend(self.kubelet_patch(shared, &kubelet));
        // Whoever calls the old machine by another of its names may find the new one there too.
        let renamed =
            |names: &BTreeSet<String>| names.iter().flat_map(|name| [name.clone(), renames.text(name)]).collect();
        Overrides {
            patches,
            kubelet_server: self.own_server().map(|server| renames.text(server)),
            extra_names: self.extra_names.iter().map(|(own, names)| (own.clone(), renamed(names))).collect(),
            renames,
        }
    }

    pub fn renames_to(&self, name: &str, addresses: &[String; 2]) -> Renames {
        if self.name == name {
            return Renames::default();
        }
        let addresses = self.addresses.iter().zip(addresses).map(|(old, new)| (&**old, &**new));
        Renames::of(addresses.chain([(&*self.name, name)]))
    }

    pub fn own_server(&self) -> Option<&str> {
        self.kubelet_server.as_deref().filter(|_| self.has_own_server)
    }

    fn kubelet_patch(&self, shared: &Value, wanted: &Value) -> Option<(String, Value)> {
        let patch = self.kubelet.patch_for(shared, wanted).filter(|_| !self.has_own_config)?;
        Some(("kubeletconfiguration".to_owned(), patch))
    }
}

impl Overrides {
    /// A patch has etcd's whole command, so it needs what a join would have put there.
    pub fn join_etcd(&mut self, members: impl Iterator<Item = String>) {
        let Some(etcd) = self.patches.get_mut(ETCD) else { return };
        let own =
            ["--name", "--initial-advertise-peer-urls"].map(|name| pod::flag(etcd, name).unwrap_or_default()).join("=");
        let cluster: Vec<String> = members.chain([own]).collect();
        if let Some(Value::Array(words)) = etcd.pointer_mut("/spec/containers/0/command") {
            words.retain(|word| {
                !word.as_str().is_some_and(|word| {
                    word.starts_with("--initial-cluster=") || word.starts_with("--initial-cluster-state=")
                })
            });
            words.extend([
                json!(format!("--initial-cluster={}", cluster.join(","))),
                json!("--initial-cluster-state=existing"),
            ]);
        }
    }
}

fn manifest_patches(new: &Manifests, merged: BTreeMap<String, Merged>) -> BTreeMap<String, Value> {
    let patch = |(component, merged): (String, Merged)| {
        let new = new.get(&component).filter(|new| !same("", new, &merged.document))?;
        Some((component, merge_patch(new, &merged.document)))
    };
    merged.into_iter().filter_map(patch).collect()
}

pub fn configured_names<'a>(config: &'a ClusterConfig, place: &[&str]) -> impl Iterator<Item = String> + use<'a> {
    list(place.iter().fold(&config.kubeadm, |value, key| &value[key]))
        .iter()
        .filter_map(Value::as_str)
        .map(as_in_certificate)
}

fn as_in_certificate(name: &str) -> String {
    name.parse::<IpAddr>().map_or_else(|_| name.to_lowercase(), |address| address.to_string())
}

/// The names that kubeadm puts in a certificate by itself, and those that its configuration has at `place`.
pub fn usual_names(node: &str, facts: &Facts, config: &ClusterConfig, place: &[&str]) -> BTreeSet<String> {
    let mut names: BTreeSet<String> =
        configured_names(config, place).chain([node, facts.address()].map(as_in_certificate)).collect();
    if place.starts_with(&["etcd"]) {
        names.extend(["localhost", "127.0.0.1", "::1"].map(str::to_owned));
        return names;
    }
    let networking = |key: &str| config.kubeadm["networking"][key].as_str();
    let service = "kubernetes.default.svc";
    names.extend(["kubernetes", "kubernetes.default", service].map(str::to_owned));
    names.insert(format!("{service}.{}", networking("dnsDomain").unwrap_or("cluster.local")));
    names.extend(config.endpoint().map(|endpoint| as_in_certificate(host_and_port(endpoint).0)));
    let range =
        networking("serviceSubnet").unwrap_or("10.96.0.0/12").split('/').next().and_then(|start| start.parse().ok());
    names.extend(range.map(|start| match start {
        IpAddr::V4(start) => IpAddr::V4((start.to_bits() | 1).into()).to_string(),
        IpAddr::V6(start) => IpAddr::V6((start.to_bits() | 1).into()).to_string(),
    }));
    names
}
