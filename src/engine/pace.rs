//! `--stop-after` and `--deadline`: whether another node may start.

use std::cell::Cell;
use std::time::Duration;

use tokio::time::Instant;

use crate::model::words;

#[derive(Debug, Default)]
pub struct Pace {
    stop_after: Option<usize>,
    deadline: Option<Instant>,
    done: Cell<usize>,
    slowest: Cell<Duration>,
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
        let (done, slowest) = (self.done.get(), self.slowest.get());
        if self.stop_after.is_some_and(|most| done + under_way >= most) {
            return Some(format!("{} done, as asked", words::count(done, "node")));
        }
        let late = self.deadline.is_some_and(|deadline| Instant::now() + slowest > deadline);
        late.then(|| {
            format!("another node would end after the deadline, going by the slowest so far ({})", words::span(slowest))
        })
    }
}
