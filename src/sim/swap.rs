//! The control plane's swap, stage by stage: `upgrade.sh` and `etcd-image.sh` for new manifests, `restart.sh` for a new kubelet.
//!
//! A swap takes the job's length whether it succeeds or rolls back. What follows health in the
//! scripts takes no time here: a power cut in it would leave what one in `StartingNew` leaves.

use std::mem;

use super::jobs::{MADE_TO_FAIL, RunningJob};
use super::state::{Machine, SimState, SwapStage};
use crate::model::host::JobName;
use crate::model::host::soak::Retag;

/// How long Kubernetes takes to notice that a kubelet has stopped.
const NODE_GRACE_MILLIS: u64 = 40_000;

impl SimState {
    /// The machine has the flags that the job is to write, and its manifests still have `old_flags`.
    pub fn start_swap(&mut self, job: RunningJob, old_flags: Vec<String>) {
        let configured = self.config.version();
        let Some(machine) = self.machines.get_mut(&job.host) else { return };
        machine.bring_back();
        let is_upgrade = job.name == JobName::Upgrade;
        if is_upgrade && machine.control_plane == configured && machine.soaks_at.is_none() {
            // An earlier job has put the manifests in place, so nothing is stopped.
            let millis = job.length / 4;
            return self.continue_job(job, millis, Self::await_health);
        }
        let flags = mem::replace(&mut machine.edits.flags, old_flags);
        if is_upgrade {
            machine.manifests_before =
                machine.control_plane.map(|version| (version, machine.soaks_at, machine.edits.flags.clone()));
        }
        set_aside(machine, SwapStage::StoppingOld);
        let millis = job.length / 4;
        self.continue_job(job, millis, move |sim, job| {
            sim.edit(&job.host, |machine| {
                if is_upgrade {
                    (machine.control_plane, machine.soaks_at, machine.edits.flags) = (configured, None, flags);
                }
                start(machine, SwapStage::StartingNew);
            });
            sim.await_health(job);
        });
    }

    /// `retag.sh`, which leaves etcd running.
    pub fn start_retag(&mut self, job: RunningJob, Retag { version, soaks_from }: Retag) {
        let Some(machine) = self.machines.get_mut(&job.host) else { return };
        machine.bring_back();
        let old = (machine.control_plane, machine.soaks_at);
        let (new, half) = ((Some(soaks_from.unwrap_or(version)), soaks_from.map(|_| version)), job.length / 2);
        if old != new {
            (machine.stopped, machine.swap_stage) = (true, Some(SwapStage::StoppingOld));
        }
        self.continue_job(job, half, move |sim, job| {
            sim.edit(&job.host, |machine| {
                (machine.control_plane, machine.soaks_at) = new;
                machine.bring_back();
            });
            sim.continue_job(job, half, move |sim, job| {
                let is_up = !job.fails && sim.machines.get(&job.host).is_some_and(Machine::comes_up);
                if !is_up && soaks_from.is_some() {
                    sim.edit(&job.host, |machine| (machine.control_plane, machine.soaks_at) = old);
                }
                if let Some((Some(node), Some(version))) =
                    sim.machines.get(&job.host).map(|own| (own.member_of.clone(), own.control_plane))
                {
                    sim.mirror(&node, version);
                }
                sim.end_swap(&job, if is_up { Ok(()) } else { Err("the control plane did not come up") });
            });
        });
    }

    /// The job has three quarters of its length left.
    fn await_health(&mut self, job: RunningJob) {
        let quarter = job.length / 4;
        if job.fails || !self.machines.get(&job.host).is_some_and(Machine::comes_up) {
            self.continue_job(job, quarter, Self::roll_back);
        } else {
            let rest = job.length - quarter;
            self.continue_job(job, rest, |sim, job| sim.end_swap(&job, Ok(())));
        }
    }

    /// `restart.sh` moves no manifests for this: it only has the old kubelet start them.
    fn roll_back(&mut self, job: RunningJob) {
        let Some(machine) = self.machines.get_mut(&job.host) else { return };
        let before = machine.manifests_before.clone().filter(|_| job.name == JobName::Upgrade);
        if before.is_some() {
            set_aside(machine, SwapStage::StoppingNew);
        }
        let quarter = job.length / 4;
        self.continue_job(job, quarter, move |sim, job| {
            sim.edit(&job.host, |machine| {
                if let Some((version, soaks_at, flags)) = before {
                    (machine.control_plane, machine.soaks_at, machine.edits.flags) = (Some(version), soaks_at, flags);
                }
                start(machine, SwapStage::StartingOld);
            });
            let rest = job.length - 3 * quarter;
            sim.continue_job(job, rest, Self::end_roll_back);
        });
    }

    fn end_roll_back(&mut self, job: RunningJob) {
        let log =
            if job.fails { MADE_TO_FAIL } else { "the new control plane did not come up, so the old one is back" };
        self.end_swap(&job, Err(log));
        if job.name == JobName::Restart {
            // The old kubelet is ended too. What it has started outlives it.
            self.edit(&job.host, |machine| machine.kubelet_stopped = true);
            self.after_as(job.serial, NODE_GRACE_MILLIS, move |sim| {
                let machine = sim.machines.get(&job.host).filter(|machine| machine.kubelet_stopped);
                if let Some(name) = machine.and_then(|machine| machine.member_of.clone()) {
                    sim.node(&name).into_iter().for_each(|node| node.ready = false);
                }
            });
        }
    }

    fn end_swap(&mut self, job: &RunningJob, ended: Result<(), &str>) {
        self.edit(&job.host, |machine| (machine.restarting, machine.swap_stage) = (false, None));
        self.end_job(job, ended);
    }
}

fn set_aside(machine: &mut Machine, stage: SwapStage) {
    (machine.stopped, machine.etcd_stopped, machine.swap_stage) = (true, true, Some(stage));
}

fn start(machine: &mut Machine, stage: SwapStage) {
    machine.bring_back();
    (machine.restarting, machine.swap_stage) = (true, Some(stage));
}
