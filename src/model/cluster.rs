//! The cluster's objects at one moment, indexed for the questions that an upgrade asks.

use std::collections::{BTreeMap, BTreeSet};

use super::node::{Node, Role};
use super::pod::{Budget, Pod, Workload, WorkloadId};
use super::version::Version;

pub const API_SERVER: &str = "kube-apiserver";
pub const CONTROLLER_MANAGER: &str = "kube-controller-manager";
pub const SCHEDULER: &str = "kube-scheduler";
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

    pub fn component_version(&self, component: &str, node: &str) -> Option<Version> {
        Version::of_image(&self.component(component, node)?.image)
    }

    pub fn api_servers(&self) -> impl Iterator<Item = (&str, Version)> {
        self.control_planes()
            .filter_map(|node| Some((node.name.as_str(), self.component_version(API_SERVER, &node.name)?)))
    }

    /// Whether the node's kubelet, and whichever control plane components it shows, run `version`.
    pub fn runs(&self, node: &Node, version: Version) -> bool {
        node.kubelet == Some(version)
            && COMPONENTS.iter().filter_map(|c| self.component_version(c, &node.name)).all(|v| v == version)
    }

    pub fn budgets_over<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Budget> {
        let from_namespace = self.budgets.range(format!("{}/", pod.namespace)..).map(|(_, budget)| budget);
        from_namespace.take_while(|budget| budget.namespace == pod.namespace).filter(|budget| budget.covers(pod))
    }

    pub fn ready_replicas(&self, workload: &WorkloadId) -> usize {
        self.pods.of(workload).filter(|pod| pod.serves()).count()
    }
}

/// Pods by `namespace/name`, by node and by workload.
#[derive(Clone, Debug, Default)]
pub struct Pods {
    all: BTreeMap<String, Pod>,
    by_node: BTreeMap<String, BTreeSet<String>>,
    by_workload: BTreeMap<WorkloadId, BTreeSet<String>>,
}

impl Pods {
    pub fn insert(&mut self, pod: Pod) {
        let object = pod.object();
        self.remove(&object);
        if let Some(node) = &pod.node {
            self.by_node.entry(node.clone()).or_default().insert(object.clone());
        }
        if let Some(workload) = &pod.workload {
            self.by_workload.entry(workload.clone()).or_default().insert(object.clone());
        }
        self.all.insert(object, pod);
    }

    pub fn remove(&mut self, object: &str) -> Option<Pod> {
        let pod = self.all.remove(object)?;
        unlist(&mut self.by_node, pod.node.as_ref(), object);
        unlist(&mut self.by_workload, pod.workload.as_ref(), object);
        Some(pod)
    }

    pub fn get(&self, object: &str) -> Option<&Pod> {
        self.all.get(object)
    }

    pub fn count_on(&self, node: &str) -> usize {
        self.by_node.get(node).map_or(0, BTreeSet::len)
    }

    pub fn in_namespace<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a Pod> {
        self.all.range(format!("{namespace}/")..).map(|(_, pod)| pod).take_while(move |pod| pod.namespace == namespace)
    }

    pub fn on<'a>(&'a self, node: &str) -> impl Iterator<Item = &'a Pod> + use<'a> {
        self.listed(self.by_node.get(node))
    }

    pub fn of<'a>(&'a self, workload: &WorkloadId) -> impl Iterator<Item = &'a Pod> + use<'a> {
        self.listed(self.by_workload.get(workload))
    }

    /// Every controller that has a pod, whether or not kupgrade knows its kind.
    pub fn workloads(&self) -> impl Iterator<Item = &WorkloadId> {
        self.by_workload.keys()
    }

    fn listed<'a>(&'a self, objects: Option<&'a BTreeSet<String>>) -> impl Iterator<Item = &'a Pod> {
        objects.into_iter().flatten().filter_map(|object| self.all.get(object))
    }
}

fn unlist<K: Ord>(index: &mut BTreeMap<K, BTreeSet<String>>, key: Option<&K>, object: &str) {
    let Some(key) = key else { return };
    if index.get_mut(key).is_some_and(|objects| objects.remove(object) && objects.is_empty()) {
        index.remove(key);
    }
}
