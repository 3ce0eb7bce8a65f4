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

use super::hooks;
use super::run::Run;
use crate::model::event::{Event, StepState};
use crate::model::problem::Problem;
use crate::model::progress::Record;
use crate::model::step::Step;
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
    let own = node.clone().with_host_key(&run.progress());
    let node = &run.successor(node).filter(|_| step.is_successors()).unwrap_or(own);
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
        Step::BeforeDrain | Step::Detach | Step::Attach | Step::AfterNode => hook(run, Some(node), step).await,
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

/// Records the intent, acts, and records the result.
pub async fn take(run: &Run<'_>, node: Option<&Target>, step: Step) -> Result<(), Problem> {
    let name = || node.map(|node| node.name.clone());
    let tell = |state: StepState, error: Option<String>| {
        run.world.events.emit(Event::Step { node: name(), step, state, error })
    };
    run.commit(node, Record::Intent { node: name(), step }).await?;
    tell(StepState::Started, None);
    run.stopwatch.take(node);
    let result = Box::pin(act(run, node, step)).await;
    let waits = run.stopwatch.take(node);
    if !waits.is_empty() {
        // If the disk is full, the next record says so.
        run.record(Record::Waited { node: name(), step, waits }).ok();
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
