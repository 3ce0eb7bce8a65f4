//! Which node goes next, and what happens when a step fails or the operator interrupts.

mod hooks;
mod observe;
mod pace;
mod run;
mod steps;
mod survey;
mod travel;
mod visit;
mod wait;

use std::pin::pin;
use std::time::Duration;

use tokio::time::{Instant, timeout};

pub use self::observe::{cluster as observe_cluster, identify};
pub use self::pace::Pace;
use self::run::Run;
pub use self::survey::Survey;
use crate::model::event::{Event, Outcome, Summary};
use crate::model::progress::Progress;
use crate::model::step::{Step, Way};
use crate::model::turn::Turn;
use crate::model::words;
use crate::plan::Plan;
use crate::world::World;

/// How long an interrupted run may spend on putting nodes back in service, hooks included.
const TIDY_LIMIT: Duration = Duration::from_secs(60);

/// Carries out a survey's route, and then the plan's later hops. `interrupt` may end it at any
/// moment: that is no worse than a crash.
pub async fn apply(
    world: World<'_>,
    plan: &Plan,
    pace: &Pace,
    mut survey: Survey,
    mut progress: Progress,
    interrupt: impl Future<Output = ()>,
) -> Summary {
    let mut interrupt = pin!(interrupt);
    loop {
        let to = survey.route.to;
        let summary = hop(world, &plan.at(to), pace, survey, &mut progress, &mut interrupt).await;
        if summary.outcome != Outcome::Upgraded || to == plan.version {
            return summary;
        }
        world.events.emit(Event::Notice { node: None, message: summary.account.message });
        let next = tokio::select! {
            next = Survey::of_next_hop(world.view(), plan, &progress, Some(to)) => next,
            () = &mut interrupt => Err(Outcome::Interrupted.saying("interrupted between two hops")),
        };
        survey = match next.inspect(|next| next.report(world.events)).and_then(|next| next.clearance().map(|()| next)) {
            Ok(next) => next,
            Err(mut summary) => {
                summary.account.details = vec![format!("the cluster is at {to}")];
                return summary;
            }
        };
    }
}

async fn hop(
    world: World<'_>,
    plan: &Plan,
    pace: &Pace,
    survey: Survey,
    progress: &mut Progress,
    interrupt: impl Future<Output = ()>,
) -> Summary {
    let started = Instant::now();
    let run = match Run::open(world, plan, &survey, std::mem::take(progress)) {
        Ok(run) => run,
        Err(problem) => return Outcome::Failed.because(problem),
    };
    let mut summary = tokio::select! {
        biased;
        () = interrupt => Outcome::Interrupted.saying("interrupted"),
        ended = Box::pin(travel::travel(&run, pace, survey)) => match ended {
            Ok(nodes) => {
                let from = if run.hop.from == run.hop.to { "at".to_owned() } else { format!("from {} to", run.hop.from) };
                Outcome::Upgraded.saying(format!("upgraded {} {from} {} in {}", words::count(nodes, "node"), run.hop.to, words::span(started.elapsed())))
            }
            Err(summary) => summary,
        },
    };
    if summary.outcome == Outcome::Interrupted && timeout(TIDY_LIMIT, visit::put_back_drained(&run)).await.is_err() {
        summary.account.details.push("there was no time to put the node back in service".to_owned());
    }
    *progress = run.progress().clone();
    if matches!(summary.outcome, Outcome::Failed | Outcome::Interrupted | Outcome::Stopped) {
        let unsettled: Vec<String> = progress.unsettled().map(|(node, turn)| standing(node, turn)).collect();
        summary
            .account
            .details
            .extend(unsettled.is_empty().then(|| "every node is in service, and none is half-done".to_owned()));
        summary.account.details.extend(unsettled);
        let cure = summary.account.hint.take().map(|hint| hint + " ").unwrap_or_default();
        summary.account.hint = Some(cure + "Run the same command to resume.");
    }
    summary
}

/// The state in which a stopped run leaves a node.
fn standing(node: &str, turn: &Turn) -> String {
    match turn.steps_left().first().filter(|_| turn.is_half_done()) {
        None => format!("{node} is in the middle of `kubeadm upgrade`"),
        Some(step) if turn.course.way == Way::Successor => {
            format!("{node} is giving way to its successor, and resumes at its `{step}` step")
        }
        Some(step) if turn.steps.done.contains(&Step::Ready) => {
            format!("{node} is upgraded, and is still owed its `{step}` step")
        }
        Some(step) => format!("{node} is out of service until the run resumes, at its `{step}` step"),
    }
}
