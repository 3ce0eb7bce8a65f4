//! What a report says, as plain text. Each format only has to escape it.

use crate::model::host::drift::differences::Difference;
use crate::model::output::{History, Invocation, Lane, SpanEnd, words};
use crate::model::upgrade::{End, RunKind, Step, Strategy, Version};
use jiff::Timestamp;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

const WAITS_SHOWN: usize = 15;

pub struct Table {
    pub title: &'static str,
    pub columns: &'static [&'static str],
    pub rows: Vec<Vec<String>>,
}

pub fn title(history: &History) -> String {
    let (from, to) = (history.hop.from, history.hop.to);
    match history.hop.kind {
        RunKind::Upgrade if from == to => format!("Nodes renewed at Kubernetes {to}"),
        RunKind::Upgrade => format!("Kubernetes {from} to {to}"),
        RunKind::Configuration => format!("Nodes configured at Kubernetes {to}"),
        RunKind::Renewal => format!("Certificates renewed at Kubernetes {to}"),
        kind => format!("Kubernetes {from} back to {to}, by a {kind}"),
    }
}

pub fn verdict(history: &History) -> &'static str {
    match history.end {
        Some(End::Finished) => "Finished",
        Some(End::Aborted) => "Aborted",
        Some(End::Superseded) => "Ended from elsewhere",
        None => "Unfinished",
    }
}

pub fn lead(history: &History) -> String {
    let done = match history.nodes().filter(|lane| lane.is_done()).count() {
        done if done < history.due => format!("{done} of {}", words::count(history.due, "node")),
        done => words::count(done, "node"),
    };
    let commands = match history.resumes.len() {
        0 => String::new(),
        resumes => format!(", over {} commands", resumes + 1),
    };
    let (took, run) = (words::span(history.took), &history.hop.run);
    format!("{done} done in {took}{commands}. Run {run}, from {} to {}.", time(history.began), time(history.last))
}

/// Those that have any row.
pub fn tables(history: &History) -> Vec<Table> {
    let findings = history.findings.iter().map(|noted| {
        let allowed = if noted.allowed { "yes" } else { "" };
        vec![noted.id.clone(), noted.object.clone(), noted.message.clone(), allowed.to_owned()]
    });
    let failures = history.spans().filter_map(|(lane, span)| {
        let SpanEnd::Failed(error) = &span.ending else { return None };
        Some(vec![lane.name().to_owned(), span.step.to_string(), words::span(span.start), error.clone()])
    });
    let mut tables = vec![
        Table { title: "Failures", columns: &["Node", "Step", "At", "Error"], rows: failures.collect() },
        Table { title: "Cluster", columns: &["API server", "UID of kube-system"], rows: cluster(history) },
        Table { title: "Commands", columns: &["At", "Operator", "Command", "Allowed"], rows: invocations(history) },
        Table { title: "Versions", columns: &["Component", "Before", "After"], rows: versions(history) },
        Table {
            title: "Settings",
            columns: &["Where", "Setting", "Before", "After", "Reason"],
            rows: settings(history),
        },
        Table { title: "Longest waits", columns: &["Node", "Step", "Time", "Waited for"], rows: waits(history) },
        Table { title: "Findings", columns: &["Finding", "Object", "Message", "Allowed"], rows: findings.collect() },
        Table {
            title: "Nodes",
            columns: &["Node", "Role", "Outcome", "Began at", "Took", "Slowest steps"],
            rows: history.nodes().map(|lane| node(lane, history.hop.kind)).collect(),
        },
        Table { title: "Commands on the machines", columns: &["Step", "Command"], rows: commands(history) },
    ];
    tables.retain(|table| !table.rows.is_empty());
    tables
}

fn cluster(history: &History) -> Vec<Vec<String>> {
    let server = history.invocations.last().map_or("not known", |(_, invocation)| &invocation.server);
    vec![vec![server.to_owned(), history.cluster.clone()]]
}

fn invocations(history: &History) -> Vec<Vec<String>> {
    let row = |(at, Invocation { operator, command, allowed, .. }): &(Timestamp, Invocation)| {
        let allowed = if allowed.is_empty() { "nothing".to_owned() } else { allowed.join(", ") };
        vec![time(*at), operator.clone(), command.clone(), allowed]
    };
    history.invocations.iter().map(row).collect()
}

/// Those of the steps that have begun.
fn commands(history: &History) -> Vec<Vec<String>> {
    let begun: BTreeSet<Step> = history.spans().map(|(_, span)| span.step).collect();
    let (all, mut seen) =
        (history.invocations.iter().flat_map(|(_, invocation)| &invocation.commands), BTreeSet::new());
    let mut commands: Vec<_> = all.filter(|command| begun.contains(&command.0) && seen.insert(*command)).collect();
    commands.sort_by_key(|(step, _)| *step);
    commands.into_iter().map(|(step, command)| vec![step.to_string(), command.clone()]).collect()
}

fn time(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}

fn versions(history: &History) -> Vec<Vec<String>> {
    let list = |versions: Option<&BTreeSet<Version>>| versions.map_or("not known".to_owned(), words::some);
    let row = |(name, before): (&String, _)| vec![name.clone(), list(Some(before)), list(history.after.get(name))];
    history.before.iter().map(row).collect()
}

fn settings(history: &History) -> Vec<Vec<String>> {
    let row = |Difference { setting, before, after, reason, nodes }: &Difference| {
        let [before, after] = [before, after].map(|value| value.clone().unwrap_or_else(|| "unset".to_owned()));
        let place = if nodes.is_empty() { "cluster".to_owned() } else { words::some(nodes) };
        vec![place, setting.clone(), before, after, reason.clone()]
    };
    history.differences.iter().map(row).collect()
}

fn waits(history: &History) -> Vec<Vec<String>> {
    let mut waits: Vec<_> =
        history.spans().flat_map(|(lane, span)| span.waits.iter().map(move |wait| (lane, span.step, wait))).collect();
    waits.sort_by_key(|(_, _, wait)| Reverse(wait.millis));
    let rows = waits.into_iter().take(WAITS_SHOWN).map(|(lane, step, wait)| {
        let took = words::span(Duration::from_millis(wait.millis));
        vec![lane.name().to_owned(), step.to_string(), took, wait.reason.clone()]
    });
    rows.collect()
}

fn node(lane: &Lane, kind: RunKind) -> Vec<String> {
    let mut spans: Vec<_> = lane.own_spans().collect();
    let (began, took) =
        (spans.first().map(|span| span.start).unwrap_or_default(), spans.iter().map(|span| span.took).sum());
    spans.sort_by_key(|span| Reverse(span.took));
    let slowest: Vec<String> =
        spans.iter().take(3).map(|span| format!("{} {}", span.step, words::span(span.took))).collect();
    let role = lane.plan.as_ref().map(|node_plan| node_plan.role.to_string()).unwrap_or_default();
    vec![lane.name().to_owned(), role, outcome(lane, kind), words::span(began), words::span(took), slowest.join(", ")]
}

fn outcome(lane: &Lane, kind: RunKind) -> String {
    let has_rolled_back =
        lane.own_spans().last().is_some_and(|span| span.step == Step::RollBack && span.ending == SpanEnd::Done);
    match (lane.plan.as_ref().filter(|_| lane.is_done()), lane.fate) {
        (done, _) if has_rolled_back || done.is_some_and(|own| kind == RunKind::Rollback && !own.dead) => {
            "rolled back".to_owned()
        }
        (None, Some(fate)) => fate.to_owned(),
        (None, None) => {
            lane.own_spans().last().map_or("not begun".to_owned(), |span| format!("stopped at {}", span.step))
        }
        (Some(node_plan), _) => match (node_plan.strategy, &lane.replacement) {
            (_, Some(replacement)) => format!("replaced by {replacement}"),
            _ if node_plan.dead => "dead, and removed".to_owned(),
            _ if kind == RunKind::Configuration => "configured".to_owned(),
            _ if kind == RunKind::Renewal => "restarted".to_owned(),
            _ if node_plan.only_reboots() => "rebooted".to_owned(),
            (Strategy::InPlace, _) => "upgraded in place".to_owned(),
            _ => "replaced".to_owned(),
        },
    }
}
