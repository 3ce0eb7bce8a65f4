//! Returns a node to service once what runs on it says so. kubeadm's exit status does not.

use std::collections::BTreeSet;

use crate::engine::steps::cluster::verify;
use crate::engine::steps::prelude::*;
use crate::engine::steps::shared::{pod_network, serving_certificate};
use crate::model::host::ControlPlane;
use crate::model::k8s::{CONTROLLER_MANAGER, Node};
use crate::model::upgrade::{HOLDING_TAINT, REVISION_ANNOTATION, UNINITIALIZED_TAINT};

pub async fn run(cx: &Context<'_>, node: &Target) -> Result<(), Error> {
    let saved = cx.saved(node)?;
    let kubelet = runs_its_pods(cx, node, &saved);
    let healthy = async {
        let healthy = match &saved.control_plane {
            Some(listens) => tokio::try_join!(kubelet, control_plane(cx, node, listens)).map(drop),
            None => kubelet.await,
        };
        explained(cx, node, healthy).await?;
        pod_network::after(cx, node, &saved).await
    };
    tokio::select! {
        biased;
        healthy = healthy => healthy?,
        changed = reconcile::keep_checking(cx, node) => return Err(changed),
    }
    let uncordon = |metadata: &mut NodeMetadata| {
        if node.strategy() != Strategy::InPlace {
            saved.restore(metadata);
        }
        saved.uncordon(metadata);
        metadata
            .annotations
            .extend(cx.plan.revision.clone().map(|revision| (REVISION_ANNOTATION.to_owned(), revision)));
    };
    let finish = async || {
        let uid = reconcile::edit_sparing_pods(cx, node, &saved, uncordon).await?;
        cx.record(Record::Registered { node: node.original.clone(), uid })?;
        Ok(cx.world.cluster.revoke_tokens(&cx.hop, Some(&node.name)).await?)
    };
    cx.wait(node).until(finish).await
}

pub async fn runs_its_pods(cx: &Context<'_>, node: &Target, saved: &SavedNode) -> Result<(), Error> {
    cx.wait(node).until(async || node_is_ready(cx, node, saved).await).await
}

async fn node_is_ready(cx: &Context<'_>, node: &Target, saved: &SavedNode) -> Result<(), Halt> {
    let state = cx.state().await?;
    let is_accepted = cx.progress().nodes.get(&node.original).is_some_and(|upgrade| upgrade.is_accepted);
    let rebooted = cx.progress().nodes.get(&node.original).is_some_and(NodeProgress::reboots);
    let is_new = |live: &&Node| {
        if node.strategy() == Strategy::InPlace {
            !rebooted || live.boot_id != saved.machine.boot_id
        } else {
            is_accepted || live.uid != saved.uid
        }
    };
    let live = state
        .nodes
        .get(&node.name)
        .filter(|live| live.kubelet == Some(cx.hop.to) || cx.hop.kind.keeps_versions())
        .filter(is_new);
    let live = live.ok_or_else(|| not_yet(format!("the kubelet has not reported {} yet", cx.hop.to)))?;
    require(!live.metadata.has_taint(UNINITIALIZED_TAINT), || "its cloud has not initialised it".to_owned())?;
    // Before it is Ready: the pod network's own DaemonSet may need its labels, or mind the taint.
    if live.metadata.has_taint(HOLDING_TAINT) {
        drop(state);
        let inherit = |metadata: &mut NodeMetadata| {
            saved.restore(metadata);
            SavedNode::cordon(metadata);
        };
        reconcile::edit_sparing_pods(cx, node, saved, inherit).await?;
        return Err(not_yet("its DaemonSets are starting"));
    }
    require(live.ready, || format!("not Ready: {}", live.not_ready_reason))?;
    let (missing, stale) = daemons(&state, live, saved, rebooted, cx.plan.restart_daemon_sets && !is_accepted);
    drop(state);
    for pod in stale {
        cx.world.cluster.restart_pod(&pod).await?;
    }
    require(missing.is_empty(), || format!("no ready pod here yet of {}", words::some(&missing)))?;

    if !saved.csi_drivers.is_empty() {
        let drivers: BTreeSet<String> = cx.world.cluster.csi_drivers(&node.name).await?.into_keys().collect();
        require(drivers.is_superset(&saved.csi_drivers), || {
            format!("CSI drivers not back yet: {}", words::some(saved.csi_drivers.difference(&drivers)))
        })?;
    }
    serving_certificate::attempt(cx, node, saved.has_serving_certificate).await
}

/// The DaemonSets that are not back, and the old pods that are to be recreated. One whose pod was
/// there before a taint or a label changed has no right to return, and is not waited for.
fn daemons(
    state: &ClusterState,
    node: &Node,
    saved: &SavedNode,
    rebooted: bool,
    recreate: bool,
) -> (Vec<WorkloadId>, Vec<Pod>) {
    let lasting = NodeMetadata { labels: node.metadata.labels.clone(), ..saved.metadata.clone() };
    let (mut missing, mut stale) = (Vec::new(), Vec::new());
    let admits =
        |id: &WorkloadId| state.workloads.get(id).is_some_and(|set| set.placement.admits(&node.name, &lasting));
    for (id, was) in saved.daemon_sets.iter().filter(|(id, _)| admits(id)) {
        let pods = || state.pods.on(&node.name).filter(|pod| pod.daemon_set() == Some(id));
        // Until the kubelet has looked, a pod's status is still that of before the reboot.
        let is_old = |pod: &Pod| pod.uid == was.uid && (recreate || (rebooted && pod.container_id == was.container));
        stale.extend(pods().filter(|pod| recreate && pod.uid == was.uid && !pod.terminating).cloned());
        missing.extend((!pods().any(|pod| pod.serves() && !is_old(pod))).then(|| id.clone()));
    }
    (missing, stale)
}

/// Its own API server is ready at the target version, its member votes, and a controller manager leads.
pub async fn control_plane(cx: &Context<'_>, node: &Target, listens: &ControlPlane) -> Result<(), Error> {
    serves(cx, node, Some(listens)).await
}

/// The same, but with no `listens` it leaves out etcd's members.
pub async fn serves(cx: &Context<'_>, node: &Target, listens: Option<&ControlPlane>) -> Result<(), Error> {
    let mut first_stamp = None;
    let healthy = async || {
        // A renewal is proof of life that needs no two clocks to agree.
        let stamp = cx.world.cluster.leadership(CONTROLLER_MANAGER).await?.map(|held| held.stamp);
        let renewed = stamp.is_some() && *first_stamp.get_or_insert_with(|| stamp.clone()) != stamp;
        let elects = !cx.config.disables_leader_election();
        require(renewed || !elects, || "no controller manager has renewed its lease yet".to_owned())?;
        verify::api_server(cx, node).await?;
        if let Some(listens) = listens.filter(|_| cx.config.has_local_etcd()) {
            let members = cx.world.etcd.members(&node.login, &cx.config).await.map_err(not_yet)?;
            require(members.at(listens.etcd_host()).is_some(), || "it is not a member of etcd".to_owned())?;
            hosts::living(cx, members).check_healthy().map_err(not_yet)?;
        }
        Ok(())
    };
    cx.wait(node).until(healthy).await
}

/// Adds to a failure what the node's own logs say of it.
pub async fn explained(cx: &Context<'_>, node: &Target, result: Result<(), Error>) -> Result<(), Error> {
    let Err(mut error) = result else { return Ok(()) };
    match cx.world.machines.complaints(&node.login, &cx.hop).await {
        Ok(lines) => error.details.extend(lines),
        Err(fault) => error.details.push(format!("the kubelet's log could not be read: {fault}")),
    }
    Err(error)
}

pub fn commands(list: &mut CommandList<'_>, node: &Target) {
    let new = &machine_after(node);
    if list.plan.restart_daemon_sets {
        list.may_run(API, "DELETE /api/v1/namespaces/…/pods/…");
    }
    if list.plan.approve_serving_certificates {
        list.may_run(
            "(a control plane)",
            "curl -X PATCH /apis/certificates.k8s.io/v1/certificatesigningrequests/…/approval",
        );
    }
    list.try_pod_network(new);
    let name = if node.strategy() == Strategy::NewMachine && node.plan.new_machine.is_none() { "…" } else { new };
    list.add(
        API,
        format!("PATCH /api/v1/nodes/{name}"),
        node.strategy() == Strategy::InPlace && !node.plan.is_drained(),
    );
    list.runs(API, format!("DELETE {TOKENS}"));
}
