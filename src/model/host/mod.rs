//! What is on a machine: its facts, certificates, jobs and settings.

pub mod address;
pub mod backup;
pub mod certificate;
pub mod drift;
pub mod facts;
pub mod image_pod;
pub mod job;
pub mod preserved;
pub mod rehearsal;
pub mod renewal;
pub mod restart;
pub mod soak;

pub use self::address::Address;
pub use self::facts::{
    APPLIED, ControlPlane, DeprecatedApi, Documents, Facts, Flag, Generated, ImageSearch, Installation, KUBELET_CONFIG,
    MachineId, Manifests, Memory, NoAccess, Offers, PodNetwork, Supply,
};
pub use self::job::{JobName, JobState};
pub use self::preserved::Preserved;
pub use self::restart::Restart;
