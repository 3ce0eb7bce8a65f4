//! Whether a backup is whole, and the machines can take it.

use std::collections::BTreeSet;
use std::path::Path;

use jiff::Timestamp;

use super::hosts;
use crate::model::host::backup::BackupFiles;
use crate::model::host::drift::pod;
use crate::model::host::{Facts, MachineId};
use crate::model::k8s::{ClusterConfig, ETCD, Member, Role};
use crate::model::output::{CLUSTER, Finding, Id, words};
use crate::model::upgrade::past_run::run_began;
use crate::model::upgrade::{KnownRun, Machine, Progress, Trait};
use crate::plan::{NodeEntry, Plan};
use crate::planner::Target;
use crate::planner::restore::owed_hooks;

pub fn refusal(message: impl Into<String>, hint: impl Into<String>) -> Finding {
    Finding::new(Id::CannotRestore, CLUSTER, message, hint)
}

/// `copies` are those on control planes. One of them is used only where `backupDir` has none.
pub fn check_backup(
    directory: &Path,
    files: &BackupFiles,
    copies: &[(String, Result<u64, String>)],
) -> Result<u64, Vec<Finding>> {
    let (file, whole) =
        (directory.join("etcd.db"), copies.iter().find_map(|(node, copy)| Some((node, copy.as_ref().ok()?))));
    let damaged = |(path, reason): &(String, String)| {
        refusal(
            format!("{path} is damaged: {reason}"),
            "Put a whole copy there. If you move it away, the machine's present files are used.",
        )
    };
    let mut findings: Vec<Finding> = files.damaged.iter().map(damaged).collect();
    let megabytes = match (&files.snapshot, whole) {
        (Some(Ok(megabytes)), _) | (None, Some((_, megabytes))) => *megabytes,
        (Some(Err(reason)), whole) => {
            let hint = whole.map_or("Put a whole copy there.".to_owned(), |(node, _)| {
                format!("Move it away, and the copy on {node} is used: that one is whole.")
            });
            findings.push(refusal(format!("the snapshot {} is damaged: {reason}", file.display()), hint));
            0
        }
        (None, None) => {
            let others = match copies {
                [] => "no control plane has a copy".to_owned(),
                _ => format!("the copy on {} is damaged", words::some(copies.iter().map(|(node, _)| node))),
            };
            let hint = "Copy the run's directory there from the machine that ran it, or set `backupDir` as it was.";
            findings.push(refusal(format!("there is no snapshot {}, and {others}", file.display()), hint));
            0
        }
    };
    if findings.is_empty() { Ok(megabytes) } else { Err(findings) }
}

/// How the machine differs from the node. One that has been reset has no certificate to show.
pub fn mismatch(node: &Target, facts: &Facts, config: &ClusterConfig, saved: Option<&MachineId>) -> Option<String> {
    match facts.node_name {
        Some(_) => facts.mismatch(&node.name, config, None),
        None => facts.machine.mismatch(saved?),
    }
}

/// `has_files` says whether the backup has that machine's.
pub fn check_machine(node: &Target, machine: &Machine, has_files: bool, megabytes: u64) -> Vec<Finding> {
    let (name, facts) = (&node.name, &machine.facts);
    let mut findings: Vec<Finding> =
        machine.supply.missing.iter().map(|reason| hosts::unavailable(name, reason)).collect();
    if facts.node_name.is_none() && !has_files {
        let message = format!("{name} has been reset, and the backup has none of its files");
        let hint = format!("Pass `--dead {name}`, and join it with `kubeadm join` afterwards.");
        findings.push(Finding::new(Id::CannotRestore, name, message, hint));
    }
    // The upload, the restored data, and a copy of the present data and its log if those are on another disk.
    let needed = 2 * megabytes + megabytes.max(facts.etcd_megabytes) + 1024;
    if let Some(free) = facts.free_megabytes.get("/var/lib").filter(|free| node.is_control_plane() && **free < needed) {
        let message = format!("{name} has {free} MB free in /var/lib, and the restore may take {needed} MB");
        findings.push(Finding::new(Id::LowDisk, name, message, "Free some space there."));
    }
    findings
}

/// One that `--dead` names must not serve the discarded data, or run pods that the cluster has lost sight of.
pub fn check_dead(node: &Target, facts: &Facts) -> Option<Finding> {
    let (name, is_joined) = (&node.name, facts.node_name.as_ref() == Some(&node.name));
    let (what, hint) = match node.is_control_plane() {
        true => ("its control plane's manifests", "Turn it off, or take it out of --dead."),
        false => ("its kubelet's credentials", "Turn it off, or pass --skip for it instead."),
    };
    (is_joined && !(node.is_control_plane() && facts.manifests.is_empty()))
        .then(|| Finding::new(Id::CannotRestore, name, format!("{name} is not dead: it answers, and has {what}"), hint))
}

/// A member that is not stopped would go on serving what the restore discards.
pub fn check_members(members: &[Member], machines: &[Target], facts: &[&Facts]) -> Vec<Finding> {
    let is_known = |member: &&Member| {
        let listens = |own: &&Facts| {
            own.control_plane.as_ref().is_some_and(|own| member.peer_hosts().any(|host| host == own.etcd_host()))
        };
        member.name.is_empty() || machines.iter().any(|node| node.name == member.name) || facts.iter().any(listens)
    };
    let unknown: BTreeSet<&String> = members.iter().filter(|own| !is_known(own)).map(|member| &member.name).collect();
    let finding = |name: &String| {
        let message = format!("etcd has the member {name}, and the plan has no such control plane");
        refusal(message, format!("Add {name} to `controlPlane`: a restore stops every one."))
    };
    unknown.into_iter().map(finding).collect()
}

/// Where nothing lists the control planes. A manifest names the members of the day on which its node joined.
pub fn doubts(plan: &Plan, machines: &[Target], facts: &[&Facts]) -> Vec<Finding> {
    if plan.members.iter().any(|entry| matches!(entry, NodeEntry::Selected { role: Role::ControlPlane, .. })) {
        let message = "with the API and etcd down, nothing tells which control planes the plan's selector means";
        return vec![refusal(message, "Name them in its place: a restore stops every one.")];
    }
    let lists = facts.iter().filter_map(|own| pod::flag(own.manifests.get(ETCD)?, "--initial-cluster"));
    let member = |(name, url): (&str, &str)| Member {
        name: name.to_owned(),
        peer_urls: vec![url.to_owned()],
        ..Member::default()
    };
    let members: Vec<Member> =
        lists.flat_map(|list| list.split(',')).filter_map(|own| own.split_once('=')).map(member).collect();
    check_members(&members, machines, facts).into_iter().map(Finding::uncertain).collect()
}

/// What is discarded, and what is not.
pub fn notes(plan: &Plan, known: &KnownRun, now: Timestamp, machines: &[Target], progress: &Progress) -> Vec<String> {
    let (hop, taken) = (&known.run.hop, known.info.as_ref().map(|info| info.taken));
    let age = taken.or_else(|| run_began(&hop.run)).map(|taken| {
        format!(" is {} old: it is from {taken:.0}", words::span(now.duration_since(taken).unsigned_abs()))
    });
    let mut notes = vec![
        format!("The snapshot of run {}{}.", hop.run, age.unwrap_or_default()),
        "Every write to the cluster since then is discarded: each object returns to what it was, and later ones vanish. The data in volumes stays as it is.".to_owned(),
        format!("The API is down until `start`. Each kubelet restarts, at {} or older, and no node is drained.", hop.from),
        "Pods that have started since are replaced by the snapshot's, so their Services are down until those are ready.".to_owned(),
        "etcd's present data, and each file that is replaced, is set aside in /var/lib/kupgrade/snapshots on its machine.".to_owned(),
    ];
    if hop.to.gains(hop.from, Trait::SuperAdmin) {
        notes.push(format!("admin.conf goes back too: a copy of today's has no rights in {}.", hop.from.series()));
    }
    for node in machines.iter().filter(|node| node.is_included() && !node.is_dead()) {
        let owed = owed_hooks(progress, node).into_iter().filter(|moment| plan.has_hook(*moment, node.pool()));
        notes.extend(owed.map(|moment| format!("{} gets the {moment} hook that the run owes it.", node.name)));
    }
    let names = |is_wanted: fn(&&Target) -> bool| {
        Some(machines.iter().filter(is_wanted).map(|node| &node.name).collect::<Vec<_>>())
            .filter(|names| !names.is_empty())
    };
    notes.extend(
        names(|node| node.is_dead())
            .map(|dead| format!("The restored cluster goes without {}, whose Node is deleted.", words::some(dead))),
    );
    notes.extend(
        names(|node| !node.is_included()).map(|skipped| format!("Left as they are: {}.", words::some(skipped))),
    );
    notes
}
