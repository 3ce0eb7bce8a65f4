//! Records what the node is, while it still is.

use crate::engine::steps::prelude::*;
use crate::engine::steps::shared::{backup, pod_network};
use crate::model::host::{ControlPlane, PodNetwork};

/// Kubernetes takes under a minute to notice that a machine is off.
const DEATH_NOTICE: Duration = Duration::from_secs(90);

pub async fn run(cx: &Context<'_>, node: &Target) -> Result<(), Error> {
    if cx.progress().is_unfinished(&node.name) {
        return Ok(());
    }
    let (facts, pod_network) =
        if node.is_dead() { (facts_of_dead(cx, node).await?, None) } else { facts_of_living(cx, node).await? };
    let cluster = cx.world.cluster;
    let remember = async || {
        let live = cluster.node(&node.name).await?.ok_or_else(|| Cause::NodeGone { node: node.name.clone() })?;
        if cx.progress().nodes.get(&node.name).and_then(NodeProgress::known).is_some_and(|saved| saved.uid != live.uid)
        {
            reconcile::attempt(cx, node).await?;
            return Err(not_yet("its Node is a new one"));
        }
        let csi_drivers = cluster.csi_drivers(&node.name).await?;
        Ok(SavedNode::of(&live, &facts, &*cx.state().await?, csi_drivers))
    };
    let mut saved = cx.wait(node).until(remember).await?;
    saved.pod_network = pod_network;
    saved.has_preserved_files = !node.is_dead() && node.strategy() != Strategy::InPlace;
    cx.record(Record::Remembered { node: node.name.clone(), saved: Box::new(saved) })
}

async fn facts_of_living(cx: &Context<'_>, node: &Target) -> Result<(Facts, Option<PodNetwork>), Error> {
    let fresh = cx.in_flight.borrow_mut().gate_facts.remove(&node.name);
    let facts = match fresh {
        Some(facts) => facts,
        None => hosts::confirm(cx, node).await?,
    };
    if node.is_control_plane() && facts.control_plane.is_none() {
        return Err(Cause::NoApiServerManifest.into());
    }
    let is_upgraded = cx.progress().has_begun(&node.name, NodeStep::Upgrade);
    let keep = async || match node.strategy() {
        _ if cx.hop.kind.keeps_versions() => Ok(()),
        Strategy::InPlace => settings::save(cx, node, &facts, is_upgraded).await,
        _ => preserved_files::save_with(cx, node, node, &facts).await,
    };
    let wait = cx.wait(node);
    let (_, _, pod_network) = tokio::try_join!(
        backup::node_files(cx, Some(node), node, false),
        wait.until(keep),
        wait.until(async || pod_network::before(cx, node).await),
    )?;
    Ok((facts, pod_network))
}

/// A slip of the finger must not remove a living node.
pub async fn is_really_dead(cx: &Context<'_>, node: &Target) -> Result<(), Error> {
    let is_silent = async || {
        require(cx.world.cluster.node(&node.name).await?.is_none_or(|live| !live.ready), || {
            "its kubelet still reports it Ready".to_owned()
        })
    };
    cx.wait_for(node, DEATH_NOTICE).until(is_silent).await.map_err(|error| error.during(During::AwaitingNotReady))
}

/// A dead machine tells nothing, so a living one of the same role and pool stands in for it.
async fn facts_of_dead(cx: &Context<'_>, node: &Target) -> Result<Facts, Error> {
    let peer = nodes::peer(cx, node).await?;
    let state = cx.await_state(Some(node)).await?;
    let live = state.nodes.get(&node.name).cloned().unwrap_or_default();
    drop(state);
    let mut facts = Facts::default();
    if let Some(peer) = peer.filter(|_| node.strategy() == Strategy::NewMachine) {
        facts = hosts::confirm(cx, &peer).await?;
    }
    if node.is_control_plane() {
        let mut peer_url = None;
        if cx.config.has_local_etcd() {
            let (_, members) = cx.wait(node).until(async || hosts::etcd_members(cx, Some(node)).await).await?;
            let by_address = members.0.iter().find(|member| member.peer_hosts().any(|host| live.has_address(host)));
            let member = by_address.or(members.0.iter().find(|member| member.name == node.name));
            peer_url = member.and_then(|member| member.peer_urls.first().cloned());
        }
        let port = facts.control_plane.map_or(6443, |listens| listens.port);
        facts.control_plane = Some(ControlPlane {
            advertise_address: live.internal_ips.first().cloned().unwrap_or_default(),
            port,
            etcd_peer_url: peer_url,
        });
    }
    Ok(facts)
}

pub fn commands(list: &mut CommandList<'_>, node: &Target) {
    let (own, work) = (&*node.name, list.work.clone());
    if node.is_dead() {
        return;
    }
    if list.execution.kind.is_upgrade() {
        list.add(own, list.archive(), node.is_control_plane());
    }
    list.try_pod_network(own);
    if node.strategy() != Strategy::InPlace {
        list.runs(own, format!("tar -cf {work}/private/kept.tar.new …"));
    }
}
