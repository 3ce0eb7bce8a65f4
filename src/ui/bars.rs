//! Progress on a terminal: a line for each thing that has ended, two for each that is under way,
//! and a bar for the whole.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use console::{Term, style, truncate_str};
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressState, ProgressStyle};

use super::stdout::print;
use super::tally::{Activity, Ended, MOST_SHOWN, Tally, Who};
use super::text::{Layout, VANISHED, clean, timing};
use crate::model::output::{Event, StepState, words};
use crate::model::upgrade::Step;

const FRAME: Duration = Duration::from_millis(100);

pub struct Bars {
    tally: Tally,
    multi: MultiProgress,
    overall: Option<ProgressBar>,
    rows: BTreeMap<Who, (ProgressBar, Step)>,
}

impl Default for Bars {
    fn default() -> Self {
        Self {
            tally: Tally::default(),
            multi: MultiProgress::with_draw_target(ProgressDrawTarget::stdout()),
            overall: None,
            rows: BTreeMap::new(),
        }
    }
}

impl Bars {
    /// `write` prints whatever text goes with the event, while the bars are out of its way.
    pub fn show(&mut self, event: &Event, write: impl FnOnce()) {
        let ended = self.tally.add(event);
        let ran = matches!(event, Event::Summary(_) | Event::ExecutionPlan(_))
            && self.overall.take().inspect(|bar| self.clear(bar)).is_some();
        if matches!(event, Event::Step { .. }) && self.overall.is_none() {
            let template = "{prefix:.dim}\n{wide_bar:.green/dim} {msg}  {span:>6}";
            self.overall = Some(self.multi.add(bar(template)));
            self.overall.iter().for_each(|bar| bar.enable_steady_tick(FRAME));
        }
        self.refresh();

        let width = self.tally.name_width;
        let name = |node: &Option<String>| clean(node.as_deref().unwrap_or_default());
        let line = match (event, ended) {
            (_, Some(ended)) => finished(&ended, width),
            (Event::Step { node, step, state: StepState::Failed, .. }, _) => {
                format!("{} {:width$} {:>6}  {step} failed\n", style("✗").red(), name(node), "")
            }
            (Event::Output { node, hook, line }, _) => {
                format!("  {:width$} {:8}{}\n", name(node), "", style(format!("{hook} | {}", clean(line))).dim())
            }
            (Event::Timing { phase, seconds }, _) => format!("{}\n", style(timing(phase, *seconds)).dim()),
            (Event::Vanished { node }, _) => {
                format!("{} {:width$} {:8}{VANISHED}\n", style("•").yellow(), clean(node), "")
            }
            (Event::Notice { node: None, message }, _) => {
                Layout::for_terminal().hang(&format!("{} ", style("•").yellow()), 2, message)
            }
            (Event::Notice { node, message }, _) => Layout::for_terminal().hang(
                &format!("{} {:width$} {:8}", style("•").yellow(), name(node), ""),
                width + 11,
                message,
            ),
            (Event::Waiting { node, reason: Some(reason) }, _) if !self.tally.active.contains_key(&Who::of(node)) => {
                format!("{}\n", style(format!("waiting: {}", clean(reason))).dim())
            }
            (
                Event::Finding(_)
                | Event::KeptEdit { .. }
                | Event::ExecutionPlan(_)
                | Event::Commands { .. }
                | Event::Check(_)
                | Event::Status(_)
                | Event::Summary(_),
                _,
            ) => if ran { "\n" } else { "" }.to_owned(),
            _ => return,
        };
        self.multi.suspend(|| {
            print(&line);
            write();
        });
    }

    fn clear(&self, bar: &ProgressBar) {
        bar.finish_and_clear();
        self.multi.remove(bar);
    }

    fn refresh(&mut self) {
        let gone: Vec<_> = self.rows.extract_if(.., |who, _| !self.tally.active.contains_key(who)).collect();
        gone.iter().for_each(|(_, (bar, _))| self.clear(bar));
        let Some(overall) = &self.overall else { return };
        for (who, activity) in &self.tally.active {
            if !self.rows.contains_key(who) && self.rows.len() < MOST_SHOWN {
                let row = self.multi.insert_before(overall, bar("{spinner:.cyan} {prefix}\n{wide_msg}"));
                row.enable_steady_tick(FRAME);
                self.rows.insert(who.clone(), (row, activity.step));
            }
            let Some((row, step)) = self.rows.get_mut(who) else { continue };
            if std::mem::replace(step, activity.step) != activity.step {
                row.reset_elapsed();
            }
            draw(row, who, activity, self.tally.name_width);
        }
        let crowd = if self.tally.active.len() > self.rows.len() { self.tally.crowd() } else { String::new() };
        overall.set_prefix(crowd);
        overall.set_length(self.tally.steps.1 as u64);
        overall.set_position(self.tally.steps.0 as u64);
        overall.set_message(self.tally.standing());
    }
}

fn look(template: &str) -> ProgressStyle {
    let span =
        |state: &ProgressState, out: &mut dyn Write| out.write_str(&words::span(state.elapsed())).unwrap_or_default();
    ProgressStyle::with_template(template)
        .unwrap_or_else(|_| ProgressStyle::default_bar())
        .progress_chars("━╸─")
        .tick_chars("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏ ")
        .with_key("span", span)
}

fn bar(template: &str) -> ProgressBar {
    ProgressBar::hidden().with_style(look(template))
}

fn draw(row: &ProgressBar, who: &Who, activity: &Activity, width: usize) {
    let step = activity.step;
    let name = clean(who.node().unwrap_or(&step.to_string()));
    let doing = match who.node() {
        Some(_) => {
            let (behind, ahead) =
                ("●".repeat(activity.behind.len()), "○".repeat(activity.steps.saturating_sub(activity.behind.len())));
            let (behind, ahead) = (style(behind).green(), style(ahead).dim());
            format!("{behind}{ahead} {}  {}", style(step).cyan(), style(step.summary()).dim())
        }
        None => step.summary().to_owned(),
    };
    // The template holds no text from outside: a brace in a name would be read as a placeholder.
    let waiting = activity.waiting.as_deref().map(clean);
    let second_line = if waiting.is_some() { "\n{wide_msg}" } else { "" };
    let room = usize::from(Term::stdout().size().1).saturating_sub(width + 12);
    row.set_style(look(&format!(
        "{{spinner:.cyan}} {{prefix:{width}!.bold}} {{span:>6}}  {}{second_line}",
        truncate_str(&doing, room, "…")
    )));
    row.set_prefix(name);
    row.set_message(waiting.map(|reason| format!("  {} {reason}", style("└ waiting:").yellow())).unwrap_or_default());
}

/// With room to spare, it also shows where the time went.
fn finished(ended: &Ended, width: usize) -> String {
    let slow = ended.steps.iter().filter(|(_, took)| ended.steps.len() > 1 && took.as_secs() > 0);
    let mut steps: Vec<String> = Vec::new();
    let (name, took) = (style(clean(&ended.name)).bold(), words::span(ended.took()));
    let line = format!("{} {name:width$} {took:>6}  {}", style("✓").green(), ended.what);
    let mut room = usize::from(Term::stdout().size().1).saturating_sub(console::measure_text_width(&line) + 2);
    let mut slow: Vec<_> = slow.collect();
    slow.sort_by_key(|(_, took)| std::cmp::Reverse(*took));
    for text in slow.into_iter().map(|(step, took)| format!("{step} {}", words::span(*took))) {
        let Some(left) = room.checked_sub(text.len() + 2) else { break };
        room = left;
        steps.push(text);
    }
    format!("{line}  {}\n", style(steps.join(", ")).dim())
}
