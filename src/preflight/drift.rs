//! Hand edits that the plan refuses or overwrites, and those that cannot go on to the target.

use std::net::IpAddr;

use super::case::Case;
use super::merges::{self, KUBELET, NodeMerge, file_of};
use crate::model::host::drift::addons::Addon;
use crate::model::host::drift::edit::{Edit, Kind, Merged};
use crate::model::host::drift::origin::is_set_by;
use crate::model::k8s::ETCD;
use crate::model::k8s::image::tag;
use crate::model::output::{Finding, Id};
use crate::model::upgrade::Strategy;
use crate::plan::{Drift, Plan};

const KEEP: &str = "Add `drift: keep` to the plan.";
const CONFIGURE: &str = " Or, if it is the ConfigMap that has changed, run `kupgrade configure` first.";

pub fn check(case: &Case<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for node in merges::nodes(case) {
        let name = &node.target.name;
        if let Some(failure) = &node.machine.generated.failure {
            let message = format!("{name} cannot be checked for hand edits");
            let finding = Finding::new(Id::ManifestDrift, name, message, "Fix what kubeadm complains of.");
            findings.push(finding.with_details(failure.lines().map(str::to_owned).collect()));
        }
        for (component, merged) in &node.merged {
            let edits = merged.edits.iter().filter(|edit| is_reported(case.plan, node.overwrite, edit));
            let is_set = |edit: &Edit| is_set_by(&case.inventory.config, component, &edit.change);
            let configure = if edits.clone().any(is_set) { CONFIGURE } else { "" };
            let finding = drift(name, &format!("{name}'s {}", file_of(component)), node.overwrite, edits);
            findings.extend(finding.map(|finding| Finding { hint: finding.hint + configure, ..finding }));
            findings.extend(pins(merged).filter(|_| !node.overwrite).map(|[base, live, new]| {
                let file = node.machine.facts.locate(component, "image").unwrap_or_else(|| file_of(component));
                let message =
                    format!("{name}'s {file} pins the image {live}, which the upgrade has to take to {}", tag(new));
                Finding::new(Id::PinnedImage, name, message, format!("Set that line's tag back to {}.", tag(base)))
            }));
        }
        findings.extend(
            [unread_manifest, odd_name, own_peer_url, unreserved_cpu].into_iter().filter_map(|check| check(&node)),
        );
    }
    for (addon, upgrade) in merges::addons(case) {
        let (object, overwrite) = (addon.object(), case.plan.overwrites(&addon.object()));
        for (label, merged) in &upgrade.merged {
            findings.extend(drift(&object, label, true, merged.edits.iter().filter(|edit| overwrite && !edit.is_kept)));
            findings.extend(pins(merged).filter(|_| !overwrite).map(|images| pinned_addon(addon, label, images)));
        }
    }
    findings
}

/// Whether a finding lists it. Any other is kept, and listed as such.
pub fn is_reported(plan: &Plan, overwrite: bool, edit: &Edit) -> bool {
    match overwrite {
        true => !edit.is_kept,
        false => plan.drift != Some(Drift::Keep) && edit.kind != Kind::Harmless,
    }
}

pub fn drift<'a>(object: &str, place: &str, overwrite: bool, edits: impl Iterator<Item = &'a Edit>) -> Option<Finding> {
    let details: Vec<String> = edits.map(Edit::describe).collect();
    let message = format!("{place} has hand edits{}", if overwrite { ", which will be undone" } else { "" });
    (!details.is_empty()).then(|| Finding::new(Id::ManifestDrift, object, message, KEEP).with_details(details))
}

fn pins(merged: &Merged) -> impl Iterator<Item = [&str; 3]> {
    merged.edits.iter().filter(|edit| edit.kind == Kind::Pinned).filter_map(|edit| edit.change.images())
}

fn pinned_addon(addon: Addon, label: &str, [base, live, new]: [&str; 3]) -> Finding {
    let (workload, name) = (label.to_lowercase().replace(' ', "/"), addon.name());
    let message = format!("{label} pins the image {live}, which the upgrade has to take to {}", tag(new));
    let stays = if addon == Addon::CoreDns { " If it is allowed, CoreDNS stays as it is." } else { "" };
    let hint = format!("Run `kubectl -n kube-system set image {workload} {name}={base}`.{stays}");
    Finding::new(Id::PinnedImage, &addon.object(), message, hint)
}

fn unread_manifest(node: &NodeMerge<'_>) -> Option<Finding> {
    let (name, settings) = (&node.target.name, &node.settings);
    let file = file_of(settings.base.keys().find(|component| !settings.manifests.contains_key(*component))?);
    let message = format!("{name}'s {file} is missing or is not YAML, and kubeadm would write its own");
    Some(Finding::new(Id::NodePrerequisite, name, message, "Put that component's manifest there."))
}

/// In place, a certificate is renewed with the names that it has.
fn odd_name(node: &NodeMerge<'_>) -> Option<Finding> {
    let is_label = |label: &str| !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    let is_odd =
        |name: &&String| name.parse::<IpAddr>().is_err() && !name.trim_start_matches("*.").split('.').all(is_label);
    let mut names = node.settings.extra_names.iter().filter(|_| node.target.strategy() != Strategy::InPlace);
    let (certificate, odd) = names.find_map(|(certificate, names)| Some((certificate, names.iter().find(is_odd)?)))?;
    let message =
        format!("{}'s {certificate}.crt has the name {odd}, which kubeadm cannot put in a new one", node.target.name);
    Some(Finding::new(Id::NodePrerequisite, &node.target.name, message, "Give that node `strategy: in-place`."))
}

/// kubeadm adds a member at the API server's address, whatever the manifest says.
fn own_peer_url(node: &NodeMerge<'_>) -> Option<Finding> {
    let (name, flag) = (&node.target.name, "--initial-advertise-peer-urls");
    node.merged
        .get(ETCD)?
        .kept()
        .find(|edit| edit.change.flag() == Some(flag) && node.target.strategy() != Strategy::InPlace)?;
    let file = node.machine.facts.locate(ETCD, flag).unwrap_or_else(|| file_of(ETCD));
    let message = format!("{name}'s {file} has a peer URL of its own, with which kubeadm cannot join it to etcd");
    Some(Finding::new(Id::NodePrerequisite, name, message, "Give that node `strategy: in-place`."))
}

fn unreserved_cpu(node: &NodeMerge<'_>) -> Option<Finding> {
    let (name, config) = (&node.target.name, &node.merged.get(KUBELET)?.document);
    let reservations =
        [&config["reservedSystemCPUs"], &config["kubeReserved"]["cpu"], &config["systemReserved"]["cpu"]];
    let is_reserved = reservations.iter().any(|value| !value.is_null())
        || node.machine.facts.running_flags.iter().any(|flag| flag.name.contains("reserved"));
    let is_new = config["cpuManagerPolicy"] == "static" && node.settings.kubelet.live["cpuManagerPolicy"] != "static";
    let message =
        format!("{name}'s kubelet would get `cpuManagerPolicy: static` with no CPU reserved, and would not start");
    let hint = "Add `kubeReserved: {cpu: 100m}` to the kubelet-config ConfigMap.";
    (is_new && !is_reserved).then(|| Finding::new(Id::NodePrerequisite, name, message, hint))
}
