//! Restarts a control plane's components, which read some of their certificates only when they start.

use super::ready;
use crate::engine::steps::prelude::*;
use crate::engine::steps::shared::static_pods;

pub async fn run(cx: &Context<'_>, node: &Target) -> Result<(), Error> {
    let earlier = static_pods::last_try(cx, node, JobName::Reload).await?;
    let facts = hosts::confirm(cx, node).await?;
    let reloaded = async {
        let listens = facts.control_plane.as_ref().ok_or(Cause::NoApiServerManifest)?;
        if earlier != JobState::Succeeded {
            static_pods::await_another_api_server(cx, node).await?;
            static_pods::restart(cx, node, &facts, Job::Reload { is_down: false }).await?;
        }
        ready::explained(cx, node, ready::control_plane(cx, node, listens).await).await
    };
    static_pods::attach_after(cx, node, reloaded.await).await
}

pub fn commands(list: &mut CommandList<'_>, node: &Target) {
    static_pods::commands(list, node, |list| {
        list.restart_static_pods(&node.name, false);
        list.may_run(&node.name, "kill …");
    });
}
