//! The taints that steer evicted pods away from nodes that have yet to be drained.

use super::node::{Identity, Taint};

const KEY: &str = "kupgrade/pending";
const EFFECT: &str = "PreferNoSchedule";
const MOST: usize = 3;

fn is_steering(taint: &Taint) -> bool {
    taint.key.starts_with(KEY)
}

/// How many taints it takes. The scheduler counts them, so they must outnumber a node's own.
pub fn weight<'a>(nodes: impl Iterator<Item = &'a Identity>) -> usize {
    let own =
        |node: &Identity| node.taints.iter().filter(|taint| taint.effect == EFFECT && !is_steering(taint)).count();
    (nodes.map(own).max().unwrap_or(0) + 1).min(MOST)
}

pub fn add(identity: &mut Identity, weight: usize) {
    for number in 1..=weight {
        let key = if number == 1 { KEY.to_owned() } else { format!("{KEY}-{number}") };
        identity.add_taint(Taint::new(&key, EFFECT));
    }
}

pub fn remove(identity: &mut Identity) {
    identity.taints.retain(|taint| !is_steering(taint));
}

pub fn is_on(identity: &Identity) -> bool {
    identity.taints.iter().any(is_steering)
}
