//! What a drain would do to the pods on each node.

use super::Case;
use crate::model::finding::{Finding, Id};

pub fn check(case: &Case<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (target, _) in case.upcoming() {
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
    }
    findings
}
