//! `apply`, from its first look at the cluster to its last hop.

use std::pin::pin;

use super::hop::{self, hop};
use crate::engine::assessment::summary::Assessment;
use crate::engine::interrupt::{unless_interrupted, until_interrupted};
use crate::engine::prelude::*;
use crate::engine::rollout::stop_conditions::StopConditions;
use crate::engine::session::holder::Session;
use crate::engine::session::lease::Caller;
use crate::engine::session::startup::Startup;
use crate::model::upgrade::Version;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Consent {
    Beforehand,
    /// The answer may have been an hour in coming.
    Asked,
}

/// `interrupt` may end it at any moment: that is no worse than a crash.
pub async fn apply(
    world: World<'_>,
    plan: &Plan,
    caller: &Caller,
    stop: &StopConditions,
    consent: impl AsyncFnOnce(&Assessment) -> Result<Consent, Error>,
    interrupt: impl Future<Output = ()>,
) -> Ending {
    let mut interrupt = pin!(interrupt);
    let prepare = async {
        let startup = Startup::check(world, plan, caller).await?;
        let plan = startup.checkpoint.settle(world.view(), plan).await?;
        let shown = Assessment::of_plan(world.view(), &plan, &startup.checkpoint.progress_of(&plan)?).await?;
        shown.report(world.events);
        shown.check_may_begin()?;
        stop.keep_to_window(&plan, &startup.checkpoint.saved, RunKind::Upgrade, world.clock.now());
        hop::check_window(stop, &shown)?;
        let consent = if shown.nothing_to_do().is_none() { consent(&shown).await? } else { Consent::Beforehand };
        Ok((startup, plan, shown, consent))
    };
    let (startup, plan, shown, consent) = unless_interrupted(&mut interrupt, Box::pin(prepare)).await?;
    let plan = &plan;
    if let Some(summary) = shown.nothing_to_do().filter(|_| !startup.has_leftovers()) {
        return Ok(summary);
    }
    let work = async |session: &Session<'_>| {
        let is_stale = consent == Consent::Asked || session.has_news;
        let current = async { if is_stale { assess_again(session, plan, &shown).await } else { Ok(shown) } };
        let mut assessment = unless_interrupted(&mut interrupt, Box::pin(current)).await?;
        loop {
            let to = assessment.execution.to;
            let finalizes = plan.finalizes && session.journal.progress().soak().is_some();
            let summary = hop(session, &Plan { finalizes, ..plan.at(to) }, stop, assessment, &mut interrupt).await?;
            if summary.outcome != Outcome::Upgraded || to == plan.version {
                return Ok(summary);
            }
            world.events.emit(Event::Notice { node: None, message: summary.message });
            let next = Box::pin(assess_next(session, plan, to));
            let next = until_interrupted(&mut interrupt, Cause::InterruptedBetweenHops, next);
            let details = vec![format!("the cluster is at {to}")];
            assessment = next.await.map_err(|mut error| {
                error.details.clone_from(&details);
                error
            })?;
            if let Some(summary) = assessment.nothing_to_do() {
                return Ok(Summary { details, ..summary });
            }
            if !stop.has_room_for(1) {
                let mut stopped = Error::from(Cause::StopAfter { nodes: words::count(stop.done(), "node") });
                (stopped.details, stopped.is_resumable) = (details, true);
                return Err(stopped);
            }
        }
    };
    Session::hold(world, plan, caller, &startup, startup.checkpoint.subject(plan), work).await
}

async fn assess_again(session: &Session<'_>, plan: &Plan, shown: &Assessment) -> Result<Assessment, Error> {
    let (view, progress) = (session.world.view(), session.journal.progress());
    let assessment = Assessment::of_plan(view, plan, &progress).await?;
    assessment.check_may_begin().inspect_err(|_| assessment.report_blockers(view.events))?;
    if !assessment.execution.is_within(&shown.execution) {
        return Err(Cause::ExecutionPlanChanged.into());
    }
    if session.has_news {
        assessment.report_plan(view.events);
    }
    Ok(assessment)
}

async fn assess_next(session: &Session<'_>, plan: &Plan, after: Version) -> Result<Assessment, Error> {
    let (view, progress) = (session.world.view(), session.journal.progress());
    let plan = &Plan { finalizes: false, ..plan.clone() };
    let assessment = Assessment::of_next_hop(view, plan, &progress, Some(after)).await?;
    assessment.report(view.events);
    assessment.check_may_begin().map(|()| assessment)
}
