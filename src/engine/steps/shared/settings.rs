//! Carries a node's hand edits through each kubeadm command that would undo them.

use serde_json::Value;

use super::hosts;
use crate::engine::assessment::generate;
use crate::engine::prelude::*;
use crate::model::host::drift::document::same;
use crate::model::host::drift::node::{NodeSettings, Overrides};
use crate::model::host::{Generated, Manifests, Restart};
use crate::model::k8s::{ETCD, Request};
use crate::ports::Generate;

/// For what an upgrade can do without, while the API is down.
const GLANCE: Duration = Duration::from_secs(15);

/// As they are now.
pub async fn read(cx: &Context<'_>, node: &Target, facts: &Facts) -> Result<NodeSettings, Halt> {
    let settings = with_base(cx, node, facts).await?;
    if settings.count_edits() == 0 {
        return Ok(settings);
    }
    // If someone has installed another kubeadm since `facts`, its own choices would show as edits.
    let now = cx.world.machines.facts(&node.login, &cx.config).await?;
    if now.kubeadm == facts.kubeadm { Ok(settings) } else { with_base(cx, node, &now).await }
}

async fn with_base(cx: &Context<'_>, node: &Target, facts: &Facts) -> Result<NodeSettings, Halt> {
    match generate::base(cx.world.machines, node, facts, &cx.config).await {
        Err(Fault::Refused(_)) if cx.plan.overwrites(&node.original) => Ok(of(cx, node, facts, &Generated::default())),
        base => Ok(of(cx, node, facts, &base?)),
    }
}

fn of(cx: &Context<'_>, node: &Target, facts: &Facts, base: &Generated) -> NodeSettings {
    NodeSettings::of(&node.name, facts, base, &cx.config, cx.progress().kubelet_config(&cx.config))
}

/// The same, with what the cluster says of the node.
pub async fn read_all(cx: &Context<'_>, node: &Target, facts: &Facts) -> Result<NodeSettings, Halt> {
    let effective = async || {
        let through = cx.control_planes().into_iter().next().ok_or_else(|| not_yet("no control plane"))?;
        let request = Request::get(format!("/api/v1/nodes/{}/proxy/configz", node.name));
        let reply = cx.world.machines.try_requests(&through.login, &[request]).await?.pop().unwrap_or_default();
        Ok(reply.body["kubeletconfig"].clone())
    };
    let wait = cx.wait_for(node, GLANCE);
    let (settings, effective) = tokio::join!(read(cx, node, facts), wait.once(effective));
    let live = cx.state().await.ok().and_then(|state| state.nodes.get(&node.name).cloned());
    let metadata = live.map(|live| SavedNode::lasting(&live.metadata)).unwrap_or_default();
    Ok(NodeSettings { effective_kubelet: effective.unwrap_or_default(), metadata, ..settings? })
}

/// In place, for `verify`. Once the node `has_changed`, what was saved earlier stands.
pub async fn save(cx: &Context<'_>, node: &Target, facts: &Facts, has_changed: bool) -> Result<(), Halt> {
    let earlier = cx.world.machines.saved_settings(&node.login, &cx.hop).await?;
    if earlier.is_some() && has_changed {
        return Ok(());
    }
    let mut settings = read_all(cx, node, facts).await?;
    // `advance` may have pointed the kubelet at its own API server.
    if let Some(earlier) = earlier.filter(|earlier| !earlier.has_own_server && !settings.has_own_server) {
        settings.kubelet_server = earlier.kubelet_server;
    }
    Ok(cx.world.machines.save_settings(&node.login, &cx.hop, &settings).await?)
}

/// The kubelet-config ConfigMap's document, as `advance` has left it.
async fn shared(cx: &Context<'_>, node: &Target) -> Value {
    let read = async || Ok(cx.world.cluster.config().await?.kubelet);
    cx.wait_for(node, GLANCE).once(read).await.unwrap_or_else(|| cx.config.kubelet.clone())
}

/// With no manifests, which takes no kubeadm.
pub async fn of_kubelet(cx: &Context<'_>, node: &Target, facts: &Facts) -> Result<NodeSettings, Halt> {
    let patches = cx.world.machines.generated(&node.login, Generate::new(&node.name, facts, &cx.config)).await?;
    Ok(of(cx, node, facts, &patches))
}

/// What the target's kubeadm writes, where that is needed for a merge.
async fn new_manifests(
    cx: &Context<'_>,
    node: &Target,
    facts: &Facts,
    settings: &NodeSettings,
) -> Result<Manifests, Halt> {
    if !settings.needs_manifest_patches() {
        return Ok(Manifests::new());
    }
    let question = Generate { manifests: true, ..Generate::new(&node.name, facts, &cx.config).by_kubeadm(cx.hop.to) };
    Ok(cx.world.machines.generated(&node.login, question).await?.manifests)
}

pub async fn for_advance(cx: &Context<'_>, node: &Target, facts: &Facts) -> Result<Overrides, Halt> {
    Ok(of_kubelet(cx, node, facts).await?.for_upgrade(&Manifests::new(), &shared(cx, node).await, false))
}

pub async fn for_upgrade(cx: &Context<'_>, node: &Target, facts: &Facts) -> Result<Overrides, Halt> {
    let settings = read(cx, node, facts).await?;
    let new = new_manifests(cx, node, facts, &settings).await?;
    Ok(settings.for_upgrade(&new, &shared(cx, node).await, cx.plan.overwrites(&node.original)))
}

pub async fn for_restart(cx: &Context<'_>, node: &Target) -> Result<Restart, Halt> {
    let facts = cx.world.machines.facts(&node.login, &cx.config).await?;
    let settings = of_kubelet(cx, node, &facts).await?;
    let merged = settings.merge_kubelet(&shared(cx, node).await, cx.plan.overwrites(&node.original)).document;
    let mut config = Some(merged).filter(|merged| !merged.is_null() && !same("", merged, &facts.kubelet_config));
    // With another configuration, the kubelet has to forget which CPUs its pods have.
    if config.take_if(|_| !node.plan.is_drained()).is_some() {
        cx.notice(Some(node), "its kubelet's configuration stays as it is until an upgrade drains the node");
    }
    // A worker's own facts do not say who would sign its request.
    let facts = Facts { external_ca: cx.has_external_ca || facts.external_ca, ..facts };
    Ok(Restart::of(node.role(), &facts, config, cx.hop.to))
}

/// With the address at which the node finds the API until it has joined.
pub async fn for_join(cx: &Context<'_>, node: &Target, saved_node: &SavedNode) -> Result<(Overrides, String), Halt> {
    let machines = cx.world.machines;
    let (facts, saved) =
        tokio::join!(machines.facts(&node.login, &cx.config), machines.saved_settings(&node.login, &cx.hop));
    let facts = Facts {
        control_plane: saved_node.control_plane.clone(),
        cri_socket: saved_node.cri_socket.clone(),
        running_flags: saved_node.kubelet_flags.clone(),
        ..facts?
    };
    let mut overrides = Overrides::default();
    if let Some(saved) = saved? {
        // kubeadm reads the plan's patches, and looks for the CA's key.
        if saved.needs_manifest_patches() {
            machines.restore_files(&node.login, &cx.hop).await?;
        }
        let new = new_manifests(cx, node, &facts, &saved).await?;
        let renames = saved.renames_to(&node.name, &[facts.address().to_owned(), facts.default_ip.clone()]);
        overrides = saved.for_join(&new, &shared(cx, node).await, cx.plan.overwrites(&node.original), renames);
    }
    if overrides.patches.contains_key(ETCD) {
        let (_, members) = hosts::etcd_members(cx, Some(node)).await?;
        let others = members.0.iter().filter(|member| !member.name.is_empty());
        overrides
            .join_etcd(others.flat_map(|member| member.peer_urls.iter().map(|url| format!("{}={url}", member.name))));
    }
    let server = &cx.config.join_server;
    if !facts.is_loopback(server) {
        return Ok((overrides, server.clone()));
    }
    // A proxy on the machine itself may be a static pod, which does not run yet.
    overrides.kubelet_server.get_or_insert_with(|| server.clone());
    let through = cx.control_planes().into_iter().find(|other| other.name != node.name);
    let listens = match through {
        Some(through) => machines.facts(&through.login, &cx.config).await?.control_plane,
        None => None,
    };
    Ok((overrides, listens.map_or_else(|| server.clone(), |listens| listens.url())))
}
