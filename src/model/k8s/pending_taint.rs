//! The taints that keep evicted pods away from nodes that have yet to be drained.

use super::node::{NodeMetadata, Taint};

const KEY: &str = "kupgrade/pending";
const EFFECT: &str = "PreferNoSchedule";
const MOST: usize = 3;

fn is_pending_taint(taint: &Taint) -> bool {
    taint.key.starts_with(KEY)
}

/// How many taints it takes. The scheduler counts them, so they must outnumber a node's own.
pub fn weight<'a>(nodes: impl Iterator<Item = &'a NodeMetadata>) -> usize {
    let own = |node: &NodeMetadata| {
        node.taints.iter().filter(|taint| taint.effect == EFFECT && !is_pending_taint(taint)).count()
    };
    (nodes.map(own).max().unwrap_or(0) + 1).min(MOST)
}

pub fn add(metadata: &mut NodeMetadata, weight: usize) {
    for number in 1..=weight {
        let key = if number == 1 { KEY.to_owned() } else { format!("{KEY}-{number}") };
        metadata.add_taint(Taint::new(&key, EFFECT));
    }
}

pub fn remove(metadata: &mut NodeMetadata) {
    metadata.taints.retain(|taint| !is_pending_taint(taint));
}

pub fn is_on(metadata: &NodeMetadata) -> bool {
    metadata.taints.iter().any(is_pending_taint)
}
