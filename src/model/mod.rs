//! The words that the rest of the program shares. Nothing here does any I/O.

pub mod address;
pub mod budget;
pub mod certificate;
pub mod claim;
pub mod cluster;
pub mod config;
pub mod demand;
pub mod event;
pub mod finding;
pub mod hook;
pub mod host;
pub mod inventory;
pub mod memory;
pub mod node;
pub mod placement;
pub mod pod;
pub mod problem;
pub mod progress;
pub mod quorum;
pub mod selector;
pub mod status;
pub mod step;
pub mod turn;
pub mod version;
pub mod words;
