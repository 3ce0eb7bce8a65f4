//! `apply --dry-run`, and what every dry run shares. It holds only a `View`, so it cannot write.

use crate::checkpoint::Checkpoint;
use crate::engine::assessment::gather_facts::API_PATIENCE;
use crate::engine::assessment::summary::Assessment;
use crate::engine::prelude::*;
use crate::engine::session::startup;
use crate::engine::steps::preview;
use crate::model::output::UNCHANGED;

pub async fn dry_run(view: View<'_>, plan: &Plan, own: Checkpoint, with_commands: bool) -> Ending {
    startup::check_unheld(view).await?;
    let checkpoint = startup::load_checkpoint(view, own, API_PATIENCE).await?;
    let plan = &checkpoint.settle(view, plan).await?;
    let progress = checkpoint.progress_of(plan)?;
    let assessment = Assessment::of_plan(view, plan, &progress).await?;
    show(view, &plan.at(assessment.execution.to), &assessment, progress.hop.as_ref(), with_commands)
}

/// `hop` is the run that it would be, if that has an ID yet.
pub fn show(view: View<'_>, plan: &Plan, assessment: &Assessment, hop: Option<&Hop>, with_commands: bool) -> Ending {
    assessment.report(view.events);
    if with_commands && assessment.has_phases() {
        let run = hop.map_or("RUN", |hop| &hop.run);
        let commands = preview::commands(&assessment.execution, plan, &assessment.inventory, run);
        view.events.emit(Event::Commands { commands });
    }
    assessment.check_blockers(UNCHANGED)?;
    Ok(assessment.nothing_to_do().unwrap_or_else(clear))
}

pub fn clear() -> Summary {
    Summary::new(Outcome::Clear, "dry run: no blocker, and nothing has been changed")
}
