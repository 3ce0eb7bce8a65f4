//! Runs the `after` hook, once the upgrade is verified.

use crate::engine::steps::prelude::*;
use crate::model::output::LOCAL;

pub async fn run(cx: &Context<'_>) -> Result<(), Error> {
    hooks::call(cx, Moment::After, None).await.map(drop)
}

pub fn commands(list: &mut CommandList<'_>) {
    list.hooks(Moment::After, None, LOCAL);
}
