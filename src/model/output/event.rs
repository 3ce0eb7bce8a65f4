//! What a run tells whoever watches it. With `-o json`, these are the lines of the output.

use std::collections::BTreeSet;

use serde::Serialize;

use super::checkup::Checkup;
use super::command::Command;
use super::finding::Finding;
use super::status::Status;
use super::summary::Summary;
use crate::model::host::address::Address;
use crate::model::host::drift::applied::SettingChange;
use crate::model::host::drift::edit::KeptEdit;
use crate::model::host::renewal::Dates;
use crate::model::k8s::node::Role;
use crate::model::k8s::pod::WorkloadId;
use crate::model::upgrade::record::RunKind;
use crate::model::upgrade::step::Step;
use crate::model::upgrade::strategy::Strategy;
use crate::model::upgrade::version::Version;

/// An event with no `node` is about the cluster as a whole.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Event {
    Finding(Finding),
    /// The hand edits that outlast the upgrade.
    #[serde(rename = "kept")]
    KeptEdit {
        edits: Vec<KeptEdit>,
    },
    /// What `configure` changes on each node.
    Diff {
        nodes: Vec<NodeDiff>,
    },
    /// What `renew` is to renew, or has.
    Certificates {
        certificates: Vec<Dates>,
    },
    #[serde(rename = "route")]
    ExecutionPlan(PlanView),
    Step {
        node: Option<String>,
        step: Step,
        state: StepState,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<String>,
    },
    /// With no reason, the wait is over and the step goes on. Only the bars need to know.
    Waiting {
        node: Option<String>,
        reason: Option<String>,
    },
    Notice {
        node: Option<String>,
        message: String,
    },
    /// Something else has removed a node that a selector had picked.
    Vanished {
        node: String,
    },
    /// A line that a hook has printed.
    Output {
        node: Option<String>,
        hook: String,
        line: String,
    },
    /// How long a part of the assessment took.
    Timing {
        phase: &'static str,
        seconds: f64,
    },
    /// What each step of an execution plan will run.
    Commands {
        commands: Vec<Command>,
    },
    Check(Box<Checkup>),
    Status(Status),
    Summary(Summary),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum StepState {
    Started,
    Finished,
    Failed,
}

#[derive(Clone, Debug, Serialize)]
pub struct NodeDiff {
    pub node: String,
    pub changes: Vec<SettingChange>,
}

/// The execution plan as it is shown.
#[derive(Clone, Debug, Serialize)]
pub struct PlanView {
    pub from: Version,
    pub to: Version,
    #[serde(rename = "legs")]
    pub phases: Vec<PhaseView>,
    #[serde(skip_serializing_if = "RunKind::is_upgrade")]
    pub kind: RunKind,
    /// The first of `phases` that `rollback` cannot undo, counted from 0.
    #[serde(rename = "wayBackEndsAt", skip_serializing_if = "Option::is_none")]
    pub way_back_ends_at: Option<usize>,
    pub notes: Vec<String>,
    pub versions: Vec<Change>,
    pub outages: Vec<Outage>,
    /// With `via: auto`: this stop and every later one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<PathView>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PathView {
    pub stops: Vec<StopView>,
    /// Against draining each of those nodes at every stop.
    pub drains_saved: usize,
}

#[derive(Clone, Debug, Serialize)]
pub struct StopView {
    pub version: Version,
    /// Each version that it moves to, in order.
    pub etcd: Vec<Version>,
    /// The control planes whose static pods move while their kubelets stay.
    pub undrained: Vec<String>,
    /// The nodes whose kubelets move.
    pub drained: Vec<String>,
    pub evictions: usize,
}

#[derive(Clone, Debug, Serialize)]
pub struct Change {
    pub component: String,
    pub from: BTreeSet<Version>,
    /// Absent where no machine could be asked.
    pub to: Option<Version>,
}

/// A workload that has no ready pod for some of a node's upgrade.
#[derive(Clone, Debug, Serialize)]
pub struct Outage {
    pub workload: WorkloadId,
    pub node: String,
    pub reason: String,
}

/// The pods of one workload that a drain evicts.
#[derive(Clone, Debug, Serialize)]
pub struct Move {
    pub workload: WorkloadId,
    pub pods: usize,
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum PhaseView {
    Stage { nodes: Vec<String> },
    Cluster { step: Step },
    Node(NodeTaskView),
}

#[derive(Clone, Debug, Serialize)]
pub struct NodeTaskView {
    pub node: String,
    pub role: Role,
    pub strategy: Strategy,
    pub host: Address,
    pub pool: Option<String>,
    /// The replacement's name, where it is known before `provision` runs.
    #[serde(rename = "successor")]
    pub replacement: Option<String>,
    pub dead: bool,
    pub steps: Vec<Step>,
    pub resumed: bool,
    /// How many nodes of its pool may be upgraded together.
    #[serde(rename = "atOnce")]
    pub at_once: usize,
    pub moves: Vec<Move>,
}
