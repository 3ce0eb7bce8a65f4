//! Runs the `before` hook, ahead of any change.

use crate::engine::steps::prelude::*;
use crate::model::output::LOCAL;

pub async fn run(cx: &Context<'_>) -> Result<(), Error> {
    hooks::call(cx, Moment::Before, None).await.map(drop)
}

pub fn commands(list: &mut CommandList<'_>) {
    list.hooks(Moment::Before, None, LOCAL);
}
