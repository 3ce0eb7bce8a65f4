//! One file a step. Each looks before it acts, so that it can be taken twice.

mod addons;
mod advance;
mod clean_up;
mod delete;
mod drain;
mod gate;
mod install;
mod join;
pub mod leave;
mod ready;
mod register;
mod remember;
mod reset;
mod restart;
mod snapshot;
pub mod stage;
mod upgrade;
mod verify;

use super::run::Run;
use crate::model::event::{Event, StepState};
use crate::model::problem::Problem;
use crate::model::progress::Record;
use crate::model::step::Step;
use crate::route::Target;

async fn act(run: &Run<'_>, node: Option<&Target>, step: Step) -> Result<(), Problem> {
    let node = || node.ok_or_else(|| Problem::new("it needs a node"));
    match step {
        Step::Stage => stage::run(run, node()?).await,
        Step::Snapshot => snapshot::run(run).await,
        Step::Advance => advance::run(run).await,
        Step::Gate => gate::run(run, node()?).await,
        Step::Remember => remember::run(run, node()?).await,
        Step::Upgrade => upgrade::run(run, node()?).await,
        Step::Drain => drain::run(run, node()?).await,
        Step::Leave => leave::run(run, node()?).await,
        Step::Reset => reset::run(run, node()?).await,
        Step::Delete => delete::run(run, node()?).await,
        Step::Register => register::run(run, node()?).await,
        Step::Install => install::run(run, node()?).await,
        Step::Join => join::run(run, node()?).await,
        Step::Restart => restart::run(run, node()?).await,
        Step::Ready => ready::run(run, node()?).await,
        Step::Addons => addons::run(run).await,
        Step::Verify => verify::run(run).await,
        Step::CleanUp => clean_up::run(run).await,
    }
}

/// Records the intent, acts, and records the result.
pub async fn take(run: &Run<'_>, node: Option<&Target>, step: Step) -> Result<(), Problem> {
    let name = || node.map(|node| node.name.clone());
    let tell = |state: StepState, error: Option<String>| {
        run.world.events.emit(Event::Step { node: name(), step, state, error })
    };
    run.record(Record::Intent { node: name(), step })?;
    tell(StepState::Started, None);
    if let Err(mut problem) = Box::pin(act(run, node, step)).await {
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
