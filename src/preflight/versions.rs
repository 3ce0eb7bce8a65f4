//! The version rules. kubeadm itself permits patch downgrades, and never compares a joining
//! kubelet with the API servers.

use super::case::Case;
use crate::model::output::{CLUSTER, Finding, Id, words};
use crate::model::upgrade::minors::{NEWEST, OLDEST};
use crate::model::upgrade::{Strategy, Version};
use crate::plan::{Plan, Selection};
use crate::planner::{self, Standing, Target};

/// The rules that need no more than two versions.
pub fn jump(from: Version, to: Version) -> Option<Finding> {
    if to < from {
        return Some(downgrade(CLUSTER, "the cluster", from, to));
    }
    (to.minors_above(from) > 1).then(|| {
        let message = format!("{from} to {to} skips a minor version");
        Finding::new(Id::VersionSkip, CLUSTER, message, skip_hint(from, to))
    })
}

/// A rollback has rules of its own.
pub fn may_jump(plan: &Plan, from: Version) -> bool {
    plan.rollback.is_some() || jump(from, plan.version).is_none()
}

fn skip_hint(from: Version, to: Version) -> String {
    let next = from.next_minor();
    let stepwise = format!("`version` to {}, and go on from there one minor at a time.", next.series());
    match next < OLDEST {
        true => too_old_hint("the cluster"),
        false if to.major == from.major => {
            format!("Add `via: auto` to the plan, in place of any list. Or set {stepwise}")
        }
        false => format!("Set {stepwise}"),
    }
}

pub(super) fn too_old_hint(what: &str) -> String {
    let start = Version::new(OLDEST.major, OLDEST.minor - 1, 0).series();
    format!("Take {what} to {start} with kubeadm first, one minor at a time: kupgrade starts there.")
}

/// A target that is newer than kupgrade is tried all the same.
pub fn unknown(to: Version) -> Option<Finding> {
    let message =
        format!("this kupgrade knows Kubernetes up to {}, so {} is treated like that", NEWEST.series(), to.series());
    let hint = "Read its release notes for removed APIs and flags, or use a later kupgrade.";
    (to.minors_above(NEWEST) > 0).then(|| Finding::new(Id::VersionUnknown, CLUSTER, message, hint))
}

fn downgrade(object: &str, what: &str, from: Version, to: Version) -> Finding {
    let hint = format!(
        "Set `version` to {from} or later. `kupgrade rollback` and `kupgrade restore` take the latest run back."
    );
    Finding::new(Id::VersionDowngrade, object, format!("{what} runs {from}, so {to} is a downgrade"), hint)
}

pub(super) fn check(case: &Case<'_>) -> Vec<Finding> {
    let (state, to) = (&case.inventory.state, case.plan.version);
    if case.plan.rollback.is_some() {
        return Vec::new();
    }
    if let Some(mut refusal) = jump(case.inventory.starting_version(), to) {
        if refusal.id == Id::VersionSkip && case.plan.picks_stops && case.plan.stops.len() > 1 {
            refusal.hint =
                "Every control plane takes each minor: list them all, and leave none out with --limit or --skip."
                    .to_owned();
        }
        return vec![refusal];
    }
    let servers = state.api_servers().map(|(name, version)| (name, "API server", version));
    let kubelets = case.upcoming().filter_map(|(_, node)| Some((node.name.as_str(), "kubelet", node.kubelet?)));
    let ahead = servers.chain(kubelets).filter(|(_, _, version)| *version > to);
    let mut findings: Vec<Finding> =
        ahead.map(|(name, part, version)| downgrade(name, &format!("{name}'s {part}"), version, to)).collect();
    findings.extend(lagging_kubelets(case));
    findings.extend(servers_left_behind(case));
    findings.extend(unknown(to));
    findings
}

fn lagging_kubelets<'a>(case: &'a Case<'_>) -> impl Iterator<Item = Finding> + 'a {
    let to = case.plan.version;
    let (moves, lag, from) = (case.moves_a_control_plane(), to.kubelet_lag(), case.inventory.starting_version());
    let stays = move |name: &String| moves && !case.plan.selection.dead.contains(name);
    case.inventory.state.nodes.values().filter(move |node| stays(&node.name)).filter_map(move |node| {
        let kubelet = node.kubelet.filter(|&kubelet| to.minors_above(kubelet) > lag)?;
        let message = format!("{}'s kubelet runs {kubelet}, more than {} behind {to}", node.name, words::count(lag as usize, "minor"));
        let hint = match case.execution.planned().find(|target| target.name == node.name) {
            _ if from < OLDEST => too_old_hint(&node.name),
            Some(target) if case.plan.picks_stops && target.standing == Standing::HeldBack => selection_hint(&case.plan.selection, target),
            None if case.plan.picks_stops => format!("Add {} to the plan.", node.name),
            _ => format!("First apply a plan that has only that node, with `version: {from}`. Or delete its Node, and leave it out of the plan."),
        };
        Some(Finding::new(Id::VersionSkew, &node.name, message, hint))
    })
}

fn servers_left_behind<'a>(case: &'a Case<'_>) -> impl Iterator<Item = Finding> + 'a {
    let to = case.plan.version;
    planner::left_behind(&case.execution.targets, case.inventory, to).filter_map(move |(behind, version)| {
        // A control plane that joins anew talks to its own API server, so it may go ahead as a canary.
        let is_canary =
            |target: &Target| target.strategy() != Strategy::InPlace && behind.standing == Standing::HeldBack;
        let passes = |target: &&Target| {
            !target.is_dead() && (!target.is_control_plane() || (to.minors_above(version) > 0 && !is_canary(target)))
        };
        let (name, passing): (_, Vec<&String>) =
            (&behind.name, case.execution.due().filter(passes).map(|target| &target.name).collect());
        let message = format!("{} would run {to} while {name}'s API server stays at {version}", words::some(&passing));
        let hint = if behind.standing == Standing::HeldBack {
            selection_hint(&case.plan.selection, behind)
        } else {
            format!("Add {name} to `controlPlane`.")
        };
        (!passing.is_empty()).then(|| Finding::new(Id::VersionSkew, name, message, hint))
    })
}

/// The change of flags after which a node is no longer held back.
pub(super) fn selection_hint(selection: &Selection, node: &Target) -> String {
    let is_its = |name: &&String| **name == node.name || Some(name.as_str()) == node.pool();
    let skips = selection.skip.iter().filter(is_its).map(|name| format!("Take {name} out of --skip."));
    let is_beyond_limit = !selection.limit.is_empty() && !selection.limit.iter().any(|name| is_its(&name));
    skips.chain(is_beyond_limit.then(|| format!("Add {} to --limit.", node.name))).collect::<Vec<_>>().join(" ")
}
