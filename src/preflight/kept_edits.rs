//! Lists what people have set by hand, and the upgrade keeps.

use std::collections::BTreeMap;

use super::case::Case;
use super::drift;
use super::merges::{self, KUBELET, NodeMerge, file_of};
use crate::model::host::drift::addons::Addon;
use crate::model::host::drift::edit::{Edit, KeptEdit, shown};
use crate::model::k8s::WorkloadId;
use crate::model::output::secrets::redact;
use crate::model::upgrade::ClusterStep;
use crate::model::upgrade::minors::is_kubeadms_flag;

/// The place, the edit and a note.
type Entry = (String, String, Option<String>);

pub fn list(case: &Case<'_>) -> Vec<KeptEdit> {
    let mut nodes: BTreeMap<Entry, Vec<String>> = BTreeMap::new();
    for node in merges::nodes(case) {
        of_node(case, &node)
            .into_iter()
            .for_each(|entry| nodes.entry(entry).or_default().push(node.target.name.clone()));
    }
    let mut entries: Vec<(Entry, Vec<String>)> = nodes.into_iter().collect();
    entries.sort_by(|one, other| (&one.0.0, &one.1).cmp(&(&other.0.0, &other.1)));
    entries.extend(of_addons(case).into_iter().map(|entry| (entry, Vec::new())));
    entries.into_iter().map(|((place, edit, note), nodes)| KeptEdit { nodes, place, edit, note }).collect()
}

fn of_node(case: &Case<'_>, node: &NodeMerge<'_>) -> Vec<Entry> {
    let mut entries = Vec::new();
    for (component, merged) in &node.merged {
        let kept = merged.kept().filter(|edit| !drift::is_reported(case.plan, node.overwrite, edit));
        let note = |edit: &Edit| {
            let waits = component == KUBELET && edit.change.live.is_null();
            edit.note(node.overwrite)
                .or_else(|| waits.then(|| "the kubelet-config ConfigMap has it, and the node stays without".to_owned()))
        };
        entries.extend(kept.map(|edit| (file_of(component), edit.describe(), note(edit))));
    }
    let mut add = |place: &str, edit: String| entries.push((place.to_owned(), edit, None));
    for flag in node.machine.facts.kubelet_flags.iter().filter(|flag| !is_kubeadms_flag(&flag.name)) {
        let flag = shown("", &format!("--{}={}", flag.name, flag.value));
        add("/var/lib/kubelet/kubeadm-flags.env", format!("added {flag}"));
    }
    node.settings
        .own_server()
        .into_iter()
        .for_each(|server| add("/etc/kubernetes/kubelet.conf", format!("changed the server to {}", redact(server))));
    for (certificate, names) in &node.settings.extra_names {
        let file = format!("{}/{certificate}.crt", case.inventory.config.certificates_dir());
        names.iter().for_each(|name| add(&file, format!("added the name {name}")));
    }
    entries
}

fn of_addons(case: &Case<'_>) -> Vec<Entry> {
    let mut entries = Vec::new();
    for (addon, workload) in Addon::ALL.into_iter().zip([WorkloadId::core_dns(), WorkloadId::kube_proxy()]) {
        if case.execution.has_step(ClusterStep::Addons) && case.inventory.config.disables(addon.key()) {
            let edit =
                if case.inventory.state.workloads.contains_key(&workload) { "stays at its version" } else { "removed" };
            entries.push((format!("{} {}", workload.kind(), addon.name()), edit.to_owned(), None));
        }
    }
    for (addon, upgrade) in merges::addons(case) {
        let overwrite = case.plan.overwrites(&addon.object());
        for (label, merged) in upgrade.merged {
            entries.extend(merged.kept().map(|edit| (label.clone(), edit.describe(), edit.note(overwrite))));
        }
        let note =
            (addon == Addon::CoreDns).then(|| "so CoreDNS is not kubeadm's, and stays at its version".to_owned());
        entries.extend(upgrade.removed.into_iter().map(|label| (label, "removed".to_owned(), note.clone())));
    }
    entries
}
