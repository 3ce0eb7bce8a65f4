//! The baseline that a run must keep, and the budget implied for workloads that have none.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::cluster::ClusterState;
use super::pod::{Phase, Pod, WorkloadId};

/// How healthy the cluster was at the start. A run asks for no more, or it could never pass.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Baseline {
    pub ready_nodes: BTreeSet<String>,
    pub workloads: BTreeMap<WorkloadId, Replicas>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replicas {
    pub wanted: usize,
    pub ready: usize,
}

impl Baseline {
    pub fn of(state: &ClusterState) -> Self {
        let replicas = |id: &WorkloadId| Replicas { wanted: wanted(state, id, None), ready: state.ready_replicas(id) };
        Self {
            ready_nodes: state.nodes.values().filter(|node| node.ready).map(|node| node.name.clone()).collect(),
            workloads: state
                .pods
                .workloads()
                .filter(|id| id.is_replicated())
                .map(|id| (id.clone(), replicas(id)))
                .collect(),
        }
    }

    /// The first way in which the cluster is worse than it was. What has been deleted or scaled
    /// down since is not worse.
    pub fn check(&self, state: &ClusterState) -> Result<(), String> {
        if let Some(node) = state.nodes.values().find(|node| !node.ready && self.ready_nodes.contains(&node.name)) {
            return Err(format!("node {} is not Ready", node.name));
        }
        self.check_workloads(state)
    }

    pub fn check_workloads(&self, state: &ClusterState) -> Result<(), String> {
        for (id, was) in &self.workloads {
            let Some(workload) = state.workloads.get(id) else { continue };
            let (ready, needed) = (state.ready_replicas(id), was.ready.min(workload.replicas));
            if ready < needed {
                return Err(format!("{id} has {ready} of {needed} pods ready"));
            }
        }
        Ok(())
    }
}

/// A controller of an unknown kind has no spec to read, so its pods are counted.
fn wanted(state: &ClusterState, id: &WorkloadId, was: Option<&Replicas>) -> usize {
    let live = || state.pods.of(id).filter(|pod| pod.phase != Phase::Finished && !pod.terminating).count();
    match state.workloads.get(id) {
        Some(workload) => workload.replicas,
        None => live().max(was.map_or(0, |was| was.wanted)),
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Evict,
    Wait(String),
    /// Waiting will not help: what is missing of the workload fits on no node.
    Stuck(String),
}

/// The evictions of this run, which count before any watch has reported them.
#[derive(Debug, Default)]
pub struct Ledger {
    evicted: BTreeSet<String>,
}

impl Ledger {
    pub fn record(&mut self, pod: &Pod) {
        self.evicted.insert(pod.uid.clone());
    }

    pub fn strike(&mut self, pod: &Pod) {
        self.evicted.remove(&pod.uid);
    }

    /// The implied budget: at most max(1, 25%) of a workload's pods unready beyond what was
    /// unready at the start, and never its last ready pod. A real budget takes its place.
    pub fn judge(&self, pod: &Pod, state: &ClusterState, baseline: &Baseline) -> Verdict {
        let serves = |pod: &Pod| pod.serves() && !self.evicted.contains(&pod.uid);
        let Some(id) = pod.workload.as_ref().filter(|id| id.is_replicated()) else { return Verdict::Evict };
        let was = baseline.workloads.get(id);
        let wanted = wanted(state, id, was);
        if wanted < 2 || !serves(pod) || state.budgets_over(pod).next().is_some() {
            return Verdict::Evict;
        }
        let (ready, others): (Vec<&Pod>, Vec<&Pod>) =
            state.pods.of(id).filter(|pod| pod.phase != Phase::Finished).partition(|pod| serves(pod));
        let allowed = (wanted / 4).max(1) + was.map_or(0, |was| was.wanted.saturating_sub(was.ready));
        if ready.len() > 1 && wanted.saturating_sub(ready.len() - 1) <= allowed {
            return Verdict::Evict;
        }
        let reason = format!("{id} has {} of {wanted} pods ready, so {} stays for now", ready.len(), pod.name);
        if !others.is_empty() && others.iter().all(|pod| pod.phase == Phase::Unschedulable) {
            Verdict::Stuck(reason)
        } else {
            Verdict::Wait(reason)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::pod::{Budget, Workload};
    use crate::model::selector::Selector;

    fn id() -> WorkloadId {
        WorkloadId::new("Deployment", "shop", "web")
    }

    /// One letter a pod: `R`eady, `s`tarting or `u`nschedulable.
    fn cluster(pods: &str) -> ClusterState {
        let mut state = ClusterState::default();
        state.workloads.insert(
            id(),
            Workload {
                id: id(),
                replicas: pods.len(),
                image: String::new(),
                rolls: true,
                placement: Default::default(),
            },
        );
        for (n, letter) in pods.chars().enumerate() {
            let phase = if letter == 'u' { Phase::Unschedulable } else { Phase::Running };
            state.pods.insert(Pod {
                namespace: "shop".into(),
                name: n.to_string(),
                uid: n.to_string(),
                workload: Some(id()),
                phase,
                ready: letter == 'R',
                ..Pod::default()
            });
        }
        state
    }

    fn first_pod(start: &str, now: &str) -> Verdict {
        let state = cluster(now);
        Ledger::default().judge(state.pods.get("shop/0").unwrap(), &state, &Baseline::of(&cluster(start)))
    }

    #[test]
    fn a_quarter_may_be_unready_and_at_least_one() {
        assert_eq!(first_pod("RR", "RR"), Verdict::Evict);
        assert!(matches!(first_pod("RRR", "RRs"), Verdict::Wait(_)));
        assert_eq!(first_pod("RRRRRRRR", "RRRRRRRs"), Verdict::Evict);
        assert!(matches!(first_pod("RRRRRRRR", "RRRRRRss"), Verdict::Wait(_)));
    }

    #[test]
    fn what_was_unready_at_the_start_does_not_count_but_the_last_pod_stays() {
        assert_eq!(first_pod("RRs", "RRs"), Verdict::Evict);
        assert!(matches!(first_pod("Rs", "Rs"), Verdict::Wait(_)));
    }

    #[test]
    fn a_single_replica_and_an_unready_pod_go_at_once() {
        assert_eq!(first_pod("R", "R"), Verdict::Evict);
        assert_eq!(first_pod("RR", "sR"), Verdict::Evict);
    }

    #[test]
    fn it_is_stuck_only_when_nothing_is_on_its_way() {
        assert!(matches!(first_pod("RR", "Ru"), Verdict::Stuck(_)));
        assert!(matches!(first_pod("RRRu", "RRsu"), Verdict::Wait(_)));
    }

    #[test]
    fn an_eviction_counts_before_the_cluster_reports_it() {
        let (state, mut ledger) = (cluster("RR"), Ledger::default());
        ledger.record(state.pods.get("shop/1").unwrap());
        assert!(matches!(
            ledger.judge(state.pods.get("shop/0").unwrap(), &state, &Baseline::of(&state)),
            Verdict::Wait(_)
        ));
    }

    #[test]
    fn a_real_budget_takes_its_place() {
        let mut state = cluster("Rs");
        state.budgets.insert(
            "shop/all".into(),
            Budget {
                namespace: "shop".into(),
                name: "all".into(),
                selector: Some(Selector::default()),
                ..Budget::default()
            },
        );
        assert_eq!(
            Ledger::default().judge(state.pods.get("shop/0").unwrap(), &state, &Baseline::default()),
            Verdict::Evict
        );
    }

    #[test]
    fn a_workload_that_was_broken_at_the_start_holds_nothing_up() {
        let baseline = Baseline::of(&cluster("Rs"));
        assert_eq!(baseline.check(&cluster("sR")), Ok(()));
        assert_eq!(baseline.check(&cluster("ss")), Err("Deployment shop/web has 0 of 1 pods ready".into()));
    }
}
