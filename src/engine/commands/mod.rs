//! A file a command. Each reads from top to bottom as its order of work.

pub mod abort;
pub mod apply;
pub mod check;
pub mod configure;
pub mod dry_run;
mod hop;
mod maintenance;
pub mod rehearse;
pub mod renew;
pub mod restore;
pub mod rollback;
pub mod status;
pub mod unfinished;
