//! What `check` has found: a page for one cluster, or a row for each of several.

use std::collections::BTreeSet;

use console::style;
use jiff::Timestamp;

use super::text::{Layout, clean};
use crate::model::output::checkup::{Checkup, Expiry, Readiness};
use crate::model::output::{Finding, Id, words};

/// Of the findings with one id, and of a finding's details.
const SHOWN: usize = 3;
const HEAD: [&str; 8] =
    ["version", "newest", "end of life", "nodes", "components", "etcd", "certificates", "needs attention"];

fn date(time: Timestamp) -> String {
    time.strftime("%F").to_string()
}

/// Unless it is to be `whole`, long lists are cut short.
pub fn page(page: Layout, checkup: &Checkup, whole: bool) -> String {
    let server = if checkup.server.is_empty() { String::new() } else { format!(", at {}", checkup.server) };
    let mut text = format!("{}\n", style(clean(&format!("{}{server}", checkup.context))).bold());
    for (name, value) in facts(checkup).into_iter().chain(checkup.unseen.iter().map(|what| ("not seen", what.clone())))
    {
        text += &page.hang(&format!("  {name:15}  "), 19, &value);
    }
    let (blockers, warnings): (Vec<&Finding>, Vec<&Finding>) = checkup.findings.iter().partition(|own| own.blocks());
    text += &section(page, "Needs attention", &blockers, whole);
    text += &section(page, "Worth knowing", &warnings, whole);
    if let Some(next) = &checkup.next_minor {
        let mut findings: Vec<&Finding> = next.findings.iter().filter(|own| whole || own.blocks()).collect();
        findings.sort_by_key(|finding| (finding.severity, finding.id));
        text += &section(page, &format!("In the way of {}", next.minor), &findings, whole);
    }
    text += "\n";
    text.extend(
        checkup.edits.iter().filter(|edits| whole && !edits.is_empty()).map(|edits| page.edits("Hand edits", edits)),
    );
    text
}

fn facts(checkup: &Checkup) -> Vec<(&'static str, String)> {
    let version = checkup.version.map(|own| match checkup.newest_patch {
        Some(newest) if newest > own => format!("{own}; the newest patch is {newest}"),
        Some(_) => format!("{own}, the newest patch"),
        None => own.to_string(),
    });
    let own = BTreeSet::from_iter(checkup.version);
    let differing = checkup.versions.iter().filter(|(_, versions)| **versions != own);
    let differing: Vec<String> =
        differing.map(|(name, versions)| format!("{name} {}", words::some(versions))).collect();
    let ready = |count: Option<Readiness>, what: &str| {
        count.map(|Readiness { ready, total }| format!("{ready} of {total} {what}"))
    };
    let first = |all: &[Expiry]| {
        let Expiry { expiry, node, name, .. } = all.first()?;
        let on = node.as_ref().map(|node| format!(" on {node}")).unwrap_or_default();
        Some(format!("{} seen; the first expiry is {}, of {name}{on}", all.len(), date(*expiry)))
    };
    let edits = checkup.edits.as_ref().map(|edits| match edits.len() {
        0 => "none".to_owned(),
        count => format!(
            "{count}, in {}; -v lists them",
            words::some(edits.iter().map(|edit| &edit.place).collect::<BTreeSet<_>>())
        ),
    });
    let next = checkup.next_minor.as_ref().map(|next| {
        let (blockers, warnings) = (next.blockers(), next.findings.len() - next.blockers());
        let warnings = if warnings > 0 {
            format!(", and {} that -v lists", words::count(warnings, "warning"))
        } else {
            String::new()
        };
        format!("{} has {}{warnings}; a dry run also tries its packages", next.minor, words::count(blockers, "blocker"))
    });
    let all = [
        ("version", version),
        ("other versions", (!differing.is_empty()).then(|| differing.join("; "))),
        (
            "end of life",
            checkup
                .version
                .map(|_| checkup.end_of_life.map_or("not known to this kupgrade".to_owned(), |end| end.to_string())),
        ),
        ("nodes", ready(checkup.nodes, "Ready")),
        ("control plane", ready(checkup.control_plane, "components ready")),
        ("etcd", ready(checkup.etcd, "ready")),
        ("certificates", first(&checkup.certificates)),
        ("repository keys", first(&checkup.repository_keys)),
        ("hand edits", edits),
        ("reboots due", checkup.reboots.as_ref().map(|nodes| words::some(nodes.keys()))),
        ("next minor", next),
    ];
    all.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

fn section(page: Layout, title: &str, findings: &[&Finding], whole: bool) -> String {
    let (mut text, most) = (String::new(), if whole { usize::MAX } else { SHOWN });
    let more =
        |indent: &str, all: usize| (all > most).then(|| format!("{indent}and {} more; -v lists them\n", all - most));
    for alike in findings.chunk_by(|one, other| one.id == other.id) {
        let mut hints = BTreeSet::new();
        for finding in alike.iter().take(most) {
            let label = style(format!("{}{}:", finding.id, if finding.allowed { " (allowed)" } else { "" }));
            text += &page.hang(
                &format!("  {} ", if finding.blocks() { label.red() } else { label.yellow() }),
                4,
                &finding.message,
            );
            text.extend(finding.details.iter().take(most).map(|detail| page.hang("    ", 6, detail)));
            text.extend(more("    ", finding.details.len()));
            let shows_hint = !finding.allowed && (hints.insert(finding.hint.replace(&finding.object, "")) || whole);
            text.extend(shows_hint.then(|| page.hang(&format!("    {} ", style("hint:").cyan()), 10, &finding.hint)));
        }
        text.extend(more("  ", alike.len()));
    }
    if text.is_empty() { text } else { format!("\n{}\n{text}", style(title).bold()) }
}

/// Its columns are as wide as they may need to be, so that a row can be shown as soon as its cluster has answered.
pub struct Table {
    width: usize,
}

impl Table {
    pub fn for_contexts(contexts: &BTreeSet<String>) -> Self {
        Self { width: contexts.iter().map(|name| name.chars().count()).fold("context".len(), usize::max) }
    }

    pub fn head(&self) -> String {
        self.line("context", HEAD.map(str::to_owned))
    }

    pub fn row(&self, checkup: &Checkup) -> String {
        let cell = |value: Option<String>| value.unwrap_or_else(|| "-".to_owned());
        let ready = |count: Option<Readiness>| cell(count.map(|own| format!("{}/{}", own.ready, own.total)));
        let ids: BTreeSet<_> = checkup.needing_attention().map(|finding| finding.id).collect();
        let reason =
            checkup.findings.iter().find(|own| own.id == Id::ApiUnreachable).map(|own| format!(" ({})", own.message));
        let cells = [
            cell(checkup.version.map(|version| version.to_string())),
            cell(checkup.newest_patch.map(|version| version.to_string())),
            cell(checkup.end_of_life.map(|end| end.to_string())),
            ready(checkup.nodes),
            ready(checkup.control_plane),
            ready(checkup.etcd),
            cell(checkup.certificates.first().map(|own| date(own.expiry))),
            words::some(ids) + &reason.unwrap_or_default(),
        ];
        self.line(&checkup.context, cells)
    }

    fn line(&self, context: &str, cells: [String; 8]) -> String {
        let cells = cells.iter().zip([7, 7, 11, 9, 10, 4, 12, 0]).map(|(cell, width)| format!("  {cell:width$}"));
        clean(&format!("{context:0$}{1}", self.width, cells.collect::<String>())) + "\n"
    }
}
