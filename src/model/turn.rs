//! One node's turn: how it was laid out, and how far it has come.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::address::Address;
use super::memory::Memory;
use super::node::Role;
use super::step::{Step, Way};

/// The steps that take a node out of service, and can be undone.
const WAY_OUT: &[Step] = &[Step::BeforeDrain, Step::Drain, Step::Detach, Step::Leave];

/// It holds until the turn ends, whatever the plan says by then.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Course {
    pub role: Role,
    pub way: Way,
    pub host: Address,
    pub pool: Option<String>,
    /// Whether the machine is off for good.
    pub dead: bool,
    /// The machine that the plan names to take its place.
    pub spare: Option<Spare>,
    pub steps: Vec<Step>,
}

impl Course {
    /// Whether the Node is gone at the end.
    pub fn departs(&self) -> bool {
        self.dead || self.way == Way::Successor
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spare {
    pub name: String,
    pub host: Address,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Successor {
    #[serde(flatten)]
    pub spare: Spare,
    pub node_ip: Option<String>,
    /// What the new node is to be, once its machine has answered.
    pub memory: Option<Memory>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Steps {
    pub begun: BTreeSet<Step>,
    pub done: BTreeSet<Step>,
}

impl Steps {
    /// The step that has begun and not ended.
    pub fn open(&self) -> Option<Step> {
        self.begun.difference(&self.done).next().copied()
    }

    pub fn retain(&mut self, keep: impl Fn(&Step) -> bool) {
        self.begun.retain(&keep);
        self.done.retain(&keep);
    }

    pub fn is_open(&self, step: Step) -> bool {
        self.begun.contains(&step) && !self.done.contains(&step)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Turn {
    pub course: Course,
    pub steps: Steps,
    pub memory: Option<Memory>,
    pub successor: Option<Successor>,
}

impl Turn {
    pub fn steps_left(&self) -> Vec<Step> {
        self.course.steps.iter().copied().filter(|step| !self.steps.done.contains(step)).collect()
    }

    pub fn is_over(&self) -> bool {
        self.course.steps.iter().all(|step| self.steps.done.contains(step))
    }

    pub fn has_begun(&self, step: Step) -> bool {
        self.steps.begun.contains(&step)
    }

    /// Whether the node may be out of service, or changed, and not yet seen healthy again.
    pub fn is_half_done(&self) -> bool {
        self.memory.is_some() && !self.is_over()
    }

    /// Whether the node may show traces of this run that would otherwise be alarming.
    pub fn is_unsettled(&self) -> bool {
        self.is_half_done() || self.steps.is_open(Step::Upgrade)
    }

    /// Whether the only way is forward.
    pub fn is_committed(&self) -> bool {
        let changes_machine =
            self.course.way == Way::InPlace && (self.has_begun(Step::Maintain) || self.has_begun(Step::Install));
        self.course.dead || changes_machine || self.has_begun(Step::Reset)
    }

    /// Whether the node's own machine has a right not to answer, or to answer as another.
    pub fn machine_may_be_away(&self) -> bool {
        let retired = self.course.departs() && self.steps.done.contains(&Step::Reset);
        self.course.dead || retired || self.steps.is_open(Step::Maintain) || self.steps.is_open(Step::Reboot)
    }

    /// Whether the node's own control plane is running.
    pub fn still_serves(&self) -> bool {
        match self.course.way {
            _ if self.course.dead => false,
            Way::Successor => !self.has_begun(Step::Leave),
            _ => !self.is_half_done() || self.steps.done.contains(&Step::Ready),
        }
    }

    /// The successor, once it is in service.
    pub fn heir(&self) -> Option<&Spare> {
        self.successor.as_ref().filter(|_| self.steps.done.contains(&Step::Ready)).map(|successor| &successor.spare)
    }

    /// The turn as it goes on once its machine has died. What a successor has done still stands.
    pub fn after_death(&self, course: Course) -> Self {
        let mut turn = Self { course, ..self.clone() };
        let is_successors = |step: &Step| {
            self.successor.is_some() && (step.is_successors() || matches!(step, Step::Provision | Step::Attach))
        };
        turn.steps.retain(|step| matches!(step, Step::Remember | Step::Detach) || is_successors(step));
        turn
    }

    /// From here on the way out must be taken again in full, while its closing hooks are still owed.
    pub fn retreat(&mut self) {
        self.steps.done.retain(|step| !WAY_OUT.contains(step));
    }

    /// A successor stays; only the old node's way out is undone.
    pub fn put_back(&mut self) {
        if self.successor.is_some() {
            // A gate would wait for good on what a failed join has left in etcd, which only `join` clears.
            let is_joining = self.steps.is_open(Step::Join);
            self.steps.retain(|step| !WAY_OUT.contains(step) && (*step != Step::Gate || is_joining));
        } else {
            self.steps.retain(|step| *step == Step::Upgrade);
            self.memory = None;
        }
    }

    pub fn abandon_successor(&mut self) {
        self.successor = None;
        self.steps.retain(|step| !step.is_successors() && !matches!(step, Step::Provision | Step::Attach));
    }
}
