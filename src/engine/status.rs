//! `status`: the journal beside the live cluster. It logs in to no machine.

use std::time::Duration;

use super::admission;
use super::lease::{self, GLANCE, Tenancy};
use super::observe;
use crate::checkpoint::Saved;
use crate::model::cluster::{API_SERVER, ClusterState};
use crate::model::event::{Event, Outcome, Summary};
use crate::model::progress::{End, Progress};
use crate::model::status::{NodeState, NodeStatus, RunState, Status};
use crate::model::words;
use crate::plan::Plan;
use crate::route::{self, Standing, Target};
use crate::world::View;

/// With a checkpoint to go by, an API that is down is not worth waiting for.
const PATIENCE: Duration = Duration::from_secs(8);

/// `view` is an error where there is no way to the API at all.
pub async fn status(view: Result<View<'_>, Summary>, plan: &Plan, own: Saved) -> Result<(Event, Summary), Summary> {
    let on_file = own.subject.is_some().then(|| own.progress.clone());
    let look = async {
        let view = view?;
        let progress = admission::recall(view, own, PATIENCE).await?.saved.progress;
        let state = observe::read(view, plan.timeouts.ready, async || view.cluster.state().await);
        let (tenancy, state) = tokio::try_join!(lease::tenancy(view, None, GLANCE), state)?;
        let holder = if let Tenancy::Held(claim) = tenancy { Some(claim.holder.to_string()) } else { None };
        Ok::<_, Summary>(of(plan, &progress, Some(&state), holder))
    };
    let (status, doubt) = match (look.await, on_file) {
        (Ok(status), _) => (status, None),
        (Err(ending), Some(progress)) if ending.outcome == Outcome::Failed => {
            (of(plan, &progress, None, None), Some(format!("this is by the checkpoint alone: {}", ending.account)))
        }
        (Err(ending), _) => return Err(ending),
    };
    let done = status.nodes.iter().filter(|node| node.state == NodeState::Done).count();
    let mut summary = Outcome::Clear.saying(format!("{done} of {} done", words::count(status.nodes.len(), "node")));
    summary.account.details.extend(doubt);
    summary.account.hint = (status.state == RunState::Unfinished)
        .then(|| "`kupgrade apply` resumes the run, and `kupgrade abort` ends it.".to_owned());
    Ok((Event::Status(status), summary))
}

fn of(plan: &Plan, progress: &Progress, live: Option<&ClusterState>, holder: Option<String>) -> Status {
    let plan = plan.at(progress.hop.as_ref().map_or(plan.version, |hop| hop.to));
    let targets = route::targets(&plan, live.unwrap_or(&ClusterState::default()), progress);
    let planned = targets.iter().filter(|target| target.standing != Standing::Omitted);
    let last = progress.last.as_ref().filter(|(_, end)| *end != End::Superseded);
    Status {
        state: match last {
            _ if holder.is_some() => RunState::Running,
            _ if progress.hop.is_some() => RunState::Unfinished,
            Some((_, End::Finished)) => RunState::Finished,
            Some(_) => RunState::Aborted,
            None => RunState::None,
        },
        hop: progress.hop.clone().or_else(|| last.map(|(hop, _)| hop.clone())),
        holder,
        not_ready: live
            .map(|state| state.nodes.values().filter(|node| !node.ready).map(|node| node.name.clone()).collect()),
        step: progress.cluster.open(),
        error: progress.failures.get(&None).cloned(),
        nodes: planned.map(|target| node(target, progress, live)).collect(),
    }
}

fn node(target: &Target, progress: &Progress, live: Option<&ClusterState>) -> NodeStatus {
    let name = &target.name;
    let (turn, node) = (progress.turns.get(name), live.and_then(|state| state.nodes.get(name)));
    let next = || turn.filter(|turn| turn.is_half_done())?.steps_left().first().copied();
    NodeStatus {
        node: name.clone(),
        role: target.role(),
        state: match node {
            _ if turn.is_some_and(|turn| turn.is_unsettled()) => NodeState::HalfDone,
            Some(_) if target.is_due() => NodeState::Pending,
            Some(_) => NodeState::Done,
            None if turn.is_some_and(|turn| turn.is_over()) => NodeState::Done,
            None => NodeState::Unknown,
        },
        step: turn.and_then(|turn| turn.steps.open()).or_else(next),
        error: progress.failures.get(&Some(name.clone())).cloned(),
        ready: node.map(|node| node.ready),
        cordoned: node.map(|node| node.identity.cordoned),
        kubelet: node.and_then(|node| node.kubelet),
        api_server: live.and_then(|state| state.component_version(API_SERVER, name)),
    }
}
