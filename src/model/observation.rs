//! A node's phase: one function of the journal and of what the cluster shows. Where the two
//! disagree, because a person has stepped in, the cluster is right.

use super::host::Installation;
use super::job::{JobName, JobState};
use super::node::Node;
use super::phase::{Correction, NodePhase};
use super::step::{Step, Way};
use super::turn::Turn;
use super::version::Version;

/// What the cluster and a machine show of one node.
#[derive(Clone, Debug, Default)]
pub struct Observation {
    /// Whether it is about the node's replacement, and not the node itself.
    pub is_replacement: bool,
    pub node: Option<Node>,
    /// The `namespace/name` of each pod that a drain would have to evict.
    pub pods: Vec<String>,
    /// Absent if the machine does not answer, or is not the one that is remembered.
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

impl Observation {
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

    pub fn is_open(&self) -> bool {
        !self.pods.is_empty() || self.node.as_ref().is_some_and(|node| !node.identity.cordoned)
    }

    fn has_packages(&self, version: Version) -> bool {
        self.machine.as_ref().is_none_or(|machine| machine.kubelet == Some(version))
    }

    fn api_server(&self) -> Option<Version> {
        self.machine.as_ref().map_or(self.api_server, |machine| machine.api_server)
    }

    /// A replacement begins where a reset ends.
    pub fn was_reset(&self, turn: &Turn) -> bool {
        self.is_replacement
            || turn.steps.done.contains(&Step::Reset)
            || (turn.memory.is_some() && *self.job(JobName::Reset) == JobState::Succeeded)
    }
}

impl NodePhase {
    pub fn of(turn: &Turn, seen: &Observation, to: Version) -> Self {
        let (was_reset, saved) = (seen.was_reset(turn), turn.saved());
        let may_be_joining = was_reset && seen.is_unreachable && turn.steps.is_open(Step::Join);
        if may_be_joining || JobName::CHANGING.iter().any(|job| seen.job(*job).is_running()) {
            return Self::Changing;
        }
        let has_moved = |node: &Node| saved.is_some_and(|saved| saved.kubelet != node.kubelet);
        let is_joined = match &seen.machine {
            Some(machine) => machine.is_joined,
            None => {
                let is_new = |node: &Node| saved.is_none_or(|saved| saved.uid != node.uid) || has_moved(node);
                !was_reset || seen.node.as_ref().is_some_and(|node| node.ready && (is_new(node) || seen.is_open()))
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
        let may_stay = seen.is_replacement || !turn.course.departs();
        let own_join = *seen.job(JobName::Join) == JobState::Succeeded
            || (seen.machine.is_none() && turn.steps.done.contains(&Step::Join));
        if was_reset && may_stay && own_join && seen.has_packages(to) {
            return Self::Joined;
        }
        let is_at_target = node.kubelet == Some(to)
            && seen.has_packages(to)
            && (saved.is_none_or(|saved| saved.control_plane.is_none()) || seen.api_server() == Some(to));
        let is_finished = match turn.course.way {
            // The run's own steps bring it to the target too. On an empty node, the rest do no harm.
            Way::InPlace => {
                let is_taken_back = !node.identity.cordoned || (seen.is_open() && !turn.is_committed());
                has_moved(node) && is_taken_back && !turn.steps.done.contains(&Step::Restart)
            }
            Way::Replace | Way::Successor => was_reset || has_moved(node),
        };
        if may_stay && turn.memory.is_some() && is_finished && is_at_target && seen.is_healthy() {
            Self::Upgraded
        } else if seen.is_open() {
            Self::InService
        } else if seen.etcd == Some(Membership::None) {
            Self::OutOfEtcd
        } else {
            Self::Drained
        }
    }

    /// What the journal must take back, or pass over, to agree. It agrees once that is recorded.
    pub fn correction(self, turn: &Turn, seen: &Observation, to: Version) -> Option<Correction> {
        let is_done = |step: Step| turn.steps.done.contains(&step);
        let is_own = |step: &Step| turn.course.way != Way::Successor || step.is_successors() == seen.is_replacement;
        let between = |first: Step, end: Step| -> Vec<Step> {
            let steps = turn.course.way.steps(turn.course.dead).into_iter().skip_while(|step| *step != first);
            steps
                .take_while(|step| *step != end)
                .filter(|step| is_own(step) && turn.course.steps.contains(step))
                .collect()
        };
        // `join` itself drains and clears a machine that it has left half-joined, and any replacement.
        let join_clears_it = seen.is_replacement
            || (turn.steps.is_open(Step::Join)
                && matches!(seen.job(JobName::Join), JobState::Failed(_))
                && seen.has_packages(to));
        let (mut redo, mut skip) = (Vec::new(), Vec::new());
        match self {
            Self::Changing | Self::NodeDeleted | Self::Joined => return None,
            Self::Upgraded => {
                skip = between(if seen.is_replacement { Step::Install } else { Step::Remember }, Step::Ready)
            }
            Self::Reset if turn.course.way == Way::InPlace => return None,
            Self::Reset if seen.was_reset(turn) => {
                // Without its machine's word, a Node that is not Ready may only be starting.
                redo.extend([Step::Join, Step::Ready].iter().filter(|step| seen.machine.is_some() && is_own(step)));
            }
            Self::Reset => skip.push(Step::Drain),
            _ if join_clears_it => {}
            // It was healthy at the target, so it gets time to be so again.
            _ if turn.is_accepted && !turn.course.departs() && seen.has_packages(to) => {}
            _ if is_done(Step::Reset) => redo = between(Step::Drain, Step::AfterNode),
            Self::InService => {
                let has_rebooted =
                    |node: &Node| turn.saved().is_some_and(|saved| saved.machine.boot_id != node.boot_id);
                let stops_pods = |step: &Step| {
                    step.needs_drain() && !(*step == Step::Reboot && seen.node.as_ref().is_some_and(has_rebooted))
                };
                if turn.steps_left().iter().filter(|step| is_own(step)).any(stops_pods) {
                    redo = vec![Step::Drain, Step::Leave];
                }
            }
            Self::Drained | Self::OutOfEtcd => {}
        }
        let is_to_be_reset = !seen.is_replacement && !is_done(Step::Reset);
        if self != Self::Upgraded && is_to_be_reset && seen.etcd.is_some_and(|etcd| etcd != Membership::None) {
            redo.push(Step::Leave);
        }
        if is_own(&Step::Install) && !seen.has_packages(to) && is_done(Step::Install) {
            redo.extend([Step::Install, Step::Restart]);
            redo.extend((self == Self::InService && !seen.is_replacement).then_some(Step::Drain));
        }
        let manifest = seen.machine.as_ref().and_then(|machine| machine.api_server);
        if turn.course.way == Way::InPlace && manifest.is_some_and(|version| version != to) {
            redo.push(Step::Upgrade);
        }
        redo.retain(|step| is_done(*step));
        redo.sort();
        redo.dedup();
        skip.retain(|step| !is_done(*step));
        let correction = Correction { phase: self, is_replacement: seen.is_replacement, redo, skip };
        (!correction.redo.is_empty() || !correction.skip.is_empty()).then_some(correction)
    }
}
