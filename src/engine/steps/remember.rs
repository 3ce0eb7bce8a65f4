//! Records what the node is, while it still is.

use std::time::Duration;

use crate::engine::reconcile;
use crate::engine::run::Run;
use crate::engine::wait::{not_yet, require};
use crate::engine::{backup, kept, pod_network, settings};
use crate::model::host::{ControlPlane, Facts, PodNetwork};
use crate::model::memory::Memory;
use crate::model::problem::Problem;
use crate::model::progress::Record;
use crate::model::step::{Step, Way};
use crate::model::turn::Turn;
use crate::route::Target;

/// Kubernetes takes under a minute to notice that a machine is off.
const DEATH_NOTICE: Duration = Duration::from_secs(90);

pub async fn run(run: &Run<'_>, node: &Target) -> Result<(), Problem> {
    if run.progress().is_half_done(&node.name) {
        return Ok(());
    }
    let (facts, pod_network) =
        if node.course.dead { (facts_of_dead(run, node).await?, None) } else { facts_of_living(run, node).await? };
    let cluster = run.world.cluster;
    let remember = async || {
        let live = cluster.node(&node.name).await?.ok_or_else(|| Problem::new("its Node is gone"))?;
        if run.progress().turns.get(&node.name).and_then(Turn::saved).is_some_and(|saved| saved.uid != live.uid) {
            reconcile::attempt(run, node).await?;
            return Err(not_yet("its Node is a new one"));
        }
        let csi_drivers = cluster.csi_drivers(&node.name).await?;
        Ok(Memory::of(&live, &facts, &*run.state().await?, csi_drivers))
    };
    let mut memory = run.wait(node).until(remember).await?;
    memory.pod_network = pod_network;
    memory.has_kept_files = !node.course.dead && node.way() != Way::InPlace;
    run.record(Record::Remembered { node: node.name.clone(), memory: Box::new(memory) })
}

async fn facts_of_living(run: &Run<'_>, node: &Target) -> Result<(Facts, Option<PodNetwork>), Problem> {
    let fresh = run.fresh_facts.borrow_mut().remove(&node.name);
    let facts = match fresh {
        Some(facts) => facts,
        None => run.confirm_host(node).await?,
    };
    if node.is_control_plane() && facts.control_plane.is_none() {
        return Err(Problem::new("it has no kube-apiserver manifest that says where it listens"));
    }
    let is_upgraded = run.progress().has_begun(&node.name, Step::Upgrade);
    let keep = async || match node.way() {
        Way::InPlace => settings::save(run, node, &facts, is_upgraded).await,
        _ => kept::save_with(run, node, node, &facts).await,
    };
    let wait = run.wait(node);
    let (_, _, pod_network) = tokio::try_join!(
        backup::node_files(run, Some(node), node),
        wait.until(keep),
        wait.until(async || pod_network::before(run, node).await),
    )?;
    Ok((facts, pod_network))
}

/// A slip of the finger must not remove a living node.
pub async fn is_really_dead(run: &Run<'_>, node: &Target) -> Result<(), Problem> {
    let is_silent = async || {
        require(run.world.cluster.node(&node.name).await?.is_none_or(|live| !live.ready), || {
            "its kubelet still reports it Ready".to_owned()
        })
    };
    run.wait_for(node, DEATH_NOTICE)
        .until(is_silent)
        .await
        .map_err(|problem| problem.hint("Pass --dead only for a machine that is off for good."))
}

/// A dead machine tells nothing, so a living one of the same role and pool stands in for it.
async fn facts_of_dead(run: &Run<'_>, node: &Target) -> Result<Facts, Problem> {
    let peer = run.peer(node).await?;
    let state = run.wait(node).until(async || run.state().await).await?;
    let live = state.nodes.get(&node.name).cloned().unwrap_or_default();
    drop(state);
    let mut facts = Facts::default();
    if let Some(peer) = peer.filter(|_| node.way() == Way::Successor) {
        facts = run.confirm_host(&peer).await?;
    }
    if node.is_control_plane() {
        let mut peer_url = None;
        if run.config.has_local_etcd() {
            let (_, members) = run.wait(node).until(async || run.members(Some(node)).await).await?;
            let member = members
                .0
                .iter()
                .find(|member| member.peer_hosts().any(|host| live.has_address(host)))
                .or(members.0.iter().find(|member| member.name == node.name));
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
