//! `configure`: rolls out what the ConfigMaps say and the nodes do not yet run.

use std::collections::BTreeMap;
use std::pin::pin;

use futures::{StreamExt, stream};

use super::maintenance::{self, Run};
use crate::checkpoint::Checkpoint;
use crate::engine::assessment::gather_facts::HOSTS_AT_ONCE;
use crate::engine::assessment::summary::Assessment;
use crate::engine::interrupt::unless_interrupted;
use crate::engine::prelude::*;
use crate::engine::rollout::stop_conditions::StopConditions;
use crate::engine::session::lease::Caller;
use crate::model::host::Documents;
use crate::plan::Maintenance;

const UNASKED: Maintenance = Maintenance::Configure { answers: BTreeMap::new() };

pub async fn configure_dry_run(view: View<'_>, plan: &Plan, own: Checkpoint, with_commands: bool) -> Ending {
    maintenance::dry_run(view, plan, UNASKED, own, with_commands).await
}

pub async fn configure(
    world: World<'_>,
    plan: &Plan,
    caller: &Caller,
    stop: &StopConditions,
    interrupt: impl Future<Output = ()>,
) -> Ending {
    let mut interrupt = pin!(interrupt);
    let (mut run, assessment) = maintenance::begin((world, caller, stop), plan, UNASKED, &mut interrupt).await?;
    let agree = async {
        let assessment = settle_doubts(&mut run, assessment).await?;
        let (nodes, server) =
            (words::count(assessment.execution.due().count(), "node"), &assessment.inventory.config.own_server);
        run.confirm(&assessment, &format!("Configure {nodes} at {server}?")).await.map(|()| assessment)
    };
    let assessment = unless_interrupted(&mut interrupt, Box::pin(agree)).await?;
    let records = assessment.execution.records.clone();
    let mut summary = run.carry_out(assessment, interrupt).await?;
    if summary.outcome == Outcome::NothingToDo {
        summary.details.extend(record(world, &records).await);
    }
    Ok(summary)
}

/// Asks about each difference of which no record tells the origin. With nobody to ask, the guess stands.
async fn settle_doubts(run: &mut Run<'_>, assessment: Assessment) -> Result<Assessment, Error> {
    let mut answers = BTreeMap::new();
    for (place, question) in &assessment.doubts {
        let Some(answer) = run.world.operator.choose(question).await else { break };
        answers.insert(place.clone(), answer);
    }
    if answers.is_empty() {
        return Ok(assessment);
    }
    if answers.values().any(|takes_theirs| !takes_theirs) {
        run.plan.keep_edits();
    }
    run.plan.maintenance = Some(Maintenance::Configure { answers });
    Ok(Assessment::of_maintenance(&run.plan, assessment.inventory, &run.startup.checkpoint.progress()))
}

/// So that the next change to a ConfigMap can be told from a hand edit. Says where it could not.
async fn record(world: World<'_>, records: &[(Target, Documents)]) -> Vec<String> {
    let write = async |(node, record): &(Target, Documents)| {
        let written = Scope::on(&node.name).over(world.machines.record_applied(&node.login, record)).await;
        written.err().map(|fault| format!("{}'s present configuration could not be recorded: {fault}", node.name))
    };
    let failures: Vec<_> = stream::iter(records.iter().map(&write)).buffered(HOSTS_AT_ONCE).collect().await;
    failures.into_iter().flatten().collect()
}
