//! Findings, the execution plan and the summary as text.

use std::collections::BTreeSet;

use console::{Term, style};
use textwrap::{Options, WordSeparator, WordSplitter};

use crate::model::host::drift::edit::KeptEdit;
use crate::model::output::{
    Change, Command, Finding, NodeTaskView, Outage, Outcome, PathView, PhaseView, PlanView, Severity, StopView,
    Summary, words,
};
use crate::model::upgrade::{Step, Strategy};

pub const VANISHED: &str = "has left the cluster, so it is done";
pub const STILL_WORKING: &str = "still working";

const NO_WAY_BACK: &str = "from now on `rollback` returns only workers, and the rest takes `restore`";

/// Of a pool's workers, in an execution plan.
const WORKERS_SHOWN: usize = 12;

pub fn timing(phase: &str, seconds: f64) -> String {
    // The JSON has the name that was published.
    let what = if phase == "rehearsal" { "simulating the drains".to_owned() } else { format!("reading the {phase}") };
    format!("{what} took {seconds:.2} s")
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

/// For an HTML element's text, or an attribute in double quotes.
pub fn html(text: &str) -> String {
    clean(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

#[derive(Clone, Copy)]
pub struct Layout {
    width: usize,
}

impl Layout {
    /// A log is searched by line, so its lines are never broken.
    pub const PLAIN: Self = Self { width: 1 << 20 };

    pub fn for_terminal() -> Self {
        Self { width: usize::from(Term::stdout().size().1).clamp(40, 140) }
    }

    /// `text` after `lead`, with further lines indented by `indent`.
    pub fn hang(self, lead: &str, indent: usize, text: &str) -> String {
        let indent = " ".repeat(indent);
        let options = Options::new(self.width).initial_indent(lead).subsequent_indent(&indent).break_words(false);
        let options = options.word_separator(WordSeparator::AsciiSpace).word_splitter(WordSplitter::NoHyphenation);
        textwrap::fill(&clean(text), options) + "\n"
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
        let hint = (!finding.allowed).then_some(&*finding.hint);
        self.account(&format!("{lead} "), &finding.message, &finding.details, hint) + "\n"
    }

    pub fn edits(self, title: &str, edits: &[KeptEdit]) -> String {
        let mut text = format!("{}\n", style(title).bold());
        for group in edits.chunk_by(|one, other| (&one.place, &one.nodes) == (&other.place, &other.nodes)) {
            for (index, KeptEdit { nodes, place, edit, note }) in group.iter().enumerate() {
                let on = if nodes.is_empty() { String::new() } else { format!(", on {}", words::some(nodes)) };
                text.extend((index == 0).then(|| self.hang("  ", 4, &format!("{place}{on}"))));
                text += &self.hang("    ", 6, &note.iter().fold(edit.clone(), |edit, note| format!("{edit} ({note})")));
            }
        }
        text + "\n"
    }

    /// Unless it is to be `whole`, a long pool is cut short.
    pub fn execution(self, execution: &PlanView, whole: bool) -> String {
        let names = execution.phases.iter().map(|phase| match phase {
            PhaseView::Node(stop) => stop.node.len(),
            PhaseView::Cluster { step } => step.to_string().len(),
            PhaseView::Stage { .. } => 0,
        });
        let columns = (execution.phases.len().to_string().len() + 1, names.max().unwrap_or(0).clamp(8, 32));
        let indent = columns.0 + columns.1 + 4;
        let mut text = execution.path.as_ref().map(path).unwrap_or_default() + &heading(execution);
        let share_a_pool = |one: &PhaseView, other: &PhaseView| matches!((one, other), (PhaseView::Node(one), PhaseView::Node(other)) if one.role == other.role && one.pool == other.pool);
        let mut number = 1;
        for phases in execution.phases.chunk_by(share_a_pool) {
            let shown = if whole { phases.len() } else { phases.len().min(WORKERS_SHOWN) };
            text.extend((number..).zip(&phases[..shown]).map(|(number, phase)| self.phase(number, phase, columns)));
            if execution.way_back_ends_at == Some(number - 1) {
                text += &self.hang(
                    &format!("{:indent$}{} ", "", style("the way back ends here:").yellow()),
                    indent,
                    NO_WAY_BACK,
                );
            }
            if shown < phases.len() {
                let more = phases.len() - shown;
                text += &self.hang(&" ".repeat(indent), indent, &format!("and {more} more; -v lists them"));
            }
            if let [PhaseView::Node(NodeTaskView { at_once: at_once @ 2.., .. }), _, ..] = phases {
                text += &self.hang(&" ".repeat(indent), indent, &format!("these go up to {at_once} at a time"));
            }
            number += phases.len();
        }
        let outages = if whole { execution.outages.len() } else { execution.outages.len().min(WORKERS_SHOWN) };
        let down = format!("{} ", style("down:").yellow());
        for Outage { workload, node, reason } in &execution.outages[..outages] {
            text += &self.hang(&down, 6, &format!("{workload}, in {node}'s {}: {reason}", execution.kind));
        }
        if outages < execution.outages.len() {
            text += &self.hang(&down, 6, &format!("{} more; -v lists them", execution.outages.len() - outages));
        }
        text.extend(execution.notes.iter().map(|note| self.hang(&format!("{} ", style("note:").cyan()), 6, note)));
        text + "\n"
    }

    fn phase(self, number: usize, phase: &PhaseView, (digits, width): (usize, usize)) -> String {
        let indent = digits + width + 4;
        let (name, what) = match phase {
            PhaseView::Stage { nodes } => (
                style(Step::Stage.to_string()),
                format!("{} on {}", Step::Stage.summary(), words::count(nodes.len(), "node")),
            ),
            PhaseView::Cluster { step } => (style(step.to_string()), step.summary().to_owned()),
            PhaseView::Node(stop) => (style(clean(&stop.node)).bold(), task(stop)),
        };
        let mut text = self.hang(&format!("{:>digits$}  {name:width$}  ", style(number).dim()), indent, &what);
        if let PhaseView::Node(NodeTaskView { moves, .. }) = phase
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
            Outcome::Upgraded
            | Outcome::NothingToDo
            | Outcome::Aborted
            | Outcome::RolledBack
            | Outcome::Restored
            | Outcome::Configured
            | Outcome::Renewed
            | Outcome::Clear => style("ok:").green(),
            Outcome::NeedsAttention => style("warning:").yellow().for_stderr(),
            Outcome::Stopped | Outcome::Interrupted => style("stopped:").yellow().for_stderr(),
            Outcome::Failed | Outcome::Invalid | Outcome::Blocked | Outcome::Locked => {
                style("error:").red().for_stderr()
            }
        };
        let message = [concerns, std::slice::from_ref(&summary.message)].concat().join("; ");
        self.account(&format!("{} ", lead.bold()), &message, &summary.details, summary.hint.as_deref())
    }
}

/// Each column is as wide as its widest cell.
pub fn table<const N: usize>(indent: &str, head: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: Vec<[String; N]> =
        [head.map(str::to_owned)].into_iter().chain(rows.map(|row| row.map(|cell| clean(&cell)))).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells: Vec<String> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        format!("{indent}{}\n", cells.join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

fn path(PathView { stops, drains_saved }: &PathView) -> String {
    let row = |stop: &StopView| {
        let etcd: Vec<String> = stop.etcd.iter().map(ToString::to_string).collect();
        [
            stop.version.to_string(),
            if etcd.is_empty() { "stays".to_owned() } else { etcd.join(" → ") },
            words::some(&stop.undrained),
            words::some(&stop.drained),
            stop.evictions.to_string(),
        ]
    };
    let head = ["stop", "etcd", "static pods only", "drained", "evictions"];
    let text = format!("{}\n{}", style("Path").bold(), table("  ", head, stops.iter().map(row)));
    let drains: usize = stops.iter().map(|stop| stop.drained.len()).sum();
    format!(
        "{text}  {} in all: {drains_saved} fewer than with one for each node at each stop.\n\n",
        words::count(drains, "drain")
    )
}

fn heading(execution: &PlanView) -> String {
    if execution.from == execution.to {
        return format!("{}\n", style(format!("Execution plan, at {}", execution.to)).bold());
    }
    let width = execution.versions.iter().map(|change| change.component.len()).max().unwrap_or(0);
    let mut text = String::new();
    for Change { component, from, to } in &execution.versions {
        let to = to.map_or("kubeadm's choice".to_owned(), |to| to.to_string());
        text += &format!("  {component:width$}  {} → {to}\n", words::some(from));
    }
    if !text.is_empty() {
        text = format!("{}\n{text}\n", style("Versions").bold());
    }
    let of = if execution.kind.is_upgrade() { String::new() } else { format!(" of the {},", execution.kind) };
    format!("{text}{}\n", style(format!("Execution plan{of} from {} to {}", execution.from, execution.to)).bold())
}

fn task(stop: &NodeTaskView) -> String {
    let routine = |step: &&Step| {
        matches!(step, Step::Gate | Step::Remember | Step::Register | Step::Ready)
            || (matches!(step, Step::Install | Step::Provision) && stop.steps.contains(&Step::Join))
    };
    let steps: Vec<String> =
        stop.steps.iter().filter(|step| stop.resumed || !routine(step)).map(ToString::to_string).collect();
    let host = if stop.host.to_string() == stop.node { String::new() } else { format!(" at {}", stop.host) };
    let pool = stop.pool.as_ref().map(|pool| format!(" in {pool}")).unwrap_or_default();
    let strategy = match stop.strategy {
        _ if stop.dead && !stop.steps.contains(&Step::Join) => "dead".to_owned(),
        _ if stop.resumed => "resume".to_owned(),
        _ if matches!(stop.steps.last(), Some(Step::Emulate | Step::RollBack)) => "in place".to_owned(),
        Strategy::Replace => "replace".to_owned(),
        Strategy::InPlace => "in place".to_owned(),
        Strategy::NewMachine => format!("replace with {}", stop.replacement.as_deref().unwrap_or("a new machine")),
    };
    format!("{}{pool}{host}, {strategy}: {}", stop.role, steps.join(" → "))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::output::Id;

    #[test]
    fn a_message_cannot_drive_the_terminal_or_forge_a_line() {
        let finding = Finding::new(Id::HostUnreachable, "w1", "banner \x1b[2J\r\nok: upgraded\u{202e}", "None.");
        let text = console::strip_ansi_codes(&Layout::PLAIN.finding(&finding)).into_owned();
        assert_eq!(text, "blocker[host-unreachable]: banner �[2J� ok: upgraded�\nhint: None.\n\n");
    }
}
