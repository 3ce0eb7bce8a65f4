//! The steps of a run, and their order for each way of upgrading a node.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::hook::Moment;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    Before,
    Stage,
    Snapshot,
    Advance,
    Gate,
    Remember,
    Provision,
    Upgrade,
    BeforeDrain,
    Drain,
    Detach,
    Leave,
    Reset,
    Delete,
    Register,
    Maintain,
    Install,
    Join,
    Restart,
    Reboot,
    Ready,
    Attach,
    Destroy,
    AfterNode,
    Addons,
    Verify,
    After,
    CleanUp,
}

impl Step {
    /// The step's name, and what it does in the operator's words.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Before => ("before", "run the before hook"),
            Self::Provision => ("provision", "get the new machine"),
            Self::BeforeDrain => ("before-drain", "run the beforeDrain hook"),
            Self::Detach => ("detach", "run the detach hook"),
            Self::Maintain => ("maintain", "run the maintain hook"),
            Self::Reboot => ("reboot", "reboot the machine"),
            Self::Attach => ("attach", "run the attach hook"),
            Self::Destroy => ("destroy", "give up the old machine"),
            Self::AfterNode => ("after-node", "run the afterNode hook"),
            Self::After => ("after", "run the after hook"),
            Self::Stage => ("stage", "download packages and images"),
            Self::Snapshot => ("snapshot", "back up etcd and the PKI"),
            Self::Advance => ("advance", "move kubeadm's cluster-wide state, restarting nothing"),
            Self::Gate => ("gate", "check that it is safe to go on"),
            Self::Remember => ("remember", "record labels, taints and files"),
            Self::Upgrade => ("upgrade", "kubeadm upgrade node"),
            Self::Drain => ("drain", "cordon, and evict its pods"),
            Self::Leave => ("leave", "stop its API server and leave etcd"),
            Self::Reset => ("reset", "kubeadm reset"),
            Self::Delete => ("delete", "delete the Node"),
            Self::Register => ("register", "create the Node as it was"),
            Self::Install => ("install", "install the packages"),
            Self::Join => ("join", "kubeadm join"),
            Self::Restart => ("restart", "restart the kubelet, with new certificates"),
            Self::Ready => ("ready", "see it healthy, and uncordon"),
            Self::Addons => ("addons", "upgrade CoreDNS and kube-proxy"),
            Self::Verify => ("verify", "check what is running"),
            Self::CleanUp => ("clean-up", "remove tokens and staged files"),
        }
    }

    pub fn summary(self) -> &'static str {
        self.words().1
    }

    /// The hook that the step exists for. With no such hook, a turn leaves the step out.
    pub fn hook(self) -> Option<Moment> {
        Some(match self {
            Self::Before => Moment::Before,
            Self::BeforeDrain => Moment::BeforeDrain,
            Self::Detach => Moment::Detach,
            Self::Maintain => Moment::Maintain,
            Self::Attach => Moment::Attach,
            Self::AfterNode => Moment::AfterNode,
            Self::After => Moment::After,
            _ => return None,
        })
    }

    /// Whether the step is about the new machine, where a node has a successor.
    pub fn is_successors(self) -> bool {
        matches!(self, Self::Install | Self::Join | Self::Ready)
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
    /// Replace, with another machine.
    Successor,
}

/// What takes a dead node out of the cluster. Neither kubeadm nor etcd goes on while it is there.
pub const BURIAL: &[Step] = &[Step::Remember, Step::Detach, Step::Leave, Step::Delete];

impl Way {
    /// Every step that a node's turn may have, in order.
    #[rustfmt::skip]
    pub fn steps(self, dead: bool) -> Vec<Step> {
        use Step::*;
        match self {
            Self::Successor if dead => [BURIAL, &[Provision, Install, Join, Ready, Attach, Destroy, AfterNode]].concat(),
            _ if dead => [BURIAL, &[Destroy, AfterNode]].concat(),
            Self::Replace => vec![
                Gate, Remember, BeforeDrain, Drain, Detach, Leave, Reset, Delete, Register,
                Maintain, Reboot, Install, Join, Ready, Attach, AfterNode,
            ],
            Self::InPlace => vec![
                Gate, Remember, Upgrade, BeforeDrain, Drain, Detach,
                Maintain, Install, Restart, Reboot, Ready, Attach, AfterNode,
            ],
            Self::Successor => vec![
                Gate, Remember, Provision, Install, Join, Ready, Attach,
                BeforeDrain, Drain, Detach, Leave, Reset, Delete, Destroy, AfterNode,
            ],
        }
    }
}
