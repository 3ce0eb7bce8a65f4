//! The machine that runs kupgrade: its checkpoint file, and its clock.

use async_trait::async_trait;
use jiff::Timestamp;

use super::faults::InjectedFault;
use super::simulator::Sim;
use crate::model::output::{Cause, Error};
use crate::ports::{Clock, Disk, Events, Operator, World};

pub struct Runner<'a> {
    sim: &'a Sim,
    number: usize,
}

impl Sim {
    pub fn runner(&self, number: usize) -> Runner<'_> {
        Runner { sim: self, number }
    }
}

impl Runner<'_> {
    pub fn world<'w>(&'w self, events: &'w dyn Events) -> World<'w> {
        let sim = self.sim;
        sim.now().watches.restart();
        let [_, own] = sim.now().own_expiries;
        sim.now().own_expiries[0] = own;
        World { cluster: sim, machines: sim, etcd: sim, hooks: sim, disk: self, clock: self, operator: self, events }
    }
}

#[async_trait(?Send)]
impl Operator for Runner<'_> {
    async fn confirm(&self, question: &str) -> Result<(), Error> {
        self.sim.question.set(question.to_owned());
        if self.sim.declines.get() { Err(Cause::NotConfirmed.into()) } else { Ok(()) }
    }

    async fn choose(&self, question: &str) -> Option<bool> {
        self.sim.undoes.get().map(|word| question.contains(word))
    }
}

impl Clock for Runner<'_> {
    fn now(&self) -> Timestamp {
        self.sim.began.1 + self.sim.began.0.elapsed()
    }
}

impl Disk for Runner<'_> {
    fn name(&self) -> String {
        format!("on runner {}", self.number)
    }

    fn fingerprint(&self) -> Option<String> {
        Some(self.name())
    }

    fn read(&self) -> Result<Vec<u8>, Error> {
        Ok(self.sim.disks.borrow().get(&self.number).cloned().unwrap_or_default())
    }

    fn write(&self, offset: usize, bytes: &[u8]) -> Result<(), Error> {
        let sim = self.sim;
        sim.writes.borrow_mut().insert(sim.actions.get());
        let fault = sim.next_fault();
        let is_whole = !sim.crashed.get() && fault != Some(InjectedFault::Fail);
        // A write that a crash or a full disk ends leaves half of its line.
        if is_whole || fault.is_some() {
            let mut disks = sim.disks.borrow_mut();
            let file = disks.entry(self.number).or_default();
            file.truncate(offset);
            file.extend(&bytes[..if is_whole { bytes.len() } else { bytes.len() / 2 }]);
        }
        sim.crash_if(matches!(fault, Some(InjectedFault::CrashAfter | InjectedFault::LoseRunner)));
        if is_whole && !sim.crashed.get() {
            Ok(())
        } else {
            Err(Cause::Refused { reason: "the disk is full".to_owned() }.into())
        }
    }

    fn set_aside(&self) -> Result<(), Error> {
        Ok(())
    }
}
