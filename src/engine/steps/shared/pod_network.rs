//! Sees that a pod on a node can do after its upgrade what one could do before.

use crate::engine::prelude::*;
use crate::model::host::PodNetwork;

/// An attempt takes up to 40 s to fail.
const LEAST_PATIENCE: Duration = Duration::from_secs(60);
const CLEARING_LIMIT: Duration = Duration::from_secs(15);

pub async fn before(cx: &Context<'_>, node: &Target) -> Result<Option<PodNetwork>, Halt> {
    let has_room = cx.state().await?.has_room_for_a_pod(&node.name);
    let tried = match has_room {
        true => cx.world.machines.try_pod_network(&node.login, &cx.hop, &cx.config, PodNetwork::WORKING).await?,
        false => Err("the node has no room for it".to_owned()),
    };
    let name = &node.name;
    match &tried {
        Err(reason) => {
            cx.notice(Some(node), format!("{name}'s pod network will not be checked, for lack of a test pod: {reason}"))
        }
        Ok(works) => works.lacks(PodNetwork::WORKING).into_iter().for_each(|lack| {
            let message = format!("a pod on {name} cannot {lack} even now, so that will not be asked of it afterwards");
            cx.notice(Some(node), message)
        }),
    }
    Ok(tried.ok())
}

pub async fn after(cx: &Context<'_>, node: &Target, saved: &SavedNode) -> Result<(), Error> {
    let Some(worked) = saved.pod_network else { return Ok(()) };
    let works = async || {
        if !cx.state().await?.has_room_for_a_pod(&node.name) {
            return Ok(());
        }
        // The only nodes that CoreDNS may run on can be out of service, this one among them.
        let wanted = PodNetwork { dns: worked.dns && cx.state().await?.pods.serve_dns(), ..worked };
        let cause = match cx.world.machines.try_pod_network(&node.login, &cx.hop, &cx.config, wanted).await? {
            Ok(works) => works.lacks(wanted).map(|lack| format!("a pod there cannot {lack}, as one could before")),
            Err(reason) => Some(format!("a pod could start there before, and now {reason}")),
        };
        cause.map_or(Ok(()), |cause| Err(not_yet(format!("the pod network on {} is broken: {cause}", node.name))))
    };
    let limit = (cx.plan.timeouts.ready / 3).max(LEAST_PATIENCE);
    let probing = During::ProbingPodNetwork { node: node.name.clone() };
    cx.wait_for(node, limit).until(works).await.map_err(|error| error.during(probing))
}

/// Each kubelet deletes the mirror pod of its test pod by itself, in a few seconds.
pub async fn await_clearing(cx: &Context<'_>) {
    let are_gone = async || {
        let is_left =
            cx.state().await?.pods.in_namespace("kube-system").any(|pod| pod.name.starts_with("kupgrade-probe-"));
        if is_left { Err(not_yet("a test pod is still there")) } else { Ok(()) }
    };
    cx.wait_for(None, CLEARING_LIMIT).until(are_gone).await.ok();
}
