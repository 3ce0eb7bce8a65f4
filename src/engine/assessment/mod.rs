//! Looks at the cluster and its machines. Nothing here can write.

pub mod gather_facts;
pub mod generate;
pub mod inspect;
pub mod stops;
pub mod summary;
