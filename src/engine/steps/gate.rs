//! Holds a node back until the cluster can spare it.

use super::leave;
use crate::engine::run::Run;
use crate::engine::wait::{Halt, not_yet};
use crate::model::host::Facts;
use crate::model::problem::Problem;
use crate::model::step::Way;
use crate::route::Target;

pub async fn run(run: &Run<'_>, node: &Target) -> Result<(), Problem> {
    let facts = run.confirm_host(node).await?;
    let open = async || {
        if node.way == Way::InPlace || !node.is_control_plane() {
            every_api_server_has_moved(run).await?;
        }
        no_worse(run, node, &facts).await
    };
    run.wait(node).until(open).await
}

pub async fn no_worse(run: &Run<'_>, node: &Target, facts: &Facts) -> Result<(), Halt> {
    let state = run.state().await?;
    run.progress().baseline.check(&state).map_err(not_yet)?;
    let Some(listens) = facts.control_plane.as_ref().filter(|_| run.config.has_local_etcd()) else { return Ok(()) };
    match node.way {
        Way::Replace => leave::spare_member(run, node, listens).await.map(drop),
        Way::InPlace => run.members(None).await?.1.check_healthy().map_err(not_yet),
    }
}

/// No kubelet may be newer than an API server that it can reach.
pub async fn every_api_server_has_moved(run: &Run<'_>) -> Result<(), Halt> {
    let (state, targets) = (run.state().await?, run.targets());
    let planned = |name: &str| targets.iter().any(|target| target.name == name);
    match state.api_servers().find(|(name, version)| *version != run.hop.to && planned(name)) {
        Some((name, version)) => Err(not_yet(format!("{name}'s API server still shows {version}"))),
        None => Ok(()),
    }
}
