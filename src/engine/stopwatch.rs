//! Times each node's waits, for the report.

use crate::model::output::Event;
use crate::model::upgrade::Waited;
use crate::planner::Target;
use crate::ports::Events;
use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;
use tokio::time::Instant;

const WAITS_KEPT: usize = 3;

/// Passes events on, and times each node's waits.
pub struct Stopwatch<'a> {
    events: &'a dyn Events,
    waits: RefCell<HashMap<Option<String>, Waits>>,
}

#[derive(Default)]
struct Waits {
    current: Option<(String, Instant)>,
    past: HashMap<String, Duration>,
}

impl Waits {
    fn switch_to(&mut self, reason: Option<String>) {
        if let Some((reason, since)) =
            std::mem::replace(&mut self.current, reason.map(|reason| (reason, Instant::now())))
        {
            *self.past.entry(reason).or_default() += since.elapsed();
        }
    }
}

impl Events for Stopwatch<'_> {
    fn emit(&self, event: Event) {
        if let Event::Waiting { node, reason } = &event {
            self.note(node.clone(), reason.clone());
        }
        self.events.emit(event);
    }
}

impl<'a> Stopwatch<'a> {
    pub fn new(events: &'a dyn Events) -> Self {
        Self { events, waits: RefCell::default() }
    }

    pub fn note(&self, node: Option<String>, reason: Option<String>) {
        self.waits.borrow_mut().entry(node).or_default().switch_to(reason);
    }

    /// The longest of a node's waits since it was last asked.
    pub fn take(&self, node: Option<&Target>) -> Vec<Waited> {
        let mut waits = self.waits.borrow_mut().remove(&node.map(|node| node.original.clone())).unwrap_or_default();
        waits.switch_to(None);
        let mut past: Vec<_> = waits.past.into_iter().filter(|(_, took)| took.as_secs() > 0).collect();
        past.sort_by_key(|(reason, took)| (Reverse(*took), reason.clone()));
        let waited = |(reason, took): (String, Duration)| Waited {
            reason,
            millis: took.as_millis().try_into().unwrap_or(u64::MAX),
        };
        past.into_iter().take(WAITS_KEPT).map(waited).collect()
    }
}
