//! Runs every check.

use super::case::Case;
use super::{
    drift, endpoint, etcd, fitness, hosts, kept_edits, node_deletion, nodes, pods, rehearsal, removed, soak, trial,
    versions,
};
use crate::model::host::drift::edit::KeptEdit;
use crate::model::output::{Finding, Id, Severity, Weight};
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
            finding.hint += &format!(" To accept it, add `allow: [{id}:{object}]` to the plan.");
        }
    }
    findings.sort_by_key(|finding| finding.severity);
    findings
}
