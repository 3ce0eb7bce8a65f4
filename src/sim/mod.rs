//! A cluster and its machines in memory. It proves the engine; only a real cluster proves the rest.
//!
//! Time is tokio's: real in the demo, and virtual in tests. Whatever is under way sits on a
//! timeline that belongs to the simulator, so jobs outlive the engine that started them.

mod api;
mod api_load;
mod app;
mod backups;
mod controllers;
mod edits;
mod faults;
mod hooks;
mod invariants;
mod jobs;
mod large;
mod locks;
mod machines;
mod maintenance;
mod rehearsals;
mod restore;
mod runner;
mod scheduler;
mod simulator;
mod spec;
mod state;
mod store;
mod swap;
#[cfg(test)]
pub mod tests;
mod volumes;
mod watches;

pub use self::simulator::Sim;
pub use self::spec::ClusterSpec;
