//! A file a step. Its `run` looks before it acts, so that it can be taken twice. Its `commands` lists
//! what it will run, for a dry run; the scripts mark the same commands in the log.

pub mod cluster;
pub mod node;
pub mod prelude;
pub mod preview;
pub mod runner;
pub mod shared;
