//! The report as one page. It has no script, and may load nothing.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use super::content::{self, Table};
use super::{critical_path, timeline};
use crate::model::output::{History, Lane, Span, words};
use crate::model::upgrade::Step;
use crate::ui::text::html;

/// A longer table starts folded.
const ROWS_SHOWN: usize = 30;

pub fn page(hops: &[History]) -> String {
    let title = hops.last().map(content::title).unwrap_or_default();
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
{}</style>
{}</html>
"#,
        include_str!("page.css"),
        hops.iter().map(hop).collect::<String>()
    )
}

fn hop(history: &History) -> String {
    let verdict = content::verdict(history);
    let path = critical_path::of(history);
    let tables: String = content::tables(history).iter().chain(&critical_steps(history, &path)).map(table).collect();
    format!(
        "<article>\n<h1>{} <mark class=\"{}\">{verdict}</mark></h1>\n<p>{}</p>\n{}{tables}</article>\n",
        content::title(history),
        if verdict == "Finished" { "good" } else { "bad" },
        html(&content::lead(history)),
        timeline::draw(history, &path)
    )
}

/// Where a faster step would make a faster run.
fn critical_steps(history: &History, path: &[(&Lane, &Span)]) -> Option<Table> {
    let mut steps: BTreeMap<Step, (usize, Duration)> = BTreeMap::new();
    for (_, span) in path {
        let (times, took) = steps.entry(span.step).or_default();
        (*times, *took) = (*times + 1, *took + span.took);
    }
    let mut steps: Vec<_> = steps.into_iter().filter(|(_, (_, took))| took.as_secs() > 0).collect();
    steps.sort_by_key(|(_, (_, took))| Reverse(*took));
    let row = |(step, (times, took)): (Step, (usize, Duration))| {
        let share = 100.0 * took.div_duration_f64(history.took);
        vec![step.to_string(), times.to_string(), words::span(took), format!("{share:.0}%")]
    };
    let rows: Vec<_> = steps.into_iter().map(row).collect();
    (!rows.is_empty()).then_some(Table {
        title: "Critical path",
        columns: &["Step", "Times", "Took", "Of the run"],
        rows,
    })
}

fn table(Table { title, columns, rows }: &Table) -> String {
    let head: String = columns.iter().map(|column| format!("<th>{column}")).collect();
    let row = |row: &Vec<String>| {
        format!("<tr>{}\n", row.iter().map(|cell| format!("<td>{}", html(cell))).collect::<String>())
    };
    let (open, count) =
        if rows.len() > ROWS_SHOWN { ("", format!(" ({})", rows.len())) } else { (" open", String::new()) };
    let rows: String = rows.iter().map(row).collect();
    format!("<details{open}><summary>{title}{count}</summary>\n<table>\n<tr>{head}\n{rows}</table></details>\n")
}
