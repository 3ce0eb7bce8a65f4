//! The run's nodes as the last assessment found them, and who they are by now.

use crate::model::k8s::ClusterState;
use crate::model::upgrade::{Inventory, NodeProgress, Progress};
use crate::planner::Target;

pub struct Targets {
    /// The nodes that are to run the target version.
    pub included: Vec<Target>,
    /// Those that proved to be who the plan says, or will have to before they serve again.
    control_planes: Vec<Target>,
}

impl Targets {
    pub fn of(targets: &[Target], inventory: &Inventory, progress: &Progress) -> Self {
        let trusted = |target: &&Target| {
            is_trusted_control_plane(target, inventory, progress) || (target.is_control_plane() && target.is_due())
        };
        let mut control_planes: Vec<Target> = targets.iter().filter(trusted).cloned().collect();
        control_planes.sort_by_key(|target| !target.is_due());
        Self { included: targets.iter().filter(|target| target.is_included()).cloned().collect(), control_planes }
    }

    /// For a restore, which checks its machines itself.
    pub fn listed(machines: &[Target]) -> Self {
        let included: Vec<Target> =
            machines.iter().filter(|target| target.is_included() && !target.is_dead()).cloned().collect();
        Self { control_planes: included.iter().filter(|target| target.is_control_plane()).cloned().collect(), included }
    }

    pub fn has_few_control_planes(&self) -> bool {
        self.control_planes.len() < 3
    }

    /// The control planes that serve, with those that this run upgrades first.
    pub fn control_planes(&self, progress: &Progress) -> Vec<Target> {
        let mut serving = Vec::new();
        for node in &self.control_planes {
            let upgrade = progress.nodes.get(&node.name);
            if !node.is_dead() && upgrade.is_none_or(NodeProgress::still_serves) {
                serving.push(node.clone().with_host_key(progress));
            }
            let replacement = upgrade.and_then(NodeProgress::replacement_in_service);
            serving.extend(replacement.map(|new| node.on_machine(new, progress)));
        }
        serving
    }

    /// The included nodes, with each replacement in its place, and none that has gone.
    pub fn present(&self, progress: &Progress, state: Option<&ClusterState>) -> Vec<Target> {
        let has_vanished =
            |node: &Target| node.selected && state.is_some_and(|state| !state.nodes.contains_key(&node.name));
        let present = |node: &Target| match progress.nodes.get(&node.name).filter(|upgrade| upgrade.plan.departs()) {
            Some(upgrade) => upgrade.replacement_in_service().map(|new| node.on_machine(new, progress)),
            None => Some(node.clone().with_host_key(progress)),
        };
        self.included.iter().filter_map(present).filter(|node| !has_vanished(node)).collect()
    }
}

/// Whether its machine answered, and proved to be who the plan says.
pub fn is_trusted_control_plane(target: &Target, inventory: &Inventory, progress: &Progress) -> bool {
    let machine = inventory.machine(&target.name).filter(|_| target.is_control_plane());
    machine.is_some_and(|machine| {
        machine.facts.mismatch(&target.name, &inventory.config, progress.machine(&target.name)).is_none()
    })
}
