//! `apply`, from its first look at the cluster to its last hop.

use std::pin::pin;
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::admission::{self, Admission, Caller, unless_interrupted};
use super::chronicle;
use super::lease::{self, GLANCE, Tenancy, locked};
use super::observe::API_PATIENCE;
use super::pace::Pace;
use super::return_to_service;
use super::run::Run;
use super::steering;
use super::survey::Survey;
use super::tenure::Tenure;
use super::travel;
use crate::checkpoint::Saved;
use crate::model::announcement::Reason;
use crate::model::event::{Event, Outcome, Summary};
use crate::model::problem::Problem;
use crate::model::progress::Progress;
use crate::model::step::{Step, Way};
use crate::model::turn::Turn;
use crate::model::words;
use crate::plan::Plan;
use crate::world::{View, World};

/// How long an interrupted run may spend on putting nodes back in service, hooks included.
const TIDY_LIMIT: Duration = Duration::from_secs(60);
const NODES_SHOWN: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Consent {
    Beforehand,
    /// The answer may have been an hour in coming.
    Asked,
}

/// A dry run. Another run's half-done nodes would make nonsense of it.
pub async fn preview(view: View<'_>, plan: &Plan, own: Saved, with_commands: bool) -> Result<Summary, Summary> {
    if let Tenancy::Held(claim) = lease::tenancy(view, None, GLANCE).await? {
        return Err(locked(&claim.holder));
    }
    let progress = admission::recall(view, own, API_PATIENCE).await?.progress_of(plan)?;
    let survey = Survey::of_plan(view, plan, &progress).await?;
    survey.report(view.events);
    if with_commands && survey.has_route() {
        let run = progress.hop.as_ref().map_or("RUN", |hop| &hop.run);
        view.events.emit(Event::Commands {
            commands: survey.route.commands(&plan.at(survey.route.to), &survey.inventory, run),
        });
    }
    Ok(survey.preview())
}

/// `interrupt` may end it at any moment: that is no worse than a crash.
pub async fn apply(
    world: World<'_>,
    plan: &Plan,
    caller: &Caller,
    pace: &Pace,
    consent: impl AsyncFnOnce(&Survey) -> Result<Consent, Summary>,
    interrupt: impl Future<Output = ()>,
) -> Result<Summary, Summary> {
    let mut interrupt = pin!(interrupt);
    let prepare = async {
        let admission = Admission::seek(world, plan, caller).await?;
        let survey = Survey::of_plan(world.view(), plan, &admission.recalled.progress_of(plan)?).await?;
        survey.report(world.events);
        let consent = match survey.clearance() {
            Ok(()) => consent(&survey).await?,
            Err(ending) if ending.outcome == Outcome::NothingToDo && admission.has_leftovers() => Consent::Beforehand,
            Err(ending) => return Err(ending),
        };
        Ok((admission, survey, consent))
    };
    let (admission, shown, consent) = unless_interrupted(&mut interrupt, Box::pin(prepare)).await?;
    let work = async |tenure: &Tenure<'_>| {
        let cleared = async {
            let is_stale = consent == Consent::Asked || tenure.has_news;
            let survey = if is_stale { look_again(tenure, plan, &shown).await? } else { shown };
            survey.clearance().map(|()| survey)
        };
        match unless_interrupted(&mut interrupt, Box::pin(cleared)).await {
            Ok(survey) => hops(tenure, plan, pace, survey, interrupt).await,
            Err(ending) => ending,
        }
    };
    Tenure::hold(world, plan, caller, &admission, admission.recalled.subject(plan), work).await
}

async fn look_again(tenure: &Tenure<'_>, plan: &Plan, shown: &Survey) -> Result<Survey, Summary> {
    let (view, progress) = (tenure.world.view(), tenure.journal.progress().clone());
    let survey = Survey::of_plan(view, plan, &progress).await?;
    survey.clearance().or_else(|ending| survey.refuse(view.events, "nothing has been changed").and(Err(ending)))?;
    if !survey.route.is_within(&shown.route) {
        let problem = Problem::new("the route has changed since it was shown");
        return Err(Outcome::Stopped.because(problem.hint("Run the same command to see the new one.")));
    }
    if tenure.has_news {
        survey.report_route(view.events);
    }
    Ok(survey)
}

/// Carries out a survey's route, and then the plan's later hops.
async fn hops(
    tenure: &Tenure<'_>,
    plan: &Plan,
    pace: &Pace,
    mut survey: Survey,
    mut interrupt: impl Future<Output = ()> + Unpin,
) -> Summary {
    let world = tenure.world;
    loop {
        let to = survey.route.to;
        let summary = hop(tenure, &plan.at(to), pace, survey, &mut interrupt).await;
        if summary.outcome != Outcome::Upgraded || to == plan.version {
            return summary;
        }
        world.events.emit(Event::Notice { node: None, message: summary.account.message });
        let progress = tenure.journal.progress().clone();
        let next = tokio::select! {
            biased;
            () = &mut interrupt => Err(Outcome::Interrupted.saying("interrupted between two hops")),
            next = Survey::of_next_hop(world.view(), plan, &progress, Some(to)) => next,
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
    tenure: &Tenure<'_>,
    plan: &Plan,
    pace: &Pace,
    survey: Survey,
    interrupt: impl Future<Output = ()>,
) -> Summary {
    let started = Instant::now();
    let opening = if tenure.journal.progress().hop.is_some() { Reason::Resumed } else { Reason::Started };
    let run = match Run::open(tenure, plan, &survey) {
        Ok(run) => run,
        Err(problem) => return problem.detail("nothing has been changed").into(),
    };
    let nodes = words::count(survey.route.due().count(), "node");
    chronicle::announce(&run, None, opening, format!("run {} takes {nodes} to {}", run.hop.run, run.hop.to)).await;
    let mut summary = tokio::select! {
        biased;
        () = interrupt => Outcome::Interrupted.saying("interrupted"),
        ended = Box::pin(travel::travel(&run, pace, survey)) => match ended {
            Ok(nodes) => {
                let from = if run.hop.from == run.hop.to { "at".to_owned() } else { format!("from {} to", run.hop.from) };
                let (nodes, took) = (words::count(nodes, "node"), words::span(started.elapsed()));
                Outcome::Upgraded.saying(format!("upgraded {nodes} {from} {} in {took}", run.hop.to))
            }
            Err(summary) => summary,
        },
    };
    if !summary.outcome.is_success() {
        tidy(&run, &mut summary).await;
    }
    let closing = match summary.outcome {
        Outcome::Upgraded => Reason::Finished,
        Outcome::Stopped | Outcome::Interrupted => Reason::Stopped,
        _ => Reason::Failed,
    };
    chronicle::announce(&run, None, closing, summary.account.message.clone()).await;
    with_standing(summary, &run.progress())
}

/// For a command that stops short.
async fn tidy(run: &Run<'_>, summary: &mut Summary) {
    let details = &mut summary.account.details;
    if summary.outcome == Outcome::Interrupted
        && timeout(TIDY_LIMIT, return_to_service::put_back_drained(run)).await.is_err()
    {
        details.push("there was no time to put the node back in service".to_owned());
    }
    if !timeout(TIDY_LIMIT, steering::end(run)).await.is_ok_and(|ended| ended.is_ok()) {
        details.push("nodes may keep the taint kupgrade/pending until the next `apply` or `abort`".to_owned());
    }
    if run.progress().hop.is_some() {
        chronicle::note_versions(run).await.ok();
    }
}

/// Adds the state in which a command that has stopped short leaves the nodes.
pub fn with_standing(mut summary: Summary, progress: &Progress) -> Summary {
    if matches!(summary.outcome, Outcome::Failed | Outcome::Interrupted | Outcome::Stopped) {
        let account = &mut summary.account;
        let unsettled = progress.unsettled().count();
        account.details.extend(progress.unsettled().take(NODES_SHOWN).map(|(node, turn)| standing(node, turn)));
        account.details.extend(match unsettled {
            0 => Some("every node is in service, and none is half-done".to_owned()),
            1..=NODES_SHOWN => None,
            _ => Some(format!("{unsettled} nodes are half-done in all; `kupgrade status` lists them")),
        });
        let cure = account.hint.take().map(|hint| hint + " ").unwrap_or_default();
        account.hint = Some(cure + "Run the same command to resume.");
    }
    summary
}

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
