//! What `configure` and `renew` share: each is one run, at the version that the cluster has.

use super::hop::{self, hop};
use crate::checkpoint::Checkpoint;
use crate::engine::assessment::gather_facts::{self, API_PATIENCE};
use crate::engine::assessment::summary::Assessment;
use crate::engine::interrupt::unless_interrupted;
use crate::engine::prelude::*;
use crate::engine::rollout::stop_conditions::StopConditions;
use crate::engine::session::holder::Session;
use crate::engine::session::lease::Caller;
use crate::engine::session::startup::{self, LoadedCheckpoint, Startup};
use crate::model::output::UNCHANGED;
use crate::plan::Maintenance;
use crate::preflight::nodes;

/// With the plan as that command has it.
pub async fn assess(
    view: View<'_>,
    plan: &Plan,
    maintenance: Maintenance,
    checkpoint: &LoadedCheckpoint,
) -> Result<(Plan, Assessment), Error> {
    checkpoint.saved.check_kind(maintenance.kind())?;
    let (inventory, progress) = (gather_facts::cluster(view, plan).await?, checkpoint.progress());
    let mut plan =
        plan.for_maintenance(maintenance, progress.hop.as_ref().map_or(inventory.starting_version(), |hop| hop.to));
    // The run has been let begin with the hand edits that there are.
    if progress.hop.is_some() {
        plan.keep_edits();
    }
    let assessment = Assessment::of_cluster(view, &plan, inventory, &progress).await;
    nodes::check_selection(&plan, &assessment.execution, &progress)?;
    Ok((plan, assessment))
}

pub async fn dry_run(
    view: View<'_>,
    plan: &Plan,
    maintenance: Maintenance,
    own: Checkpoint,
    with_commands: bool,
) -> Ending {
    startup::check_unheld(view).await?;
    let checkpoint = startup::load_checkpoint(view, own, API_PATIENCE).await?;
    let (plan, assessment) = assess(view, plan, maintenance, &checkpoint).await?;
    super::dry_run::show(view, &plan, &assessment, checkpoint.progress().hop.as_ref(), with_commands)
}

/// A run that has been assessed, and has yet to be shown.
pub struct Run<'a> {
    pub world: World<'a>,
    pub plan: Plan,
    pub caller: &'a Caller,
    pub stop: &'a StopConditions,
    pub startup: Startup,
}

impl Run<'_> {
    pub async fn confirm(&self, assessment: &Assessment, question: &str) -> Result<(), Error> {
        assessment.report(self.world.events);
        assessment.check_may_begin()?;
        self.stop.keep_to_window(&self.plan, &self.startup.checkpoint.saved, self.plan.kind(), self.world.clock.now());
        hop::check_window(self.stop, assessment)?;
        if assessment.has_phases() { self.world.operator.confirm(question).await } else { Ok(()) }
    }

    /// It carries out what has been shown, and not whatever the ConfigMaps have come to say since.
    pub async fn carry_out(&self, shown: Assessment, interrupt: impl Future<Output = ()>) -> Ending {
        let Self { world, ref plan, caller, stop, ref startup } = *self;
        if let Some(summary) = shown.nothing_to_do().filter(|_| !startup.has_leftovers()) {
            return Ok(summary);
        }
        let work = async |session: &Session<'_>| match session.has_news {
            true => Err(Error::from(Cause::ExecutionPlanChanged).detail(UNCHANGED)),
            false => hop(session, plan, stop, shown, interrupt).await,
        };
        Session::hold(world, plan, caller, startup, startup.checkpoint.subject_back_from(plan.version), work).await
    }
}

/// For the part of either command that changes nothing.
pub async fn begin<'a>(
    (world, caller, stop): (World<'a>, &'a Caller, &'a StopConditions),
    plan: &Plan,
    maintenance: Maintenance,
    interrupt: impl Future<Output = ()>,
) -> Result<(Run<'a>, Assessment), Error> {
    let look = async {
        let startup = Startup::check(world, plan, caller).await?;
        let (plan, assessment) = assess(world.view(), plan, maintenance, &startup.checkpoint).await?;
        Ok((Run { world, plan, caller, stop, startup }, assessment))
    };
    unless_interrupted(interrupt, Box::pin(look)).await
}
