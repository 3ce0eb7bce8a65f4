//! `deletePods`: an eviction that a PodDisruptionBudget keeps blocking becomes a deletion.

use tokio::time::Instant;

use crate::engine::prelude::*;
use crate::model::k8s::budget::is_stranded;
use crate::ports::Eviction;

/// For any pod of a drain.
pub async fn evict(cx: &Context<'_>, node: &Target, pod: &Pod) -> Result<Eviction, Halt> {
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
    let since = *cx.in_flight.borrow_mut().blocked_since.entry(workload.clone()).or_insert_with(Instant::now);
    let wait_shown = words::span(wait);
    if since.elapsed() < wait || awaits_a_pod(cx, workload, &*cx.state().await?) {
        return Ok(Eviction::Deferred(format!("{reason}\n`deletePods` has it deleted after {wait_shown}")));
    }
    // From here on, another node's drain has the whole wait before it.
    cx.in_flight.borrow_mut().blocked_since.insert(workload.clone(), Instant::now());
    cx.notice(Some(node), format!("deleting pod {}, whose eviction has been blocked for {wait_shown}", pod.object()));
    cluster.restart_pod(pod).await?;
    Ok(Eviction::Accepted)
}

/// Whether a pod that was ready before the run is on its way back. No other is deleted meanwhile.
fn awaits_a_pod(cx: &Context<'_>, workload: &WorkloadId, state: &ClusterState) -> bool {
    let wanted = state.workloads.get(workload).map_or(usize::MAX, |own| own.replicas);
    let was_ready = cx.progress().baseline.workloads.get(workload).map_or(0, |was| was.ready.min(wanted));
    state.ready_replicas(workload) < was_ready && !is_stranded(state, workload)
}
