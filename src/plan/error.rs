//! What is wrong with a plan, and where.

use std::fmt;
use std::path::Path;

use serde::de;

use crate::model::output::{Cause, Error, words};

/// Both count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct PlanError {
    pub position: Option<Position>,
    pub cause: String,
    pub hint: Option<String>,
}

impl PlanError {
    pub fn new(cause: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { position: None, cause: cause.into(), hint: Some(hint.into()) }
    }

    /// Places the error, unless something more exact already has.
    pub fn at(mut self, position: Position) -> Self {
        self.position.get_or_insert(position);
        self
    }

    /// What pasting from a web page leaves is the likelier cause of any error, and cannot be seen.
    pub fn or_pasted(self, source: &str) -> Self {
        let damage = |(index, line): (usize, &str)| {
            let at = |column: usize| Position { line: index + 1, column: column + 1 };
            if line.starts_with("```") {
                return Some(Self::new("this line is a Markdown fence", "remove it, and the other one").at(at(0)));
            }
            let near = self.position.is_some_and(|position| position.line.abs_diff(index + 1) <= 1);
            let column =
                line.split('#').next()?.chars().position(|c| c.is_whitespace() && !c.is_ascii()).filter(|_| near)?;
            Some(
                Self::new(
                    "this is a no-break space, or another that YAML does not count as one",
                    "type a plain space in its place",
                )
                .at(at(column)),
            )
        };
        source.lines().enumerate().find_map(damage).unwrap_or(self)
    }

    /// The error with the file's name and the offending line.
    pub fn explain(self, path: &Path, source: &str) -> Error {
        let place = self.position.map(|at| format!(":{}:{}", at.line, at.column)).unwrap_or_default();
        let details = self.position.and_then(|at| excerpt(source, at)).unwrap_or_default();
        let cause =
            Cause::InvalidPlan { place: format!("{}{place}", path.display()), reason: self.cause, fix: self.hint };
        details.into_iter().fold(cause.into(), Error::detail)
    }

    fn unknown(what: &str, word: &str, known: &[&str]) -> Self {
        let hint = match words::closest(word, known.iter().copied()) {
            Some(near) => format!("did you mean `{near}`?"),
            None => format!("use one of: {}", known.join(", ")),
        };
        Self::new(format!("unknown {what} `{word}`"), hint)
    }
}

fn excerpt(source: &str, at: Position) -> Option<Vec<String>> {
    const WIDTH: usize = 100;
    let line = source.lines().nth(at.line.checked_sub(1)?)?;
    let skipped = at.column.saturating_sub(WIDTH * 3 / 4);
    let shown: String = line.chars().skip(skipped).take(WIDTH).map(|c| if c == '\t' { '→' } else { c }).collect();
    let number = at.line.to_string();
    Some(vec![
        format!("{number} | {shown}"),
        format!("{} | {:>2$}", " ".repeat(number.len()), "^", at.column - skipped),
    ])
}

impl de::Error for PlanError {
    /// The types in a plan word their errors as `cause; fix`.
    fn custom<T: fmt::Display>(message: T) -> Self {
        let message = message.to_string();
        match message.rsplit_once("; ") {
            Some((cause, hint)) => Self::new(cause, hint),
            None => Self { position: None, cause: message, hint: None },
        }
    }

    fn invalid_type(found: de::Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        let found = match found {
            de::Unexpected::Seq => "a list".to_owned(),
            de::Unexpected::Map => "a set of keys".to_owned(),
            de::Unexpected::Unit => "nothing".to_owned(),
            other => other.to_string(),
        };
        Self::new(format!("found {found} here"), format!("write {expected}"))
    }

    fn unknown_field(field: &str, known: &'static [&'static str]) -> Self {
        Self::unknown("key", field, known)
    }

    fn unknown_variant(variant: &str, known: &'static [&'static str]) -> Self {
        Self::unknown("value", variant, known)
    }

    fn missing_field(field: &'static str) -> Self {
        Self::new(format!("`{field}` is missing"), format!("add a `{field}:` key"))
    }
}
