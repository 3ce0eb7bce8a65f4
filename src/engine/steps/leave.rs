//! Takes a control plane out of the API and out of etcd. `kubeadm reset` would try, but exits 0
//! when it fails.

use std::time::Duration;

use crate::engine::reconcile;
use crate::engine::run::Run;
use crate::engine::wait::{Halt, Wait, not_yet, require};
use crate::model::cluster::{CONTROLLER_MANAGER, SCHEDULER};
use crate::model::host::ControlPlane;
use crate::model::problem::Problem;
use crate::model::quorum::{Member, Members};
use crate::route::Target;
use crate::world::{Fault, Leadership};

/// Long enough for a balancer's health check, or a virtual IP, to move on.
const ENDPOINT_LIMIT: Duration = Duration::from_secs(45);
/// One answer may come from a server that is about to stop.
const ENDPOINT_PROBES: usize = 3;
pub const ELECTED: [&str; 2] = [CONTROLLER_MANAGER, SCHEDULER];

pub async fn run(run: &Run<'_>, node: &Target) -> Result<(), Problem> {
    let memory = run.memory(node)?;
    let listens = memory.control_plane.as_ref().filter(|_| run.config.has_local_etcd());
    if !node.course.dead {
        if let Some(listens) = listens {
            run.wait(node).until(async || hand_over_etcd(run, node, listens).await).await?;
        }
        let stop = async || {
            reconcile::check_drained(run, node).await?;
            Ok(run.world.machines.stop_control_plane(&node.login, &run.hop).await?)
        };
        run.wait(node).until(stop).await?;
        let hint = "Check that the balancer, or the virtual IP, serves every control plane.";
        run.wait_for(node, ENDPOINT_LIMIT)
            .under(None)
            .until(async || endpoint_answers(run, node).await)
            .await
            .map_err(|problem| problem.hint(hint))?;
        run.wait(node).until(async || free_leases(run, |held| held.hostname == memory.machine.hostname).await).await?;
    }
    match listens {
        Some(listens) => run.wait(node).until(async || remove_member(run, node, listens).await).await,
        None => Ok(()),
    }
}

/// Both kupgrade's own way to the API, and the nodes', which may be another.
async fn endpoint_answers(run: &Run<'_>, node: &Target) -> Result<(), Halt> {
    let silent = |fault: Fault| not_yet(format!("the cluster's address does not answer without this node: {fault}"));
    for _ in 0..ENDPOINT_PROBES {
        run.world.cluster.probe().await.map_err(silent)?;
    }
    match run.control_planes().iter().find(|other| other.name != node.name) {
        Some(survivor) => run.world.machines.probe(&survivor.login, &run.config.join_server).await.map_err(silent),
        None => Ok(()),
    }
}

/// Starts the control plane again, and says whether it could: not once its member has gone.
pub async fn undo(run: &Run<'_>, node: &Target, wait: &Wait<'_>) -> Result<bool, Problem> {
    if let Some(listens) = run.memory(node)?.control_plane.filter(|_| run.config.has_local_etcd()) {
        // With no answer from etcd, the node is likelier to be needed than to have been removed.
        if run.members(Some(node)).await.is_ok_and(|(_, members)| members.at(listens.etcd_host()).is_none()) {
            return Ok(false);
        }
    }
    wait.until(async || Ok(run.world.machines.start_control_plane(&node.login, &run.hop).await?)).await?;
    wait.until(async || run.world.machines.api_server(&node.login).await.map_err(not_yet)).await?;
    Ok(true)
}

pub struct Spare {
    survivor: Target,
    members: Members,
    member: Member,
}

/// The node's member, if it has one, once etcd can do without it.
pub async fn spare_member(run: &Run<'_>, node: &Target, listens: &ControlPlane) -> Result<Option<Spare>, Halt> {
    let (survivor, mut members) = run.members(Some(node)).await?;
    if node.course.dead {
        // Removing a member that does not vote anyway can only help, whoever else is down.
        members
            .0
            .retain(|member| member.trouble.is_none() || member.peer_hosts().any(|host| host == listens.etcd_host()));
    }
    let Some(member) = members.at(listens.etcd_host()).cloned() else {
        return members.check_healthy().map(|()| None).map_err(not_yet);
    };
    members.check_quorum_without(&member).map_err(not_yet)?;
    Ok(Some(Spare { survivor, members, member }))
}

pub async fn hand_over_etcd(run: &Run<'_>, node: &Target, listens: &ControlPlane) -> Result<(), Halt> {
    let Some(Spare { members, member, .. }) =
        spare_member(run, node, listens).await?.filter(|spare| spare.member.leader)
    else {
        return Ok(());
    };
    // The newest member has had its turn, so leadership need not move again.
    let heir = members
        .voters()
        .filter(|other| other.id != member.id)
        .max_by_key(|other| (has_had_its_turn(run, other), other.version));
    let heir = heir.ok_or_else(|| not_yet("etcd has no other voter"))?;
    run.world.etcd.transfer_leadership(&node.login, heir.id, &run.config).await.map_err(not_yet)
}

fn has_had_its_turn(run: &Run<'_>, member: &Member) -> bool {
    run.progress().turns.contains_key(&member.name)
}

/// A stopped controller manager leaves its lease to expire, and nothing leads for 15 s.
pub async fn free_leases(run: &Run<'_>, has_ended: impl Fn(&Leadership) -> bool) -> Result<(), Halt> {
    for component in ELECTED {
        if let Some(held) = run.world.cluster.leadership(component).await?.filter(&has_ended) {
            run.world.cluster.free_leadership(component, &held).await?;
        }
    }
    Ok(())
}

async fn remove_member(run: &Run<'_>, node: &Target, listens: &ControlPlane) -> Result<(), Halt> {
    reconcile::check_drained(run, node).await?;
    let Some(Spare { survivor, member, .. }) = spare_member(run, node, listens).await? else { return Ok(()) };
    // etcd refuses for 5 s after any member has joined or restarted.
    run.world.etcd.remove_member(&survivor.login, member.id, &run.config).await.map_err(not_yet)?;
    let (_, members) = run.members(Some(node)).await?;
    require(members.at(listens.etcd_host()).is_none(), || format!("etcd still lists {}", member.label()))
}
