//! Puts the packages and images on each node's disk, before any node is drained.

use futures::{StreamExt, stream};

use super::clean_up;
use crate::engine::observe::HOSTS_AT_ONCE;
use crate::engine::run::Run;
use crate::engine::visit::unless_vanished;
use crate::model::event::{Event, Summary};
use crate::model::problem::Problem;
use crate::model::progress::Record;
use crate::model::step::Step;

use crate::preflight::hosts::unavailable;
use crate::route::Target;
use crate::world::{Job, JobName, JobState};

pub async fn run(run: &Run<'_>, node: &Target) -> Result<(), Problem> {
    let look = async || Ok(run.world.machines.job(&node.login, &run.hop, JobName::Stage).await?);
    if run.wait(node).until(look).await? == JobState::Succeeded {
        return Ok(());
    }
    let facts = run.facts(node).await?;
    run.job(
        Some(node),
        node,
        Job::Stage { role: node.role(), cri_socket: facts.cri_socket.as_deref(), config: &run.config },
    )
    .await
}

pub async fn all<'t>(run: &Run<'_>, targets: &[&'t Target]) -> Vec<(&'t Target, Result<(), Problem>)> {
    let stagings = targets.iter().map(async |&node| {
        let result = unless_vanished(run, node, super::take(run, Some(node), Step::Stage)).await;
        if result.is_none() {
            run.world.events.emit(Event::Vanished { node: node.name.clone() });
        }
        (node, result.unwrap_or(Ok(())))
    });
    stream::iter(stagings).buffer_unordered(HOSTS_AT_ONCE).collect().await
}

/// While the cluster is untouched, a download that fails is a blocker like any other, and the run
/// is closed as if it had never begun.
pub async fn before_anything(run: &Run<'_>, targets: &[&Target]) -> Result<(), Summary> {
    let results = all(run, targets).await;
    let untouched = run.progress().cluster.begun.is_empty() && run.progress().turns.is_empty();
    let mut findings = Vec::new();
    for (node, result) in results {
        let Err(problem) = result else { continue };
        match run.world.machines.job(&node.login, &run.hop, JobName::Stage).await {
            Ok(JobState::Failed(log)) if untouched => findings.push(unavailable(&node.name, &log)),
            _ => return Err(problem.into()),
        }
    }
    if findings.is_empty() {
        return Ok(());
    }
    let refusal = Summary::blocked(findings.len(), "nothing has been changed, but for images that were pulled");
    for finding in findings {
        run.world.events.emit(Event::Finding(finding));
    }
    clean_up::machines(run).await;
    run.record(Record::Aborted)?;
    Err(refusal)
}
