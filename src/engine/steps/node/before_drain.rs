//! Runs the `beforeDrain` hook.

use crate::engine::steps::prelude::*;

pub async fn run(cx: &Context<'_>, node: &Target) -> Result<(), Error> {
    hooks::call(cx, Moment::BeforeDrain, Some(node)).await.map(drop)
}

pub fn commands(list: &mut CommandList<'_>, node: &Target) {
    list.hooks(Moment::BeforeDrain, Some(node), &node.name);
}
