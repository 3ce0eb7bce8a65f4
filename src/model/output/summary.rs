//! A command's last words: what happened, the state of things, and what to do.

use serde::Serialize;

use super::error::Error;
use super::outcome::Outcome;

pub type Ending = Result<Summary, Error>;

#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    pub outcome: Outcome,
    pub message: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

impl Summary {
    pub fn new(outcome: Outcome, message: impl Into<String>) -> Self {
        Self { outcome, message: message.into(), details: Vec::new(), hint: None }
    }

    /// The one place at which an error becomes words and an outcome.
    pub fn of(ending: Ending) -> Self {
        ending.unwrap_or_else(|error| Self {
            outcome: error.cause.outcome(),
            message: error.to_string(),
            hint: error.hint(),
            details: error.details,
        })
    }
}
