//! Which node goes next, and what happens when a step fails or the operator interrupts.

mod abort;
mod admission;
mod apply;
mod backup;
mod chronicle;
mod hooks;
mod inspect;
mod kept;
mod last_hooks;
mod lease;
mod observe;
mod pace;
mod reconcile;
mod rescue;
mod run;
mod slow;
mod staging;
mod status;
mod steering;
mod steps;
mod survey;
mod tenure;
mod traffic;
mod travel;
mod visit;
mod wait;
mod window;

pub use self::abort::abort;
pub use self::admission::{Caller, unless_interrupted};
pub use self::apply::{Consent, apply, preview};
pub use self::lease::locked;
pub use self::observe::cluster as observe_cluster;
pub use self::pace::Pace;
pub use self::status::status;
pub use self::survey::Survey;
