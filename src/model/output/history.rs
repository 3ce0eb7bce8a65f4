//! A journal read as a story: what happened when, for a report.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

use super::command::Invocation;
use crate::model::host::drift::differences::Difference;
use crate::model::upgrade::node_progress::NodePlan;
use crate::model::upgrade::progress::End;
use crate::model::upgrade::record::{Hop, Noted, Record, RunKind, Waited};
use crate::model::upgrade::step::{NodeStep, Step};
use crate::model::upgrade::version::Versions;

/// One hop. Its clock stands still between two commands.
#[derive(Debug)]
pub struct History {
    pub hop: Hop,
    /// The UID of kube-system.
    pub cluster: String,
    pub invocations: Vec<(Timestamp, Invocation)>,
    pub began: Timestamp,
    pub last: Timestamp,
    pub end: Option<End>,
    /// How many nodes it is to take in all, if that is known.
    pub due: usize,
    pub took: Duration,
    /// When each later command took it up.
    pub resumes: Vec<Duration>,
    pub before: Versions,
    pub after: Versions,
    pub findings: BTreeSet<Noted>,
    pub differences: Vec<Difference>,
    /// The cluster's, and then each node's in the order of their upgrades.
    pub lanes: Vec<Lane>,
}

#[derive(Debug, Default)]
pub struct Lane {
    pub node: Option<String>,
    pub plan: Option<NodePlan>,
    pub replacement: Option<String>,
    /// How its upgrade has ended, where its steps do not tell.
    pub fate: Option<&'static str>,
    pub spans: Vec<Span>,
}

#[derive(Debug)]
pub struct Span {
    pub step: Step,
    pub start: Duration,
    pub took: Duration,
    pub ending: SpanEnd,
    pub waits: Vec<Waited>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum SpanEnd {
    Done,
    Failed(String),
    /// The journal ends first.
    Open,
    CutShort,
}

impl History {
    /// Every hop in a journal.
    pub fn of(cluster: &str, records: Vec<(Timestamp, Record)>) -> Vec<Self> {
        let mut tellers: Vec<Teller> = Vec::new();
        for (time, record) in records {
            // A rollback ends the run that it takes back as it opens, and a restore as it closes.
            let ends_all = match &record {
                Record::Opened(hop) => hop.kind == RunKind::Rollback,
                record => *record == Record::Closed,
            };
            let mut open = tellers.iter_mut().rev().filter(|teller| teller.history.end.is_none());
            let opened = match record {
                Record::Opened(hop) => Some(Teller::new(cluster, hop, time)),
                record => {
                    open.next().into_iter().for_each(|teller| teller.hear(time, record.clone()));
                    None
                }
            };
            open.filter(|_| ends_all).for_each(|teller| teller.history.end = Some(End::Aborted));
            tellers.extend(opened);
        }
        tellers.into_iter().map(Teller::finish).collect()
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Lane> {
        self.lanes.iter().filter(|lane| lane.plan.is_some())
    }

    pub fn spans(&self) -> impl Iterator<Item = (&Lane, &Span)> {
        self.lanes.iter().flat_map(|lane| lane.spans.iter().map(move |span| (lane, span)))
    }
}

impl Lane {
    pub fn name(&self) -> &str {
        self.node.as_deref().unwrap_or("cluster")
    }

    /// Its steps but for staging, which goes on beside other nodes' upgrades.
    pub fn own_spans(&self) -> impl Iterator<Item = &Span> {
        self.spans.iter().filter(|span| span.step != Step::Stage)
    }

    pub fn is_done(&self) -> bool {
        let last = self.plan.as_ref().and_then(|node_plan| node_plan.steps.last());
        self.own_spans()
            .last()
            .is_some_and(|span| NodeStep::of(span.step).as_ref() == last && span.ending == SpanEnd::Done)
    }
}

struct Teller {
    history: History,
    lanes: BTreeMap<Option<String>, Lane>,
    commands: usize,
}

impl Teller {
    fn new(cluster: &str, hop: Hop, time: Timestamp) -> Self {
        let history = History {
            hop,
            cluster: cluster.to_owned(),
            invocations: Vec::new(),
            began: time,
            last: time,
            end: None,
            due: 0,
            took: Duration::ZERO,
            resumes: Vec::new(),
            before: Versions::new(),
            after: Versions::new(),
            findings: BTreeSet::new(),
            differences: Vec::new(),
            lanes: Vec::new(),
        };
        Self { history, lanes: BTreeMap::new(), commands: 0 }
    }

    fn hear(&mut self, time: Timestamp, record: Record) {
        let history = &mut self.history;
        if !matches!(record, Record::Assessed { .. } | Record::Superseded) {
            history.took += Duration::try_from(time.duration_since(history.last)).unwrap_or_default();
        }
        history.last = time;
        let now = history.took;
        match record {
            Record::Assessed { due, findings, invocation } => {
                history.invocations.extend(invocation.map(|invocation| (time, invocation)));
                history.due = due + self.lanes.values().filter(|lane| lane.is_done()).count();
                history.findings.extend(findings);
                history.resumes.extend((self.commands > 0).then_some(now));
                self.commands += 1;
                self.close_open_spans(true);
            }
            Record::Versions { versions } if history.before.is_empty() => history.before = versions,
            Record::Versions { versions } => history.after = versions,
            Record::Differences { differences } => history.differences = differences,
            Record::Closed => history.end = Some(End::Finished),
            Record::Aborted => history.end = Some(End::Aborted),
            Record::Superseded => history.end = Some(End::Superseded),
            Record::Began { node, node_plan, .. } => {
                let lane = self.lane(Some(node));
                (lane.plan, lane.fate) = (Some(node_plan), None);
            }
            Record::Replacement { node, replacement } => {
                self.lane(Some(node)).replacement = Some(replacement.new_machine.name)
            }
            Record::Corrected { node, .. } => {
                for span in self.lane(Some(node)).spans.iter_mut().filter(|span| span.ending == SpanEnd::Open) {
                    (span.took, span.ending) = (now - span.start, SpanEnd::CutShort);
                }
            }
            Record::ReturnedToService { node } => self.lane(Some(node)).fate = Some("returned to service"),
            Record::Vanished { node } => self.lane(Some(node)).fate = Some("left the cluster"),
            Record::Intent { node, step } => {
                let span = Span { step, start: now, took: Duration::ZERO, ending: SpanEnd::Open, waits: Vec::new() };
                self.lane(node).spans.push(span);
            }
            Record::Waited { node, step, waits } => {
                self.last_span(node, step).into_iter().for_each(|span| span.waits.clone_from(&waits))
            }
            Record::Done { node, step } => self.end_span(node, step, SpanEnd::Done),
            Record::Failed { node, step, error } => self.end_span(node, step, SpanEnd::Failed(error)),
            _ => {}
        }
    }

    fn lane(&mut self, node: Option<String>) -> &mut Lane {
        self.lanes.entry(node.clone()).or_insert_with(|| Lane { node, ..Lane::default() })
    }

    fn last_span(&mut self, node: Option<String>, step: Step) -> Option<&mut Span> {
        self.lane(node).spans.iter_mut().rfind(|span| span.step == step)
    }

    fn end_span(&mut self, node: Option<String>, step: Step, ending: SpanEnd) {
        let now = self.history.took;
        if let Some(span) = self.last_span(node, step) {
            (span.took, span.ending) = (now - span.start, ending);
        }
    }

    /// Gives the open spans their length so far and, if the command is known to have ended, their end.
    fn close_open_spans(&mut self, has_ended: bool) {
        for span in self.lanes.values_mut().flat_map(|lane| &mut lane.spans).filter(|span| span.ending == SpanEnd::Open)
        {
            span.took = self.history.took - span.start;
            if has_ended {
                span.ending = SpanEnd::CutShort;
            }
        }
    }

    fn finish(mut self) -> History {
        self.close_open_spans(self.history.end.is_some());
        self.history.lanes = self.lanes.into_values().collect();
        self.history.lanes.sort_by_key(|lane| {
            (lane.node.is_some(), lane.own_spans().next().map_or(Duration::MAX, |span| span.start))
        });
        self.history
    }
}
