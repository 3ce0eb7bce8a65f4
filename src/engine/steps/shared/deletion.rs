//! `deletePods`: an eviction that a PodDisruptionBudget keeps blocking becomes a deletion.

use std::cell::RefCell;
use std::collections::BTreeMap;

use tokio::time::Instant;

use crate::engine::in_flight::{Advice, SETTLING};
use crate::engine::prelude::*;
use crate::model::k8s::budget::is_stranded;
use crate::ports::Eviction;

/// Since when one drain has been blocked by each workload.
#[derive(Default)]
pub struct Blocked(RefCell<BTreeMap<WorkloadId, Instant>>);

impl Blocked {
    /// For any pod of the drain.
    pub async fn evict(&self, cx: &Context<'_>, node: &Target, pod: &Pod) -> Result<Eviction, Halt> {
        let cluster = cx.world.cluster;
        let Some((workload, wait)) = pod.workload.as_ref().zip(cx.plan.deletes_after(pod.workload.as_ref())) else {
            return Ok(cluster.evict(pod).await?);
        };
        let reason = match cluster.evict(pod).await {
            // An API server that is overloaded defers an eviction too.
            Ok(Eviction::Deferred(reason)) if reason.contains("disruption budget") => reason,
            Err(Fault::Refused(reason)) if reason.contains("more than one PodDisruptionBudget") => reason,
            answer => return Ok(answer?),
        };
        let since = *self.0.borrow_mut().entry(workload.clone()).or_insert_with(Instant::now);
        let wait_shown = words::span(wait);
        if since.elapsed() < wait || (pod.ready && awaits_a_pod(cx, node, workload, &*cx.state().await?)) {
            let when = format!("after {wait_shown}, once the workload's other pods are ready");
            return Ok(Eviction::Deferred(format!("{reason}\n`deletePods` has it deleted {when}")));
        }
        cx.in_flight.borrow_mut().last_deletion.insert(workload.clone(), Instant::now());
        cx.notice(
            Some(node),
            format!("deleting pod {}, whose eviction has been blocked for {wait_shown}", pod.object()),
        );
        cluster.restart_pod(pod).await?;
        Ok(Eviction::Accepted)
    }
}

/// Whether another of its pods is missing, unless that one needs this very node back. The watch may not show a deletion yet.
fn awaits_a_pod(cx: &Context<'_>, node: &Target, workload: &WorkloadId, state: &ClusterState) -> bool {
    let was_ready = || cx.progress().baseline.workloads.get(workload).map_or(0, |was| was.ready);
    let wanted = state.workloads.get(workload).map_or_else(was_ready, |own| own.replicas);
    let in_flight = cx.in_flight.borrow();
    let needs_this_node = is_stranded(state, workload) && in_flight.advise(&node.name) == Advice::Alone;
    in_flight.last_deletion.get(workload).is_some_and(|time| time.elapsed() < SETTLING)
        || (state.ready_replicas(workload) < wanted && !needs_this_node)
}
