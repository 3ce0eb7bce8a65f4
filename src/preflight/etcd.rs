//! etcd's health, its data and its own version rules.

use super::case::Case;
use super::{nodes, versions};
use crate::model::host::Facts;
use crate::model::k8s::{Member, Members};
use crate::model::output::{CLUSTER, Finding, Id};
use crate::model::upgrade::{Inventory, Strategy, Version};
use crate::planner::Target;

/// What every member must run before the next minor. Earlier patches can bring removed members
/// back, or turn voters into learners, and changing the membership provokes it.
const FLOORS: &[Version] = &[Version::new(3, 5, 26), Version::new(3, 6, 11)];

const SHIPPED: &[(Version, Version)] =
    &[(Version::new(1, 34, 0), Version::new(3, 6, 4)), (Version::new(1, 37, 0), Version::new(3, 7, 0))];

pub fn check(case: &Case<'_>) -> Vec<Finding> {
    let mut findings: Vec<Finding> = colocated(case).collect();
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

/// The etcd that comes with a release: by the cluster's own choice, the target kubeadm's word or,
/// where no machine could be asked, the first that the minor shipped with.
pub fn brought_by(inventory: &Inventory, kubernetes: Version) -> Option<Version> {
    let shipped = SHIPPED.iter().rfind(|(since, _)| kubernetes >= *since).map(|(_, etcd)| *etcd);
    let named = || inventory.hosts.values().flatten().find_map(|machine| machine.supply.etcd);
    inventory.config.pinned_etcd().or_else(named).or(shipped)
}

fn too_old(case: &Case<'_>, members: &Members) -> Option<Finding> {
    let start = case.inventory.starting_version();
    if start == case.plan.version || versions::jump(start, case.plan.version).is_some() {
        return None;
    }
    let to = brought_by(case.inventory, case.plan.version)?;
    let from = members.0.iter().filter_map(|member| member.version).min()?;
    let floor = FLOORS.iter().copied().find(|floor| floor.minors_above(from) == 0).unwrap_or(from);
    let needs = match to.minors_above(from) {
        1 if from < floor => format!("needs {floor} or later before it"),
        2.. => "moves one minor at a time".to_owned(),
        _ => return None,
    };
    let message = format!("Kubernetes {} brings etcd {to}, which {needs}, and {from} is running", case.plan.version);
    let hint = "Move etcd on first, with a later patch of the present Kubernetes minor or with `etcd.local.imageTag`: otherwise removed members can come back.";
    Some(Finding::new(Id::EtcdVersion, CLUSTER, message, hint))
}
