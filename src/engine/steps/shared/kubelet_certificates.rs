//! A kubelet whose certificate has expired cannot ask for another, so a control plane signs one for it.

use super::command_list::CommandList;
use super::{hosts, jobs};
use crate::engine::prelude::*;
use crate::engine::steps::node::ready;
use crate::model::host::renewal::{Certificates, KUBELET_CLIENT, KUBELET_SERVING};
use crate::ports::Host;

/// All of the machine's, and not only its kubelet's.
pub async fn read(cx: &Context<'_>, node: &Target) -> Result<Certificates, Error> {
    let all = cx.wait(None).until(async || Ok(cx.world.machines.certificates(&node.login, &cx.config).await?)).await?;
    let matters = all.get(KUBELET_SERVING).is_some_and(|own| own.is_due(cx.world.clock.now()));
    Ok(if matters { all.used_by(&hosts::facts(cx, node).await?) } else { all })
}

/// Renews those that are due, and restarts the kubelet.
pub async fn renew(cx: &Context<'_>, node: &Target, certificates: &Certificates, signer: &Target) -> Result<(), Error> {
    let is_due = |name: &str| certificates.of_kubelet_due(cx.world.clock.now()).any(|own| own.name == name);
    let mut client = None;
    if is_due(KUBELET_CLIENT) {
        let on = Host { node: &signer.name, facts: &hosts::facts(cx, signer).await?, config: &cx.config };
        let sign = async || Ok(cx.world.machines.sign_kubelet(&signer.login, &cx.hop, on, &node.name).await?);
        client = Some(Scope::on(&signer.name).over(cx.wait(None).until(sign)).await?);
    }
    let job = Job::Credentials { client: client.as_ref(), renews_serving: is_due(KUBELET_SERVING) };
    ready::explained(cx, node, jobs::run(cx, None, node, job).await).await
}

pub fn commands(list: &mut CommandList<'_>, node: &Target, signer: &str, if_needed: bool) {
    let Some(machine) = list.inventory.machine(&node.name) else { return };
    if machine.certificates.of_kubelet_due(list.inventory.now).next().is_some() {
        list.may_run(
            signer,
            format!("kubeadm kubeconfig user --org system:nodes --client-name system:node:{} --config …", node.name),
        );
        list.add(&node.name, "systemctl restart kubelet", if_needed);
    }
}
