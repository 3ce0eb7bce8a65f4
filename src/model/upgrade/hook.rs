//! The operator's own commands, and when each runs.

use std::fmt;
use std::time::Duration;

use serde::Deserialize;

use crate::model::output::secrets::redact;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Moment {
    Before,
    After,
    Gate,
    BeforeDrain,
    AfterNode,
    Detach,
    Attach,
    Maintain,
    Provision,
    Destroy,
    OnFailure,
    OnFinish,
}

impl Moment {
    /// Whether a hook that fails is asked again until it passes.
    pub fn repeats(self) -> bool {
        matches!(self, Self::Gate | Self::AfterNode)
    }

    /// Whether it undoes another, so that a pool's hook runs before the plan's.
    pub fn closes(self) -> bool {
        matches!(self, Self::After | Self::AfterNode | Self::Attach | Self::Destroy | Self::OnFailure | Self::OnFinish)
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = format!("{self:?}");
        write!(f, "{}{}", name[..1].to_lowercase(), &name[1..])
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hook {
    pub moment: Moment,
    pub command: String,
    /// Whether it runs as root on the node, and not here.
    pub remote: bool,
    pub timeout: Duration,
    /// The pool whose hook it is.
    pub pool: Option<String>,
}

impl Hook {
    /// As the log and a dry run show it.
    pub fn command_line(&self) -> String {
        let command = self.command.lines().map(redact).collect::<Vec<_>>().join("\n");
        format!("sh -c {}", shell_words::quote(&command))
    }
}

/// How a node's upgrade has ended, as its closing hooks are told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeOutcome {
    Upgraded,
    Failed,
    Interrupted,
    Aborted,
    /// It has left the cluster, with no replacement.
    Removed,
    RolledBack,
    Configured,
    Renewed,
}

impl fmt::Display for NodeOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::RolledBack => f.write_str("rolled-back"),
            _ => f.write_str(&format!("{self:?}").to_lowercase()),
        }
    }
}
