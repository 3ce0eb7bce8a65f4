//! Upgrades kubeadm alone where the kubelet waits for a later stop. A kubeadm migrates only
//! what the one before it wrote, so a worker that is to go in place runs each of them. No pod notices.

use futures::{StreamExt, TryStreamExt, stream};

use crate::engine::assessment::gather_facts::HOSTS_AT_ONCE;
use crate::engine::steps::node::install;
use crate::engine::steps::prelude::*;
use crate::engine::steps::shared::command_list::kubeadm;
use crate::engine::steps::shared::jobs::job_has_ended;
use crate::planner::arguments::upgrade_arguments;
use crate::ports::Host;

pub async fn run(cx: &Context<'_>) -> Result<(), Error> {
    let present = nodes::present(cx).await;
    let one = async |node: &Target| {
        let upgraded = Scope::on(&node.name).over(upgrade(cx, node)).await;
        upgraded.map_err(|error| error.detail(format!("this was on {}, which is still in service", node.name)))
    };
    let waiting = present.iter().filter(|node| node.takes_only_kubeadm());
    stream::iter(waiting.map(&one)).buffer_unordered(HOSTS_AT_ONCE).try_collect().await
}

async fn upgrade(cx: &Context<'_>, node: &Target) -> Result<(), Error> {
    let wait = cx.wait_for(None, cx.deadline());
    let facts = wait.until(async || Ok(cx.world.machines.facts(&node.login, &cx.config).await?)).await?;
    hosts::refuse_mismatch(node, facts.mismatch(&node.name, &cx.config, None))?;
    // A control plane has done so in its own `upgrade` step.
    if !node.is_control_plane()
        && wait.until(async || job_has_ended(cx.world.machines, node, &cx.hop, JobName::Upgrade).await).await?
            != JobState::Succeeded
    {
        let overrides = &wait.until(async || settings::for_upgrade(cx, node, &facts).await).await?;
        let on = Host { node: &node.name, facts: &facts, config: &cx.config };
        jobs::run(cx, None, node, Job::Upgrade { on, overrides, etcd_image: None }).await?;
    }
    jobs::run(cx, None, node, install::job(cx, node)).await
}

pub fn commands(list: &mut CommandList<'_>) {
    let (config, to) = (&list.inventory.config, list.execution.to);
    for node in list.execution.targets.iter().filter(|node| node.takes_only_kubeadm()) {
        if !node.is_control_plane() {
            list.runs(&node.name, kubeadm(&upgrade_arguments(list.plan, config, to, &list.patches)));
            list.may_run(&node.name, "systemctl restart kubelet");
        }
        install::packages(list, &node.name, node, false);
    }
}
