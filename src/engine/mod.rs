//! Runs a command. Its parts import down this list.

mod commands;
mod prelude;

mod session;

mod rollout;

mod steps;

mod assessment;

mod context;
mod in_flight;
mod interrupt;
mod slow;
mod stopwatch;
mod targets;
mod wait;

pub use self::assessment::gather_facts::cluster as gather_cluster_facts;
#[cfg(test)]
pub use self::assessment::stops::settle as settle_stops;
pub use self::assessment::summary::Assessment;
pub use self::commands::abort::abort;
pub use self::commands::apply::{Consent, apply};
pub use self::commands::check::{check, unchecked};
pub use self::commands::configure::{configure, configure_dry_run};
pub use self::commands::dry_run::dry_run;
pub use self::commands::rehearse::{rehearse, rehearse_dry_run};
pub use self::commands::renew::{renew, renew_dry_run};
pub use self::commands::restore::{restore, restore_dry_run};
pub use self::commands::rollback::{rollback, rollback_dry_run};
pub use self::commands::status::status;
pub use self::interrupt::unless_interrupted;
pub use self::rollout::stop_conditions::StopConditions;
pub use self::session::lease::Caller;
