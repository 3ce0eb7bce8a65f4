//! What is left to do, and in which order: a pure function of the plan, the cluster and the journal.

pub mod arguments;
pub mod canary;
mod concurrency;
pub mod configure;
mod execution_plan;
pub mod maintenance;
mod order;
pub mod renew;
pub mod restore;
pub mod soak;
mod target;
mod view;

pub use self::concurrency::Concurrency;
pub use self::execution_plan::{ExecutionPlan, NodeTask, Phase};
pub use self::order::ungated;
pub use self::target::{Login, Standing, Target, control_plane_logins, left_behind, targets};
