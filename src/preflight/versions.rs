//! The version rules. kubeadm itself permits patch downgrades, and never compares a joining
//! kubelet with the API servers.

use super::Case;
use crate::model::finding::{CLUSTER, Finding, Id};
use crate::model::version::Version;
use crate::model::words;

/// How many minors a kubelet may lag behind the newest API server.
const KUBELET_LAG: i128 = 3;

/// The rules that need no more than two versions.
pub fn jump(from: Version, to: Version) -> Option<Finding> {
    if to < from {
        return Some(downgrade(CLUSTER, "the cluster", from, to));
    }
    (to.minors_above(from) > 1).then(|| {
        let message = format!("{from} to {to} skips a minor version");
        Finding::new(
            Id::VersionSkip,
            CLUSTER,
            message,
            format!(
                "Upgrade to {}.{} first, and on from there one minor at a time.",
                from.major,
                from.minor.saturating_add(1)
            ),
        )
    })
}

fn downgrade(object: &str, what: &str, from: Version, to: Version) -> Finding {
    let hint = format!("Name {from} or later. Only restoring an etcd snapshot takes a cluster back.");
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
    case.inventory.state.nodes.values().filter(move |_| moves).filter_map(move |node| {
        let kubelet = node.kubelet.filter(|&kubelet| to.minors_above(kubelet) > KUBELET_LAG)?;
        let message = format!("{}'s kubelet runs {kubelet}, more than {KUBELET_LAG} minors behind {to}", node.name);
        Some(Finding::new(
            Id::VersionSkew,
            &node.name,
            message,
            "Bring that node up to the cluster's present version first, or remove it.",
        ))
    })
}

fn servers_left_behind<'a>(case: &'a Case<'_>) -> impl Iterator<Item = Finding> + 'a {
    let to = case.plan.version;
    let omitted = |name: &str| case.route.targets.iter().any(|target| target.name == name && !target.planned);
    case.inventory.state.api_servers().filter(move |(name, version)| *version < to && omitted(name)).filter_map(
        move |(name, version)| {
            let passing = case.route.due().filter(|target| !target.is_control_plane() || to.minors_above(version) > 0);
            let passing: Vec<&str> = passing.map(|target| target.name.as_str()).collect();
            let message =
                format!("{} would run {to} while {name}'s API server stays at {version}", words::some(&passing));
            (!passing.is_empty())
                .then(|| Finding::new(Id::VersionSkew, name, message, format!("Add {name} to `controlPlane`.")))
        },
    )
}
