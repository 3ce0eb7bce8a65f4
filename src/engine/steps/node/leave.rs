//! Takes a control plane out of the API and out of etcd. `kubeadm reset` would try, but exits 0
//! when it fails.

use crate::engine::steps::prelude::*;
use crate::model::host::ControlPlane;
use crate::model::k8s::{CONTROLLER_MANAGER, Member, Members, SCHEDULER};

/// Long enough for a load balancer's health check, or a virtual IP, to move on.
const ENDPOINT_LIMIT: Duration = Duration::from_secs(45);
/// One answer may come from a server that is about to stop.
const ENDPOINT_PROBES: usize = 3;
const ELECTED: [&str; 2] = [CONTROLLER_MANAGER, SCHEDULER];

pub async fn run(cx: &Context<'_>, node: &Target) -> Result<(), Error> {
    let saved = cx.saved(node)?;
    let listens = saved.control_plane.as_ref().filter(|_| cx.config.has_local_etcd());
    if !node.is_dead() {
        if let Some(listens) = listens {
            cx.wait(node).until(async || hand_over_etcd(cx, node, listens).await).await?;
        }
        let stop = async || {
            reconcile::check_drained(cx, node).await?;
            Ok(cx.world.machines.stop_control_plane(&node.login, &cx.hop).await?)
        };
        cx.wait(node).until(stop).await?;

        let answers =
            cx.wait_for(node, ENDPOINT_LIMIT).under(None).until(async || endpoint_answers(cx, node).await).await;
        answers.map_err(|error| error.during(During::ProbingEndpoint))?;
        cx.wait(node).until(async || free_leases(cx, &saved.machine.hostname).await).await?;
    }
    match listens {
        Some(listens) => cx.wait(node).until(async || remove_member(cx, node, listens).await).await,
        None => Ok(()),
    }
}

/// Both kupgrade's own way to the API, and the nodes', which may be another.
async fn endpoint_answers(cx: &Context<'_>, node: &Target) -> Result<(), Halt> {
    let silent =
        |fault: Fault| not_yet(format!("the control plane endpoint does not answer without this node: {fault}"));
    for _ in 0..ENDPOINT_PROBES {
        cx.world.cluster.probe().await.map_err(silent)?;
    }
    match cx.control_planes().iter().find(|other| other.name != node.name) {
        Some(survivor) => cx.world.machines.probe(&survivor.login, &cx.config.join_server).await.map_err(silent),
        None => Ok(()),
    }
}

/// Starts the control plane again, and says whether it could: not once its member has gone.
pub async fn undo(cx: &Context<'_>, node: &Target, wait: &Wait<'_>) -> Result<bool, Error> {
    if let Some(listens) = cx.saved(node)?.control_plane.filter(|_| cx.config.has_local_etcd()) {
        // With no answer from etcd, the node is likelier to be needed than to have been removed.
        if hosts::etcd_members(cx, Some(node)).await.is_ok_and(|(_, members)| members.at(listens.etcd_host()).is_none())
        {
            return Ok(false);
        }
    }
    wait.until(async || Ok(cx.world.machines.start_control_plane(&node.login, &cx.hop).await?)).await?;
    wait.until(async || cx.world.machines.api_server(&node.login).await.map_err(not_yet)).await?;
    Ok(true)
}

pub struct Removable {
    survivor: Target,
    members: Members,
    member: Member,
}

/// The node's member, if it has one, once etcd can do without it.
pub async fn removable_member(
    cx: &Context<'_>,
    node: &Target,
    listens: &ControlPlane,
) -> Result<Option<Removable>, Halt> {
    let (survivor, mut members) = hosts::etcd_members(cx, Some(node)).await?;
    if node.is_dead() {
        // Removing a member that does not vote anyway can only help, whoever else is down.
        members
            .0
            .retain(|member| member.trouble.is_none() || member.peer_hosts().any(|host| host == listens.etcd_host()));
    }
    let Some(member) = members.at(listens.etcd_host()).cloned() else {
        return members.check_healthy().map(|()| None).map_err(not_yet);
    };
    members.check_quorum_without(&member).map_err(not_yet)?;
    Ok(Some(Removable { survivor, members, member }))
}

pub async fn hand_over_etcd(cx: &Context<'_>, node: &Target, listens: &ControlPlane) -> Result<(), Halt> {
    let Some(Removable { members, member, .. }) =
        removable_member(cx, node, listens).await?.filter(|removable| removable.member.leader)
    else {
        return Ok(());
    };
    // The newest member is upgraded already, so leadership need not move again.
    let others = members.voters().filter(|other| other.id != member.id);
    let next_leader = others.max_by_key(|other| (is_upgraded(cx, other), other.version));
    let next_leader = next_leader.ok_or_else(|| not_yet("etcd has no other voter"))?;
    cx.world.etcd.transfer_leadership(&node.login, next_leader.id, &cx.config).await.map_err(not_yet)
}

fn is_upgraded(cx: &Context<'_>, member: &Member) -> bool {
    cx.progress().nodes.contains_key(&member.name)
}

/// A stopped controller manager leaves its lease to expire, and nothing leads for 15 s.
async fn free_leases(cx: &Context<'_>, hostname: &str) -> Result<(), Halt> {
    for component in ELECTED {
        if let Some(held) = cx.world.cluster.leadership(component).await?.filter(|held| held.hostname == hostname) {
            cx.world.cluster.free_leadership(component, &held).await?;
        }
    }
    Ok(())
}

async fn remove_member(cx: &Context<'_>, node: &Target, listens: &ControlPlane) -> Result<(), Halt> {
    reconcile::check_drained(cx, node).await?;
    let Some(Removable { survivor, member, .. }) = removable_member(cx, node, listens).await? else { return Ok(()) };
    // etcd refuses for 5 s after any member has joined or restarted.
    cx.world.etcd.remove_member(&survivor.login, member.id, &cx.config).await.map_err(not_yet)?;
    let (_, members) = hosts::etcd_members(cx, Some(node)).await?;
    require(members.at(listens.etcd_host()).is_none(), || format!("etcd still lists {}", member.label()))
}

pub fn commands(list: &mut CommandList<'_>, node: &Target) {
    if !node.is_dead() {
        list.hand_over(node);
        list.stop_static_pods(&node.name, false);
        list.free_leases(API);
    }
    if list.inventory.config.has_local_etcd() {
        list.runs("(another control plane)", "curl …/v3/cluster/member/remove");
    }
}
