//! Pods, and the workloads and PodDisruptionBudgets over them, trimmed to what an upgrade needs.

use std::fmt;
use std::rc::Rc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::placement::Placement;
use super::requirements::{PodRequirements, PodTerm};
use super::selector::{Labels, Selector};

/// A pod's top controller, as people name it: `Deployment shop/web`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct WorkloadId(String);

impl WorkloadId {
    pub fn new(kind: &str, namespace: &str, name: &str) -> Self {
        Self(format!("{kind} {namespace}/{name}"))
    }

    pub fn kube_proxy() -> Self {
        Self::new("DaemonSet", "kube-system", "kube-proxy")
    }

    pub fn core_dns() -> Self {
        Self::new("Deployment", "kube-system", "coredns")
    }

    pub fn kind(&self) -> &str {
        self.0.split(' ').next().unwrap_or_default()
    }

    /// `namespace/name`.
    pub fn object(&self) -> &str {
        self.0.rsplit(' ').next().unwrap_or_default()
    }

    pub fn adds_nodes(&self) -> bool {
        self.0.contains("cluster-autoscaler") || self.0.contains("karpenter")
    }

    pub fn is_daemon_set(&self) -> bool {
        self.kind() == "DaemonSet"
    }

    /// Whether its pods are interchangeable replicas that it brings back elsewhere.
    pub fn is_replicated(&self) -> bool {
        !matches!(self.kind(), "DaemonSet" | "Job" | "Node")
    }
}

impl fmt::Display for WorkloadId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// On a control plane component during a soak. Its value is the version from before.
pub const SOAK_LABEL: &str = "kupgrade/soaking-from";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Workload {
    pub id: WorkloadId,
    /// From the spec. A status goes stale whenever no controller manager leads.
    pub replicas: usize,
    /// The image of the template's first container.
    pub image: String,
    /// Whether a changed template reaches running pods without anyone deleting them.
    pub rolls: bool,
    pub placement: Placement,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PodPhase {
    #[default]
    Pending,
    /// Pending, and the scheduler has found no node for it.
    Unschedulable,
    Running,
    Finished,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pod {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub created: Timestamp,
    pub node: Option<String>,
    pub labels: Rc<Labels>,
    pub workload: Option<WorkloadId>,
    pub mirror: bool,
    pub phase: PodPhase,
    pub ready: bool,
    /// From the last start of a container until it last became ready, if it is.
    pub seconds_to_ready: Option<u32>,
    pub terminating: bool,
    /// The PersistentVolumeClaims that it mounts.
    pub claims: Vec<String>,
    /// The names of its emptyDir volumes on disk.
    pub empty_dirs: Vec<String>,
    pub requirements: Rc<PodRequirements>,
    /// The name, the runtime's ID and the image of the first container.
    pub container: String,
    pub container_id: String,
    pub image: String,
}

impl Pod {
    /// `namespace/name`.
    pub fn object(&self) -> String {
        [&*self.namespace, &self.name].join("/")
    }

    pub fn serves(&self) -> bool {
        self.ready && !self.terminating
    }

    /// The Service kube-dns selects this label, whatever runs the pod.
    pub fn serves_dns(&self) -> bool {
        self.serves()
            && self.namespace == "kube-system"
            && self.labels.get("k8s-app").is_some_and(|app| app == "kube-dns")
    }

    pub fn daemon_set(&self) -> Option<&WorkloadId> {
        self.workload.as_ref().filter(|id| id.is_daemon_set())
    }

    /// kubectl's filters: a drain leaves mirror pods and the live pods of DaemonSets.
    pub fn is_drained(&self) -> bool {
        !self.mirror && (self.daemon_set().is_none() || self.phase == PodPhase::Finished)
    }

    /// Whether it has yet to be evicted, before its node may stop.
    pub fn is_to_evict(&self) -> bool {
        self.is_drained() && !self.terminating && self.phase != PodPhase::Finished
    }

    /// Whether an eviction would end it for good.
    pub fn is_unmanaged(&self) -> bool {
        self.is_to_evict() && self.workload.is_none()
    }
}

impl PodTerm {
    pub fn matches(&self, pod: &Pod) -> bool {
        (self.namespaces.is_empty() || self.namespaces.contains(&pod.namespace)) && self.selector.matches(&pod.labels)
    }
}

/// A PodDisruptionBudget.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Budget {
    pub namespace: String,
    pub name: String,
    /// An absent selector matches no pod.
    pub selector: Option<Selector>,
    pub min_available: Option<Amount>,
    pub max_unavailable: Option<Amount>,
    pub always_evicts_unready: bool,
    /// From its status, for when nothing better can be worked out.
    pub allowed_now: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Amount {
    Count(usize),
    Percent(usize),
}

impl Amount {
    /// Kubernetes rounds a budget's percentage up, whichever way it is put.
    pub fn of(self, total: usize) -> usize {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => (total * percent).div_ceil(100),
        }
    }
}

impl Budget {
    pub fn object(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    /// How many of a workload's pods may be away at once, when all is well.
    pub fn room(&self, replicas: usize) -> usize {
        match (self.max_unavailable, self.min_available) {
            (Some(most), _) => most.of(replicas),
            (None, least) => replicas.saturating_sub(least.map_or(replicas, |least| least.of(replicas))),
        }
    }

    pub fn covers(&self, pod: &Pod) -> bool {
        self.namespace == pod.namespace && self.selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
    }
}
