//! What the journal's records add up to.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use jiff::Timestamp;
use serde_json::Value;

use super::node_progress::{NewMachine, NodePlan, NodeProgress, Replacement, Steps};
use super::past_run::PastRun;
use super::record::{ClusterSettings, Hop, PastNode, Record, RunKind};
use super::saved_node::SavedNode;
use super::step::{ClusterStep, NodeStep, Step};
use super::strategy::IN_SERVICE;
use super::version::Version;
use crate::model::host::facts::MachineId;
use crate::model::k8s::budget::Baseline;
use crate::model::k8s::config::ClusterConfig;
use crate::model::k8s::node::Role;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Finished,
    Aborted,
    Superseded,
}

/// The state of the unfinished hop, if there is one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub hop: Option<Hop>,
    pub baseline: Baseline,
    pub settings: Option<Rc<ClusterSettings>>,
    pub cluster: Steps<ClusterStep>,
    pub nodes: BTreeMap<String, NodeProgress>,
    /// The nodes whose upgrades have begun since the last gate after a pool, in order.
    pub ungated: Vec<String>,
    /// The machines that have been staged. Only their disks say whether they still are.
    pub staged: BTreeSet<String>,
    /// Why each node's last step failed, or the cluster's.
    pub failures: BTreeMap<Option<String>, String>,
    pub lineage: Lineage,
    /// The hop before, if none is open.
    pub last: Option<(Hop, End)>,
    /// The node that each replacement was last named for.
    pub predecessors: BTreeMap<String, String>,
    pub soaking_since: Option<Timestamp>,
    /// Whether the run's snapshot is from before any run had advanced the cluster to its target.
    pub has_old_snapshot: bool,
    /// What stood when a restore was opened. It stands again if that is aborted before it has stopped anything.
    pub before_restore: Option<Rc<Self>>,
    pub restoring: BTreeMap<String, PastNode>,
}

/// What outlasts a hop, so that a plan still makes sense once its machines have changed, and a run can be taken back.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lineage {
    /// Each node that has left the cluster, and which took its place.
    pub departed: BTreeMap<String, Option<NewMachine>>,
    pub host_keys: BTreeMap<String, String>,
    /// The upgrades that have ended, and had changed something. The latest is last.
    runs: Vec<Rc<PastRun>>,
    advanced_to: Option<Version>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum OutOfOrder {
    #[error("it belongs to no run")]
    NoRun,
    #[error("it opens a run while another is unfinished")]
    RunOpen,
    #[error("its run ID is not one that kupgrade makes")]
    RunId,
    #[error("it is about {0}, whose upgrade has not begun")]
    NotBegun(String),
    #[error("it would overwrite what is saved of {0}")]
    Remembered(String),
    #[error("it ends the step {0}, which has not begun")]
    NoIntent(Step),
    #[error("it takes the step {0} where there is none such")]
    Kind(Step),
}

impl Progress {
    /// The one transition function, for live and reloaded records alike.
    pub fn apply(&mut self, record: Record) -> Result<(), OutOfOrder> {
        let from = self.hop.as_ref().map(|hop| hop.from);
        match record {
            Record::Opened(hop) => self.open(hop)?,
            _ if self.hop.is_none() => return Err(OutOfOrder::NoRun),
            Record::Assessed { .. } | Record::Waited { .. } | Record::Versions { .. } | Record::Differences { .. } => {}
            Record::Settings(settings) => self.settings = Some(settings.into()),
            Record::Closed => self.close(End::Finished),
            Record::Aborted => {
                match self.before_restore.take().filter(|_| !self.cluster.begun.contains(&ClusterStep::Stop)) {
                    Some(before) => *self = Rc::unwrap_or_clone(before),
                    None => self.close(End::Aborted),
                }
            }
            Record::Soaking { since } => self.soaking_since = Some(since),
            Record::Restoring { nodes } => self.restore(nodes),
            Record::Superseded => self.close(End::Superseded),
            Record::Baseline(baseline) => self.baseline = baseline,
            Record::Began { node, node_plan, metadata } => self.begin(node, node_plan, metadata.map(|saved| *saved))?,
            Record::Corrected { node, correction } => self.node_mut(&node)?.correct(correction),
            Record::Metadata { node, uid, metadata } => {
                let upgrade = self.node_mut(&node)?;
                if let Some(saved) = upgrade.saved.as_mut().or(upgrade.first_seen.as_mut()) {
                    (saved.uid, saved.metadata) = (uid, metadata);
                }
            }
            Record::Registered { node, uid } => self.node_mut(&node)?.new_uid = Some(uid),
            Record::Remembered { node, mut saved } => match self.node_mut(&node)? {
                NodeProgress { saved: Some(_), .. } => return Err(OutOfOrder::Remembered(node)),
                upgrade => {
                    saved.kubelet = saved.kubelet.or(from);
                    (upgrade.saved, upgrade.first_seen) = (Some(*saved), None);
                }
            },
            Record::Replacement { node, replacement } => {
                let name = replacement.new_machine.name.clone();
                self.node_mut(&node)?.replacement = Some(*replacement);
                self.predecessors.insert(name, node);
            }
            Record::Maintained { node, machine } => {
                self.node_mut(&node)?.saved.iter_mut().for_each(|saved| saved.machine.clone_from(&machine))
            }
            Record::NoReboot { node } => self.node_mut(&node)?.needs_no_reboot = true,
            Record::HostKey { node, key } => drop(self.lineage.host_keys.insert(node, key)),
            Record::ReturnedToService { node } => self.node_mut(&node)?.return_to_service(),
            Record::ReturningToService { node } => self.node_mut(&node)?.begin_return(),
            Record::Abandoned { node } => {
                let name =
                    self.node_mut(&node)?.replacement.as_ref().map(|replacement| replacement.new_machine.name.clone());
                name.map(|name| self.lineage.host_keys.remove(&name));
                self.node_mut(&node)?.abandon_replacement();
            }
            Record::Vanished { node } => {
                self.nodes.remove(&node);
                self.ungated.retain(|own| *own != node);
            }
            Record::Failed { node, error, .. } => drop(self.failures.insert(node, error)),
            // Staging precedes a node's upgrade.
            Record::Intent { node, step: Step::Stage } => drop(self.failures.remove(&node)),
            Record::Done { node, step: Step::Stage } => self.staged.extend(node),
            Record::Intent { node, step } => {
                self.failures.remove(&node);
                self.note_intent(step);
                match node {
                    Some(node) => self.node_mut(&node)?.steps.begin(NodeStep::of(step).ok_or(OutOfOrder::Kind(step))?),
                    None => self.cluster.begin(ClusterStep::of(step).ok_or(OutOfOrder::Kind(step))?),
                }
            }
            Record::Done { node, step } => self.finish(node, step).ok_or(OutOfOrder::NoIntent(step))?,
        }
        Ok(())
    }

    fn open(&mut self, hop: Hop) -> Result<(), OutOfOrder> {
        if !hop.has_safe_ids() {
            return Err(OutOfOrder::RunId);
        }
        let mut unfinished = BTreeMap::new();
        match (hop.kind, self.kind()) {
            (RunKind::Restore, open) if open != Some(RunKind::Restore) => {
                let before = Rc::new(self.clone());
                self.close(End::Aborted);
                self.before_restore = Some(before);
            }
            (RunKind::Rollback, Some(RunKind::Upgrade)) => {
                let nodes = self.nodes.iter().filter(|(_, upgrade)| upgrade.is_unfinished() && !upgrade.plan.departs());
                unfinished.extend(nodes.map(|(name, upgrade)| (name.clone(), upgrade.turned_back())));
                self.close(End::Aborted);
            }
            (_, Some(_)) => return Err(OutOfOrder::RunOpen),
            (_, None) => {}
        }
        (self.hop, self.last, self.nodes) = (Some(hop), None, unfinished);
        Ok(())
    }

    /// Members that have not started as one cluster are restored again if any of them has dropped out.
    fn restore(&mut self, nodes: BTreeMap<String, PastNode>) {
        let members = |nodes: &BTreeMap<String, PastNode>| -> Vec<String> {
            nodes.iter().filter(|(_, node)| node.role == Role::ControlPlane).map(|(name, _)| name.clone()).collect()
        };
        if members(&nodes) != members(&self.restoring) && !self.cluster.done.contains(&ClusterStep::Start) {
            self.cluster.done.clear();
        }
        self.restoring = nodes;
    }

    fn note_intent(&mut self, step: Step) {
        match step {
            Step::Advance | Step::Restore => self.lineage.advanced_to = self.hop.as_ref().map(|hop| hop.to),
            Step::Emulate | Step::RollBack => self.soaking_since = None,
            _ => {}
        }
    }

    fn close(&mut self, end: End) {
        let run = self.present_run().filter(|_| !self.has_only_rebooted());
        self.lineage.runs.extend(run.map(Rc::new));
        *self = Self {
            lineage: std::mem::take(&mut self.lineage),
            last: self.hop.take().map(|hop| (hop, end)),
            ..Self::default()
        };
    }

    /// An unfinished node gets a new plan only when its machine has died.
    fn begin(&mut self, node: String, node_plan: NodePlan, metadata: Option<SavedNode>) -> Result<(), OutOfOrder> {
        if !node_plan.dead {
            self.ungated.push(node.clone());
        }
        let mut upgrade = NodeProgress::new(node_plan.clone());
        upgrade.first_seen = metadata;
        match self.nodes.get(&node) {
            Some(earlier) if earlier.is_unfinished() && !node_plan.dead => return Err(OutOfOrder::Remembered(node)),
            Some(earlier) if earlier.is_unfinished() => upgrade = earlier.after_death(node_plan),
            Some(earlier) if !earlier.is_over() => {
                upgrade.steps = earlier.steps.clone();
                upgrade.steps.retain(|step| IN_SERVICE.contains(step) && !node_plan.dead);
                // A Node that has been deleted since, or made anew, has less to tell.
                let is_outdated =
                    |saved: &&SavedNode| upgrade.first_seen.as_ref().is_some_and(|new| new.uid == saved.uid);
                if let Some(saved) = earlier.first_seen.as_ref().filter(|saved| !is_outdated(saved)) {
                    upgrade.first_seen = Some(saved.clone());
                }
            }
            _ => {}
        }
        self.nodes.insert(node, upgrade);
        Ok(())
    }

    fn finish(&mut self, node: Option<String>, step: Step) -> Option<()> {
        let Some(node) = node else {
            if step == Step::Gate {
                self.ungated.clear();
            } else if let (Step::Snapshot, Some(hop)) = (step, &self.hop) {
                self.has_old_snapshot = hop.from == hop.to || self.lineage.advanced_to != Some(hop.to);
            }
            return self.cluster.finish(ClusterStep::of(step)?);
        };
        let upgrade = self.nodes.get_mut(&node)?;
        upgrade.steps.finish(NodeStep::of(step)?)?;
        if upgrade.plan.departs() && upgrade.is_over() {
            let replacement = upgrade.replacement_in_service();
            self.lineage.departed.insert(node, replacement.cloned());
            replacement.map(|new| self.lineage.departed.remove(&new.name));
        }
        Some(())
    }

    /// Whether the last run has finished at a stop on the way to another.
    pub fn is_on_the_way_to(&self, stops: &[Version]) -> bool {
        let finished = self.last.as_ref().filter(|(hop, end)| *end == End::Finished && hop.kind.is_upgrade());
        finished.is_some_and(|(hop, _)| Some(&hop.to) != stops.last())
    }

    /// As the next run would begin.
    pub fn afresh(&self) -> Self {
        Self { lineage: self.lineage.clone(), ..Self::default() }
    }

    /// Whether a restore has stopped the control planes, and has yet to start them.
    pub fn awaits_start(&self) -> bool {
        self.cluster.begun.contains(&ClusterStep::Stop) && !self.cluster.done.contains(&ClusterStep::Start)
    }

    /// Of the unfinished run.
    pub fn kind(&self) -> Option<RunKind> {
        self.hop.as_ref().map(|hop| hop.kind)
    }

    /// Whether any control plane has begun a soak that is not over.
    pub fn is_soaking(&self) -> bool {
        let is_over =
            self.cluster.done.contains(&ClusterStep::Soak) || self.cluster.begun.contains(&ClusterStep::Advance);
        !is_over && self.nodes.values().any(|upgrade| upgrade.has_begun(NodeStep::Emulate))
    }

    /// Since when they have all been in it.
    pub fn soak(&self) -> Option<Timestamp> {
        self.soaking_since.filter(|_| self.is_soaking())
    }

    /// Whether the run has taken a step that changes a node, or leads up to that.
    pub fn has_set_out(&self) -> bool {
        self.cluster.begun.contains(&ClusterStep::Snapshot) || !self.nodes.is_empty()
    }

    /// The upgrades that have changed something, finished or not. The latest is last.
    pub fn past_runs(&self) -> Vec<PastRun> {
        self.lineage.runs.iter().map(|run| PastRun::clone(run)).chain(self.present_run()).collect()
    }

    /// Such a run leaves nothing to go back from.
    fn has_only_rebooted(&self) -> bool {
        !self.cluster.begun.contains(&ClusterStep::Snapshot) && self.nodes.values().all(|own| own.plan.only_reboots())
    }

    fn present_run(&self) -> Option<PastRun> {
        let hop = self.hop.clone().filter(|hop| hop.kind.is_upgrade() && self.has_set_out())?;
        let node = |(name, upgrade): (&String, &NodeProgress)| {
            let NodePlan { role, host, pool, .. } = upgrade.plan.clone();
            let new = upgrade.replacement_in_service().cloned();
            let (name, host) = new.map_or((name.clone(), host), |new| (new.name, new.host));
            (name, PastNode { role, host, pool, kubelet: upgrade.known().and_then(|saved| saved.kubelet) })
        };
        let stays =
            |(_, upgrade): &(&String, &NodeProgress)| !upgrade.plan.dead || upgrade.replacement_in_service().is_some();
        Some(PastRun {
            hop,
            moves_control_plane: self.cluster.begun.contains(&ClusterStep::Snapshot),
            has_snapshot: self.has_old_snapshot,
            baseline: self.baseline.of_workloads(),
            nodes: self.nodes.iter().filter(stays).map(node).collect(),
        })
    }

    pub fn has_staged(&self, machine: &str, version: Version) -> bool {
        self.staged.contains(machine) && self.hop.as_ref().is_some_and(|hop| hop.to == version)
    }

    /// The kubelet-config ConfigMap's document from before `advance`.
    pub fn kubelet_config<'a>(&'a self, config: &'a ClusterConfig) -> &'a Value {
        self.settings.as_ref().map_or(&config.kubelet, |settings| &settings.kubelet)
    }

    pub fn has_begun(&self, node: &str, step: NodeStep) -> bool {
        self.nodes.get(node).is_some_and(|upgrade| upgrade.has_begun(step))
    }

    pub fn has_done(&self, node: &str, step: NodeStep) -> bool {
        self.nodes.get(node).is_some_and(|upgrade| upgrade.has_done(step))
    }

    pub fn is_over(&self, node: &str) -> bool {
        self.nodes.get(node).is_some_and(NodeProgress::is_over)
    }

    pub fn corrections(&self, node: &str) -> usize {
        self.nodes.get(node).map_or(0, |upgrade| upgrade.corrections)
    }

    pub fn unfinished(&self, node: &str) -> Option<&NodeProgress> {
        self.nodes.get(node).filter(|upgrade| upgrade.is_unfinished())
    }

    pub fn is_unfinished(&self, node: &str) -> bool {
        self.unfinished(node).is_some()
    }

    /// Whether the node may show traces of this run, in its own upgrade or as a replacement.
    pub fn is_unsettled(&self, node: &str) -> bool {
        self.nodes.get(node).is_some_and(NodeProgress::is_unsettled) || self.replacement_named(node).is_some()
    }

    pub fn unsettled(&self) -> impl Iterator<Item = (&String, &NodeProgress)> {
        self.nodes.iter().filter(|(_, upgrade)| upgrade.is_unsettled())
    }

    /// The nodes that are unfinished, or in the middle of a step.
    pub fn under_way(&self) -> impl Iterator<Item = &String> {
        self.nodes.iter().filter(|(_, own)| own.is_unfinished() || own.steps.open().is_some()).map(|(name, _)| name)
    }

    fn replacement_named(&self, node: &str) -> Option<&Replacement> {
        let upgrade = self.nodes.get(self.predecessors.get(node)?).filter(|upgrade| !upgrade.is_over())?;
        upgrade.replacement.as_ref().filter(|replacement| replacement.new_machine.name == node)
    }

    /// What an unfinished node was, or what a replacement is to be.
    pub fn saved(&self, node: &str) -> Option<&SavedNode> {
        match self.unfinished(node) {
            Some(upgrade) => upgrade.saved.as_ref(),
            None => self.replacement_named(node)?.saved.as_ref(),
        }
    }

    pub fn machine(&self, node: &str) -> Option<&MachineId> {
        self.saved(node).map(|saved| &saved.machine)
    }

    fn node_mut(&mut self, node: &str) -> Result<&mut NodeProgress, OutOfOrder> {
        self.nodes.get_mut(node).ok_or_else(|| OutOfOrder::NotBegun(node.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::host::address::Address;
    use crate::model::k8s::node::Role;
    use crate::model::upgrade::strategy::Strategy;

    fn remembered() -> Progress {
        let mut progress = Progress::default();
        let node_plan = NodePlan {
            role: Role::Worker,
            strategy: Strategy::Replace,
            host: Address::of_host("w1"),
            pool: None,
            dead: false,
            new_machine: None,
            steps: Strategy::Replace.steps(false),
        };
        let hop = Hop { run: "r".into(), from: Version::new(1, 32, 3), to: Version::new(1, 33, 4), ..Hop::default() };
        for record in [Record::Opened(hop), Record::Began { node: "w1".into(), node_plan, metadata: None }, remember()]
        {
            progress.apply(record).unwrap();
        }
        progress
    }

    fn remember() -> Record {
        Record::Remembered { node: "w1".into(), saved: Box::default() }
    }

    #[test]
    fn a_saved_node_stands_until_the_node_is_back_in_service() {
        let mut progress = remembered();
        assert_eq!(progress.apply(remember()), Err(OutOfOrder::Remembered("w1".into())));
        progress.apply(Record::ReturnedToService { node: "w1".into() }).unwrap();
        assert!(!progress.is_unfinished("w1"));
        assert_eq!(progress.apply(remember()), Ok(()));
    }

    #[test]
    fn no_result_stands_without_its_intent() {
        let done = Record::Done { node: Some("w1".into()), step: Step::Reset };
        assert_eq!(remembered().apply(done), Err(OutOfOrder::NoIntent(Step::Reset)));
    }
}
