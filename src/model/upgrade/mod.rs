//! Versions, steps, and how far a run has come.

pub mod etcd;
pub mod hook;
pub mod inspection;
pub mod inventory;
pub mod minors;
pub mod node_progress;
pub mod past_run;
pub mod phase;
pub mod progress;
pub mod record;
pub mod saved_node;
pub mod step;
pub mod stored_apis;
pub mod strategy;
pub mod version;
pub mod window;

pub use self::etcd::SafePatches;
pub use self::hook::{Hook, Moment, NodeOutcome};
pub use self::inspection::{Inspection, Membership};
pub use self::inventory::{Inventory, Machine, Trial, Volume, Webhook};
pub use self::minors::Trait;
pub use self::node_progress::{NewMachine, NodePlan, NodeProgress, Replacement};
pub use self::past_run::{KnownRun, PastRun, SnapshotInfo};
pub use self::phase::{Correction, NodePhase};
pub use self::progress::{End, Progress};
pub use self::record::{ClusterSettings, Hop, Noted, PastNode, Record, RunKind, Subject, Waited};
pub use self::saved_node::{CsiDrivers, HOLDING_TAINT, REVISION_ANNOTATION, SavedNode, UNINITIALIZED_TAINT};
pub use self::step::{ClusterStep, Deadline, NodeStep, Step, Undo};
pub use self::strategy::{DEAD_NODE_REMOVAL, Strategy};
pub use self::version::{Version, Wanted};
