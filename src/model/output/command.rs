//! The commands that a step runs, as a dry run and a report show them.

use serde::{Deserialize, Serialize};

use crate::model::upgrade::step::Step;

/// The `host` of a write to the Kubernetes API, and of a hook that runs beside kupgrade.
pub const API: &str = "(API)";
pub const LOCAL: &str = "(local)";

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Command {
    pub node: Option<String>,
    pub step: Step,
    pub host: String,
    /// `…` stands for what only the machine knows, or what changes nothing about the command.
    pub command: String,
    /// Whether it depends on what the step finds.
    pub if_needed: bool,
}

/// One `apply` or `abort`, for the report.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Invocation {
    /// The API's URL.
    pub server: String,
    pub operator: String,
    pub command: String,
    pub allowed: Vec<String>,
    /// What its steps run on the machines, each once.
    pub commands: Vec<(Step, String)>,
}
