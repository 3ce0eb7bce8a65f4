//! Sees that a pod on a node can do after its upgrade what one could do before.

use std::time::Duration;

use super::run::Run;
use super::wait::{Halt, not_yet};
use crate::model::host::PodNetwork;
use crate::model::memory::Memory;
use crate::model::pod::{Pod, WorkloadId};
use crate::model::problem::Problem;
use crate::route::Target;

/// An attempt takes up to 40 s to fail.
const LEAST_PATIENCE: Duration = Duration::from_secs(60);
const CLEARING_LIMIT: Duration = Duration::from_secs(15);

pub async fn before(run: &Run<'_>, node: &Target) -> Result<Option<PodNetwork>, Halt> {
    let tried = match has_room(run, node).await? {
        true => run.world.machines.try_pod_network(&node.login, &run.hop, &run.config, PodNetwork::WORKING).await?,
        false => Err("the node has no room for it".to_owned()),
    };
    let name = &node.name;
    match &tried {
        Err(reason) => run
            .notice(Some(node), format!("{name}'s pod network will not be checked, for lack of a test pod: {reason}")),
        Ok(works) => works.lacks(PodNetwork::WORKING).into_iter().for_each(|lack| {
            run.notice(
                Some(node),
                format!("a pod on {name} cannot {lack} even now, so that will not be asked of it afterwards"),
            )
        }),
    }
    Ok(tried.ok())
}

/// A kubelet would evict another pod to make room for a static one.
async fn has_room(run: &Run<'_>, node: &Target) -> Result<bool, Halt> {
    let state = run.state().await?;
    let most = state.nodes.get(&node.name).and_then(|live| live.allocatable.get("pods")?.parse().ok());
    Ok(most.is_none_or(|most| state.pods.on(&node.name).count() < most))
}

pub async fn after(run: &Run<'_>, node: &Target, memory: &Memory) -> Result<(), Problem> {
    let Some(worked) = memory.pod_network else { return Ok(()) };
    let works = async || {
        if !has_room(run, node).await? {
            return Ok(());
        }
        // The only nodes that CoreDNS may run on can be out of service, this one among them.
        let is_dns = |pod: &Pod| {
            pod.serves()
                && (pod.workload == Some(WorkloadId::core_dns())
                    || pod.labels.get("k8s-app").is_some_and(|app| app == "kube-dns"))
        };
        let wanted =
            PodNetwork { dns: worked.dns && run.state().await?.pods.in_namespace("kube-system").any(is_dns), ..worked };
        let cause = match run.world.machines.try_pod_network(&node.login, &run.hop, &run.config, wanted).await? {
            Ok(works) => works.lacks(wanted).map(|lack| format!("a pod there cannot {lack}, as one could before")),
            Err(reason) => Some(format!("a pod could start there before, and now {reason}")),
        };
        cause.map_or(Ok(()), |cause| Err(not_yet(format!("the pod network on {} is broken: {cause}", node.name))))
    };
    let limit = (run.plan.timeouts.ready / 3).max(LEAST_PATIENCE);
    let hint = format!("{} stays cordoned. Check its CNI plugin, kube-proxy and its firewall.", node.name);
    run.wait_for(node, limit).until(works).await.map_err(|problem| problem.hint(hint))
}

/// Each kubelet deletes the mirror pod of its test pod by itself, in a few seconds.
pub async fn await_clearing(run: &Run<'_>) {
    let are_gone = async || {
        let is_left =
            run.state().await?.pods.in_namespace("kube-system").any(|pod| pod.name.starts_with("kupgrade-probe-"));
        if is_left { Err(not_yet("a test pod is still there")) } else { Ok(()) }
    };
    run.wait_for(None, CLEARING_LIMIT).until(are_gone).await.ok();
}
