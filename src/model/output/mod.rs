//! What kupgrade tells people and programs: events, findings and errors.

pub mod cause;
pub mod checkup;
pub mod command;
pub mod error;
pub mod event;
pub mod finding;
pub mod history;
pub mod outcome;
pub mod secrets;
pub mod status;
pub mod summary;
pub mod words;

pub use self::cause::{Cause, During, UNCHANGED};
pub use self::command::{API, Command, Invocation, LOCAL};
pub use self::error::{Error, FailedStep};
pub use self::event::{
    Change, Event, Move, NodeDiff, NodeTaskView, Outage, PathView, PhaseView, PlanView, StepState, StopView,
};
pub use self::finding::{Allowance, CLUSTER, Finding, Id, Severity, Weight};
pub use self::history::{History, Lane, Span, SpanEnd};
pub use self::outcome::Outcome;
pub use self::secrets::HIDDEN;
pub use self::status::{NodeState, NodeStatus, RunState, Status};
pub use self::summary::{Ending, Summary};
