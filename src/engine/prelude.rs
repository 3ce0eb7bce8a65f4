//! The names that nearly all of the engine needs.

pub use std::time::Duration;

pub use super::context::Context;
pub use super::wait::{Halt, Wait, not_yet, require};
pub use crate::log::Scope;
pub use crate::model::host::{Facts, JobName, JobState};
pub use crate::model::k8s::{ClusterConfig, ClusterState, NodeMetadata, Pod, WorkloadId};
pub use crate::model::output::{Cause, During, Ending, Error, Event, Outcome, Summary, words};
pub use crate::model::upgrade::{
    ClusterStep, Hop, Inventory, Moment, NodeOutcome, NodeProgress, NodeStep, Progress, Record, RunKind, SavedNode,
    Strategy,
};
pub use crate::plan::Plan;
pub use crate::planner::{ExecutionPlan, NodeTask, Target};
pub use crate::ports::{Fault, Job, View, World};
