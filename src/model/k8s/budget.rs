//! The baseline that a run must keep, and the default disruption limit for workloads with no PodDisruptionBudget.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::cluster::ClusterState;
use super::pod::{Budget, Pod, PodPhase, Workload, WorkloadId};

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
        let replicated = state.pods.workloads().filter(|id| id.is_replicated());
        Self {
            ready_nodes: state.nodes.values().filter(|node| node.ready).map(|node| node.name.clone()).collect(),
            workloads: replicated.map(|id| (id.clone(), replicas(id))).collect(),
        }
    }

    /// As if these nodes, and so their pods, were not ready.
    pub fn without(mut self, state: &ClusterState, nodes: &[String]) -> Self {
        self.ready_nodes.retain(|name| !nodes.contains(name));
        for pod in nodes.iter().flat_map(|node| state.pods.on(node)).filter(|pod| pod.serves()) {
            if let Some(replicas) = pod.workload.as_ref().and_then(|id| self.workloads.get_mut(id)) {
                replicas.ready = replicas.ready.saturating_sub(1);
            }
        }
        self
    }

    /// For a cluster that need not have the same Nodes.
    pub fn of_workloads(&self) -> Self {
        Self { ready_nodes: BTreeSet::new(), workloads: self.workloads.clone() }
    }

    /// As if each workload had all its pods.
    pub fn all_ready(mut self) -> Self {
        self.workloads.values_mut().for_each(|replicas| replicas.ready = replicas.wanted);
        self
    }

    /// The first way in which the cluster is worse than it was. What has been deleted or scaled
    /// down since is not worse.
    pub fn check(&self, state: &ClusterState) -> Result<(), String> {
        self.check_nodes(state, |_| false)?;
        self.check_workloads(state, |_| 0)
    }

    pub fn check_nodes(&self, state: &ClusterState, is_in_hand: impl Fn(&str) -> bool) -> Result<(), String> {
        let mut down = state.nodes.values().filter(|node| !node.ready).map(|node| &node.name);
        let lost = down.find(|name| self.ready_nodes.contains(*name) && !is_in_hand(name));
        lost.map_or(Ok(()), |name| Err(format!("node {name} is not Ready")))
    }

    /// `on_the_move` is how many of a workload's pods have a right not to be ready yet.
    pub fn check_workloads(
        &self,
        state: &ClusterState,
        on_the_move: impl Fn(&WorkloadId) -> usize,
    ) -> Result<(), String> {
        for (id, was) in &self.workloads {
            let ready = state.ready_replicas(id);
            if ready < was.ready
                && let Some(workload) = state.workloads.get(id)
            {
                let needed = was.ready.min(workload.replicas);
                if ready + on_the_move(id) < needed {
                    return Err(format!("{id} has {ready} of {needed} pods ready"));
                }
            }
        }
        Ok(())
    }
}

/// How many pods of a workload with no PodDisruptionBudget may be away at once.
pub fn implied_room(replicas: usize) -> usize {
    (replicas / 4).max(1)
}

/// Whether some of a workload's pods are missing, and all of those fit on no node.
pub fn is_stranded(state: &ClusterState, id: &WorkloadId) -> bool {
    let mut missing = state.pods.of(id).filter(|pod| pod.phase != PodPhase::Finished && !pod.serves()).peekable();
    missing.peek().is_some() && missing.all(|pod| pod.phase == PodPhase::Unschedulable)
}

/// A PodDisruptionBudget that would be broken if all of these pods stopped at once. Those that `may_go` do not count.
pub fn broken_by<'s>(pods: &'s [Pod], state: &'s ClusterState, may_go: impl Fn(&Pod) -> bool) -> Option<&'s Budget> {
    let serving = || pods.iter().filter(|pod| pod.serves() && !may_go(pod));
    serving().find_map(|pod| {
        state.budgets_over(pod).find(|budget| {
            let room = match pod.workload.as_ref().and_then(|id| state.workloads.get(id)) {
                Some(Workload { id, replicas, .. }) => {
                    (budget.room(*replicas) + state.ready_replicas(id)).saturating_sub(*replicas)
                }
                None => budget.allowed_now,
            };
            serving().filter(|other| budget.covers(other)).count() > room
        })
    })
}

/// A controller of an unknown kind has no spec to read, so its pods are counted.
fn wanted(state: &ClusterState, id: &WorkloadId, was: Option<&Replicas>) -> usize {
    let live = || state.pods.of(id).filter(|pod| pod.phase != PodPhase::Finished && !pod.terminating).count();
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
    /// Each pod's `namespace/name` and UID.
    evicted: HashMap<WorkloadId, Vec<(String, String)>>,
    /// By node, the UIDs of the pods that its last drain had to leave there.
    returned: HashMap<String, BTreeSet<String>>,
}

impl Ledger {
    pub fn leave_on(&mut self, node: &str, pods: &[Pod]) {
        self.returned.insert(node.to_owned(), pods.iter().map(|pod| pod.uid.clone()).collect());
    }

    /// Whether these are all pods that a drain has had to leave on their node.
    pub fn has_left(&self, pods: &[Pod]) -> bool {
        let has_returned = |pod: &Pod| Some(self.returned.get(pod.node.as_ref()?)?.contains(&pod.uid));
        pods.iter().all(|pod| has_returned(pod) == Some(true))
    }

    /// It also forgets those that the watch has reported by now.
    pub fn record(&mut self, pod: &Pod, state: &ClusterState) {
        let Some(id) = &pod.workload else { return };
        let evicted = self.evicted.entry(id.clone()).or_default();
        evicted.retain(|entry| entry.1 != pod.uid && seems_to_serve(entry, state));
        evicted.push((pod.object(), pod.uid.clone()));
    }

    pub fn strike(&mut self, pod: &Pod) {
        if let Some(evicted) = pod.workload.as_ref().and_then(|id| self.evicted.get_mut(id)) {
            evicted.retain(|(_, uid)| *uid != pod.uid);
        }
    }

    /// The default disruption limit: at most max(1, 25%) of a workload's pods unready beyond what was
    /// unready at the start, and never its last ready pod. A PodDisruptionBudget takes its place.
    pub fn verdict(&self, pod: &Pod, state: &ClusterState, baseline: &Baseline) -> Verdict {
        let Some(id) = pod.workload.as_ref().filter(|id| id.is_replicated()) else { return Verdict::Evict };
        let evicted = self.evicted.get(id).map_or(&[][..], Vec::as_slice);
        let was = baseline.workloads.get(id);
        let wanted = wanted(state, id, was);
        let serves = pod.serves() && evicted.iter().all(|(_, uid)| *uid != pod.uid);
        if wanted < 2 || !serves || state.budgets_over(pod).next().is_some() {
            return Verdict::Evict;
        }
        let unreported = evicted.iter().filter(|entry| seems_to_serve(entry, state)).count();
        let ready = state.ready_replicas(id).saturating_sub(unreported);
        let allowed = implied_room(wanted) + was.map_or(0, |was| was.wanted.saturating_sub(was.ready));
        if ready > 1 && wanted.saturating_sub(ready - 1) <= allowed {
            return Verdict::Evict;
        }
        let reason = format!("{id} has {ready} of {wanted} pods ready, so {} stays for now", pod.name);
        if unreported == 0 && is_stranded(state, id) { Verdict::Stuck(reason) } else { Verdict::Wait(reason) }
    }
}

fn seems_to_serve((object, uid): &(String, String), state: &ClusterState) -> bool {
    state.pods.get(object).is_some_and(|pod| pod.uid == *uid && pod.serves())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::k8s::selector::Selector;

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
            let phase = if letter == 'u' { PodPhase::Unschedulable } else { PodPhase::Running };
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
        Ledger::default().verdict(state.pods.get("shop/0").unwrap(), &state, &Baseline::of(&cluster(start)))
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
        ledger.record(state.pods.get("shop/1").unwrap(), &state);
        assert!(matches!(
            ledger.verdict(state.pods.get("shop/0").unwrap(), &state, &Baseline::of(&state)),
            Verdict::Wait(_)
        ));
    }

    #[test]
    fn a_real_pdb_takes_its_place() {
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
            Ledger::default().verdict(state.pods.get("shop/0").unwrap(), &state, &Baseline::default()),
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
