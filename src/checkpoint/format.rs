//! The journal's format: a header, then one JSON record a line.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::upgrade::{Progress, Record, Subject};

const FORMAT: u32 = 1;
const HEADER_START: &[u8] = br#"{"kupgradeCheckpoint":"#;

#[derive(Serialize, Deserialize)]
struct Header<S> {
    #[serde(rename = "kupgradeCheckpoint")]
    format: u32,
    #[serde(flatten)]
    subject: S,
}

#[derive(Serialize, Deserialize)]
struct Line<R> {
    time: Timestamp,
    #[serde(flatten)]
    record: R,
}

#[derive(Debug, Default)]
pub struct Contents {
    pub subject: Option<Subject>,
    pub progress: Progress,
    /// Up to the end of the last whole line.
    pub length: usize,
}

#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error("it is not a kupgrade checkpoint")]
    Foreign,
    #[error("it has format {0}, and this kupgrade reads up to {FORMAT}")]
    Newer(u32),
    #[error("line {0} is damaged: {1}")]
    Damaged(usize, String),
}

pub fn header(subject: &Subject) -> serde_json::Result<Vec<u8>> {
    terminated(&Header { format: FORMAT, subject })
}

pub fn line(time: Timestamp, record: &Record) -> serde_json::Result<Vec<u8>> {
    terminated(&Line { time, record })
}

fn terminated(value: &impl Serialize) -> serde_json::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    Ok(line)
}

/// A last line with no newline was never synced, so nothing was done on its word: it is dropped.
pub fn parse(bytes: &[u8]) -> Result<Contents, FormatError> {
    if !bytes.starts_with(HEADER_START) && !HEADER_START.starts_with(bytes) {
        return Err(FormatError::Foreign);
    }
    let mut contents = Contents::default();
    for (number, line) in (1..).zip(bytes.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"))) {
        let damaged = |error: &dyn std::error::Error| FormatError::Damaged(number, error.to_string());
        if number == 1 {
            match serde_json::from_slice::<Header<Option<Subject>>>(line).map_err(|error| damaged(&error))? {
                Header { format, .. } if format > FORMAT => return Err(FormatError::Newer(format)),
                Header { subject, .. } => contents.subject = Some(subject.ok_or(FormatError::Foreign)?),
            }
        } else {
            let Line { record, .. } = serde_json::from_slice(line).map_err(|error| damaged(&error))?;
            contents.progress.apply(record).map_err(|error| damaged(&error))?;
        }
        contents.length += line.len();
    }
    Ok(contents)
}

/// Every record with its time, from lines that `parse` has passed.
pub fn records(bytes: &[u8]) -> Vec<(Timestamp, Record)> {
    let lines = bytes.split(|&byte| byte == b'\n').skip(1).filter_map(|line| serde_json::from_slice(line).ok());
    lines.map(|Line { time, record }| (time, record)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    /// Whether all that `old` says is in `new`, which may have gained fields.
    fn holds(new: &Value, old: &Value) -> bool {
        match old {
            Value::Object(fields) => fields.iter().all(|(key, value)| holds(&new[key], value)),
            _ => new == old,
        }
    }

    /// The fixtures were written by real runs, and are never edited.
    #[test]
    fn every_released_format_opens_whole() {
        let fixtures: Vec<_> =
            std::fs::read_dir("tests/fixtures").unwrap().map(|entry| entry.unwrap().path()).collect();
        assert!(fixtures.iter().any(|path| path.to_string_lossy().contains(&format!("format-{FORMAT}-"))));
        for path in fixtures {
            let text = std::fs::read_to_string(&path).unwrap();
            assert_eq!(parse(text.as_bytes()).unwrap().length, text.len());
            for line in text.lines().skip(1) {
                let again = serde_json::to_value(serde_json::from_str::<Line<Record>>(line).unwrap()).unwrap();
                assert!(holds(&again, &serde_json::from_str(line).unwrap()), "{}: {line}", path.display());
            }
        }
    }

    #[test]
    fn a_journal_of_the_first_release_tells_a_restore_of_its_snapshot_and_its_nodes() {
        let bytes = std::fs::read("tests/fixtures/format-1-resumed.jsonl").unwrap();
        let run = parse(&bytes).unwrap().progress.past_runs().pop().unwrap();
        assert!(run.has_snapshot && run.nodes.len() > 1, "{run:?}");
        assert!(run.nodes.values().all(|node| node.kubelet == Some(run.hop.from)), "{run:?}");
    }

    #[test]
    fn a_journal_that_ends_after_a_reset_knows_what_is_left() {
        let text = std::fs::read_to_string("tests/fixtures/format-1-replace.jsonl").unwrap();
        let end = text.find(r#""step":"register""#).unwrap();
        let progress = parse(&text.as_bytes()[..end]).unwrap().progress;
        let upgrade = progress.unfinished("w1").unwrap();
        assert_eq!(upgrade.steps_left()[0].to_string(), "register");
        assert_eq!(upgrade.saved.as_ref().unwrap().metadata.annotations["example.com/owner"], "payments");
    }
}
