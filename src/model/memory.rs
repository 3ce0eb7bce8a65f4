//! What is remembered of a node before it is touched, so that nothing of it is lost.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::cluster::ClusterState;
use super::host::{ControlPlane, Facts, Flag};
use super::node::{Identity, Node, Taint};
use super::pod::WorkloadId;

pub const UNINITIALIZED_TAINT: &str = "node.cloudprovider.kubernetes.io/uninitialized";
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
    "projectcalico.org/IPv4",
    "projectcalico.org/IPv6",
    "projectcalico.org/VXLANTunnel",
    "projectcalico.org/Wireguard",
    "network.cilium.io/",
    "io.cilium.network.",
];

/// Flags that kubeadm writes by itself, and that a newer kubelet may refuse.
const KUBEADM_FLAGS: &[&str] = &["container-runtime-endpoint", "container-runtime", "pod-infra-container-image"];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Memory {
    pub uid: String,
    pub identity: Identity,
    pub pod_cidrs: Vec<String>,
    pub provider_id: Option<String>,
    /// A kubelet that starts under a Node with no room turns its static pods away for good, etcd
    /// and the API server among them. Devices are left for their plugins to report again.
    pub allocatable: BTreeMap<String, String>,
    pub external_cloud: bool,
    pub internal_ips: Vec<String>,
    pub external_ips: Vec<String>,
    /// Once the kubelet's certificate is gone, these two tell the machine from another.
    pub hostname: String,
    pub machine_id: String,
    pub cri_socket: Option<String>,
    pub kubelet_flags: Vec<Flag>,
    pub control_plane: Option<ControlPlane>,
    /// The DaemonSets that had a ready pod here.
    pub daemon_sets: BTreeSet<WorkloadId>,
    pub csi_drivers: BTreeSet<String>,
}

impl Memory {
    pub fn of(node: &Node, facts: &Facts, state: &ClusterState, csi_drivers: BTreeSet<String>) -> Self {
        let mut identity = node.identity.clone();
        identity.taints.retain(|taint| !PASSING_TAINTS.contains(&taint.key.as_str()));
        identity.annotations.retain(|key, _| !is_state(key));
        let serving = state.pods.on(&node.name).filter(|pod| pod.serves());
        Self {
            uid: node.uid.clone(),
            identity,
            pod_cidrs: node.pod_cidrs.clone(),
            provider_id: node.provider_id.clone(),
            allocatable: node.allocatable.clone().into_iter().filter(|(name, _)| !name.contains('/')).collect(),
            external_cloud: facts.external_cloud,
            internal_ips: node.internal_ips.clone(),
            external_ips: node.external_ips.clone(),
            hostname: facts.hostname.clone(),
            machine_id: facts.machine_id.clone(),
            cri_socket: facts
                .cri_socket
                .clone()
                .or_else(|| node.identity.annotations.get(CRI_SOCKET_ANNOTATION).cloned()),
            kubelet_flags: facts
                .kubelet_flags
                .iter()
                .filter(|flag| !KUBEADM_FLAGS.contains(&flag.name.as_str()))
                .cloned()
                .collect(),
            control_plane: facts.control_plane.clone(),
            daemon_sets: serving.filter_map(|pod| pod.daemon_set().cloned()).collect(),
            csi_drivers,
        }
    }

    /// The Node to create before the kubelet returns, so that no pod ever sees it bare.
    pub fn new_node(&self, name: &str, state: &ClusterState) -> Node {
        let mut identity = Identity { cordoned: true, ..self.identity.clone() };
        if self.external_cloud {
            // A kubelet adds this only to a Node that it creates itself.
            identity
                .add_taint(Taint { value: Some("true".to_owned()), ..Taint::new(UNINITIALIZED_TAINT, "NoSchedule") });
        }
        let mut others = state.nodes.values().filter(|other| other.name != name);
        let taken = others.any(|other| other.pod_cidrs.iter().any(|range| self.pod_cidrs.contains(range)));
        Node {
            name: name.to_owned(),
            identity,
            pod_cidrs: if taken { Vec::new() } else { self.pod_cidrs.clone() },
            provider_id: self.provider_id.clone(),
            allocatable: self.allocatable.clone(),
            ..Node::default()
        }
    }

    /// Undoes what `kubeadm join` and a new kubelet do to a Node's labels, annotations and taints.
    pub fn restore(&self, identity: &mut Identity) {
        identity.labels.remove(NO_BALANCER_LABEL);
        identity.labels.extend(self.identity.labels.clone());
        identity.annotations.extend(self.identity.annotations.clone());
        for taint in &self.identity.taints {
            identity.add_taint(taint.clone());
        }
    }
}

fn is_state(annotation: &str) -> bool {
    STATE_ANNOTATIONS.contains(&annotation)
        || STATE_ANNOTATION_PREFIXES.iter().any(|prefix| annotation.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn remember(node: &Node) -> Memory {
        Memory::of(node, &Facts::default(), &ClusterState::default(), BTreeSet::new())
    }

    #[test]
    fn what_people_set_is_kept_and_what_programs_keep_is_not() {
        let mut node = Node::default();
        for key in [
            "flannel.alpha.coreos.com/public-ip",
            "flannel.alpha.coreos.com/public-ip-overwrite",
            "projectcalico.org/IPv4Address",
            "projectcalico.org/RouteReflectorClusterID",
        ] {
            node.identity.annotations.insert(key.into(), "x".into());
        }
        for key in ["node.kubernetes.io/unschedulable", "node.kubernetes.io/reserved"] {
            node.identity.add_taint(Taint::new(key, "NoSchedule"));
        }
        let identity = remember(&node).identity;
        assert_eq!(
            identity.annotations.keys().collect::<Vec<_>>(),
            ["flannel.alpha.coreos.com/public-ip-overwrite", "projectcalico.org/RouteReflectorClusterID"]
        );
        assert_eq!(identity.taints, [Taint::new("node.kubernetes.io/reserved", "NoSchedule")]);
    }

    #[test]
    fn a_pod_range_that_another_node_has_taken_is_given_up() {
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
    fn a_cloud_gets_to_initialise_the_new_node() {
        let memory = Memory { external_cloud: true, ..Memory::default() };
        assert!(memory.new_node("w1", &ClusterState::default()).identity.has_taint(UNINITIALIZED_TAINT));
    }
}
