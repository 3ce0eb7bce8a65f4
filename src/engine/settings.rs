//! Carries a node's hand edits through each kubeadm command that would undo them.

use std::time::Duration;

use serde_json::Value;

use super::generate;
use super::run::Run;
use super::wait::{Halt, not_yet};
use crate::model::cluster::ETCD;
use crate::model::drift::document::same;
use crate::model::drift::node::{NodeSettings, Overrides};
use crate::model::host::{Facts, Generated, Manifests};
use crate::model::memory::Memory;
use crate::model::request::Request;
use crate::model::restart::Restart;
use crate::route::Target;
use crate::world::{Fault, Generate};

/// For what an upgrade can do without, while the API is down.
const GLANCE: Duration = Duration::from_secs(15);

/// As they are now.
pub async fn read(run: &Run<'_>, node: &Target, facts: &Facts) -> Result<NodeSettings, Halt> {
    let settings = with_base(run, node, facts).await?;
    if settings.count_edits() == 0 {
        return Ok(settings);
    }
    // If someone has installed another kubeadm since `facts`, its own choices would show as edits.
    let now = run.world.machines.facts(&node.login, &run.config).await?;
    if now.kubeadm == facts.kubeadm { Ok(settings) } else { with_base(run, node, &now).await }
}

async fn with_base(run: &Run<'_>, node: &Target, facts: &Facts) -> Result<NodeSettings, Halt> {
    match generate::base(run.world.machines, node, facts, &run.config).await {
        Err(Fault::Refused(_)) if run.plan.overwrites(&node.turn) => Ok(of(run, node, facts, &Generated::default())),
        base => Ok(of(run, node, facts, &base?)),
    }
}

fn of(run: &Run<'_>, node: &Target, facts: &Facts, base: &Generated) -> NodeSettings {
    NodeSettings::of(&node.name, facts, base, &run.config, run.progress().kubelet_config(&run.config))
}

/// The same, with what the cluster says of the node.
pub async fn read_all(run: &Run<'_>, node: &Target, facts: &Facts) -> Result<NodeSettings, Halt> {
    let effective = async || {
        let through = run.control_planes().into_iter().next().ok_or_else(|| not_yet("no control plane"))?;
        let request = Request::get(format!("/api/v1/nodes/{}/proxy/configz", node.name));
        let reply = run.world.machines.try_requests(&through.login, &[request]).await?.pop().unwrap_or_default();
        Ok(reply.body["kubeletconfig"].clone())
    };
    let wait = run.wait_for(node, GLANCE);
    let (settings, effective) = tokio::join!(read(run, node, facts), wait.once(effective));
    let live = run.state().await.ok().and_then(|state| state.nodes.get(&node.name).cloned());
    let metadata = live.map(|live| Memory::lasting(&live.identity)).unwrap_or_default();
    Ok(NodeSettings { effective_kubelet: effective.unwrap_or_default(), metadata, ..settings? })
}

/// In place, for `verify`. Once the node `has_changed`, what was saved earlier stands.
pub async fn save(run: &Run<'_>, node: &Target, facts: &Facts, has_changed: bool) -> Result<(), Halt> {
    let earlier = run.world.machines.saved_settings(&node.login, &run.hop).await?;
    if earlier.is_some() && has_changed {
        return Ok(());
    }
    let mut settings = read_all(run, node, facts).await?;
    // `advance` may have pointed the kubelet at its own API server.
    if let Some(earlier) = earlier.filter(|earlier| !earlier.has_own_server && !settings.has_own_server) {
        settings.kubelet_server = earlier.kubelet_server;
    }
    Ok(run.world.machines.save_settings(&node.login, &run.hop, &settings).await?)
}

/// The kubelet-config ConfigMap's document, as `advance` has left it.
async fn shared(run: &Run<'_>, node: &Target) -> Value {
    let read = async || Ok(run.world.cluster.config().await?.kubelet);
    run.wait_for(node, GLANCE).once(read).await.unwrap_or_else(|| run.config.kubelet.clone())
}

/// With no manifests, which takes no kubeadm.
async fn of_kubelet(run: &Run<'_>, node: &Target, facts: &Facts) -> Result<NodeSettings, Halt> {
    let patches = run.world.machines.generated(&node.login, Generate::new(&node.name, facts, &run.config)).await?;
    Ok(of(run, node, facts, &patches))
}

/// What the target's kubeadm writes, where that is needed for a merge.
async fn new_manifests(
    run: &Run<'_>,
    node: &Target,
    facts: &Facts,
    settings: &NodeSettings,
) -> Result<Manifests, Halt> {
    if !settings.needs_manifest_patches() {
        return Ok(Manifests::new());
    }
    let question = Generate { manifests: true, ..Generate::new(&node.name, facts, &run.config).by_kubeadm(run.hop.to) };
    Ok(run.world.machines.generated(&node.login, question).await?.manifests)
}

pub async fn for_advance(run: &Run<'_>, node: &Target, facts: &Facts) -> Result<Overrides, Halt> {
    Ok(of_kubelet(run, node, facts).await?.for_upgrade(&Manifests::new(), &shared(run, node).await, false))
}

pub async fn for_upgrade(run: &Run<'_>, node: &Target, facts: &Facts) -> Result<Overrides, Halt> {
    let settings = read(run, node, facts).await?;
    let new = new_manifests(run, node, facts, &settings).await?;
    Ok(settings.for_upgrade(&new, &shared(run, node).await, run.plan.overwrites(&node.turn)))
}

pub async fn for_restart(run: &Run<'_>, node: &Target) -> Result<Restart, Halt> {
    let facts = run.world.machines.facts(&node.login, &run.config).await?;
    let settings = of_kubelet(run, node, &facts).await?;
    let merged = settings.merge_kubelet(&shared(run, node).await, run.plan.overwrites(&node.turn)).document;
    let config = Some(merged).filter(|merged| !merged.is_null() && !same("", merged, &facts.kubelet_config));
    Ok(Restart::of(node.role(), &facts, config))
}

/// With the address at which the node finds the API until it has joined.
pub async fn for_join(run: &Run<'_>, node: &Target, memory: &Memory) -> Result<(Overrides, String), Halt> {
    let machines = run.world.machines;
    let (facts, saved) =
        tokio::join!(machines.facts(&node.login, &run.config), machines.saved_settings(&node.login, &run.hop));
    let facts = Facts {
        control_plane: memory.control_plane.clone(),
        cri_socket: memory.cri_socket.clone(),
        running_flags: memory.kubelet_flags.clone(),
        ..facts?
    };
    let mut overrides = Overrides::default();
    if let Some(saved) = saved? {
        // kubeadm reads the plan's patches, and looks for the CA's key.
        if saved.needs_manifest_patches() {
            machines.restore_files(&node.login, &run.hop).await?;
        }
        let new = new_manifests(run, node, &facts, &saved).await?;
        let renames = saved.renames_to(&node.name, &[facts.address().to_owned(), facts.default_ip.clone()]);
        overrides = saved.for_join(&new, &shared(run, node).await, run.plan.overwrites(&node.turn), renames);
    }
    if overrides.patches.contains_key(ETCD) {
        let (_, members) = run.members(Some(node)).await?;
        let others = members.0.iter().filter(|member| !member.name.is_empty());
        overrides
            .join_etcd(others.flat_map(|member| member.peer_urls.iter().map(|url| format!("{}={url}", member.name))));
    }
    let server = &run.config.join_server;
    if !facts.is_loopback(server) {
        return Ok((overrides, server.clone()));
    }
    // A proxy on the machine itself may be a static pod, which does not run yet.
    overrides.kubelet_server.get_or_insert_with(|| server.clone());
    let through = run.control_planes().into_iter().find(|other| other.name != node.name);
    let listens = match through {
        Some(through) => machines.facts(&through.login, &run.config).await?.control_plane,
        None => None,
    };
    Ok((overrides, listens.map_or_else(|| server.clone(), |listens| listens.url())))
}
