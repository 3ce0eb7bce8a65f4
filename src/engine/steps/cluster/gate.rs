//! Runs the gate hooks once more, after a pool's last node.

use crate::engine::steps::prelude::*;
use crate::planner;

pub async fn run(cx: &Context<'_>) -> Result<(), Error> {
    let Some(last) = planner::ungated(cx.plan, &cx.progress()) else { return Ok(()) };
    hooks::call_in(cx, Moment::Gate, Some(&last), None, None).await.map(drop)
}

pub fn commands(list: &mut CommandList<'_>) {
    let last = list.commands.iter().rev().find_map(|command| command.node.as_deref());
    let last = list.execution.targets.iter().find(|node| Some(&*node.name) == last);
    list.hooks(Moment::Gate, last, &last.map(machine_after).unwrap_or_default());
}
