//! One line of a run's log, and the node and step that it is about.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::upgrade::Step;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// What kupgrade itself has said.
    Message,
    /// The ID of the run that the file belongs to from here on.
    Run,
    /// With no status, it has only begun.
    Command,
    Output,
    /// A write to the Kubernetes API.
    Request,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub time: Timestamp,
    pub kind: Kind,
    #[serde(flatten)]
    pub scope: Scope,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    pub text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds: Option<f64>,
}

impl Entry {
    pub fn new(kind: Kind, text: impl Into<String>) -> Self {
        let (time, scope) = (Timestamp::now(), Scope::current());
        Self { time, kind, scope, host: None, text: text.into(), status: None, seconds: None }
    }

    pub fn is_about(&self, node: &str) -> bool {
        [&self.scope.node, &self.scope.machine, &self.host].into_iter().flatten().any(|name| name == node)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Scope {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<Step>,
    /// The node that a command runs on, where that is another: a replacement, or the control plane that acts for the cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
}

tokio::task_local! {
    static SCOPE: Scope;
}

impl Scope {
    pub fn current() -> Self {
        SCOPE.try_with(Clone::clone).unwrap_or_default()
    }

    pub fn on(machine: &str) -> Self {
        let scope = Self::current();
        Self { machine: Some(machine.to_owned()).filter(|machine| Some(machine) != scope.node.as_ref()), ..scope }
    }

    /// Whatever `work` logs is filed under this.
    pub fn over<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        SCOPE.scope(self, work)
    }
}
