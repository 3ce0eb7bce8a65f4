//! What is saved of a node before it is touched, so that nothing of it is lost.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::minors::is_kubeadms_flag;
use super::version::Version;
use crate::model::host::drift::pod::data_directories;
use crate::model::host::drift::rename::Renames;
use crate::model::host::facts::{ControlPlane, Facts, Flag, MachineId, PodNetwork};
use crate::model::k8s::cluster::{ClusterState, ETCD};
use crate::model::k8s::node::{Node, NodeMetadata, Taint};
use crate::model::k8s::pod::{PodPhase, WorkloadId};
use crate::model::k8s::{no_execute, pending_taint};

pub const UNINITIALIZED_TAINT: &str = "node.cloudprovider.kubernetes.io/uninitialized";
/// Keeps pods off a replacement until it has its labels.
pub const HOLDING_TAINT: &str = "kupgrade/joining";
pub const REVISION_ANNOTATION: &str = "kupgrade/revision";
pub const NO_SCALE_DOWN: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
const CRI_SOCKET_ANNOTATION: &str = "kubeadm.alpha.kubernetes.io/cri-socket";

/// `kubeadm join` puts this label on every control plane, including one that it was taken off.
const NO_BALANCER_LABEL: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

/// Taints that describe a passing condition. Whoever set one sets it again if it still holds.
const PASSING_TAINTS: &[&str] = &[
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
    "node.kubernetes.io/unschedulable",
    "node.kubernetes.io/memory-pressure",
    "node.kubernetes.io/disk-pressure",
    "node.kubernetes.io/pid-pressure",
    "node.kubernetes.io/network-unavailable",
    UNINITIALIZED_TAINT,
    "node.cloudprovider.kubernetes.io/shutdown",
    "node.cilium.io/agent-not-ready",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
];

/// Annotations in which the kubelet, kubeadm, CSI and CNI keep the state of one installation.
/// Their neighbours that people set, such as flannel's `public-ip-overwrite`, are not here.
const STATE_ANNOTATIONS: &[&str] = &[
    CRI_SOCKET_ANNOTATION,
    "node.alpha.kubernetes.io/ttl",
    "alpha.kubernetes.io/provided-node-ip",
    "volumes.kubernetes.io/controller-managed-attach-detach",
    "csi.volume.kubernetes.io/nodeid",
    "flannel.alpha.coreos.com/backend-data",
    "flannel.alpha.coreos.com/backend-v6-data",
    "flannel.alpha.coreos.com/backend-type",
    "flannel.alpha.coreos.com/kube-subnet-manager",
    "flannel.alpha.coreos.com/public-ip",
    "flannel.alpha.coreos.com/public-ipv6",
];
const STATE_ANNOTATION_PREFIXES: &[&str] = &[
    "projectcalico.org/IPv4IPIP",
    "projectcalico.org/IPv4VXLAN",
    "projectcalico.org/IPv4Wireguard",
    "projectcalico.org/IPv6VXLAN",
    "projectcalico.org/IPv6Wireguard",
    "projectcalico.org/VXLANTunnel",
    "projectcalico.org/Wireguard",
    "network.cilium.io/",
    "io.cilium.network.",
];

/// What is true of one machine only, and so is never handed to a replacement.
pub const OWN_FLAGS: &[&str] =
    &["node-ip", "hostname-override", "provider-id", "address", "node-labels", "register-with-taints"];
/// The starts of the keys of such labels and annotations.
const OWN_KEYS: &[&str] = &[
    "kubernetes.io/hostname",
    "node.kubernetes.io/instance-type",
    "beta.kubernetes.io/instance-type",
    "feature.node.kubernetes.io/",
    "nfd.node.kubernetes.io/",
    "nvidia.com/cuda.",
    "nvidia.com/gpu.count",
    "nvidia.com/gpu.machine",
    "nvidia.com/gpu.memory",
    "nvidia.com/gpu.product",
    "cluster.x-k8s.io/machine",
    "kube-vip.io/has-ip",
    "flannel.alpha.coreos.com/public-ip",
    "flannel.alpha.coreos.com/node-public-ip",
    "projectcalico.org/IPv4Address",
    "projectcalico.org/IPv6Address",
    "projectcalico.org/Interfaces",
    "node.antrea.io/mac-address",
    "node.antrea.io/transport-addresses",
    "k8s.ovn.org/node-",
    "k8s.ovn.org/host-",
    "k8s.ovn.org/l3-gateway-config",
];

/// Each CSI driver on a node, with the labels whose values it reports.
pub type CsiDrivers = BTreeMap<String, Vec<String>>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SavedNode {
    pub uid: String,
    /// The version that its kubelet ran.
    pub kubelet: Option<Version>,
    #[serde(rename = "identity")]
    pub metadata: NodeMetadata,
    pub pod_cidrs: Vec<String>,
    pub provider_id: Option<String>,
    /// A kubelet that starts under a Node with no room turns its static pods away for good, etcd
    /// and the API server among them. Devices are left for their plugins to report again.
    pub allocatable: BTreeMap<String, String>,
    pub external_cloud: bool,
    pub internal_ips: Vec<String>,
    pub external_ips: Vec<String>,
    pub machine: MachineId,
    /// Whether its files are in `backupDir`.
    #[serde(rename = "hasKeptFiles")]
    pub has_preserved_files: bool,
    pub cri_socket: Option<String>,
    pub kubelet_flags: Vec<Flag>,
    pub control_plane: Option<ControlPlane>,
    /// The DaemonSets that had a ready pod here.
    pub daemon_sets: BTreeMap<WorkloadId, Daemon>,
    pub csi_drivers: BTreeSet<String>,
    /// A driver does not register on a Node that has another value for one of these labels.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub topology_keys: BTreeSet<String>,
    /// Where etcd's data is on the machine.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub etcd_directories: Vec<String>,
    /// What a pod here could do, if one was tried.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_network: Option<PodNetwork>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub has_serving_certificate: Option<bool>,
}

/// A DaemonSet's pod, and the container that ran in it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Daemon {
    pub uid: String,
    pub container: String,
}

impl SavedNode {
    pub fn of(node: &Node, facts: &Facts, state: &ClusterState, csi_drivers: CsiDrivers) -> Self {
        let is_own = |flag: &&Flag| !is_kubeadms_flag(&flag.name);
        let serving =
            state.pods.on(&node.name).filter(|pod| pod.serves() || (!node.ready && pod.phase == PodPhase::Running));
        Self {
            uid: node.uid.clone(),
            kubelet: node.kubelet,
            metadata: Self::lasting(&node.metadata),
            pod_cidrs: node.pod_cidrs.clone(),
            provider_id: node.provider_id.clone(),
            allocatable: node.allocatable.clone().into_iter().filter(|(name, _)| !name.contains('/')).collect(),
            external_cloud: facts.external_cloud,
            internal_ips: node.internal_ips.clone(),
            external_ips: node.external_ips.clone(),
            machine: facts.machine.clone(),
            has_preserved_files: false,
            cri_socket: facts.cri_socket.as_ref().or(node.metadata.annotations.get(CRI_SOCKET_ANNOTATION)).cloned(),
            kubelet_flags: facts.kubelet_flags.iter().filter(is_own).cloned().collect(),
            control_plane: facts.control_plane.clone(),
            daemon_sets: serving
                .filter_map(|pod| {
                    let daemon = Daemon { uid: pod.uid.clone(), container: pod.container_id.clone() };
                    Some((pod.daemon_set()?.clone(), daemon))
                })
                .collect(),
            topology_keys: csi_drivers.values().flatten().cloned().collect(),
            csi_drivers: csi_drivers.into_keys().collect(),
            etcd_directories: facts.manifests.get(ETCD).map(data_directories).unwrap_or_default(),
            pod_network: None,
            has_serving_certificate: facts.has_serving_certificate,
        }
    }

    /// What a Node that the run has in hand is to be afterwards, with any edits that people have made to it.
    pub fn edited_to(&self, live: &NodeMetadata) -> NodeMetadata {
        let mut metadata = Self::lasting(live);
        self.uncordon(&mut metadata);
        no_execute::take_up(&self.metadata, &mut metadata);
        metadata
    }

    /// The Node to create before the kubelet returns, so that no pod ever sees it bare.
    pub fn new_node(&self, name: &str, state: &ClusterState) -> Node {
        let mut metadata = self.metadata.clone();
        Self::cordon(&mut metadata);
        if self.external_cloud {
            // A kubelet adds this only to a Node that it creates itself.
            metadata
                .add_taint(Taint { value: Some("true".to_owned()), ..Taint::new(UNINITIALIZED_TAINT, "NoSchedule") });
        }
        let has_cidr = |other: &Node| other.pod_cidrs.iter().any(|cidr| self.pod_cidrs.contains(cidr));
        let taken =
            !self.pod_cidrs.is_empty() && state.nodes.values().any(|other| has_cidr(other) && other.name != name);
        Node {
            name: name.to_owned(),
            metadata,
            pod_cidrs: if taken { Vec::new() } else { self.pod_cidrs.clone() },
            provider_id: self.provider_id.clone(),
            allocatable: self.allocatable.clone(),
            ..Node::default()
        }
    }

    /// What a replacement on the machine of `facts` is to be.
    pub fn handed_to(&self, facts: &Facts, node_ip: Option<&str>) -> Self {
        let flag = |name: &str, value: &str| Flag { name: name.to_owned(), value: value.to_owned() };
        let address = node_ip.and_then(|ips| ips.split(',').next()).unwrap_or(&facts.default_ip);
        let addresses = Renames::of(self.internal_ips.first().map(|old| (&**old, address)));
        let names = Renames::of([(&*self.machine.hostname, &*facts.machine.hostname)]);
        let inherited = |old: &Flag| match &*old.name {
            "node-ip" if node_ip.is_some() => None,
            "node-ip" | "address" if self.internal_ips.first() == Some(&old.value) => Some(flag(&old.name, address)),
            name if OWN_FLAGS.contains(&name) => None,
            name => Some(flag(name, &names.text(&addresses.text(&old.value)))),
        };
        let mut kubelet_flags: Vec<Flag> = self.kubelet_flags.iter().filter_map(inherited).collect();
        kubelet_flags.push(flag("register-with-taints", &format!("{HOLDING_TAINT}=:NoSchedule")));
        kubelet_flags.extend(node_ip.map(|ip| flag("node-ip", ip)));
        let listens = |old: &ControlPlane| ControlPlane {
            advertise_address: address.to_owned(),
            port: old.port,
            etcd_peer_url: None,
        };
        let mut metadata = self.metadata.clone();
        for entries in [&mut metadata.labels, &mut metadata.annotations] {
            entries
                .retain(|key, _| !self.topology_keys.contains(key) && !OWN_KEYS.iter().any(|own| key.starts_with(own)));
            entries.values_mut().for_each(|value| *value = addresses.text(value));
        }
        Self {
            metadata,
            kubelet_flags,
            machine: facts.machine.clone(),
            control_plane: self.control_plane.as_ref().map(listens),
            has_preserved_files: self.has_preserved_files || self.control_plane.is_some(),
            daemon_sets: self.daemon_sets.clone(),
            csi_drivers: self.csi_drivers.clone(),
            etcd_directories: self.etcd_directories.clone(),
            pod_network: self.pod_network,
            has_serving_certificate: self.has_serving_certificate,
            ..Self::default()
        }
    }

    /// Gives a Node what it lacks of the saved one, and takes off what `kubeadm join` adds.
    /// A label that the new Node has already, such as its zone, is its own.
    pub fn restore(&self, metadata: &mut NodeMetadata) {
        metadata.labels.remove(NO_BALANCER_LABEL);
        metadata.labels =
            self.metadata.labels.clone().into_iter().chain(std::mem::take(&mut metadata.labels)).collect();
        metadata.annotations.extend(self.metadata.annotations.clone());
        metadata.taints.retain(|taint| taint.key != HOLDING_TAINT);
        for taint in &self.metadata.taints {
            metadata.add_taint(taint.clone());
        }
    }

    /// Cordons a Node. An autoscaler would take the empty machine away, so it is told not to.
    pub fn cordon(metadata: &mut NodeMetadata) {
        pending_taint::remove(metadata);
        metadata.cordoned = true;
        metadata.annotations.insert(NO_SCALE_DOWN.to_owned(), "true".to_owned());
    }

    /// Whether the Node is still as `cordon` or `new_node` left it.
    pub fn is_cordoned(&self, node: &Node) -> bool {
        let is_marked = node.metadata.cordoned && node.metadata.annotations.contains_key(NO_SCALE_DOWN);
        let was_marked = self.metadata.cordoned && self.metadata.annotations.contains_key(NO_SCALE_DOWN);
        node.kubelet.is_none() || (is_marked && !was_marked)
    }

    /// Undoes `cordon`, unless the Node was cordoned before.
    pub fn uncordon(&self, metadata: &mut NodeMetadata) {
        metadata.cordoned = self.metadata.cordoned;
        metadata.annotations.remove(NO_SCALE_DOWN);
        metadata.annotations.extend(
            self.metadata.annotations.get_key_value(NO_SCALE_DOWN).map(|(key, value)| (key.clone(), value.clone())),
        );
    }

    /// Without what only describes a passing state.
    pub fn lasting(metadata: &NodeMetadata) -> NodeMetadata {
        let mut metadata = metadata.clone();
        metadata.taints.retain(|taint| !PASSING_TAINTS.contains(&taint.key.as_str()));
        metadata.annotations.retain(|key, _| !is_state(key));
        pending_taint::remove(&mut metadata);
        metadata
    }
}

fn is_state(annotation: &str) -> bool {
    STATE_ANNOTATIONS.contains(&annotation)
        || STATE_ANNOTATION_PREFIXES.iter().any(|prefix| annotation.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn remember(node: &Node) -> SavedNode {
        SavedNode::of(node, &Facts::default(), &ClusterState::default(), CsiDrivers::new())
    }

    #[test]
    fn what_people_set_is_kept_and_what_programs_keep_is_not() {
        let mut node = Node::default();
        for key in [
            "flannel.alpha.coreos.com/public-ip",
            "flannel.alpha.coreos.com/public-ip-overwrite",
            "projectcalico.org/IPv4Address",
            "projectcalico.org/IPv4VXLANTunnelAddr",
            "projectcalico.org/RouteReflectorClusterID",
        ] {
            node.metadata.annotations.insert(key.into(), "x".into());
        }
        for key in ["node.kubernetes.io/unschedulable", "node.kubernetes.io/reserved"] {
            node.metadata.add_taint(Taint::new(key, "NoSchedule"));
        }
        let metadata = remember(&node).metadata;
        assert_eq!(
            metadata.annotations.keys().collect::<Vec<_>>(),
            [
                "flannel.alpha.coreos.com/public-ip-overwrite",
                "projectcalico.org/IPv4Address",
                "projectcalico.org/RouteReflectorClusterID"
            ]
        );
        assert_eq!(metadata.taints, [Taint::new("node.kubernetes.io/reserved", "NoSchedule")]);
    }

    #[test]
    fn a_pod_cidr_that_another_node_has_taken_is_given_up() {
        let node = Node { name: "w1".into(), pod_cidrs: vec!["10.244.1.0/24".into()], ..Node::default() };
        let mut state = ClusterState::default();
        state.nodes.insert("w1".into(), node.clone());
        assert_eq!(remember(&node).new_node("w1", &state).pod_cidrs, node.pod_cidrs);
        state.nodes.insert("w2".into(), Node { name: "w2".into(), ..node.clone() });
        assert!(remember(&node).new_node("w1", &state).pod_cidrs.is_empty());
    }

    #[test]
    fn the_new_node_has_room_for_static_pods_from_the_start() {
        let allocatable = [("pods", "110"), ("nvidia.com/gpu", "1")].map(|(name, amount)| (name.into(), amount.into()));
        let new = remember(&Node { allocatable: allocatable.into(), ..Node::default() })
            .new_node("cp1", &ClusterState::default());
        assert_eq!(new.allocatable, [("pods".into(), "110".into())].into());
    }

    #[test]
    fn a_replacement_inherits_nothing_that_belongs_to_the_machine() {
        let flags = ["node-ip", "provider-id", "max-pods"].map(|name| Flag { name: name.into(), value: "old".into() });
        let mut old = SavedNode {
            kubelet_flags: flags.into(),
            pod_cidrs: vec!["10.244.1.0/24".into()],
            provider_id: Some("old".into()),
            ..SavedNode::default()
        };
        old.metadata.labels = ["kubernetes.io/hostname", "zone", "rack"].map(|key| (key.into(), "old".into())).into();
        let new = old.handed_to(&Facts::default(), Some("10.0.0.9"));
        let flags: Vec<String> = new.kubelet_flags.iter().map(|flag| format!("{}={}", flag.name, flag.value)).collect();
        assert_eq!(flags, ["max-pods=old", "register-with-taints=kupgrade/joining=:NoSchedule", "node-ip=10.0.0.9"]);
        assert_eq!((new.pod_cidrs.len(), &new.provider_id), (0, &None));

        let mut metadata = NodeMetadata { labels: [("zone".into(), "new".into())].into(), ..NodeMetadata::default() };
        new.restore(&mut metadata);
        assert_eq!(metadata.labels, [("zone".into(), "new".into()), ("rack".into(), "old".into())].into());
    }

    #[test]
    fn a_replacement_gets_no_label_or_annotation_that_describes_the_old_machine() {
        let mut node = Node { internal_ips: vec!["10.0.0.1".into()], ..Node::default() };
        let entries = |keys: &[&str]| keys.iter().map(|key| (key.to_string(), "10.0.0.1".to_owned())).collect();
        node.metadata.labels =
            entries(&["topology.topolvm.io/node", "feature.node.kubernetes.io/cpu-model.id", "ingress"]);
        node.metadata.annotations =
            entries(&["projectcalico.org/Interfaces", "projectcalico.org/IPv4Address", "node.antrea.io/mac-address"]);
        let facts = Facts {
            kubelet_flags: vec![Flag { name: "node-ip".into(), value: "10.0.0.1".into() }],
            ..Facts::default()
        };
        let drivers = [("topolvm.io".into(), vec!["topology.topolvm.io/node".into()])].into();
        let old = SavedNode::of(&node, &facts, &ClusterState::default(), drivers);
        assert_eq!(old.metadata, node.metadata);

        let new = old.handed_to(&Facts { default_ip: "10.0.0.9".into(), ..Facts::default() }, None);
        assert_eq!(
            new.metadata,
            NodeMetadata { labels: [("ingress".into(), "10.0.0.9".into())].into(), ..NodeMetadata::default() }
        );
        assert_eq!(new.kubelet_flags[0], Flag { name: "node-ip".into(), value: "10.0.0.9".into() });
    }

    #[test]
    fn a_cloud_gets_to_initialise_the_new_node() {
        let saved = SavedNode { external_cloud: true, ..SavedNode::default() };
        assert!(saved.new_node("w1", &ClusterState::default()).metadata.has_taint(UNINITIALIZED_TAINT));
    }
}
