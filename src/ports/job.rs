//! The jobs that a machine can be given, each with what it needs to know.

use crate::model::host::backup::EtcdRestore;
use crate::model::host::drift::addons::{Addon, Upgrade};
use crate::model::host::drift::node::Overrides;
use crate::model::host::soak::Retag;
use crate::model::host::{ControlPlane, Documents, Facts, Flag, JobName, Manifests, Restart};
use crate::model::k8s::{ClusterConfig, Role};
use crate::model::upgrade::{SavedNode, SnapshotInfo};

/// A long command that outlives the connection, and kupgrade itself.
#[derive(Clone, Copy)]
pub enum Job<'a> {
    Stage {
        role: Role,
        cri_socket: Option<&'a str>,
        config: &'a ClusterConfig,
        only_kubeadm: bool,
    },
    Snapshot {
        config: &'a ClusterConfig,
        info: Option<&'a SnapshotInfo>,
    },
    /// Restarts all of a control plane but etcd. A soak that does not come up is undone, and fails.
    Retag {
        on: Host<'a>,
        retag: Retag,
    },
    /// Gives etcd the first of those images that is to be had. Like `Upgrade`, it puts the old one back if it must.
    Etcd {
        cri_socket: Option<&'a str>,
        images: &'a [String],
    },
    Advance {
        on: Host<'a>,
        /// The ConfigMap's own settings, which know nothing of the addons that the run leaves alone.
        stored: &'a ClusterConfig,
        overrides: &'a Overrides,
    },
    /// On a control plane that does not come up, it puts the old one back, and fails.
    Upgrade {
        on: Host<'a>,
        overrides: &'a Overrides,
        /// In place of kubeadm's, if it can be pulled.
        etcd_image: Option<&'a str>,
    },
    Addons {
        on: Host<'a>,
        upgrades: &'a [(Addon, Upgrade)],
    },
    Reset(Reset<'a>),
    /// A further reset, after a join that has failed or that a person has made.
    Clear(Reset<'a>),
    Install {
        config: &'a ClusterConfig,
        only_kubeadm: bool,
        /// Only then is the runtime restarted for a new sandbox image.
        is_drained: bool,
    },
    Restart(&'a Restart),
    Join(&'a Join<'a>),
    /// Checks and unpacks what has been uploaded for a restore, and pulls the images that its manifests name.
    Prepare {
        on: Host<'a>,
        /// For a backup that has none.
        manifests: Option<&'a Manifests>,
        /// An image to pull as well.
        tools: Option<&'a str>,
    },
    /// Ends the jobs of other runs, and stops etcd and the other three components.
    Stop,
    /// Puts those files back, restarts the kubelet, and gives etcd the snapshot's data.
    Restore(Option<&'a EtcdRestore>),
    /// Starts the control plane from the prepared manifests.
    Start,
    /// Replaces a node's files, and restarts what reads them. If that does not come up, it puts the old ones back,
    /// and fails. With none, it puts back those of its last attempt, unless it has already.
    Configure {
        node: &'a str,
        new: Option<Configuration<'a>>,
    },
    /// It restarts nothing.
    Renew {
        on: Host<'a>,
        certificates: &'a [String],
    },
    /// Restarts the kubelet, with new certificates.
    Credentials {
        client: Option<&'a Credential>,
        renews_serving: bool,
    },
    /// Restarts a control plane from the manifests that it has.
    Reload {
        is_down: bool,
    },
}

impl Job<'_> {
    pub fn name(&self) -> JobName {
        match self {
            Self::Stage { .. } => JobName::Stage,
            Self::Snapshot { .. } => JobName::Snapshot,
            Self::Advance { .. } => JobName::Advance,
            Self::Upgrade { .. } => JobName::Upgrade,
            Self::Etcd { .. } => JobName::Etcd,
            Self::Addons { .. } => JobName::Addons,
            Self::Reset(_) => JobName::Reset,
            Self::Clear(_) => JobName::Clear,
            Self::Restart(_) => JobName::Restart,
            Self::Install { .. } => JobName::Install,
            Self::Join(_) => JobName::Join,
            Self::Retag { .. } => JobName::Retag,
            Self::Prepare { .. } => JobName::Prepare,
            Self::Stop => JobName::Stop,
            Self::Restore(_) => JobName::Restore,
            Self::Start => JobName::Start,
            Self::Configure { .. } => JobName::Configure,
            Self::Renew { .. } => JobName::Renew,
            Self::Credentials { .. } => JobName::Credentials,
            Self::Reload { .. } => JobName::Reload,
        }
    }
}

/// The node on which kubeadm runs, for the configuration that it is given.
#[derive(Clone, Copy)]
pub struct Host<'a> {
    pub node: &'a str,
    pub facts: &'a Facts,
    pub config: &'a ClusterConfig,
}

#[derive(Clone, Copy)]
pub struct Configuration<'a> {
    pub on: Host<'a>,
    /// The parts that change.
    pub documents: &'a Documents,
    pub restarts: &'a [&'static str],
    /// The node's record from then on.
    pub applied: &'a Documents,
    pub is_drained: bool,
}

#[derive(Clone, Copy)]
pub struct Reset<'a> {
    pub cri_socket: Option<&'a str>,
    pub etcd_directories: &'a [String],
    pub config: &'a ClusterConfig,
}

impl<'a> Reset<'a> {
    pub fn of(saved: &'a SavedNode, config: &'a ClusterConfig) -> Self {
        Self { cri_socket: saved.cri_socket.as_deref(), etcd_directories: &saved.etcd_directories, config }
    }
}

/// A bootstrap token. It has no `Debug` and no `Display`, so that it stays out of every log.
pub struct Token(pub String);

/// A kubeconfig, or a certificate with its key. It stays out of every log in the same way.
pub struct Credential(pub String);

pub struct Join<'a> {
    pub node: &'a str,
    pub token: Token,
    pub cri_socket: Option<&'a str>,
    pub kubelet_flags: &'a [Flag],
    pub control_plane: Option<&'a ControlPlane>,
    /// Pod CIDRs that the machine had, and that its new Node has not.
    pub stale_cidrs: &'a [String],
    /// Where it finds the API until it has joined.
    pub server: &'a str,
    pub overrides: &'a Overrides,
    pub config: &'a ClusterConfig,
}
