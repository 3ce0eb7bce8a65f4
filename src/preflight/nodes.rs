//! Whether the plan's nodes are the cluster's nodes, and kupgrade may act on them.

use std::collections::BTreeSet;

use super::case::Case;
use crate::model::k8s::Role;
use crate::model::output::{CLUSTER, Cause, Error, Finding, Id, words};
use crate::model::upgrade::Progress;
use crate::plan::Plan;
use crate::planner::{ExecutionPlan, Target};

pub(super) fn check(case: &Case<'_>) -> Vec<Finding> {
    let nodes = &case.inventory.state.nodes;
    let (mut findings, is_rollback) = (Vec::new(), case.plan.rollback.is_some());
    for target in case.execution.planned().filter(|target| !case.is_excused(&target.name)) {
        let name = &target.name;
        match nodes.get(name) {
            None => {
                let listed: BTreeSet<&String> = case.plan.named().map(|node| &node.name).collect();
                let unlisted =
                    nodes.values().filter(|node| node.role() == target.role() && !listed.contains(&node.name));
                let hint = match words::closest(name, unlisted.map(|node| node.name.as_str())) {
                    Some(near) => format!("Did you mean {near}? `kubectl get nodes` lists the names."),
                    None => "Check the kubeconfig's context. If the node is gone or has been replaced, take it out of the plan; `kubectl get nodes` lists the names.".to_owned(),
                };
                let message = format!("the cluster has no Node called {name}");
                findings.push(Finding::new(Id::UnknownNode, name, message, hint));
            }
            Some(node) if node.role() != target.role() => {
                let key = if node.role() == Role::ControlPlane { "controlPlane" } else { "workers" };
                let message = format!("{name} is a {}, and the plan lists it as a {}", node.role(), target.role());
                findings.push(Finding::new(Id::WrongRole, name, message, format!("Move it to `{key}`.")));
            }
            Some(_) => {}
        }
    }
    let planned: BTreeSet<&String> = case.execution.planned().map(|target| &target.name).collect();
    for node in nodes.values().filter(|node| {
        !is_rollback
            && !planned.contains(&node.name)
            && !case.is_excused(&node.name)
            && node.kubelet != Some(case.plan.version)
    }) {
        let stays = node.kubelet.map(|version| format!(", and stays at {version}")).unwrap_or_default();
        let message = format!("{} is not in the plan{stays}", node.name);
        findings.push(Finding::new(Id::NodeOmitted, &node.name, message, "Add it to the plan to upgrade it."));
    }
    if case.execution.phases.is_empty() {
        return findings;
    }
    for node in nodes.values().filter(|node| !node.ready && !case.is_excused(&node.name)) {
        let message = format!("{} is not Ready: {}", node.name, node.not_ready_reason);
        let hint = format!(
            "Get it Ready first, or pass `--dead {}` if it is off for good: pods on it may never finish terminating.",
            node.name
        );
        // It may be the reason for going back.
        findings.push(Finding::new(Id::NodeNotReady, &node.name, message, hint).uncertain_if(is_rollback));
    }
    findings.extend(permission(&case.inventory.denied));
    findings
}

/// The edit of the plan after which this node goes in place. A `replacement` outranks any `strategy`.
pub(super) fn in_place_hint(target: &Target) -> String {
    match target.pool().filter(|_| target.selected) {
        Some(pool) => format!("Give the pool {pool} `strategy: in-place`."),
        None if target.plan.new_machine.is_some() => {
            format!("Give {} `strategy: in-place` instead of its `replacement`.", target.name)
        }
        None => format!("Give {} `strategy: in-place`.", target.name),
    }
}

pub fn permission(denied: &[String]) -> Option<Finding> {
    let message = format!("the kubeconfig's user may not {}", denied.join(", "));
    (!denied.is_empty())
        .then(|| Finding::new(Id::Permission, CLUSTER, message, "Grant these, or use an administrator's kubeconfig."))
}

/// A name on the command line that matches nothing would silently mean something else.
pub fn check_selection(plan: &Plan, execution: &ExecutionPlan, progress: &Progress) -> Result<(), Error> {
    let targets = execution.planned().map(|target| &target.name);
    let nodes: BTreeSet<&String> = targets
        .chain(plan.named().map(|node| &node.name))
        .chain(progress.lineage.departed.keys())
        .chain(progress.nodes.values().filter_map(|upgrade| Some(&upgrade.new_machine()?.name)))
        .collect();
    let selection = &plan.selection;
    for (flag, names, takes_pools) in
        [("--limit", &selection.limit, true), ("--skip", &selection.skip, true), ("--dead", &selection.dead, false)]
    {
        if let Some(name) =
            names.iter().find(|name| !(nodes.contains(name) || takes_pools && plan.pools.contains_key(*name)))
        {
            let near = words::closest(name, nodes.iter().copied().chain(plan.pools.keys()).map(String::as_str));
            let wanted = if takes_pools { "node or pool of the plan" } else { "node" };
            return Err(Cause::UnknownName { flag, name: name.clone(), wanted, near: near.map(str::to_owned) }.into());
        }
    }
    Ok(())
}
