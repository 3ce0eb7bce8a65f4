//! Lets the target kubeadm move the cluster-wide state. Replacing nodes would not: a join takes
//! its version from `kubeadm-config`, and runs no migration.

use crate::engine::steps::node::stage;
use crate::engine::steps::prelude::*;
use crate::engine::steps::shared::command_list::kubeadm;
use crate::model::k8s::node::MASTER_TAINT;
use crate::model::upgrade::Trait;
use crate::planner::arguments::{advance_arguments, uploads_config};
use crate::ports::{Host, Transfer};

const TRIES: usize = 3;

pub async fn run(cx: &Context<'_>) -> Result<(), Error> {
    let first = cx.first_control_plane()?;
    if cx.plan.is_preinstalled() {
        borrow_kubeadm(cx, &first).await?;
    }
    let prepare = async || {
        let facts = cx.world.machines.facts(&first.login, &cx.config).await?;
        if first.strategy() == Strategy::InPlace {
            settings::save(cx, &first, &facts, true).await?;
        }
        Ok((settings::for_advance(cx, &first, &facts).await?, cx.world.cluster.config().await?, facts))
    };
    let (overrides, stored, facts) = Scope::on(&first.name).over(cx.wait(None).until(prepare)).await?;
    // kubeadm-config moves early in the job, so it cannot show that the migrations after it ran.
    let on = Host { node: &first.name, facts: &facts, config: &cx.config };
    run_kubeadm(cx, &first, Job::Advance { on, stored: &stored, overrides: &overrides }).await?;
    if cx.hop.to.gains(cx.hop.from, Trait::NoMasterTaint) {
        cx.wait(None).until(async || remove_master_taints(cx).await).await?;
    }
    let moved = async || {
        let version = cx.world.cluster.config().await?.version();
        require(version == Some(cx.hop.to), || format!("kubeadm-config does not name {}", cx.hop.to))
    };
    cx.wait(None).until(moved).await
}

/// kubeadm first gives a Job 15 s to complete. Controllers that have just restarted wait as long for their leases.
async fn run_kubeadm(cx: &Context<'_>, node: &Target, job: Job<'_>) -> Result<(), Error> {
    for _ in 1..TRIES {
        match jobs::run(cx, None, node, job).await {
            Err(error) if error.to_string().contains("[ERROR CreateJob]") => {
                cx.notice(None, "the Job of kubeadm's health check did not complete, so kubeadm runs again");
            }
            ended => return ended,
        }
    }
    jobs::run(cx, None, node, job).await
}

async fn remove_master_taints(cx: &Context<'_>) -> Result<(), Halt> {
    let state = cx.state().await?;
    for node in state.nodes.values().filter(|node| node.has_spare_master_taint()) {
        nodes::edit_if_there(cx, &node.name, |metadata| metadata.taints.retain(|taint| taint.key != MASTER_TAINT))
            .await?;
    }
    Ok(())
}

/// With preinstalled packages, only a replacement has the target's kubeadm.
async fn borrow_kubeadm(cx: &Context<'_>, borrower: &Target) -> Result<(), Error> {
    let mut provisioned =
        cx.targets.included.iter().filter(|node| cx.progress().has_begun(&node.name, NodeStep::Provision));
    let Some(lender) = provisioned.find_map(|node| node.replacement(&cx.progress())) else {
        return Ok(());
    };
    let (machines, directory) = (cx.world.machines, cx.backup_dir());
    stage::run(cx, &lender).await?;
    let borrow = async || {
        machines.download(&lender.login, &cx.hop, Transfer::Kubeadm, &directory).await?;
        Ok(machines.upload(&borrower.login, &cx.hop, Transfer::Kubeadm, &directory).await?)
    };
    cx.wait(None).until(borrow).await
}

pub fn commands(list: &mut CommandList<'_>) {
    let Some(first) = list.control_planes.first().copied() else { return };
    let (config, from, to) = (&list.inventory.config, list.execution.from, list.execution.to);
    if to.gains(from, Trait::SuperAdmin) {
        list.may_run(&first.name, "kubeadm init phase kubeconfig super-admin --config …");
    }
    if uploads_config(config, to) {
        list.runs(&first.name, "kubeadm init phase upload-config kubeadm --config …");
    }
    if let Some(arguments) = advance_arguments(list.plan, config, to, &list.patches) {
        list.runs(&first.name, kubeadm(&arguments));
        list.may_run(&first.name, "systemctl restart kubelet");
    }
    if to.gains(from, Trait::NoMasterTaint) {
        list.may_run(API, "PATCH /api/v1/nodes/…");
    }
}
