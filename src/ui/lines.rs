//! Progress as plain timestamped lines, for a log.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::tally::{MOST_SHOWN, Tally, Who};
use super::text::{STILL_WORKING, VANISHED, clean, timing};
use crate::model::output::{Event, StepState, words};
use crate::model::upgrade::Step;

#[derive(Default)]
pub struct Lines {
    tally: Tally,
    /// What each node has waited for in its present step.
    waits: BTreeMap<Option<String>, BTreeSet<String>>,
}

impl Lines {
    pub fn show(&mut self, event: &Event) -> String {
        let ended = self.tally.add(event);
        if let Event::Step { node, .. } = event {
            self.waits.remove(node);
        }
        if let Event::Waiting { node, reason: Some(reason) } = event
            && !self.waits.entry(node.clone()).or_default().insert(reason.clone())
        {
            return String::new();
        }
        let mut text = match event {
            Event::Step { node, step, state: StepState::Started, .. } => self.line(node, Some(*step), step.summary()),
            // The summary says why.
            Event::Step { node, step, state: StepState::Failed, .. } => self.line(node, Some(*step), "failed"),
            Event::Waiting { node, reason: Some(reason) } => {
                self.line(node, self.step_of(node), &format!("waiting: {reason}"))
            }
            Event::Notice { node, message } => self.line(node, self.step_of(node), message),
            Event::Output { node, hook, line } => self.line(node, self.step_of(node), &format!("{hook} | {line}")),
            Event::Timing { phase, seconds } => self.line(&None, None, &timing(phase, *seconds)),
            Event::Vanished { node } => self.line(&Some(node.clone()), None, VANISHED),
            _ => String::new(),
        };
        if let (Some(ended), Event::Step { node, step, .. }) = (ended, event) {
            let took = words::span(ended.took());
            text += &match node {
                Some(_) if *step != Step::Stage => {
                    self.line(node, None, &format!("{} in {took}; {}", ended.what, self.tally.standing()))
                }
                _ => self.line(&None, Some(*step), &format!("done in {took}")),
            };
        }

        text
    }

    pub fn heartbeat(&self) -> String {
        if self.tally.active.is_empty() {
            return self.line(&None, None, STILL_WORKING);
        }
        let crowd = (self.tally.active.len() > MOST_SHOWN).then(|| self.line(&None, None, &self.tally.crowd()));
        let still = self.tally.slowest().into_iter().map(|(who, activity)| {
            let doing = activity.waiting.as_deref().unwrap_or(activity.step.summary());
            let text = format!("{} so far: {doing}", words::span(activity.since.elapsed()));
            self.line(&who.node().map(str::to_owned), Some(activity.step), &text)
        });
        crowd.into_iter().chain(still).collect()
    }

    fn step_of(&self, node: &Option<String>) -> Option<Step> {
        self.tally.active.get(&Who::of(node)).or(self.tally.active.get(&Who::Staging)).map(|activity| activity.step)
    }

    fn line(&self, who: &Option<String>, step: Option<Step>, text: &str) -> String {
        let (name, width) = (clean(who.as_deref().unwrap_or("cluster")), self.tally.name_width.max(8));
        let step = step.map_or_else(|| "-".to_owned(), |step| step.to_string());
        format!("{:.0} {name:width$} {step:12} {}\n", Timestamp::now(), clean(text))
    }
}
