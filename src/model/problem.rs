//! An error as the operator reads it: what happened, the state of things, and what to do.

use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    pub message: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

impl Problem {
    /// The first line of `text` is the message; any others, such as a log's end, are details.
    pub fn new(text: impl AsRef<str>) -> Self {
        let mut lines = text.as_ref().lines().map(str::to_owned);
        Self { message: lines.next().unwrap_or_default(), details: lines.collect(), hint: None }
    }

    pub fn detail(mut self, line: impl Into<String>) -> Self {
        self.details.push(line.into());
        self
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// Puts what was being attempted in front of the message.
    pub fn during(mut self, attempt: &str) -> Self {
        self.message = format!("{attempt}: {}", self.message);
        self
    }
}
