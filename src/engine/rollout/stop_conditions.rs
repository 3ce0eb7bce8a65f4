//! `--stop-after`, `--deadline` and `window`: whether another node may start.

use std::cell::{Cell, OnceCell, RefCell};
use std::time::SystemTime;

use jiff::Timestamp;
use tokio::time::Instant;

use crate::checkpoint::Checkpoint;
use crate::engine::prelude::*;
use crate::model::output::{Lane, SpanEnd};
use crate::model::upgrade::window::{self, Opening};

/// What a node is taken to need, until one has been timed.
const LEAST: Duration = Duration::from_mins(1);

#[derive(Debug, Default)]
pub struct StopConditions {
    began: Option<(SystemTime, std::time::Instant)>,
    stop_after: Option<usize>,
    deadline: Option<Instant>,
    window: OnceCell<WindowEnd>,
    done: Cell<usize>,
    slowest: Cell<Duration>,
    turned_away: RefCell<Option<Error>>,
}

/// The plan's window, as the command has found it at its start.
#[derive(Debug)]
struct WindowEnd {
    /// The start itself, if it was closed then.
    at: Instant,
    shown: String,
    /// For when it has passed.
    closed: Cause,
    /// The slowest node of the checkpoint's last run, for the first of this command.
    earlier: Duration,
}

impl StopConditions {
    pub fn new(stop_after: Option<usize>, deadline: Option<Duration>) -> Self {
        Self {
            began: Some((SystemTime::now(), std::time::Instant::now())),
            stop_after,
            deadline: deadline.and_then(|deadline| Instant::now().checked_add(deadline)),
            ..Self::default()
        }
    }

    /// With the time for which this machine has slept, and its own clock has stood still.
    fn now(&self) -> Instant {
        let slept = self.began.and_then(|(wall, own)| wall.elapsed().ok()?.checked_sub(own.elapsed()));
        Instant::now() + Duration::from_secs(slept.unwrap_or_default().as_secs())
    }

    /// From here on, the plan's window counts too.
    pub fn keep_to_window(&self, plan: &Plan, saved: &Checkpoint, kind: RunKind, now: Timestamp) {
        let Some((own, Opening { from, until })) = plan.window.as_ref().and_then(|own| Some((own, own.next(now)?)))
        else {
            return;
        };
        let is_open = from.timestamp() <= now;
        let opens = own.next(until.timestamp()).filter(|_| is_open).map_or(from.clone(), |next| next.from);
        let left = if is_open { until.timestamp().duration_since(now).unsigned_abs() } else { Duration::ZERO };
        let took =
            |lane: &Lane| lane.own_spans().filter(|span| span.ending == SpanEnd::Done).map(|span| span.took).sum();
        let last = saved.history().into_iter().rfind(|run| run.hop.kind == kind && run.nodes().next().is_some());
        let slowest: Duration = last.and_then(|run| run.nodes().map(took).max()).unwrap_or_default();
        self.window.get_or_init(|| WindowEnd {
            at: self.now() + left,
            shown: window::shown(&until),
            closed: Cause::WindowClosed { window: own.to_string(), opens: window::shown(&opens) },
            // One node that took for ever must not keep every later window from being used.
            earlier: slowest.min(until.duration_since(&from).unsigned_abs() / 2),
        });
    }

    pub fn check_window(&self) -> Result<(), Error> {
        self.window.get().filter(|end| end.at <= self.now()).map_or(Ok(()), |end| Err(end.closed.clone().into()))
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
        if self.deadline.is_some_and(|deadline| self.now() + estimate > deadline) {
            return Err(Cause::Deadline { basis, estimate: words::span(estimate) }.into());
        }
        self.check_window()?;
        let Some(end) = self.window.get() else { return Ok(()) };
        let (estimate, basis) = match end.earlier {
            earlier if earlier > estimate && self.done.get() == 0 => (earlier, "the slowest in the checkpoint"),
            _ => (estimate, basis),
        };
        match self.now() + estimate <= end.at {
            true => Ok(()),
            false => {
                Err(Cause::WindowCloses { closes: end.shown.clone(), basis, estimate: words::span(estimate) }.into())
            }
        }
    }

    pub fn has_time_for(&self, length: Duration) -> bool {
        self.deadline.into_iter().chain(self.window.get().map(|end| end.at)).all(|end| self.now() + length <= end)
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
