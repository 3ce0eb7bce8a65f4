//! The phases of an upgrade to one version, in order.

use super::concurrency::Concurrency;
use super::target::{Standing, Target};
use crate::model::host::Documents;
use crate::model::upgrade::{ClusterStep, Hop, NodeStep, RunKind, Version};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

#[derive(Clone, Debug)]
pub enum Phase {
    Stage(Vec<Target>),
    Cluster(ClusterStep),
    Node(Box<NodeTask>),
}

impl Phase {
    pub fn task(&self) -> Option<&NodeTask> {
        if let Self::Node(task) = self { Some(task) } else { None }
    }
}

/// Steps of one node's upgrade that are taken together.
#[derive(Clone, Debug)]
pub struct NodeTask {
    pub target: Target,
    pub steps: Vec<NodeStep>,
    /// Whether an earlier command left this task in the middle.
    pub resumed: bool,
    /// Whether nothing else can safely go before it.
    pub urgent: bool,
}

#[derive(Clone, Debug, Default)]
pub struct ExecutionPlan {
    pub kind: RunKind,
    pub from: Version,
    pub to: Version,
    pub targets: Vec<Target>,
    pub phases: Vec<Phase>,
    pub notes: Vec<String>,
    /// For `configure`: the records that the machines get first, and by node, the parts that change.
    pub records: Rc<[(Target, Documents)]>,
    pub changing: BTreeMap<String, Vec<String>>,
    /// For `renew`: the nodes that are Ready although their kubelet's certificate has expired. No gate waits for them.
    pub soon_not_ready: Vec<String>,
    pub(super) concurrency: BTreeMap<Option<String>, Concurrency>,
}

impl NodeTask {
    /// One that has not begun, and can wait for its place in the order.
    pub fn of(target: &Target, steps: &[NodeStep]) -> Self {
        Self { target: target.clone(), steps: steps.to_vec(), resumed: false, urgent: false }
    }
}

impl ExecutionPlan {
    /// For a command whose steps are all the cluster's.
    pub fn of_steps(hop: &Hop, targets: Vec<Target>, steps: &[ClusterStep], notes: Vec<String>) -> Self {
        let phases = steps.iter().copied().map(Phase::Cluster).collect();
        Self { kind: hop.kind, from: hop.from, to: hop.to, targets, phases, notes, ..Self::default() }
    }

    pub fn due(&self) -> impl Iterator<Item = &Target> {
        self.targets.iter().filter(|target| target.is_due())
    }

    /// The nodes that the plan lists or selects.
    pub fn planned(&self) -> impl Iterator<Item = &Target> {
        self.targets.iter().filter(|target| target.standing != Standing::Omitted)
    }

    pub fn has_step(&self, step: ClusterStep) -> bool {
        self.phases.iter().any(|phase| matches!(phase, Phase::Cluster(own) if *own == step))
    }

    pub fn moves_etcd_first(&self) -> bool {
        self.tasks().any(|task| task.steps.contains(&NodeStep::Etcd))
    }

    pub fn concurrency_at(&self, target: &Target) -> Concurrency {
        let of_pool = self.concurrency.get(&target.plan.pool).copied();
        of_pool.filter(|_| !target.is_control_plane()).unwrap_or(Concurrency::ONE)
    }

    /// Whether it takes no node that `agreed` did not.
    pub fn is_within(&self, agreed: &Self) -> bool {
        let agreed: BTreeSet<&String> = agreed.due().map(|target| &target.name).collect();
        self.due().all(|target| agreed.contains(&target.name))
    }

    pub fn tasks(&self) -> impl Iterator<Item = &NodeTask> {
        self.phases.iter().filter_map(Phase::task)
    }

    pub fn urgent(&self) -> impl Iterator<Item = &NodeTask> {
        self.tasks().filter(|task| task.urgent)
    }

    /// Every machine that gets packages or images.
    pub fn staged(&self) -> impl Iterator<Item = &Target> {
        self.phases.iter().flat_map(|phase| if let Phase::Stage(targets) = phase { &targets[..] } else { &[] })
    }
}
