//! The report as Markdown.

use crate::model::history::History;
use crate::ui::clean;

pub fn hop(history: &History) -> String {
    let mut text =
        format!("## {}\n\n**{}.** {}\n", super::title(history), super::verdict(history), super::lead(history));
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    for table in super::tables(history) {
        text += &format!("\n### {}\n\n", table.title);
        text += &line(table.columns.iter().map(ToString::to_string).collect());
        text += &line(vec!["---".to_owned(); table.columns.len()]);
        text.extend(table.rows.iter().map(|row| line(row.iter().map(|cell| escape(cell)).collect())));
    }
    text
}

/// For the inside of a table's cell.
fn escape(text: &str) -> String {
    let is_markup = |c: char| r"\`*_[]<>|&~$@".contains(c);
    clean(text).chars().flat_map(|c| is_markup(c).then_some('\\').into_iter().chain([c])).collect()
}
