//! Each component's version, before and after, and each stop on the way.

use std::collections::BTreeSet;

use super::case::Case;
use super::chores;
use crate::model::k8s::{COMPONENTS, WorkloadId};
use crate::model::output::{Change, PathView, StopView};
use crate::model::upgrade::{ClusterStep, Inventory, Version};
use crate::planner::{ExecutionPlan, Target};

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
        ("etcd", running("etcd"), Some(inventory.etcd_of(to))),
        (
            "kubelet",
            execution
                .due()
                .filter(|target| !target.plan.keeps_kubelet())
                .filter_map(|target| state.nodes.get(&target.name)?.kubelet)
                .collect(),
            Some(to),
        ),
        ("kube-proxy", addon(WorkloadId::kube_proxy(), "proxy"), Some(to)),
        ("coredns", addon(WorkloadId::core_dns(), "dns"), core_dns),
    ]);
    rows.retain(|(_, from, _)| !from.is_empty());
    rows.into_iter().map(|(component, from, to)| Change { component: component.to_owned(), from, to }).collect()
}

pub fn stop(case: &Case<'_>) -> StopView {
    let (inventory, version) = (case.inventory, case.plan.version);
    let names = |is_drained: bool| {
        let due = case.execution.due().filter(|target: &&Target| target.plan.is_drained() == is_drained);
        due.map(|target| target.name.clone()).collect()
    };
    let moves_etcd =
        |new: &Version| case.moves_a_control_plane() && inventory.oldest_etcd().is_some_and(|own| own < *new);
    StopView {
        version,
        etcd: chores::first_etcd(case).into_iter().chain(Some(inventory.etcd_of(version)).filter(moves_etcd)).collect(),
        undrained: names(false),
        drained: names(true),
        evictions: case.drain_simulation.moves.values().flatten().map(|moved| moved.pods).sum(),
    }
}

pub fn path(stops: &[StopView]) -> PathView {
    let drained = || stops.iter().flat_map(|stop| &stop.drained);
    let drains_saved = drained().collect::<BTreeSet<_>>().len() * stops.len() - drained().count();
    PathView { stops: stops.to_vec(), drains_saved }
}
