//! `apply`, from its first look at the cluster to its last hop.

use std::pin::pin;

use tokio::time::{Instant, timeout};

use super::unfinished;
use crate::engine::assessment::summary::Assessment;
use crate::engine::interrupt::{unless_interrupted, until_interrupted};
use crate::engine::prelude::*;
use crate::engine::rollout::stop_conditions::StopConditions;
use crate::engine::rollout::{executor, recorder, return_to_service};
use crate::engine::session::holder::Session;
use crate::engine::session::lease::Caller;
use crate::engine::session::startup::Startup;
use crate::engine::steps::shared::pending_taints;
use crate::model::k8s::Reason;
use crate::model::output::UNCHANGED;
use crate::model::upgrade::Version;

/// How long an interrupted run may spend on returning nodes to service, hooks included.
const TIDY_LIMIT: Duration = Duration::from_secs(60);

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
            let summary = hop(session, &plan.at(to), stop, assessment, &mut interrupt).await?;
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
    let assessment = Assessment::of_next_hop(view, plan, &progress, Some(after)).await?;
    assessment.report(view.events);
    assessment.check_may_begin().map(|()| assessment)
}

/// The upgrade to one version.
async fn hop(
    session: &Session<'_>,
    plan: &Plan,
    stop: &StopConditions,
    assessment: Assessment,
    interrupt: impl Future<Output = ()>,
) -> Ending {
    if let Some(summary) = assessment.nothing_to_do() {
        return Ok(summary);
    }
    let started = Instant::now();
    let opening = if session.journal.progress().hop.is_some() { Reason::Resumed } else { Reason::Started };
    let mut cx = session.begin_run(plan, &assessment).map_err(|error| error.detail(UNCHANGED))?;
    let (Hop { run, from, to }, nodes) =
        (Hop::clone(&cx.hop), words::count(assessment.execution.due().count(), "node"));
    recorder::announce(&cx, None, opening, format!("run {run} takes {nodes} to {to}")).await;
    match until_interrupted(interrupt, Cause::Interrupted, Box::pin(executor::execute(&mut cx, stop, assessment))).await
    {
        Ok(nodes) => {
            let from = if from == to { "at".to_owned() } else { format!("from {from} to") };
            let (nodes, took) = (words::count(nodes, "node"), words::span(started.elapsed()));
            let message = format!("upgraded {nodes} {from} {to} in {took}");
            recorder::announce(&cx, None, Reason::Finished, message.clone()).await;
            Ok(Summary::new(Outcome::Upgraded, message))
        }
        Err(mut error) => {
            tidy(&cx, &mut error).await;
            let is_asked_for = matches!(error.cause.outcome(), Outcome::Stopped | Outcome::Interrupted);
            let closing = if is_asked_for { Reason::Stopped } else { Reason::Failed };
            recorder::announce(&cx, None, closing, error.to_string()).await;
            Err(unfinished::describe(error, &cx.progress()))
        }
    }
}

/// For a command that stops short.
async fn tidy(cx: &Context<'_>, error: &mut Error) {
    if error.cause.outcome() == Outcome::Interrupted
        && timeout(TIDY_LIMIT, return_to_service::uncordon_drained(cx)).await.is_err()
    {
        error.details.push("there was no time to return the node to service".to_owned());
    }
    if !timeout(TIDY_LIMIT, pending_taints::remove(cx)).await.is_ok_and(|ended| ended.is_ok()) {
        error.details.push("nodes may keep the taint kupgrade/pending until the next `apply` or `abort`".to_owned());
    }
    if cx.progress().hop.is_some() {
        recorder::record_versions(cx).await.ok();
    }
}
