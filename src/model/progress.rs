//! The journal's records, and what they add up to. Released records are never changed: add a
//! variant, or a field with a default.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::address::Address;
use super::budget::Baseline;
use super::memory::Memory;
use super::node::Role;
use super::step::{Step, Way};
use super::version::Version;

/// What a journal belongs to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subject {
    pub cluster: String,
    /// Each version that the plan stops at.
    pub targets: Vec<Version>,
}

/// One upgrade to one version, however many commands it takes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hop {
    pub run: String,
    pub from: Version,
    pub to: Version,
}

/// How a node's turn was laid out. It holds until the turn ends, whatever the plan says by then.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Course {
    pub role: Role,
    pub way: Way,
    pub host: Address,
}

/// A step with no `node` is the cluster's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "record", rename_all = "kebab-case")]
pub enum Record {
    Opened(Hop),
    Baseline(Baseline),
    Began {
        node: String,
        course: Course,
    },
    Remembered {
        node: String,
        memory: Box<Memory>,
    },
    Intent {
        node: Option<String>,
        step: Step,
    },
    Done {
        node: Option<String>,
        step: Step,
    },
    Failed {
        node: Option<String>,
        step: Step,
        error: String,
    },
    /// The node is in service again, as it was before its turn.
    PutBack {
        node: String,
    },
    Closed,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Steps {
    pub begun: BTreeSet<Step>,
    pub done: BTreeSet<Step>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Turn {
    pub course: Course,
    pub steps: Steps,
    pub memory: Option<Memory>,
}

impl Turn {
    pub fn steps_left(&self) -> Vec<Step> {
        let all = self.course.way.steps(self.course.role);
        all.iter().copied().filter(|step| !self.steps.done.contains(step)).collect()
    }

    /// Whether the node may be out of service, or changed, and not yet seen healthy again.
    pub fn is_half_done(&self) -> bool {
        self.memory.is_some() && !self.steps_left().is_empty()
    }

    /// Whether `kubeadm upgrade` was left in the middle.
    pub fn is_upgrading(&self) -> bool {
        self.steps.begun.contains(&Step::Upgrade) && !self.steps.done.contains(&Step::Upgrade)
    }

    pub fn is_committed(&self) -> bool {
        self.steps.begun.iter().any(|step| step.commits())
    }
}

/// The state of the unfinished hop, if there is one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub hop: Option<Hop>,
    pub baseline: Baseline,
    pub cluster: Steps,
    pub turns: BTreeMap<String, Turn>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum OutOfOrder {
    #[error("it belongs to no run")]
    NoRun,
    #[error("it opens a run while another is unfinished")]
    RunOpen,
    #[error("it is about {0}, whose turn has not begun")]
    NoTurn(String),
    #[error("it would overwrite what is remembered of {0}")]
    Remembered(String),
    #[error("it ends the step {0}, which has not begun")]
    NoIntent(Step),
}

impl Progress {
    /// The one transition function, for live and reloaded records alike.
    pub fn apply(&mut self, record: Record) -> Result<(), OutOfOrder> {
        match record {
            Record::Opened(_) if self.hop.is_some() => return Err(OutOfOrder::RunOpen),
            Record::Opened(hop) => self.hop = Some(hop),
            _ if self.hop.is_none() => return Err(OutOfOrder::NoRun),
            Record::Closed => *self = Self::default(),
            Record::Baseline(baseline) => self.baseline = baseline,
            Record::Began { node, .. } if self.is_half_done(&node) => return Err(OutOfOrder::Remembered(node)),
            Record::Began { node, course } => {
                let steps = self.turns.get(&node).map(|turn| turn.steps.only(Step::Upgrade)).unwrap_or_default();
                self.turns.insert(node, Turn { course, steps, memory: None });
            }
            Record::Remembered { node, memory } => match self.turn_mut(&node)? {
                Turn { memory: Some(_), .. } => return Err(OutOfOrder::Remembered(node)),
                turn => turn.memory = Some(*memory),
            },
            Record::PutBack { node } => {
                let turn = self.turn_mut(&node)?;
                (turn.steps, turn.memory) = (turn.steps.only(Step::Upgrade), None);
            }
            // Staging precedes a node's turn, and the machine's disk says whether it is done.
            Record::Intent { step: Step::Stage, .. }
            | Record::Done { step: Step::Stage, .. }
            | Record::Failed { .. } => {}
            Record::Intent { node, step } => {
                let steps = self.steps_mut(node.as_deref())?;
                steps.begun.insert(step);
                steps.done.remove(&step);
            }
            Record::Done { node, step } => match self.steps_mut(node.as_deref())? {
                steps if steps.begun.contains(&step) => drop(steps.done.insert(step)),
                _ => return Err(OutOfOrder::NoIntent(step)),
            },
        }
        Ok(())
    }

    pub fn is_half_done(&self, node: &str) -> bool {
        self.turns.get(node).is_some_and(Turn::is_half_done)
    }

    /// Whether the node may show traces of this run that would otherwise be alarming.
    pub fn is_unsettled(&self, node: &str) -> bool {
        self.turns.get(node).is_some_and(|turn| turn.is_half_done() || turn.is_upgrading())
    }

    pub fn unsettled(&self) -> impl Iterator<Item = (&String, &Turn)> {
        self.turns.iter().filter(|(node, _)| self.is_unsettled(node))
    }

    pub fn memory(&self, node: &str) -> Option<&Memory> {
        self.turns.get(node).filter(|turn| turn.is_half_done())?.memory.as_ref()
    }

    fn turn_mut(&mut self, node: &str) -> Result<&mut Turn, OutOfOrder> {
        self.turns.get_mut(node).ok_or_else(|| OutOfOrder::NoTurn(node.to_owned()))
    }

    fn steps_mut(&mut self, node: Option<&str>) -> Result<&mut Steps, OutOfOrder> {
        match node {
            Some(node) => Ok(&mut self.turn_mut(node)?.steps),
            None => Ok(&mut self.cluster),
        }
    }
}

impl Steps {
    fn only(&self, step: Step) -> Self {
        let only = |set: &BTreeSet<Step>| set.get(&step).copied().into_iter().collect();
        Self { begun: only(&self.begun), done: only(&self.done) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn remembered() -> Progress {
        let mut progress = Progress::default();
        let course = Course { role: Role::Worker, way: Way::Replace, host: Address::of_host("w1") };
        let hop = Hop { run: "r".into(), from: Version::new(1, 32, 3), to: Version::new(1, 33, 4) };
        for record in [Record::Opened(hop), Record::Began { node: "w1".into(), course }, remember()] {
            progress.apply(record).unwrap();
        }
        progress
    }

    fn remember() -> Record {
        Record::Remembered { node: "w1".into(), memory: Box::default() }
    }

    #[test]
    fn a_memory_stands_until_the_node_is_back_in_service() {
        let mut progress = remembered();
        assert_eq!(progress.apply(remember()), Err(OutOfOrder::Remembered("w1".into())));
        progress.apply(Record::PutBack { node: "w1".into() }).unwrap();
        assert!(!progress.is_half_done("w1"));
        assert_eq!(progress.apply(remember()), Ok(()));
    }

    #[test]
    fn no_result_stands_without_its_intent() {
        let done = Record::Done { node: Some("w1".into()), step: Step::Reset };
        assert_eq!(remembered().apply(done), Err(OutOfOrder::NoIntent(Step::Reset)));
    }
}
