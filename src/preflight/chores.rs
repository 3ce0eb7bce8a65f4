//! What a run changes beside versions, in words for the execution plan.

use std::collections::BTreeMap;

use super::case::Case;
use crate::model::host::{ImageSearch, Restart};
use crate::model::k8s::image::{FROZEN_REGISTRY, REGISTRY, in_open_registry, tag, with_tag};
use crate::model::k8s::node::MASTER_TAINT;
use crate::model::output::words;
use crate::model::upgrade::{ClusterStep, Strategy, Trait, Version};
use crate::planner::arguments::ignores_cgroup_v1;

pub fn notes(case: &Case<'_>) -> Vec<String> {
    let mut notes: Vec<String> = etcd(case).into_iter().chain(early_etcd(case)).collect();
    if case.execution.has_step(ClusterStep::Advance) {
        notes.extend(of_advance(case));
    }
    let keyless = case.inventory.keyless_control_plane();
    if let Some(keyless) = keyless.filter(|_| case.upcoming().any(|(target, _)| target.strategy() == Strategy::InPlace))
    {
        notes.push(format!(
            "The CA is external, since {keyless} has no key for it. A kubelet that goes in place keeps its client certificate, and renews only a serving certificate that it has signed itself."
        ));
    }
    let mut by_node: BTreeMap<String, Vec<&String>> = BTreeMap::new();
    let pause = case.inventory.hosts.values().flatten().find_map(|machine| machine.supply.pause.as_deref());
    for (target, machine) in case.upcoming_machines().filter(|(target, _)| !target.plan.keeps_kubelet()) {
        let mut note = |text: String| by_node.entry(text).or_default().push(&target.name);
        for flag in machine.facts.flags_dropped_by(case.plan.version) {
            note(format!("--{flag}, which kubeadm once wrote, goes from the kubelet's flags"));
        }
        if let Some(((file, own), new)) = machine.supply.sandbox_image.as_ref().zip(pause)
            && let Some(new) = next_sandbox_image(own, new)
            && target.plan.is_drained()
            && target.strategy() != Strategy::NewMachine
        {
            note(format!(
                "The sandbox image in {file} becomes {new}, with a restart of the runtime while the node is drained,"
            ));
        }
        let restart = || Restart::of(target.role(), &machine.facts, None, case.plan.version);
        if target.strategy() != Strategy::InPlace || (keyless.is_none() && restart().renews_client_certificate) {
            note("The kubelet's certificates are renewed".to_owned());
        }
        if !target.plan.is_drained() {
            note("The kubelet restarts under its running pods".to_owned());
        }
    }
    for (target, machine) in case.upcoming_machines().filter(|(target, _)| target.is_control_plane()) {
        // In place, only a control plane that restarts gets them.
        let restarts =
            target.strategy() != Strategy::InPlace || machine.facts.api_server_version != Some(case.plan.version);
        if restarts && !machine.facts.external_ca {
            let text = "The control plane's certificates and kubeconfigs, admin.conf among them, are renewed";
            by_node.entry(text.to_owned()).or_default().push(&target.name);
        }
    }
    notes.extend(by_node.into_iter().map(|(text, nodes)| format!("{text} on {}.", words::some(nodes))));
    let known = || case.inventory.state.pods.workloads().chain(case.inventory.state.workloads.keys());
    let unknown = case.plan.delete_pods.iter().filter(|entry| !known().any(|own| entry.workload.names(own)));
    notes.extend(unknown.map(|entry| format!("`deletePods` names {}, which is no workload.", entry.workload.0)));
    notes
}

/// What `sandbox-image.sh` makes of the runtime's `own`, where kubeadm asks for `new`.
fn next_sandbox_image(own: &str, new: &str) -> Option<String> {
    let number = |image: &str| tag(image).split('.').map(|part| part.parse().ok()).collect::<Option<Vec<u64>>>();
    let moved = in_open_registry(own);
    let next = if number(own)? < number(new)? { new } else { &moved };
    (with_tag(&moved, tag(new)) == new && next != own).then(|| next.to_owned())
}

/// The patch that etcd is to move to first, as far as that is known.
pub fn first_etcd(case: &Case<'_>) -> Option<Version> {
    let patches =
        case.inventory.etcd_patches_before(case.plan.version).filter(|_| case.execution.moves_etcd_first())?;
    match &case.inventory.etcd_image {
        ImageSearch::Found(image) => Version::of_image(image),
        _ => Some(patches.first),
    }
}

fn etcd(case: &Case<'_>) -> Option<String> {
    let (inventory, first) = (case.inventory, first_etcd(case)?);
    let more = if matches!(inventory.etcd_image, ImageSearch::Found(_)) { "" } else { " or later" };
    let (from, to) = (inventory.oldest_etcd()?, inventory.etcd_of(case.plan.version));
    Some(format!(
        "etcd first moves from {from} to {first}{more}, member by member: {from} is too old to go on to {}.",
        to.series()
    ))
}

fn early_etcd(case: &Case<'_>) -> Option<String> {
    let early = Version::of_image(case.inventory.early_etcd.as_ref()?)?;
    let next = early.next_minor().series();
    Some(format!(
        "etcd gets {early} in place of kubeadm's patch, which is too old to go on to {next} at the next stop."
    ))
}

fn of_advance(case: &Case<'_>) -> impl Iterator<Item = String> {
    let (config, from, to) = (&case.inventory.config, case.execution.from, case.plan.version);
    let has_taint = case.inventory.state.nodes.values().any(|node| node.has_spare_master_taint());
    let notes = [
        (config.names_frozen_registry(), format!("Images come from {REGISTRY} from here on, since {FROZEN_REGISTRY} gets no new ones.")),
        (to.gains(from, Trait::NoMasterTaint) && has_taint, format!("The control planes lose the taint {MASTER_TAINT}, as with kubeadm.")),
        (to.gains(from, Trait::SuperAdmin), "admin.conf moves to the group kubeadm:cluster-admins, and the first control plane gets a super-admin.conf.".to_owned()),
        (ignores_cgroup_v1(config, to), "kubeadm's SystemVerification is ignored, since kubelet-config has `failCgroupV1: false`.".to_owned()),
    ];
    notes.into_iter().filter(|(holds, _)| *holds).map(|(_, note)| note)
}
