//! The diffs of `configure`, and the dates of `renew`.

use console::style;
use jiff::Timestamp;

use super::text::{Layout, clean, table};
use crate::model::host::drift::applied::SettingChange;
use crate::model::host::renewal::Dates;
use crate::model::output::{NodeDiff, words};

const ROWS_SHOWN: usize = 60;

/// Neighbours with the same diff share it, unless it is to be `whole`.
pub fn diffs(page: Layout, nodes: &[NodeDiff], whole: bool) -> String {
    let mut text = format!("{}\n", style("Changes").bold());
    for alike in nodes.chunk_by(|one, other| !whole && one.changes == other.changes) {
        text += &format!("  {}\n", style(clean(&words::some(alike.iter().map(|diff| &diff.node)))).bold());
        for of_file in alike[0].changes.chunk_by(|one, other| one.file == other.file) {
            text += &page.hang("    ", 6, &of_file[0].file);
            for SettingChange { setting, before, after, .. } in of_file {
                // A flag's value begins with its name.
                let is_flag = setting.ends_with(']') && setting.contains("[-");
                let line = |value: &String| if is_flag { value.clone() } else { format!("{setting}: {value}") };
                text.extend(
                    before.iter().map(|value| page.hang(&format!("    {} ", style("-").red()), 8, &line(value))),
                );
                text.extend(
                    after.iter().map(|value| page.hang(&format!("    {} ", style("+").green()), 8, &line(value))),
                );
            }
        }
    }
    text + "\n"
}

pub fn certificates(all: &[Dates], whole: bool) -> String {
    let is_done = all.iter().any(|dates| dates.after.is_some());
    let date = |time: Timestamp| time.strftime("%F %H:%M UTC").to_string();
    let row = |Dates { node, file, before, after }: &Dates| {
        let state = if *before <= Timestamp::now() { "expired" } else { "" };
        [
            node.clone(),
            file.clone(),
            date(*before),
            if is_done { after.map_or("unknown".to_owned(), date) } else { state.to_owned() },
        ]
    };
    let head = if is_done { ["node", "file", "expiry before", "expiry now"] } else { ["node", "file", "expiry", ""] };
    let shown = if whole { all.len() } else { all.len().min(ROWS_SHOWN) };
    let more = (shown < all.len()).then(|| format!("  and {} more; -v lists them\n", all.len() - shown));
    let title = style(if is_done { "Certificates renewed" } else { "Certificates to renew" }).bold();
    let rows = table("  ", head, all[..shown].iter().map(row));
    if all.is_empty() { String::new() } else { format!("{title}\n{rows}{}\n", more.unwrap_or_default()) }
}
