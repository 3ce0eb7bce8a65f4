//! Keeps the journal true to the cluster. A person may do anything to a node, at any time, so each
//! step that cannot be undone has the node looked at again just before it acts.

use std::time::Duration;

use tokio::time::sleep;

use super::inspect::{self, Inspector, known_uid};
use super::kept;
use super::run::Run;
use super::wait::{Halt, not_yet, require};
use crate::model::budget::broken_by;
use crate::model::cluster::ClusterState;
use crate::model::memory::Memory;
use crate::model::no_execute;
use crate::model::node::{Identity, Taint};
use crate::model::observation::Observation;
use crate::model::phase::NodePhase;
use crate::model::pod::Pod;
use crate::model::problem::Problem;
use crate::model::progress::Record;
use crate::model::step::{Step, Way};
use crate::model::turn::Turn;
use crate::route::Target;
use crate::world::Fault;

/// For a kubelet to report to a Node that is new to it.
const REPORT_LIMIT: Duration = Duration::from_secs(60);
const RECHECK: Duration = Duration::from_secs(10);

pub struct Reconciled {
    pub phase: NodePhase,
    pub seen: Observation,
    /// Whether the journal or the Node had to be changed.
    pub has_changed: bool,
}

/// An attempt that makes the journal agree with the cluster, and gives a Node back what it has lost.
pub async fn attempt(run: &Run<'_>, node: &Target) -> Result<Reconciled, Halt> {
    let node = &node.clone().with_host_key(&run.progress());
    let (mut turn, mut seen) = observe(run, node).await?;
    let mut has_changed = false;
    if NodePhase::of(&turn, &seen, run.hop.to) == NodePhase::NodeDeleted {
        create_again(run, node, &turn, &seen).await?;
        has_changed = true;
        (turn, seen) = once_healthy(run, node).await?;
    }
    let phase = NodePhase::of(&turn, &seen, run.hop.to);
    if phase == NodePhase::Reset && node.way() == Way::InPlace {
        let problem =
            Problem::new(format!("{} has been reset by hand, and an upgrade in place joins no node", node.name));
        return Err(problem.hint(format!("Join it with `kubeadm join`, or pass --dead {}.", node.name)).into());
    }
    if let Some(correction) = phase.correction(&turn, &seen, run.hop.to) {
        if phase == NodePhase::Upgraded || correction.redo.contains(&Step::Reset) {
            kept::restore(run, node).await;
        }
        run.notice(Some(node), inspect::account(node, &correction, &seen, &run.hop));
        run.record(Record::Corrected { node: node.turn.clone(), correction })?;
        has_changed = true;
    }
    has_changed |= follow_metadata(run, node, &seen).await?;
    Ok(Reconciled { phase, seen, has_changed })
}

/// For the start of a step's attempt. If the step is no longer the node's next, it goes no further.
pub async fn check(run: &Run<'_>, node: &Target) -> Result<Reconciled, Halt> {
    let before = run.progress().corrections(&node.turn);
    let reconciled = attempt(run, node).await?;
    if run.progress().corrections(&node.turn) == before {
        Ok(reconciled)
    } else {
        Err(Problem::new(format!("{} has been changed by hand", node.name)).into())
    }
}

/// For an attempt that may stop the node's pods.
pub async fn check_drained(run: &Run<'_>, node: &Target) -> Result<(), Halt> {
    if node.course.dead {
        return Ok(());
    }
    match check(run, node).await {
        Ok(Reconciled { phase: NodePhase::Changing, seen, .. }) if seen.is_unreachable => {
            Err(not_yet(format!("{} does not answer", node.name)))
        }
        Ok(Reconciled { phase: NodePhase::InService | NodePhase::Joined | NodePhase::Upgraded, seen, .. })
            if seen.is_open() =>
        {
            Err(Problem::new(format!("{} has been put back in service", node.name)).into())
        }
        // The API that would tell is waiting for this very node.
        Err(Halt::NotYet(_))
            if run.api_may_wait_for(node)
                && matches!(run.world.machines.api_server(&node.login).await, Err(Fault::Refused(_))) =>
        {
            Ok(())
        }
        checked => checked.map(drop),
    }
}

/// For a long wait, in which a person may lose patience.
pub async fn keep_checking(run: &Run<'_>, node: &Target) -> Problem {
    loop {
        sleep(RECHECK).await;
        if let Err(Halt::Failed(problem)) = check(run, node).await {
            return problem;
        }
    }
}

/// For a node that an earlier command has left. Someone may have joined it a moment ago.
pub async fn on_resume(run: &Run<'_>, node: &Target) -> Result<Reconciled, Problem> {
    let look = async || {
        let (turn, seen) = observe(run, node).await?;
        let phase = NodePhase::of(&turn, &seen, run.hop.to);
        let is_joining =
            matches!(phase, NodePhase::InService | NodePhase::Drained) && seen.was_reset(&turn) && !seen.is_healthy();
        if is_joining {
            once_healthy(run, node).await?;
        }
        // A person may have reset it since, and joined it again.
        if phase == NodePhase::Joined && !turn.steps.done.contains(&Step::Ready) {
            kept::restore(run, node).await;
        }
        attempt(run, node).await
    };
    run.wait_for(node, 2 * REPORT_LIMIT).until(look).await
}

/// Says whether anything was found to have changed under a step that has failed.
pub async fn after_failure(run: &Run<'_>, node: &Target, step: Step) -> bool {
    let node = run.subject_of(node, step);
    let is_kept = |turn: &Turn| inspect::saved(&node, turn).is_some() && !node.course.dead;
    if !run.progress().turns.get(&node.turn).is_some_and(is_kept) {
        return false;
    }
    run.wait_for(&node, 2 * REPORT_LIMIT).once(async || unless_removed(run, &node).await).await.unwrap_or(false)
}

/// Acts if the watches show no Node, or another, where the journal knows of one. That costs no call.
pub async fn follow_nodes(run: &Run<'_>, node: &Target) -> Result<(), Problem> {
    let machines = inspect::machines_of(node, &run.progress());
    for machine in machines {
        let Ok(state) = run.state().await else { break };
        let live = state.nodes.get(&machine.name).map(|live| live.uid.clone());
        drop(state);
        let is_other = |turn: &Turn| known_uid(&machine, turn).is_some_and(|uid| Some(uid) != live.as_deref());
        if run.progress().turns.get(&machine.turn).is_some_and(is_other) {
            run.wait(node).until(async || unless_removed(run, &machine).await).await?;
        }
    }
    Ok(())
}

/// Says whether anything had to be changed.
async fn unless_removed(run: &Run<'_>, node: &Target) -> Result<bool, Halt> {
    let (turn, seen) = observe(run, node).await?;
    Ok(!inspect::is_removed(run.plan, node, &turn, &seen) && attempt(run, node).await?.has_changed)
}

pub async fn observe(run: &Run<'_>, node: &Target) -> Result<(Turn, Observation), Halt> {
    let turn = run.progress().turns.get(&node.turn).cloned();
    let turn = turn.ok_or_else(|| Problem::new(format!("the upgrade of {} has not begun", node.turn)))?;
    let control_planes = run.control_planes();
    let inspector =
        Inspector { view: run.world.view(), hop: &run.hop, config: &run.config, control_planes: &control_planes };
    // Pods that a drain has had to leave are borne with for as long as their budgets have room.
    let may_stop =
        |pods: &[Pod], state: &ClusterState| run.ledger.borrow().has_left(pods) && broken_by(pods, state).is_none();
    let seen = inspector.observe(node, &turn, may_stop).await?;
    Ok((turn, seen))
}

/// What there is to see once a kubelet that runs has had time to report.
async fn once_healthy(run: &Run<'_>, node: &Target) -> Result<(Turn, Observation), Halt> {
    let has_reported = async || {
        let (_, seen) = observe(run, node).await?;
        require(seen.is_healthy() || !seen.kubelet_runs(), || format!("{} is not Ready yet", node.name))
    };
    run.wait_for(node, REPORT_LIMIT).until(has_reported).await.ok();
    observe(run, node).await
}

/// A kubelet that is running takes to the new Node, with no restart.
async fn create_again(run: &Run<'_>, node: &Target, turn: &Turn, seen: &Observation) -> Result<(), Halt> {
    let name = &node.name;
    let Some(saved) = inspect::saved(node, turn).filter(|_| seen.machine.is_some()) else {
        let problem = Problem::new(format!("the Node {name} has been deleted, and its machine does not answer"));
        return Err(problem
            .hint(format!("Bring the machine back, or pass --dead {name} if it is off for good."))
            .into());
    };
    let again = inspect::node_again(node, turn, saved, &*run.state().await?);
    run.world.cluster.create_node(&again).await.map_err(not_yet)?;
    run.notice(
        Some(node),
        format!("the Node {name} had been deleted, and is created again with its labels and taints"),
    );
    Ok(())
}

/// For an edit that may give a Node its taints back, while pods may be running on it. Gives its UID.
pub async fn edit_sparing_pods(
    run: &Run<'_>,
    node: &Target,
    saved: &Memory,
    change: impl FnOnce(&mut Identity),
) -> Result<String, Halt> {
    let may_delete_pods = saved.identity.taints.iter().any(|taint| taint.effect == "NoExecute");
    let pods = if may_delete_pods { run.world.cluster.pods_on(&node.name).await? } else { Vec::new() };
    let mut held = Vec::new();
    let edit = |identity: &mut Identity| {
        let live = identity.clone();
        change(identity);
        held = no_execute::hold_back(&saved.identity, &live, identity, &pods);
    };
    let uid = run.edit_node(node, edit).await?;
    for Taint { key, value, .. } in held {
        let (name, value) = (&node.name, value.unwrap_or_default());
        run.notice(
            Some(node),
            format!(
                "the taint {key}:NoExecute would delete pods that have landed on {name}, so it has {key}:NoSchedule while \
                 they are there. Unless the run drains it, move them and run `kubectl taint node {name} {key}={value}:NoExecute`"
            ),
        );
    }
    Ok(uid)
}

/// A Node that has been made anew gets its metadata back, and says so. One that has been edited keeps the edits.
async fn follow_metadata(run: &Run<'_>, node: &Target, seen: &Observation) -> Result<bool, Halt> {
    let Some(turn) = run.progress().turns.get(&node.turn).cloned() else { return Ok(false) };
    let (Some(live), Some(saved), Some(uid)) = (&seen.node, inspect::saved(node, &turn), known_uid(node, &turn)) else {
        return Ok(false);
    };
    let (mut identity, is_anew) = (live.identity.clone(), live.uid != uid);
    if is_anew {
        saved.restore(&mut identity);
        if identity != live.identity {
            edit_sparing_pods(run, node, saved, |identity| saved.restore(identity)).await?;
            run.notice(Some(node), format!("the Node {} is a new one, and has its labels and taints back", node.name));
        }
    }
    let (name, uid, identity) = (node.turn.clone(), live.uid.clone(), Memory::edited_to(saved, &identity));
    if node.is_successor() || turn.steps.done.contains(&Step::Delete) {
        is_anew.then(|| run.record(Record::Registered { node: name, uid })).transpose()?;
    } else if is_anew || identity != saved.identity {
        run.record(Record::Metadata { node: name, uid, identity })?;
    }
    Ok(is_anew)
}
