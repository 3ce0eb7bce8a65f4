//! The steps of a run, and their order for each way of upgrading a node.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::hook::Moment;

macro_rules! steps {
    ($($variant:ident $name:literal $summary:literal $(hook $moment:ident)?,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Step {
            $(#[serde(rename = $name)] $variant),*
        }

        impl Step {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            /// What it does, in the operator's words.
            pub fn summary(self) -> &'static str {
                match self { $(Self::$variant => $summary),* }
            }

            /// The hook that the step exists for. With no such hook, a turn leaves the step out.
            pub fn hook(self) -> Option<Moment> {
                match self { $(Self::$variant => None$(.or(Some(Moment::$moment)))?),* }
            }
        }
    };
}

steps! {
    Before "before" "run the before hook" hook Before,
    Stage "stage" "download packages and images",
    Snapshot "snapshot" "back up etcd, the PKI and the control planes' files",
    Advance "advance" "move kubeadm's cluster-wide state, restarting nothing",
    Gate "gate" "check that it is safe to go on",
    Remember "remember" "record labels, taints, settings and files",
    Provision "provision" "get the new machine",
    Upgrade "upgrade" "kubeadm upgrade node",
    BeforeDrain "before-drain" "run the beforeDrain hook" hook BeforeDrain,
    Drain "drain" "cordon, and evict its pods",
    Detach "detach" "run the detach hook" hook Detach,
    Leave "leave" "stop its API server and leave etcd",
    Reset "reset" "kubeadm reset",
    Delete "delete" "delete the Node",
    Register "register" "create the Node as it was",
    Maintain "maintain" "run the maintain hook" hook Maintain,
    Install "install" "install the packages",
    Join "join" "kubeadm join",
    Restart "restart" "restart the kubelet, with new certificates",
    Reboot "reboot" "reboot the machine",
    Ready "ready" "see it healthy, and uncordon",
    Attach "attach" "run the attach hook" hook Attach,
    Destroy "destroy" "give up the old machine",
    AfterNode "after-node" "run the afterNode hook" hook AfterNode,
    Addons "addons" "upgrade CoreDNS and kube-proxy",
    Verify "verify" "check what is running, and compare its settings",
    After "after" "run the after hook" hook After,
    CleanUp "clean-up" "remove tokens and staged files",
}

impl Step {
    /// Whether the step is about the new machine, where a node has a successor.
    pub fn is_successors(self) -> bool {
        matches!(self, Self::Install | Self::Join | Self::Ready)
    }

    /// Whether it may stop a node's pods, and cannot be undone.
    pub fn needs_drain(self) -> bool {
        matches!(
            self,
            Self::Leave | Self::Reset | Self::Delete | Self::Maintain | Self::Install | Self::Restart | Self::Reboot
        )
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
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
