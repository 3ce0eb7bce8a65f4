//! What the eviction API would say, worked out as the disruption controller does.

use std::collections::BTreeSet;

use super::obstacle::Obstacle;
use crate::model::k8s::{Amount, Budget, ClusterState, Pod, PodPhase, WorkloadId};
use crate::model::output::words;

const ONE_AT_A_TIME: &str = "Change the PodDisruptionBudget to `maxUnavailable: 1`.";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Eviction {
    Allows,
    /// Not as things stand, or not as far as kupgrade can tell.
    Doubtful(Blocked),
    Never(Blocked),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blocked {
    pub reason: String,
    pub hint: String,
}

impl Blocked {
    pub fn new(reason: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { reason: reason.into(), hint: hint.into() }
    }
}

/// A budget's own sums.
pub struct Sums {
    /// How many pods it wants available, or why it cannot say.
    wanted: Result<usize, Eviction>,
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
                _ if !id.is_replicated() => Err(Eviction::Never(Blocked::new(
                    format!("it needs a count of replicas, and covers pods of {id}, which has none"),
                    format!("Take the pods of {id} out of the PodDisruptionBudget's selector."),
                ))),
                Some(workload) => Ok(sum + workload.replicas),
                None if budget.allowed_now > 0 => Err(Eviction::Allows),
                None => Err(Eviction::Doubtful(Blocked::new(
                    format!("it allows no eviction now, and kupgrade cannot read the scale of {id}"),
                    "Add a replica, or relax the PodDisruptionBudget.",
                ))),
            })
        };
        let no_pods = || {
            Eviction::Never(Blocked::new(
                "it expects no pod, so it has no eviction to spare",
                "Delete the PodDisruptionBudget.",
            ))
        };
        let counted = || scale().and_then(|scale| if scale == 0 { Err(no_pods()) } else { Ok(scale) });
        let wanted = match (budget.max_unavailable, budget.min_available) {
            (Some(most), _) => counted().map(|scale| scale.saturating_sub(most.of(scale))),
            (None, Some(Amount::Count(least))) => Ok(least),
            (None, Some(least)) => counted().map(|scale| least.of(scale)),
            (None, None) => {
                Err(Eviction::Never(Blocked::new("it sets neither minAvailable nor maxUnavailable", ONE_AT_A_TIME)))
            }
        };
        let live = covered.iter().filter(|pod| pod.phase != PodPhase::Finished && !pod.terminating).count();
        Self {
            wanted,
            ready: covered.iter().filter(|pod| pod.serves()).count(),
            at_best: live.max(scale().unwrap_or(0)),
        }
    }

    /// `stranded` has what holds each of the budget's pods that has been evicted from this node, and can start nowhere else.
    pub fn answer(&self, budget: &Budget, pod: &Pod, stranded: &[Obstacle<'_>]) -> Eviction {
        let wanted = match &self.wanted {
            _ if !pod.ready && budget.always_evicts_unready => return Eviction::Allows,
            Ok(wanted) => *wanted,
            Err(answer) => return answer.clone(),
        };
        let (ready, wants) =
            (self.ready.saturating_sub(stranded.len()), format!("it wants {} available", words::count(wanted, "pod")));
        if ready > wanted || (!pod.ready && wanted > 0 && ready >= wanted) {
            Eviction::Allows
        } else if self.at_best <= wanted {
            let hint = match budget.min_available {
                Some(Amount::Count(least)) => format!(
                    "Scale up to {} pods, or lower `minAvailable` to {}.",
                    least + 1,
                    self.at_best.saturating_sub(1)
                ),
                _ => ONE_AT_A_TIME.to_owned(),
            };
            Eviction::Never(Blocked::new(format!("{wants}, and covers {}", self.at_best), hint))
        } else if let Some(obstacle) =
            stranded.first().filter(|_| self.at_best.saturating_sub(stranded.len()) <= wanted)
        {
            let (all, evicted, why) = (self.at_best, stranded.len(), obstacle.reason());
            let reason = format!(
                "{wants}, of {all}, and the {evicted} evicted before this one can start on no other node: {why}"
            );
            Eviction::Never(Blocked::new(reason, obstacle.hint()))
        } else {
            let reason = format!("{wants}, and only {ready} of {} are ready", self.at_best);
            Eviction::Doubtful(Blocked::new(reason, "Get the others ready, or relax the PodDisruptionBudget."))
        }
    }
}
