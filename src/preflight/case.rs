//! What every check is given.

use super::drain_simulation::DrainSimulation;
use crate::model::k8s::Node;
use crate::model::upgrade::{Inventory, Machine, Progress};
use crate::plan::Plan;
use crate::planner::{ExecutionPlan, Target};

pub struct Case<'a> {
    pub plan: &'a Plan,
    pub inventory: &'a Inventory,
    pub execution: &'a ExecutionPlan,
    pub progress: &'a Progress,
    pub drain_simulation: &'a DrainSimulation,
}

impl Case<'_> {
    /// The nodes whose upgrade is still to come. The run's own traces on the others are no finding.
    pub(super) fn upcoming(&self) -> impl Iterator<Item = (&Target, &Node)> {
        let settled = self.execution.due().filter(|target| !self.is_excused(&target.name));
        settled.filter_map(|target| Some((target, self.inventory.state.nodes.get(&target.name)?)))
    }

    /// Those of them whose machine answered, and is the right one.
    pub(super) fn upcoming_machines(&self) -> impl Iterator<Item = (&Target, &Machine)> {
        let machines = self.upcoming().filter_map(|(target, _)| Some((target, self.inventory.machine(&target.name)?)));
        machines
            .filter(|(target, machine)| machine.facts.mismatch(&target.name, &self.inventory.config, None).is_none())
    }

    /// A node that is dead, or that the run has in hand, raises no finding.
    pub(super) fn is_excused(&self, node: &str) -> bool {
        self.progress.is_unsettled(node) || self.plan.selection.dead.iter().any(|dead| dead == node)
    }

    pub(super) fn moves_a_control_plane(&self) -> bool {
        self.execution.due().any(Target::is_control_plane)
    }
}
