//! One stream of events, shown as bars on a terminal, as lines in a log, or as JSON.

mod bars;
mod forecast;
mod json;
mod lines;
mod status;
mod tally;
mod text;

use std::cell::RefCell;
use std::io::{self, IsTerminal, Write};

use self::bars::Bars;
use self::lines::Lines;
use self::text::Page;
pub use self::text::clean;
use crate::model::event::Event;
use crate::world::Events;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Progress bars on a terminal, and timestamped lines elsewhere
    #[default]
    Text,
    /// One JSON object a line
    Json,
}

pub struct Display {
    mode: RefCell<Mode>,
    /// Whether to show what hooks print, and the like.
    verbose: bool,
}

enum Mode {
    Bars(Bars),
    Lines(Lines),
    Json,
    /// Standard output holds the command's product, so findings and the summary go to standard error.
    Aside,
}

impl Display {
    pub fn new(format: Format, verbose: bool) -> Self {
        let terminal = io::stdout().is_terminal() && std::env::var("TERM").is_ok_and(|term| term != "dumb");
        let mode = RefCell::new(match format {
            Format::Json => Mode::Json,
            Format::Text if terminal => Mode::Bars(Bars::default()),
            Format::Text => Mode::Lines(Lines::default()),
        });
        Self { mode, verbose }
    }

    pub fn aside() -> Self {
        Self { mode: RefCell::new(Mode::Aside), verbose: false }
    }

    /// To be called every few seconds, so that a log never falls silent.
    pub fn tick(&self) {
        if let Mode::Lines(lines) = &mut *self.mode.borrow_mut() {
            print(&lines.heartbeat());
        }
    }
}

impl Events for Display {
    fn emit(&self, event: Event) {
        if matches!(event, Event::Output { .. } | Event::Timing { .. }) && !self.verbose {
            return;
        }
        let mut mode = self.mode.borrow_mut();
        let page = match &*mode {
            Mode::Json => return print(&json::line(&event)),
            Mode::Bars(_) => Page::for_terminal(),
            Mode::Lines(_) | Mode::Aside => Page::PLAIN,
        };
        let text = match &event {
            Event::Finding(finding) => page.finding(finding),
            Event::Route(route) => page.route(route, self.verbose),
            Event::Status(status) => status::text(status),
            Event::Summary(summary) => page.summary(summary),
            _ => String::new(),
        };
        let to_stderr =
            matches!(*mode, Mode::Aside) || matches!(&event, Event::Summary(summary) if !summary.outcome.is_success());
        let write = || if to_stderr { drop(io::stderr().write_all(text.as_bytes())) } else { print(&text) };
        match &mut *mode {
            Mode::Bars(bars) => bars.show(&event, write),
            Mode::Lines(lines) => {
                print(&lines.show(&event));
                write();
            }
            Mode::Aside => write(),
            Mode::Json => {}
        }
    }
}

/// A reader that has gone away is no reason to stop in the middle of a node.
pub fn print(text: &str) {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()).ok();
}
