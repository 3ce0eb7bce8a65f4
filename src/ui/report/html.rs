//! The report as one page. It has no script, and may load nothing.

use super::content::{self, Table};
use super::timeline;
use crate::model::output::History;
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
    let tables: String = content::tables(history).iter().map(table).collect();
    format!(
        "<article>\n<h1>{} <mark class=\"{}\">{verdict}</mark></h1>\n<p>{}</p>\n{}{tables}</article>\n",
        content::title(history),
        if verdict == "Finished" { "good" } else { "bad" },
        html(&content::lead(history)),
        timeline::draw(history)
    )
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
