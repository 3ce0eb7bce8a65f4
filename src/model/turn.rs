//! One node's turn: how it was laid out, and how far it has come.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::address::Address;
use super::memory::Memory;
use super::node::Role;
use super::phase::{Correction, NodePhase};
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

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Turn {
    pub course: Course,
    pub steps: Steps,
    pub memory: Option<Memory>,
    pub successor: Option<Successor>,
    /// The Node as it was when its upgrade began, for the steps before `remember`.
    pub first_seen: Option<Memory>,
    /// The UID of the Node that `ready` has put in service.
    pub new_uid: Option<String>,
    /// How often the journal has had to follow the cluster.
    pub corrections: usize,
    /// Whether it was found healthy at the target, and so is spared the steps that lead there.
    pub is_accepted: bool,
    /// Whether it has joined again after the run's reset, and needs another.
    pub has_rejoined: bool,
    /// Whether its machine has been changed for good, whichever steps have been taken back since.
    is_changed: bool,
}

impl Turn {
    pub fn new(course: Course) -> Self {
        Self {
            course,
            steps: Steps::default(),
            memory: None,
            successor: None,
            first_seen: None,
            new_uid: None,
            corrections: 0,
            is_accepted: false,
            has_rejoined: false,
            is_changed: false,
        }
    }

    /// All that is known of what the Node was.
    pub fn saved(&self) -> Option<&Memory> {
        self.memory.as_ref().or(self.first_seen.as_ref())
    }

    pub fn correct(&mut self, Correction { phase, is_replacement, redo, skip }: Correction) {
        self.corrections += 1;
        self.is_changed = self.is_committed() || (!is_replacement && !skip.is_empty());
        self.is_accepted = phase == NodePhase::Upgraded;
        self.has_rejoined |= redo.contains(&Step::Reset);
        self.steps.done.retain(|step| !redo.contains(step));
        // These count as under way until they are done again, or undone.
        let stays_open =
            |step: &Step| WAY_OUT.contains(step) || *step == Step::Upgrade || (is_replacement && *step == Step::Join);
        self.steps.begun.retain(|step| !redo.contains(step) || stays_open(step));
        self.steps.begun.extend(&skip);
        self.steps.done.extend(skip);
    }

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
        self.course.dead || self.is_changed || changes_machine || self.has_begun(Step::Reset)
    }

    /// Whether nothing would be left half-done if the node went away now.
    pub fn may_vanish(&self) -> bool {
        !self.is_committed() && !self.has_begun(Step::Provision) && !self.has_begun(Step::Leave)
    }

    /// Whether the node's own machine has a right not to answer, or to answer as another.
    pub fn machine_may_be_away(&self) -> bool {
        let retired = self.course.departs() && self.steps.done.contains(&Step::Reset);
        let is_in_other_hands = self.is_accepted && !self.course.departs();
        self.course.dead
            || retired
            || is_in_other_hands
            || self.steps.is_open(Step::Maintain)
            || self.steps.is_open(Step::Reboot)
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
            let is_undone = |step: &Step| WAY_OUT.contains(step) || *step == Step::Reset;
            self.steps.retain(|step| !is_undone(step) && (*step != Step::Gate || is_joining));
            self.is_changed = false;
        } else {
            self.steps.retain(|step| *step == Step::Upgrade);
            *self = Self { steps: std::mem::take(&mut self.steps), ..Self::new(self.course.clone()) };
        }
    }

    pub fn abandon_successor(&mut self) {
        self.successor = None;
        self.steps.retain(|step| !step.is_successors() && !matches!(step, Step::Provision | Step::Attach));
    }
}
