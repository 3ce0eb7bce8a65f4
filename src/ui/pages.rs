//! The events that are shown as whole paragraphs, and what has been shown of them already.

use std::collections::BTreeSet;

use super::text::Layout;
use super::{checkup, maintenance, status};
use crate::model::output::Event;

#[derive(Default)]
pub struct Pages {
    findings: BTreeSet<String>,
    concerns: Vec<String>,
}

impl Pages {
    pub fn show(&mut self, event: &Event, page: Layout, verbose: bool) -> String {
        match event {
            // A run that looks again finds much of it again.
            Event::Finding(finding) => {
                Some(page.finding(finding)).filter(|text| self.findings.insert(text.clone())).unwrap_or_default()
            }
            Event::KeptEdit { edits } => Some(page.edits("Hand edits that are kept", edits))
                .filter(|text| self.findings.insert(text.clone()))
                .unwrap_or_default(),
            Event::Diff { nodes } => maintenance::diffs(page, nodes, verbose),
            Event::Certificates { certificates } => maintenance::certificates(certificates, verbose),
            Event::ExecutionPlan(execution) => page.execution(execution, verbose),
            Event::Commands { commands } => page.commands(commands),
            Event::Check(own) => checkup::page(page, own, verbose),
            Event::Status(status) => {
                self.concerns = status::concerns(status);
                status::text(status)
            }
            Event::Summary(summary) => {
                let mut summary = summary.clone();
                // Those are a hook's last lines, and all of its lines have been shown.
                summary.details.retain(|detail| !(verbose && detail.starts_with("| ")));
                page.summary(&summary, &self.concerns)
            }
            _ => String::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::output::{Cause, Finding, Id, Outcome, RunState, Status, StepState, Summary};
    use crate::model::upgrade::Step;
    use crate::ui::lines::Lines;

    fn shown(events: &[Event]) -> String {
        let (mut lines, mut pages) = (Lines::default(), Pages::default());
        let text: String =
            events.iter().map(|event| lines.show(event) + &pages.show(event, Layout::PLAIN, true)).collect();
        console::strip_ansi_codes(&text).into_owned()
    }

    #[test]
    fn nothing_is_printed_twice() {
        let (node, finding) = (Some("w1".to_owned()), Finding::new(Id::LowDisk, "w1", "a finding", "None."));
        let problem = Cause::Refused {
            reason: "w1: join failed: the cause\nthe cause\nits log\nits log\n| a hook's line".into(),
        };
        let waiting = Event::Waiting { node: None, reason: Some("a wait".into()) };
        let text = shown(&[
            Event::Finding(finding.clone()),
            Event::Finding(finding),
            waiting.clone(),
            waiting,
            Event::Output { node: node.clone(), hook: "gate".into(), line: "a hook's line".into() },
            Event::Step { node, step: Step::Join, state: StepState::Failed, error: Some("the cause".into()) },
            Event::Summary(Summary::of(Err(problem.into()))),
        ]);
        for part in ["a finding", "a wait", "the cause", "its log", "a hook's line"] {
            assert_eq!(text.matches(part).count(), 1, "{part}: {text}");
        }
    }

    #[test]
    fn status_says_ok_only_when_all_is_well() {
        let (well, down) = (Some(Vec::new()), Some(vec!["w9".to_owned()]));
        for (state, error, not_ready, last_line) in [
            (RunState::Finished, None, well.clone(), "ok: 1 of 2 nodes done"),
            (
                RunState::Unfinished,
                Some("no".to_owned()),
                well.clone(),
                "warning: the run has failed; 1 of 2 nodes done",
            ),
            (RunState::Unfinished, None, well, "warning: the run is unfinished; 1 of 2 nodes done"),
            (RunState::None, None, down, "warning: w9 is not Ready; 1 of 2 nodes done"),
            (RunState::Finished, None, None, "warning: the API does not answer; 1 of 2 nodes done"),
        ] {
            let status = Status {
                state,
                hop: None,
                holder: None,
                soaking_since: None,
                step: None,
                error,
                nodes: Vec::new(),
                not_ready,
            };
            let text =
                shown(&[Event::Status(status), Event::Summary(Summary::new(Outcome::Clear, "1 of 2 nodes done"))]);
            assert_eq!(text.lines().last(), Some(last_line));
        }
    }
}
