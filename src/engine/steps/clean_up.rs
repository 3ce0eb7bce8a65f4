//! Removes the run's tokens and taints, and what it put on the machines.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::{StreamExt, stream};

use crate::engine::observe::HOSTS_AT_ONCE;
use crate::engine::run::Run;
use crate::engine::steering;
use crate::log::Scope;
use crate::model::problem::Problem;
use crate::model::step::Way;
use crate::route::Target;

const MACHINE_LIMIT: Duration = Duration::from_secs(30);

pub async fn run(run: &Run<'_>) -> Result<(), Problem> {
    run.wait(None).until(async || Ok(run.world.cluster.revoke_tokens(&run.hop, None).await?)).await?;
    steering::end(run).await?;
    machines(run).await;
    Ok(())
}

/// Files left on a machine that has since gone quiet are worth a word, and no more.
pub async fn machines(run: &Run<'_>) {
    let mut present = run.present().await;
    // Only an abort leaves both of a pair.
    for old in run.targets().iter().filter(|node| node.way() == Way::Successor && node.is_due()) {
        let turn = run.progress().turns.get(&old.name).cloned();
        if !old.course.dead && turn.as_ref().is_some_and(|turn| !turn.is_over()) {
            present.push(old.clone());
        }
        present.extend(run.successor(old).filter(|_| turn.is_none_or(|turn| turn.heir().is_none())));
    }
    // An earlier command may have staged a machine, or made it, that is up to date by now.
    let touched: BTreeSet<String> = {
        let progress = run.progress();
        let heirs = progress.turns.values().filter_map(|turn| Some(&turn.heir()?.name));
        progress.turns.keys().chain(&progress.staged).chain(heirs).cloned().collect()
    };
    let used = present.iter().filter(|node| node.is_due() || node.is_control_plane() || touched.contains(&node.name));
    let clean = async |node: &Target| {
        let attempt = async || Ok(run.world.machines.clean_up(&node.login, &run.hop).await?);
        if let Err(problem) = Scope::on(&node.name).over(run.wait_for(None, MACHINE_LIMIT).until(attempt)).await {
            run.notice(
                Some(node),
                format!("staged files are still on {}, in /var/lib/kupgrade/{}: {problem}", node.name, run.hop.run),
            );
        }
    };
    stream::iter(used).for_each_concurrent(HOSTS_AT_ONCE, &clean).await;
}
