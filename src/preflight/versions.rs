//! The version rules. kubeadm itself permits patch downgrades, and never compares a joining
//! kubelet with the API servers.

use super::case::Case;
use crate::model::output::{CLUSTER, Finding, Id, words};
use crate::model::upgrade::{Strategy, Version};
use crate::plan::{OLDEST, Selection};
use crate::planner::{self, Standing, Target};

/// How many minors a kubelet may lag behind the newest API server.
const KUBELET_LAG: i128 = 3;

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

fn skip_hint(from: Version, to: Version) -> String {
    let next = Version::new(from.major, from.minor.saturating_add(1), 0);
    let (first, last) = (next.series(), Version::new(to.major, to.minor.saturating_sub(1), 0).series());
    if next < OLDEST {
        let start = Version::new(OLDEST.major, OLDEST.minor - 1, 0).series();
        return format!("Take the cluster to {start} with kubeadm first, one minor at a time: kupgrade starts there.");
    }
    let stepwise = format!("Set `version` to a release of {first}, and go on from there one minor at a time.");
    match to.minors_above(from) {
        _ if to.major != from.major => stepwise,
        2 => format!("{stepwise} Or list a release of {first} under `via`."),
        _ => format!("{stepwise} Or list a release of each minor from {first} to {last} under `via`."),
    }
}

fn downgrade(object: &str, what: &str, from: Version, to: Version) -> Finding {
    let hint = format!("Set `version` to {from} or later. Only restoring an etcd snapshot takes a cluster back.");
    Finding::new(Id::VersionDowngrade, object, format!("{what} runs {from}, so {to} is a downgrade"), hint)
}

pub(super) fn check(case: &Case<'_>) -> Vec<Finding> {
    let (state, to) = (&case.inventory.state, case.plan.version);
    if let Some(refusal) = jump(case.inventory.starting_version(), to) {
        return vec![refusal];
    }
    let servers = state.api_servers().map(|(name, version)| (name, "API server", version));
    let kubelets = case.upcoming().filter_map(|(_, node)| Some((node.name.as_str(), "kubelet", node.kubelet?)));
    let ahead = servers.chain(kubelets).filter(|(_, _, version)| *version > to);
    let mut findings: Vec<Finding> =
        ahead.map(|(name, part, version)| downgrade(name, &format!("{name}'s {part}"), version, to)).collect();
    findings.extend(lagging_kubelets(case));
    findings.extend(servers_left_behind(case));
    findings
}

fn lagging_kubelets<'a>(case: &'a Case<'_>) -> impl Iterator<Item = Finding> + 'a {
    let to = case.plan.version;
    let moves = case.moves_a_control_plane();
    let stays = move |name: &String| moves && !case.plan.selection.dead.contains(name);
    case.inventory.state.nodes.values().filter(move |node| stays(&node.name)).filter_map(move |node| {
        let kubelet = node.kubelet.filter(|&kubelet| to.minors_above(kubelet) > KUBELET_LAG)?;
        let message = format!("{}'s kubelet runs {kubelet}, more than {KUBELET_LAG} minors behind {to}", node.name);
let hint = format!("First apply a plan that has only that node, with `version: {}`. Or delete its Node, and leave it out of the plan.", case.inventory.starting_version());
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
fn selection_hint(selection: &Selection, node: &Target) -> String {
    let is_its = |name: &&String| **name == node.name || Some(name.as_str()) == node.pool();
    let skips = selection.skip.iter().filter(is_its).map(|name| format!("Take {name} out of --skip."));
    let is_beyond_limit = !selection.limit.is_empty() && !selection.limit.iter().any(|name| is_its(&name));
    skips.chain(is_beyond_limit.then(|| format!("Add {} to --limit.", node.name))).collect::<Vec<_>>().join(" ")
}
