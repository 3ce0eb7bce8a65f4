//! Findings: a pure function of the plan and what was observed. One file a subject.

mod drift;
mod dropped_flags;
mod endpoint;
mod etcd;
mod fitness;
pub mod forecast;
pub mod hosts;
mod kept;
mod merges;
mod node_deletion;
pub mod nodes;
mod pods;
pub mod preview;
pub mod rehearsal;
mod removed;
mod trial;
pub mod versions;

use self::rehearsal::Rehearsal;
use crate::model::drift::edit::Kept;
use crate::model::finding::{Finding, Id, Severity, Weight};
use crate::model::inventory::{Inventory, Machine};
use crate::model::node::Node;
use crate::model::progress::Progress;
use crate::plan::Plan;
use crate::route::{Route, Target};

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
    |case| case.rehearsal.findings().collect(),
];

pub struct Case<'a> {
    pub plan: &'a Plan,
    pub inventory: &'a Inventory,
    pub route: &'a Route,
    pub progress: &'a Progress,
    pub rehearsal: &'a Rehearsal,
}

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

    pub fn kept(&self) -> Vec<Kept> {
        kept::list(self)
    }

    /// The nodes whose turn is still to come. The run's own traces on the others are no finding.
    fn upcoming(&self) -> impl Iterator<Item = (&Target, &Node)> {
        let settled = self.route.due().filter(|target| !self.is_excused(&target.name));
        settled.filter_map(|target| Some((target, self.inventory.state.nodes.get(&target.name)?)))
    }

    /// Those of them whose machine answered, and is the right one.
    fn upcoming_machines(&self) -> impl Iterator<Item = (&Target, &Machine)> {
        let machines = self.upcoming().filter_map(|(target, _)| Some((target, self.inventory.machine(&target.name)?)));
        machines
            .filter(|(target, machine)| machine.facts.mismatch(&target.name, &self.inventory.config, None).is_none())
    }

    /// A node that is dead, or that the run has in hand, raises no finding.
    fn is_excused(&self, node: &str) -> bool {
        self.progress.is_unsettled(node) || self.plan.selection.dead.iter().any(|dead| dead == node)
    }

    fn moves_a_control_plane(&self) -> bool {
        self.route.due().any(Target::is_control_plane)
    }
}
