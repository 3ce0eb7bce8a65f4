//! Kubernetes' own objects, trimmed to what an upgrade needs.

pub mod announcement;
pub mod budget;
pub mod cluster;
pub mod config;
pub mod image;
pub mod lease;
pub mod local_volumes;
pub mod no_execute;
pub mod node;
pub mod node_deletion;
pub mod pending_taint;
pub mod placement;
pub mod pod;
pub mod pods;
pub mod quorum;
pub mod request;
pub mod requirements;
pub mod selector;
pub mod serving_request;

pub use self::announcement::{Announcement, Reason};
pub use self::budget::{Baseline, Ledger, Verdict};
pub use self::cluster::{API_SERVER, COMPONENTS, CONTROLLER_MANAGER, ClusterState, ETCD, SCHEDULER};
pub use self::config::ClusterConfig;
pub use self::lease::{Holder, LEASE_DURATION, LeaseRecord};
pub use self::node::{CONTROL_PLANE_LABEL, Node, NodeMetadata, Role, Taint};
pub use self::node_deletion::{Loss, NodeDeletion};
pub use self::placement::{NAME_FIELD, Placement, Toleration};
pub use self::pod::{Amount, Budget, Pod, PodPhase, Workload, WorkloadId};
pub use self::quorum::{Member, Members};
pub use self::request::{Reply, Request};
pub use self::requirements::{PodRequirements, PodTerm, Resources};
pub use self::selector::{Labels, Requirement, Selector, Test};
pub use self::serving_request::SIGNER;
