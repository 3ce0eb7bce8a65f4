//! Runs every check.

use std::collections::BTreeSet;

use super::case::Case;
use super::{
    drift, endpoint, etcd, fitness, hosts, kept_edits, node_deletion, nodes, pods, rehearsal, removed, soak, trial,
    versions,
};
use crate::model::host::drift::applied;
use crate::model::host::drift::edit::KeptEdit;
use crate::model::k8s::{API_SERVER, ETCD};
use crate::model::output::{Finding, Id, Severity, Weight, words};
use crate::model::upgrade::{ClusterStep, Inventory, NodeStep, RunKind};
use crate::plan::Plan;

type Check = fn(&Case<'_>) -> Vec<Finding>;

const CHECKS: &[Check] = &[
    versions::check,
    nodes::check,
    node_deletion::check,
    hosts::check,
    endpoint::check,
    etcd::check,
    drift::check,
    trial::check,
    fitness::check,
    removed::check,
    soak::check,
    rehearsal::check_room,
    pods::check,
    |case| case.drain_simulation.findings().collect(),
];

impl Case<'_> {
    pub fn findings(&self) -> Vec<Finding> {
        weigh(self.plan, CHECKS.iter().flat_map(|check| check(self)).collect())
    }

    /// For `configure` and `renew`: their `own`, and those of an upgrade's that bear on them.
    pub fn maintenance_findings(&self, own: Vec<Finding>) -> Vec<Finding> {
        let Inventory { hosts, now, .. } = self.inventory;
        let renews = self.plan.kind() == RunKind::Renewal;
        // Expired certificates make nodes NotReady, and keep etcd from answering.
        let has_expired = hosts.values().flatten().any(|machine| machine.certificates.has_expired(*now));
        // That node goes first, and the others wait for it.
        let unhealthy = self.inventory.etcd.iter().flatten().find_map(|members| members.only_unhealthy());
        let goes_first = |name: &str| {
            unhealthy.is_some_and(|member| member.name == name) && self.execution.due().any(|node| node.name == name)
        };
        let bears = |finding: &Finding| match finding.id {
            Id::NodeNotReady => !renews,
            Id::EtcdQuorum if renews && goes_first(&finding.object) => false,
            Id::EtcdQuorum => !has_expired && !self.progress.cluster.begun.contains(&ClusterStep::Renew),
            id => !matches!(id, Id::NodeOmitted | Id::PinnedImage),
        };
        let checks: [Check; 4] = [nodes::check, hosts::check_access, etcd::check, pods::check];
        let shared = checks.iter().flat_map(|check| check(self)).chain(self.drain_simulation.findings());
        weigh(self.plan, shared.filter(bears).chain(own).collect())
    }

    pub fn maintenance_notes(&self) -> Vec<String> {
        let planned: BTreeSet<&String> = self.execution.planned().map(|target| &target.name).collect();
        let mut others = self.inventory.state.nodes.keys().filter(|name| !planned.contains(name)).peekable();
        let others = others.peek().is_some().then(|| format!("Not in the plan: {}.", words::some(others)));
        let window = self.plan.window.as_ref().filter(|_| !self.execution.phases.is_empty());
        let window =
            window.and_then(|window| match self.plan.kind() == RunKind::Renewal && self.inventory.has_expired() {
                true => Some("The window is ignored, since certificates have expired.".to_owned()),
                false => window.note(self.inventory.now),
            });
        [others, window, self.outage_note()].into_iter().flatten().collect()
    }

    fn outage_note(&self) -> Option<String> {
        let restarts = |component: &str| {
            self.execution.tasks().any(|task| task.steps.contains(&NodeStep::Reload))
                || self.execution.changing.values().any(|parts| applied::restarts(parts).contains(&component))
        };
        let all = self.inventory.state.control_planes().count();
        let living =
            self.inventory.state.control_planes().filter(|node| !self.plan.selection.dead.contains(&node.name)).count();
        if living == 1 && restarts(API_SERVER) {
            return Some("There is only one control plane, so the API is down while it restarts.".to_owned());
        }
        let loses_quorum = self.inventory.config.has_local_etcd() && living <= all / 2 + 1 && restarts(ETCD);
        loses_quorum.then(|| "etcd has no member to spare, so the API is down while each restarts.".to_owned())
    }

    pub fn kept(&self) -> Vec<KeptEdit> {
        kept_edits::list(self)
    }
}

/// Blockers first. One that the plan allows is a warning.
pub fn weigh(plan: &Plan, mut findings: Vec<Finding>) -> Vec<Finding> {
    for finding in &mut findings {
        let (id, object) = (finding.id, &finding.object);
        if plan.allows(id, object) {
            (finding.severity, finding.allowed) = (Severity::Warning, true);
        } else if finding.blocks() && id.weight() != Weight::Fixed && id != Id::ManifestDrift {
            finding.hint += &match plan.has_file {
                true => format!(" To accept it, add `allow: [{id}:{object}]` to the plan."),
                false => format!(" To accept it, pass `--allow {}`.", shell_words::quote(&format!("{id}:{object}"))),
            };
        }
    }
    findings.sort_by_key(|finding| finding.severity);
    findings
}
