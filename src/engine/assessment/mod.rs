//! Looks at the cluster and its machines. Nothing here can write.

pub mod gather_facts;
pub mod generate;
pub mod inspect;
pub mod maintenance;
pub mod past_runs;
pub mod restore;
pub mod stops;
pub mod summary;
pub mod survey;
