//! The report as Markdown.

use super::content;
use crate::model::output::History;
use crate::ui::text::clean;

pub fn hop(history: &History) -> String {
    let mut text =
        format!("## {}\n\n**{}.** {}\n", content::title(history), content::verdict(history), content::lead(history));
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    for table in content::tables(history) {
        text += &format!("\n### {}\n\n", table.title);
        text += &line(table.columns.iter().map(ToString::to_string).collect());
        text += &line(vec!["---".to_owned(); table.columns.len()]);
        text.extend(table.rows.iter().map(|row| line(row.iter().map(|cell| escape(cell)).collect())));
    }
    text
}

/// For the inside of a table's cell. Only code is safe from links, mentions and emoji as well.
fn escape(text: &str) -> String {
    let text = clean(text);
    if text.chars().all(|c| c.is_ascii_alphanumeric() || " ,.-/".contains(c)) && !text.contains("www.") {
        return text;
    }
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0) + 1);
    // A backslash before a bar would undo the bar's own.
    format!("{fence} {} {fence}", text.replace("\\|", "\\ |").replace('|', "\\|"))
}
