//! Declares success from what is running.

use futures::future::try_join_all;

use crate::engine::run::Run;
use crate::engine::wait::{Halt, not_yet, require};
use crate::engine::{compare, pod_network};
use crate::model::cluster::{API_SERVER, COMPONENTS, ClusterState};
use crate::model::pod::{Phase, Pod, WorkloadId};
use crate::model::problem::Problem;
use crate::model::step::Step;
use crate::model::version::Version;
use crate::route::Target;

pub async fn run(run: &Run<'_>) -> Result<(), Problem> {
    let control_planes: Vec<Target> = run.control_planes().into_iter().filter(Target::is_included).collect();
    let answers = async || {
        try_join_all(control_planes.iter().map(|node| serves_logs(run, node))).await?;
        if control_planes.is_empty() { Ok(()) } else { voters(run).await }
    };
    run.wait(None).until(answers).await?;
    let mut addons = [WorkloadId::kube_proxy(), WorkloadId::core_dns()].map(|addon| (addon, Vec::new()));
    let settled = async || {
        let state = run.state().await?;
        // A rollout takes longer the more nodes there are, so it is waited for before they are all looked at.
        if run.progress().cluster.done.contains(&Step::Addons) {
            proxy_template(run, &state)?;
            addons.iter_mut().try_for_each(|(addon, behind)| rolled_out(&state, addon, behind))?;
        }
        run.present().await.iter().try_for_each(|node| versions(run, &state, node))?;
        run.progress().baseline.check(&state).map_err(not_yet)
    };
    run.wait(None).until(settled).await?;
    let (compared, ()) = tokio::join!(compare::run(run), pod_network::await_clearing(run));
    compared
}

fn versions(run: &Run<'_>, state: &ClusterState, node: &Target) -> Result<(), Halt> {
    let (name, to) = (&node.name, run.hop.to);
    require(state.nodes.get(name).is_some_and(|live| live.kubelet == Some(to)), || {
        format!("{name}'s kubelet does not run {to}")
    })?;
    COMPONENTS.iter().filter(|_| node.is_control_plane()).try_for_each(|component| {
        let running = state.component(component, name).is_some_and(|pod| {
            pod.phase == Phase::Running && Version::of_image(&pod.image).is_none_or(|own| own == to)
        });
        require(running, || format!("{name}'s {component} does not run {to}"))
    })
}

pub fn proxy_template(run: &Run<'_>, state: &ClusterState) -> Result<(), Halt> {
    let proxy = state.workloads.get(&WorkloadId::kube_proxy()).filter(|_| !run.config.disables("proxy"));
    require(proxy.is_none_or(|proxy| Version::of_image(&proxy.image) == Some(run.hop.to)), || {
        format!("kube-proxy's DaemonSet does not name {}", run.hop.to)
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
            && pod.phase != Phase::Finished
            && (!pod.ready || Version::of_image(&pod.image) != version)
    };
    while behind.pop_if(|object| !state.pods.get(object).is_some_and(is_behind)).is_some() {}
    if behind.is_empty() {
        behind.extend(state.pods.of(addon).filter(|pod| is_behind(pod)).map(Pod::object));
    }
    require(behind.is_empty(), || format!("{addon} is still rolling out"))
}

pub async fn api_server(run: &Run<'_>, node: &Target) -> Result<(), Halt> {
    let version = run
        .world
        .machines
        .api_server(&node.login)
        .await
        .map_err(|fault| not_yet(format!("{}'s API server is not ready: {fault}", node.name)))?;
    require(version == run.hop.to, || format!("{}'s API server runs {version}", node.name))
}

/// Logs need the API server's own credentials for kubelets, which a missed migration breaks.
async fn serves_logs(run: &Run<'_>, node: &Target) -> Result<(), Halt> {
    api_server(run, node).await?;
    // Nobody had approved its kubelet's serving certificate, so there were no logs before either.
    let saved = run.progress().turns.get(&node.turn).and_then(|turn| turn.saved()?.has_serving_certificate);
    if saved == Some(false) && !run.plan.approve_serving_certificates {
        return Ok(());
    }
    let pod = run.state().await?.component(API_SERVER, &node.name).cloned();
    let pod = pod.ok_or_else(|| not_yet(format!("{}'s API server has no pod yet", node.name)))?;
    run.world
        .machines
        .read_log(&node.login, &pod)
        .await
        .map_err(|fault| not_yet(format!("pod logs do not come through {}: {fault}", node.name)))
}

async fn voters(run: &Run<'_>) -> Result<(), Halt> {
    if !run.config.has_local_etcd() {
        return Ok(());
    }
    let (_, members) = run.members(None).await?;
    members.check_healthy().map_err(not_yet)?;
    let (voters, nodes) = (members.voters().count(), run.state().await?.control_planes().count());
    require(voters == nodes, || format!("etcd has {voters} voters for {nodes} control planes"))
}
