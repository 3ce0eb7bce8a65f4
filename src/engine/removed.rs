//! A worker that an autoscaler, or a person, takes out of the cluster for good in the middle of a run.

use std::future::pending;
use std::time::Duration;

use tokio::time::sleep;

use super::run::Run;
use super::{hooks, inspect, reconcile};
use crate::model::event::Event;
use crate::model::hook::{Moment, NodeOutcome};
use crate::model::observation::Observation;
use crate::model::problem::Problem;
use crate::model::progress::Record;
use crate::model::step::Step;
use crate::model::turn::{Course, Turn};
use crate::route::Target;

const WIPE_LIMIT: Duration = Duration::from_secs(10);

fn may_vanish(run: &Run<'_>, node: &Target) -> bool {
    node.selected && run.progress().turns.get(&node.turn).is_none_or(Turn::may_vanish)
}

pub async fn is_removed(run: &Run<'_>, node: &Target) -> bool {
    if !may_vanish(run, node) || run.world.cluster.node(&node.turn).await != Ok(None) {
        return false;
    }
    let has_begun = run.progress().turns.get(&node.turn).is_some_and(|turn| !turn.is_over());
    let is_removed = |(turn, seen): (Turn, Observation)| inspect::is_removed(run.plan, node, &turn, &seen);
    (!has_begun || reconcile::observe(run, node).await.is_ok_and(is_removed)) && may_vanish(run, node)
}

/// Gives `None` if an autoscaler takes a selector's node away first. It is done, as far as anyone cares.
pub async fn unless_vanished<T>(
    run: &Run<'_>,
    node: &Target,
    work: impl Future<Output = Result<T, Problem>>,
) -> Option<Result<T, Problem>> {
    let vanishing = async {
        while may_vanish(run, node) {
            let unlisted = run.state().await.is_ok_and(|state| !state.nodes.contains_key(&node.turn));
            if unlisted && is_removed(run, node).await {
                return;
            }
            sleep(Duration::from_secs(1)).await;
        }
        pending().await
    };
    let result = tokio::select! {
        biased;
        () = vanishing => return None,
        result = work => result,
    };
    if result.is_err() && is_removed(run, node).await { None } else { Some(result) }
}

pub async fn forget(run: &Run<'_>, node: &Target) -> Result<(), Problem> {
    let gone = Target { course: Course { dead: true, ..node.course.clone() }, ..node.clone() };
    if run.progress().has_begun(&node.name, Step::BeforeDrain) {
        hooks::close(run, Moment::AfterNode, &gone, NodeOutcome::Removed).await?;
    }
    run.wait_for(node, WIPE_LIMIT).once(async || Ok(run.world.machines.clean_up(&node.login, &run.hop).await?)).await;
    run.record(Record::Vanished { node: node.name.clone() })?;
    run.world.events.emit(Event::Vanished { node: node.name.clone() });
    Ok(())
}
