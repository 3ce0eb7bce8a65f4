//! `rollback`: undoes as much of the latest run as can be undone with no write lost.

use std::pin::pin;

use super::hop::hop;
use super::{abort, dry_run, unfinished};
use crate::checkpoint::Checkpoint;
use crate::engine::assessment::gather_facts::{self, API_PATIENCE};
use crate::engine::assessment::past_runs;
use crate::engine::assessment::summary::Assessment;
use crate::engine::interrupt::{unless_interrupted, until_interrupted};
use crate::engine::prelude::*;
use crate::engine::rollout::executor;
use crate::engine::rollout::stop_conditions::StopConditions;
use crate::engine::session::holder::Session;
use crate::engine::session::lease::Caller;
use crate::engine::session::offline_rollback::OfflineRollback;
use crate::engine::session::startup::{self, LoadedCheckpoint, Startup};
use crate::engine::steps::cluster::clean_up;
use crate::model::output::{Finding, UNCHANGED};
use crate::model::upgrade::PastRun;
use crate::plan::Selection;
use crate::planner;
use crate::preflight::nodes;
use crate::preflight::rollback::{RESTORE, Reach, STAYS, refusal};

/// What the operator is shown, and asked about.
struct Shown {
    run: PastRun,
    reach: Reach,
    /// For the first version that nodes return to, unless another node has to be finished before it can be told.
    first: Option<(Plan, Assessment)>,
}

pub async fn rollback_dry_run(view: View<'_>, plan: &Plan, own: Checkpoint, with_commands: bool) -> Ending {
    check_kind(&own)?;
    if let Some(offline) = OfflineRollback::find(view, plan, &own.progress).await? {
        view.events.emit(Event::Notice { node: None, message: offline.extent() });
        return Ok(only_the_first_part());
    }
    startup::check_unheld(view).await.map_err(names_restore)?;
    let checkpoint = startup::load_checkpoint(view, own, API_PATIENCE).await?;
    let Shown { reach, first, .. } = assess(view, plan, &checkpoint).await?;
    let open = checkpoint.saved.progress.hop.as_ref().filter(|hop| hop.kind == RunKind::Rollback);
    match first {
        Some((plan, assessment)) => dry_run::show(view, &plan, &assessment, open, with_commands),
        None if reach.plans(plan).is_empty() => Ok(nothing_to_do(plan, &reach)),
        None => Ok(only_the_first_part()),
    }
}

pub async fn rollback(world: World<'_>, plan: &Plan, caller: &Caller, interrupt: impl Future<Output = ()>) -> Ending {
    let mut interrupt = pin!(interrupt);
    let own = startup::own_checkpoint(world)?;
    check_kind(&own)?;
    let find = OfflineRollback::find(world.view(), plan, &own.progress);
    let offline = unless_interrupted(&mut interrupt, Box::pin(find)).await?;
    if let Some(offline) = &offline {
        until_interrupted(&mut interrupt, Cause::Interrupted, Box::pin(offline.run(world, plan, caller))).await?;
    }
    let prepare = async {
        let startup = Startup::check(world, plan, caller).await.map_err(names_restore)?;
        let shown = assess(world.view(), plan, &startup.checkpoint).await?;
        if let Some((_, assessment)) = &shown.first {
            assessment.report(world.events);
            assessment.check_may_begin()?;
        }
        if !shown.reach.plans(plan).is_empty() && offline.is_none() {
            world.operator.confirm(&format!("Roll back the run to {}?", shown.run.hop.to)).await?;
        }
        Ok((startup, shown))
    };
    let prepared = unless_interrupted(&mut interrupt, Box::pin(prepare)).await;
    let (startup, Shown { run, reach, first }) = prepared.map_err(|mut error| {
        for detail in error.details.iter_mut().filter(|detail| offline.is_some() && *detail == UNCHANGED) {
            "only the old components have been started".clone_into(detail);
        }
        error
    })?;
    if reach.plans(plan).is_empty() && (!startup.has_leftovers() || startup.checkpoint.saved.progress.hop.is_some()) {
        return Ok(nothing_to_do(plan, &reach));
    }
    let work = async |session: &Session<'_>| {
        let settled = Box::pin(take_up(session, plan, &run, &reach));
        let settled = until_interrupted(&mut interrupt, Cause::Interrupted, settled).await;
        let reach = settled.map_err(|error| unfinished::describe(error, &session.journal.progress()))?;
        let mut summary = nothing_to_do(plan, &reach);
        for plan in reach.plans(plan) {
            let progress = turned_back(&session.journal.progress(), &plan)?;
            let assessment = Box::pin(Assessment::take(world.view(), &plan, &progress));
            let assessment = until_interrupted(&mut interrupt, Cause::Interrupted, assessment).await?;
            assessment.check_may_begin().inspect_err(|_| assessment.report_blockers(world.events))?;
            let is_shown = |(_, shown): &(Plan, Assessment)| {
                shown.execution.to == plan.version && assessment.execution.is_within(&shown.execution)
            };
            if !first.as_ref().is_some_and(is_shown) {
                assessment.report_plan(world.events);
            }
            summary = hop(session, &plan, &StopConditions::default(), assessment, &mut interrupt).await?;
            if !reach.is_whole {
                (summary.details, summary.hint) = (vec![STAYS.to_owned()], Some(RESTORE.to_owned()));
            }
        }
        Ok(summary)
    };
    Session::hold(world, plan, caller, &startup, startup.checkpoint.subject_back_from(run.hop.to), work).await
}

/// Of the runs that may be unfinished, it takes up only an upgrade, or its own.
fn check_kind(checkpoint: &Checkpoint) -> Result<(), Error> {
    checkpoint.check_kind(checkpoint.progress.kind().filter(RunKind::is_upgrade).unwrap_or(RunKind::Rollback))
}

async fn assess(view: View<'_>, plan: &Plan, checkpoint: &LoadedCheckpoint) -> Result<Shown, Error> {
    check_kind(&checkpoint.saved)?;
    let (progress, refuse) = (checkpoint.progress(), |findings| Assessment::refuse(view.events, findings));
    let (runs, inventory) = tokio::join!(
        past_runs::find(view, plan, &progress, Some(&checkpoint.cluster)),
        gather_facts::cluster(view, plan)
    );
    let (inventory, own) = (inventory?, progress.past_runs().pop().or_else(|| untouched(&progress)));
    let latest = untouched(&progress).or_else(|| runs.last().map(|latest| latest.run.clone()));
    let run = latest.ok_or_else(|| {
        refuse(vec![refusal(
            "neither the checkpoint nor a control plane knows of a run to roll back",
            "Name the run's checkpoint with --checkpoint.",
        )])
    })?;
    if let Some(doubt) = runs
        .last()
        .filter(|_| progress.hop.is_none())
        .and_then(|latest| past_runs::other_than_latest(latest, own.as_ref().map(|own| &own.hop), plan))
    {
        return Err(refuse(vec![refusal(
            doubt,
            "Only the latest run can be rolled back: use its plan and its checkpoint.",
        )]));
    }
    let forward = plan.at(run.hop.to);
    let targets = planner::targets(&forward, &inventory.state, &progress);
    nodes::check_selection(plan, &ExecutionPlan::of_steps(&run.hop, targets, &[], Vec::new()), &progress)?;
    let reach = Reach::of(plan, &run, &inventory, &progress);
    if reach.findings.iter().any(Finding::blocks) {
        return Err(refuse(reach.findings));
    }
    let tell = |message: String| view.events.emit(Event::Notice { node: None, message });
    let mut first = reach.plans(plan).into_iter().next();
    first.iter().for_each(|_| tell(reach.extent()));
    reach.findings.iter().for_each(|finding| view.events.emit(Event::Finding(finding.clone())));
    let is_in_the_way = |(name, upgrade): &(&String, &NodeProgress)| {
        upgrade.open_in_service() != Some(NodeStep::Emulate) && !reach.turns_back(name, upgrade)
    };
    let in_the_way: Vec<&String> = progress.unsettled().filter(is_in_the_way).map(|(name, _)| name).collect();
    if first.take_if(|_| progress.kind() == Some(RunKind::Upgrade) && !in_the_way.is_empty()).is_some() {
        tell(format!("first, as `abort` would, it returns {} to service", words::some(in_the_way)));
    }
    let Some(plan) = first else { return Ok(Shown { run, reach, first: None }) };
    let assessment = Assessment::take(view, &plan, &turned_back(&progress, &plan)?).await?;
    Ok(Shown { run, reach, first: Some((plan, assessment)) })
}

/// An unfinished upgrade that has only downloaded is still the latest run.
fn untouched(progress: &Progress) -> Option<PastRun> {
    let hop = progress.hop.clone().filter(|hop| hop.kind.is_upgrade() && !progress.has_set_out())?;
    Some(PastRun { hop, moves_control_plane: true, ..PastRun::default() })
}

/// Ends an unfinished upgrade as `abort` would, but for the nodes that go straight back. Gives what is to be undone by then.
async fn take_up(session: &Session<'_>, plan: &Plan, run: &PastRun, shown: &Reach) -> Result<Reach, Error> {
    let (journal, mut run) = (&session.journal, run.clone());
    let open = journal.progress().hop.clone().filter(|hop| hop.kind.is_upgrade());
    if let Some(open) = &open {
        let is_spared = |node: &Target| {
            journal.progress().nodes.get(&node.name).is_some_and(|own| shown.turns_back(&node.name, own))
        };
        let forward = Plan {
            selection: Selection { dead: plan.selection.dead.clone(), ..Default::default() },
            ..abort::plan_of(session, plan, open)
        };
        let (cx, _) = abort::settle_all(session, &forward, &is_spared)
            .await
            .map_err(|error| error.during(During::FinishingToRollBack))?;
        clean_up::all_but(&cx, &is_spared).await?;
        run.nodes.extend(
            journal
                .progress()
                .past_runs()
                .pop()
                .filter(|own| own.hop == *open)
                .into_iter()
                .flat_map(|own| own.nodes)
                .filter(|(_, node)| node.kubelet.is_some()),
        );
        // These are in service, by a person's doing or beside a replacement.
        let progress = journal.progress();
        for (node, _) in progress.nodes.iter().filter(|(name, own)| own.is_unfinished() && !shown.turns_back(name, own))
        {
            cx.record(Record::ReturnedToService { node: node.clone() })?;
        }
        executor::await_nodes(&cx, progress.nodes.keys().cloned().collect()).await;
    }
    let inventory = gather_facts::cluster(session.world.view(), plan).await?;
    let reach = Reach::of(plan, &run, &inventory, &journal.progress());
    if open.is_some() && reach.plans(plan).is_empty() {
        journal.record(Record::Aborted)?;
    }
    Ok(reach)
}

/// The journal as it will be once that rollback has been opened.
fn turned_back(progress: &Progress, plan: &Plan) -> Result<Progress, Error> {
    let mut progress = progress.clone();
    if let Some(rollback) = plan.rollback.as_ref().filter(|_| progress.kind() == Some(RunKind::Upgrade)) {
        let undoes = &rollback.undoes;
        let hop = Hop {
            run: "RUN".to_owned(),
            from: undoes.to,
            to: plan.version,
            kind: RunKind::Rollback,
            undoes: Some(undoes.run.clone()),
        };
        progress.apply(Record::Opened(hop)).map_err(|error| Cause::RecordOutOfOrder { reason: error.to_string() })?;
    }
    Ok(progress)
}

fn only_the_first_part() -> Summary {
    Summary { details: vec!["the rest can be checked only once that has been done".to_owned()], ..dry_run::clear() }
}

fn nothing_to_do(plan: &Plan, reach: &Reach) -> Summary {
    if !plan.selection.limit.is_empty() {
        let message = format!("nothing to do: --limit names no worker that run {} has left upgraded", reach.undoes.run);
        return Summary::new(Outcome::NothingToDo, message);
    }
    let message = format!("nothing to do: of run {}, nothing is left that can be rolled back", reach.undoes.run);
    Summary { hint: (!reach.is_whole).then(|| RESTORE.to_owned()), ..Summary::new(Outcome::NothingToDo, message) }
}

fn names_restore(error: Error) -> Error {
    if error.cause.outcome() == Outcome::Failed { error.during(During::ReadingClusterToRollBack) } else { error }
}
