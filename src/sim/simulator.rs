//! The simulator itself: every look and every action passes through it, and may meet an injected fault.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::{BTreeMap, BTreeSet};
use std::future::pending;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::api_load::TOO_MANY_REQUESTS;
use super::faults::InjectedFault;
use super::spec::ClusterSpec;
use super::state::{Files, SimState};
use crate::log::Scope;
use crate::model::host::drift::node::NodeSettings;
use crate::model::host::job::JobName;
use crate::model::upgrade::Version;
use crate::ports::{Answer, Fault};

const LATENCY: Duration = Duration::from_millis(10);

pub struct Sim {
    state: RefCell<SimState>,
    /// Each runner's checkpoint.
    pub(super) disks: RefCell<BTreeMap<usize, Vec<u8>>>,
    /// The files in `backupDir`.
    pub(super) backups: RefCell<BTreeSet<String>>,
    /// The settings among each node's preserved files, as they were last downloaded.
    pub(super) preserved_settings: RefCell<BTreeMap<String, Rc<NodeSettings>>>,
    /// Each node's files in `backupDir`, by the name that `backups` has for them.
    pub(super) archives: RefCell<BTreeMap<String, Files>>,
    pub(super) began: (Instant, jiff::Timestamp),
    /// By the number of the action that each befalls.
    pub(super) injected: RefCell<BTreeMap<usize, InjectedFault>>,
    pub(super) actions: Cell<usize>,
    /// Which of the actions were writes to the journal, where no message can be lost.
    pub(super) writes: RefCell<BTreeSet<usize>>,
    /// Whether the operator says no when asked.
    pub(super) declines: Cell<bool>,
    /// If the operator is there: a word of the differences that are to be undone.
    pub(super) undoes: Cell<Option<&'static str>>,
    /// What the operator was last asked.
    pub(super) question: Cell<String>,
    /// What has been done, if a test wants to know: in which step, where, and a part of the command.
    pub(super) commands: RefCell<Option<Vec<(Scope, String, String)>>>,
    /// The jobs that were told to pause for load balancers, with their hosts.
    pub(super) pauses: RefCell<Vec<(String, JobName)>>,
    pub(super) crashed: Cell<bool>,
    pub(super) crash: Notify,
}

impl Sim {
    pub fn new(spec: &ClusterSpec) -> Self {
        Self {
            state: RefCell::new(spec.build()),
            disks: RefCell::default(),
            backups: RefCell::default(),
            preserved_settings: RefCell::default(),
            archives: RefCell::default(),
            began: (Instant::now(), jiff::Timestamp::now()),
            injected: RefCell::default(),
            actions: Cell::new(0),
            writes: RefCell::default(),
            declines: Cell::new(false),
            undoes: Cell::default(),
            question: Cell::default(),
            commands: RefCell::default(),
            pauses: RefCell::default(),
            crashed: Cell::new(false),
            crash: Notify::new(),
        }
    }

    /// Every promise that was broken on the way, and all that falls short of an upgrade to `version`.
    pub fn faults(&self, version: Version) -> Vec<String> {
        let sim = self.now();
        let litter = sim.littered().into_iter().map(|host| format!("files are left on {host}"));
        sim.verdict(version).into_iter().chain(litter).collect()
    }

    pub(super) fn now(&self) -> RefMut<'_, SimState> {
        let mut sim = self.state.borrow_mut();
        sim.catch_up();
        sim
    }

    pub(super) fn ran(&self, host: &str, command: &str) {
        if let Some(commands) = &mut *self.commands.borrow_mut() {
            commands.push((Scope::current(), host.to_owned(), command.to_owned()));
        }
    }

    pub(super) async fn look<T>(&self, look: impl FnOnce(&mut SimState) -> T) -> T {
        sleep(LATENCY).await;
        self.unless_crashed().await;
        look(&mut self.now())
    }

    pub(super) async fn act<T>(&self, act: impl FnOnce(&mut SimState) -> Answer<T>) -> Answer<T> {
        self.act_or_fail(
            |sim, fails| if fails { Err(Fault::Refused("it was made to fail".to_owned())) } else { act(sim) },
        )
        .await
    }

    pub(super) async fn api_read<T>(&self, read: impl FnOnce(&mut SimState) -> Answer<T>) -> Answer<T> {
        let delay = self.send_request().await?;
        let answer = self.look(read).await;
        self.delay(delay).await;
        answer
    }

    pub(super) async fn api_write<T>(&self, write: impl FnOnce(&mut SimState) -> Answer<T>) -> Answer<T> {
        let delay = self.send_request().await?;
        let answer = self.act(write).await;
        self.delay(delay).await;
        answer
    }

    /// Gives the time by which the answer will be late.
    async fn send_request(&self) -> Answer<Duration> {
        let delay = self.state.borrow_mut().api_load.admit(Instant::now());
        self.delay(delay.unwrap_or(LATENCY)).await;
        delay.ok_or_else(|| Fault::Unknown(TOO_MANY_REQUESTS.to_owned()))
    }

    async fn delay(&self, delay: Duration) {
        if !delay.is_zero() {
            sleep(delay).await;
            self.unless_crashed().await;
        }
    }

    pub(super) async fn act_or_fail<T>(&self, act: impl FnOnce(&mut SimState, bool) -> Answer<T>) -> Answer<T> {
        sleep(LATENCY).await;
        let fault = self.next_fault();
        self.unless_crashed().await;
        let lost = || Err(Fault::Unknown("the reply was lost".to_owned()));
        if fault == Some(InjectedFault::LoseRequest) {
            return lost();
        }
        let answer = act(&mut self.now(), fault == Some(InjectedFault::Fail));
        self.now().check();
        self.crash_if(matches!(fault, Some(InjectedFault::CrashAfter | InjectedFault::LoseRunner)));
        self.unless_crashed().await;
        if fault == Some(InjectedFault::LoseReply) { lost() } else { answer }
    }

    pub(super) fn next_fault(&self) -> Option<InjectedFault> {
        if self.crashed.get() {
            return None;
        }
        let fault = self.injected.borrow_mut().remove(&self.actions.replace(self.actions.get() + 1))?;
        let mut sim = self.now();
        match fault {
            InjectedFault::CrashBefore => self.crash_if(true),
            InjectedFault::CutBystander => sim.bystander().iter().for_each(|host| sim.cut_power(host)),
            InjectedFault::CutMachine => sim.last_host.clone().iter().for_each(|host| sim.cut_power(host)),
            InjectedFault::LoseLoadBalancer => sim.lose_load_balancer(),
            InjectedFault::ThrottleApi => sim.api_load.throttled_since = Some(sim.clock),
            _ => {}
        }
        Some(fault)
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
