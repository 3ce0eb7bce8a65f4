//! Before any node changes, each gets a record of what it was last given: the others' differences no longer tell later.

use futures::{StreamExt, TryStreamExt, stream};

use crate::engine::assessment::gather_facts::HOSTS_AT_ONCE;
use crate::engine::steps::prelude::*;
use crate::model::host::{APPLIED, Documents};

pub async fn run(cx: &Context<'_>) -> Result<(), Error> {
    let write = async |(node, record): &(Target, Documents)| {
        let attempt = async || Ok(cx.world.machines.record_applied(&node.login, record).await?);
        hosts::on(node, cx.wait(None).until(attempt)).await
    };
    stream::iter(cx.records.iter().map(&write)).buffer_unordered(HOSTS_AT_ONCE).try_collect().await
}

pub fn commands(list: &mut CommandList<'_>) {
    for (node, _) in list.execution.records.iter() {
        list.runs(&node.name, format!("mv … {APPLIED}"));
    }
}
