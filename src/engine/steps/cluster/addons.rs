//! Upgrades CoreDNS and kube-proxy, which no join does.

use super::verify;
use crate::engine::assessment::generate;
use crate::engine::steps::prelude::*;
use crate::model::host::drift::addons::{self, Addon, Upgrade};
use crate::model::k8s::API_SERVER;
use crate::ports::{Generate, Host};

pub async fn run(cx: &Context<'_>) -> Result<(), Error> {
    // While any mirror pod is stale, kubeadm skips the addons and exits 0.
    let all_moved = async || {
        let state = cx.state().await?;
        state.control_planes().try_for_each(|node| {
            let moved = state.component_version(API_SERVER, &node.name) == Some(cx.hop.to);
            require(moved, || format!("{}'s API server does not show {} yet", node.name, cx.hop.to))
        })
    };
    cx.wait(None).until(all_moved).await?;
    let first = cx.first_control_plane()?;
    let (facts, upgrades) =
        Scope::on(&first.name).over(cx.wait(None).until(async || prepare(cx, &first).await)).await?;
    let on = Host { node: &first.name, facts: &facts, config: &cx.config };
    jobs::run(cx, None, &first, Job::Addons { on, upgrades: &upgrades }).await?;
    cx.wait(None).until(async || verify::proxy_template(cx, &*cx.state().await?)).await
}

async fn prepare(cx: &Context<'_>, first: &Target) -> Result<(Facts, Vec<(Addon, Upgrade)>), Halt> {
    let (machines, managed) = (cx.world.machines, generate::managed_addons(&cx.config));
    let facts = machines.facts(&first.login, &cx.config).await?;
    let question =
        Generate { addons: &managed, ..Generate::new(&first.name, &facts, &cx.config).by_kubeadm(cx.hop.to) };
    let new = addons::objects(machines.generated(&first.login, question).await?.addons);
    let base = cx.progress().settings.as_ref().map(|saved| saved.addons.clone()).unwrap_or_default();
    let addons = generate::addons(machines, &first.login, [base, new], cx.hop.to).await?;
    let upgrade = |addon: Addon| (addon, addons.upgrade(addon, cx.plan.overwrites(&addon.object())));
    Ok((facts, managed.into_iter().map(upgrade).collect()))
}

pub fn commands(list: &mut CommandList<'_>) {
    let Some(first) = list.control_planes.first() else { return };
    let host = &machine_after(first);
    let (config, addons) = (&list.inventory.config, &list.inventory.trial.addons);
    for addon in Addon::ALL.into_iter().filter(|addon| !config.disables(addon.key())) {
        let upgrade = addons.upgrade(addon, list.plan.overwrites(&addon.object()));
        if upgrade.runs_kubeadm {
            let command = if addons.has_old_kubeadm { "init" } else { "upgrade node" };
            list.runs(host, format!("kubeadm {command} phase addon {}…", addon.name()));
        }
        for request in upgrade.requests {
            list.runs(host, format!("curl -X {} {}", request.method, request.path));
        }
    }
}
