//! Holds a node back until the cluster can do without it.

use tokio::time::Instant;

use super::leave;
use crate::engine::in_flight::InFlight;
use crate::engine::steps::prelude::*;

/// For this long, the facts that the gate has read will do for `remember` too.
const FRESH: Duration = Duration::from_secs(2);

pub async fn run(cx: &Context<'_>, node: &Target) -> Result<(), Error> {
    let facts = hosts::confirm(cx, node).await?;
    let read = Instant::now();
    let moves_kubelet = cx.progress().has_done(&node.name, NodeStep::Upgrade);
    let moves_kubelet = (moves_kubelet || !node.is_control_plane()) && !cx.hop.kind.keeps_versions();
    let is_safe = async || no_worse(cx, node, &facts, moves_kubelet).await;
    // kupgrade's own checks come both before the operator's, which may take hours, and after them.
    cx.wait(node).until(&is_safe).await?;
    if cx.plan.has_hook(Moment::Gate, node.pool()) {
        hooks::call(cx, Moment::Gate, Some(node)).await?;
        return cx.wait(node).until(&is_safe).await;
    }
    if read.elapsed() < FRESH {
        cx.in_flight.borrow_mut().gate_facts.insert(node.name.clone(), facts);
    }
    Ok(())
}

async fn no_worse(cx: &Context<'_>, node: &Target, facts: &Facts, moves_kubelet: bool) -> Result<(), Halt> {
    let state = cx.state().await?;
    let look = |in_flight: &InFlight| {
        if moves_kubelet {
            every_api_server_has_moved(cx, &state)?;
        }
        let baseline = &cx.progress().baseline;
        baseline.check_nodes(&state, |other| in_flight.is_out(other))?;
        baseline.check_workloads(&state, |workload| in_flight.on_the_move(workload))
    };
    cx.in_flight.borrow_mut().health(look).map_err(not_yet)?;
    drop(state);
    let Some(listens) = facts.control_plane.as_ref().filter(|_| cx.config.has_local_etcd()) else { return Ok(()) };
    match node.strategy() {
        Strategy::Replace => leave::removable_member(cx, node, listens).await.map(drop),
        Strategy::InPlace | Strategy::NewMachine => {
            hosts::etcd_members(cx, None).await?.1.check_healthy().map_err(not_yet)
        }
    }
}

/// No kubelet may be newer than an API server that it can reach.
fn every_api_server_has_moved(cx: &Context<'_>, state: &ClusterState) -> Result<(), String> {
    let targets = &cx.targets.included;
    let planned = |name: &str| targets.iter().any(|target| target.name == name && target.is_included());
    match state.api_servers().find(|(name, version)| *version != cx.hop.to && planned(name)) {
        Some((name, version)) => Err(format!("{name}'s API server still shows {version}")),
        None => Ok(()),
    }
}

pub fn commands(list: &mut CommandList<'_>, node: &Target) {
    list.hooks(Moment::Gate, Some(node), &node.name);
}
