//! What the pods, volumes and webhooks on each node stand to lose, apart from what a rehearsal shows.

use super::Case;
use crate::model::finding::{Finding, Id};
use crate::model::node::Node;

use crate::model::step::Way;

pub fn check(case: &Case<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (target, node) in case.upcoming() {
        for pod in case.inventory.state.pods.on(&target.name).filter(|pod| pod.is_unmanaged()) {
            let message =
                format!("pod {} on {} has no controller, so nothing would bring it back", pod.object(), target.name);
            findings.push(Finding::new(
                Id::UnmanagedPod,
                &pod.object(),
                message,
                "Delete it, or put it under a Deployment.",
            ));
        }
        if target.way() == Way::Successor {
            findings.extend(local_volumes(case, node));
        }
    }
    findings.extend(webhooks(case));
    findings
}

fn local_volumes<'a>(case: &'a Case<'_>, node: &'a Node) -> impl Iterator<Item = Finding> + 'a {
    let state = &case.inventory.state;
    case.inventory.volumes.iter().filter_map(move |(claim, volume)| {
        let selects = |node: &Node| volume.is_mountable_on(&node.name, &node.identity.labels);
        let is_a_place = |key: &str| ["zone", "region", "rack"].iter().any(|place| key.contains(place));
        let names_a_node =
            || volume.affinity.iter().flat_map(|term| &term.0).any(|requirement| !is_a_place(&requirement.key));
        let is_local =
            || volume.local || (names_a_node() && state.nodes.values().filter(|node| selects(node)).nth(1).is_none());
        let is_mounted = || {
            state
                .pods
                .on(&node.name)
                .any(|pod| pod.claims.iter().any(|own| *claim == format!("{}/{own}", pod.namespace)))
        };
        let is_here =
            if volume.affinity.is_empty() { volume.local && is_mounted() } else { selects(node) && is_local() };
        let message = format!(
            "the volume {} of claim {claim} lives on {}, whose machine is to be given up",
            volume.name, node.name
        );
        is_here
            .then(|| Finding::new(Id::LocalVolume, claim, message, "Move its data first, or keep that node's machine."))
    })
}

fn webhooks<'a>(case: &'a Case<'_>) -> impl Iterator<Item = Finding> + 'a {
    case.inventory.webhooks.iter().filter_map(|webhook| {
        let pods = case.inventory.state.pods.in_namespace(&webhook.namespace);
        let [pod] = pods.filter(|pod| pod.serves() && webhook.selector.matches(&pod.labels)).collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let (target, _) = case.upcoming().find(|(target, _)| pod.node.as_ref() == Some(&target.name))?;
        let message = format!(
            "the webhook {} fails closed and has one pod, on {}: what it checks is refused while that moves",
            webhook.name, target.name
        );
        Some(Finding::new(
            Id::Webhook,
            &format!("{}/{}", webhook.namespace, webhook.service),
            message,
            "Add a replica. If it checks pods, it may keep its own from being made again.",
        ))
    })
}
