//! A cluster and its machines in memory. It proves the engine; only a real cluster proves the rest.
//!
//! Time is tokio's: real in the demo, and virtual in tests. Whatever is under way sits on a
//! timeline that belongs to the simulator, so jobs outlive the engine that started them.

mod api;
mod controllers;
mod hooks;
mod jobs;
mod judge;
mod machines;
mod site;
#[cfg(test)]
mod tests;
mod universe;

use std::cell::{Cell, RefCell, RefMut};
use std::collections::{BTreeMap, BTreeSet};
use std::future::pending;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::sleep;

pub use self::site::Site;
use self::universe::Universe;
use crate::model::problem::Problem;
use crate::model::progress::{Record, Subject};
use crate::model::version::Version;
use crate::world::{Answer, Events, Fault, Journal, World};

const LATENCY: Duration = Duration::from_millis(10);

/// What goes wrong with one action, or one write to the journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mishap {
    CrashBefore,
    CrashAfter,
    /// It is refused; a job gets halfway and fails.
    Fail,
    LoseRequest,
    LoseReply,
}

pub struct Sim {
    universe: RefCell<Universe>,
    journal: RefCell<Vec<Record>>,
    /// By the number of the action that each befalls.
    mishaps: RefCell<BTreeMap<usize, Mishap>>,
    actions: Cell<usize>,
    /// Which of the actions were writes to the journal, where no message can be lost.
    writes: RefCell<BTreeSet<usize>>,
    crashed: Cell<bool>,
    crash: Notify,
}

impl Sim {
    pub fn new(site: &Site) -> Self {
        Self {
            universe: RefCell::new(site.build()),
            journal: RefCell::default(),
            mishaps: RefCell::default(),
            actions: Cell::new(0),
            writes: RefCell::default(),
            crashed: Cell::new(false),
            crash: Notify::new(),
        }
    }

    pub fn world<'a>(&'a self, events: &'a dyn Events) -> World<'a> {
        World { cluster: self, machines: self, etcd: self, hooks: self, journal: self, events }
    }

    /// Every promise that was broken on the way, and all that falls short of an upgrade to `version`.
    pub fn faults(&self, version: Version) -> Vec<String> {
        self.now().verdict(version)
    }

    fn now(&self) -> RefMut<'_, Universe> {
        let mut universe = self.universe.borrow_mut();
        universe.catch_up();
        universe
    }

    async fn look<T>(&self, look: impl FnOnce(&mut Universe) -> T) -> T {
        sleep(LATENCY).await;
        self.unless_crashed().await;
        look(&mut self.now())
    }

    async fn act<T>(&self, act: impl FnOnce(&mut Universe) -> Answer<T>) -> Answer<T> {
        self.act_or_fail(
            |universe, fails| if fails { Err(Fault::Refused("it was made to fail".to_owned())) } else { act(universe) },
        )
        .await
    }

    async fn act_or_fail<T>(&self, act: impl FnOnce(&mut Universe, bool) -> Answer<T>) -> Answer<T> {
        sleep(LATENCY).await;
        let mishap = self.next_mishap();
        self.unless_crashed().await;
        let lost = || Err(Fault::Unknown("the reply was lost".to_owned()));
        if mishap == Some(Mishap::LoseRequest) {
            return lost();
        }
        let answer = act(&mut self.now(), mishap == Some(Mishap::Fail));
        self.now().check();
        self.crash_if(mishap == Some(Mishap::CrashAfter));
        self.unless_crashed().await;
        if mishap == Some(Mishap::LoseReply) { lost() } else { answer }
    }

    fn next_mishap(&self) -> Option<Mishap> {
        let mishap = self.mishaps.borrow_mut().remove(&self.actions.replace(self.actions.get() + 1));
        self.crash_if(mishap == Some(Mishap::CrashBefore));
        mishap
    }

    fn crash_if(&self, crashes: bool) {
        if crashes && !self.crashed.replace(true) {
            self.crash.notify_one();
        }
    }

    /// A crashed engine does nothing more, until its future is dropped.
    async fn unless_crashed(&self) {
        if self.crashed.get() {
            pending::<()>().await;
        }
    }
}

impl Journal for Sim {
    fn append(&self, _: &Subject, record: &Record) -> Result<(), Problem> {
        self.writes.borrow_mut().insert(self.actions.get());
        let mishap = self.next_mishap();
        if self.crashed.get() || mishap == Some(Mishap::Fail) {
            return Err(Problem::new("the journal cannot be written"));
        }
        self.journal.borrow_mut().push(record.clone());
        self.crash_if(mishap == Some(Mishap::CrashAfter));
        if self.crashed.get() { Err(Problem::new("crashed")) } else { Ok(()) }
    }
}
