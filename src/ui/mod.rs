//! One stream of events, shown as bars on a terminal, as lines in a log, or as JSON.

mod bars;
pub mod checkup;
mod forecast;
mod json;
mod lines;
pub mod log;
mod maintenance;
mod pages;
pub mod prometheus;
pub mod report;
mod status;
mod stdout;
mod tally;
#[cfg(test)]
mod tests;
mod text;

use std::cell::{Cell, RefCell};
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use tokio::time::Instant;

use self::bars::Bars;
use self::lines::Lines;
use self::pages::Pages;
use self::stdout::print;
pub use self::stdout::{deliver, is_taken};
use self::text::Layout;
pub use self::text::clean;
use crate::model::output::{Event, Outcome};
use crate::ports::Events;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Progress bars on a terminal, and timestamped lines elsewhere
    #[default]
    Text,
    /// One JSON object a line
    Json,
}

/// Some CI systems end a job that prints nothing for a minute.
const LONGEST_SILENCE: Duration = Duration::from_secs(45);

pub struct Display {
    mode: RefCell<Mode>,
    pages: RefCell<Pages>,
    last_line: Cell<Instant>,
    /// Whether to show what hooks print, and the like.
    verbose: bool,
}

enum Mode {
    Bars(Bars),
    Lines(Lines),
    Json,
    /// Standard output holds the command's product, so findings and the summary go to standard error.
    Aside,
    /// The same for cron, which mails whatever is printed: only an error is.
    Silent,
}

impl Mode {
    fn heartbeat(&self) -> String {
        match self {
            Self::Lines(lines) => lines.heartbeat(),
            Self::Json => json::line(&Event::Notice { node: None, message: text::STILL_WORKING.to_owned() }),
            Self::Bars(_) | Self::Aside | Self::Silent => String::new(),
        }
    }
}

impl Display {
    pub fn new(format: Format, verbose: bool) -> Self {
        let terminal = io::stdout().is_terminal() && std::env::var("TERM").is_ok_and(|term| term != "dumb");
        let mode = RefCell::new(match format {
            Format::Json => Mode::Json,
            Format::Text if terminal => Mode::Bars(Bars::default()),
            Format::Text => Mode::Lines(Lines::default()),
        });
        Self { mode, verbose, ..Self::aside() }
    }

    pub fn aside() -> Self {
        Self {
            mode: RefCell::new(Mode::Aside),
            pages: RefCell::default(),
            verbose: false,
            last_line: Cell::new(Instant::now()),
        }
    }

    pub fn silent() -> Self {
        Self { mode: RefCell::new(Mode::Silent), ..Self::aside() }
    }

    /// To be called every few seconds, so that a log never falls silent.
    pub fn tick(&self) {
        if self.last_line.get().elapsed() >= LONGEST_SILENCE {
            self.say(&self.mode.borrow().heartbeat());
        }
    }

    fn say(&self, text: &str) {
        if !text.is_empty() {
            self.last_line.set(Instant::now());
            print(text);
        }
    }
}

fn is_error(event: &Event) -> bool {
    matches!(event, Event::Summary(summary) if !matches!(summary.outcome, Outcome::Clear | Outcome::NeedsAttention))
}

impl Events for Display {
    fn emit(&self, event: Event) {
        if matches!(event, Event::Output { .. } | Event::Timing { .. }) && !self.verbose {
            return;
        }
        let mut mode = self.mode.borrow_mut();
        let page = match &*mode {
            Mode::Json => return self.say(&json::line(&event)),
            Mode::Bars(_) => Layout::for_terminal(),
            Mode::Silent if !is_error(&event) => return,
            Mode::Lines(_) | Mode::Aside | Mode::Silent => Layout::PLAIN,
        };
        let text = self.pages.borrow_mut().show(&event, page, self.verbose);
        let to_stderr =
            matches!(*mode, Mode::Aside) || matches!(&event, Event::Summary(summary) if !summary.outcome.is_success());
        let write = || if to_stderr { drop(io::stderr().write_all(text.as_bytes())) } else { print(&text) };
        match &mut *mode {
            Mode::Bars(bars) => bars.show(&event, write),
            Mode::Lines(lines) => {
                self.say(&lines.show(&event));
                write();
            }
            Mode::Aside | Mode::Silent => write(),
            Mode::Json => {}
        }
    }
}
