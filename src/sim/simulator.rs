//! The simulator itself: every look and every action passes through it, and may meet an injected fault.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::{BTreeMap, BTreeSet};
use std::future::pending;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::api_load::TOO_MANY_REQUESTS;
use super::outages::Mishap;
use super::site::Site;
use super::universe::Universe;
use crate::log::Scope;
use crate::model::drift::node::NodeSettings;
use crate::model::version::Version;
use crate::world::{Answer, Fault};

const LATENCY: Duration = Duration::from_millis(10);

pub struct Sim {
    universe: RefCell<Universe>,
    /// Each runner's checkpoint.
    pub(super) disks: RefCell<BTreeMap<usize, Vec<u8>>>,
    /// The files in `backupDir`.
    pub(super) backups: RefCell<BTreeSet<String>>,
    /// The settings among each node's kept files, as they were last downloaded.
    pub(super) kept_settings: RefCell<BTreeMap<String, Rc<NodeSettings>>>,
    pub(super) began: (Instant, jiff::Timestamp),
    /// By the number of the action that each befalls.
    pub(super) mishaps: RefCell<BTreeMap<usize, Mishap>>,
    pub(super) actions: Cell<usize>,
    /// Which of the actions were writes to the journal, where no message can be lost.
    pub(super) writes: RefCell<BTreeSet<usize>>,
    /// Whether the operator says no when asked.
    pub(super) declines: Cell<bool>,
    /// What has been done, if a test wants to know: in which step, where, and a part of the command.
    pub(super) commands: RefCell<Option<Vec<(Scope, String, String)>>>,
    pub(super) crashed: Cell<bool>,
    pub(super) crash: Notify,
}

impl Sim {
    pub fn new(site: &Site) -> Self {
        Self {
            universe: RefCell::new(site.build()),
            disks: RefCell::default(),
            backups: RefCell::default(),
            kept_settings: RefCell::default(),
            began: (Instant::now(), jiff::Timestamp::now()),
            mishaps: RefCell::default(),
            actions: Cell::new(0),
            writes: RefCell::default(),
            declines: Cell::new(false),
            commands: RefCell::default(),
            crashed: Cell::new(false),
            crash: Notify::new(),
        }
    }

    /// Every promise that was broken on the way, and all that falls short of an upgrade to `version`.
    pub fn faults(&self, version: Version) -> Vec<String> {
        let universe = self.now();
        let litter = universe.littered().into_iter().map(|host| format!("files are left on {host}"));
        universe.verdict(version).into_iter().chain(litter).collect()
    }

    pub(super) fn now(&self) -> RefMut<'_, Universe> {
        let mut universe = self.universe.borrow_mut();
        universe.catch_up();
        universe
    }

    pub(super) fn ran(&self, host: &str, command: &str) {
        if let Some(commands) = &mut *self.commands.borrow_mut() {
            commands.push((Scope::current(), host.to_owned(), command.to_owned()));
        }
    }

    pub(super) async fn look<T>(&self, look: impl FnOnce(&mut Universe) -> T) -> T {
        sleep(LATENCY).await;
        self.unless_crashed().await;
        look(&mut self.now())
    }

    pub(super) async fn act<T>(&self, act: impl FnOnce(&mut Universe) -> Answer<T>) -> Answer<T> {
        self.act_or_fail(
            |universe, fails| if fails { Err(Fault::Refused("it was made to fail".to_owned())) } else { act(universe) },
        )
        .await
    }

    pub(super) async fn api_read<T>(&self, read: impl FnOnce(&mut Universe) -> Answer<T>) -> Answer<T> {
        let delay = self.send_request().await?;
        let answer = self.look(read).await;
        self.delay(delay).await;
        answer
    }

    pub(super) async fn api_write<T>(&self, write: impl FnOnce(&mut Universe) -> Answer<T>) -> Answer<T> {
        let delay = self.send_request().await?;
        let answer = self.act(write).await;
        self.delay(delay).await;
        answer
    }

    /// Gives the time by which the answer will be late.
    async fn send_request(&self) -> Answer<Duration> {
        let delay = self.universe.borrow_mut().api_load.admit(Instant::now());
        self.delay(delay.unwrap_or(LATENCY)).await;
        delay.ok_or_else(|| Fault::Unknown(TOO_MANY_REQUESTS.to_owned()))
    }

    async fn delay(&self, delay: Duration) {
        if !delay.is_zero() {
            sleep(delay).await;
            self.unless_crashed().await;
        }
    }

    pub(super) async fn act_or_fail<T>(&self, act: impl FnOnce(&mut Universe, bool) -> Answer<T>) -> Answer<T> {
        sleep(LATENCY).await;
        let mishap = self.next_mishap();
        self.unless_crashed().await;
        let lost = || Err(Fault::Unknown("the reply was lost".to_owned()));
        if mishap == Some(Mishap::LoseRequest) {
            return lost();
        }
        let answer = act(&mut self.now(), mishap == Some(Mishap::Fail));
        self.now().check();
        self.crash_if(matches!(mishap, Some(Mishap::CrashAfter | Mishap::LoseRunner)));
        self.unless_crashed().await;
        if mishap == Some(Mishap::LoseReply) { lost() } else { answer }
    }

    pub(super) fn next_mishap(&self) -> Option<Mishap> {
        if self.crashed.get() {
            return None;
        }
        let mishap = self.mishaps.borrow_mut().remove(&self.actions.replace(self.actions.get() + 1))?;
        let mut universe = self.now();
        match mishap {
            Mishap::CrashBefore => self.crash_if(true),
            Mishap::CutBystander => universe.bystander().iter().for_each(|host| universe.cut_power(host)),
            Mishap::CutMachine => universe.last_host.clone().iter().for_each(|host| universe.cut_power(host)),
            Mishap::LoseBalancer => universe.lose_balancer(),
            Mishap::ThrottleApi => universe.api_load.throttled_since = Some(universe.clock),
            _ => {}
        }
        Some(mishap)
    }

    pub(super) fn crash_if(&self, crashes: bool) {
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
