//! The steps of a run, and their order for each way of upgrading a node.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::node::Role;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    Stage,
    Snapshot,
    Advance,
    Gate,
    Remember,
    Upgrade,
    Drain,
    Leave,
    Reset,
    Delete,
    Register,
    Install,
    Join,
    Restart,
    Ready,
    Addons,
    Verify,
    CleanUp,
}

impl Step {
    /// The step's name, and what it does in the operator's words.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Stage => ("stage", "download packages and images"),
            Self::Snapshot => ("snapshot", "back up etcd and the PKI"),
            Self::Advance => ("advance", "move kubeadm's cluster-wide state, restarting nothing"),
            Self::Gate => ("gate", "check the host and the cluster's health"),
            Self::Remember => ("remember", "record labels, taints and files"),
            Self::Upgrade => ("upgrade", "kubeadm upgrade node"),
            Self::Drain => ("drain", "cordon, and evict its pods"),
            Self::Leave => ("leave", "stop its API server and leave etcd"),
            Self::Reset => ("reset", "kubeadm reset"),
            Self::Delete => ("delete", "delete the Node"),
            Self::Register => ("register", "create the Node as it was"),
            Self::Install => ("install", "install the packages"),
            Self::Join => ("join", "kubeadm join"),
            Self::Restart => ("restart", "restart the kubelet"),
            Self::Ready => ("ready", "see it healthy, and uncordon"),
            Self::Addons => ("addons", "upgrade CoreDNS and kube-proxy"),
            Self::Verify => ("verify", "check what is running"),
            Self::CleanUp => ("clean-up", "remove tokens and staged files"),
        }
    }

    pub fn summary(self) -> &'static str {
        self.words().1
    }

    /// Whether the only way is forward once this step has begun.
    pub fn commits(self) -> bool {
        matches!(self, Self::Reset | Self::Install)
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.words().0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Way {
    Replace,
    InPlace,
}

impl Way {
    /// A node's turn. A control plane that goes in place has had its `upgrade` in an earlier
    /// turn, since every API server must move before any kubelet.
    pub fn steps(self, role: Role) -> &'static [Step] {
        use Step::*;
        match (self, role) {
            (Self::Replace, Role::ControlPlane) => {
                &[Gate, Remember, Drain, Leave, Reset, Delete, Register, Install, Join, Ready]
            }
            (Self::Replace, Role::Worker) => &[Gate, Remember, Drain, Reset, Delete, Register, Install, Join, Ready],
            (Self::InPlace, Role::ControlPlane) => &[Gate, Remember, Drain, Install, Restart, Ready],
            (Self::InPlace, Role::Worker) => &[Gate, Remember, Upgrade, Drain, Install, Restart, Ready],
        }
    }
}

impl fmt::Display for Way {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Replace => "replace",
            Self::InPlace => "in place",
        })
    }
}
