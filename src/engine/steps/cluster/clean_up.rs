//! Removes the run's tokens and taints, and what it put on the machines.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};

use crate::engine::assessment::gather_facts::HOSTS_AT_ONCE;
use crate::engine::steps::prelude::*;
use crate::engine::steps::shared::pending_taints;

const MACHINE_LIMIT: Duration = Duration::from_secs(30);

pub async fn run(cx: &Context<'_>) -> Result<(), Error> {
    all_but(cx, &|_| false).await
}

/// For a run that a rollback takes up, with some nodes still unfinished.
pub async fn all_but(cx: &Context<'_>, is_spared: &dyn Fn(&Target) -> bool) -> Result<(), Error> {
    cx.wait(None).until(async || Ok(cx.world.cluster.revoke_tokens(&cx.hop, None).await?)).await?;
    pending_taints::remove(cx).await?;
    machines(cx, is_spared).await;
    Ok(())
}

/// Files left on a machine that has since gone quiet are worth a word, and no more.
pub async fn machines(cx: &Context<'_>, is_spared: &dyn Fn(&Target) -> bool) {
    let mut present = nodes::present(cx).await;
    // Only an abort leaves both of a pair.
    for old in cx.targets.included.iter().filter(|node| node.strategy() == Strategy::NewMachine && node.is_due()) {
        let upgrade = cx.progress().nodes.get(&old.name).cloned();
        if !old.is_dead() && upgrade.as_ref().is_some_and(|upgrade| !upgrade.is_over()) {
            present.push(old.clone());
        }
        let is_replaced = upgrade.is_some_and(|upgrade| upgrade.replacement_in_service().is_some());
        present.extend(old.replacement(&cx.progress()).filter(|_| !is_replaced));
    }
    // A rollback has undone their soak.
    present.extend(
        cx.control_planes()
            .into_iter()
            .filter(|node| !node.is_included() && cx.progress().nodes.contains_key(&node.name)),
    );
    // An earlier command may have staged a machine, or made it, that is up to date by now.
    let touched: BTreeSet<String> = {
        let progress = cx.progress();
        let new_machines = progress.nodes.values().filter_map(|upgrade| Some(&upgrade.replacement_in_service()?.name));
        progress.nodes.keys().chain(&progress.staged).chain(new_machines).cloned().collect()
    };
    let used = present.iter().filter(|node| {
        let is_used =
            node.is_due() || node.takes_only_kubeadm() || node.is_control_plane() || touched.contains(&node.name);
        (is_used || cx.hop.kind == RunKind::Renewal) && !is_spared(node)
    });
    let clean = async |node: &Target| {
        let attempt = async || Ok(cx.world.machines.clean_up(&node.login, &cx.hop).await?);
        if let Err(error) = Scope::on(&node.name).over(cx.wait_for(None, MACHINE_LIMIT).until(attempt)).await {
            let message =
                format!("staged files are still on {}, in /var/lib/kupgrade/{}: {error}", node.name, cx.hop.run);
            cx.notice(Some(node), message);
        }
    };
    stream::iter(used).for_each_concurrent(HOSTS_AT_ONCE, &clean).await;
}

pub fn commands(list: &mut CommandList<'_>) {
    list.runs(API, format!("DELETE {TOKENS}"));
    list.may_run(API, "PATCH /api/v1/nodes/…");
    let stays = |node: &&Target| !node.is_dead() || node.strategy() == Strategy::NewMachine;
    let used = list.execution.targets.iter().filter(|node| {
        node.is_due()
            || node.takes_only_kubeadm()
            || ((node.is_control_plane() || list.execution.kind == RunKind::Renewal) && node.is_included())
    });
    used.filter(stays).for_each(|node| list.clean_up(&machine_after(node)));
}
