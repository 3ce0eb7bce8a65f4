//! What the pods, volumes and webhooks on each node stand to lose, apart from what the drain simulation shows.

use super::case::Case;
use super::nodes;
use crate::model::k8s::{Node, local_volumes};
use crate::model::output::{Finding, Id};
use crate::model::upgrade::Strategy;
use crate::planner::Target;

pub fn check(case: &Case<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (target, node) in case.upcoming().filter(|(target, _)| target.plan.is_drained()) {
        for pod in case.inventory.state.pods.on(&target.name).filter(|pod| pod.is_unmanaged()) {
            let message =
                format!("pod {} on {} has no controller, so nothing would bring it back", pod.object(), target.name);
            let hint = "Delete it, or put it under a Deployment.";
            findings.push(Finding::new(Id::UnmanagedPod, &pod.object(), message, hint));
        }
        if target.strategy() == Strategy::NewMachine {
            findings.extend(volumes_left_behind(case, target, node));
        }
    }
    findings.extend(webhooks(case));
    findings
}

fn volumes_left_behind<'a>(
    case: &'a Case<'_>,
    target: &'a Target,
    node: &'a Node,
) -> impl Iterator<Item = Finding> + 'a {
    local_volumes::on(case.inventory, node).map(|(claim, volume)| {
        let message = format!(
            "the volume {} of claim {claim} lives on {}, whose machine is to be given up",
            volume.name, node.name
        );
        let hint = format!("{} Or move the data elsewhere, and delete the claim.", nodes::in_place_hint(target));
        Finding::new(Id::LocalVolume, claim, message, hint)
    })
}

fn webhooks<'a>(case: &'a Case<'_>) -> impl Iterator<Item = Finding> + 'a {
    case.inventory.webhooks.iter().filter_map(|webhook| {
        let pods = case.inventory.state.pods.in_namespace(&webhook.namespace);
        let [pod] = pods.filter(|pod| pod.serves() && webhook.selector.matches(&pod.labels)).collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let (target, _) =
            case.upcoming().find(|(target, _)| target.plan.is_drained() && pod.node.as_ref() == Some(&target.name))?;
        let message = format!(
            "the webhook {} fails closed and has one pod, on {}: what it checks is refused while that moves",
            webhook.name, target.name
        );
        let hint = "Add a replica. If it checks pods, it may keep its own from being made again.";
        Some(Finding::new(Id::Webhook, &format!("{}/{}", webhook.namespace, webhook.service), message, hint))
    })
}
