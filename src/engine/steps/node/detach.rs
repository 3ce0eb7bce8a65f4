//! Runs the `detach` hook, which takes the node out of a load balancer.

use crate::engine::steps::prelude::*;

pub async fn run(cx: &Context<'_>, node: &Target) -> Result<(), Error> {
    hooks::call(cx, Moment::Detach, Some(node)).await.map(drop)
}

pub fn commands(list: &mut CommandList<'_>, node: &Target) {
    list.hooks(Moment::Detach, Some(node), &node.name);
}
