//! Keeps the journal true to the cluster. A person may do anything to a node, at any time, so each
//! step that cannot be undone has the node looked at again just before it acts.

use tokio::time::sleep;

use super::{nodes, preserved_files};
use crate::engine::assessment::inspect::{self, Inspector, known_uid};
use crate::engine::prelude::*;
use crate::model::k8s::budget::broken_by;
use crate::model::k8s::{Taint, no_execute};
use crate::model::upgrade::{Inspection, NodePhase};

/// For a kubelet to report to a Node that is new to it.
const REPORT_LIMIT: Duration = Duration::from_secs(60);
const RECHECK: Duration = Duration::from_secs(10);

pub struct Reconciled {
    pub phase: NodePhase,
    pub seen: Inspection,
    /// Whether the journal or the Node had to be changed.
    pub has_changed: bool,
}

/// An attempt that makes the journal agree with the cluster, and gives a Node back what it has lost.
pub async fn attempt(cx: &Context<'_>, node: &Target) -> Result<Reconciled, Halt> {
    let node = &node.clone().with_host_key(&cx.progress());
    let (mut upgrade, mut seen) = inspect(cx, node).await?;
    let mut has_changed = false;
    if NodePhase::of(&upgrade, &seen, cx.hop.to) == NodePhase::NodeDeleted {
        create_again(cx, node, &upgrade, &seen).await?;
        has_changed = true;
        (upgrade, seen) = once_healthy(cx, node).await?;
    }
    let phase = NodePhase::of(&upgrade, &seen, cx.hop.to);
    if phase == NodePhase::Reset && node.strategy() == Strategy::InPlace {
        return Err(Cause::ResetByHand { node: node.name.clone() }.into());
    }
    if let Some(correction) = phase.correction(&upgrade, &seen, cx.hop.to) {
        if phase == NodePhase::Upgraded || correction.redo.contains(&NodeStep::Reset) {
            preserved_files::restore(cx, node).await;
        }
        cx.notice(Some(node), inspect::account(node, &correction, &seen, &cx.hop));
        cx.record(Record::Corrected { node: node.original.clone(), correction })?;
        has_changed = true;
    }
    has_changed |= follow_metadata(cx, node, &seen).await?;
    Ok(Reconciled { phase, seen, has_changed })
}

/// For the start of a step's attempt. If the step is no longer the node's next, it goes no further.
pub async fn check(cx: &Context<'_>, node: &Target) -> Result<Reconciled, Halt> {
    let before = cx.progress().corrections(&node.original);
    let reconciled = attempt(cx, node).await?;
    if cx.progress().corrections(&node.original) == before {
        Ok(reconciled)
    } else {
        Err(Cause::ChangedByHand { node: node.name.clone() }.into())
    }
}

/// For an attempt that may stop the node's pods.
pub async fn check_drained(cx: &Context<'_>, node: &Target) -> Result<(), Halt> {
    if node.is_dead() {
        return Ok(());
    }
    match check(cx, node).await {
        Ok(_) if node.strategy() == Strategy::InPlace && !node.plan.is_drained() => Ok(()),
        Ok(Reconciled { phase: NodePhase::Changing, seen, .. }) if seen.is_unreachable => {
            Err(not_yet(format!("{} does not answer", node.name)))
        }
        Ok(Reconciled { phase: NodePhase::InService | NodePhase::Joined | NodePhase::Upgraded, seen, .. })
            if seen.takes_pods() =>
        {
            Err(Cause::ReturnedByHand { node: node.name.clone() }.into())
        }
        // The API that would tell is waiting for this very node.
        Err(Halt::NotYet(_))
            if cx.api_may_wait_for(node)
                && matches!(cx.world.machines.api_server(&node.login).await, Err(Fault::Refused(_))) =>
        {
            Ok(())
        }
        checked => checked.map(drop),
    }
}

/// For a long wait, in which a person may lose patience.
pub async fn keep_checking(cx: &Context<'_>, node: &Target) -> Error {
    loop {
        sleep(RECHECK).await;
        if let Err(Halt::Failed(error)) = check(cx, node).await {
            return error;
        }
    }
}

/// For a node that an earlier command has left. Someone may have joined it a moment ago.
pub async fn on_resume(cx: &Context<'_>, node: &Target) -> Result<Reconciled, Error> {
    let look = async || {
        let (upgrade, seen) = inspect(cx, node).await?;
        let phase = NodePhase::of(&upgrade, &seen, cx.hop.to);
        let is_joining = matches!(phase, NodePhase::InService | NodePhase::Drained)
            && seen.was_reset(&upgrade)
            && !seen.is_healthy();
        if is_joining {
            once_healthy(cx, node).await?;
        }
        // A person may have reset it since, and joined it again.
        if phase == NodePhase::Joined && !upgrade.has_done(NodeStep::Ready) {
            preserved_files::restore(cx, node).await;
        }
        attempt(cx, node).await
    };
    cx.wait_for(node, 2 * REPORT_LIMIT).until(look).await
}

/// Says whether anything was found to have changed under a step that has failed.
pub async fn after_failure(cx: &Context<'_>, node: &Target, step: NodeStep) -> bool {
    let node = node.subject_of(step, &cx.progress());
    let is_kept = |upgrade: &NodeProgress| inspect::saved(&node, upgrade).is_some() && !node.is_dead();
    if !cx.progress().nodes.get(&node.original).is_some_and(is_kept) {
        return false;
    }
    cx.wait_for(&node, 2 * REPORT_LIMIT).once(async || unless_removed(cx, &node).await).await.unwrap_or(false)
}

/// Acts if the watches show no Node, or another, where the journal knows of one. That costs no call.
pub async fn follow_nodes(cx: &Context<'_>, node: &Target) -> Result<(), Error> {
    let machines = inspect::machines_of(node, &cx.progress());
    for machine in machines {
        let Ok(state) = cx.state().await else { break };
        let live = state.nodes.get(&machine.name).map(|live| live.uid.clone());
        drop(state);
        let is_other =
            |upgrade: &NodeProgress| known_uid(&machine, upgrade).is_some_and(|uid| Some(uid) != live.as_deref());
        if cx.progress().nodes.get(&machine.original).is_some_and(is_other) {
            cx.wait(node).until(async || unless_removed(cx, &machine).await).await?;
        }
    }
    Ok(())
}

/// Says whether anything had to be changed.
async fn unless_removed(cx: &Context<'_>, node: &Target) -> Result<bool, Halt> {
    let (upgrade, seen) = inspect(cx, node).await?;
    Ok(!inspect::is_removed(cx.plan, node, &upgrade, &seen) && attempt(cx, node).await?.has_changed)
}

pub async fn inspect(cx: &Context<'_>, node: &Target) -> Result<(NodeProgress, Inspection), Halt> {
    let upgrade = cx.progress().nodes.get(&node.original).cloned();
    let upgrade = upgrade.ok_or_else(|| Cause::NotBegun { node: node.original.clone() })?;
    let control_planes = cx.control_planes();
    let inspector =
        Inspector { view: cx.world.view(), hop: &cx.hop, config: &cx.config, control_planes: &control_planes };
    // Pods that a drain has had to leave are borne with for as long as their PodDisruptionBudgets have room.
    let may_stop = |pods: &[Pod], state: &ClusterState| {
        cx.in_flight.borrow().ledger.has_left(pods)
            && broken_by(pods, state, |pod| cx.plan.deletes_after(pod.workload.as_ref()).is_some()).is_none()
    };
    let seen = inspector.inspect(node, &upgrade, may_stop).await?;
    Ok((upgrade, seen))
}

/// What there is to see once a kubelet that runs has had time to report.
async fn once_healthy(cx: &Context<'_>, node: &Target) -> Result<(NodeProgress, Inspection), Halt> {
    let has_reported = async || {
        let (_, seen) = inspect(cx, node).await?;
        require(seen.is_healthy() || !seen.kubelet_runs(), || format!("{} is not Ready yet", node.name))
    };
    cx.wait_for(node, REPORT_LIMIT).until(has_reported).await.ok();
    inspect(cx, node).await
}

/// A kubelet that is running takes to the new Node, with no restart.
async fn create_again(cx: &Context<'_>, node: &Target, upgrade: &NodeProgress, seen: &Inspection) -> Result<(), Halt> {
    let name = &node.name;
    let Some(saved) = inspect::saved(node, upgrade).filter(|_| seen.machine.is_some()) else {
        return Err(Cause::NodeAndMachineGone { node: name.clone() }.into());
    };
    let again = inspect::node_again(node, upgrade, saved, &*cx.state().await?);
    cx.world.cluster.create_node(&again).await.map_err(not_yet)?;
    cx.notice(Some(node), format!("the Node {name} had been deleted, and is created again with its labels and taints"));
    Ok(())
}

/// For an edit that may give a Node its taints back, while pods may be running on it. Gives its UID.
pub async fn edit_sparing_pods(
    cx: &Context<'_>,
    node: &Target,
    saved: &SavedNode,
    change: impl FnOnce(&mut NodeMetadata),
) -> Result<String, Halt> {
    let may_delete_pods = saved.metadata.taints.iter().any(|taint| taint.effect == "NoExecute");
    let pods = if may_delete_pods { cx.world.cluster.pods_on(&node.name).await? } else { Vec::new() };
    let mut held = Vec::new();
    let edit = |metadata: &mut NodeMetadata| {
        let live = metadata.clone();
        change(metadata);
        held = no_execute::hold_back(&saved.metadata, &live, metadata, &pods);
    };
    let uid = nodes::edit(cx, node, edit).await?;
    for Taint { key, value, .. } in held {
        let (name, value) = (&node.name, value.unwrap_or_default());
        cx.notice(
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
async fn follow_metadata(cx: &Context<'_>, node: &Target, seen: &Inspection) -> Result<bool, Halt> {
    let Some(upgrade) = cx.progress().nodes.get(&node.original).cloned() else { return Ok(false) };
    let (Some(live), Some(saved), Some(uid)) = (&seen.node, inspect::saved(node, &upgrade), known_uid(node, &upgrade))
    else {
        return Ok(false);
    };
    let (mut metadata, is_anew) = (live.metadata.clone(), live.uid != uid);
    if is_anew {
        saved.restore(&mut metadata);
        if metadata != live.metadata {
            edit_sparing_pods(cx, node, saved, |metadata| saved.restore(metadata)).await?;
            cx.notice(Some(node), format!("the Node {} is a new one, and has its labels and taints back", node.name));
        }
    }
    let (name, uid, metadata) = (node.original.clone(), live.uid.clone(), SavedNode::edited_to(saved, &metadata));
    if node.is_replacement() || upgrade.has_done(NodeStep::Delete) {
        is_anew.then(|| cx.record(Record::Registered { node: name, uid })).transpose()?;
    } else if is_anew || metadata != saved.metadata {
        cx.record(Record::Metadata { node: name, uid, metadata })?;
    }
    Ok(is_anew)
}
