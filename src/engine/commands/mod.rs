//! A file a command. Each reads from top to bottom as its order of work.

pub mod abort;
pub mod apply;
pub mod dry_run;
pub mod status;
pub mod unfinished;
