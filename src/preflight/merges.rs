//! Each node's and each addon's merge, as far as it can be worked out beforehand.

use std::collections::BTreeMap;

use serde_json::Value;

use super::case::Case;
use crate::model::host::drift::addons::{Addon, Upgrade};
pub use crate::model::host::drift::applied::KUBELET;
use crate::model::host::drift::edit::Merged;
use crate::model::host::drift::merge::merge;
use crate::model::host::drift::node::NodeSettings;
use crate::model::host::facts::manifest_file;
use crate::model::host::{KUBELET_CONFIG, Manifests};
use crate::model::k8s::ETCD;
use crate::model::k8s::image::with_tag;
use crate::model::upgrade::{ClusterStep, Machine, Version};
use crate::planner::Target;

pub struct NodeMerge<'a> {
    pub target: &'a Target,
    pub machine: &'a Machine,
    pub settings: NodeSettings,
    pub overwrite: bool,
    /// By component.
    pub merged: BTreeMap<String, Merged>,
}

pub fn file_of(component: &str) -> String {
    if component == KUBELET { KUBELET_CONFIG.to_owned() } else { manifest_file(component) }
}

pub fn nodes<'a>(case: &'a Case<'_>) -> impl Iterator<Item = NodeMerge<'a>> {
    let config = &case.inventory.config;
    case.upcoming_machines().filter(|(target, _)| !target.plan.only_reboots()).map(move |(target, machine)| {
        let shared = case.progress.kubelet_config(config);
        let settings = NodeSettings::of(&target.name, &machine.facts, &machine.generated, config, shared);
        let overwrite = case.plan.overwrites(&target.name);
        let mut merged = settings.merge_manifests(&expected(case, &settings.base), overwrite);
        if machine.generated.failure.is_none() {
            merged.insert(KUBELET.to_owned(), settings.merge_kubelet(&config.kubelet, overwrite));
        }
        NodeMerge { target, machine, settings, overwrite, merged }
    })
}

pub fn addons(case: &Case<'_>) -> Vec<(Addon, Upgrade)> {
    let is_moved =
        |addon: &Addon| case.execution.has_step(ClusterStep::Addons) && !case.inventory.config.disables(addon.key());
    let upgrade =
        |addon: Addon| (addon, case.inventory.trial.addons.upgrade(addon, case.plan.overwrites(&addon.object())));
    Addon::ALL.into_iter().filter(is_moved).map(upgrade).collect()
}

/// Only one control plane has fetched the target's kubeadm. What that changes there, it will change here.
fn expected(case: &Case<'_>, base: &Manifests) -> Manifests {
    let (inventory, to) = (case.inventory, case.plan.version);
    let tried = inventory.machine(&inventory.trial.node).map(|machine| &machine.generated.manifests);
    let one = |(component, own): (&String, &Value)| {
        let mut new = match tried.and_then(|tried| tried.get(component)).zip(inventory.trial.manifests.get(component)) {
            Some((before, after)) => merge(before, own, after, &mut |change| change.live),
            None => own.clone(),
        };
        let (version, tag) = match inventory.etcd_of(to) {
            etcd if component == ETCD => (etcd, format!("{etcd}-0")),
            _ => (to, format!("v{to}")),
        };
        if let Some(Value::String(image)) = new.pointer_mut("/spec/containers/0/image")
            && Version::of_image(image) < Some(version)
        {
            *image = with_tag(image, &tag);
        }
        (component.clone(), new)
    };
    base.iter().map(one).collect()
}
