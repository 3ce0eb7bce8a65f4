//! The page's timeline: a lane for each node, and a bar for each step.

use std::collections::BTreeSet;
use std::ptr::from_ref;
use std::time::Duration;

use crate::model::output::{History, Lane, Span, SpanEnd, words};
use crate::model::upgrade::Step;
use crate::ui::text::html;

/// With more lanes than this, they are thin, and only some have their names beside them.
const ROOMY_LANES: usize = 40;
const THIN_LANES_TO_A_NAME: usize = 10;
const TICK_SECONDS: [u64; 12] = [1, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 3 * 3600, 12 * 3600];
const MOST_TICKS: u64 = 10;

/// The class of a step's bar, and its words in the legend.
fn kind(span: &Span) -> (&'static str, &'static str) {
    match span.step {
        _ if matches!(span.ending, SpanEnd::Failed(_)) => ("failed", "failed"),
        Step::Stage => ("stage", "stage"),
        Step::Drain => ("drain", "drain"),
        Step::Leave | Step::Reset | Step::Delete | Step::Register | Step::Destroy => ("out", "leave, reset"),
        Step::Install | Step::Reboot | Step::Provision => ("install", "install"),
        Step::Join | Step::Etcd | Step::Kubeadm | Step::Upgrade | Step::Restart | Step::Advance | Step::Addons => {
            ("join", "kubeadm, restart")
        }
        Step::Ready | Step::Verify => ("ready", "ready, verify"),
        step if step.traits().hook.is_some() => ("hook", "hooks"),
        _ => ("check", "checks, records"),
    }
}

pub fn draw(history: &History, critical_path: &[(&Lane, &Span)]) -> String {
    let percent =
        |time: Duration| format!("{:.2}%", 100.0 * time.as_secs_f64() / history.took.as_secs_f64().max(0.001));
    let is_thin = history.lanes.len() > ROOMY_LANES;
    let path: BTreeSet<*const Span> = critical_path.iter().map(|(_, span)| from_ref(*span)).collect();
    let lane = |(number, lane): (usize, &Lane)| {
        let bar = |span: &Span| {
            let is_critical = path.contains(&from_ref(span));
            let (left, width, title) = (percent(span.start), percent(span.took), title(lane, span, is_critical));
            let class = format!("{}{}", kind(span).0, if is_critical { " critical" } else { "" });
            let label = if is_thin { String::new() } else { format!("<span>{}</span>", span.step) };
            format!(r#"<i class="{class}" style="left:{left};width:{width}" title="{title}">{label}</i>"#)
        };
        let name = if is_thin && number % THIN_LANES_TO_A_NAME != 0 { String::new() } else { html(lane.name()) };
        let bars: String = lane.spans.iter().map(bar).collect();
        format!("<div class=\"lane\"><b>{name}</b><div>{bars}</div></div>\n")
    };
    let seconds = history.took.as_secs();
    let tick = TICK_SECONDS.into_iter().find(|tick| seconds / tick < MOST_TICKS).unwrap_or(seconds / MOST_TICKS);
    let ticks = (0..=seconds / tick).map(|number| Duration::from_secs(number * tick));
    let mut rules: String =
        ticks.map(|time| format!(r#"<u style="left:{}">{}</u>"#, percent(time), words::span(time))).collect();
    rules.extend(
        history.resumes.iter().map(|time| format!(r#"<u class="resume" style="left:{}"></u>"#, percent(*time))),
    );

    let mut kinds: Vec<_> = history.spans().map(|(_, span)| kind(span)).collect();
    let mut seen = BTreeSet::new();
    kinds.retain(|kind| seen.insert(*kind));
    kinds.extend((!path.is_empty()).then_some(("critical", "critical path")));
    kinds.extend((!history.resumes.is_empty()).then_some(("resume", "resumed; the pause is left out")));
    let legend: String =
        kinds.iter().map(|(class, words)| format!(r#"<span><i class="{class}"></i>{words}</span>"#)).collect();
    format!(
        "<p class=\"legend\">{legend}</p>\n<div class=\"timeline{}\"><div class=\"rules\">{rules}</div>\n{}</div>\n",
        if is_thin { " thin" } else { "" },
        history.lanes.iter().enumerate().map(lane).collect::<String>()
    )
}

fn title(lane: &Lane, span: &Span, is_critical: bool) -> String {
    let ending = match &span.ending {
        SpanEnd::Done => String::new(),
        SpanEnd::Failed(error) => format!(", failed: {error}"),
        SpanEnd::Open => ", not ended".to_owned(),
        SpanEnd::CutShort => ", cut short".to_owned(),
    };
    let first = format!("{}: {}, {}{ending}", lane.name(), span.step, words::span(span.took));
    let waits = span
        .waits
        .iter()
        .map(|wait| format!("waited {}: {}", words::span(Duration::from_millis(wait.millis)), wait.reason));
    let critical = is_critical.then(|| "on the critical path".to_owned());
    [first].into_iter().chain(critical).chain(waits).map(|line| html(&line)).collect::<Vec<_>>().join("&#10;")
}
