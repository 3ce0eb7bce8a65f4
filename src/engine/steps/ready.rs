//! Returns a node to service once what runs on it says so. kubeadm's exit status does not.

use std::collections::BTreeSet;

use super::verify;
use crate::engine::run::Run;
use crate::engine::wait::{Halt, not_yet, require};
use crate::engine::{pod_network, reconcile, serving_certificate};
use crate::model::cluster::{CONTROLLER_MANAGER, ClusterState};
use crate::model::host::ControlPlane;
use crate::model::memory::{HOLDING_TAINT, Memory, REVISION_ANNOTATION, UNINITIALIZED_TAINT};
use crate::model::node::{Identity, Node};
use crate::model::pod::{Pod, WorkloadId};
use crate::model::problem::Problem;
use crate::model::progress::Record;
use crate::model::step::{Step, Way};
use crate::model::words;
use crate::route::Target;

pub async fn run(run: &Run<'_>, node: &Target) -> Result<(), Problem> {
    let memory = run.memory(node)?;
    let kubelet = async { run.wait(node).until(async || node_is_ready(run, node, &memory).await).await };
    let healthy = async {
        let healthy = match &memory.control_plane {
            Some(listens) => tokio::try_join!(kubelet, control_plane(run, node, listens)).map(drop),
            None => kubelet.await,
        };
        explained(run, node, healthy).await?;
        pod_network::after(run, node, &memory).await
    };
    tokio::select! {
        biased;
        healthy = healthy => healthy?,
        changed = reconcile::keep_checking(run, node) => return Err(changed),
    }
    let reopen = |identity: &mut Identity| {
        if node.way() != Way::InPlace {
            memory.restore(identity);
        }
        memory.reopen(identity);
        identity
            .annotations
            .extend(run.plan.revision.clone().map(|revision| (REVISION_ANNOTATION.to_owned(), revision)));
    };
    let finish = async || {
        let uid = reconcile::edit_sparing_pods(run, node, &memory, reopen).await?;
        run.record(Record::Registered { node: node.turn.clone(), uid })?;
        Ok(run.world.cluster.revoke_tokens(&run.hop, Some(&node.name)).await?)
    };
    run.wait(node).until(finish).await
}

async fn node_is_ready(run: &Run<'_>, node: &Target, memory: &Memory) -> Result<(), Halt> {
    let state = run.state().await?;
    let is_accepted = run.progress().turns.get(&node.turn).is_some_and(|turn| turn.is_accepted);
    let rebooted = run.progress().has_begun(&node.turn, Step::Reboot) && !is_accepted;
    let is_new = |live: &&Node| {
        if node.way() == Way::InPlace {
            !rebooted || live.boot_id != memory.machine.boot_id
        } else {
            is_accepted || live.uid != memory.uid
        }
    };
    let live = state.nodes.get(&node.name).filter(|live| live.kubelet == Some(run.hop.to)).filter(is_new);
    let live = live.ok_or_else(|| not_yet(format!("the kubelet has not reported {} yet", run.hop.to)))?;
    require(!live.identity.has_taint(UNINITIALIZED_TAINT), || "its cloud has not initialised it".to_owned())?;
    // Before it is Ready: the pod network's own DaemonSet may need its labels, or mind the taint.
    if live.identity.has_taint(HOLDING_TAINT) {
        drop(state);
        let inherit = |identity: &mut Identity| {
            memory.restore(identity);
            Memory::close(identity);
        };
        reconcile::edit_sparing_pods(run, node, memory, inherit).await?;
        return Err(not_yet("its DaemonSets are starting"));
    }
    require(live.ready, || format!("not Ready: {}", live.not_ready_reason))?;
    let (missing, stale) = daemons(&state, live, memory, rebooted, run.plan.restart_daemon_sets && !is_accepted);
    drop(state);
    for pod in stale {
        run.world.cluster.restart_pod(&pod).await?;
    }
    require(missing.is_empty(), || format!("no ready pod here yet of {}", words::some(&missing)))?;

    if !memory.csi_drivers.is_empty() {
        let drivers: BTreeSet<String> = run.world.cluster.csi_drivers(&node.name).await?.into_keys().collect();
        require(drivers.is_superset(&memory.csi_drivers), || {
            format!("CSI drivers not back yet: {}", words::some(memory.csi_drivers.difference(&drivers)))
        })?;
    }
    serving_certificate::attempt(run, node, memory).await
}

/// The DaemonSets that are not back, and the old pods that are to be recreated. One whose pod was
/// there before a taint or a label changed has no right to return, and is not waited for.
fn daemons(
    state: &ClusterState,
    node: &Node,
    memory: &Memory,
    rebooted: bool,
    recreate: bool,
) -> (Vec<WorkloadId>, Vec<Pod>) {
    let lasting = Identity { labels: node.identity.labels.clone(), ..memory.identity.clone() };
    let (mut missing, mut stale) = (Vec::new(), Vec::new());
    for (id, was) in memory
        .daemon_sets
        .iter()
        .filter(|(id, _)| state.workloads.get(*id).is_some_and(|set| set.placement.admits(&node.name, &lasting)))
    {
        let pods = || state.pods.on(&node.name).filter(|pod| pod.daemon_set() == Some(id));
        // Until the kubelet has looked, a pod's status is still that of before the reboot.
        let is_old = |pod: &Pod| pod.uid == was.uid && (recreate || (rebooted && pod.container_id == was.container));
        stale.extend(pods().filter(|pod| recreate && pod.uid == was.uid && !pod.terminating).cloned());
        missing.extend((!pods().any(|pod| pod.serves() && !is_old(pod))).then(|| id.clone()));
    }
    (missing, stale)
}

/// Its own API server is ready at the target version, its member votes, and a controller manager leads.
pub async fn control_plane(run: &Run<'_>, node: &Target, listens: &ControlPlane) -> Result<(), Problem> {
    let mut first_stamp = None;
    let healthy = async || {
        // A renewal is proof of life that needs no two clocks to agree.
        let stamp = run.world.cluster.leadership(CONTROLLER_MANAGER).await?.map(|held| held.stamp);
        let renewed = stamp.is_some() && *first_stamp.get_or_insert_with(|| stamp.clone()) != stamp;
        let elects = !run.config.disables_leader_election();
        require(renewed || !elects, || "no controller manager has renewed its lease yet".to_owned())?;
        verify::api_server(run, node).await?;
        if run.config.has_local_etcd() {
            let members = run.world.etcd.members(&node.login, &run.config).await.map_err(not_yet)?;
            require(members.at(listens.etcd_host()).is_some(), || "it is not a member of etcd".to_owned())?;
            members.check_healthy().map_err(not_yet)?;
        }
        Ok(())
    };
    run.wait(node).until(healthy).await
}

/// Adds to a failure what the node's own logs say of it.
pub async fn explained(run: &Run<'_>, node: &Target, result: Result<(), Problem>) -> Result<(), Problem> {
    let Err(mut problem) = result else { return Ok(()) };
    match run.world.machines.complaints(&node.login, &run.hop).await {
        Ok(lines) => problem.details.extend(lines),
        Err(fault) => problem.details.push(format!("the kubelet's log could not be read: {fault}")),
    }
    Err(problem)
}
