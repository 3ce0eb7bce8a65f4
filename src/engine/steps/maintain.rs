//! Hands the empty machine to the operator's hook, which may go as far as reimaging it.

use super::reboot;
use crate::engine::run::Run;
use crate::engine::{hooks, kept, reconcile};
use crate::model::hook::Moment;
use crate::model::problem::Problem;
use crate::model::progress::Record;
use crate::model::step::Way;
use crate::route::Target;

pub async fn run(run: &Run<'_>, node: &Target) -> Result<(), Problem> {
    reboot::may_go_down(run, node).await?;
    kept::secure(run, node).await?;
    run.wait(node).until(async || reconcile::check_drained(run, node).await).await?;
    hooks::call(run, Moment::Maintain, Some(node)).await?;
    let facts = run.meet(node, true).await?;
    let wrong =
        if node.way() == Way::InPlace { facts.mismatch(&node.name, &run.config, None) } else { facts.prior_use() };
    if let Some(wrong) = wrong {
        let hint = "A machine that is upgraded in place must keep its disk. One that is replaced must come back outside any cluster.";
        return Err(Problem::new(format!(
            "after the hook, the host {} cannot be {}: {wrong}",
            node.login.address, node.name
        ))
        .hint(hint));
    }
    run.record(Record::Maintained { node: node.name.clone(), machine: facts.machine })
}
