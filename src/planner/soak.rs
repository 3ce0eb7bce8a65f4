//! Which control planes have yet to begin a soak, and which have one to be undone.

use super::execution_plan::NodeTask;
use super::target::{Standing, Target};
use crate::model::k8s::API_SERVER;
use crate::model::upgrade::{ClusterStep, Inventory, NodeStep, Progress};
use crate::plan::Plan;

/// Once a cluster has been advanced, by whichever run, there is no way back to keep open. A soak that has begun
/// outlasts the plan's key: a stale copy of the plan must not end it.
pub fn is_due(plan: &Plan, inventory: &Inventory, progress: &Progress) -> bool {
    (plan.soak.is_some() || progress.is_soaking())
        && inventory.config.version() != Some(plan.version)
        && inventory.state.api_servers().all(|(_, version)| version != plan.version)
        && !progress.cluster.begun.contains(&ClusterStep::Advance)
        && !progress.cluster.done.contains(&ClusterStep::Soak)
}

pub fn emulate_tasks(
    targets: &[Target],
    inventory: &Inventory,
    progress: &Progress,
) -> impl Iterator<Item = NodeTask> + use<> {
    let is_to_begin = |target: &&Target| {
        let (name, is_in_hand) = (&target.name, is_open(progress, target, NodeStep::Emulate));
        let has_begun = progress.has_done(name, NodeStep::Emulate) && inventory.state.is_soaking(name);
        target.is_due() && !is_in_hand && (!has_begun || is_open(progress, target, NodeStep::RollBack))
    };
    let tasks = control_planes(targets).filter(is_to_begin);
    tasks.map(|target| NodeTask::of(target, &[NodeStep::Gate, NodeStep::Emulate])).collect::<Vec<_>>().into_iter()
}

/// An API server that does not serve goes first: the API can do without it.
pub fn roll_back_tasks(
    targets: &[Target],
    inventory: &Inventory,
    progress: &Progress,
) -> impl Iterator<Item = NodeTask> + use<> {
    let may_be_soaking = |target: &&Target| {
        inventory.state.is_soaking(&target.name)
            || inventory.machine(&target.name).is_some_and(|machine| machine.facts.soaks_from.is_some())
            || [NodeStep::Emulate, NodeStep::RollBack].into_iter().any(|step| is_open(progress, target, step))
    };
    let task = |target: &Target| {
        let resumed = is_open(progress, target, NodeStep::RollBack);
        NodeTask { resumed, urgent: resumed, ..NodeTask::of(target, &[NodeStep::RollBack]) }
    };
    let mut tasks: Vec<NodeTask> = control_planes(targets).filter(may_be_soaking).map(task).collect();
    let serves = |name: &str| inventory.state.component(API_SERVER, name).is_some_and(|pod| pod.ready);
    tasks.sort_by_key(|task| (!task.urgent, serves(&task.target.name)));
    tasks.into_iter()
}

fn control_planes(targets: &[Target]) -> impl Iterator<Item = &Target> {
    targets
        .iter()
        .filter(|target| target.is_control_plane() && !target.is_dead() && target.standing != Standing::Omitted)
}

fn is_open(progress: &Progress, target: &Target, step: NodeStep) -> bool {
    progress.nodes.get(&target.name).is_some_and(|upgrade| upgrade.steps.is_open(step))
}
