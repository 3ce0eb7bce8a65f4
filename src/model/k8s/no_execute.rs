//! Giving a Node a NoExecute taint back deletes the pods that do not tolerate it, past any
//! PodDisruptionBudget. While there are such pods, the same taint with NoSchedule stands in for it.

use super::node::{NodeMetadata, Taint};
use super::pod::Pod;

fn stand_ins(saved: &NodeMetadata) -> impl Iterator<Item = (&Taint, Taint)> {
    let no_execute = saved.taints.iter().filter(|taint| taint.effect == "NoExecute");
    no_execute.map(|taint| (taint, Taint { effect: "NoSchedule".to_owned(), ..taint.clone() }))
}

/// Makes `edited` safe to write over `live`, and gives the taints that have to wait.
pub fn hold_back(saved: &NodeMetadata, live: &NodeMetadata, edited: &mut NodeMetadata, pods: &[Pod]) -> Vec<Taint> {
    take_up(saved, edited);
    let mut held = Vec::new();
    for (taint, stand_in) in stand_ins(saved).filter(|(taint, _)| !live.taints.contains(taint)) {
        let would_go = |pod: &Pod| pod.is_to_evict() && !pod.requirements.placement.tolerates(taint);
        if edited.taints.contains(taint) && pods.iter().any(would_go) {
            edited.taints.retain(|other| other != taint);
            edited.add_taint(stand_in);
            held.push(taint.clone());
        }
    }
    held
}

/// Turns each stand-in into the taint that it stands for.
pub fn take_up(saved: &NodeMetadata, metadata: &mut NodeMetadata) {
    for (taint, stand_in) in stand_ins(saved).filter(|(_, stand_in)| !saved.taints.contains(stand_in)) {
        if metadata.taints.extract_if(.., |other| *other == stand_in).count() > 0 {
            metadata.add_taint(taint.clone());
        }
    }
}
