//! What needs attention in a running cluster, whether or not it is to be upgraded.

use jiff::civil::Date;

use super::versions;
use crate::model::k8s::{API_SERVER, COMPONENTS, ClusterState, ETCD, Node, WorkloadId};
use crate::model::output::checkup::Readiness;
use crate::model::output::{CLUSTER, Finding, Id, words};
use crate::model::upgrade::minors::OLDEST;
use crate::model::upgrade::saved_node::NO_SCALE_DOWN;
use crate::model::upgrade::{Inventory, Version};

/// The taints by which the node controller shows a kubelet's other conditions.
const PRESSURES: [(&str, &str); 4] = [
    ("node.kubernetes.io/disk-pressure", "is short of disk space"),
    ("node.kubernetes.io/memory-pressure", "is short of memory"),
    ("node.kubernetes.io/pid-pressure", "is short of process IDs"),
    ("node.kubernetes.io/network-unavailable", "has no pod network"),
];
/// Time enough to plan an upgrade.
const DAYS_OF_NOTICE: i32 = 60;

pub fn check(inventory: &Inventory, today: Date) -> Vec<Finding> {
    let (state, version) = (&inventory.state, inventory.starting_version());
    let nodes = state.nodes.values().flat_map(|own| node(own).into_iter().chain(cordon(own)));
    nodes.chain(components(inventory)).chain(skew(state, version)).chain(end_of_life(version, today)).collect()
}

/// By their mirror pods, on every control plane.
pub fn readiness(state: &ClusterState, components: &[&str]) -> Readiness {
    let pods = state.control_planes().flat_map(|node| components.iter().map(move |component| (node, component)));
    pods.map(|(node, component)| node.ready && state.component(component, &node.name).is_some_and(|pod| pod.ready))
        .collect()
}

fn node(node: &Node) -> Option<Finding> {
    let name = &node.name;
    let hint = format!("See `kubectl describe node {name}`, and `journalctl -u kubelet` there.");
    if !node.ready {
        return Some(Finding::new(
            Id::NodeNotReady,
            name,
            format!("{name} is not Ready: {}", node.not_ready_reason),
            hint,
        ));
    }
    let troubles: Vec<&str> =
        PRESSURES.iter().filter(|(taint, _)| node.metadata.has_taint(taint)).map(|own| own.1).collect();
    (!troubles.is_empty())
        .then(|| Finding::new(Id::NodePressure, name, format!("{name} {}", words::some(troubles)), hint))
}

/// One that a person has cordoned is meant to be.
fn cordon(Node { name, metadata, .. }: &Node) -> Option<Finding> {
    let is_ours = metadata.annotations.contains_key(NO_SCALE_DOWN);
    let hint = "If `kupgrade status PLAN` shows an unfinished run, resume it or abort it.";
    metadata
        .cordoned
        .then(|| Finding::new(Id::NodeCordoned, name, format!("{name} is cordoned"), hint).uncertain_if(!is_ours))
}

fn components(inventory: &Inventory) -> Vec<Finding> {
    let (state, mut findings) = (&inventory.state, Vec::new());
    let mut report = |object: &str, message: String, pods: &str| {
        let hint = format!("See `kubectl -n kube-system describe pod {pods}`, and its log.");
        findings.push(Finding::new(Id::ComponentNotReady, object, message, hint));
    };
    // A node that is not Ready has a finding of its own.
    for Node { name, .. } in state.control_planes().filter(|node| node.ready) {
        for component in COMPONENTS.into_iter().chain(inventory.config.has_local_etcd().then_some(ETCD)) {
            let pod = state.component(component, name);
            if pod.is_none_or(|pod| !pod.ready) {
                let state = if pod.is_some() { "is not ready" } else { "has no pod" };
                report(name, format!("{name}'s {component} {state}"), &format!("{component}-{name}"));
            }
        }
    }
    let (proxy, dns) = (WorkloadId::kube_proxy(), WorkloadId::core_dns());
    for pod in state.pods.of(&proxy).filter(|pod| !pod.ready && !pod.terminating) {
        if let Some(node) = pod.node.as_ref().filter(|node| state.nodes.get(*node).is_some_and(|own| own.ready)) {
            report(node, format!("{node}'s kube-proxy is not ready"), &pod.name);
        }
    }
    if state.workloads.get(&dns).is_some_and(|own| own.replicas > 0) && state.ready_replicas(&dns) == 0 {
        report(dns.object(), "CoreDNS has no ready pod".to_owned(), "-l k8s-app=kube-dns");
    }
    findings
}

/// By Kubernetes' version skew policy. What it allows is a warning, so long as the minors differ.
fn skew(state: &ClusterState, oldest: Version) -> Vec<Finding> {
    let newest = state.api_servers().map(|(_, version)| version).max().unwrap_or(oldest);
    let node_lag = if newest >= Version::new(1, 28, 0) { 3 } else { 2 };
    let of_control_planes = state.control_planes().flat_map(|node| {
        COMPONENTS
            .into_iter()
            .filter_map(|component| Some((&node.name, component, state.component_version(component, &node.name)?, 1)))
    });
    let kubelets = state.nodes.values().filter_map(|node| Some((&node.name, "kubelet", node.kubelet?, node_lag)));
    let proxy = WorkloadId::kube_proxy();
    let proxies = state
        .pods
        .of(&proxy)
        .filter_map(|pod| Some((pod.node.as_ref()?, "kube-proxy", Version::of_image(&pod.image)?, node_lag)));
    let finding = |(node, part, version, lag): (&String, &str, Version, i128)| {
        let (ahead, behind) =
            (if part == API_SERVER { 0 } else { version.minors_above(oldest) }, newest.minors_above(version));
        let (how, hint) = match (ahead, behind) {
            (1.., _) => (
                format!("is newer than an API server of {oldest}"),
                format!("Upgrade every control plane to {}.", version.series()),
            ),
            (_, 1..) => (
                format!("is {} behind an API server of {newest}", words::count(behind as usize, "minor")),
                format!("Finish the upgrade to {newest}."),
            ),
            _ => return None,
        };
        let finding = Finding::new(Id::VersionSkew, node, format!("{node}'s {part} runs {version}, which {how}"), hint);
        Some(finding.uncertain_if(ahead <= 0 && behind <= lag))
    };
    of_control_planes.chain(kubelets).chain(proxies).filter_map(finding).collect()
}

fn end_of_life(version: Version, today: Date) -> Option<Finding> {
    let (minor, end) = (version.series(), version.end_of_life());
    let has_ended = end.map_or(version < OLDEST, |end| end <= today);
    let message = match end {
        Some(end) if has_ended => {
            format!("Kubernetes {minor} reached its end of life on {end}, and gets no more fixes")
        }
        Some(end) if (end - today).get_days() < DAYS_OF_NOTICE => {
            format!("Kubernetes {minor} reaches its end of life on {end}")
        }
        None if has_ended => format!("Kubernetes {minor} reached its end of life years ago"),
        _ => return None,
    };
    let hint = match version.next_minor() {
        next if next < OLDEST => versions::too_old_hint("the cluster"),
        next => format!("`kupgrade init --to {}` writes a plan for the next minor.", next.series()),
    };
    Some(Finding::new(Id::EndOfLife, CLUSTER, message, hint).uncertain_if(!has_ended))
}
