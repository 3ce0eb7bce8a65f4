//! Gives up a machine that has left the cluster.

use crate::engine::steps::prelude::*;

/// After a crash, the hook may already have taken the machine away.
const WIPE_LIMIT: Duration = Duration::from_secs(10);

pub async fn run(cx: &Context<'_>, node: &Target) -> Result<(), Error> {
    cx.wait(node).until(async || reconcile::check_drained(cx, node).await).await?;
    let wipe = async || Ok(cx.world.machines.clean_up(&node.login, &cx.hop).await?);
    if !node.is_dead() && cx.wait_for(node, WIPE_LIMIT).until(wipe).await.is_err() {
        let message =
            "the old machine does not answer; if it still exists, /var/lib/kupgrade on it holds its preserved files";
        cx.notice(Some(node), message);
    }
    hooks::call(cx, Moment::Destroy, Some(node)).await?;
    cx.world.machines.hang_up(&node.login).await;
    Ok(())
}

pub fn commands(list: &mut CommandList<'_>, node: &Target) {
    let own = &*node.name;
    if !node.is_dead() {
        list.clean_up(own);
    }
    list.hooks(Moment::Destroy, Some(node), own);
}
