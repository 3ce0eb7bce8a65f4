//! Takes one step: records the intent, acts, and records the result.

use futures::FutureExt;
use futures::future::LocalBoxFuture;

use super::shared::reconcile;
use super::{cluster, node};
use crate::engine::prelude::*;
use crate::model::output::{FailedStep, StepState};
use crate::model::upgrade::{NodePlan, Step};

pub async fn take_cluster_step(cx: &Context<'_>, step: ClusterStep) -> Result<(), Error> {
    take(cx, None, step.into(), cluster::run(&cx.for_step(step), step).boxed_local()).await
}

pub async fn take_node_step(cx: &Context<'_>, target: &Target, step: NodeStep) -> Result<(), Error> {
    let act = async || {
        let subject = target.subject_of(step, &cx.progress());
        node::run(&cx.for_step(step), &subject, step).boxed_local().await
    };
    let work = async {
        let corrections = cx.progress().corrections(&target.name);
        let still_stands = || cx.progress().corrections(&target.name) == corrections && step != NodeStep::Stage;
        let mut result = act().await;
        // A person may be the cause. If the step still stands, it is taken once more.
        if result.is_err() && still_stands() && reconcile::after_failure(cx, target, step).await && still_stands() {
            result = act().await;
        }
        result?;
        if !matches!(step, NodeStep::Stage | NodeStep::Delete) {
            reconcile::follow_nodes(cx, target).await?;
        }
        Ok(())
    };
    take(cx, Some(target), step.into(), work.boxed_local()).await
}

/// A step that a correction of the journal overtakes has no result.
async fn take(
    cx: &Context<'_>,
    node: Option<&Target>,
    step: Step,
    work: LocalBoxFuture<'_, Result<(), Error>>,
) -> Result<(), Error> {
    let name = || node.map(|node| node.name.clone());
    let tell = |state: StepState, error: Option<String>| {
        cx.world.events.emit(Event::Step { node: name(), step, state, error })
    };
    let corrections = || node.map(|node| cx.progress().corrections(&node.name));
    let recorded = async {
        cx.commit(node, Record::Intent { node: name(), step }).await?;
        tell(StepState::Started, None);
        cx.stopwatch.take(node);
        let before = corrections();
        let result = work.await;
        let waits = cx.stopwatch.take(node);
        if !waits.is_empty() {
            // If the disk is full, the next record says so.
            cx.record(Record::Waited { node: name(), step, waits }).ok();
        }
        match result {
            _ if corrections() != before => Ok(()),
            Ok(()) => cx.record(Record::Done { node: name(), step }).map(|()| tell(StepState::Finished, None)),
            Err(mut error) => {
                tell(StepState::Failed, Some(error.to_string()));
                let unrecorded = cx.record(Record::Failed { node: name(), step, error: error.to_string() }).err();
                error.details.extend(unrecorded.map(|second| second.to_string()));
                Err(error.during(name().map_or(During::ClusterStep { step }, |node| During::NodeStep { node, step })))
            }
        }
    };
    let subject = node.zip(NodeStep::of(step)).map(|(node, step)| node.subject_of(step, &cx.progress()));
    let machine = subject.filter(Target::is_replacement).map(|new| new.name);
    Scope { node: name(), step: Some(step), machine }.over(recorded.boxed_local()).await.map_err(|mut error| {
        let node =
            node.map(|node| (node.name.clone(), NodePlan { host: node.login.address.clone(), ..node.plan.clone() }));
        error.step = Some(Box::new(FailedStep { node, step }));
        error
    })
}
