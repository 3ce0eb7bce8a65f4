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
    jobs::run_if(cx, Some(node), node, job(cx, node), check).await
}

pub fn job<'a>(cx: &'a Context<'_>, node: &Target) -> Job<'a> {
    let is_drained = node.plan.is_drained() && !node.is_replacement();
    Job::Install { config: &cx.config, only_kubeadm: node.plan.keeps_kubelet(), is_drained }
}

pub fn commands(list: &mut CommandList<'_>, node: &Target) {
    let host = &machine_after(node);
    let is_made = node.strategy() == Strategy::NewMachine && node.plan.new_machine.is_none();
    if is_made || list.plan.has_hook(Moment::Maintain, node.pool()) {
        list.stage(host, node, !is_made);
    }
    packages(list, host, node, false);
    list.runs(host, "systemctl daemon-reload");
    list.may_run(host, "systemctl enable kubelet");
    reload_runtime(list, node, host);
}

pub fn reload_runtime(list: &mut CommandList<'_>, node: &Target, host: &str) {
    if node.plan.is_drained() {
        list.may_run(host, "systemctl restart containerd");
        list.may_run(host, "systemctl reload crio");
    }
}

pub fn packages(list: &mut CommandList<'_>, host: &str, node: &Target, if_needed: bool) {
    let [apt, dnf] = list.package_names(node);
    list.packages(host, if_needed, |source| match source {
        "apt" => vec![format!("apt-get … install … {apt}")],
        "dnf" => vec![format!("dnf … install {dnf}")],
        "binary" => vec!["install -D -m 755 …".to_owned()],
        _ => Vec::new(),
    });
}
