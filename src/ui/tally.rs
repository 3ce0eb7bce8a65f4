//! Adds step events up into what bars and lines both show: who is busy, and what has ended.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

use super::forecast::Forecast;
use crate::model::output::{Event, NodeTaskView, PhaseView, PlanView, StepState, words};
use crate::model::upgrade::{RunKind, Step, Strategy};

pub const MOST_SHOWN: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Who {
    /// One activity, however many nodes take part, that goes on beside the others.
    Staging,
    Cluster,
    Node(String),
}

impl Who {
    pub fn of(node: &Option<String>) -> Self {
        node.clone().map_or(Self::Cluster, Self::Node)
    }

    pub fn node(&self) -> Option<&str> {
        if let Self::Node(name) = self { Some(name) } else { None }
    }
}

pub struct Activity {
    pub step: Step,
    pub waiting: Option<String>,
    pub since: Instant,
    /// The steps of this task that have ended, and how long each took.
    pub behind: Vec<(Step, Duration)>,
    pub steps: usize,
}

/// A node's upgrade, or one of the cluster's steps, that has run to its end.
pub struct Ended {
    pub name: String,
    pub what: String,
    pub steps: Vec<(Step, Duration)>,
}

impl Ended {
    pub fn took(&self) -> Duration {
        self.steps.iter().map(|(_, took)| *took).sum()
    }
}

#[derive(Default)]
pub struct Tally {
    pub active: BTreeMap<Who, Activity>,
    pub name_width: usize,
    pub steps: (usize, usize),
    pub nodes: (usize, usize),
    tasks: BTreeMap<String, VecDeque<NodeTaskView>>,
    unstaged: BTreeSet<String>,
    to_stage: usize,
    forecast: Forecast,
    kind: RunKind,
}

impl Tally {
    pub fn add(&mut self, event: &Event) -> Option<Ended> {
        match event {
            Event::ExecutionPlan(execution) => *self = Self::of(execution),
            Event::Waiting { node, reason } => self.active.get_mut(&Who::of(node))?.waiting.clone_from(reason),
            Event::Step { node: Some(node), step: Step::Stage, state, .. } => return self.stage(node, *state),
            Event::Step { node, step, state: StepState::Started, .. } => self.start(&Who::of(node), *step),
            Event::Step { node, state: StepState::Finished, .. } => return self.finish(&Who::of(node)),
            Event::Step { node, .. } => drop(self.active.remove(&Who::of(node))),
            Event::Summary(_) => self.active.clear(),
            Event::Vanished { node } => {
                self.active.remove(&Who::Node(node.clone()));
                let tasks = self.tasks.remove(node).unwrap_or_default();
                tasks.iter().for_each(|task| self.forecast.end(task, None));
                self.nodes.0 += usize::from(!tasks.is_empty());
                return self.stage(node, StepState::Finished);
            }
            Event::Finding(_)
            | Event::KeptEdit { .. }
            | Event::Diff { .. }
            | Event::Certificates { .. }
            | Event::Commands { .. }
            | Event::Check(_)
            | Event::Status(_)
            | Event::Timing { .. }
            | Event::Notice { .. }
            | Event::Output { .. } => {}
        }
        None
    }

    /// `4 of 6 nodes done, about 1m05s left`.
    pub fn standing(&self) -> String {
        let left =
            self.forecast.time_left().map(|left| format!(", about {} left", words::span(left))).unwrap_or_default();
        format!("{} of {} done{left}", self.nodes.0, words::count(self.nodes.1, "node"))
    }

    /// The steps that nodes are at, the most crowded first: `210 drain, 120 join`.
    pub fn crowd(&self) -> String {
        let mut counts: BTreeMap<Step, usize> = BTreeMap::new();
        let of_nodes = self.active.iter().filter(|(who, _)| who.node().is_some());
        of_nodes.for_each(|(_, activity)| *counts.entry(activity.step).or_default() += 1);
        let mut counts: Vec<(Step, usize)> = counts.into_iter().collect();
        counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        let all: usize = counts.iter().map(|(_, count)| count).sum();
        format!("{all} under way: {}", words::some(counts.iter().map(|(step, count)| format!("{count} at {step}"))))
    }

    /// Those that have been at their steps longest.
    pub fn slowest(&self) -> Vec<(&Who, &Activity)> {
        let mut active: Vec<_> = self.active.iter().collect();
        active.sort_by_key(|(_, activity)| activity.since);
        active.truncate(MOST_SHOWN);
        active
    }

    fn of(execution: &PlanView) -> Self {
        let mut tally = Self { kind: execution.kind, ..Self::default() };
        for phase in &execution.phases {
            tally.steps.1 += if let PhaseView::Node(stop) = phase { stop.steps.len() } else { 1 };
            match phase {
                PhaseView::Stage { nodes } => {
                    (tally.unstaged, tally.to_stage) = (nodes.iter().cloned().collect(), nodes.len())
                }
                PhaseView::Node(stop) => {
                    tally.forecast.expect(stop);
                    let task = NodeTaskView { moves: Vec::new(), ..stop.clone() };
                    tally.tasks.entry(stop.node.clone()).or_default().push_back(task);
                }
                PhaseView::Cluster { .. } => {}
            }
        }
        tally.nodes.1 = tally.tasks.len();
        tally.name_width = tally.tasks.keys().map(String::len).max().unwrap_or(0).clamp(8, 32);
        tally
    }

    fn stage(&mut self, node: &str, state: StepState) -> Option<Ended> {
        if state == StepState::Started && !self.active.contains_key(&Who::Staging) {
            self.start(&Who::Staging, Step::Stage);
        }
        if state == StepState::Finished && self.unstaged.remove(node) {
            if self.unstaged.is_empty() {
                return self.finish(&Who::Staging).map(|ended| Ended {
                    what: format!("{} on {}", ended.what, words::count(self.to_stage, "node")),
                    ..ended
                });
            }
            self.active.get_mut(&Who::Staging)?.waiting =
                Some(format!("still downloading on {}", words::some(&self.unstaged)));
        }
        None
    }

    fn start(&mut self, who: &Who, step: Step) {
        let earlier = self.active.remove(who).filter(|_| who.node().is_some());
        let behind = earlier.map(|activity| activity.behind).unwrap_or_default();
        let steps = who.node().and_then(|node| self.tasks.get(node)?.front()).map_or(1, |task| task.steps.len());
        let steps = steps.max(behind.len() + 1);
        self.active.insert(who.clone(), Activity { step, waiting: None, since: Instant::now(), steps, behind });
    }

    fn finish(&mut self, who: &Who) -> Option<Ended> {
        self.steps.0 = self.steps.1.min(self.steps.0 + 1);
        let activity = self.active.get_mut(who)?;
        let step = activity.step;
        activity.behind.push((step, activity.since.elapsed()));
        let (name, what) = match who.node() {
            None => (step.to_string(), step.summary().to_owned()),
            Some(node) => {
                let tasks = self.tasks.get_mut(node)?;
                let task = tasks.pop_front_if(|task| task.steps.last() == Some(&step))?;
                self.nodes.0 += usize::from(tasks.is_empty());
                self.forecast.end(&task, Some(activity.behind.iter().map(|(_, took)| *took).sum()));
                let what = match task.strategy {
                    _ if self.kind == RunKind::Configuration => "configured".to_owned(),
                    _ if step == Step::Reload => "restarted with its new certificates".to_owned(),
                    _ if step == Step::Emulate => "soaking".to_owned(),
                    _ if step == Step::RollBack || (self.kind == RunKind::Rollback && step == Step::Upgrade) => {
                        "static pods rolled back".to_owned()
                    }
                    _ if step == Step::Upgrade => "static pods upgraded".to_owned(),
                    _ if step == Step::Etcd => "etcd moved to a later patch".to_owned(),
                    _ if step == Step::Provision => "its replacement is made".to_owned(),
                    _ if task.dead && !task.steps.contains(&Step::Join) => "dead, and removed".to_owned(),
                    _ if self.kind == RunKind::Rollback => "rolled back".to_owned(),
                    _ if task.steps.contains(&Step::Reboot)
                        && !task.steps.contains(&Step::Install)
                        && !task.resumed =>
                    {
                        "rebooted".to_owned()
                    }
                    Strategy::Replace => "replaced".to_owned(),
                    Strategy::InPlace => "upgraded in place".to_owned(),
                    Strategy::NewMachine => {
                        format!("replaced by {}", task.replacement.as_deref().unwrap_or("a new machine"))
                    }
                };
                (node.to_owned(), format!("{}, {what}", task.role))
            }
        };
        Some(Ended { name, what, steps: self.active.remove(who)?.behind })
    }
}
