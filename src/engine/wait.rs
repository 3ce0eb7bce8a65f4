//! Waiting. Every wait says what it waits for, and has a deadline.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::model::host::NoAccess;
use crate::model::output::{Cause, Error, Event, words};
use crate::ports::{Events, Fault};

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
    Failed(Error),
}

impl From<Fault> for Halt {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Unknown(reason) => Self::NotYet(reason),
            Fault::Refused(reason) => Cause::Refused { reason }.into(),
        }
    }
}

impl From<NoAccess> for Halt {
    fn from(no_access: NoAccess) -> Self {
        Fault::from(no_access).into()
    }
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<Cause> for Halt {
    fn from(cause: Cause) -> Self {
        Self::Failed(cause.into())
    }
}

/// For a call whose refusal may pass by itself, or be fixed while the run waits.
pub fn not_yet(reason: impl ToString) -> Halt {
    Halt::NotYet(reason.to_string())
}

pub fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Result<(), Halt> {
    if holds { Ok(()) } else { Err(Halt::NotYet(otherwise())) }
}

/// Says whether this run may begin something. It may not while its Lease is in doubt.
pub trait Guard {
    fn check(&self) -> Result<(), Halt>;
}

pub struct Wait<'a> {
    events: &'a dyn Events,
    node: Option<&'a str>,
    limit: Duration,
    lease: Option<&'a dyn Guard>,
}

impl<'a> Wait<'a> {
    pub fn new(events: &'a dyn Events, node: Option<&'a str>, limit: Duration) -> Self {
        Self { events, node, limit, lease: None }
    }

    /// With no Lease, for what has to be done even while the API is down.
    pub fn under(self, lease: Option<&'a dyn Guard>) -> Self {
        Self { lease, ..self }
    }

    /// Repeats `attempt` until it succeeds, fails for good, or the time is up. An attempt must
    /// look before it acts, since the last one may have acted and lost the reply.
    pub async fn until<T>(&self, mut attempt: impl AsyncFnMut() -> Result<T, Halt>) -> Result<T, Error> {
        let started = Instant::now();
        let deadline = started + self.limit;
        let mut pause = FIRST_PAUSE;
        let (mut reason, mut told) = ("no answer came".to_owned(), None);
        let result = loop {
            let guarded = async {
                self.lease.map_or(Ok(()), Guard::check)?;
                attempt().await
            };
            let attempted = Instant::now();
            match timeout_at(deadline, guarded).await {
                Ok(Ok(value)) => break Ok(value),
                Ok(Err(Halt::Failed(error))) => break Err(error),
                Ok(Err(Halt::NotYet(latest))) => reason = latest,
                Err(_) => {}
            }
            if Instant::now() + pause >= deadline {
                break Err(Cause::TimedOut { waiting_for: reason, limit: words::span(self.limit) }.into());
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
        self.lease.map_or(Ok(()), Guard::check).ok()?;
        timeout(self.limit, attempt()).await.ok()?.ok()
    }

    fn tell(&self, reason: Option<String>) {
        self.events.emit(Event::Waiting { node: self.node.map(str::to_owned), reason });
    }
}
