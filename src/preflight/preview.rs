//! Each component's version, before and after.

use std::collections::BTreeSet;

use super::etcd;
use crate::model::cluster::COMPONENTS;
use crate::model::event::Change;
use crate::model::inventory::Inventory;
use crate::model::pod::WorkloadId;
use crate::model::step::Step;
use crate::model::version::Version;
use crate::route::Route;

pub fn versions(route: &Route, inventory: &Inventory) -> Vec<Change> {
    let (state, to) = (&inventory.state, route.to);
    let control_planes = || route.due().filter(|target| target.is_control_plane());
    let running = |component: &str| {
        control_planes().filter_map(|target| state.component_version(component, &target.name)).collect::<BTreeSet<_>>()
    };
    let has_addons = route.has_step(Step::Addons);
    let addon = |id: WorkloadId, key: &str| {
        state
            .workloads
            .get(&id)
            .filter(|_| has_addons && !inventory.config.disables(key))
            .and_then(|workload| Version::of_image(&workload.image))
            .into_iter()
            .collect()
    };
    let core_dns = inventory.hosts.values().flatten().find_map(|machine| machine.supply.core_dns);
    let mut rows: Vec<(&str, BTreeSet<Version>, Option<Version>)> =
        COMPONENTS.iter().map(|component| (*component, running(component), Some(to))).collect();
    rows.extend([
        ("etcd", running("etcd"), etcd::brought_by(inventory, to)),
        ("kubelet", route.due().filter_map(|target| state.nodes.get(&target.name)?.kubelet).collect(), Some(to)),
        ("kube-proxy", addon(WorkloadId::kube_proxy(), "proxy"), Some(to)),
        ("coredns", addon(WorkloadId::core_dns(), "dns"), core_dns),
    ]);
    rows.into_iter()
        .filter(|(_, from, _)| !from.is_empty())
        .map(|(component, from, to)| Change { component: component.to_owned(), from, to })
        .collect()
}
