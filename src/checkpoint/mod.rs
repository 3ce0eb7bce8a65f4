//! The journal: its format, its file, and the copy of it in the cluster.

mod copy;
mod file;
mod format;
mod journal;
mod loaded;
#[cfg(test)]
mod tests;

pub use self::copy::ClusterCopy;
pub use self::file::{CheckpointFile, read};
pub use self::journal::Journal;
pub use self::loaded::Checkpoint;
