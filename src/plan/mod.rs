//! The plan: from the bytes of its file to settings with every default filled in.

mod draft;
mod error;
mod file;
mod load;
mod reader;
mod resolve;
mod resolved;
mod schema;
#[cfg(test)]
mod tests;
mod tree;
mod values;

pub use self::draft::Draft;
pub use self::file::{AddressKind, Drain, Drift, HostKeys, Packages, Ssh, StrategyKey};
pub use self::load::MAX_BYTES;
pub use self::resolve::state_directory;
pub use self::resolved::{Maintenance, NodeEntry, Plan, PlannedNode, Rollback, Selection};
pub use self::schema::schema;
pub use self::values::{Mirror, NodeName, Reboot, Release, Soak};
