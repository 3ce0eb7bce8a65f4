//! What the eviction API would say, worked out as the disruption controller does.

use std::collections::BTreeSet;

use super::obstacle::Obstacle;
use crate::model::cluster::ClusterState;
use crate::model::pod::{Amount, Budget, Phase, Pod, WorkloadId};
use crate::model::words;

const ONE_AT_A_TIME: &str = "Change the budget to `maxUnavailable: 1`.";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Allows,
    /// Not as things stand, or not as far as kupgrade can tell.
    Doubtful(Cause),
    Never(Cause),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    pub reason: String,
    pub hint: String,
}

impl Cause {
    pub fn new(reason: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { reason: reason.into(), hint: hint.into() }
    }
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
                _ if !id.is_replicated() => Err(Answer::Never(Cause::new(
                    format!("it needs a count of replicas, and covers pods of {id}, which has none"),
                    format!("Take the pods of {id} out of the budget's selector."),
                ))),
                Some(workload) => Ok(sum + workload.replicas),
                None if budget.allowed_now > 0 => Err(Answer::Allows),
                None => Err(Answer::Doubtful(Cause::new(
                    format!("it allows no eviction now, and kupgrade cannot read the scale of {id}"),
                    "Add a replica, or relax the budget.",
                ))),
            })
        };
        let no_pods =
            || Answer::Never(Cause::new("it expects no pod, so it has no eviction to spare", "Delete the budget."));
        let counted = || scale().and_then(|scale| if scale == 0 { Err(no_pods()) } else { Ok(scale) });
        let wanted = match (budget.max_unavailable, budget.min_available) {
            (Some(most), _) => counted().map(|scale| scale.saturating_sub(most.of(scale))),
            (None, Some(Amount::Count(least))) => Ok(least),
            (None, Some(least)) => counted().map(|scale| least.of(scale)),
            (None, None) => {
                Err(Answer::Never(Cause::new("it sets neither minAvailable nor maxUnavailable", ONE_AT_A_TIME)))
            }
        };
        let live = covered.iter().filter(|pod| pod.phase != Phase::Finished && !pod.terminating).count();
        Self {
            wanted,
            ready: covered.iter().filter(|pod| pod.serves()).count(),
            at_best: live.max(scale().unwrap_or(0)),
        }
    }

    /// `stranded` has what holds each of the budget's pods that has been evicted from this node, and can start nowhere else.
    pub fn answer(&self, budget: &Budget, pod: &Pod, stranded: &[Obstacle<'_>]) -> Answer {
        let wanted = match &self.wanted {
            _ if !pod.ready && budget.always_evicts_unready => return Answer::Allows,
            Ok(wanted) => *wanted,
            Err(answer) => return answer.clone(),
        };
        let (ready, wants) =
            (self.ready.saturating_sub(stranded.len()), format!("it wants {} available", words::count(wanted, "pod")));
        if ready > wanted || (!pod.ready && wanted > 0 && ready >= wanted) {
            Answer::Allows
        } else if self.at_best <= wanted {
            let hint = match budget.min_available {
                Some(Amount::Count(least)) => format!(
                    "Scale up to {} pods, or lower `minAvailable` to {}.",
                    least + 1,
                    self.at_best.saturating_sub(1)
                ),
                _ => ONE_AT_A_TIME.to_owned(),
            };
            Answer::Never(Cause::new(format!("{wants}, and covers {}", self.at_best), hint))
        } else if let Some(obstacle) =
            stranded.first().filter(|_| self.at_best.saturating_sub(stranded.len()) <= wanted)
        {
            let reason = format!(
                "{wants}, of {}, and the {} evicted before this one can start on no other node: {}",
                self.at_best,
                stranded.len(),
                obstacle.reason()
            );
            Answer::Never(Cause::new(reason, obstacle.hint()))
        } else {
            let reason = format!("{wants}, and only {ready} of {} are ready", self.at_best);
            Answer::Doubtful(Cause::new(reason, "Get the others ready, or relax the budget."))
        }
    }
}
