//! Longhorn's instance managers: one pod on each node, under a PodDisruptionBudget that allows no
//! eviction until Longhorn deletes it.

use crate::model::k8s::{Budget, Pod};
use crate::model::output::{CLUSTER, Finding, Id};

/// Like a DaemonSet's pod, it comes back on its own node and on no other.
pub fn is_instance_manager(pod: &Pod) -> bool {
    pod.labels.get("longhorn.io/component").is_some_and(|component| component == "instance-manager")
}

/// Longhorn names each of its budgets after the pod.
pub fn deletes(budget: &Budget, pod: &Pod) -> bool {
    is_instance_manager(pod) && budget.name == pod.name
}

pub fn warning() -> Finding {
    let message = "drains wait for Longhorn, which deletes an instance manager's PodDisruptionBudget once its node is cordoned and its volumes have detached";
    let hint = "Check that every volume has a healthy replica on a second node: by default, Longhorn keeps the PodDisruptionBudget of a node that has the last one.";
    Finding::new(Id::PdbBlocksDrain, CLUSTER, message, hint).uncertain()
}
