//! The order of a node's steps, for each way of upgrading it.

use serde::{Deserialize, Serialize};

use super::step::NodeStep;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Strategy {
    Replace,
    InPlace,
    /// Replace, with another machine.
    #[serde(rename = "successor")]
    NewMachine,
}

/// What takes a dead node out of the cluster. Neither kubeadm nor etcd goes on while it is there.
pub const DEAD_NODE_REMOVAL: &[NodeStep] = &[NodeStep::Remember, NodeStep::Detach, NodeStep::Leave, NodeStep::Delete];
/// A node may take these while it is in service. They restart its components.
pub const IN_SERVICE: [NodeStep; 7] = [
    NodeStep::Emulate,
    NodeStep::RollBack,
    NodeStep::Etcd,
    NodeStep::Upgrade,
    NodeStep::Reload,
    NodeStep::Configure,
    NodeStep::RestartProxy,
];
/// The steps that act on the new machine, where a node has one.
const ON_REPLACEMENT: &[NodeStep] = &[NodeStep::Install, NodeStep::Join, NodeStep::Ready];

impl Strategy {
    /// Every step that a node's upgrade may have, in order.
    #[rustfmt::skip]
    pub fn steps(self, dead: bool) -> Vec<NodeStep> {
        use NodeStep::*;
        match self {
            Self::NewMachine if dead => [DEAD_NODE_REMOVAL, &[Provision], ON_REPLACEMENT, &[Attach, Destroy, AfterNode]].concat(),
            _ if dead => [DEAD_NODE_REMOVAL, &[Destroy, AfterNode]].concat(),
            Self::Replace => vec![
                Gate, Remember, BeforeDrain, Drain, Detach, Leave, Reset, Delete, Register,
                Maintain, Reboot, Install, Join, Ready, Attach, AfterNode,
            ],
            Self::InPlace => vec![
                Gate, Remember, Upgrade, BeforeDrain, Drain, Detach,
                Maintain, Install, Restart, Reboot, Ready, Attach, AfterNode,
            ],
            Self::NewMachine => [
                &[Gate, Remember, Provision], ON_REPLACEMENT,
                &[Attach, BeforeDrain, Drain, Detach, Leave, Reset, Delete, Destroy, AfterNode],
            ].concat(),
        }
    }
}

impl NodeStep {
    pub fn is_for_replacement(self) -> bool {
        ON_REPLACEMENT.contains(&self)
    }

    /// Whether it is one of those that get a new machine and put it in service.
    pub fn adds_replacement(self) -> bool {
        self.is_for_replacement() || matches!(self, Self::Provision | Self::Attach)
    }
}
