//! The cluster's objects at one moment, indexed for the questions that an upgrade asks.

use std::collections::{BTreeMap, BTreeSet};

use super::node::{Node, Role};
use super::pod::{Budget, Pod, SOAK_LABEL, Workload, WorkloadId};
use super::pods::Pods;
use crate::model::upgrade::version::{Version, Versions};

pub const KUBEADM_CONFIG: &str = "/api/v1/namespaces/kube-system/configmaps/kubeadm-config";
pub const API_SERVER: &str = "kube-apiserver";
pub const CONTROLLER_MANAGER: &str = "kube-controller-manager";
pub const SCHEDULER: &str = "kube-scheduler";
pub const ETCD: &str = "etcd";
pub const COMPONENTS: [&str; 3] = [API_SERVER, CONTROLLER_MANAGER, SCHEDULER];

#[derive(Clone, Debug, Default)]
pub struct ClusterState {
    pub nodes: BTreeMap<String, Node>,
    pub workloads: BTreeMap<WorkloadId, Workload>,
    /// By `namespace/name`.
    pub budgets: BTreeMap<String, Budget>,
    pub pods: Pods,
}

impl ClusterState {
    pub fn control_planes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.values().filter(|node| node.role() == Role::ControlPlane)
    }

    /// The mirror pod of one of kubeadm's static pods.
    pub fn component(&self, component: &str, node: &str) -> Option<&Pod> {
        self.pods.get(&format!("kube-system/{component}-{node}")).filter(|pod| pod.mirror)
    }

    /// In a soak, the one that it emulates.
    pub fn component_version(&self, component: &str, node: &str) -> Option<Version> {
        self.emulated(component, node).or_else(|| Version::of_image(&self.component(component, node)?.image))
    }

    pub fn emulated(&self, component: &str, node: &str) -> Option<Version> {
        self.component(component, node)?.labels.get(SOAK_LABEL)?.parse().ok()
    }

    /// A kubelet would evict another pod to make room for a static one.
    pub fn has_room_for_a_pod(&self, node: &str) -> bool {
        let most = self.nodes.get(node).and_then(|live| live.allocatable.get("pods")?.parse().ok());
        most.is_none_or(|most| self.pods.on(node).count() < most)
    }

    pub fn is_soaking(&self, node: &str) -> bool {
        COMPONENTS.iter().any(|component| self.emulated(component, node).is_some())
    }

    pub fn api_servers(&self) -> impl Iterator<Item = (&str, Version)> {
        self.control_planes()
            .filter_map(|node| Some((node.name.as_str(), self.component_version(API_SERVER, &node.name)?)))
    }

    /// Whether the node's kubelet, and whichever control plane components it shows, run `version`.
    pub fn runs(&self, node: &Node, version: Version) -> bool {
        node.kubelet == Some(version) && self.components_run(&node.name, version)
    }

    pub fn components_run(&self, node: &str, version: Version) -> bool {
        COMPONENTS.iter().filter_map(|component| self.component_version(component, node)).all(|own| own == version)
    }

    pub fn versions(&self) -> Versions {
        let component = |name: &'static str| {
            (name, self.control_planes().filter_map(|node| self.component_version(name, &node.name)).collect())
        };
        let addon = |id: WorkloadId| {
            self.pods.of(&id).filter(|pod| pod.serves()).filter_map(|pod| Version::of_image(&pod.image)).collect()
        };
        let others: [(&str, BTreeSet<Version>); 3] = [
            ("kubelet", self.nodes.values().filter_map(|node| node.kubelet).collect()),
            ("kube-proxy", addon(WorkloadId::kube_proxy())),
            ("coredns", addon(WorkloadId::core_dns())),
        ];
        let all = COMPONENTS.into_iter().chain([ETCD]).map(component).chain(others);
        all.filter(|(_, versions)| !versions.is_empty()).map(|(name, versions)| (name.to_owned(), versions)).collect()
    }

    pub fn budgets_over<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Budget> {
        let from_namespace = self.budgets.range(format!("{}/", pod.namespace)..).map(|(_, budget)| budget);
        from_namespace.take_while(|budget| budget.namespace == pod.namespace).filter(|budget| budget.covers(pod))
    }

    pub fn ready_replicas(&self, workload: &WorkloadId) -> usize {
        self.pods.serving(workload)
    }
}
