//! Each component's version, before and after.

use std::collections::BTreeSet;

use super::etcd;
use crate::model::k8s::{COMPONENTS, WorkloadId};
use crate::model::output::Change;
use crate::model::upgrade::{ClusterStep, Inventory, Version};
use crate::planner::ExecutionPlan;

pub fn versions(execution: &ExecutionPlan, inventory: &Inventory) -> Vec<Change> {
    let (state, to) = (&inventory.state, execution.to);
    let control_planes = || execution.due().filter(|target| target.is_control_plane());
    let running = |component: &str| {
        control_planes().filter_map(|target| state.component_version(component, &target.name)).collect::<BTreeSet<_>>()
    };
    let has_addons = execution.has_step(ClusterStep::Addons);
    let addon = |id: WorkloadId, key: &str| {
        let workload = state.workloads.get(&id).filter(|_| has_addons && !inventory.config.disables(key));
        workload.and_then(|workload| Version::of_image(&workload.image)).into_iter().collect()
    };
    let core_dns = inventory.hosts.values().flatten().find_map(|machine| machine.supply.core_dns);
    let mut rows: Vec<(&str, BTreeSet<Version>, Option<Version>)> =
        COMPONENTS.iter().map(|component| (*component, running(component), Some(to))).collect();
    rows.extend([
        ("etcd", running("etcd"), etcd::brought_by(inventory, to)),
        ("kubelet", execution.due().filter_map(|target| state.nodes.get(&target.name)?.kubelet).collect(), Some(to)),
        ("kube-proxy", addon(WorkloadId::kube_proxy(), "proxy"), Some(to)),
        ("coredns", addon(WorkloadId::core_dns(), "dns"), core_dns),
    ]);
    rows.retain(|(_, from, _)| !from.is_empty());
    rows.into_iter().map(|(component, from, to)| Change { component: component.to_owned(), from, to }).collect()
}
