//! Holds a node back until the cluster can spare it.

use super::leave;
use crate::engine::hooks;
use crate::engine::run::Run;
use crate::engine::traffic::Traffic;
use crate::engine::wait::{Halt, not_yet};
use crate::model::cluster::ClusterState;
use crate::model::hook::Moment;
use crate::model::host::Facts;
use crate::model::problem::Problem;
use crate::model::step::{Step, Way};
use crate::route::{self, Target};

pub async fn run(run: &Run<'_>, node: &Target) -> Result<(), Problem> {
    let facts = run.confirm_host(node).await?;
    let moves_kubelet =
        run.progress().turns.get(&node.name).is_some_and(|turn| turn.steps.done.contains(&Step::Upgrade));
    let moves_kubelet = moves_kubelet || !node.is_control_plane();
    let is_safe = async || no_worse(run, node, &facts, moves_kubelet).await;
    // kupgrade's own checks come both before the operator's, which may take hours, and after them.
    run.wait(node).until(&is_safe).await?;
    if run.plan.has_hook(Moment::Gate, node.pool()) {
        hooks::call(run, Moment::Gate, Some(node)).await?;
        return run.wait(node).until(&is_safe).await;
    }
    run.fresh_facts.borrow_mut().insert(node.name.clone(), facts);
    Ok(())
}

/// The gate hooks once more, after a pool's last node.
pub async fn after_pool(run: &Run<'_>) -> Result<(), Problem> {
    let Some(last) = route::ungated(run.plan, &run.progress()) else { return Ok(()) };
    hooks::call_in(run, Moment::Gate, Some(&last), None, None).await.map(drop)
}

async fn no_worse(run: &Run<'_>, node: &Target, facts: &Facts, moves_kubelet: bool) -> Result<(), Halt> {
    let state = run.state().await?;
    let look = |traffic: &Traffic| {
        if moves_kubelet {
            every_api_server_has_moved(run, &state)?;
        }
        let baseline = &run.progress().baseline;
        baseline.check_nodes(&state, |other| traffic.is_out(other))?;
        baseline.check_workloads(&state, |workload| traffic.on_the_move(workload))
    };
    run.traffic.borrow_mut().health(look).map_err(not_yet)?;
    drop(state);
    let Some(listens) = facts.control_plane.as_ref().filter(|_| run.config.has_local_etcd()) else { return Ok(()) };
    match node.way() {
        Way::Replace => leave::spare_member(run, node, listens).await.map(drop),
        Way::InPlace | Way::Successor => run.members(None).await?.1.check_healthy().map_err(not_yet),
    }
}

/// No kubelet may be newer than an API server that it can reach.
fn every_api_server_has_moved(run: &Run<'_>, state: &ClusterState) -> Result<(), String> {
    let targets = run.targets();
    let planned = |name: &str| targets.iter().any(|target| target.name == name && target.is_included());
    match state.api_servers().find(|(name, version)| *version != run.hop.to && planned(name)) {
        Some((name, version)) => Err(format!("{name}'s API server still shows {version}")),
        None => Ok(()),
    }
}
