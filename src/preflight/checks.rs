//! Runs every check.

use super::case::Case;
use super::{drift, endpoint, etcd, fitness, hosts, kept_edits, node_deletion, nodes, pods, removed, trial, versions};
use crate::model::host::drift::edit::KeptEdit;
use crate::model::output::{Finding, Id, Severity, Weight};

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
    pods::check,
    |case| case.drain_simulation.findings().collect(),
];

impl Case<'_> {
    /// Blockers first. One that the plan allows is a warning.
    pub fn findings(&self) -> Vec<Finding> {
        let mut findings: Vec<Finding> = CHECKS.iter().flat_map(|check| check(self)).collect();
        for finding in &mut findings {
            let (id, object) = (finding.id, &finding.object);
            if self.plan.allows(id, object) {
                (finding.severity, finding.allowed) = (Severity::Warning, true);
            } else if finding.blocks() && id.weight() != Weight::Fixed && id != Id::ManifestDrift {
                finding.hint += &format!(" To accept it, add `allow: [{id}:{object}]` to the plan.");
            }
        }
        findings.sort_by_key(|finding| finding.severity);
        findings
    }

    pub fn kept(&self) -> Vec<KeptEdit> {
        kept_edits::list(self)
    }
}
