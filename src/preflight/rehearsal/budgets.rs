//! What the eviction API would say, worked out as the disruption controller does.

use std::collections::BTreeSet;

use crate::model::cluster::ClusterState;
use crate::model::pod::{Amount, Budget, Phase, Pod, WorkloadId};
use crate::model::words;

#[derive(Debug, PartialEq, Eq)]
pub enum Answer {
    Allows,
    /// Not as things stand, or not as far as kupgrade can tell.
    Doubtful(String),
    Never(String),
}

/// A budget's own sums.
pub struct Sums {
    /// How many pods it wants available, or why it cannot say.
    wanted: Result<usize, Answer>,
    ready: usize,
    /// How many would be ready if all were well.
    at_best: usize,
}

impl Sums {
    pub fn of(budget: &Budget, state: &ClusterState) -> Self {
        let covered: Vec<&Pod> = state.pods.in_namespace(&budget.namespace).filter(|pod| budget.covers(pod)).collect();
        let owners: BTreeSet<&WorkloadId> = covered.iter().filter_map(|pod| pod.workload.as_ref()).collect();
        let scale = || {
            owners.iter().try_fold(0, |sum, id| match state.workloads.get(*id) {
                _ if !id.is_replicated() => {
                    Err(Answer::Never(format!("it needs a count of replicas, and covers pods of {id}, which has none")))
                }
                Some(workload) => Ok(sum + workload.replicas),
                None if budget.allowed_now > 0 => Err(Answer::Allows),
                None => Err(Answer::Doubtful(format!(
                    "it allows no eviction now, and kupgrade cannot read the scale of {id}"
                ))),
            })
        };
        let no_pods = || Answer::Never("it expects no pod, so it has no eviction to spare".to_owned());
        let counted = || scale().and_then(|scale| if scale == 0 { Err(no_pods()) } else { Ok(scale) });
        let wanted = match (budget.max_unavailable, budget.min_available) {
            (Some(most), _) => counted().map(|scale| scale.saturating_sub(most.of(scale))),
            (None, Some(Amount::Count(least))) => Ok(least),
            (None, Some(least)) => counted().map(|scale| least.of(scale)),
            (None, None) => Err(Answer::Never("it sets neither minAvailable nor maxUnavailable".to_owned())),
        };
        let live = covered.iter().filter(|pod| pod.phase != Phase::Finished && !pod.terminating).count();
        Self {
            wanted,
            ready: covered.iter().filter(|pod| pod.serves()).count(),
            at_best: live.max(scale().unwrap_or(0)),
        }
    }

    /// `stranded` of the budget's pods have been evicted from this node, and can start nowhere else.
    pub fn answer(&self, budget: &Budget, pod: &Pod, stranded: usize) -> Answer {
        let wanted = match &self.wanted {
            _ if !pod.ready && budget.always_evicts_unready => return Answer::Allows,
            Ok(wanted) => *wanted,
            Err(Answer::Allows) => return Answer::Allows,
            Err(Answer::Doubtful(reason)) => return Answer::Doubtful(reason.clone()),
            Err(Answer::Never(reason)) => return Answer::Never(reason.clone()),
        };
        let (ready, wants) =
            (self.ready.saturating_sub(stranded), format!("it wants {} available", words::count(wanted, "pod")));
        if ready > wanted || (!pod.ready && wanted > 0 && ready >= wanted) {
            Answer::Allows
        } else if self.at_best <= wanted {
            Answer::Never(format!("{wants}, and covers {}", self.at_best))
        } else if self.at_best.saturating_sub(stranded) <= wanted {
            Answer::Never(format!(
                "{wants}, of {}, and the {stranded} evicted before this one can start on no other node",
                self.at_best
            ))
        } else {
            Answer::Doubtful(format!("{wants}, and only {ready} of {} are ready", self.at_best))
        }
    }
}
