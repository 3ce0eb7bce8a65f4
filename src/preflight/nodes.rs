//! Whether the plan's nodes are the cluster's nodes, and kupgrade may act on them.

use std::collections::BTreeSet;

use super::Case;
use crate::model::finding::{CLUSTER, Finding, Id};
use crate::model::node::Role;
use crate::model::words;

pub(super) fn check(case: &Case<'_>) -> Vec<Finding> {
    let nodes = &case.inventory.state.nodes;
    let mut findings = Vec::new();
    for target in case.route.targets.iter().filter(|target| target.planned && !case.progress.is_unsettled(&target.name))
    {
        let name = &target.name;
        match nodes.get(name) {
            None => {
                let hint = match words::closest(name, nodes.keys().map(String::as_str)) {
                    Some(near) => format!("Did you mean {near}? `kubectl get nodes` lists the names."),
                    None => "Check the kubeconfig's context; `kubectl get nodes` lists the names.".to_owned(),
                };
                findings.push(Finding::new(
                    Id::UnknownNode,
                    name,
                    format!("the cluster has no Node called {name}"),
                    hint,
                ));
            }
            Some(node) if node.role() != target.role => {
                let key = if node.role() == Role::ControlPlane { "controlPlane" } else { "workers" };
                let message = format!("{name} is a {}, and the plan lists it as a {}", node.role(), target.role);
                findings.push(Finding::new(Id::WrongRole, name, message, format!("Move it to `{key}`.")));
            }
            Some(_) => {}
        }
    }
    let planned: BTreeSet<&String> =
        case.route.targets.iter().filter(|target| target.planned).map(|target| &target.name).collect();
    for node in nodes.values().filter(|node| !planned.contains(&node.name) && node.kubelet != Some(case.plan.version)) {
        let stays = node.kubelet.map(|version| format!(", and stays at {version}")).unwrap_or_default();
        findings.push(Finding::new(
            Id::NodeOmitted,
            &node.name,
            format!("{} is not in the plan{stays}", node.name),
            "Add it to the plan to upgrade it.",
        ));
    }
    if case.route.legs.is_empty() {
        return findings;
    }
    for node in nodes.values().filter(|node| !node.ready && !case.progress.is_unsettled(&node.name)) {
        let message = format!("{} is not Ready: {}", node.name, node.not_ready_reason);
        findings.push(Finding::new(
            Id::NodeNotReady,
            &node.name,
            message,
            "Mend it first: the cluster has that much less room, and pods on it may never finish terminating.",
        ));
    }
    findings.extend(permission(&case.inventory.denied));
    findings
}

pub fn permission(denied: &[String]) -> Option<Finding> {
    let message = format!("the kubeconfig's user may not {}", denied.join(", "));
    (!denied.is_empty())
        .then(|| Finding::new(Id::Permission, CLUSTER, message, "Grant these, or use an administrator's kubeconfig."))
}
