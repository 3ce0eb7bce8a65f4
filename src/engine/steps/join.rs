//! `kubeadm join`. It has no rollback of its own, so a failed one is cleared before the next.

use super::{delete, drain, leave, register};
use crate::engine::reconcile::{self, Reconciled};
use crate::engine::run::Run;
use crate::engine::settings;
use crate::engine::slow::LastLine;
use crate::engine::wait::{Halt, not_yet};
use crate::model::memory::Memory;
use crate::model::phase::NodePhase;
use crate::model::problem::Problem;
use crate::route::Target;
use crate::world::{Job, JobName, JobState, Join, Reset};

const TRIES: usize = 2;

pub async fn run(run: &Run<'_>, node: &Target) -> Result<(), Problem> {
    let memory = run.memory(node)?;
    let mut tries = 0;
    loop {
        let last_line = LastLine::default();
        let attempts = async || attempt(run, node, &memory, &mut tries, &last_line).await;
        let ended = run.until_job_ends(Some(node), node, JobName::Join, &last_line, attempts).await?;
        let Err(log) = ended else { return Ok(()) };
        // kubeadm may have failed at its very end, and left a node that serves.
        let reconciled = run.wait(node).until(async || reconcile::check(run, node).await).await?;
        if tries >= TRIES {
            return super::ready::explained(run, node, Err(Problem::new(log))).await;
        }
        run.notice(
            Some(node),
            format!("clearing a failed join, to try again: {}", log.lines().next().unwrap_or_default()),
        );
        if reconciled.phase == NodePhase::InService {
            drain::run(run, node).await?;
        }
        if node.is_control_plane() {
            leave::run(run, node).await?;
        }
        let clear = Job::Clear(Reset::of(&memory, &run.config));
        run.job_if(Some(node), node, clear, async || reconcile::check_drained(run, node).await).await?;
    }
}

/// Starts the job if it has never run. Ends with how the job ended.
async fn attempt(
    run: &Run<'_>,
    node: &Target,
    memory: &Memory,
    tries: &mut usize,
    last_line: &LastLine,
) -> Result<Result<(), String>, Halt> {
    let (cluster, machines) = (run.world.cluster, run.world.machines);
    let Reconciled { phase, seen, .. } = reconcile::check(run, node).await?;
    if seen.machine.is_none() {
        run.recognise(node).await?;
        return Err(not_yet("the machine does not say what is on it"));
    }
    match machines.job(&node.login, &run.hop, JobName::Join).await? {
        JobState::Succeeded if phase == NodePhase::Reset => {
            return Ok(Err("the machine has been reset since".to_owned()));
        }
        JobState::Succeeded => return Ok(Ok(())),
        JobState::Failed(log) => return Ok(Err(log)),
        JobState::Running(line) => return Err(not_yet(format!("kubeadm join is still running: {line}"))),
        JobState::NotStarted if phase == NodePhase::Changing => return Err(not_yet("another job is still running")),
        JobState::NotStarted if phase != NodePhase::Reset => {
            return Ok(Err(format!("{} has been joined by hand, and is not healthy", node.name)));
        }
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
    let (overrides, server) = &settings::for_join(run, node, memory).await?;
    let join = Join {
        overrides,
        server,
        node: &node.name,
        token: cluster.issue_token(&run.hop, &node.name).await?,
        cri_socket: memory.cri_socket.as_deref(),
        kubelet_flags: &memory.kubelet_flags,
        control_plane: memory.control_plane.as_ref(),
        stale_ranges: &stale_ranges,
        config: &run.config,
    };
    *tries += 1;
    match run.job_once(node, Job::Join(&join), last_line).await {
        Ok(()) => Ok(Ok(())),
        Err(Halt::Failed(problem)) => Ok(Err([vec![problem.message], problem.details].concat().join("\n"))),
        Err(unknown) => Err(unknown),
    }
}
