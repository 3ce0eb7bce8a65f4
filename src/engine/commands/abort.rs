//! `abort`: ends an unfinished run by the shortest way to every node being in service.

use std::pin::pin;

use super::{restore, unfinished};
use crate::engine::assessment::summary::Assessment;
use crate::engine::interrupt::{unless_interrupted, until_interrupted};
use crate::engine::prelude::*;
use crate::engine::rollout::return_to_service::{self, RETURN_LIMIT, return_to_service};
use crate::engine::rollout::stop_conditions::StopConditions;
use crate::engine::rollout::{executor, node_task, recorder, rolling_update};
use crate::engine::session::holder::Session;
use crate::engine::session::lease::Caller;
use crate::engine::session::startup::Startup;
use crate::engine::steps::node::configure;
use crate::engine::steps::runner::take_cluster_step;
use crate::engine::steps::shared::jobs::job_has_ended;
use crate::engine::steps::shared::{pending_taints, static_pods};
use crate::model::k8s::Reason;
use crate::model::upgrade::Undo;
use crate::plan::{Maintenance, Rollback};
use crate::planner;
use crate::preflight::nodes;

pub async fn abort(
    world: World<'_>,
    plan: &Plan,
    caller: &Caller,
    consent: impl AsyncFnOnce(&Hop, &Progress) -> Result<(), Error>,
    interrupt: impl Future<Output = ()>,
) -> Ending {
    let no_run = || Ok(Summary::new(Outcome::NothingToDo, "nothing to do: no run is unfinished"));
    let mut interrupt = pin!(interrupt);
    let prepare = async {
        let startup = Startup::check(world, plan, caller).await?;
        let progress = &startup.checkpoint.saved.progress;
        if let Some(hop) = &progress.hop {
            consent(hop, progress).await?;
        }
        Ok(startup)
    };
    let startup = unless_interrupted(&mut interrupt, Box::pin(prepare)).await?;
    if startup.checkpoint.saved.progress.hop.is_none() && !startup.has_leftovers() {
        return no_run();
    }
    // The run's own versions count: the plan may have been turned back already.
    let checkpoint = &startup.checkpoint;
    let subject = checkpoint.saved.subject.clone().unwrap_or_else(|| checkpoint.subject(plan));
    let work = async |session: &Session<'_>| {
        let Some(hop) = session.journal.progress().hop.clone() else { return no_run() };
        if hop.kind == RunKind::Restore {
            return restore::give_up(session.world, plan, &session.journal).await;
        }
        let plan = plan_of(session, plan, &hop);
        let ending = until_interrupted(interrupt, Cause::Interrupted, Box::pin(end(session, &plan))).await;
        ending.map_err(|error| unfinished::describe(error, &session.journal.progress()))
    };
    Session::hold(world, plan, caller, &startup, subject, work).await
}

/// The plan as that run has had it. Of a rollback, only the unfinished nodes matter.
pub fn plan_of(session: &Session<'_>, plan: &Plan, hop: &Hop) -> Plan {
    match hop.kind {
        RunKind::Rollback => {
            let nodes =
                session.journal.progress().nodes.keys().chain(&session.journal.progress().staged).cloned().collect();
            plan.rolling_back(Rollback { undoes: hop.undone(), nodes }, hop.to)
        }
        RunKind::Configuration => plan.for_maintenance(Maintenance::Configure { answers: Default::default() }, hop.to),
        RunKind::Renewal => plan.for_maintenance(Maintenance::Renew, hop.to),
        _ => Plan { stops: session.journal.subject.targets.clone(), ..plan.at(hop.to) },
    }
}

/// Sees each unfinished node into service, but for those that a rollback is to take up.
pub async fn settle_all<'s>(
    session: &'s Session<'_>,
    plan: &'s Plan,
    is_spared: &dyn Fn(&Target) -> bool,
) -> Result<(Context<'s>, Assessment), Error> {
    let progress = session.journal.progress();
    let mut assessment = Assessment::take(session.world.view(), plan, &progress).await?;
    nodes::check_selection(plan, &assessment.execution, &progress)?;
    let mut cx = session.begin_run(plan, &assessment)?;
    if executor::abandon_dead_replacements(&cx, &assessment.execution).await? {
        assessment = executor::assess_again(&mut cx).await?;
    }
    // Clean-up tries again, and says so if it fails; but it is reached only if every node settles.
    pending_taints::remove(&cx).await.ok();
    outlast_cluster_jobs(&cx).await?;
    node_task::reconcile_all(&cx).await;
    let in_hand = assessment.execution.tasks().filter(|task| task.urgent || task.resumed);
    let settle = async |task: &NodeTask| {
        if is_spared(&task.target) { outlast_jobs(&cx, &task.target).await } else { settle(&cx, task).await }
    };
    rolling_update::settle(&cx, in_hand, settle).await?;
    Ok((cx, assessment))
}

async fn end(session: &Session<'_>, plan: &Plan) -> Ending {
    let progress = session.journal.progress();
    let (cx, Assessment { execution, inventory, .. }) = &settle_all(session, plan, &|_| false).await?;
    // Nothing would ever end a soak that was left.
    let soaking = planner::soak::roll_back_tasks(&execution.targets, inventory, &cx.progress());
    let soaking: Vec<NodeTask> = soaking.filter(|task| !cx.progress().is_over(&task.target.name)).collect();
    for task in &soaking {
        node_task::run(cx, task, &StopConditions::default()).await?;
    }
    let not_ready = await_control_planes(cx).await?;
    take_cluster_step(cx, ClusterStep::CleanUp).await?;
    recorder::record_versions(cx).await?;
    cx.record(Record::Aborted)?;
    let to = cx.hop.to;
    let nodes = match &not_ready[..] {
        [] => "and every node is in service".to_owned(),
        names => format!("but the kubelet is not Ready on {}", words::some(names)),
    };
    let mut summary = Summary::new(Outcome::Aborted, format!("the run {} is aborted, {nodes}", cx.hop.aim()));
    if !soaking.is_empty() {
        summary
            .details
            .push(format!("the soak of {} is undone", words::some(soaking.iter().map(|task| &task.target.name))));
    }
    if progress.cluster.begun.contains(&ClusterStep::Renew) {
        summary.details.push(
            "components that have not restarted still use their old certificates: run `kupgrade renew`".to_owned(),
        );
    }
    if progress.cluster.begun.iter().any(|step| step.traits().undo == Undo::Impossible) {
        summary
            .details
            .push(format!("nothing is turned back: kubeadm-config may name {to}, and a node that joins would run it"));
    }
    recorder::announce(cx, None, Reason::Aborted, summary.message.clone()).await;
    Ok(summary)
}

/// A kubelet that talks to its own API server is not Ready for some time after that has been away. Gives those that stay so.
async fn await_control_planes(cx: &Context<'_>) -> Result<Vec<String>, Error> {
    let mut waited_for = cx.control_planes();
    waited_for.retain(|node| cx.progress().nodes.contains_key(&node.original));
    let not_ready = |state: &ClusterState| -> Vec<String> {
        let names = waited_for.iter().map(|node| node.name.clone());
        names.filter(|name| !state.nodes.get(name).is_some_and(|live| live.ready)).collect()
    };
    let are_ready = async || {
        let names = not_ready(&*cx.state().await?);
        require(names.is_empty(), || format!("the kubelet is not Ready on {}", words::some(&names)))
    };
    match cx.wait_for(None, RETURN_LIMIT).until(are_ready).await {
        Ok(()) => Ok(Vec::new()),
        Err(_) => Ok(not_ready(&*cx.await_state(None).await?)),
    }
}

/// A kubeadm that is left running would go on under the next run, which knows nothing of it.
async fn outlast_cluster_jobs(cx: &Context<'_>) -> Result<(), Error> {
    for (step, job) in [(ClusterStep::Advance, JobName::Advance), (ClusterStep::Addons, JobName::Addons)] {
        if cx.progress().cluster.is_open(step)
            && let Ok(first) = cx.first_control_plane()
        {
            let has_ended = async || job_has_ended(cx.world.machines, &first, &cx.hop, job).await;
            cx.wait_for(None, cx.plan.timeouts.kubeadm).until(has_ended).await?;
        }
    }
    Ok(())
}

/// A rollback has a directory of its own, and would not see them.
async fn outlast_jobs(cx: &Context<'_>, node: &Target) -> Result<(), Error> {
    for job in JobName::CHANGING {
        static_pods::last_try(cx, node, job).await?;
    }
    Ok(())
}

async fn settle(cx: &Context<'_>, task: &NodeTask) -> Result<(), Error> {
    let node = &task.target;
    if cx.hop.kind == RunKind::Configuration {
        configure::settle(cx, node).await?;
        let is_returned = return_to_service(cx, node, NodeOutcome::Aborted).await?;
        return if is_returned { Ok(()) } else { static_pods::attach(cx, node, NodeOutcome::Aborted).await };
    }
    if !node.is_dead() && has_a_joined_replacement(cx, node).await? {
        // A replacement that has begun to join may have a vote in etcd, so it is seen into service.
        let steps = task.steps.iter().copied().filter(|step| step.adds_replacement()).collect();
        node_task::take_steps(cx, &NodeTask { steps, ..task.clone() }, &StopConditions::default()).await?;
    }
    let was_committed = cx.progress().nodes.get(&node.name).is_some_and(NodeProgress::is_committed);
    if return_to_service(cx, node, NodeOutcome::Aborted).await? {
        let state = if was_committed { return_to_service::LEFT_IN_SERVICE.to_owned() } else { what_stays(cx, node) };
        cx.notice(Some(node), state);
    } else if let [NodeStep::Emulate | NodeStep::RollBack] = task.steps[..] {
        // Its soak is undone afterwards.
        static_pods::last_try(cx, node, JobName::Retag).await?;
    } else if let [step @ (NodeStep::Etcd | NodeStep::Upgrade)] = task.steps[..]
        && static_pods::give_up(cx, node, step).await?
    {
        cx.notice(Some(node), "its upgrade did not go through, and it serves as it did");
    } else if task.urgent {
        node_task::run(cx, task, &StopConditions::default()).await?;
    }
    Ok(())
}

/// By the run's doing, or a person's.
async fn has_a_joined_replacement(cx: &Context<'_>, node: &Target) -> Result<bool, Error> {
    let Some(new) =
        node.replacement(&cx.progress()).filter(|_| cx.progress().has_begun(&node.name, NodeStep::Provision))
    else {
        return Ok(false);
    };
    let has_node = async || Ok(cx.world.cluster.node(&new.name).await?.is_some());
    Ok(cx.progress().has_begun(&node.name, NodeStep::Join) || cx.wait(node).until(has_node).await?)
}

fn what_stays(cx: &Context<'_>, node: &Target) -> String {
    let joined = cx.progress().has_begun(&node.name, NodeStep::Join);
    match node.replacement(&cx.progress()).filter(|_| cx.progress().has_begun(&node.name, NodeStep::Provision)) {
        Some(replacement) if joined => format!("stays in service, beside its replacement {}", replacement.name),
        Some(replacement) => format!("stays in service; {} never joined, and is yours to remove", replacement.name),
        None if cx.progress().has_begun(&node.name, NodeStep::Provision) => {
            "stays in service; the provision hook was cut short, and may have made a machine".to_owned()
        }
        None => "is back in service, as it was".to_owned(),
    }
}
