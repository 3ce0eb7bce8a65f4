//! Where a run stands, as `status` shows it.

use jiff::Timestamp;
use serde::Serialize;

use crate::model::k8s::node::Role;
use crate::model::upgrade::record::Hop;
use crate::model::upgrade::step::Step;
use crate::model::upgrade::version::Version;

#[derive(Clone, Debug, Serialize)]
pub struct Status {
    pub state: RunState,
    /// The unfinished run, or else the last.
    #[serde(flatten)]
    pub hop: Option<Hop>,
    /// Whoever is renewing the Lease.
    pub holder: Option<String>,
    #[serde(rename = "soakingSince", skip_serializing_if = "Option::is_none")]
    pub soaking_since: Option<Timestamp>,
    /// The cluster's own step, if one has begun and not ended, and why it failed.
    pub step: Option<Step>,
    pub error: Option<String>,
    pub nodes: Vec<NodeStatus>,
    /// In the plan or not. Absent where the API does not answer.
    #[serde(skip)]
    pub not_ready: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum RunState {
    Running,
    Soaking,
    Unfinished,
    Finished,
    Aborted,
    /// Nothing is known of any run.
    None,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeStatus {
    pub node: String,
    pub role: Role,
    pub state: NodeState,
    pub step: Option<Step>,
    pub error: Option<String>,
    /// Absent where there is no such Node, or the API does not answer.
    pub ready: Option<bool>,
    pub cordoned: Option<bool>,
    pub kubelet: Option<Version>,
    pub api_server: Option<Version>,
    /// The version that the API server ran before its soak.
    #[serde(rename = "soakingFrom", skip_serializing_if = "Option::is_none")]
    pub soaking_from: Option<Version>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum NodeState {
    Done,
    #[serde(rename = "half-done")]
    Unfinished,
    Pending,
    Unknown,
}
