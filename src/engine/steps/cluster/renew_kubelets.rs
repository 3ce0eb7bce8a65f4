//! Gives a new certificate to each kubelet that has failed to rotate its own, and sees that the API takes it.

use futures::{StreamExt, TryStreamExt, stream};

use crate::engine::assessment::gather_facts::HOSTS_AT_ONCE;
use crate::engine::steps::node::ready;
use crate::engine::steps::prelude::*;
use crate::engine::steps::shared::kubelet_certificates;
use crate::engine::steps::shared::{serving_certificate, static_pods};
use crate::model::host::renewal::{Certificates, KUBELET_APPROVED};
use crate::model::k8s::Request;

pub async fn run(cx: &Context<'_>) -> Result<(), Error> {
    let (now, signer) = (cx.world.clock.now(), &cx.control_planes().into_iter().next().ok_or(Cause::NoControlPlane)?);
    let look = async |node: &Target| {
        let earlier = static_pods::outlast(cx, node, &cx.hop, JobName::Credentials).await?;
        Ok::<_, Error>((node.clone(), earlier, kubelet_certificates::read(cx, node).await?))
    };
    let looks = cx.targets.included.iter().map(|node| hosts::on(node, look(node)));
    let nodes: Vec<_> = stream::iter(looks).buffered(HOSTS_AT_ONCE).try_collect().await?;

    let renew = async |(node, earlier, certificates): &(Target, JobState, Certificates)| {
        let is_due = certificates.of_kubelet_due(now).next().is_some() || matches!(earlier, JobState::Failed(_));
        // One that is not Ready for another reason stays so.
        let was_ready = cx.progress().baseline.ready_nodes.contains(&node.name);
        let gets_ready = was_ready || certificates.kubelet_has_expired(now);
        if is_due {
            hosts::confirm(cx, node).await?;
            kubelet_certificates::renew(cx, node, certificates, signer).await?;
        }
        if is_due || *earlier == JobState::Succeeded {
            ready::explained(cx, node, reports(cx, node, signer, gets_ready).await).await?;
        }
        if cx.plan.approve_serving_certificates && certificates.get(KUBELET_APPROVED).is_some_and(|own| own.is_due(now))
        {
            cx.wait(None).until(async || serving_certificate::attempt(cx, node, Some(false)).await).await?;
        }
        Ok(())
    };
    // One that still works is restarted only once the last has come back.
    let (cut_off, working): (Vec<_>, Vec<_>) =
        nodes.iter().partition(|(_, earlier, own)| own.kubelet_has_expired(now) || *earlier == JobState::Succeeded);
    for (nodes, at_once) in [(cut_off, HOSTS_AT_ONCE), (working, 1)] {
        let all = nodes.into_iter().map(|own| hosts::on(&own.0, renew(own)));
        stream::iter(all).buffer_unordered(at_once).try_collect::<()>().await?;
    }
    Ok(())
}

/// A Node stays Ready for as long as no controller manager runs, so only a renewal of its Lease shows a kubelet's health.
async fn reports(cx: &Context<'_>, node: &Target, through: &Target, gets_ready: bool) -> Result<(), Error> {
    let lease = [Request::get(format!("/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/{}", node.name))];
    let mut first = None;
    let has_reported = async || {
        let reply = cx.world.machines.try_requests(&through.login, &lease).await?.pop().unwrap_or_default();
        require(reply.is_success(), || format!("{}'s Lease cannot be read: {}", node.name, reply.message()))?;
        let renewed = &reply.body["spec"]["renewTime"];
        require(first.get_or_insert_with(|| renewed.clone()) != renewed, || {
            format!("{}'s kubelet has not reported yet", node.name)
        })?;
        require(cx.state().await?.nodes.get(&node.name).is_some_and(|live| live.ready || !gets_ready), || {
            format!("{} is not Ready yet", node.name)
        })
    };
    cx.wait(None).until(has_reported).await
}

pub fn commands(list: &mut CommandList<'_>) {
    let (execution, Some(signer)) = (list.execution, list.control_planes.first().copied()) else { return };
    for node in execution.targets.iter().filter(|node| node.is_included()) {
        kubelet_certificates::commands(list, node, &signer.name, node.is_control_plane());
    }
    if list.plan.approve_serving_certificates {
        list.may_run(&signer.name, "curl -X PATCH /apis/certificates.k8s.io/v1/certificatesigningrequests/…/approval");
    }
}
