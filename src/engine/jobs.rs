//! Runs a job on a machine, and says what it is at while it is slow.

use super::run::Run;
use super::slow::{LastLine, Slow};
use super::wait::{Halt, not_yet};
use crate::log::Scope;
use crate::model::problem::Problem;
use crate::model::progress::Hop;
use crate::route::Target;
use crate::world::{Job, JobName, JobState, Machines};

impl Run<'_> {
    /// Runs a job on `machine` to its end, across any number of lost connections.
    pub async fn job(&self, about: Option<&Target>, machine: &Target, job: Job<'_>) -> Result<(), Problem> {
        self.job_if(about, machine, job, async || Ok(())).await
    }

    /// The same, with a check just before each attempt to start it.
    pub async fn job_if(
        &self,
        about: Option<&Target>,
        machine: &Target,
        job: Job<'_>,
        check: impl AsyncFn() -> Result<(), Halt>,
    ) -> Result<(), Problem> {
        let last_line = LastLine::default();
        let attempt = async || {
            check().await?;
            self.job_once(machine, job, &last_line).await
        };
        self.until_job_ends(about, machine, job.name(), &last_line, attempt).await
    }

    /// One attempt, which lasts as long as the job and the connection do.
    pub async fn job_once(&self, machine: &Target, job: Job<'_>, last_line: &LastLine) -> Result<(), Halt> {
        let hear = |line: &str| drop(last_line.replace(Some(line.to_owned())));
        let ended = self.world.machines.run(&machine.login, &self.hop, job, &hear).await;
        last_line.take();
        Ok(ended?)
    }

    /// Repeats such attempts, and says what the job is at if it is slow, or outlasts its time.
    pub async fn until_job_ends<T>(
        &self,
        about: Option<&Target>,
        machine: &Target,
        job: JobName,
        last_line: &LastLine,
        attempt: impl AsyncFnMut() -> Result<T, Halt>,
    ) -> Result<T, Problem> {
        let (node, what) = (about.map(|node| node.turn.clone()), format!("the {job:?} job").to_lowercase());
        let slow = Slow { events: self.world.events, stopwatch: &self.stopwatch, node, what };
        let wait = self.wait_for(about, self.plan.timeouts.kubeadm);
        let ended = slow.watch(last_line, Scope::on(&machine.name).over(wait.until(attempt))).await;
        let hint =
            "It goes on there, and the next command waits for it. If it only needs longer, raise `timeouts.kubeadm`.";
        ended.map_err(|problem| match last_line.take() {
            Some(line) => {
                Problem { message: format!("{} is still running on {}: {line}", slow.what, machine.name), ..problem }
                    .hint(hint)
            }
            None => problem,
        })
    }
}

/// An attempt that gives how the job has ended, unless it is still running.
pub async fn job_has_ended(machines: &dyn Machines, on: &Target, hop: &Hop, job: JobName) -> Result<JobState, Halt> {
    match machines.job(&on.login, hop, job).await? {
        JobState::Running(line) => Err(not_yet(format!("a job is still running on {}: {line}", on.name))),
        state => Ok(state),
    }
}
