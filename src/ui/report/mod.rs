//! A run's report.

pub mod content;
mod critical_path;
mod html;
mod markdown;
mod timeline;

use crate::model::output::History;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// For a ticket, or a CI job's summary
    Markdown,
    /// One page that needs no other file, with a timeline
    Html,
}

pub fn write(hops: &[History], format: Format) -> String {
    match format {
        Format::Markdown => hops.iter().map(markdown::hop).collect::<Vec<_>>().join("\n"),
        Format::Html => html::page(hops),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checkpoint::Checkpoint;

    fn report(journal: &str, format: Format) -> String {
        write(&Checkpoint::parse("test", journal.into()).unwrap().history(), format)
    }

    #[test]
    fn names_and_messages_stay_text() {
        let journal = std::fs::read_to_string("tests/fixtures/format-1-replace.jsonl").unwrap();
        let mut lines: Vec<&str> =
            journal.lines().take_while(|line| !line.contains(r#""done","node":"w1","step":"drain""#)).collect();
        lines.push(r#"{"time":"2027-01-01T00:00:00Z","record":"failed","node":"w1","step":"drain","error":"<script>\"a\"</script> | [x](y) *b* `c` &amp; @team\n# d \u001b[2J"}"#);
        let journal = (lines.join("\n") + "\n").replace(r#""node":"w1""#, r#""node":"<i>w1""#);
        let (page, text) = (report(&journal, Format::Html), report(&journal, Format::Markdown));
        assert!(!page.contains("<script") && !page.contains("<i>w1") && !page.contains('\x1b'));
        assert!(page.contains("&lt;script&gt;&quot;a&quot;&lt;/script&gt;") && page.contains("&amp;amp;"));
        assert!(text.contains(r#"| `` <script>"a"</script> \| [x](y) *b* `c` &amp; @team # d �[2J `` |"#), "{text}");
        assert!(text.contains("stopped at drain") && text.contains("**Unfinished.**"));
    }

    #[test]
    fn every_released_journal_has_a_report() {
        for entry in std::fs::read_dir("tests/fixtures").unwrap() {
            let journal = std::fs::read_to_string(entry.unwrap().path()).unwrap();
            let (text, page) = (report(&journal, Format::Markdown), report(&journal, Format::Html));
            let records = journal.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
            let intents: Vec<_> = records.filter(|record| record["record"] == "intent").collect();
            assert!(!intents.is_empty());
            for intent in intents {
                let (node, step) = (intent["node"].as_str(), intent["step"].as_str().unwrap());
                assert!(page.contains(&format!("title=\"{}: {step}, ", node.unwrap_or("cluster"))), "{intent}");
                assert!(step == "stage" || node.is_none_or(|node| text.contains(&format!("\n| {node} |"))), "{intent}");
            }
        }
    }
}
