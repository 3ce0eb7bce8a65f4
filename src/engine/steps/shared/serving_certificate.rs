//! A kubelet with `serverTLSBootstrap` serves no logs until its request for a certificate is approved.

use std::collections::BTreeSet;

use serde_json::json;

use crate::engine::prelude::*;
use crate::model::host::drift::document::list;
use crate::model::k8s::{Request, SIGNER, serving_request};

const REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";

/// An attempt that succeeds once the kubelet answers the API server, if it did before.
/// `had_one` is as in the facts of its machine.
pub async fn attempt(cx: &Context<'_>, node: &Target, had_one: Option<bool>) -> Result<(), Halt> {
    let approves = cx.plan.approve_serving_certificates;
    let is_needed = had_one.map_or(cx.config.bootstraps_serving_certificates(), |had| had || approves);
    let Some(through) = cx.control_planes().into_iter().next().filter(|_| is_needed) else { return Ok(()) };
    let (machines, name) = (cx.world.machines, &node.name);
    let get = async |path: String| {
        Ok::<_, Halt>(machines.try_requests(&through.login, &[Request::get(path)]).await?.pop().unwrap_or_default())
    };
    let health = get(format!("/api/v1/nodes/{name}/proxy/healthz")).await?;
    if health.is_success() {
        return Ok(());
    }
    let mut reason = "see `kubectl get csr`, or add `approveServingCertificates: true` to the plan".to_owned();
    if approves {
        reason = "it has not asked for one yet".to_owned();
        let live = get(format!("/api/v1/nodes/{name}")).await?.body;
        let addresses = list(&live["status"]["addresses"]).iter().filter_map(|address| address["address"].as_str());
        let own: BTreeSet<String> = addresses.chain([&**name]).map(str::to_owned).collect();
        let requests = get(format!("{REQUESTS}?fieldSelector=spec.signerName%3D{SIGNER}")).await?.body;
        for request in list(&requests["items"]).iter().filter(|request| serving_request::is_pending_from(request, name))
        {
            let id = request["metadata"]["name"].as_str().unwrap_or_default();
            if let Err(objection) = serving_request::check(request, name, &own) {
                reason = format!("kupgrade does not approve {id}: {objection}");
                continue;
            }
            let condition = json!({ "type": "Approved", "status": "True", "reason": "KupgradeApprove" });
            let patch =
                json!({ "metadata": { "uid": request["metadata"]["uid"] }, "status": { "conditions": [condition] } });
            let reply =
                machines.send(&through.login, Request::patch(format!("{REQUESTS}/{id}/approval"), patch)).await?;
            if reply.is_success() {
                let message = format!("approved {id}, the request of {name}'s kubelet for a serving certificate");
                cx.notice(Some(node), message);
            } else {
                reason = reply.message();
            }
        }
    }
    Err(not_yet(format!("its kubelet's serving certificate needs approval: {reason}\n{}", health.message())))
}
