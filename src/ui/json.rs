//! Events as JSON Lines.

use jiff::Timestamp;
use serde::Serialize;

use crate::model::output::Event;

#[derive(Serialize)]
struct Line<'a> {
    #[serde(flatten)]
    event: &'a Event,
    time: String,
}

pub fn line(event: &Event) -> String {
    if matches!(event, Event::Waiting { reason: None, .. }) {
        return String::new();
    }
    let line = Line { event, time: format!("{:.3}", Timestamp::now()) };
    serde_json::to_string(&line).map(|text| text + "\n").unwrap_or_default()
}
