//! Makes an empty machine ready to join, or to restart: packages, images and preserved files.

use super::stage;
use crate::engine::steps::prelude::*;
use crate::ports::Transfer;

pub async fn run(cx: &Context<'_>, node: &Target) -> Result<(), Error> {
    hosts::recognise(cx, node).await?;
    let supply = async {
        if cx.saved(node)?.has_preserved_files {
            preserved_files::secure(cx, node).await?;
            let (machines, preserved) = (cx.world.machines, Transfer::PreservedFiles { node: &node.original });
            cx.wait(node)
                .until(async || Ok(machines.upload(&node.login, &cx.hop, preserved, &cx.backup_dir()).await?))
                .await?;
        }
        Ok(())
    };
    // Both of these find their work done, unless the disk is new.
    tokio::try_join!(stage::run(cx, node), supply)?;
    let check = async || {
        // A replacement that has joined by itself is drained in `join`, if it has to be.
        if node.is_replacement() {
            reconcile::check(cx, node).await.map(drop)
        } else {
            reconcile::check_drained(cx, node).await
        }
    };
    jobs::run_if(cx, Some(node), node, Job::Install, check).await
}

pub fn commands(list: &mut CommandList<'_>, node: &Target) {
    let host = &machine_after(node);
    let is_made = node.strategy() == Strategy::NewMachine && node.plan.new_machine.is_none();
    if is_made || list.plan.has_hook(Moment::Maintain, node.pool()) {
        list.stage(host, !is_made);
    }
    let to = list.execution.to;
    list.packages(host, false, |source| match source {
        "apt" => vec![format!("apt-get … install … kubeadm={to}-… kubelet={to}-…")],
        "dnf" => vec![format!("dnf … install kubeadm-…{to}-… kubelet-…{to}-…")],
        "binary" => vec!["install -D -m 755 …".to_owned()],
        _ => Vec::new(),
    });
    list.runs(host, "systemctl daemon-reload");
    list.may_run(host, "systemctl enable kubelet");
}
