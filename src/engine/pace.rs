//! `--stop-after` and `--deadline`: whether another node may start.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use tokio::time::Instant;

use crate::model::words;

/// What a node is taken to need, until one has been timed.
const LEAST: Duration = Duration::from_mins(1);

#[derive(Debug, Default)]
pub struct Pace {
    stop_after: Option<usize>,
    deadline: Option<Instant>,
    done: Cell<usize>,
    slowest: Cell<Duration>,
    turned_away: RefCell<Option<String>>,
}

impl Pace {
    pub fn new(stop_after: Option<usize>, deadline: Option<Duration>) -> Self {
        Self {
            stop_after,
            deadline: deadline.and_then(|deadline| Instant::now().checked_add(deadline)),
            ..Self::default()
        }
    }

    pub(super) fn done(&self) -> usize {
        self.done.get()
    }

    /// Whether `--stop-after` leaves room for so many.
    pub(super) fn has_room_for(&self, nodes: usize) -> bool {
        self.stop_after.is_none_or(|most| self.done.get() + nodes <= most)
    }

    pub(super) fn note(&self, took: Duration, finished_a_node: bool) {
        self.done.set(self.done.get() + usize::from(finished_a_node));
        self.slowest.set(self.slowest.get().max(took));
    }

    /// `under_way` is how many nodes have begun and not ended.
    pub(super) fn objection(&self, under_way: usize) -> Option<String> {
        let done = self.done.get();
        if self.stop_after.is_some_and(|most| done + under_way >= most) {
            return Some(format!("{} done, as asked", words::count(done, "node")));
        }
        self.lateness()
    }

    pub(super) fn lateness(&self) -> Option<String> {
        let (estimate, basis) = match self.slowest.get() {
            slowest if self.done.get() > 0 => (slowest, "going by the slowest so far"),
            slowest => (slowest.max(LEAST), "going by the least that a node is given"),
        };
        let late = self.deadline.is_some_and(|deadline| Instant::now() + estimate > deadline);
        late.then(|| format!("another node would end after the deadline, {basis} ({})", words::span(estimate)))
    }

    /// For a node that has had to wait since it was admitted.
    pub(super) fn may_begin(&self) -> bool {
        let lateness = self.lateness();
        lateness.map(|reason| self.turned_away.replace(Some(reason))).is_none()
    }

    /// Why a node has been left as it was, after its gate.
    pub(super) fn turned_away(&self) -> Option<String> {
        self.turned_away.borrow().clone()
    }
}
