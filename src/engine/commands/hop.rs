//! One upgrade, or one rollback, to one version: from its opening to its last words.

use tokio::time::{Instant, timeout};

use super::unfinished;
use crate::engine::assessment::summary::Assessment;
use crate::engine::interrupt::until_interrupted;
use crate::engine::prelude::*;
use crate::engine::rollout::stop_conditions::StopConditions;
use crate::engine::rollout::{executor, recorder, return_to_service};
use crate::engine::session::holder::Session;
use crate::engine::steps::shared::pending_taints;
use crate::model::k8s::Reason;
use crate::model::output::UNCHANGED;
use crate::planner::canary;

/// How long an interrupted run may spend on returning nodes to service, hooks included.
const TIDY_LIMIT: Duration = Duration::from_secs(60);

pub async fn hop(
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
    let opening = if session.journal.progress().kind() == Some(assessment.execution.kind) {
        Reason::Resumed
    } else {
        Reason::Started
    };
    let mut cx = session.begin_run(plan, &assessment).map_err(|error| error.detail(UNCHANGED))?;
    let (Hop { run, from, to, kind, .. }, nodes) =
        (Hop::clone(&cx.hop), words::count(assessment.execution.due().count(), "node"));
    let message = match kind {
        RunKind::Upgrade => format!("run {run} takes {nodes} to {to}"),
        _ if kind.keeps_versions() => format!("{kind} {run} restarts components on {nodes}"),
        _ => format!("{kind} {run} goes back to {to}"),
    };
    recorder::announce(&cx, None, opening, message).await;
    let only_reboots = assessment.execution.due().map(|target| target.plan.only_reboots()).min() == Some(true);
    match until_interrupted(interrupt, Cause::Interrupted, Box::pin(executor::execute(&mut cx, stop, assessment))).await
    {
        Ok(nodes) => {
            let only_reboots = only_reboots && from == to;
            let from = if from == to { "at".to_owned() } else { format!("from {from} to") };
            let (nodes, took) = (words::count(nodes, "node"), words::span(started.elapsed()));
            let (outcome, message) = match kind {
                RunKind::Rollback => (Outcome::RolledBack, format!("rolled back {from} {to} in {took}")),
                RunKind::Configuration => (Outcome::Configured, format!("configured {nodes} in {took}")),
                RunKind::Renewal => (Outcome::Renewed, format!("renewed the certificates in {took}")),
                _ if only_reboots => (Outcome::Upgraded, format!("rebooted {nodes} in {took}")),
                _ => (Outcome::Upgraded, format!("upgraded {nodes} {from} {to} in {took}")),
            };
            recorder::announce(&cx, None, Reason::Finished, message.clone()).await;
            Ok(Summary::new(outcome, message))
        }
        Err(mut error) => {
            tidy(&cx, &mut error).await;
            let is_asked_for = matches!(error.cause.outcome(), Outcome::Stopped | Outcome::Interrupted);
            let closing = if is_asked_for { Reason::Stopped } else { Reason::Failed };
            recorder::announce(&cx, None, closing, error.to_string()).await;
            if matches!(*error.cause, Cause::StopAfter { .. } | Cause::Soaking { .. }) && !kind.keeps_versions() {
                error.details.extend(canary::changed(plan, &cx.progress(), &cx.config));
            }
            Err(unfinished::describe(error, &cx.progress()))
        }
    }
}

/// With the window closed, a command goes on only to return unfinished nodes to service.
pub fn check_window(stop: &StopConditions, assessment: &Assessment) -> Result<(), Error> {
    let is_exempt = !assessment.has_phases() || assessment.execution.urgent().any(|task| task.resumed);
    if is_exempt { Ok(()) } else { stop.check_window().map_err(|error| error.detail(UNCHANGED)) }
}

/// For a command that stops short.
async fn tidy(cx: &Context<'_>, error: &mut Error) {
    if error.cause.outcome() == Outcome::Interrupted
        && timeout(TIDY_LIMIT, return_to_service::uncordon_drained(cx)).await.is_err()
    {
        error.details.push("there was no time to return the node to service".to_owned());
    }
    if !timeout(TIDY_LIMIT, pending_taints::remove(cx)).await.is_ok_and(|ended| ended.is_ok()) {
        error.details.push(format!(
            "nodes may keep the taint kupgrade/pending until the next `{}` or `abort`",
            cx.hop.kind.command()
        ));
    }
    if cx.progress().hop.is_some() {
        recorder::record_versions(cx).await.ok();
    }
}
