//! Longhorn's instance managers: one pod on each node, under a PodDisruptionBudget that allows no
//! eviction until Longhorn deletes it.

use crate::model::finding::{CLUSTER, Finding, Id};
use crate::model::pod::{Budget, Pod};

/// Like a DaemonSet's pod, it comes back on its own node and on no other.
pub fn is_instance_manager(pod: &Pod) -> bool {
    pod.labels.get("longhorn.io/component").is_some_and(|component| component == "instance-manager")
}

/// Longhorn names each of its budgets after the pod.
pub fn deletes(budget: &Budget, pod: &Pod) -> bool {
    is_instance_manager(pod) && budget.name == pod.name
}

pub fn warning() -> Finding {
    Finding::new(
        Id::PdbBlocksDrain,
        CLUSTER,
        "drains wait for Longhorn, which deletes an instance manager's PodDisruptionBudget once its node is cordoned and its volumes have detached",
        "Check that every volume has a healthy replica on a second node: by default, Longhorn keeps the budget of a node that has the last one.",
    )
    .uncertain()
}
