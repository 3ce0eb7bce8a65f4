//! What a run leaves for people to read: Kubernetes Events, and the records that only a report needs.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::admission::Caller;
use super::run::Run;
use super::survey::Survey;
use crate::model::announcement::{Announcement, Reason};
use crate::model::command::{API, Invocation};
use crate::model::event::Event;
use crate::model::history::{Noted, Waited};
use crate::model::problem::Problem;
use crate::model::progress::Record;
use crate::model::secrets::redact;
use crate::route::Target;
use crate::world::Events;

/// An Event is not worth holding a node up for.
const ANNOUNCE_LIMIT: Duration = Duration::from_secs(2);
const FINDINGS_KEPT: usize = 500;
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
    fn turn_to(&mut self, reason: Option<String>) {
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
        self.waits.borrow_mut().entry(node).or_default().turn_to(reason);
    }

    /// The longest of a node's waits since it was last asked.
    pub fn take(&self, node: Option<&Target>) -> Vec<Waited> {
        let mut waits = self.waits.borrow_mut().remove(&node.map(|node| node.turn.clone())).unwrap_or_default();
        waits.turn_to(None);
        let mut past: Vec<_> = waits.past.into_iter().filter(|(_, took)| took.as_secs() > 0).collect();
        past.sort_by_key(|(reason, took)| (Reverse(*took), reason.clone()));
        let waited = |(reason, took): (String, Duration)| Waited {
            reason,
            millis: took.as_millis().try_into().unwrap_or(u64::MAX),
        };
        past.into_iter().take(WAITS_KEPT).map(waited).collect()
    }
}

pub fn note_survey(run: &Run<'_>, survey: &Survey, caller: &Caller) -> Result<(), Problem> {
    let mut seen = HashSet::new();
    let commands = survey.route.commands(run.plan, &survey.inventory, &run.hop.run).into_iter();
    // A hook's own text is not for the checkpoint.
    let on_machines =
        commands.filter(|command| command.host != API && !command.if_needed && !command.command.starts_with("sh -c"));
    let invocation = Invocation {
        server: redact(&survey.inventory.config.own_server),
        operator: caller.identity.clone(),
        command: redact(&caller.command),
        allowed: run.plan.allow.iter().map(ToString::to_string).collect(),
        commands: on_machines
            .filter(|own| seen.insert((own.step.to_string(), own.command.clone())))
            .map(|own| (own.step, own.command))
            .collect(),
    };
    run.record(Record::Surveyed {
        invocation: Some(invocation),
        due: survey.route.due().count(),
        findings: survey.findings.iter().take(FINDINGS_KEPT).map(Noted::from).collect(),
    })?;
    run.record(Record::Versions { versions: survey.inventory.state.versions() })
}

pub async fn note_versions(run: &Run<'_>) -> Result<(), Problem> {
    match run.state().await {
        Ok(state) => run.record(Record::Versions { versions: state.versions() }),
        Err(_) => Ok(()),
    }
}

/// A cluster that is down, or a user who may not create Events, goes without.
pub async fn announce(run: &Run<'_>, node: Option<&Target>, reason: Reason, message: String) {
    let announcement = Announcement { node: node.map(|node| node.name.clone()), reason, message };
    timeout(ANNOUNCE_LIMIT, run.world.cluster.announce(&run.hop, &announcement)).await.ok();
}
