//! In place: starts the new kubelet, with new certificates. Installing its package may or may not have.

use super::{install, ready, reboot};
use crate::engine::steps::prelude::*;

pub async fn run(cx: &Context<'_>, node: &Target) -> Result<(), Error> {
    let restart = cx.wait(node).until(async || settings::for_restart(cx, node).await).await?;
    // For a kubelet of another minor, the static pods restart, etcd among them.
    reboot::may_go_down(cx, node).await?;
    let restarted =
        jobs::run_if(cx, Some(node), node, Job::Restart(&restart), async || reconcile::check_drained(cx, node).await)
            .await;
    ready::explained(cx, node, restarted).await
}

pub fn commands(list: &mut CommandList<'_>, node: &Target) {
    let own = &*node.name;
    if node.is_control_plane() {
        list.hand_over(node);
        list.stop_static_pods(own, true);
        list.free_leases(own);
    }
    list.runs(own, "systemctl stop kubelet");
    if node.is_control_plane() {
        install::reload_runtime(list, node, own);
    }
    list.may_run(own, "mv … /var/lib/kubelet/config.yaml");
    list.runs(own, "systemctl start kubelet");
    list.may_run(own, "systemctl restart kubelet");
}
