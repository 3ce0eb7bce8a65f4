//! Waiting. Every wait says what it waits for, and has a deadline.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::lease::Lease;
use crate::model::event::Event;
use crate::model::host::NoAccess;
use crate::model::problem::Problem;
use crate::model::words;
use crate::world::{Events, Fault};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(400);
/// An attempt that is over this soon has only looked at the watches, and may be made more often.
const FREE: Duration = Duration::from_millis(2);
const BRISK_PAUSE: Duration = Duration::from_millis(80);
/// A shorter wait is not worth a line in a log.
const UNREMARKABLE: Duration = Duration::from_secs(1);

/// Why an attempt did not get through.
#[derive(Debug)]
pub enum Halt {
    NotYet(String),
    Failed(Problem),
}

impl From<Fault> for Halt {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Unknown(reason) => Self::NotYet(reason),
            Fault::Refused(reason) => Self::Failed(Problem::new(reason)),
        }
    }
}

impl From<NoAccess> for Halt {
    fn from(no_access: NoAccess) -> Self {
        Fault::from(no_access).into()
    }
}

impl From<Problem> for Halt {
    fn from(problem: Problem) -> Self {
        Self::Failed(problem)
    }
}

/// For a call whose refusal may pass by itself, or be mended while the run waits.
pub fn not_yet(reason: impl ToString) -> Halt {
    Halt::NotYet(reason.to_string())
}

pub fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Result<(), Halt> {
    if holds { Ok(()) } else { Err(Halt::NotYet(otherwise())) }
}

pub struct Wait<'a> {
    events: &'a dyn Events,
    node: Option<&'a str>,
    limit: Duration,
    lease: Option<&'a Lease<'a>>,
}

impl<'a> Wait<'a> {
    pub fn new(events: &'a dyn Events, node: Option<&'a str>, limit: Duration) -> Self {
        Self { events, node, limit, lease: None }
    }

    /// With no Lease, for what has to be done even while the API is down.
    pub fn under(self, lease: Option<&'a Lease<'a>>) -> Self {
        Self { lease, ..self }
    }

    /// Repeats `attempt` until it succeeds, fails for good, or the time is up. An attempt must
    /// look before it acts, since the last one may have acted and lost the reply.
    pub async fn until<T>(&self, mut attempt: impl AsyncFnMut() -> Result<T, Halt>) -> Result<T, Problem> {
        let started = Instant::now();
        let deadline = started + self.limit;
        let mut pause = FIRST_PAUSE;
        let (mut reason, mut told) = ("no answer came".to_owned(), None);
        let result = loop {
            let guarded = async {
                self.lease.map_or(Ok(()), Lease::check)?;
                attempt().await
            };
            let attempted = Instant::now();
            match timeout_at(deadline, guarded).await {
                Ok(Ok(value)) => break Ok(value),
                Ok(Err(Halt::Failed(problem))) => break Err(problem),
                Ok(Err(Halt::NotYet(latest))) => reason = latest,
                Err(_) => {}
            }
            if Instant::now() + pause >= deadline {
                break Err(Problem::new(&reason).detail(format!("gave up after {}", words::span(self.limit))));
            }
            let headline = reason.lines().next().map(str::to_owned);
            if started.elapsed() >= UNREMARKABLE && told != headline {
                told = headline;
                self.tell(told.clone());
            }
            sleep(if attempted.elapsed() < FREE { pause.min(BRISK_PAUSE) } else { pause }).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        };
        if told.is_some() && result.is_ok() {
            self.tell(None);
        }
        result
    }

    /// For what is worth a try, and no wait.
    pub async fn once<T>(&self, attempt: impl AsyncFnOnce() -> Result<T, Halt>) -> Option<T> {
        self.lease.map_or(Ok(()), Lease::check).ok()?;
        timeout(self.limit, attempt()).await.ok()?.ok()
    }

    fn tell(&self, reason: Option<String>) {
        self.events.emit(Event::Waiting { node: self.node.map(str::to_owned), reason });
    }
}
