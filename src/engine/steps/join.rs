//! `kubeadm join`. It has no rollback of its own, so a failed one is cleared before the next.

use super::{delete, leave, register};
use crate::engine::run::Run;
use crate::engine::wait::{Halt, not_yet};
use crate::model::memory::Memory;
use crate::model::problem::Problem;
use crate::route::Target;
use crate::world::{Job, JobName, JobState, Join, Reset};

const TRIES: usize = 2;

pub async fn run(run: &Run<'_>, node: &Target) -> Result<(), Problem> {
    let memory = run.memory(node)?;
    let mut tries = 0;
    loop {
        let ended = run
            .wait_for(node, run.plan.timeouts.kubeadm)
            .until(async || attempt(run, node, &memory, &mut tries).await)
            .await?;
        let Err(log) = ended else { return Ok(()) };
        if tries >= TRIES {
            return super::ready::explained(run, node, Err(Problem::new(log))).await;
        }
        run.notice(
            Some(node),
            format!("clearing a failed join, to try again: {}", log.lines().next().unwrap_or_default()),
        );
        if node.is_control_plane() {
            leave::run(run, node).await?;
        }
        run.job(Some(node), node, Job::Clear(Reset { cri_socket: memory.cri_socket.as_deref(), config: &run.config }))
            .await?;
    }
}

/// Starts the job if it has never run. Ends with how the job ended.
async fn attempt(run: &Run<'_>, node: &Target, memory: &Memory, tries: &mut usize) -> Result<Result<(), String>, Halt> {
    let (cluster, machines) = (run.world.cluster, run.world.machines);
    match machines.job(&node.login, &run.hop, JobName::Join).await? {
        JobState::Succeeded => return Ok(Ok(())),
        JobState::Failed(log) => return Ok(Err(log)),
        JobState::Running => return Err(not_yet("kubeadm join is still running")),
        JobState::NotStarted => {}
    }
    if let Some(used) = cluster.node(&node.name).await?.filter(|live| live.kubelet.is_some()) {
        delete::attempt(run, node, &used.uid).await?;
    }
    let mut stale_ranges = Vec::new();
    // A successor registers itself, so that its cloud can initialise it.
    if !node.is_successor() {
        register::attempt(run, node, memory).await?;
        let ranges = cluster.node(&node.name).await?.map(|live| live.pod_cidrs).unwrap_or_default();
        stale_ranges.extend(memory.pod_cidrs.iter().filter(|range| !ranges.contains(range)).cloned());
    }
    let join = Join {
        node: &node.name,
        token: cluster.issue_token(&run.hop, &node.name).await?,
        cri_socket: memory.cri_socket.as_deref(),
        kubelet_flags: &memory.kubelet_flags,
        control_plane: memory.control_plane.as_ref(),
        stale_ranges: &stale_ranges,
        config: &run.config,
    };
    *tries += 1;
    match machines.run(&node.login, &run.hop, Job::Join(&join)).await.map_err(Halt::from) {
        Ok(()) => Ok(Ok(())),
        Err(Halt::Failed(problem)) => Ok(Err([vec![problem.message], problem.details].concat().join("\n"))),
        Err(unknown) => Err(unknown),
    }
}
