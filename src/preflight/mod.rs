//! Findings: a pure function of the plan and what was observed. One file a subject.

mod case;
pub mod changes;
mod checks;
pub mod chores;
pub mod configure;
pub mod drain_simulation;
mod drift;
mod endpoint;
mod etcd;
pub mod expiry;
mod fitness;
pub mod forecast;
pub mod health;
pub mod hosts;
mod kept_edits;
mod merges;
mod node_deletion;
pub mod nodes;
mod pods;
pub mod preview;
pub mod rehearsal;
mod removed;
pub mod renew;
pub mod restore;
pub mod rollback;
mod soak;
mod trial;
pub mod versions;

pub use self::case::Case;
pub use self::checks::weigh;
