//! Connections to the machines, detached jobs, and the tunnel to the API.

pub mod client;
pub mod connection;
pub mod jobs;
pub mod pool;
pub mod tunnel;
