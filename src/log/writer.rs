//! Writes entries with their secrets taken out. A log that cannot be written stops no run.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::entry::{Entry, Kind, Scope};
use super::files::{LIMITS, Limits, Writer};
use crate::model::host::drift::edit::KeptEdit;
use crate::model::output::secrets::redact;
use crate::model::output::{Event, HIDDEN, StepState, Summary, words};
use crate::model::upgrade::Step;
use crate::ports::Events;

const LONGEST_LINE: usize = 4000;

/// The default one keeps nothing.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    writer: Option<Writer>,
    /// Who has run what, and in which run.
    header: Vec<Entry>,
    password: Option<String>,
    /// Why it has stopped, until the operator has been told.
    failure: Option<String>,
    /// Of each step that is under way, by its node.
    calls: BTreeMap<(Option<String>, Step), Calls>,
}

/// Each takes a round trip. Many of them are reads, which the log does not list.
#[derive(Default)]
pub struct Calls {
    pub to_machines: usize,
    pub to_api: usize,
}

impl Log {
    /// No file is made before the first entry.
    pub fn new(directory: Option<PathBuf>, invocation: &str) -> Self {
        Self::with_limits(directory, invocation, LIMITS)
    }

    pub(super) fn with_limits(directory: Option<PathBuf>, invocation: &str, limits: Limits) -> Self {
        Self(Arc::new(Mutex::new(State {
            failure: directory.is_none().then(|| "neither XDG_STATE_HOME nor HOME is set".to_owned()),
            writer: directory.map(|directory| Writer::new(directory, limits)),
            header: vec![Entry::new(Kind::Message, redact(invocation))],
            ..State::default()
        })))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For the one secret that has no form to know it by.
    pub fn hide(&self, password: Option<&str>) {
        self.state().password = password.filter(|password| !password.is_empty()).map(str::to_owned);
    }

    /// A line as it may be kept, or shown.
    pub fn redact(&self, line: &str) -> String {
        let line = match &self.state().password {
            Some(password) => line.replace(password, HIDDEN),
            None => line.to_owned(),
        };
        words::shortened(&redact(&line), LONGEST_LINE)
    }

    pub fn write(&self, entry: Entry) {
        let status = entry.status.as_deref().map(|status| self.redact(status));
        self.write_redacted(&Entry { text: self.redact(&entry.text), status, ..entry });
    }

    pub(super) fn write_redacted(&self, entry: &Entry) {
        let State { writer, header, failure, .. } = &mut *self.state();
        let Some(open) = writer else { return };
        if let Err(error) = open.write(|| header.iter().flat_map(line).collect(), &line(entry)) {
            *failure = Some(format!("cannot write in {}: {error}", open.directory().display()));
            *writer = None;
        }
    }

    pub fn count(&self, add: impl FnOnce(&mut Calls)) {
        if let Scope { node, step: Some(step), .. } = Scope::current() {
            add(self.state().calls.entry((node, step)).or_default());
        }
    }

    /// Those that a step has made, and a fresh start for its next try.
    fn take_calls(&self, node: Option<String>, step: Step) -> String {
        let Calls { to_machines, to_api } = self.state().calls.remove(&(node, step)).unwrap_or_default();
        format!("{} to machines and {to_api} to the API", words::count(to_machines, "call"))
    }

    pub fn has_begun(&self) -> bool {
        self.state().writer.as_ref().is_some_and(Writer::has_begun)
    }

    pub fn summary(&self, Summary { outcome, message, details, hint }: &Summary) {
        let message = format!("{outcome}: {message}");
        for line in [&message].into_iter().chain(details).chain(hint) {
            self.write(Entry::new(Kind::Message, line));
        }
    }
}

fn line(entry: &Entry) -> Vec<u8> {
    serde_json::to_string(entry).map(|text| text + "\n").unwrap_or_default().into_bytes()
}

/// Passes events on, and keeps those that tell what has happened.
pub struct LoggedEvents<'a> {
    pub log: &'a Log,
    pub events: &'a dyn Events,
}

impl Events for LoggedEvents<'_> {
    fn emit(&self, event: Event) {
        let current = Scope::current();
        let told = match &event {
            Event::Step { node, step, state, error } => {
                let calls = || self.log.take_calls(node.clone(), *step);
                let text = match state {
                    StepState::Started => format!("started: {}", step.summary()),
                    StepState::Finished => format!("finished, after {}", calls()),
                    StepState::Failed => format!("failed, after {}: {}", calls(), error.as_deref().unwrap_or_default()),
                };
                Some((node.clone(), Some(*step), text))
            }
            Event::Waiting { node, reason: Some(reason) } => {
                Some((node.clone(), current.step, format!("waiting: {reason}")))
            }
            Event::Notice { node, message } => Some((node.clone(), current.step, message.clone())),
            Event::Vanished { node } => Some((Some(node.clone()), None, "has left the cluster".to_owned())),
            Event::KeptEdit { edits } => {
                let line = |kept: &KeptEdit| format!("kept in {} {}: {}", kept.place, kept.nodes.join(" "), kept.edit);
                Some((None, None, edits.iter().map(line).collect::<Vec<_>>().join("; ")))
            }
            Event::Finding(finding) => {
                let allowed = if finding.allowed { ", allowed" } else { "" };
                Some((None, None, format!("finding {}{allowed}: {}", finding.id, finding.message)))
            }
            _ => None,
        };
        if let Some((node, step, text)) = told {
            self.log.write(Entry { scope: Scope { node, step, ..current }, ..Entry::new(Kind::Message, text) });
        }
        let failure = self.log.state().failure.take();
        if let Some(failure) = failure {
            self.events
                .emit(Event::Notice { node: None, message: format!("this command goes on with no log: {failure}") });
        }
        self.events.emit(event);
    }

    fn begin_run(&self, run: &str) {
        let entry = Entry::new(Kind::Run, run);
        self.log.write_redacted(&entry);
        self.log.state().header.push(entry);
    }
}
