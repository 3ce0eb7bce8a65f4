//! Why a command has ended early. It stays a type until `Summary` turns it into words.

use std::fmt;

use super::cause::{Cause, During};
use crate::model::upgrade::node_progress::NodePlan;
use crate::model::upgrade::step::Step;

#[derive(Clone, Debug)]
pub struct Error {
    pub cause: Box<Cause>,
    /// The innermost comes first.
    during: Vec<During>,
    /// The end of a log, or the state that things are left in.
    pub details: Vec<String>,
    pub step: Option<Box<FailedStep>>,
    pub is_resumable: bool,
}

#[derive(Clone, Debug)]
pub struct FailedStep {
    pub node: Option<(String, NodePlan)>,
    pub step: Step,
}

impl From<Cause> for Error {
    fn from(cause: Cause) -> Self {
        let details = cause.to_string().lines().skip(1).map(str::to_owned).collect();
        Self { cause: Box::new(cause), during: Vec::new(), details, step: None, is_resumable: false }
    }
}

impl Error {
    pub fn detail(mut self, line: impl Into<String>) -> Self {
        self.details.push(line.into());
        self
    }

    pub fn during(mut self, during: During) -> Self {
        self.during.push(during);
        self
    }

    /// For a cause that says more than the one which it takes the place of.
    pub fn caused_by(self, cause: Cause) -> Self {
        Self { cause: Box::new(cause), ..self }
    }

    pub fn hint(&self) -> Option<String> {
        let fix = self.during.iter().rev().find_map(During::hint).or_else(|| self.cause.hint());
        let resume = self.is_resumable.then(|| "Run the same command to resume.".to_owned());
        fix.into_iter().chain(resume).reduce(|fix, resume| format!("{fix} {resume}"))
    }
}

impl fmt::Display for Error {
    /// One line, without the details.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.during.iter().rev().try_for_each(|during| during.fmt(f))?;
        f.write_str(self.cause.to_string().lines().next().unwrap_or_default())
    }
}
