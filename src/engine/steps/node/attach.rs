//! Runs the `attach` hook, which undoes `detach`.

use crate::engine::steps::prelude::*;

pub async fn run(cx: &Context<'_>, node: &Target) -> Result<(), Error> {
    hooks::close(cx, Moment::Attach, node, hooks::final_outcome(node)).await
}

pub fn commands(list: &mut CommandList<'_>, node: &Target) {
    list.hooks(Moment::Attach, Some(node), &machine_after(node));
}
