//! Start-up, the Lease, the journal, and recovery with the API down.

pub mod holder;
pub mod last_hooks;
pub mod lease;
pub mod offline_recovery;
pub mod startup;
