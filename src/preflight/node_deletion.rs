//! Nodes whose deletion would make a controller destroy their volumes or their machine.

use super::case::Case;
use super::nodes;
use crate::model::k8s::{Loss, NodeDeletion};
use crate::model::output::{Finding, Id, words};
use crate::model::upgrade::Strategy;
use crate::planner::Target;

pub fn check(case: &Case<'_>) -> Vec<Finding> {
    let deletion = NodeDeletion::new(case.inventory);
    let is_ahead = |target: &&Target| target.is_dead() || !case.is_excused(&target.name);
    let deleted = case.execution.due().filter(|target| target.strategy() != Strategy::InPlace).filter(is_ahead);
    deleted
        .filter_map(|target| finding(target, deletion.losses(case.inventory.state.nodes.get(&target.name)?)))
        .collect()
}

fn finding(target: &Target, mut losses: Vec<Loss<'_>>) -> Option<Finding> {
    let (name, node_plan) = (&target.name, &target.plan);
    // A machine that is given up anyway is no loss, and a dead one gets no new volume.
    losses.retain(|loss| !loss.volumes.is_empty() || !(node_plan.dead || (loss.machine && node_plan.departs())));
    let loss = losses.iter().max_by_key(|loss| (loss.machine, loss.volumes.len()))?;
    let volumes = words::count(loss.volumes.len(), "local volume");
    let what = match (loss.machine, loss.volumes.is_empty()) {
        (true, true) => "its machine".to_owned(),
        (true, false) => format!("its machine, with {volumes}"),
        (false, true) => "any volume that it has made there by then".to_owned(),
        (false, false) => volumes,
    };
    let message = format!("deleting the Node {name} would make {} destroy {what}", loss.controller);
    let lost = losses.iter().flat_map(|loss| &loss.volumes);
    let mut details: Vec<String> =
        lost.map(|(claim, volume)| format!("claim {claim}, volume {}", volume.name)).collect();
    details.sort();
    details.dedup();
    let in_place = nodes::in_place_hint(target);
    let hint = if node_plan.dead {
        format!("If its disks can be saved, start the machine and leave out --dead. {in_place}")
    } else {
        in_place
    };
    Some(Finding::new(Id::NodeDeletion, name, message, hint).with_details(details))
}
