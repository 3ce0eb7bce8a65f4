//! The phases of a node's upgrade, and the journal's record of one that it did not expect.

use serde::{Deserialize, Serialize};

use super::step::NodeStep;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum NodePhase {
    /// It is schedulable, or has pods that a drain would evict.
    InService,
    /// Its machine is part of the cluster, and its Node is gone.
    NodeDeleted,
    Drained,
    /// A drained control plane that has no member.
    OutOfEtcd,
    /// One of the run's jobs is changing the machine.
    Changing,
    /// Its machine is part of no cluster.
    Reset,
    /// The run's own join has gone through.
    Joined,
    /// It is healthy at the target, though the run has not taken it all the way there.
    Upgraded,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Correction {
    pub phase: NodePhase,
    /// Whether it is the node's replacement that is in that phase.
    pub is_replacement: bool,
    /// The steps that were done, and are to be taken again.
    pub redo: Vec<NodeStep>,
    /// The steps that there is no need for any more.
    pub skip: Vec<NodeStep>,
}
