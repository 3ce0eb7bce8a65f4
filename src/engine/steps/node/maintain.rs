//! Hands the empty machine to the operator's hook, which may go as far as reimaging it.

use super::reboot;
use crate::engine::steps::prelude::*;

pub async fn run(cx: &Context<'_>, node: &Target) -> Result<(), Error> {
    reboot::may_go_down(cx, node).await?;
    preserved_files::secure(cx, node).await?;
    cx.wait(node).until(async || reconcile::check_drained(cx, node).await).await?;
    hooks::call(cx, Moment::Maintain, Some(node)).await?;
    let facts = hosts::await_new(cx, node, true).await?;
    let wrong = if node.strategy() == Strategy::InPlace {
        facts.mismatch(&node.name, &cx.config, None)
    } else {
        facts.prior_use()
    };
    if let Some(mismatch) = wrong {
        return Err(Cause::WrongHostAfterMaintain {
            host: node.login.address.clone(),
            node: node.name.clone(),
            mismatch,
        }
        .into());
    }
    cx.record(Record::Maintained { node: node.name.clone(), machine: facts.machine })
}

pub fn commands(list: &mut CommandList<'_>, node: &Target) {
    list.hooks(Moment::Maintain, Some(node), &node.name);
}
