//! What each node needs, to run what kubeadm-config, kubelet-config and kube-proxy say.

use std::collections::BTreeMap;

use serde_json::Value;

use super::execution_plan::{ExecutionPlan, Phase};
use super::maintenance::Work;
use super::target::{Standing, Target};
use crate::model::host::Documents;
use crate::model::host::drift::applied::{Comparison, KUBELET, PROXY, Place, Reconfiguration};
use crate::model::host::drift::document::same;
use crate::model::host::drift::edit::Kind;
use crate::model::host::drift::merge::Change;
use crate::model::host::drift::origin::Origins;
use crate::model::host::drift::pod;
use crate::model::k8s::requirements::quantity;
use crate::model::k8s::{API_SERVER, ClusterConfig, ClusterState, ETCD, Pod, PodPhase, WorkloadId};
use crate::model::upgrade::{ClusterStep, Inventory, Machine, NodeStep, Progress, Version};
use crate::plan::Plan;

/// A kubelet cannot change these under running pods.
const NEED_A_DRAIN: [&str; 12] = [
    "cgroupDriver",
    "cgroupRoot",
    "cgroupsPerQOS",
    "cpuManagerPolicy",
    "cpuManagerPolicyOptions",
    "memoryManagerPolicy",
    "podsPerCore",
    "reservedMemory",
    "reservedSystemCPUs",
    "topologyManagerPolicy",
    "topologyManagerPolicyOptions",
    "topologyManagerScope",
];

pub struct NodeConfiguration<'a> {
    pub machine: &'a Machine,
    pub comparison: Comparison,
    /// Its record, or else a guess at it.
    pub base: Documents,
    pub reconfiguration: Reconfiguration,
    /// With no record: each difference that may be a hand edit or a change to a ConfigMap, in words.
    pub doubts: BTreeMap<Place, String>,
    /// Its kube-proxy, if that is older than the last change to its ConfigMap.
    pub stale_proxy: Option<&'a Pod>,
    /// The kubelet's setting for which it is drained.
    pub drains_for: Option<&'static str>,
}

pub type Configurations<'a> = BTreeMap<String, NodeConfiguration<'a>>;

/// For each of the plan's nodes whose machine has answered, whether or not it is held back.
pub fn compare<'a>(plan: &Plan, targets: &[Target], inventory: &'a Inventory) -> Configurations<'a> {
    let Inventory { config, state, .. } = inventory;
    let compare = |target: &Target| {
        let machine = inventory.machine(&target.name).filter(|_| target.standing != Standing::Omitted)?;
        let is_known =
            machine.facts.mismatch(&target.name, config, None).is_none() && machine.generated.failure.is_none();
        let comparison = || Comparison::of(&target.name, &machine.facts, &machine.generated, config);
        is_known.then(|| (target.name.clone(), machine, comparison()))
    };
    let nodes: Vec<_> = targets.iter().filter_map(compare).collect();
    let compared: Vec<_> = nodes.iter().map(|(_, machine, own)| (own, machine.facts.applied.is_some())).collect();
    let origins = Origins::of(&compared, config);
    let merge = |(name, machine, comparison): (String, &'a Machine, Comparison)| {
        let mut doubts = BTreeMap::new();
        let mut is_of_config_map = |place: &Place, change: &Change| {
            let (part, is_added) = (&*place.0, same(&change.path, &change.live, &Value::Null));
            let kind = if part.starts_with("kube-") || part == ETCD {
                pod::kind(part, &comparison.live[part], change)
            } else {
                Kind::Ordinary
            };
            // Another file of keys than the one in use is no thing to guess at.
            let guess = origins.is_of_config_map(place, change)
                && (is_added || part == ETCD || !matches!(kind, Kind::Vital(_)));
            let is_open = if matches!(kind, Kind::Vital(_)) { part != ETCD } else { !plan.overwrites(&name) };
            if is_open && !(guess && is_added) {
                doubts.insert(place.clone(), change.contrast());
            }
            plan.answer(place).unwrap_or(guess)
        };
        let guess = || comparison.guess(&mut is_of_config_map);
        let base = machine.facts.applied.clone().unwrap_or_else(guess);
        let reconfiguration = comparison.merge(&base, plan.overwrites(&name));
        let drains_for = drains_for(&comparison, &reconfiguration, &name, state);
        let stale_proxy = proxy_on(state, &name).filter(|pod| is_stale(pod, config) || differs(&base, config));
        (name, NodeConfiguration { machine, comparison, base, reconfiguration, doubts, stale_proxy, drains_for })
    };
    nodes.into_iter().map(merge).collect()
}

pub fn lay_out(
    plan: &Plan,
    targets: Vec<Target>,
    nodes: &Configurations<'_>,
    inventory: &Inventory,
    progress: &Progress,
) -> ExecutionPlan {
    use NodeStep::*;
    let work_of = |target: &Target| {
        let Some(node) = nodes.get(&target.name) else { return Work::default() };
        let own = [(!node.reconfiguration.documents.is_empty(), Configure), (node.stale_proxy.is_some(), RestartProxy)];
        let own: Vec<NodeStep> = own.into_iter().filter(|(is_due, _)| *is_due).map(|(_, step)| step).collect();
        // A pod's status lags, so by itself it is no reason to do without the gate.
        let is_ailing = inventory.state.component(API_SERVER, &target.name).is_some_and(|pod| !pod.ready);
        Work {
            steps: match node.drains_for {
                Some(_) => [&[Remember, BeforeDrain, Drain, Detach], &own[..], &[Ready, Attach, AfterNode]].concat(),
                None => own,
            },
            is_ailing,
            has_no_gate: is_ailing && inventory.has_unhealthy_member(&target.name),
        }
    };
    let record = |target: &Target| {
        let node = nodes.get(&target.name).filter(|_| !progress.is_unsettled(&target.name))?;
        let is_current = node.reconfiguration.documents.is_empty() && target.is_included();
        let mut record = node.base.clone();
        record.extend(node.comparison.wanted.clone().into_iter().filter(|_| is_current));
        let runs_the_proxy = node.stale_proxy.is_none() && proxy_on(&inventory.state, &target.name).is_some();
        record.extend(runs_the_proxy.then(|| (PROXY.to_owned(), inventory.config.proxy.clone())));
        (node.machine.facts.applied.as_ref() != Some(&record)).then(|| (target.clone(), record))
    };
    let records: Vec<(Target, Documents)> = targets.iter().filter_map(record).collect();
    let mut execution = ExecutionPlan::of_maintenance(plan, targets, progress, [None; 2], work_of);
    if !records.is_empty() && !execution.phases.is_empty() {
        execution.phases.insert(execution.urgent().count(), Phase::Cluster(ClusterStep::Record));
    }
    let parts = |(name, node): (&String, &NodeConfiguration<'_>)| {
        (name.clone(), node.reconfiguration.documents.keys().cloned().collect())
    };
    ExecutionPlan { records: records.into(), changing: nodes.iter().map(parts).collect(), ..execution }
}

pub fn proxy_on<'a>(state: &'a ClusterState, node: &str) -> Option<&'a Pod> {
    let proxy = Some(WorkloadId::kube_proxy());
    state.pods.on(node).filter(|pod| pod.workload == proxy).max_by_key(|pod| (!pod.terminating, pod.created))
}

/// kube-proxy reads its configuration only when it starts. Both times are by an API server's clock.
pub fn is_stale(proxy: &Pod, config: &ClusterConfig) -> bool {
    config.proxy_changed.is_some_and(|changed| proxy.created < changed)
}

/// An API server before 1.25 keeps the old time when the same writer changes a value again.
pub fn differs(record: &Documents, config: &ClusterConfig) -> bool {
    config.server_version < Version::new(1, 25, 0) && record.get(PROXY).is_some_and(|old| *old != config.proxy)
}

/// A kubelet that restarts admits its pods anew, and fails those that no longer fit.
pub fn drains_for(
    comparison: &Comparison,
    reconfiguration: &Reconfiguration,
    node: &str,
    state: &ClusterState,
) -> Option<&'static str> {
    let (old, new) = comparison.live.get(KUBELET).zip(reconfiguration.documents.get(KUBELET))?;
    let changes = |key: &&'static str| !same(key, &old[*key], &new[*key]);
    let pods = || state.pods.on(node).filter(|pod| pod.phase != PodPhase::Finished);
    let is_full = new["maxPods"].as_u64().unwrap_or(110) < pods().count() as u64;
    let is_pinned = new["cpuManagerPolicy"] == "static" || new["memoryManagerPolicy"] == "Static";
    let lacks_room = |(resource, signal): (&str, &str)| {
        let amount = |value: &Value| value.as_str().and_then(quantity).unwrap_or(0);
        let held = |config: &Value| {
            let reserved = ["kubeReserved", "systemReserved"].map(|key| amount(&config[key][resource]));
            reserved.iter().sum::<u128>() + amount(&config["evictionHard"][signal])
        };
        let requested: u128 = pods().filter_map(|pod| pod.requirements.requests.get(resource)).sum();
        let allocatable = state.nodes.get(node).and_then(|live| quantity(live.allocatable.get(resource)?));
        held(new) > held(old) && allocatable.is_none_or(|room| requested + held(new) > room + held(old))
    };
    let is_short = [("cpu", ""), ("memory", "memory.available"), ("ephemeral-storage", "nodefs.available")]
        .into_iter()
        .any(lacks_room);
    let reservations = ["kubeReserved", "systemReserved", "evictionHard"]
        .into_iter()
        .filter(|key| is_short || (is_pinned && *key != "evictionHard"));
    NEED_A_DRAIN.into_iter().chain(is_full.then_some("maxPods")).chain(reservations).find(changes)
}
