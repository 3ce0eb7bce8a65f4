//! Upgrades CoreDNS and kube-proxy, which no join does.

use crate::engine::run::Run;
use crate::engine::wait::require;
use crate::model::cluster::API_SERVER;
use crate::model::problem::Problem;
use crate::world::Job;

pub async fn run(run: &Run<'_>) -> Result<(), Problem> {
    // While any mirror pod is stale, kubeadm skips the addons and exits 0.
    let all_moved = async || {
        let state = run.state().await?;
        state.control_planes().try_for_each(|node| {
            let moved = state.component_version(API_SERVER, &node.name) == Some(run.hop.to);
            require(moved, || format!("{}'s API server does not show {} yet", node.name, run.hop.to))
        })
    };
    run.wait(None).until(all_moved).await?;
    run.job(None, &run.first_control_plane()?, Job::Addons).await?;
    run.wait(None).until(async || super::verify::proxy_template(run, &*run.state().await?)).await
}
