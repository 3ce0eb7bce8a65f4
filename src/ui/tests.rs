//! Snapshots of what users see: each command's output with its exit status, on the simulator.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::Duration;

use insta::assert_snapshot;
use regex::Regex;
use serde_json::Value;

use super::lines::Lines;
use super::pages::Pages;
use super::text::Layout;
use super::{Display, Mode, checkup, json, prometheus, report};
use crate::model::output::Event;
use crate::sim::tests::stories::{self, Story};

/// Without what differs from one run to the next.
fn steady(text: &str) -> String {
    let changes = [
        (r"(?m)^\d{4}-\d\d-\d\dT[\d:]+Z ", ""),
        (r"\d{4}-\d\d-\d\d[T ][\d:.]+(Z| UTC)", "TIME"),
        (r"\d{8}-\d{6}-[0-9a-f]{4}", "RUN"),
        (r"(done|replaced|place|upgraded|removed|machine|made|cp\d) in \d\w*", "$1 in SPAN"),
        (r"is \d\w* old", "is SPAN old"),
        (r", about \w+ left", ""),
    ];
    let text = console::strip_ansi_codes(text).into_owned();
    changes.iter().fold(text, |text, (from, to)| Regex::new(from).unwrap().replace_all(&text, *to).into_owned())
}

fn shown(Story { name, events }: &Story) -> String {
    let (mut lines, mut pages) = (Lines::default(), Pages::default());
    let usual = events.iter().filter(|event| !matches!(event, Event::Timing { .. } | Event::Output { .. }));
    let text: String = usual.map(|event| lines.show(event) + &pages.show(event, Layout::PLAIN, false)).collect();
    let Some(Event::Summary(summary)) = events.last() else { panic!("{name} has no summary") };
    steady(&format!("=== {name}\n{text}exit status {}\n\n", summary.outcome.exit_code()))
}

/// Each that differs from those before it.
fn all(stories: Vec<Story>) -> String {
    let mut seen = BTreeSet::new();
    stories.iter().map(shown).filter(|text| seen.insert(text.clone())).collect()
}

/// The paths of a document's fields, with the values of those that programs match on.
fn fields(path: &str, value: &Value, found: &mut BTreeSet<String>) {
    const NAMES: [&str; 8] = ["kind", "state", "outcome", "strategy", "way", "role", "step", "phase"];
    match value {
        Value::Object(own) => own.iter().for_each(|(key, value)| fields(&format!("{path}.{key}"), value, found)),
        Value::Array(items) => items.iter().for_each(|item| fields(&format!("{path}[]"), item, found)),
        Value::String(name) if NAMES.iter().any(|key| path.ends_with(&format!(".{key}"))) => {
            found.insert(format!("{path} = {name}\n"));
        }
        _ => drop(found.insert(format!("{path}\n"))),
    }
}

fn fields_by(tag: &str, lines: &str) -> String {
    let mut found = BTreeSet::new();
    for line in lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        fields(line[tag].as_str().unwrap_or("header"), &line, &mut found);
    }
    found.into_iter().collect()
}

#[test]
fn dry_runs() {
    assert_snapshot!(all(stories::dry_runs()));
}

#[test]
fn upgrades() {
    assert_snapshot!(all(stories::upgrades()));
}

#[test]
fn refused_actions() {
    let mut stories = stories::refusals();
    stories.retain(|story| matches!(story.events.last(), Some(Event::Summary(end)) if !end.outcome.is_success()));
    assert_snapshot!(all(stories));
}

#[test]
fn stops() {
    assert_snapshot!(all(stories::stops()));
}

#[test]
fn status_abort_and_resume() {
    assert_snapshot!(all(stories::recoveries()));
}

#[test]
fn rehearse_soak_rollback_and_restore() {
    assert_snapshot!(all(stories::ways_back()));
}

#[test]
fn configure_and_renew() {
    assert_snapshot!(all(stories::between_upgrades()));
}

#[test]
fn check() {
    let checkups = stories::checkups();
    let table = checkup::Table::for_contexts(&checkups.iter().map(|own| own.context.clone()).collect());
    let pages: String = checkups.iter().map(|own| checkup::page(Layout::PLAIN, own, false)).collect();
    let rows: String = checkups.iter().map(|own| table.row(own)).collect();
    let metrics = prometheus::text(&checkups[1..], jiff::Timestamp::UNIX_EPOCH);
    assert_snapshot!(console::strip_ansi_codes(&format!("{pages}{}{rows}\n{metrics}", table.head())));
}

#[test]
fn reports() {
    let reports = stories::checkpoints().into_iter().map(|(_, hops)| report::write(&hops, report::Format::Markdown));
    assert_snapshot!(steady(&reports.collect::<String>()));
}

#[test]
fn json_fields() {
    let stories = [
        stories::dry_runs,
        stories::upgrades,
        stories::stops,
        stories::recoveries,
        stories::ways_back,
        stories::between_upgrades,
    ]
    .map(|tell| tell());
    let checks: Vec<Event> = stories::checkups().into_iter().map(|own| Event::Check(Box::new(own))).collect();
    let lines: String =
        stories.iter().flatten().flat_map(|story| &story.events).chain(&checks).map(json::line).collect();
    assert_snapshot!(fields_by("type", &lines));
}

#[test]
fn checkpoint_fields() {
    let lines: String = stories::checkpoints().into_iter().map(|(lines, _)| lines).collect();
    assert_snapshot!(fields_by("record", &lines));
}

#[tokio::test(start_paused = true)]
async fn a_log_gets_a_line_at_least_once_a_minute() {
    for mode in [Mode::Json, Mode::Lines(Lines::default())] {
        let display = Display { mode: RefCell::new(mode), ..Display::aside() };
        for _ in 0..20 {
            tokio::time::sleep(Duration::from_secs(5)).await;
            display.tick();
            assert!(display.last_line.get().elapsed() < Duration::from_mins(1));
        }
    }
}
