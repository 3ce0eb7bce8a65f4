//! Waits out the soak, and lets the run go on if the cluster is no worse for it.

use jiff::Timestamp;
use tokio::time::sleep;

use super::snapshot;
use crate::engine::steps::prelude::*;
use crate::model::k8s::COMPONENTS;
use crate::plan::Soak;

/// The time of day goes on while a laptop sleeps, and a timer does not.
const CLOCK_CHECK: Duration = Duration::from_secs(30);

/// When it began and, unless it is `manual`, when it ends.
pub async fn span(cx: &Context<'_>) -> Result<(Timestamp, Option<Timestamp>), Error> {
    let since = cx.progress().soaking_since.unwrap_or_else(|| cx.world.clock.now());
    if cx.progress().soaking_since.is_none() {
        cx.commit(None, Record::Soaking { since }).await?;
    }
    Ok(match cx.plan.soak {
        _ if cx.plan.finalizes => (since, Some(since)),
        Some(Soak::For(length)) => (since, Some(since + length)),
        _ => (since, None),
    })
}

pub async fn run(cx: &Context<'_>) -> Result<(), Error> {
    let (_, end) = span(cx).await?;
    let left = || Duration::try_from(end?.duration_since(cx.world.clock.now())).ok().filter(|left| !left.is_zero());
    let tell = |reason: Option<String>| cx.world.events.emit(Event::Waiting { node: None, reason });
    if let Some(end) = end.filter(|_| left().is_some()) {
        tell(Some(format!("the soak lasts until {end:.0}")));
        while let Some(left) = left() {
            sleep(left.min(CLOCK_CHECK)).await;
        }
        tell(None);
    }
    // kupgrade's own checks come both before the operator's, which may take hours, and after them.
    no_worse(cx).await?;
    let gate = hooks::call_in(cx, Moment::Gate, cx.control_planes().first(), None, None).await;
    gate.map_err(|error| error.during(During::Soaking))?;
    no_worse(cx).await?;
    // So that a restore discards nothing that was written during the soak.
    snapshot::run(&cx.for_step(ClusterStep::Snapshot)).await
}

async fn no_worse(cx: &Context<'_>) -> Result<(), Error> {
    let are_ready = cx.wait(None).until(async || components_are_ready(cx).await).await;
    are_ready.map_err(|error| error.during(During::Soaking))?;
    let as_before = async || cx.progress().baseline.check(&*cx.state().await?).map_err(not_yet);
    cx.wait(None).until(as_before).await.map_err(|error| error.during(During::ComparingAfterSoak))
}

async fn components_are_ready(cx: &Context<'_>) -> Result<(), Halt> {
    let state = cx.state().await?;
    for node in state.control_planes().filter(|node| state.is_soaking(&node.name)) {
        for component in COMPONENTS {
            let is_ready = state.component(component, &node.name).is_some_and(|pod| pod.ready);
            require(is_ready, || format!("{}'s {component} is not ready", node.name))?;
        }
    }
    Ok(())
}

pub fn commands(list: &mut CommandList<'_>) {
    let Some(first) = list.control_planes.first().copied() else { return };
    list.hooks(Moment::Gate, Some(first), &first.name);
    snapshot::commands(list);
}
