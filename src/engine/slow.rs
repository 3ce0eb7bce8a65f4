//! Tells what a job or a hook has printed last, once it has been slow.

use std::cell::RefCell;
use std::time::Duration;

use tokio::time::sleep;

use super::stopwatch::Stopwatch;
use crate::model::output::Event;
use crate::ports::Events;

const SLOW: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_secs(5);

pub type LastLine = RefCell<Option<String>>;

pub struct Slow<'a> {
    pub events: &'a dyn Events,
    pub stopwatch: &'a Stopwatch<'a>,
    pub node: Option<String>,
    /// Such as `the join job`.
    pub what: String,
}

impl Slow<'_> {
    pub async fn watch<T>(&self, last_line: &LastLine, work: impl Future<Output = T>) -> T {
        let mut told: Option<String> = None;
        let tell = async {
            sleep(SLOW).await;
            loop {
                // A line that only counts the seconds is not news.
                let gist = |line: &String| line.replace(|c: char| c.is_ascii_digit(), "");
                let line = last_line.borrow().clone().filter(|line| Some(gist(line)) != told.as_ref().map(gist));
                if let Some(line) = line {
                    self.events.emit(Event::Waiting {
                        node: self.node.clone(),
                        reason: Some(format!("{}: {line}", self.what)),
                    });
                    // What it prints is not for the checkpoint.
                    self.stopwatch.note(self.node.clone(), Some(self.what.clone()));
                    told = Some(line);
                }
                sleep(PAUSE).await;
            }
        };
        let ended = tokio::select! {
            biased;
            ended = work => ended,
            never = tell => never,
        };
        if told.is_some() {
            self.stopwatch.emit(Event::Waiting { node: self.node.clone(), reason: None });
        }
        ended
    }
}
