//! One file a step. Each looks before it acts, so that it can be taken twice.

mod addons;
mod advance;
pub mod clean_up;
mod delete;
mod destroy;
mod drain;
mod gate;
mod install;
mod join;
pub mod leave;
mod maintain;
pub mod provision;
mod ready;
mod reboot;
mod register;
pub mod remember;
mod reset;
mod restart;
pub mod snapshot;
mod stage;
pub mod upgrade;
mod verify;

use super::run::Run;
use super::{hooks, reconcile};
use crate::log::Scope;
use crate::model::event::{Event, StepState};
use crate::model::hook::{Moment, NodeOutcome};
use crate::model::problem::Problem;
use crate::model::progress::Record;
use crate::model::step::{Step, Way};
use crate::route::Target;

async fn act(run: &Run<'_>, node: Option<&Target>, step: Step) -> Result<(), Problem> {
    let Some(node) = node else {
        return match step {
            Step::Snapshot => snapshot::run(run).await,
            Step::Advance => advance::run(run).await,
            Step::Gate => gate::after_pool(run).await,
            Step::Addons => addons::run(run).await,
            Step::Verify => verify::run(run).await,
            Step::CleanUp => clean_up::run(run).await,
            _ => hook(run, None, step).await,
        };
    };
    let node = &run.subject_of(node, step);
    let outcome =
        if node.course.dead && node.way() != Way::Successor { NodeOutcome::Removed } else { NodeOutcome::Upgraded };
    match step {
        Step::Stage => stage::run(run, node).await,
        Step::Gate => gate::run(run, node).await,
        Step::Remember => remember::run(run, node).await,
        Step::Provision => provision::run(run, node).await,
        Step::Upgrade => upgrade::run(run, node).await,
        Step::Drain => drain::run(run, node).await,
        Step::Leave => leave::run(run, node).await,
        Step::Reset => reset::run(run, node).await,
        Step::Delete => delete::run(run, node).await,
        Step::Register => register::run(run, node).await,
        Step::Maintain => maintain::run(run, node).await,
        Step::Reboot => reboot::run(run, node).await,
        Step::Install => install::run(run, node).await,
        Step::Join => join::run(run, node).await,
        Step::Restart => restart::run(run, node).await,
        Step::Ready => ready::run(run, node).await,
        Step::Destroy => destroy::run(run, node).await,
        Step::Attach => hooks::close(run, Moment::Attach, node, outcome).await,
        Step::AfterNode => hooks::close(run, Moment::AfterNode, node, outcome).await,
        Step::BeforeDrain | Step::Detach => hook(run, Some(node), step).await,
        Step::Before | Step::Snapshot | Step::Advance | Step::Addons | Step::Verify | Step::After | Step::CleanUp => {
            Err(Problem::new("that is a step of the cluster's"))
        }
    }
}

/// A step that is its hook and nothing more.
async fn hook(run: &Run<'_>, node: Option<&Target>, step: Step) -> Result<(), Problem> {
    let moment = step.hook().ok_or_else(|| Problem::new("no such step belongs here"))?;
    hooks::call(run, moment, node).await.map(drop)
}

/// Records the intent, acts, and records the result. A step that a correction overtakes has none.
pub async fn take(run: &Run<'_>, node: Option<&Target>, step: Step) -> Result<(), Problem> {
    let machine = node.map(|node| run.subject_of(node, step)).filter(Target::is_successor).map(|new| new.name);
    let scope = Scope { node: node.map(|node| node.name.clone()), step: Some(step), machine };
    scope
        .over(Box::pin(record_and_act(run, node, step)))
        .await
        .inspect_err(|problem| run.note_failure(node, step, problem))
}

async fn record_and_act(run: &Run<'_>, node: Option<&Target>, step: Step) -> Result<(), Problem> {
    let name = || node.map(|node| node.name.clone());
    let tell = |state: StepState, error: Option<String>| {
        run.world.events.emit(Event::Step { node: name(), step, state, error })
    };
    run.commit(node, Record::Intent { node: name(), step }).await?;
    tell(StepState::Started, None);
    run.stopwatch.take(node);
    let corrections = || node.map(|node| run.progress().corrections(&node.name));
    let before = corrections();
    let mut result = Box::pin(act(run, node, step)).await;
    if let Some(node) = node.filter(|_| result.is_err() && corrections() == before && step != Step::Stage) {
        // A person may be the cause. If the step still stands, it is taken once more.
        if reconcile::after_failure(run, node, step).await && corrections() == before {
            result = Box::pin(act(run, Some(node), step)).await;
        }
    }
    if let Some(node) = node.filter(|_| result.is_ok() && !matches!(step, Step::Stage | Step::Delete)) {
        result = reconcile::follow_nodes(run, node).await;
    }
    let waits = run.stopwatch.take(node);
    if !waits.is_empty() {
        // If the disk is full, the next record says so.
        run.record(Record::Waited { node: name(), step, waits }).ok();
    }
    if corrections() != before {
        return Ok(());
    }
    if let Err(mut problem) = result {
        tell(StepState::Failed, Some(problem.message.clone()));
        if let Err(unrecorded) = run.record(Record::Failed { node: name(), step, error: problem.message.clone() }) {
            problem = problem.detail(unrecorded.message);
        }
        return Err(
            problem.during(&name().map_or_else(|| format!("{step} failed"), |name| format!("{name}: {step} failed")))
        );
    }
    run.record(Record::Done { node: name(), step })?;
    tell(StepState::Finished, None);
    Ok(())
}
