//! Runs a job on a machine, and says what it is at while it is slow.

use crate::engine::prelude::*;
use crate::engine::slow::{LastLine, Slow};
use crate::ports::Machines;

/// Runs a job on `machine` to its end, across any number of lost connections.
pub async fn run(cx: &Context<'_>, about: Option<&Target>, machine: &Target, job: Job<'_>) -> Result<(), Error> {
    run_if(cx, about, machine, job, async || Ok(())).await
}

/// The same, with a check just before each attempt to start it.
pub async fn run_if(
    cx: &Context<'_>,
    about: Option<&Target>,
    machine: &Target,
    job: Job<'_>,
    check: impl AsyncFn() -> Result<(), Halt>,
) -> Result<(), Error> {
    let last_line = LastLine::default();
    let checked = async || {
        check().await?;
        attempt(cx, machine, job, &last_line).await
    };
    until_it_ends(cx, about, machine, job.name(), &last_line, checked).await
}

/// Whether a load balancer has another API server to turn to. A drained node is not among those that serve.
fn pauses(cx: &Context<'_>, machine: &Target, job: &Job<'_>) -> bool {
    machine.is_control_plane()
        && !matches!(job, Job::Reload { is_down: true })
        && cx.control_planes().iter().any(|other| other.name != machine.name)
}

/// One attempt, which lasts as long as the job and the connection do.
pub async fn attempt(cx: &Context<'_>, machine: &Target, job: Job<'_>, last_line: &LastLine) -> Result<(), Halt> {
    let hear = |line: &str| drop(last_line.replace(Some(line.to_owned())));
    let ended = cx.world.machines.run(&machine.login, &cx.hop, job, pauses(cx, machine, &job), &hear).await;
    last_line.take();
    Ok(ended?)
}

/// Repeats such attempts, and says what the job is at if it is slow, or outlasts its time.
pub async fn until_it_ends<T>(
    cx: &Context<'_>,
    about: Option<&Target>,
    machine: &Target,
    job: JobName,
    last_line: &LastLine,
    attempt: impl AsyncFnMut() -> Result<T, Halt>,
) -> Result<T, Error> {
    let (node, what) = (about.map(|node| node.original.clone()), format!("the {job:?} job").to_lowercase());
    let slow = Slow { events: cx.world.events, stopwatch: &cx.stopwatch, node, what };
    let wait = cx.wait_for(about, cx.deadline());
    let ended = slow.watch(last_line, Scope::on(&machine.name).over(wait.until(attempt))).await;
    ended.map_err(|error| match last_line.take() {
        Some(line) => {
            error.caused_by(Cause::JobStillRunning { job: slow.what.clone(), node: machine.name.clone(), line })
        }
        None => error,
    })
}

/// An attempt that gives how the job has ended, unless it is still running.
pub async fn job_has_ended(machines: &dyn Machines, on: &Target, hop: &Hop, job: JobName) -> Result<JobState, Halt> {
    match machines.job(&on.login, hop, job).await? {
        JobState::Running(line) => Err(not_yet(format!("a job is still running on {}: {line}", on.name))),
        state => Ok(state),
    }
}
