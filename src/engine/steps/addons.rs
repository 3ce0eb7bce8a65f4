//! Upgrades CoreDNS and kube-proxy, which no join does.

use crate::engine::generate;
use crate::engine::run::Run;
use crate::engine::wait::{Halt, require};
use crate::log::Scope;
use crate::model::cluster::API_SERVER;
use crate::model::drift::addons::{self, Addon, Upgrade};
use crate::model::problem::Problem;
use crate::route::Target;
use crate::world::{Generate, Job};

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
    let first = run.first_control_plane()?;
    let upgrades = Scope::on(&first.name).over(run.wait(None).until(async || prepare(run, &first).await)).await?;
    run.job(None, &first, Job::Addons(&upgrades)).await?;
    run.wait(None).until(async || super::verify::proxy_template(run, &*run.state().await?)).await
}

async fn prepare(run: &Run<'_>, first: &Target) -> Result<Vec<(Addon, Upgrade)>, Halt> {
    let (machines, managed) = (run.world.machines, generate::managed_addons(&run.config));
    let facts = machines.facts(&first.login, &run.config).await?;
    let question =
        Generate { addons: &managed, ..Generate::new(&first.name, &facts, &run.config).by_kubeadm(run.hop.to) };
    let new = addons::objects(machines.generated(&first.login, question).await?.addons);
    let base = run.progress().settings.as_ref().map(|saved| saved.addons.clone()).unwrap_or_default();
    let addons = generate::addons(machines, &first.login, base, new).await?;
    Ok(managed.into_iter().map(|addon| (addon, addons.upgrade(addon, run.plan.overwrites(&addon.object())))).collect())
}
