//! The steps of a restore, and its machines. With the API down, only the plan and the run can name those.

use std::collections::BTreeSet;

use super::target::{Standing, Target, targets};
use crate::model::host::Address;
use crate::model::k8s::{ClusterState, Role};
use crate::model::upgrade::{
    ClusterStep, Hop, Moment, NodePlan, NodeStep, PastNode, PastRun, Progress, Record, RunKind, Strategy,
};
use crate::plan::Plan;

pub const WITHOUT_API: [ClusterStep; 4] =
    [ClusterStep::Prepare, ClusterStep::Stop, ClusterStep::Restore, ClusterStep::Start];
pub const WITH_API: [ClusterStep; 3] = [ClusterStep::Kubelets, ClusterStep::Verify, ClusterStep::CleanUp];

/// Its ID follows from the run's, so a restore from another machine finds what this one has prepared.
pub fn hop(run: &Hop) -> Hop {
    let (kind, undoes) = (RunKind::Restore, Some(run.run.clone()));
    Hop { run: format!("{}-restore", run.run), from: run.to, to: run.from, kind, undoes }
}

/// Control planes first. `live` is the cluster while it has an API, for the nodes that only a selector knows of.
pub fn machines(plan: &Plan, progress: &Progress, run: Option<&PastRun>, live: &ClusterState) -> Vec<Target> {
    let (afresh, past) = (progress.afresh(), progress.restoring.iter().chain(run.iter().flat_map(|run| &run.nodes)));
    let listed = |name: &str, node: PastNode, selected: bool| {
        let (PastNode { role, host, pool, .. }, dead) = (node, plan.selection.dead.iter().any(|dead| dead == name));
        let is_skipped = role == Role::Worker && plan.selection.holds_back(name, pool.as_deref());
        // With no steps, no kubelet is expected to run just the old version: it may have been older.
        let node_plan =
            NodePlan { role, strategy: Strategy::InPlace, host, pool, dead, new_machine: None, steps: Vec::new() };
        let standing = if is_skipped { Standing::HeldBack } else { Standing::Due };
        Target { standing, selected, ..Target::of(name, node_plan, plan, &afresh) }
    };
    let of_target = |target: Target| {
        let NodePlan { role, host, pool, .. } = target.plan;
        // An address that the run has read from the Node.
        let known = run.and_then(|run| run.nodes.get(&target.name)).filter(|_| host == Address::of_host(&target.name));
        let node = PastNode { role, host: known.map_or(host, |known| known.host.clone()), pool, kubelet: None };
        listed(&target.name, node, target.selected)
    };
    let named = targets(plan, &ClusterState::default(), &afresh).into_iter().map(of_target);
    let joining = replacements(progress).into_iter().filter_map(|(old, _)| {
        let upgrade = before(progress).nodes.get(&old)?;
        Some(of_target(
            Target::of(&old, upgrade.plan.clone(), plan, &afresh).on_machine(upgrade.new_machine()?, &afresh),
        ))
    });
    let others = past.map(|(name, node)| listed(name, node.clone(), node.role == Role::Worker));
    let selected = targets(plan, live, &afresh).into_iter().filter(|target| target.selected).map(of_target);
    let mut seen = BTreeSet::new();
    let is_new =
        |target: &Target| !progress.lineage.departed.contains_key(&target.name) && seen.insert(target.name.clone());
    let mut machines: Vec<Target> = named.chain(joining).chain(others).chain(selected).filter(is_new).collect();
    machines.sort_by_key(|target| !target.is_control_plane());
    machines
}

/// For the journal.
pub fn record(machines: &[Target]) -> Record {
    let node = |node: &Target| {
        let NodePlan { role, host, pool, .. } = node.plan.clone();
        (node.name.clone(), PastNode { role, host, pool, kubelet: None })
    };
    Record::Restoring { nodes: machines.iter().filter(|node| !node.is_dead()).map(node).collect() }
}

/// The closing hooks that the run which the restore has cut short still owes to a node.
pub fn owed_hooks(progress: &Progress, node: &Target) -> Vec<Moment> {
    let (before, name) = (before(progress), &node.name);
    let upgrade = before.nodes.get(before.predecessors.get(name).unwrap_or(name));
    let Some(upgrade) = upgrade.filter(|upgrade| upgrade.is_unsettled()) else { return Vec::new() };
    let is_detached =
        upgrade.has_begun(NodeStep::Detach) || (upgrade.open_in_service().is_some() && node.is_control_plane());
    let is_drained = upgrade.has_begun(NodeStep::BeforeDrain) || upgrade.has_begun(NodeStep::Drain);
    is_detached.then_some(Moment::Attach).into_iter().chain(is_drained.then_some(Moment::AfterNode)).collect()
}

/// Each node that a machine has joined to replace, with that one's name. The snapshot may know only the first.
pub fn replacements(progress: &Progress) -> Vec<(String, String)> {
    let departed = &progress.lineage.departed;
    let last = |old: &String| {
        let line = std::iter::successors(departed.get(old)?.as_ref(), |new| departed.get(&new.name)?.as_ref());
        Some((old.clone(), line.take(departed.len()).last()?.name.clone()))
    };
    let joined =
        before(progress).nodes.iter().filter(|(_, upgrade)| upgrade.has_done(NodeStep::Join) && !upgrade.is_over());
    let joined = joined.filter_map(|(old, upgrade)| Some((old.clone(), upgrade.new_machine()?.name.clone())));
    departed.keys().filter_map(last).chain(joined).collect()
}

/// The run that the restore has cut short, if there is one.
pub fn before(progress: &Progress) -> &Progress {
    progress.before_restore.as_deref().unwrap_or(progress)
}
