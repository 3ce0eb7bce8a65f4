//! `kubeadm reset`: the point past which the only way is forward.

use crate::engine::steps::prelude::*;
use crate::ports::Reset;

pub async fn run(cx: &Context<'_>, node: &Target) -> Result<(), Error> {
    hosts::recognise(cx, node).await?;
    if !node.plan.departs() {
        preserved_files::secure(cx, node).await?;
    }
    let saved = cx.saved(node)?;
    let reset = Reset::of(&saved, &cx.config);
    let has_rejoined = cx.progress().nodes.get(&node.name).is_some_and(|upgrade| upgrade.has_rejoined);
    let job = if has_rejoined { Job::Clear(reset) } else { Job::Reset(reset) };
    jobs::run_if(cx, Some(node), node, job, async || reconcile::check_drained(cx, node).await).await
}

pub fn commands(list: &mut CommandList<'_>, node: &Target) {
    let (own, work) = (&*node.name, list.work.clone());
    list.runs(own, "systemctl stop kubelet");
    list.may_run(own, "umount …");
    let certificates = list.inventory.config.certificates_dir();
    let flags = format!("--kubeconfig {work}/no-kubeconfig --cert-dir {certificates} --cri-socket …");
    list.runs(own, format!("kubeadm reset --force {flags}"));
    if node.is_control_plane() {
        list.may_run(own, "rm -r --one-file-system …");
    }
}
