//! Runs the `afterNode` hook, until it passes.

use crate::engine::steps::prelude::*;

pub async fn run(cx: &Context<'_>, node: &Target) -> Result<(), Error> {
    hooks::close(cx, Moment::AfterNode, node, hooks::final_outcome(node)).await
}

pub fn commands(list: &mut CommandList<'_>, node: &Target) {
    list.hooks(Moment::AfterNode, Some(node), &machine_after(node));
}
