//! One command in the log: its start, its output, and how it has ended.

use std::collections::VecDeque;
use std::time::Instant;

use super::entry::{Entry, Kind};
use super::writer::Log;
use crate::model::output::HIDDEN;

/// Of a command that prints more lines than these together, the middle is left out.
const FIRST_LINES: usize = 2000;
const LAST_LINES: usize = 200;

pub struct Transcript {
    log: Log,
    command: Entry,
    began: Instant,
    is_begun: bool,
    /// A key's last line may be too short to be known by its form.
    is_in_key: bool,
    lines: usize,
    last_lines: VecDeque<Entry>,
}

impl Transcript {
    /// Nothing is written before it begins, prints or ends.
    pub fn new(log: &Log, kind: Kind, host: Option<&str>, text: &str) -> Self {
        let command = Entry { host: host.map(str::to_owned), ..Entry::new(kind, text) };
        Self {
            log: log.clone(),
            command,
            began: Instant::now(),
            is_begun: false,
            is_in_key: false,
            lines: 0,
            last_lines: VecDeque::new(),
        }
    }

    /// For a command that may take long.
    pub fn begin(&mut self) {
        if !std::mem::replace(&mut self.is_begun, true) {
            self.log.write(self.command.clone());
        }
    }

    /// Gives the line with its secrets taken out.
    pub fn line(&mut self, line: &str) -> String {
        self.begin();
        self.is_in_key &= !line.contains("-----END");
        let is_hidden = self.is_in_key && !line.trim().contains(' ');
        self.is_in_key = is_hidden || line.trim_end().ends_with("PRIVATE KEY-----") && line.contains("-----BEGIN");
        let line = if is_hidden { HIDDEN.to_owned() } else { self.log.redact(line) };
        let entry =
            Entry { kind: Kind::Output, text: line.clone(), time: jiff::Timestamp::now(), ..self.command.clone() };
        self.lines += 1;
        if self.lines <= FIRST_LINES {
            self.log.write_redacted(&entry);
        } else {
            self.last_lines.push_back(entry);
            self.last_lines.drain(..self.last_lines.len().saturating_sub(LAST_LINES));
        }
        line
    }

    pub fn lines(&mut self, text: &str) {
        text.split(['\n', '\r']).filter(|line| !line.trim().is_empty()).for_each(|line| drop(self.line(line)));
    }

    pub fn end(mut self, status: impl ToString) {
        self.command.status = Some(status.to_string());
    }
}

impl Drop for Transcript {
    fn drop(&mut self) {
        let (left_out, time) = (self.lines.saturating_sub(FIRST_LINES + LAST_LINES), jiff::Timestamp::now());
        if let Some(next) = self.last_lines.front().filter(|_| left_out > 0) {
            self.log.write_redacted(&Entry { text: format!("({left_out} lines are left out)"), ..next.clone() });
        }
        self.last_lines.iter().for_each(|entry| self.log.write_redacted(entry));
        let status = self.command.status.take().or_else(|| Some("not waited for".to_owned()));
        let seconds = Some(self.began.elapsed().as_millis() as f64 / 1000.0);
        self.log.write(Entry { time, status, seconds, ..self.command.clone() });
    }
}
