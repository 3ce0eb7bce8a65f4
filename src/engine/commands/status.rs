//! `status`: the journal beside the live cluster. It logs in to no machine.

use crate::checkpoint::Checkpoint;
use crate::engine::assessment::gather_facts;
use crate::engine::prelude::*;
use crate::engine::session::lease::{self, GLANCE, LeaseState};
use crate::engine::session::startup;
use crate::model::k8s::API_SERVER;
use crate::model::output::{NodeState, NodeStatus, RunState, Status};
use crate::model::upgrade::{End, Step, Subject, Version};
use crate::planner::{self, Standing};

/// With a checkpoint to go by, an API that is down is not worth waiting for.
const PATIENCE: Duration = Duration::from_secs(8);

/// `view` is an error where there is no way to the API at all.
pub async fn status(view: Result<View<'_>, Error>, plan: &Plan, own: Checkpoint) -> Result<(Event, Summary), Error> {
    let on_file = own.subject.clone().map(|subject| (subject, own.progress.clone()));
    let look = async {
        let view = view?;
        let saved = startup::load_checkpoint(view, own, PATIENCE).await?.saved;
        let state = gather_facts::read(view, plan.timeouts.ready, async || view.cluster.state().await);
        let (lease_state, state) = tokio::try_join!(lease::state(view, None, GLANCE), state)?;
        let holder = if let LeaseState::Held(lease) = lease_state { Some(lease.holder.to_string()) } else { None };
        Ok::<_, Error>(of(&settled(plan, saved.subject, Some(&state)), &saved.progress, Some(&state), holder))
    };
    let (status, doubt) = match (look.await, on_file) {
        (Ok(status), _) => (status, None),
        (Err(error), Some((subject, progress))) if error.cause.outcome() == Outcome::Failed => (
            of(&settled(plan, Some(subject), None), &progress, None, None),
            Some(format!("this is by the checkpoint alone: {error}")),
        ),
        (Err(error), _) => return Err(error),
    };
    let done = status.nodes.iter().filter(|node| node.state == NodeState::Done).count();
    let mut summary =
        Summary::new(Outcome::Clear, format!("{done} of {} done", words::count(status.nodes.len(), "node")));
    summary.details.extend(doubt);
    summary.hint = match (status.state, &status.hop) {
        (RunState::Unfinished, Some(hop)) if hop.kind == RunKind::Restore => {
            Some("`kupgrade restore` finishes it.".to_owned())
        }
        (RunState::Unfinished, Some(hop)) => {
            Some(format!("`kupgrade {}` resumes the run, and `kupgrade abort` ends it.", hop.kind.command()))
        }
        (RunState::Soaking, _) => {
            let held = if status.holder.is_some() { " First interrupt the `apply` that is waiting." } else { "" };
            Some(format!("`kupgrade apply --finalize` goes on now, and `kupgrade rollback` goes back.{held}"))
        }
        _ => None,
    };
    Ok((Event::Status(status), summary))
}

/// With no machine to ask, a minor means the checkpoint's patch, or else the one that runs.
fn settled(plan: &Plan, subject: Option<Subject>, live: Option<&ClusterState>) -> Plan {
    let running = || live?.api_servers().map(|(_, version)| version).filter(|own| plan.goal().admits(*own)).max();
    let pinned = subject.map(|subject| subject.targets).filter(|stops| plan.admits(stops));
    pinned.or_else(|| Some(vec![running()?])).map_or_else(|| plan.clone(), |stops| plan.with_stops(stops))
}

fn of(plan: &Plan, progress: &Progress, live: Option<&ClusterState>, holder: Option<String>) -> Status {
    let plan = plan.at(progress.hop.as_ref().map_or(plan.version, |hop| hop.to.max(hop.from)));
    let targets = planner::targets(&plan, live.unwrap_or(&ClusterState::default()), progress);
    let planned = targets.iter().filter(|target| target.standing != Standing::Omitted);
    let last = progress.last.as_ref().filter(|(_, end)| *end != End::Superseded);
    Status {
        state: match last {
            _ if progress.soak().is_some() => RunState::Soaking,
            _ if holder.is_some() => RunState::Running,
            _ if progress.hop.is_some() => RunState::Unfinished,
            Some((_, End::Finished)) => RunState::Finished,
            Some(_) => RunState::Aborted,
            None => RunState::None,
        },
        hop: progress.hop.clone().or_else(|| last.map(|(hop, _)| hop.clone())),
        holder,
        soaking_since: progress.soak(),
        not_ready: live
            .map(|state| state.nodes.values().filter(|node| !node.ready).map(|node| node.name.clone()).collect()),
        step: progress.cluster.open().map(Step::from),
        error: progress.failures.get(&None).cloned(),
        nodes: planned.map(|target| node(target, progress, live)).collect(),
    }
}

fn node(target: &Target, progress: &Progress, live: Option<&ClusterState>) -> NodeStatus {
    let name = &target.name;
    let (upgrade, node) = (progress.nodes.get(name), live.and_then(|state| state.nodes.get(name)));
    let next = || upgrade.filter(|upgrade| upgrade.is_unfinished())?.steps_left().first().copied();
    NodeStatus {
        node: name.clone(),
        role: target.role(),
        state: match node {
            _ if upgrade.is_some_and(|upgrade| upgrade.is_unsettled()) => NodeState::Unfinished,
            Some(_) if progress.kind().is_some_and(RunKind::keeps_versions) => match progress.is_over(name) {
                true => NodeState::Done,
                false => NodeState::Pending,
            },
            Some(_) if target.is_due() || target.plan.keeps_kubelet() => NodeState::Pending,
            Some(_) => NodeState::Done,
            None if upgrade.is_some_and(|upgrade| upgrade.is_over()) => NodeState::Done,
            None => NodeState::Unknown,
        },
        step: upgrade.and_then(|upgrade| upgrade.steps.open()).or_else(next).map(Step::from),
        error: progress.failures.get(&Some(name.clone())).cloned(),
        ready: node.map(|node| node.ready),
        cordoned: node.map(|node| node.metadata.cordoned),
        kubelet: node.and_then(|node| node.kubelet),
        api_server: live.and_then(|state| Version::of_image(&state.component(API_SERVER, name)?.image)),
        soaking_from: live.and_then(|state| state.emulated(API_SERVER, name)),
    }
}
