//! A run's log as text.

use super::text::clean;
use crate::log::{Entry, Kind};

pub fn line(entry: &Entry) -> String {
    let (host, text) = (entry.host.as_deref().unwrap_or("(local)"), &entry.text);
    let mut text = match entry.kind {
        Kind::Message => text.clone(),
        Kind::Run => format!("run {text}"),
        Kind::Command => format!("{host} $ {text}"),
        Kind::Output => format!("{host} | {text}"),
        Kind::Request => format!("(API) {text}"),
    };
    text.extend(
        entry.status.as_ref().map(|status| format!(" → {status}, in {:.2}s", entry.seconds.unwrap_or_default())),
    );
    let step = entry.scope.step.map_or_else(|| "-".to_owned(), |step| step.to_string());
    let node = clean(entry.scope.node.as_deref().unwrap_or("cluster"));
    format!("{:.3} {node:8} {step:12} {}\n", entry.time, clean(&text))
}
