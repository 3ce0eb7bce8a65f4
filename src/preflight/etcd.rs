//! etcd's health, its data and its own version rules.

use super::case::Case;
use super::{nodes, versions};
use crate::model::host::{Facts, ImageSearch};
use crate::model::k8s::{Member, Members};
use crate::model::output::{CLUSTER, Finding, Id};
use crate::model::upgrade::{Strategy, Trait, Version};
use crate::planner::Target;

pub fn check(case: &Case<'_>) -> Vec<Finding> {
    let mut findings: Vec<Finding> = colocated(case).chain(stale_pin(case)).collect();
    match case.inventory.etcd.as_ref().filter(|_| case.moves_a_control_plane()) {
        None => {}
        Some(Err(reason)) => findings.push(Finding::new(
            Id::EtcdQuorum,
            CLUSTER,
            format!("etcd does not list its members: {reason}"),
            "Fix etcd first.",
        )),
        Some(Ok(members)) => {
            findings.extend(members.0.iter().filter_map(|member| membership(case, member)));
            findings.extend(two_voters(case, members));
            findings.extend(too_old(case, members));
        }
    }
    findings
}

fn colocated<'a>(case: &'a Case<'_>) -> impl Iterator<Item = Finding> + 'a {
    let is_foreign = |target: &Target, facts: &Facts| match facts.has_etcd_manifest {
        true => !target.is_control_plane() || !case.inventory.config.has_local_etcd(),
        false => facts.has_etcd_data,
    };
    case.upcoming_machines()
        .filter(move |(target, machine)| target.strategy() != Strategy::InPlace && is_foreign(target, &machine.facts))
        .map(|(target, machine)| {
            let message = format!(
                "kubeadm reset would erase the data of an etcd on {} that kubeadm does not manage",
                target.name
            );
            let files = if machine.facts.has_etcd_manifest {
                "its static pod's manifest and /var/lib/etcd"
            } else {
                "/var/lib/etcd"
            };
            let hint = format!("{} Or, if that etcd is a leftover, remove {files}.", nodes::in_place_hint(target));
            Finding::new(Id::ColocatedEtcd, &target.name, message, hint)
        })
}

fn membership(case: &Case<'_>, member: &Member) -> Option<Finding> {
    let listens_at = |name: &str| {
        let remembered = case.progress.saved(name).and_then(|saved| saved.control_plane.as_ref());
        let listens = remembered.or_else(|| case.inventory.machine(name)?.facts.control_plane.as_ref());
        listens.is_some_and(|listens| member.peer_hosts().any(|host| host == listens.etcd_host()))
    };
    let mut in_hand = case
        .progress
        .unsettled()
        .flat_map(|(name, upgrade)| [Some(name), upgrade.new_machine().map(|new| &new.name)])
        .flatten();
    if in_hand.any(|name| listens_at(name)) {
        return None;
    }
    let mut nodes = case.inventory.state.control_planes();
    let node = nodes.find(|node| {
        listens_at(&node.name) || member.peer_hosts().any(|host| node.has_address(host)) || node.name == member.name
    });
    let label = member.label();
    let removal = format!("`etcdctl member remove {:x}`", member.id);
    match (node, member.weakness()) {
        (Some(node), _) if case.is_excused(&node.name) => None,
        (None, _) => Some(Finding::new(
            Id::EtcdQuorum,
            &label,
            format!("etcd member {label} belongs to no control plane"),
            format!("If its machine is gone for good, run {removal}."),
        )),
        (Some(node), Some(weakness)) => {
            let fix = if member.learner {
                format!("Run `etcdctl member promote {:x}`", member.id)
            } else {
                "Fix it".to_owned()
            };
            let hint = format!(
                "{fix} first, or pass `--dead {}` if its machine is off for good: with another member out, etcd could lose its quorum.",
                node.name
            );
            Some(Finding::new(Id::EtcdQuorum, &node.name, weakness, hint))
        }
        (Some(_), None) => None,
    }
}

fn two_voters(case: &Case<'_>, members: &Members) -> Option<Finding> {
    let one_is_out = case.execution.tasks().any(|task| task.resumed && task.target.is_control_plane());
    let message = "etcd has two voters, so the loss of either stops the cluster";
    (members.voters().count() == 2 && !one_is_out)
        .then(|| Finding::new(Id::TwoVoters, CLUSTER, message, "Add a third control plane."))
}

/// Where the run cannot move it first.
fn too_old(case: &Case<'_>, members: &Members) -> Option<Finding> {
    let (inventory, kubernetes) = (case.inventory, case.plan.version);
    let start = inventory.starting_version();
    if start == kubernetes || versions::jump(start, kubernetes).is_some() {
        return None;
    }
    let (from, to) = (inventory.oldest_etcd()?, inventory.etcd_of(kubernetes));
    let finding = |needs: &str, hint: String| {
        let message = format!("Kubernetes {kubernetes} brings etcd {to}, which {needs}, and {from} is running");
        Finding::new(Id::EtcdVersion, CLUSTER, message, hint)
    };
    if to.minors_above(from) > 1 {
        let hint = format!(
            "Move etcd to {} first, with `etcd.local.imageTag` and `kubeadm upgrade node`.",
            from.next_minor().series()
        );
        return Some(finding("moves one minor at a time", hint));
    }
    let patches = inventory.etcd_patches_before(kubernetes)?;
    let needs = format!("needs {} or later before it", patches.first);
    let is_in_hand =
        |member: &Member| case.is_excused(&member.name) || member.version.is_none_or(|own| own >= patches.first);
    if inventory.etcd_image == ImageSearch::Absent {
        let hint = format!(
            "Put etcd's image {} in the nodes' registry, for kupgrade to move to first.",
            patches.tags().next()?
        );
        return Some(finding(&needs, hint));
    }
    let hint = "List every control plane, and leave none out with --limit or --skip: kupgrade then moves etcd first.";
    (!case.execution.moves_etcd_first() && !members.0.iter().all(is_in_hand)).then(|| finding(&needs, hint.to_owned()))
}

/// `etcd.local.imageTag` outlives every upgrade.
fn stale_pin(case: &Case<'_>) -> Option<Finding> {
    let (config, to) = (&case.inventory.config, case.plan.version);
    let pinned = config.pinned_etcd().filter(|pinned| case.moves_a_control_plane() && *pinned < to.first_etcd())?;
    let fails = to.has(Trait::NeedsEtcd36) && pinned < Version::new(3, 6, 0);
    let result = if fails { "does not start with the flags of that kubeadm" } else { "stays behind" };
    let message = format!(
        "etcd.local.imageTag pins etcd to {pinned}, which {result}: Kubernetes {} has {} or later",
        to.series(),
        to.first_etcd()
    );
    let hint = "Take `imageTag` out of the kubeadm-config ConfigMap.";
    Some(Finding::new(Id::PinnedImage, "kube-system/etcd", message, hint).uncertain_if(!fails))
}
