//! `rehearse`: the one step of an upgrade that tries it, by itself.

use std::pin::pin;

use futures::future::join_all;
use tokio::time::Instant;

use super::dry_run;
use crate::checkpoint::{Checkpoint, Journal};
use crate::engine::assessment::gather_facts::API_PATIENCE;
use crate::engine::assessment::summary::Assessment;
use crate::engine::interrupt::{unless_interrupted, until_interrupted};
use crate::engine::prelude::*;
use crate::engine::session::holder::with_lease;
use crate::engine::session::lease::Caller;
use crate::engine::session::startup::{self, LoadedCheckpoint};
use crate::engine::steps::runner::take_cluster_step;
use crate::engine::targets::Targets;
use crate::engine::wait::Guard;
use crate::model::output::UNCHANGED;

/// It leaves nothing to resume, so it needs no ID of its own.
const RUN: &str = "rehearsal";

pub async fn rehearse_dry_run(view: View<'_>, plan: &Plan, own: Checkpoint, with_commands: bool) -> Ending {
    startup::check_unheld(view).await?;
    let (plan, assessment) = assess(view, plan, &startup::load_checkpoint(view, own, API_PATIENCE).await?).await?;
    dry_run::show(view, &plan, &assessment, None, with_commands)
}

pub async fn rehearse(world: World<'_>, plan: &Plan, caller: &Caller, interrupt: impl Future<Output = ()>) -> Ending {
    let mut interrupt = pin!(interrupt);
    let prepare = async {
        let (expired, _) = startup::check_lease(world, caller).await?;
        let checkpoint = startup::load_checkpoint(world.view(), startup::own_checkpoint(world)?, API_PATIENCE).await?;
        let (plan, assessment) = assess(world.view(), plan, &checkpoint).await?;
        assessment.report(world.events);
        assessment.check_blockers(UNCHANGED)?;
        if assessment.has_phases() {
            let server = &assessment.inventory.config.own_server;
            world
                .operator
                .confirm(&format!("Run {} on a copy of the data at {server}, beside each control plane?", plan.version))
                .await?;
        }
        Ok((expired, checkpoint, plan, assessment))
    };
    let (expired, checkpoint, plan, assessment) = unless_interrupted(&mut interrupt, Box::pin(prepare)).await?;
    if let Some(summary) = assessment.nothing_to_do() {
        return Ok(summary);
    }
    let (execution, inventory) = (&assessment.execution, &assessment.inventory);
    let hop =
        Hop { run: RUN.to_owned(), from: execution.from, to: execution.to, kind: RunKind::Rehearsal, undoes: None };
    let work = async |lease: &dyn Guard| {
        let (journal, started) =
            (Journal::in_memory(world.clock, checkpoint.subject(&plan), Progress::default()), Instant::now());
        journal.record(Record::Opened(hop.clone()))?;
        let targets = Targets::of(&execution.targets, inventory, &Progress::default());
        let cx = &Context::new((world, &journal, lease), &plan, hop.clone(), inventory.config.clone(), targets);
        let ended =
            until_interrupted(interrupt, Cause::Interrupted, Box::pin(take_cluster_step(cx, ClusterStep::Rehearse)))
                .await;
        // A copy would remove itself, but only once it had run to its end.
        if ended.as_ref().is_err_and(|error| error.cause.outcome() == Outcome::Interrupted) {
            join_all(cx.control_planes().iter().map(|node| world.machines.clean_up(&node.login, &hop))).await;
        }
        ended?;
        let message = format!("the rehearsal of {} has passed, in {}", hop.to, words::span(started.elapsed()));
        let details = vec!["nothing has been changed, but for images that were pulled".to_owned()];
        let hint = Some("`kupgrade apply PLAN --dry-run` checks the rest.".to_owned());
        Ok(Summary { details, hint, ..Summary::new(Outcome::Clear, message) })
    };
    with_lease(world, caller, expired.as_ref(), work).await
}

/// With the plan for its first stop.
async fn assess(view: View<'_>, plan: &Plan, checkpoint: &LoadedCheckpoint) -> Result<(Plan, Assessment), Error> {
    let plan = Plan { rehearse: true, ..checkpoint.settle(view, plan).await? };
    let assessment = Assessment::of_rehearsal(view, &plan, &checkpoint.progress_of(&plan)?).await?;
    Ok((plan.at(assessment.execution.to), assessment))
}
