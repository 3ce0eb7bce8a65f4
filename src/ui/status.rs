//! `status` as a table.

use console::style;

use super::text::{clean, table};
use crate::model::output::{NodeState, NodeStatus, RunState, Status, words};
use crate::model::upgrade::{Hop, Version};

pub fn text(status: &Status) -> String {
    let run = status.hop.as_ref().map_or("A run".to_owned(), |Hop { run, from, to, kind, .. }| {
        let versions = if kind.keeps_versions() { format!("at {to}") } else { format!("from {from} to {to}") };
        format!("The {} {run}, {versions},", if kind.is_upgrade() { "run".to_owned() } else { kind.to_string() })
    });
    let mut text = match (status.state, &status.holder) {
        (RunState::Soaking, holder) => {
            let since = status.soaking_since.map(|since| format!(" since {since:.0}")).unwrap_or_default();
            holder.iter().fold(format!("{run} is soaking{since}"), |text, holder| format!("{text}, under {holder}"))
        }
        (_, Some(holder)) => format!("{run} is under way: {holder}"),
        (RunState::Unfinished, _) => format!("{run} is unfinished, and nothing is known to be running it"),
        (RunState::Finished, _) => format!("{run} has finished"),
        (RunState::Aborted, _) => format!("{run} was aborted"),
        _ => "No run is under way, or unfinished".to_owned(),
    };
    text.extend(status.step.map(|step| format!("; the cluster is at `{step}`")));
    text.extend(status.error.as_ref().map(|error| format!(", which failed: {error}")));
    let head = ["NODE", "ROLE", "KUBELET", "API SERVER", "CONDITION", "UPGRADE"];
    format!("{}\n\n{}\n", style(clean(&text)).bold(), table("", head, status.nodes.iter().map(row)))
}

/// Why the last line must not say that all is well.
pub fn concerns(status: &Status) -> Vec<String> {
    let failed: Vec<&str> = status.nodes.iter().filter(|node| node.error.is_some()).map(|node| &*node.node).collect();
    let kind = status.hop.as_ref().map(|hop| hop.kind).unwrap_or_default();
    let run = match status.state {
        _ if !failed.is_empty() => Some(format!("the {kind} of {} has failed", words::some(failed))),
        _ if status.error.is_some() => Some("the run has failed".to_owned()),
        RunState::Unfinished => Some("the run is unfinished".to_owned()),
        _ => None,
    };
    let nodes = match status.not_ready.as_deref() {
        None => Some("the API does not answer".to_owned()),
        Some([]) => None,
        Some([only]) => Some(format!("{only} is not Ready")),
        Some(several) => Some(format!("{} are not Ready", words::some(several))),
    };
    run.into_iter().chain(nodes).collect()
}

fn row(node: &NodeStatus) -> [String; 6] {
    let version = |version: Option<Version>| version.map_or("-".to_owned(), |version| version.to_string());
    let condition = match node.ready {
        Some(true) => "Ready",
        Some(false) => "NotReady",
        None => "-",
    };
    let mut upgrade = match node.state {
        NodeState::Done => "done",
        NodeState::Unfinished => "unfinished",
        NodeState::Pending => "pending",
        NodeState::Unknown => "unknown",
    }
    .to_owned();
    upgrade.extend(node.step.map(|step| format!(", at {step}")));
    upgrade.extend(node.error.as_ref().map(|error| format!("; failed: {error}")));
    let condition = format!("{condition}{}", if node.cordoned == Some(true) { ", cordoned" } else { "" });
    let api_server =
        node.soaking_from.iter().fold(version(node.api_server), |own, old| format!("{own}, soaking from {old}"));
    [node.node.clone(), node.role.to_string(), version(node.kubelet), api_server, condition, upgrade]
}
