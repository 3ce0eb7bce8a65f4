//! Whether each machine is fit for the target: its certificates, its disk, its kernel and its runtime.

use jiff::{SignedDuration, Timestamp};

use super::case::Case;
use super::nodes;
use crate::model::k8s::node_deletion::is_known_finalizer;
use crate::model::output::{CLUSTER, Finding, Id};
use crate::model::upgrade::minors::NO_CONTAINERD_1;
use crate::model::upgrade::{Machine, Strategy, Trait, Version};
use crate::planner::Target;

/// A certificate that expires within this would do so in the middle of the run.
const MARGIN: SignedDuration = SignedDuration::from_hours(1);
/// Packages and their unpacked copies; and on a control plane, its images and a snapshot.
const WORKER_MEGABYTES: u64 = 700;
const CONTROL_PLANE_MEGABYTES: u64 = 1500;

pub fn check(case: &Case<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    let own_expiry = case.inventory.config.own_expiry.filter(|_| !case.execution.phases.is_empty());
    if let Some(expiry_note) = own_expiry.and_then(|expiry| expiry_note(case, expiry, MARGIN)) {
        let message = format!("the certificate in kupgrade's own kubeconfig {expiry_note}");
        findings.push(Finding::new(Id::CertificateExpired, CLUSTER, message, "Get a new one first."));
    }
    for (target, machine) in case.upcoming_machines() {
        findings.extend(certificates(case, target, machine));
        findings.extend(prerequisites(case, target, machine));
    }
    // What the run has staged takes the room that it was checked for.
    for target in case.execution.staged().filter(|target| !case.progress.has_staged(&target.name, case.plan.version)) {
        findings.extend(case.inventory.machine(&target.name).and_then(|machine| disk(target, machine)));
    }
    findings
}

fn expiry_note(case: &Case<'_>, expiry: Timestamp, margin: SignedDuration) -> Option<String> {
    let left = expiry.duration_since(case.inventory.now);
    (left < margin).then(|| format!("{} {expiry:.0}", if left.is_negative() { "expired at" } else { "expires at" }))
}

fn certificates(case: &Case<'_>, target: &Target, machine: &Machine) -> Option<Finding> {
    // A kubelet renews a rotating certificate by itself, however short its life.
    let margin = |file: &str| if file.contains("kubelet-client-current") { SignedDuration::ZERO } else { MARGIN };
    let (mut hints, expiring): (Vec<&str>, Vec<String>) = machine
        .facts
        .expiries
        .iter()
        .filter_map(|(file, expiry)| {
            Some((renewal_hint(file), format!("{file} {}", expiry_note(case, *expiry, margin(file))?)))
        })
        .unzip();
    hints.sort();
    hints.dedup();
    let message = format!("{} has a certificate that will not last the run", target.name);
    (!expiring.is_empty())
        .then(|| Finding::new(Id::CertificateExpired, &target.name, message, hints.join(" ")).with_details(expiring))
}

pub(super) fn renewal_hint(file: &str) -> &'static str {
    match file.ends_with("ca.crt") {
        true => "Rotate the CA: see \"Manual Rotation of CA Certificates\" in Kubernetes' documentation.",
        false => "Run `kupgrade renew PLAN`.",
    }
}

fn disk(target: &Target, machine: &Machine) -> Option<Finding> {
    let needed = if target.is_control_plane() {
        CONTROL_PLANE_MEGABYTES + machine.facts.etcd_megabytes
    } else {
        WORKER_MEGABYTES
    };
    let short = || machine.facts.free_megabytes.iter().filter(|(_, free)| **free < needed);
    let (path, free) = short().min_by_key(|(_, free)| **free)?;
    let message = format!("{} has {free} MB free in {path}, and the upgrade may take {needed} MB", target.name);
    let hint = format!(
        "Free some space, until there are {needed} MB in {}. The backups of earlier upgrades in /etc/kubernetes/tmp, and snapshots in /var/lib/kupgrade, are never pruned.",
        short().map(|(path, _)| path.as_str()).collect::<Vec<_>>().join(" and in ")
    );
    Some(Finding::new(Id::LowDisk, &target.name, message, hint))
}

fn prerequisites(case: &Case<'_>, target: &Target, machine: &Machine) -> Vec<Finding> {
    let (name, to) = (&target.name, case.plan.version);
    let Some(node) = case.inventory.state.nodes.get(name) else { return Vec::new() };
    let stays = target.strategy() != Strategy::NewMachine && !target.plan.keeps_kubelet();
    let containerd = node.runtime.strip_prefix("containerd://").and_then(Version::reported);
    let too_old = |oldest: Version| containerd.is_some_and(|own| own < oldest);
    let finalizers: Vec<&str> =
        node.finalizers.iter().map(String::as_str).filter(|own| !is_known_finalizer(own)).collect();
    let needs = [
        (
            stays && to.has(Trait::RefusesCgroupV1) && machine.facts.cgroup_v1 && !case.inventory.config.tolerates_cgroup_v1(),
            format!("{name} uses cgroup v1, on which a kubelet of {to} does not start"),
            "Boot it with cgroup v2; allow this if the `maintain` hook sees to that. Or add `failCgroupV1: false` to the kubelet-config ConfigMap.".to_owned(),
        ),
        (
            stays && to.has(Trait::OnlyCriV1) && too_old(Version::new(1, 6, 0)),
            format!("{name} runs {}, which lacks the CRI v1 that a kubelet of {to} needs", node.runtime),
            "Move it to containerd 1.6 or later; allow this if the `maintain` hook sees to that.".to_owned(),
        ),
        (
            stays && to >= NO_CONTAINERD_1 && too_old(Version::new(2, 0, 0)),
            format!("{name} runs {}, which is too old for {to}", node.runtime),
            "Move it to containerd 2; allow this if the `maintain` hook sees to that.".to_owned(),
        ),
        (
            target.strategy() != Strategy::InPlace && !finalizers.is_empty(),
            format!("the finalizer {} would hold the Node {name} when it is deleted", finalizers.join(", ")),
            format!("{} Or remove the finalizer, unless its controller is sure to.", nodes::in_place_hint(target)),
        ),
    ];
    let unmet = needs.into_iter().filter(|(is_unmet, ..)| *is_unmet);
    unmet.map(|(_, message, hint)| Finding::new(Id::NodePrerequisite, name, message, hint)).collect()
}
