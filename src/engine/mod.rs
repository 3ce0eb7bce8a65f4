//! Which node goes next, and what happens when a step fails or the operator interrupts.

mod run;
mod steps;
mod survey;
mod visit;
mod wait;

use std::pin::pin;
use std::time::Duration;

use tokio::time::{Instant, timeout};

use self::run::Run;
pub use self::survey::{Survey, identify};
use crate::model::budget::Baseline;
use crate::model::event::{Outcome, Summary};
use crate::model::problem::Problem;
use crate::model::progress::{Progress, Record};
use crate::model::words;
use crate::plan::Plan;
use crate::route::{Leg, Route};
use crate::world::World;

/// How long an interrupted run may spend on putting nodes back in service.
const TIDY_LIMIT: Duration = Duration::from_secs(15);

/// Carries out a survey's route. `interrupt` may end it at any moment: that is no worse than a crash.
pub async fn apply(
    world: World<'_>,
    plan: &Plan,
    survey: Survey,
    progress: Progress,
    interrupt: impl Future<Output = ()>,
) -> Summary {
    let started = Instant::now();
    let run = match Run::open(world, plan, &survey, progress) {
        Ok(run) => run,
        Err(problem) => return Outcome::Failed.because(problem),
    };
    let mut summary = {
        let travel = pin!(travel(&run, survey, started));
        tokio::select! {
            biased;
            () = interrupt => Outcome::Interrupted.saying("interrupted"),
            ended = travel => ended.unwrap_or_else(|problem| Outcome::Failed.because(problem)),
        }
    };
    if summary.outcome == Outcome::Interrupted && timeout(TIDY_LIMIT, visit::put_back_drained(&run)).await.is_err() {
        summary.account.details.push("the cluster did not answer in time to uncordon".to_owned());
    }
    if matches!(summary.outcome, Outcome::Failed | Outcome::Interrupted) {
        summary.account.details.extend(standing(&run));
        let cure = summary.account.hint.take().map(|hint| hint + " ").unwrap_or_default();
        summary.account.hint = Some(cure + "Run the same command to resume.");
    }
    summary
}

async fn travel(run: &Run<'_>, mut survey: Survey, started: Instant) -> Result<Summary, Problem> {
    let mut upgraded = 0;
    if survey.route.resumed().next().is_some() {
        for visit in survey.route.resumed() {
            visit::make(run, visit).await?;
        }
        upgraded = survey.route.due().count();
        let progress = run.progress().clone();
        let settled = Survey::take(run.world.view(), run.plan, &progress).await.map_err(|summary| summary.account)?;
        if let Some(refusal) = settled.refusal() {
            settled.report_blockers(run.world.events);
            return Ok(Outcome::Blocked.because(refusal.detail("the nodes that were half-done are back in service")));
        }
        survey = settled;
        run.set_targets(&survey);
    } else {
        run.record(Record::Baseline(Baseline::of(&survey.inventory.state)))?;
    }
    let Survey { route, .. } = survey;
    if let Some(refusal) = follow(run, &route).await? {
        return Ok(Outcome::Blocked.because(refusal));
    }
    run.record(Record::Closed)?;
    let nodes = words::count(upgraded.max(route.due().count()), "node");
    Ok(Outcome::Upgraded.saying(format!(
        "upgraded {nodes} from {} to {} in {}",
        route.from,
        route.to,
        words::span(started.elapsed())
    )))
}

/// Gives a refusal if staging finds what the survey could not.
async fn follow(run: &Run<'_>, route: &Route) -> Result<Option<Problem>, Problem> {
    let first_worker =
        route.legs.iter().position(|leg| matches!(leg, Leg::Node(visit) if !visit.target.is_control_plane()));
    let (control_planes, workers) = route.legs.split_at(first_worker.unwrap_or(route.legs.len()));
    let (first, later) = route.to_stage();
    if let Some(refusal) = steps::stage::before_anything(run, &first).await? {
        return Ok(Some(refusal));
    }
    // A failure here waits for the control planes: stopping between two of them would help nobody.
    let staging = async { Ok(steps::stage::all(run, &later).await) };
    let (staged, ()) = tokio::try_join!(staging, take_legs(run, control_planes))?;
    staged.into_iter().try_for_each(|(_, result)| result)?;
    take_legs(run, workers).await.map(|()| None)
}

async fn take_legs(run: &Run<'_>, legs: &[Leg]) -> Result<(), Problem> {
    for leg in legs {
        match leg {
            Leg::Stage(_) => {}
            Leg::Cluster(step) => steps::take(run, None, *step).await?,
            Leg::Node(visit) => visit::make(run, visit).await?,
        }
    }
    Ok(())
}

/// The state in which a stopped run leaves the cluster.
fn standing(run: &Run<'_>) -> Vec<String> {
    let progress = run.progress();
    let half_done = progress.unsettled().map(|(node, turn)| match turn.steps_left().first() {
        Some(step) if turn.is_half_done() => {
            format!("{node} is out of service until the run resumes, at its `{step}` step")
        }
        _ => format!("{node} is in the middle of `kubeadm upgrade`"),
    });
    let mut lines: Vec<String> = half_done.collect();
    if lines.is_empty() {
        lines.push("every node is in service, and none is half-done".to_owned());
    }
    lines
}
