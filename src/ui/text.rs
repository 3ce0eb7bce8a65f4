//! Findings, the route and the summary as text.

use std::collections::BTreeSet;

use console::{Term, style};
use textwrap::{Options, WordSeparator, WordSplitter};

use crate::model::command::Command;
use crate::model::drift::edit::Kept;
use crate::model::event::{Change, Itinerary, NodeStop, Outage, Outcome, Stop, Summary};
use crate::model::finding::{Finding, Severity};
use crate::model::step::{Step, Way};
use crate::model::words;

pub const VANISHED: &str = "has left the cluster, so it is done";
pub const STILL_WORKING: &str = "still working";

/// Of a pool's workers, in a route.
const WORKERS_SHOWN: usize = 12;

pub fn timing(phase: &str, seconds: f64) -> String {
    format!("the survey took {seconds:.2} s over the {phase}")
}

/// Text from a cluster, a host or a plan must not drive the terminal.
pub fn clean(text: &str) -> String {
    let harmless = |c: char| match c {
        '\t' | '\n' => ' ',
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => char::REPLACEMENT_CHARACTER,
        _ if c.is_control() => char::REPLACEMENT_CHARACTER,
        _ => c,
    };
    text.chars().map(harmless).collect()
}

#[derive(Clone, Copy)]
pub struct Page {
    width: usize,
}

impl Page {
    /// A log is searched by line, so its lines are never broken.
    pub const PLAIN: Self = Self { width: 1 << 20 };

    pub fn for_terminal() -> Self {
        Self { width: usize::from(Term::stdout().size().1).clamp(40, 140) }
    }

    /// `text` after `lead`, with further lines indented by `indent`.
    pub fn hang(self, lead: &str, indent: usize, text: &str) -> String {
        let indent = " ".repeat(indent);
        let options = Options::new(self.width).initial_indent(lead).subsequent_indent(&indent).break_words(false);
        textwrap::fill(
            &clean(text),
            options.word_separator(WordSeparator::AsciiSpace).word_splitter(WordSplitter::NoHyphenation),
        ) + "\n"
    }

    fn account(self, lead: &str, message: &str, details: &[String], hint: Option<&str>) -> String {
        let mut text = self.hang(lead, 2, message);
        let mut seen = BTreeSet::new();
        let is_new = |detail: &&String| seen.insert((*detail).clone()) && !message.ends_with(&format!(": {detail}"));
        text.extend(details.iter().filter(is_new).map(|detail| self.hang("  ", 4, detail)));
        text.extend(hint.map(|hint| self.hang(&format!("{} ", style("hint:").cyan()), 6, hint)));
        text
    }

    pub fn finding(self, finding: &Finding) -> String {
        let label = |word: &str| format!("{word}[{}]:", finding.id);
        let lead = match finding.severity {
            Severity::Blocker => style(label("blocker")).red().bold(),
            Severity::Warning => style(label(if finding.allowed { "allowed" } else { "warning" })).yellow().bold(),
        };
        self.account(
            &format!("{lead} "),
            &finding.message,
            &finding.details,
            (!finding.allowed).then_some(&finding.hint),
        ) + "\n"
    }

    pub fn kept(self, edits: &[Kept]) -> String {
        let mut text = format!("{}\n", style("Hand edits that are kept").bold());
        for group in edits.chunk_by(|one, other| (&one.place, &one.nodes) == (&other.place, &other.nodes)) {
            for (index, Kept { nodes, place, edit, note }) in group.iter().enumerate() {
                let on = if nodes.is_empty() { String::new() } else { format!(", on {}", words::some(nodes)) };
                text.extend((index == 0).then(|| self.hang("  ", 4, &format!("{place}{on}"))));
                text += &self.hang("    ", 6, &note.iter().fold(edit.clone(), |edit, note| format!("{edit} ({note})")));
            }
        }
        text + "\n"
    }

    /// Unless it is to be `whole`, a long pool is cut short.
    pub fn route(self, route: &Itinerary, whole: bool) -> String {
        let names = route.legs.iter().map(|leg| if let Stop::Node(stop) = leg { stop.node.len() } else { 0 });
        let columns = (route.legs.len().to_string().len() + 1, names.max().unwrap_or(0).clamp(8, 32));
        let indent = columns.0 + columns.1 + 4;
        let mut text = heading(route);
        let share_a_pool = |one: &Stop, other: &Stop| matches!((one, other), (Stop::Node(one), Stop::Node(other)) if one.role == other.role && one.pool == other.pool);
        let mut number = 1;
        for legs in route.legs.chunk_by(share_a_pool) {
            let shown = if whole { legs.len() } else { legs.len().min(WORKERS_SHOWN) };
            text.extend((number..).zip(&legs[..shown]).map(|(number, leg)| self.leg(number, leg, columns)));
            if shown < legs.len() {
                text +=
                    &self.hang(&" ".repeat(indent), indent, &format!("and {} more; -v lists them", legs.len() - shown));
            }
            if let [Stop::Node(NodeStop { at_once: at_once @ 2.., .. }), _, ..] = legs {
                text += &self.hang(&" ".repeat(indent), indent, &format!("these go up to {at_once} at a time"));
            }
            number += legs.len();
        }
        let outages = if whole { route.outages.len() } else { route.outages.len().min(WORKERS_SHOWN) };
        let down = format!("{} ", style("down:").yellow());
        for Outage { workload, node, reason } in &route.outages[..outages] {
            text += &self.hang(&down, 6, &format!("{workload}, in {node}'s turn: {reason}"));
        }
        if outages < route.outages.len() {
            text += &self.hang(&down, 6, &format!("{} more; -v lists them", route.outages.len() - outages));
        }
        text.extend(route.notes.iter().map(|note| self.hang(&format!("{} ", style("note:").cyan()), 6, note)));
        text + "\n"
    }

    fn leg(self, number: usize, leg: &Stop, (digits, width): (usize, usize)) -> String {
        let indent = digits + width + 4;
        let (name, what) = match leg {
            Stop::Stage { nodes } => (
                style(Step::Stage.to_string()),
                format!("{} on {}", Step::Stage.summary(), words::count(nodes.len(), "node")),
            ),
            Stop::Cluster { step } => (style(step.to_string()), step.summary().to_owned()),
            Stop::Node(stop) => (style(clean(&stop.node)).bold(), visit(stop)),
        };
        let mut text = self.hang(&format!("{:>digits$}  {name:width$}  ", style(number).dim()), indent, &what);
        if let Stop::Node(NodeStop { moves, .. }) = leg
            && !moves.is_empty()
        {
            let moves = words::some(moves.iter().map(|moved| format!("{} ×{}", moved.workload.object(), moved.pods)));
            text += &self.hang(&format!("{:indent$}{} ", "", style("evicts").dim()), indent, &moves);
        }
        text
    }

    pub fn commands(self, commands: &[Command]) -> String {
        let width = commands.iter().map(|command| command.host.chars().count()).max().unwrap_or(0).min(24);
        let mut text = format!("{}\n", style("Commands").bold());
        for of_step in commands.chunk_by(|one, other| (&one.node, one.step) == (&other.node, other.step)) {
            let Command { node, step, .. } = &of_step[0];
            text += &format!("  {} {step}\n", style(clean(node.as_deref().unwrap_or("cluster"))).bold());
            for Command { host, command, if_needed, .. } in of_step {
                let remark = if *if_needed { "  # if needed" } else { "" };
                text +=
                    &format!("    {:width$}  {}{}\n", style(clean(host)).dim(), clean(command), style(remark).dim());
            }
        }
        text + "\n"
    }

    /// `concerns` are what a command that has done its job has found amiss.
    pub fn summary(self, summary: &Summary, concerns: &[String]) -> String {
        let lead = match summary.outcome {
            Outcome::Clear if !concerns.is_empty() => style("warning:").yellow(),
            Outcome::Upgraded | Outcome::NothingToDo | Outcome::Aborted | Outcome::Clear => style("ok:").green(),
            Outcome::Stopped | Outcome::Interrupted => style("stopped:").yellow().for_stderr(),
            Outcome::Failed | Outcome::Invalid | Outcome::Blocked | Outcome::Locked => {
                style("error:").red().for_stderr()
            }
        };
        let account = &summary.account;
        let message = [concerns, std::slice::from_ref(&account.message)].concat().join("; ");
        self.account(&format!("{} ", lead.bold()), &message, &account.details, account.hint.as_deref())
    }
}

fn heading(route: &Itinerary) -> String {
    if route.from == route.to {
        return format!("{}\n", style(format!("Route, at {}", route.to)).bold());
    }
    let width = route.versions.iter().map(|change| change.component.len()).max().unwrap_or(0);
    let mut text = format!("{}\n", style("Versions").bold());
    for Change { component, from, to } in &route.versions {
        let to = to.map_or("kubeadm's choice".to_owned(), |to| to.to_string());
        text += &format!("  {component:width$}  {} → {to}\n", words::some(from));
    }
    format!("{text}\n{}\n", style(format!("Route from {} to {}", route.from, route.to)).bold())
}

fn visit(stop: &NodeStop) -> String {
    let routine = |step: &&Step| {
        matches!(step, Step::Gate | Step::Remember | Step::Register | Step::Ready)
            || (matches!(step, Step::Install | Step::Provision) && stop.steps.contains(&Step::Join))
    };
    let steps: Vec<String> =
        stop.steps.iter().filter(|step| stop.resumed || !routine(step)).map(ToString::to_string).collect();
    let host = Some(stop.host.to_string())
        .filter(|host| *host != stop.node)
        .map(|host| format!(" at {host}"))
        .unwrap_or_default();
    let pool = stop.pool.as_ref().map(|pool| format!(" in {pool}")).unwrap_or_default();
    let way = match stop.strategy {
        _ if stop.dead && !stop.steps.contains(&Step::Join) => "dead".to_owned(),
        _ if stop.resumed => "resume".to_owned(),
        Way::Replace => "replace".to_owned(),
        Way::InPlace => "in place".to_owned(),
        Way::Successor => format!("give way to {}", stop.successor.as_deref().unwrap_or("a new machine")),
    };
    format!("{}{pool}{host}, {way}: {}", stop.role, steps.join(" → "))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::finding::Id;

    #[test]
    fn a_message_cannot_drive_the_terminal_or_forge_a_line() {
        let finding = Finding::new(Id::HostUnreachable, "w1", "banner \x1b[2J\r\nok: upgraded\u{202e}", "None.");
        let text = console::strip_ansi_codes(&Page::PLAIN.finding(&finding)).into_owned();
        assert_eq!(text, "blocker[host-unreachable]: banner �[2J� ok: upgraded�\nhint: None.\n\n");
    }
}
