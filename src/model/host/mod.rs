//! What is on a machine: its facts, certificates, jobs and settings.

pub mod address;
pub mod certificate;
pub mod drift;
pub mod facts;
pub mod job;
pub mod preserved;
pub mod restart;

pub use self::address::Address;
pub use self::facts::{
    ControlPlane, DeprecatedApi, Facts, Flag, Generated, ImageSearch, Installation, KUBELET_CONFIG, MachineId,
    Manifests, NoAccess, Offers, PodNetwork, Supply,
};
pub use self::job::{JobName, JobState};
pub use self::preserved::Preserved;
pub use self::restart::Restart;
