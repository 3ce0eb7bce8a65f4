//! Declares success from what is running.

use futures::future::try_join_all;

use crate::engine::steps::prelude::*;
use crate::engine::steps::shared::{compare, pod_network};
use crate::model::k8s::{API_SERVER, COMPONENTS, PodPhase};
use crate::model::upgrade::Version;

pub async fn run(cx: &Context<'_>) -> Result<(), Error> {
    let is_untouched =
        |node: &Target| cx.hop.kind == RunKind::Configuration && !cx.progress().nodes.contains_key(&node.name);
    let control_planes: Vec<Target> =
        cx.control_planes().into_iter().filter(|node| node.is_included() && !is_untouched(node)).collect();
    let answers = async || {
        try_join_all(control_planes.iter().map(|node| serves_logs(cx, node))).await?;
        if control_planes.is_empty() { Ok(()) } else { voters(cx).await }
    };
    cx.wait(None).until(answers).await?;
    let mut addons = [WorkloadId::kube_proxy(), WorkloadId::core_dns()].map(|addon| (addon, Vec::new()));
    let settled = async || {
        let state = cx.state().await?;
        // A rollout takes longer the more nodes there are, so it is waited for before they are all looked at.
        if cx.progress().cluster.done.contains(&ClusterStep::Addons) {
            proxy_template(cx, &state)?;
            addons.iter_mut().try_for_each(|(addon, behind)| rolled_out(&state, addon, behind))?;
        }
        if cx.hop.kind.keeps_versions() {
            control_planes.iter().try_for_each(|node| is_shown_ready(&state, node))?;
        }
        nodes::present(cx).await.iter().try_for_each(|node| versions(cx, &state, node))?;
        cx.progress().baseline.check_nodes(&state, |_| false).map_err(not_yet)
    };
    let wait = cx.wait(None);
    wait.until(settled).await?;
    // The last node's pods may still be starting, and the settings do not depend on them.
    let has_recovered = async || cx.progress().baseline.check(&*cx.state().await?).map_err(not_yet);
    let compare = async { if cx.hop.kind.keeps_versions() { Ok(()) } else { compare::run(cx).await } };
    let (recovered, compared, ()) = tokio::join!(wait.until(has_recovered), compare, pod_network::await_clearing(cx));
    recovered.and(compared)
}

/// The kubelet may say so only some seconds after a restart, and the next command goes by it.
fn is_shown_ready(state: &ClusterState, node: &Target) -> Result<(), Halt> {
    let is_ready = state.component(API_SERVER, &node.name).is_some_and(|pod| pod.ready);
    require(is_ready, || format!("the pod of {}'s API server is not ready", node.name))
}

fn versions(cx: &Context<'_>, state: &ClusterState, node: &Target) -> Result<(), Halt> {
    let (name, to) = (&node.name, cx.hop.to);
    require(node.plan.keeps_kubelet() || state.nodes.get(name).is_some_and(|live| live.kubelet == Some(to)), || {
        format!("{name}'s kubelet does not run {to}")
    })?;
    COMPONENTS.iter().filter(|_| node.is_control_plane()).try_for_each(|component| {
        let running = state.component(component, name).is_some_and(|pod| {
            pod.phase == PodPhase::Running
                && (!state.is_soaking(name) || cx.hop.kind.keeps_versions())
                && Version::of_image(&pod.image).is_none_or(|own| cx.hop.may_end_at(own))
        });
        require(running, || format!("{name}'s {component} does not run {to}"))
    })
}

pub fn proxy_template(cx: &Context<'_>, state: &ClusterState) -> Result<(), Halt> {
    let proxy = state.workloads.get(&WorkloadId::kube_proxy()).filter(|_| !cx.config.disables("proxy"));
    require(proxy.is_none_or(|proxy| Version::of_image(&proxy.image) == Some(cx.hop.to)), || {
        format!("kube-proxy's DaemonSet does not name {}", cx.hop.to)
    })
}

/// From the pods themselves: a status reads as up to date until its controller has looked. The pods
/// are gone through again only once all that were `behind` have caught up.
fn rolled_out(state: &ClusterState, addon: &WorkloadId, behind: &mut Vec<String>) -> Result<(), Halt> {
    let Some(workload) = state.workloads.get(addon).filter(|workload| workload.rolls) else { return Ok(()) };
    // An admission webhook may rewrite the registry, so only the versions are compared.
    let version = Version::of_image(&workload.image);
    let is_behind = |pod: &Pod| {
        pod.node.as_ref().and_then(|node| state.nodes.get(node)).is_some_and(|node| node.ready)
            && pod.phase != PodPhase::Finished
            && (!pod.ready || Version::of_image(&pod.image) != version)
    };
    while behind.pop_if(|object| !state.pods.get(object).is_some_and(is_behind)).is_some() {}
    if behind.is_empty() {
        behind.extend(state.pods.of(addon).filter(|pod| is_behind(pod)).map(Pod::object));
    }
    require(behind.is_empty(), || format!("{addon} is still rolling out"))
}

pub async fn api_server(cx: &Context<'_>, node: &Target) -> Result<(), Halt> {
    let version = cx.world.machines.api_server(&node.login).await;
    let version = version.map_err(|fault| not_yet(format!("{}'s API server is not ready: {fault}", node.name)))?;
    // A control plane that a rollback has found unfinished gets its old kubelet before its old components.
    let is_early = cx.hop.kind == RunKind::Rollback && !cx.progress().has_begun(&node.name, NodeStep::Upgrade);
    require(cx.hop.may_end_at(version) || is_early, || format!("{}'s API server runs {version}", node.name))
}

/// Logs need the API server's own credentials for kubelets, which a missed migration breaks.
async fn serves_logs(cx: &Context<'_>, node: &Target) -> Result<(), Halt> {
    api_server(cx, node).await?;
    // Nobody had approved its kubelet's serving certificate, so there were no logs before either.
    let saved = cx.progress().nodes.get(&node.original).and_then(|upgrade| upgrade.known()?.has_serving_certificate);
    let may_lack_one = cx.hop.kind.keeps_versions() && cx.config.bootstraps_serving_certificates();
    if may_lack_one || (saved == Some(false) && !cx.plan.approve_serving_certificates) {
        return Ok(());
    }
    let pod = cx.state().await?.component(API_SERVER, &node.name).cloned();
    let pod = pod.ok_or_else(|| not_yet(format!("{}'s API server has no pod yet", node.name)))?;
    let read = cx.world.machines.read_log(&node.login, &pod).await;
    read.map_err(|fault| not_yet(format!("pod logs do not come through {}: {fault}", node.name)))
}

async fn voters(cx: &Context<'_>) -> Result<(), Halt> {
    if !cx.config.has_local_etcd() {
        return Ok(());
    }
    let (_, members) = hosts::etcd_members(cx, None).await?;
    members.check_healthy().map_err(not_yet)?;
    if cx.hop.kind.keeps_versions() {
        return Ok(());
    }
    let (voters, nodes) = (members.voters().count(), cx.state().await?.control_planes().count());
    require(voters == nodes, || format!("etcd has {voters} voters for {nodes} control planes"))
}

/// It only reads.
pub fn commands(_: &mut CommandList<'_>) {}
