//! `--stop-after` and `--deadline`: whether another node may start.

use std::cell::{Cell, RefCell};

use tokio::time::Instant;

use crate::engine::prelude::*;

/// What a node is taken to need, until one has been timed.
const LEAST: Duration = Duration::from_mins(1);

#[derive(Debug, Default)]
pub struct StopConditions {
    stop_after: Option<usize>,
    deadline: Option<Instant>,
    done: Cell<usize>,
    slowest: Cell<Duration>,
    turned_away: RefCell<Option<Error>>,
}

impl StopConditions {
    pub fn new(stop_after: Option<usize>, deadline: Option<Duration>) -> Self {
        Self {
            stop_after,
            deadline: deadline.and_then(|deadline| Instant::now().checked_add(deadline)),
            ..Self::default()
        }
    }

    pub fn done(&self) -> usize {
        self.done.get()
    }

    /// Whether `--stop-after` leaves room for so many.
    pub fn has_room_for(&self, nodes: usize) -> bool {
        self.stop_after.is_none_or(|most| self.done.get() + nodes <= most)
    }

    pub fn note(&self, took: Duration, finished_a_node: bool) {
        self.done.set(self.done.get() + usize::from(finished_a_node));
        self.slowest.set(self.slowest.get().max(took));
    }

    /// `under_way` is how many nodes have begun and not ended.
    pub fn check(&self, under_way: usize) -> Result<(), Error> {
        let done = self.done.get();
        if self.stop_after.is_some_and(|most| done + under_way >= most) {
            return Err(Cause::StopAfter { nodes: words::count(done, "node") }.into());
        }
        self.check_deadline()
    }

    pub fn check_deadline(&self) -> Result<(), Error> {
        let (estimate, basis) = match self.slowest.get() {
            slowest if self.done.get() > 0 => (slowest, "the slowest so far"),
            slowest => (slowest.max(LEAST), "the least that a node is given"),
        };
        if self.has_time_for(estimate) {
            Ok(())
        } else {
            Err(Cause::Deadline { basis, estimate: words::span(estimate) }.into())
        }
    }

    pub fn has_time_for(&self, length: Duration) -> bool {
        self.deadline.is_none_or(|deadline| Instant::now() + length <= deadline)
    }

    /// For a node that has had to wait since it was admitted.
    pub fn may_begin(&self) -> bool {
        self.check_deadline().map_err(|late| self.turned_away.replace(Some(late))).is_ok()
    }

    /// A node may have been left as it was, after its gate.
    pub fn check_none_turned_away(&self) -> Result<(), Error> {
        self.turned_away.borrow().clone().map_or(Ok(()), Err)
    }
}
