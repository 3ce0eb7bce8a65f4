//! `abort`: ends an unfinished run by the shortest way to every node being in service.

use std::pin::pin;

use super::admission::{Admission, Caller, unless_interrupted};
use super::apply::with_standing;
use super::chronicle;
use super::jobs::job_has_ended;
use super::return_to_service;
use super::run::Run;
use super::steering;
use super::survey::Survey;
use super::tenure::Tenure;
use super::window;
use super::{steps, travel, visit};
use crate::model::announcement::Reason;
use crate::model::event::{Outcome, Summary};
use crate::model::hook::NodeOutcome;
use crate::model::problem::Problem;
use crate::model::progress::{Hop, Progress, Record};
use crate::model::step::Step;
use crate::model::turn::Turn;
use crate::plan::Plan;
use crate::preflight::nodes;
use crate::route::{Target, Visit};
use crate::world::{JobName, World};

const NO_RUN: &str = "nothing to do: no run is unfinished";

pub async fn abort(
    world: World<'_>,
    plan: &Plan,
    caller: &Caller,
    consent: impl AsyncFnOnce(&Hop, &Progress) -> Result<(), Summary>,
    interrupt: impl Future<Output = ()>,
) -> Result<Summary, Summary> {
    let mut interrupt = pin!(interrupt);
    let prepare = async {
        let admission = Admission::seek(world, plan, caller).await?;
        let progress = &admission.recalled.saved.progress;
        match &progress.hop {
            Some(hop) => consent(hop, progress).await?,
            None if admission.has_leftovers() => {}
            None => return Err(Outcome::NothingToDo.saying(NO_RUN)),
        }
        Ok(admission)
    };
    let admission = unless_interrupted(&mut interrupt, Box::pin(prepare)).await?;
    // The run's own versions count: the plan may have been turned back already.
    let recalled = &admission.recalled;
    let subject = recalled.saved.subject.clone().unwrap_or_else(|| recalled.subject(plan));
    let work = async |tenure: &Tenure<'_>| {
        let Some(hop) = tenure.journal.progress().hop.clone() else { return Outcome::NothingToDo.saying(NO_RUN) };
        let plan = Plan { stops: tenure.journal.subject.targets.clone(), ..plan.at(hop.to) };
        let (Ok(summary) | Err(summary)) = tokio::select! {
            biased;
            () = interrupt => Err(Outcome::Interrupted.saying("interrupted")),
            ended = Box::pin(end(tenure, &plan)) => ended,
        };
        with_standing(summary, &tenure.journal.progress())
    };
    Tenure::hold(world, plan, caller, &admission, subject, work).await
}

async fn end(tenure: &Tenure<'_>, plan: &Plan) -> Result<Summary, Summary> {
    let progress = tenure.journal.progress().clone();
    let mut survey = Survey::take(tenure.world.view(), plan, &progress).await?;
    nodes::check_selection(plan, &survey.route, &progress).map_err(Summary::invalid)?;
    let run = &Run::open(tenure, plan, &survey)?;
    if travel::abandon_dead_successors(run, &survey.route).await? {
        survey = travel::look_again(run).await?;
    }
    // Clean-up tries again, and says so if it fails; but it is reached only if every node settles.
    steering::end(run).await.ok();
    outlast_cluster_jobs(run).await?;
    visit::reconcile_all(run).await;
    let in_hand = survey.route.visits().filter(|visit| visit.urgent || visit.resumed);
    window::settle(run, in_hand, async |visit| settle(run, visit).await).await?;
    steps::take(run, None, Step::CleanUp).await?;
    chronicle::note_versions(run).await?;
    run.record(Record::Aborted)?;
    let mut account = Problem::new(format!("the run to {} is aborted, and every node is in service", run.hop.to));
    if progress.cluster.begun.contains(&Step::Advance) {
        account = account.detail(format!(
            "nothing is turned back: kubeadm-config may name {}, and a node that joins would run it",
            run.hop.to
        ));
    }
    chronicle::announce(run, None, Reason::Aborted, account.message.clone()).await;
    Ok(Outcome::Aborted.because(account))
}

/// A kubeadm that is left running would go on under the next run, which knows nothing of it.
async fn outlast_cluster_jobs(run: &Run<'_>) -> Result<(), Problem> {
    for (step, job) in [(Step::Advance, JobName::Advance), (Step::Addons, JobName::Addons)] {
        if run.progress().cluster.is_open(step)
            && let Ok(first) = run.first_control_plane()
        {
            let has_ended = async || job_has_ended(run.world.machines, &first, &run.hop, job).await;
            run.wait_for(None, run.plan.timeouts.kubeadm).until(has_ended).await?;
        }
    }
    Ok(())
}

async fn settle(run: &Run<'_>, visit: &Visit) -> Result<(), Problem> {
    let node = &visit.target;
    if !node.course.dead && has_a_joined_replacement(run, node).await? {
        // A successor that has begun to join may have a vote in etcd, so it is seen into service.
        let arrival = |step: &Step| step.is_successors() || matches!(step, Step::Provision | Step::Attach);
        let steps = visit.steps.iter().copied().filter(arrival).collect();
        visit::take_steps(run, &Visit { steps, ..visit.clone() }, &|| true).await?;
    }
    let was_committed = run.progress().turns.get(&node.name).is_some_and(Turn::is_committed);
    if return_to_service::put_back(run, node, NodeOutcome::Aborted).await? {
        run.notice(
            Some(node),
            if was_committed { return_to_service::LEFT_IN_SERVICE.to_owned() } else { what_stays(run, node) },
        );
    } else if visit.steps == [Step::Upgrade] && steps::upgrade::give_up(run, node).await? {
        run.notice(Some(node), "its upgrade did not go through, and it serves as it did");
    } else if visit.urgent {
        visit::make(run, visit, &|| true).await?;
    }
    Ok(())
}

/// By the run's doing, or a person's.
async fn has_a_joined_replacement(run: &Run<'_>, node: &Target) -> Result<bool, Problem> {
    let Some(new) = run.successor(node).filter(|_| run.progress().has_begun(&node.name, Step::Provision)) else {
        return Ok(false);
    };
    let has_node = async || Ok(run.world.cluster.node(&new.name).await?.is_some());
    Ok(run.progress().has_begun(&node.name, Step::Join) || run.wait(node).until(has_node).await?)
}

fn what_stays(run: &Run<'_>, node: &Target) -> String {
    let joined = run.progress().has_begun(&node.name, Step::Join);
    match run.successor(node).filter(|_| run.progress().has_begun(&node.name, Step::Provision)) {
        Some(successor) if joined => format!("stays in service, beside its successor {}", successor.name),
        Some(successor) => format!("stays in service; {} never joined, and is yours to remove", successor.name),
        None if run.progress().has_begun(&node.name, Step::Provision) => {
            "stays in service; the provision hook was cut short, and may have made a machine".to_owned()
        }
        None => "is back in service, as it was".to_owned(),
    }
}
