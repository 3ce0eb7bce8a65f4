//! Start-up, the Lease, the journal, and recovery with the API down.

pub mod holder;
pub mod last_hooks;
pub mod lease;
pub mod locks;
pub mod offline_recovery;
pub mod offline_renewal;
pub mod offline_rollback;
pub mod startup;
