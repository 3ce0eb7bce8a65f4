//! `apply --dry-run`. It holds only a `View`, so it cannot write.

use crate::checkpoint::Checkpoint;
use crate::engine::assessment::gather_facts::API_PATIENCE;
use crate::engine::assessment::summary::Assessment;
use crate::engine::prelude::*;
use crate::engine::session::lease::{self, GLANCE, LeaseState};
use crate::engine::session::startup;
use crate::engine::steps::preview;
use crate::model::output::UNCHANGED;

pub async fn dry_run(view: View<'_>, plan: &Plan, own: Checkpoint, with_commands: bool) -> Ending {
    // Another run's unfinished nodes would make nonsense of it.
    if let LeaseState::Held(record) = lease::state(view, None, GLANCE).await? {
        return Err(Cause::Locked { holder: record.holder }.into());
    }
    let checkpoint = startup::load_checkpoint(view, own, API_PATIENCE).await?;
    let plan = &checkpoint.settle(view, plan).await?;
    let progress = checkpoint.progress_of(plan)?;
    let assessment = Assessment::of_plan(view, plan, &progress).await?;
    assessment.report(view.events);
    if with_commands && assessment.has_phases() {
        let (execution, run) = (&assessment.execution, progress.hop.as_ref().map_or("RUN", |hop| &hop.run));
        let commands = preview::commands(execution, &plan.at(execution.to), &assessment.inventory, run);
        view.events.emit(Event::Commands { commands });
    }
    assessment.check_blockers(UNCHANGED)?;
    let clear = || Summary::new(Outcome::Clear, "dry run: no blocker, and nothing has been changed");
    Ok(assessment.nothing_to_do().unwrap_or_else(clear))
}
