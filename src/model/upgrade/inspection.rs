//! A node's phase: one function of the journal and of what the cluster shows. Where the two
//! disagree, because a person has stepped in, the cluster is right.

use super::node_progress::NodeProgress;
use super::phase::{Correction, NodePhase};
use super::step::{NodePods, NodeStep};
use super::strategy::Strategy;
use super::version::Version;
use crate::model::host::facts::Installation;
use crate::model::host::job::{JobName, JobState};
use crate::model::k8s::node::Node;

/// What the cluster and a machine show of one node.
#[derive(Clone, Debug, Default)]
pub struct Inspection {
    /// Whether it is about the node's replacement, and not the node itself.
    pub is_replacement: bool,
    pub node: Option<Node>,
    /// The `namespace/name` of each pod that a drain would have to evict.
    pub pods: Vec<String>,
    /// Absent if the machine does not answer, or is not the one that was saved.
    pub machine: Option<Installation>,
    pub is_unreachable: bool,
    /// The version of its API server's mirror pod.
    pub api_server: Option<Version>,
    /// Absent unless it is a control plane that is to be out of etcd, or has been.
    pub etcd: Option<Membership>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Membership {
    None,
    /// A learner, or a member that is unhealthy.
    NotVoting,
    Voting,
}

impl Inspection {
    fn job(&self, name: JobName) -> &JobState {
        self.machine.as_ref().and_then(|machine| machine.jobs.get(&name)).unwrap_or(&JobState::NotStarted)
    }

    pub fn kubelet_runs(&self) -> bool {
        self.machine.as_ref().is_some_and(|machine| machine.is_joined && machine.kubelet_runs)
    }

    /// A Node stays Ready for most of a minute after its kubelet has stopped.
    pub fn is_healthy(&self) -> bool {
        self.node.as_ref().is_some_and(|node| node.ready)
            && (self.machine.is_none() || self.kubelet_runs())
            && self.etcd.is_none_or(|membership| membership == Membership::Voting)
    }

    pub fn takes_pods(&self) -> bool {
        !self.pods.is_empty() || self.node.as_ref().is_some_and(|node| !node.metadata.cordoned)
    }

    fn has_packages(&self, version: Version) -> bool {
        self.machine.as_ref().is_none_or(|machine| machine.kubelet == Some(version))
    }

    fn api_server(&self) -> Option<Version> {
        self.machine.as_ref().map_or(self.api_server, |machine| machine.api_server)
    }

    /// A replacement begins where a reset ends.
    pub fn was_reset(&self, upgrade: &NodeProgress) -> bool {
        self.is_replacement
            || upgrade.has_done(NodeStep::Reset)
            || (upgrade.saved.is_some() && *self.job(JobName::Reset) == JobState::Succeeded)
    }
}

impl NodePhase {
    pub fn of(upgrade: &NodeProgress, seen: &Inspection, to: Version) -> Self {
        let (was_reset, saved) = (seen.was_reset(upgrade), upgrade.known());
        let may_be_joining = was_reset && seen.is_unreachable && upgrade.steps.is_open(NodeStep::Join);
        if may_be_joining || JobName::CHANGING.iter().any(|job| seen.job(*job).is_running()) {
            return Self::Changing;
        }
        let has_moved = |node: &Node| saved.is_some_and(|saved| saved.kubelet != node.kubelet);
        let is_joined = match &seen.machine {
            Some(machine) => machine.is_joined,
            None => {
                let is_new = |node: &Node| saved.is_none_or(|saved| saved.uid != node.uid) || has_moved(node);
                !was_reset || seen.node.as_ref().is_some_and(|node| node.ready && (is_new(node) || seen.takes_pods()))
            }
        };
        if !is_joined {
            return Self::Reset;
        }
        let Some(node) = &seen.node else {
            // A join that has failed may not have got as far as a Node.
            let join_failed = was_reset && matches!(seen.job(JobName::Join), JobState::Failed(_));
            return if join_failed { Self::Drained } else { Self::NodeDeleted };
        };
        let may_stay = seen.is_replacement || !upgrade.plan.departs();
        let own_join = *seen.job(JobName::Join) == JobState::Succeeded
            || (seen.machine.is_none() && upgrade.has_done(NodeStep::Join));
        if was_reset && may_stay && own_join && seen.has_packages(to) {
            return Self::Joined;
        }
        let is_at_target = node.kubelet == Some(to)
            && seen.has_packages(to)
            && (saved.is_none_or(|saved| saved.control_plane.is_none()) || seen.api_server() == Some(to));
        let is_finished = match upgrade.plan.strategy {
            // The run's own steps bring it to the target too. On an empty node, the rest do no harm.
            Strategy::InPlace => {
                let is_taken_back = !node.metadata.cordoned || (seen.takes_pods() && !upgrade.is_committed());
                let is_own_doing =
                    upgrade.has_done(NodeStep::Restart) || (!upgrade.plan.is_drained() && upgrade.is_committed());
                has_moved(node) && is_taken_back && !is_own_doing
            }
            Strategy::Replace | Strategy::NewMachine => was_reset || has_moved(node),
        };
        if may_stay && upgrade.saved.is_some() && is_finished && is_at_target && seen.is_healthy() {
            Self::Upgraded
        } else if seen.takes_pods() {
            Self::InService
        } else if seen.etcd == Some(Membership::None) {
            Self::OutOfEtcd
        } else {
            Self::Drained
        }
    }

    /// What the journal must take back, or pass over, to agree. It agrees once that is recorded.
    pub fn correction(self, upgrade: &NodeProgress, seen: &Inspection, to: Version) -> Option<Correction> {
        let is_done = |step: NodeStep| upgrade.has_done(step);
        let is_own = |step: &NodeStep| {
            upgrade.plan.strategy != Strategy::NewMachine || step.is_for_replacement() == seen.is_replacement
        };
        let between = |first: NodeStep, end: NodeStep| -> Vec<NodeStep> {
            let steps = upgrade.plan.strategy.steps(upgrade.plan.dead).into_iter().skip_while(|step| *step != first);
            let steps = steps.take_while(|step| *step != end);
            steps.filter(|step| is_own(step) && upgrade.plan.steps.contains(step)).collect()
        };
        // `join` itself drains and clears a machine that it has left half-joined, and any replacement.
        let join_clears_it = seen.is_replacement
            || (upgrade.steps.is_open(NodeStep::Join)
                && matches!(seen.job(JobName::Join), JobState::Failed(_))
                && seen.has_packages(to));
        let (mut redo, mut skip) = (Vec::new(), Vec::new());
        match self {
            Self::Changing | Self::NodeDeleted | Self::Joined => return None,
            Self::Upgraded => {
                skip =
                    between(if seen.is_replacement { NodeStep::Install } else { NodeStep::Remember }, NodeStep::Ready)
            }
            Self::Reset if upgrade.plan.strategy == Strategy::InPlace => return None,
            Self::Reset if seen.was_reset(upgrade) => {
                // Without its machine's word, a Node that is not Ready may only be starting.
                redo.extend(
                    [NodeStep::Join, NodeStep::Ready].iter().filter(|step| seen.machine.is_some() && is_own(step)),
                );
            }
            Self::Reset => skip.push(NodeStep::Drain),
            _ if join_clears_it => {}
            // It was healthy at the target, so it gets time to be so again.
            _ if upgrade.is_accepted && !upgrade.plan.departs() && seen.has_packages(to) => {}
            _ if is_done(NodeStep::Reset) => redo = between(NodeStep::Drain, NodeStep::AfterNode),
            Self::InService => {
                let has_rebooted =
                    |node: &Node| upgrade.known().is_some_and(|saved| saved.machine.boot_id != node.boot_id);
                let stops_pods = |step: &NodeStep| {
                    step.traits().pods == NodePods::Drained
                        && !(*step == NodeStep::Reboot && seen.node.as_ref().is_some_and(has_rebooted))
                };
                if upgrade.steps_left().iter().filter(|step| is_own(step)).any(stops_pods) {
                    redo = vec![NodeStep::Drain, NodeStep::Leave];
                }
            }
            Self::Drained | Self::OutOfEtcd => {}
        }
        let is_to_be_reset = !seen.is_replacement && !is_done(NodeStep::Reset);
        if self != Self::Upgraded && is_to_be_reset && seen.etcd.is_some_and(|etcd| etcd != Membership::None) {
            redo.push(NodeStep::Leave);
        }
        if is_own(&NodeStep::Install) && !seen.has_packages(to) && is_done(NodeStep::Install) {
            redo.extend([NodeStep::Install, NodeStep::Restart]);
            redo.extend((self == Self::InService && !seen.is_replacement).then_some(NodeStep::Drain));
        }
        let manifest = seen.machine.as_ref().and_then(|machine| machine.api_server);
        if upgrade.plan.strategy == Strategy::InPlace && manifest.is_some_and(|version| version != to) {
            redo.push(NodeStep::Upgrade);
        }
        redo.retain(|step| is_done(*step));
        redo.sort();
        redo.dedup();
        skip.retain(|step| !is_done(*step));
        let correction = Correction { phase: self, is_replacement: seen.is_replacement, redo, skip };
        (!correction.redo.is_empty() || !correction.skip.is_empty()).then_some(correction)
    }
}
