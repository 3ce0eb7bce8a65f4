//! Whether there is room for a rehearsal, and what its results come to.

use std::collections::{BTreeMap, BTreeSet};

use super::case::Case;
use crate::model::host::rehearsal::{Rehearsed, Unreadable, disk_to_rehearse};
use crate::model::output::{CLUSTER, Finding, Id, words};
use crate::model::upgrade::{ClusterStep, Version};

/// With any of these there is nothing to try, or nowhere to try it.
pub const PREVENTING: [Id; 9] = [
    Id::VersionDowngrade,
    Id::VersionSkip,
    Id::UnknownNode,
    Id::WrongRole,
    Id::HostUnreachable,
    Id::HostMismatch,
    Id::Permission,
    Id::PackageUnavailable,
    Id::CannotRehearse,
];

/// What one control plane's rehearsal has come to.
pub struct Tried {
    pub node: String,
    pub rehearsed: Rehearsed,
    pub not_tried: Vec<String>,
    pub vanished: Vec<Vanished>,
}

/// A resource that the running API server serves, and that the copy's does not.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Vanished {
    pub api: String,
    pub resource: String,
    /// Whether it has objects that no other version serves.
    pub strands_objects: bool,
}

pub(super) fn check_room(case: &Case<'_>) -> Vec<Finding> {
    let rehearses = case.execution.has_step(ClusterStep::Rehearse) && case.inventory.config.has_local_etcd();
    let mut findings = Vec::new();
    for (target, machine) in case.upcoming_machines().filter(|(target, _)| rehearses && target.is_control_plane()) {
        let (name, facts) = (&target.name, &machine.facts);
        let memory = facts.memory.map(|memory| ("of memory available", memory.available, memory.to_rehearse()));
        let free = ["/var/lib/kupgrade", "/var/lib"].into_iter().find_map(|path| facts.free_megabytes.get(path));
        let disk = free.map(|free| ("free in /var/lib", *free, disk_to_rehearse(facts, *free)));
        let short = memory.into_iter().chain(disk).filter(|(_, has, needs)| has < needs).map(|(what, has, needs)| {
            format!("{name} has {has} MB {what}, and a copy of its control plane needs {needs} MB")
        });
        let full = (!case.inventory.state.has_room_for_a_pod(name))
            .then(|| format!("{name} runs as many pods as it may, and its kubelet would evict one for the copy's"));
        let hint = "Make room there, or upgrade without a rehearsal.";
        findings.extend(short.chain(full).map(|message| Finding::new(Id::CannotRehearse, name, message, hint)));
    }
    findings
}

pub fn could_not(node: &str, reason: String, details: Vec<String>) -> Finding {
    let message = format!("{node} could not be rehearsed: {reason}");
    Finding::new(Id::CannotRehearse, node, message, "Fix the cause, or upgrade without a rehearsal.")
        .with_details(details)
}

pub fn does_not_start(to: Version, component: &str, nodes: &[String], error: &str) -> Finding {
    let message = format!("{component} does not start at {to} on {}: {error}", words::some(nodes));
    let object = if let [only] = nodes { only } else { CLUSTER };
    Finding::new(Id::DoesNotStart, object, message, "Correct that setting there, and rehearse again.")
}

pub fn not_tried(what: &str) -> Finding {
    Finding::new(Id::NotRehearsed, CLUSTER, format!("not tried: {what}"), "Check that in another way, if it matters.")
}

/// What several control planes have found alike is said once.
pub fn findings(to: Version, all: &[Tried]) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut left_out: BTreeSet<String> = all.iter().flat_map(|tried| tried.not_tried.clone()).collect();
    let mut unreadable = BTreeMap::<&Unreadable, Vec<&String>>::new();
    for Tried { node, rehearsed, .. } in all {
        let failures = rehearsed.failures.iter();
        findings.extend(
            failures.map(|(component, error)| does_not_start(to, component, std::slice::from_ref(node), error)),
        );
        if rehearsed.served.is_empty() && !rehearsed.failures.is_empty() {
            left_out.insert(format!("the rest of {node}'s control plane, and the stored objects there"));
        }
        left_out.extend(rehearsed.aggregated.iter().map(|api| format!("{api}, which is an aggregated API")));
        for own in &rehearsed.unreadable {
            if own.error.contains("conversion webhook") {
                left_out.insert(format!("{}, which need a conversion webhook", own.resource));
            } else {
                unreadable.entry(own).or_default().push(node);
            }
        }
    }
    for (Unreadable { resource, object, error }, nodes) in unreadable {
        let what = object.as_ref().map_or(format!("list {resource}"), |object| format!("read {object} of {resource}"));
        let message = format!("the API server of {to} on {} cannot {what}: {error}", words::some(nodes));
        let hint = "If a key is missing, put it back in the encryption configuration. Otherwise, save the object again with `kubectl replace`, or delete it.";
        findings.push(Finding::new(Id::UnreadableObject, object.as_ref().unwrap_or(resource), message, hint));
    }
    findings.extend(vanished(to, all.iter().flat_map(|tried| &tried.vanished).collect()));
    findings.extend(left_out.iter().map(|what| not_tried(what)));
    findings
}

fn vanished(to: Version, all: BTreeSet<&Vanished>) -> Vec<Finding> {
    let finding = |Vanished { api, resource, strands_objects }: &Vanished| {
        let (object, message) = (format!("{api}/{resource}"), format!("{to} no longer serves {resource} in {api}"));
        match strands_objects {
            true => Finding::new(
                Id::UnreadableObject,
                &object,
                message + ", or in any other version, and some are stored",
                "Delete them first.",
            ),
            false => {
                Finding::new(Id::RemovedApi, &object, message, "Move whatever uses it to a later version.").uncertain()
            }
        }
    };
    all.into_iter().map(finding).collect()
}
