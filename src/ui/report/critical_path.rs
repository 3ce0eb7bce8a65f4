//! The chain of steps that decided how long a run took: each had to end before the next could start.

use crate::model::output::{History, Lane, Span};
use crate::model::upgrade::Step;

#[derive(Clone, Copy)]
struct Placed<'a> {
    lane: &'a Lane,
    span: &'a Span,
    /// Whether its node had no next step to go on to.
    is_last: bool,
}

/// From the first step to the last. The journal has only times, so a step that could have waited for
/// several others is taken to have waited for the one that ended last.
pub fn of(history: &History) -> Vec<(&Lane, &Span)> {
    let mut ended: Vec<Placed<'_>> = history.lanes.iter().flat_map(place).collect();
    ended.sort_by_key(|own| (own.span.start + own.span.took, own.span.start));
    let mut path = Vec::new();
    while let Some(step) = ended.pop() {
        path.push((step.lane, step.span));
        let follows_own = !opens(step.lane, step.span)
            && step.lane.own_spans().next().is_some_and(|first| first.start < step.span.start);
        let holds_up = |other: &Placed<'_>| match (other.lane.node == step.lane.node, other.span.step) {
            _ if other.span.start + other.span.took > step.span.start => false,
            (true, _) => true,
            _ if follows_own => false,
            (false, Step::Stage) => step.lane.node.is_none() || step.span.step == Step::Stage,
            (false, _) => other.is_last,
        };
        while ended.pop_if(|other| !holds_up(other)).is_some() {}
    }
    path.reverse();
    path
}

/// Whether it may have had to wait for another lane.
fn opens(lane: &Lane, span: &Span) -> bool {
    lane.node.is_none() || matches!(span.step, Step::Stage | Step::Gate)
}

fn place(lane: &Lane) -> impl Iterator<Item = Placed<'_>> {
    lane.spans.iter().enumerate().map(move |(index, span)| {
        let next = lane.spans.get(index + 1);
        Placed { lane, span, is_last: next.is_none_or(|next| opens(lane, next)) }
    })
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use serde_json::{from_value, json};

    use crate::model::output::History;
    use crate::model::upgrade::{Hop, Record};

    /// Each step is `NODE STEP START END`, in seconds.
    fn path(steps: &[&str]) -> String {
        let mut records = vec![(Timestamp::UNIX_EPOCH, Record::Opened(Hop::default()))];
        for step in steps {
            let [node, step, start, end] = step.split(' ').collect::<Vec<_>>()[..] else { panic!("{step}") };
            for (second, record) in [(start, "intent"), (end, "done")] {
                let record = json!({ "record": record, "node": (node != "-").then_some(node), "step": step });
                records.push((Timestamp::from_second(second.parse().unwrap()).unwrap(), from_value(record).unwrap()));
            }
        }
        records.sort_by_key(|(time, _)| *time);
        let history = History::of("", records).remove(0);
        let steps = super::of(&history).into_iter().map(|(lane, span)| format!("{} {}", lane.name(), span.step));
        steps.collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn staging_is_on_it_only_where_something_has_waited_for_that() {
        let steps = [
            "cp1 stage 0 5",
            "w1 stage 0 3",
            "- snapshot 5 6",
            "w2 stage 3 10",
            "w3 stage 10 30",
            "w1 gate 6 7",
            "w1 ready 7 9",
            "w2 gate 10 11",
            "w2 ready 11 31",
            "w3 gate 31 32",
            "- verify 32 33",
        ];
        assert_eq!(path(&steps), "w1 stage, w2 stage, w2 gate, w2 ready, w3 gate, cluster verify");
    }

    #[test]
    fn of_nodes_that_go_together_it_follows_the_one_that_made_room() {
        let steps = [
            "- addons 0 1",
            "w1 gate 1 2",
            "w2 gate 1 3",
            "w1 drain 2 8",
            "w2 drain 3 11",
            "w1 ready 8 10",
            "w2 ready 11 15",
            "w3 gate 12 13",
            "w3 drain 13 14",
            "w3 ready 16 20",
            "- verify 20 21",
        ];
        assert_eq!(
            path(&steps),
            "cluster addons, w1 gate, w1 drain, w1 ready, w3 gate, w3 drain, w3 ready, cluster verify"
        );
    }
}
