//! A cluster and its machines in memory. It proves the engine; only a real cluster proves the rest.
//!
//! Time is tokio's: real in the demo, and virtual in tests. Whatever is under way sits on a
//! timeline that belongs to the simulator, so jobs outlive the engine that started them.

mod api;
mod api_load;
mod app;
mod controllers;
mod edits;
mod hooks;
mod jobs;
mod judge;
mod large;
mod machines;
mod outages;
mod runner;
mod scheduler;
mod simulator;
mod site;
mod store;
mod swap;
#[cfg(test)]
pub mod tests;
mod universe;
mod volumes;
mod watches;

pub use self::simulator::Sim;
pub use self::site::Site;
