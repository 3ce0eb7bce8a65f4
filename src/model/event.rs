//! What a run tells whoever watches it. With `-o json`, these are the lines of the output.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;

use super::address::Address;
use super::command::Command;
use super::drift::edit::Kept;
use super::finding::Finding;
use super::node::Role;
use super::pod::WorkloadId;
use super::problem::Problem;
use super::status::Status;
use super::step::{Step, Way};
use super::version::Version;
use super::words;

/// An event with no `node` is about the cluster as a whole.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Event {
    Finding(Finding),
    /// The hand edits that outlast the upgrade.
    Kept {
        edits: Vec<Kept>,
    },
    Route(Itinerary),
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
    /// How long a part of the survey took.
    Timing {
        phase: &'static str,
        seconds: f64,
    },
    /// What each step of a route will run.
    Commands {
        commands: Vec<Command>,
    },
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

/// The route as it is shown.
#[derive(Clone, Debug, Serialize)]
pub struct Itinerary {
    pub from: Version,
    pub to: Version,
    pub legs: Vec<Stop>,
    pub notes: Vec<String>,
    pub versions: Vec<Change>,
    pub outages: Vec<Outage>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Change {
    pub component: String,
    pub from: BTreeSet<Version>,
    /// Absent where no machine could be asked.
    pub to: Option<Version>,
}

/// A workload that has no ready pod for some of a node's turn.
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
pub enum Stop {
    Stage { nodes: Vec<String> },
    Cluster { step: Step },
    Node(NodeStop),
}

#[derive(Clone, Debug, Serialize)]
pub struct NodeStop {
    pub node: String,
    pub role: Role,
    pub strategy: Way,
    pub host: Address,
    pub pool: Option<String>,
    /// The successor's name, where it is known before `provision` runs.
    pub successor: Option<String>,
    pub dead: bool,
    pub steps: Vec<Step>,
    pub resumed: bool,
    /// How many nodes of its pool may have their turns together.
    #[serde(rename = "atOnce")]
    pub at_once: usize,
    pub moves: Vec<Move>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    pub outcome: Outcome,
    #[serde(flatten)]
    pub account: Problem,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Upgraded,
    NothingToDo,
    /// `abort` has ended a run.
    Aborted,
    /// A dry run, or `validate`, found nothing in the way.
    Clear,
    Failed,
    Invalid,
    Blocked,
    Stopped,
    Locked,
    Interrupted,
}

impl From<Problem> for Summary {
    fn from(problem: Problem) -> Self {
        Outcome::Failed.because(problem)
    }
}

impl fmt::Display for Outcome {
    /// As the JSON has it.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Outcome {
    pub fn is_success(self) -> bool {
        matches!(self, Self::Upgraded | Self::NothingToDo | Self::Aborted | Self::Clear)
    }

    /// SIGTERM has its own code for `Interrupted`.
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Upgraded | Self::NothingToDo | Self::Aborted | Self::Clear => 0,
            Self::Failed => 1,
            Self::Invalid => 2,
            Self::Blocked => 3,
            Self::Stopped => 4,
            Self::Locked => 5,
            Self::Interrupted => 130,
        }
    }

    pub fn because(self, account: Problem) -> Summary {
        Summary { outcome: self, account }
    }

    pub fn saying(self, message: impl AsRef<str>) -> Summary {
        self.because(Problem::new(message))
    }
}

impl Summary {
    /// `standing` says what state that leaves things in.
    pub fn blocked(blockers: usize, standing: &str) -> Self {
        Outcome::Blocked
            .because(Problem::new(format!("{} in the way", words::count(blockers, "blocker"))).detail(standing))
    }

    pub fn invalid(problem: Problem) -> Self {
        Outcome::Invalid.because(problem)
    }
}
