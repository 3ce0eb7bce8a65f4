//! One node's upgrade: how it was laid out, and how far it has come.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::phase::{Correction, NodePhase};
use super::saved_node::SavedNode;
use super::step::{NodeStep, Undo};
use super::strategy::{IN_SERVICE, Strategy};
use crate::model::host::address::Address;
use crate::model::k8s::node::Role;

/// It holds until the node's upgrade ends, whatever the plan says by then.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodePlan {
    pub role: Role,
    #[serde(rename = "way")]
    pub strategy: Strategy,
    pub host: Address,
    pub pool: Option<String>,
    /// Whether the machine is off for good.
    pub dead: bool,
    /// The machine that the plan names to take its place.
    #[serde(rename = "spare")]
    pub new_machine: Option<NewMachine>,
    pub steps: Vec<NodeStep>,
}

impl NodePlan {
    /// Whether the Node is gone at the end.
    pub fn departs(&self) -> bool {
        self.dead || self.strategy == Strategy::NewMachine
    }

    /// Whether its kubelet waits for a later stop.
    pub fn keeps_kubelet(&self) -> bool {
        !self.dead && !self.steps.contains(&NodeStep::Install)
    }

    /// Whether it is at the target already, and is drained only for a reboot.
    pub fn only_reboots(&self) -> bool {
        self.keeps_kubelet() && self.steps.contains(&NodeStep::Reboot)
    }

    pub fn is_drained(&self) -> bool {
        self.steps.contains(&NodeStep::Drain)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NewMachine {
    pub name: String,
    pub host: Address,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Replacement {
    #[serde(flatten)]
    pub new_machine: NewMachine,
    pub node_ip: Option<String>,
    /// What the new node is to be, once its machine has answered.
    #[serde(rename = "memory")]
    pub saved: Option<SavedNode>,
}

/// The cluster's steps, or one node's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Steps<S> {
    pub begun: BTreeSet<S>,
    pub done: BTreeSet<S>,
}

impl<S> Default for Steps<S> {
    fn default() -> Self {
        Self { begun: BTreeSet::new(), done: BTreeSet::new() }
    }
}

impl<S: Copy + Ord> Steps<S> {
    pub fn begin(&mut self, step: S) {
        self.begun.insert(step);
        self.done.remove(&step);
    }

    /// None if it has not begun.
    pub fn finish(&mut self, step: S) -> Option<()> {
        self.begun.contains(&step).then(|| _ = self.done.insert(step))
    }

    /// The step that has begun and not ended.
    pub fn open(&self) -> Option<S> {
        self.begun.difference(&self.done).next().copied()
    }

    pub fn retain(&mut self, keep: impl Fn(&S) -> bool) {
        self.begun.retain(&keep);
        self.done.retain(&keep);
    }

    pub fn is_open(&self, step: S) -> bool {
        self.begun.contains(&step) && !self.done.contains(&step)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeProgress {
    pub plan: NodePlan,
    pub steps: Steps<NodeStep>,
    pub saved: Option<SavedNode>,
    pub replacement: Option<Replacement>,
    /// The Node as it was when its upgrade began, for the steps before `remember`.
    pub first_seen: Option<SavedNode>,
    /// The UID of the Node that `ready` has put in service.
    pub new_uid: Option<String>,
    /// How often the journal has had to follow the cluster.
    pub corrections: usize,
    /// Whether it was found healthy at the target, and so is spared the steps that lead there.
    pub is_accepted: bool,
    /// Whether it has joined again after the run's reset, and needs another.
    pub has_rejoined: bool,
    /// Whether its `reboot` step has found that there was no need.
    pub needs_no_reboot: bool,
    /// Whether its machine has been changed for good, whichever steps have been taken back since.
    is_changed: bool,
}

impl NodeProgress {
    pub fn new(node_plan: NodePlan) -> Self {
        Self {
            plan: node_plan,
            steps: Steps::default(),
            saved: None,
            replacement: None,
            first_seen: None,
            new_uid: None,
            corrections: 0,
            is_accepted: false,
            has_rejoined: false,
            needs_no_reboot: false,
            is_changed: false,
        }
    }

    /// All that is known of what the Node was.
    pub fn known(&self) -> Option<&SavedNode> {
        self.saved.as_ref().or(self.first_seen.as_ref())
    }

    pub fn correct(&mut self, Correction { phase, is_replacement, redo, skip }: Correction) {
        self.corrections += 1;
        self.is_changed = self.is_committed() || (!is_replacement && !skip.is_empty());
        self.is_accepted = phase == NodePhase::Upgraded;
        self.has_rejoined |= redo.contains(&NodeStep::Reset);
        self.steps.done.retain(|step| !redo.contains(step));
        // These count as under way until they are done again, or undone.
        let stays_open = |step: &NodeStep| {
            step.traits().undo == Undo::Possible
                || *step == NodeStep::Upgrade
                || (is_replacement && *step == NodeStep::Join)
        };
        self.steps.begun.retain(|step| !redo.contains(step) || stays_open(step));
        self.steps.begun.extend(&skip);
        self.steps.done.extend(skip);
    }

    pub fn steps_left(&self) -> Vec<NodeStep> {
        self.plan.steps.iter().copied().filter(|step| !self.steps.done.contains(step)).collect()
    }

    pub fn is_over(&self) -> bool {
        self.plan.steps.iter().all(|step| self.steps.done.contains(step))
    }

    pub fn has_begun(&self, step: NodeStep) -> bool {
        self.steps.begun.contains(&step)
    }

    pub fn has_done(&self, step: NodeStep) -> bool {
        self.steps.done.contains(&step)
    }

    /// Whether the run has asked for a reboot, or is about to.
    pub fn reboots(&self) -> bool {
        self.has_begun(NodeStep::Reboot) && !self.needs_no_reboot && !self.is_accepted
    }

    pub fn new_machine(&self) -> Option<&NewMachine> {
        self.replacement.as_ref().map(|replacement| &replacement.new_machine)
    }

    /// Before its upgrade, if that is known.
    pub fn was_cordoned(&self) -> Option<bool> {
        self.saved.as_ref().map(|saved| saved.metadata.cordoned)
    }

    /// Whether the node may be out of service, or changed, and not yet seen healthy again.
    pub fn is_unfinished(&self) -> bool {
        self.saved.is_some() && !self.is_over()
    }

    /// Whether the node may show traces of this run that would otherwise be alarming.
    pub fn is_unsettled(&self) -> bool {
        self.is_unfinished() || self.open_in_service().is_some()
    }

    pub fn open_in_service(&self) -> Option<NodeStep> {
        IN_SERVICE.into_iter().find(|step| self.steps.is_open(*step))
    }

    /// Whether the only way is forward.
    pub fn is_committed(&self) -> bool {
        let is_own = |step: &NodeStep| self.plan.strategy != Strategy::NewMachine || !step.is_for_replacement();
        let is_for_good = |step: &NodeStep| step.traits().undo == Undo::Impossible && is_own(step);
        self.plan.dead || self.is_changed || self.steps.begun.iter().any(is_for_good)
    }

    /// Whether nothing would be left unfinished if the node went away now.
    pub fn may_vanish(&self) -> bool {
        !self.is_committed() && !self.has_begun(NodeStep::Provision) && !self.has_begun(NodeStep::Leave)
    }

    /// Whether the node's own machine has a right not to answer, or to answer as another.
    pub fn machine_may_be_away(&self) -> bool {
        let retired = self.plan.departs() && self.has_done(NodeStep::Reset);
        let is_in_other_hands = self.is_accepted && !self.plan.departs();
        let may_be_down = self.steps.is_open(NodeStep::Maintain) || self.steps.is_open(NodeStep::Reboot);
        self.plan.dead || retired || is_in_other_hands || may_be_down
    }

    /// Whether the node's own control plane is running.
    pub fn still_serves(&self) -> bool {
        match self.plan.strategy {
            _ if self.plan.dead => false,
            Strategy::NewMachine => !self.has_begun(NodeStep::Leave),
            _ => !self.is_unfinished() || self.has_done(NodeStep::Ready),
        }
    }

    /// The replacement, once it is in service.
    pub fn replacement_in_service(&self) -> Option<&NewMachine> {
        self.new_machine().filter(|_| self.has_done(NodeStep::Ready))
    }

    /// The upgrade as it goes on once its machine has died. What a replacement has done still stands.
    pub fn after_death(&self, node_plan: NodePlan) -> Self {
        let mut upgrade = Self { plan: node_plan, ..self.clone() };
        let stands = |step: &NodeStep| self.replacement.is_some() && step.adds_replacement();
        upgrade.steps.retain(|step| matches!(step, NodeStep::Remember | NodeStep::Detach) || stands(step));
        upgrade
    }

    /// From here on the steps that can be undone must all be taken again, while its closing hooks are still owed.
    pub fn begin_return(&mut self) {
        self.steps.done.retain(|step| step.traits().undo != Undo::Possible);
    }

    /// A replacement stays; only the old node's own steps are undone.
    pub fn return_to_service(&mut self) {
        if self.replacement.is_some() {
            // A gate would wait for good on what a failed join has left in etcd, which only `join` clears.
            let is_joining = self.steps.is_open(NodeStep::Join);
            let is_undone = |step: &NodeStep| step.traits().undo != Undo::NotNeeded && !step.is_for_replacement();
            self.steps.retain(|step| !is_undone(step) && (*step != NodeStep::Gate || is_joining));
            self.is_changed = false;
        } else {
            self.steps.retain(|step| IN_SERVICE.contains(step));
            *self = Self { steps: std::mem::take(&mut self.steps), ..Self::new(self.plan.clone()) };
        }
    }

    /// An unfinished upgrade as a rollback goes on with it. The node stays drained, and is owed its closing hooks.
    pub fn turned_back(&self) -> Self {
        use NodeStep::*;
        let mut upgrade = Self { is_changed: self.is_committed(), is_accepted: false, ..self.clone() };
        upgrade.plan.steps.retain(|step| !matches!(step, Upgrade | Maintain | Reboot));
        let is_to_be_redone = |step: &NodeStep| matches!(step, Install | Restart | Ready | Attach | AfterNode);
        upgrade.steps.retain(|step| upgrade.plan.steps.contains(step) && !is_to_be_redone(step));
        if self.has_begun(Ready) {
            upgrade.steps.done.retain(|step| step.traits().undo != Undo::Possible);
        }
        upgrade
    }

    pub fn abandon_replacement(&mut self) {
        self.replacement = None;
        self.steps.retain(|step| !step.adds_replacement());
    }
}
