//! Gives a node the files that the ConfigMaps call for, and restarts what reads them. If that does not come back, the old files do.

use super::{ready, reboot};
use crate::engine::assessment::generate;
use crate::engine::steps::prelude::*;
use crate::engine::steps::shared::{pod_network, static_pods};
use crate::model::host::drift::applied::{self, Comparison, KUBELET, Reconfiguration, is_certificate};
use crate::model::k8s::{API_SERVER, ETCD};
use crate::planner::configure::drains_for;
use crate::ports::{Configuration, Host};
use crate::preflight;

pub async fn run(cx: &Context<'_>, node: &Target) -> Result<(), Error> {
    let earlier = settle(cx, node).await?;
    let facts = hosts::confirm(cx, node).await?;
    let generate = async || Ok(generate::base(cx.world.machines, node, &facts, &cx.config).await?);
    let generated = cx.wait(node).until(generate).await?;
    let compare = |facts: &Facts| {
        let comparison = Comparison::of(&node.name, facts, &generated, &cx.config);
        let reconfiguration =
            comparison.merge(&facts.applied.clone().unwrap_or_default(), cx.plan.overwrites(&node.name));
        (comparison, reconfiguration)
    };
    let (comparison, reconfiguration) = compare(&facts);

    let configured = async {
        check(cx, node, &facts, &comparison, &reconfiguration).await?;
        if !reconfiguration.documents.is_empty() {
            replace_files(cx, node, &facts, &comparison, &reconfiguration).await?;
        }
        let Err(error) = ready::explained(cx, node, comes_back(cx, node).await).await else {
            // If the trouble is another member's, a second restart here would cost etcd its quorum.
            if node.is_control_plane() && cx.config.has_local_etcd() {
                let members = async || cx.world.etcd.members(&node.login, &cx.config).await.map_err(not_yet);
                cx.wait(node)
                    .until(async || hosts::living(cx, members().await?).check_healthy().map_err(not_yet))
                    .await?;
            }
            let left = compare(&hosts::facts(cx, node).await?).1.documents.into_keys().next();
            return left.map_or(Ok(()), |part| Err(Cause::NotConfigured { part }.into()));
        };
        Err(match undo(cx, node).await {
            Ok(()) => error.detail(format!("{} has its old files again", node.name)),
            Err(second) => error.detail(second.to_string()),
        })
    };
    let ended = configured.await;
    // An earlier command may have run the detach hook.
    let is_resumed = earlier != JobState::NotStarted || reconfiguration.documents.is_empty();
    match !node.plan.is_drained() && (is_resumed || reconfiguration.restarts().contains(&API_SERVER)) {
        true => static_pods::attach_after(cx, node, ended).await,
        false => ended,
    }
}

/// Sees an earlier command's job to its end. One that a power cut has ended may have left files that do not work.
pub async fn settle(cx: &Context<'_>, node: &Target) -> Result<JobState, Error> {
    let earlier = static_pods::last_try(cx, node, JobName::Configure).await?;
    if matches!(earlier, JobState::Failed(_)) {
        undo(cx, node).await?;
    }
    Ok(earlier)
}

async fn undo(cx: &Context<'_>, node: &Target) -> Result<(), Error> {
    jobs::run(cx, Some(node), node, Job::Configure { node: &node.name, new: None }).await
}

/// On a resume, the node goes on whatever the findings say, and the ConfigMaps may have changed since it began.
async fn check(
    cx: &Context<'_>,
    node: &Target,
    facts: &Facts,
    comparison: &Comparison,
    reconfiguration: &Reconfiguration,
) -> Result<(), Error> {
    let refusals = preflight::configure::refusals(&node.name, facts, comparison, reconfiguration, &cx.config);
    if let Some(refusal) = preflight::weigh(cx.plan, refusals).into_iter().find(|finding| finding.blocks()) {
        return Err(Cause::Refused { reason: format!("{}\n{}", refusal.message, refusal.hint) }.into());
    }
    if node.plan.is_drained() {
        return cx.wait(node).until(async || reconcile::check_drained(cx, node).await).await;
    }
    match drains_for(comparison, reconfiguration, &node.name, &*cx.await_state(Some(node)).await?) {
        Some(setting) => Err(Cause::NeedsDrain { setting }.into()),
        None => Ok(()),
    }
}

async fn replace_files(
    cx: &Context<'_>,
    node: &Target,
    facts: &Facts,
    comparison: &Comparison,
    reconfiguration: &Reconfiguration,
) -> Result<(), Error> {
    let (restarts, is_drained) = (&reconfiguration.restarts(), node.plan.is_drained());
    if restarts.contains(&API_SERVER) {
        static_pods::await_another_api_server(cx, node).await?;
        if !is_drained {
            static_pods::detach(cx, node).await?;
        }
    }
    if restarts.contains(&ETCD) {
        reboot::can_be_spared(cx, node, facts.control_plane.as_ref()).await?;
    }
    let applied = &facts.applied.clone().into_iter().flatten().chain(comparison.wanted.clone()).collect();
    let on = Host { node: &node.name, facts, config: &cx.config };
    let new = Configuration { on, documents: &reconfiguration.documents, restarts, applied, is_drained };
    let ended = jobs::run(cx, Some(node), node, Job::Configure { node: &node.name, new: Some(new) }).await;
    ended.map_err(|error| if error.hint().is_some() { error } else { error.during(During::Configuring) })
}

/// The job has seen the components up. This is what the cluster makes of them.
async fn comes_back(cx: &Context<'_>, node: &Target) -> Result<(), Error> {
    if node.is_control_plane() {
        ready::serves(cx, node, None).await?;
    }
    let is_ready = async || {
        let live =
            cx.world.cluster.node(&node.name).await?.ok_or_else(|| Cause::NodeGone { node: node.name.clone() })?;
        require(live.ready, || format!("not Ready: {}", live.not_ready_reason))
    };
    cx.wait(node).until(is_ready).await?;
    if !node.plan.is_drained() {
        return Ok(());
    }
    // A setting that takes a drain may leave a kubelet Ready that can start no pod.
    let saved = cx.saved(node)?;
    ready::runs_its_pods(cx, node, &saved).await?;
    pod_network::after(cx, node, &saved).await
}

pub fn commands(list: &mut CommandList<'_>, node: &Target) {
    let (own, parts) = (&*node.name, list.execution.changing.get(&node.name).cloned().unwrap_or_default());
    let restarts = applied::restarts(&parts);
    let files = |list: &mut CommandList<'_>| {
        for certificate in parts.iter().filter(|part| is_certificate(part)) {
            list.runs(own, format!("kubeadm init phase certs {} --config …", certificate.replace('/', "-")));
        }
        if parts.iter().any(|part| part == KUBELET) {
            list.runs(own, "systemctl restart kubelet");
        }
        if !restarts.is_empty() {
            list.may_run(own, "pull_image …");
            list.restart_static_pods(own, false);
            list.may_run(own, format!("curl -X DELETE /api/v1/namespaces/kube-system/pods/…-{own}"));
        }
    };
    match restarts.contains(&API_SERVER) && !node.plan.is_drained() {
        true => static_pods::commands(list, node, files),
        false => files(list),
    }
    if node.plan.is_drained() {
        list.try_pod_network(own);
    }
}
