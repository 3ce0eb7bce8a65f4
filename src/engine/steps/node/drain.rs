//! Empties a node through the eviction API, within PodDisruptionBudgets and the default disruption limit.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use tokio::time::Instant;

use crate::engine::in_flight::{Advice, Position, SETTLING};
use crate::engine::steps::prelude::*;
use crate::engine::steps::shared::deletion::Blocked;
use crate::model::k8s::Verdict;
use crate::model::k8s::budget::{broken_by, is_stranded};
use crate::model::output::Id;
use crate::ports::Eviction;

/// The second pass takes pods that raced the cordon. A workload that comes back after it ignores cordons.
const PASSES: usize = 2;
const EVICTIONS_AT_ONCE: usize = 16;
/// Of a pod that waits for an upgraded node.
const LONGEST_STAY: Duration = Duration::from_mins(2);
/// An autoscaler may be bringing a node for it.
const STUCK_WITH_AUTOSCALER: Duration = Duration::from_mins(5);

pub async fn run(cx: &Context<'_>, node: &Target) -> Result<(), Error> {
    let mut drain = Drain {
        cx,
        node,
        began: Instant::now(),
        cordoned: false,
        passes: BTreeMap::new(),
        is_empty: false,
        has_seen_claims: false,
        staying: Vec::new(),
        leaving: Vec::new(),
        stuck: BTreeMap::new(),
        is_stuck: false,
        yielded: BTreeSet::new(),
        blocked: Blocked::default(),
    };
    cx.in_flight.borrow_mut().report(&node.name, Position::Out);
    let drained = cx.wait(node).until(async || drain.attempt().await).await;
    // What has not gone by now is staying.
    drain.staying.iter().for_each(|pod| cx.in_flight.borrow_mut().ledger.strike(pod));
    drained.map_err(|error| if error.hint().is_some() { error } else { error.during(During::Evicting) })
}

struct Drain<'a> {
    cx: &'a Context<'a>,
    node: &'a Target,
    began: Instant,
    cordoned: bool,
    /// In how many passes each workload, or each pod that has none, has been evicted.
    passes: BTreeMap<String, usize>,
    is_empty: bool,
    has_seen_claims: bool,
    /// The pods of this pass that are yet to be evicted, and those that have not been seen to be gone.
    staying: Vec<Pod>,
    leaving: Vec<Pod>,
    /// The workloads whose missing pods fit nowhere, and until when that is borne with.
    stuck: BTreeMap<WorkloadId, Instant>,
    is_stuck: bool,
    yielded: BTreeSet<WorkloadId>,
    blocked: Blocked,
}

impl Drain<'_> {
    async fn attempt(&mut self) -> Result<(), Halt> {
        self.cordon().await?;
        loop {
            self.evict_pass().await?;
            if self.is_empty {
                break;
            }
            self.begin_pass().await?;
        }
        self.volumes_have_left().await?;
        if self.node.strategy() != Strategy::InPlace {
            self.cx.world.machines.release_volumes(&self.node.login).await.map_err(|fault| {
                match Halt::from(fault) {
                    Halt::Failed(error) => Halt::Failed(error.during(During::Unmounting)),
                    not_yet => not_yet,
                }
            })?;
        }
        Ok(())
    }

    /// Again, if someone has uncordoned it. The watch only says when to look.
    async fn cordon(&mut self) -> Result<(), Halt> {
        let name = &self.node.name;
        if self.cordoned && self.cx.state().await?.nodes.get(name).is_some_and(|live| live.metadata.cordoned) {
            return Ok(());
        }
        let mut was_schedulable = false;
        let cordon = |metadata: &mut NodeMetadata| {
            was_schedulable = !metadata.cordoned;
            SavedNode::cordon(metadata);
        };
        nodes::edit(self.cx, self.node, cordon).await?;
        if was_schedulable && self.cordoned {
            self.cx
                .notice(Some(self.node), format!("{name} has been uncordoned during its drain, and is cordoned again"));
            (self.passes, self.is_empty) = (BTreeMap::new(), false);
        }
        self.cordoned = true;
        self.cx.in_flight.borrow_mut().tainted.remove(name);
        Ok(())
    }

    /// Only a kubelet confirms that a pod has ended, and the run, or the one that it takes back, may have stopped this one.
    fn has_lost_its_kubelet(&self, state: &ClusterState) -> bool {
        let is_changed = |upgrade: &NodeProgress| {
            upgrade.is_committed()
                || upgrade.has_begun(NodeStep::Leave)
                || self.node.is_replacement()
                || self.cx.hop.kind == RunKind::Rollback
        };
        state.nodes.get(&self.node.name).is_some_and(|live| !live.ready)
            && self.cx.progress().nodes.get(&self.node.original).is_some_and(is_changed)
    }

    async fn begin_pass(&mut self) -> Result<(), Halt> {
        let mut pods = self.cx.world.cluster.pods_on(&self.node.name).await?;
        let state = self.cx.state().await?;
        let is_past_ending = self.has_lost_its_kubelet(&state);
        pods.retain(|pod| pod.is_drained() && !(pod.terminating && is_past_ending));
        self.has_seen_claims |= pods.iter().any(|pod| !pod.claims.is_empty());
        // To `evict_pass`, a pod that the watch has yet to see looks like one that has gone.
        if let Some(pod) = pods.iter().find(|pod| pod.terminating && state.pods.live(pod).is_none()) {
            return Err(not_yet(format!("pod {} is still terminating", pod.object())));
        }
        if let Some(pod) =
            pods.iter().find(|pod| pod.is_unmanaged() && !self.cx.plan.allows(Id::UnmanagedPod, &pod.object()))
        {
            return Err(Cause::UnmanagedPod { pod: pod.object() }.into());
        }
        let owner = |pod: &Pod| pod.workload.as_ref().map_or_else(|| pod.object(), ToString::to_string);
        let (returned, staying): (Vec<Pod>, Vec<Pod>) =
            pods.into_iter().partition(|pod| self.passes.get(&owner(pod)).is_some_and(|passes| *passes >= PASSES));
        for owner in staying.iter().map(owner).collect::<BTreeSet<_>>() {
            *self.passes.entry(owner).or_default() += 1;
        }
        self.staying = staying;
        if !self.staying.is_empty() {
            return Ok(());
        }
        let names = words::some(returned.iter().map(Pod::object));
        let may_go = |pod: &Pod| self.cx.plan.deletes_after(pod.workload.as_ref()).is_some();
        if let Some(budget) = broken_by(&returned, &state, may_go) {
            return Err(not_yet(format!(
                "{names} came back despite the cordon, and PodDisruptionBudget {} has no room for that",
                budget.object()
            )));
        }
        if !returned.is_empty() {
            self.cx
                .notice(Some(self.node), format!("{names} came back despite the cordon, and will stop with the node"));
        }
        self.cx.in_flight.borrow_mut().ledger.leave_on(&self.node.name, &returned);
        self.is_empty = true;
        Ok(())
    }

    /// Evicts what may go now, and succeeds once every pod of the pass has gone.
    async fn evict_pass(&mut self) -> Result<(), Halt> {
        let state = self.cx.state().await?;
        let is_past_ending = self.has_lost_its_kubelet(&state);
        let is_there = |pod: &Pod| state.pods.live(pod).is_some() && !is_past_ending;
        while self.leaving.pop_if(|pod| !is_there(pod)).is_some() {}
        let is_leaving = |pod: &mut Pod| state.pods.live(pod).is_some_and(|live| live.terminating);
        self.leaving.extend(self.staying.extract_if(.., is_leaving));
        // The watch may not have seen one yet. Evicting a pod that is gone does no harm.
        let mut staying: Vec<Pod> =
            self.staying.iter().map(|pod| state.pods.live(pod).unwrap_or(pod).clone()).collect();
        drop(state);

        let (mut held, mut refusing) = (None, BTreeSet::new());
        self.is_stuck = false;
        while !staying.is_empty() {
            // A workload's pods go in turn, since each changes what the next may do. Different workloads need not wait.
            let mut taken = BTreeSet::new();
            let is_next = |pod: &mut Pod| taken.len() < EVICTIONS_AT_ONCE && taken.insert(pod.workload.clone());
            let next: Vec<Pod> = staying.extract_if(.., is_next).collect();
            for (workload, reason) in self.evict(next).await? {
                held.get_or_insert(reason);
                refusing.insert(workload);
            }
            // They would only get the same answer.
            staying.retain(|pod| !pod.ready || !refusing.contains(&pod.workload));
        }
        self.stuck.retain(|workload, _| refusing.iter().flatten().any(|own| own == workload));
        self.mind_the_others()?;
        held.map_or(Ok(()), |reason| Err(not_yet(reason)))?;
        self.leaving.last().map_or(Ok(()), |pod| Err(not_yet(format!("pod {} is still terminating", pod.object()))))
    }

    /// Nodes that are out together may each hold the room that another's pods need.
    fn mind_the_others(&self) -> Result<(), Error> {
        let (name, mut in_flight) = (&self.node.name, self.cx.in_flight.borrow_mut());
        in_flight.report(name, if self.is_stuck { Position::Stuck } else { Position::Out });
        if self.is_stuck && in_flight.advise(name) == Advice::Uncordon {
            in_flight.report(name, Position::Uncordoning);
            return Err(Cause::NoRoom { workloads: words::some(self.stuck.keys()) }.into());
        }
        Ok(())
    }

    /// Gives the workload of each pod that has to stay for now, and the reason.
    async fn evict(&mut self, pods: Vec<Pod>) -> Result<Vec<(Option<WorkloadId>, String)>, Halt> {
        let (state, mut held, mut going) = (self.cx.state().await?, Vec::new(), Vec::new());
        for pod in pods {
            // It may have become ready while those before it were evicted.
            let pod = state.pods.live(&pod).cloned().unwrap_or(pod);
            match self.awaited_node(&pod, &state).or_else(|| self.limit_on(&pod, &state)) {
                Some(reason) => held.push((pod.workload, reason)),
                None => {
                    // It counts from before the call, whose reply may be lost.
                    self.cx.in_flight.borrow_mut().ledger.record(&pod, &state);
                    going.push(pod);
                }
            }
        }
        drop(state);
        let answers = join_all(going.iter().map(|pod| self.blocked.evict(self.cx, self.node, pod))).await;
        let (mut deferred, mut halt) = (Vec::new(), None);
        for (pod, answer) in going.into_iter().zip(answers) {
            let mut in_flight = self.cx.in_flight.borrow_mut();
            match answer {
                Ok(Eviction::Accepted) => {
                    self.leaving.extend(self.staying.extract_if(.., |other| other.uid == pod.uid));
                    pod.workload.iter().for_each(|workload| in_flight.note_eviction(workload, &self.node.name));
                }
                Ok(Eviction::Deferred(reason)) => {
                    in_flight.ledger.strike(&pod);
                    deferred.push((pod, reason));
                }
                Err(own) => _ = halt.get_or_insert(own),
            }
        }
        halt.map_or(Ok(()), Err)?;
        for (pod, reason) in deferred {
            let reason = self.explain(&pod, &reason, &*self.cx.state().await?);
            held.push((pod.workload, reason));
        }
        Ok(held)
    }

    /// Rather than start twice, a pod waits for an upgraded node: but no longer than the second start would take.
    fn awaited_node(&self, pod: &Pod, state: &ClusterState) -> Option<String> {
        let in_flight = self.cx.in_flight.borrow();
        let first = in_flight.first_to_return(&self.node.name).filter(|_| pod.serves())?;
        // One that has been unready since seems to have taken longer.
        let seconds = state.pods.of(pod.workload.as_ref()?).filter_map(|own| own.seconds_to_ready).min()?;
        let patience = Duration::from_secs(seconds.into()).min(LONGEST_STAY).min(self.cx.deadline() / 4);
        (self.began.elapsed() < patience)
            .then(|| format!("pod {} stays until {first} is back, to move only once", pod.object()))
    }

    /// Why the default disruption limit holds the pod back, if it does.
    fn limit_on(&mut self, pod: &Pod, state: &ClusterState) -> Option<String> {
        let verdict = self.cx.in_flight.borrow().ledger.verdict(pod, state, &self.cx.progress().baseline);
        match (verdict, &pod.workload) {
            (Verdict::Wait(reason), workload) => {
                self.stuck.retain(|own, _| Some(own) != workload.as_ref());
                Some(reason)
            }
            (Verdict::Stuck(reason), Some(workload)) if !self.yields(workload, state) => Some(reason),
            _ => None,
        }
    }

    /// For an eviction that the API has deferred. It also notes whether waiting can help.
    fn explain(&mut self, pod: &Pod, reason: &str, state: &ClusterState) -> String {
        match &pod.workload {
            Some(workload) if is_stranded(state, workload) => self.is_stuck |= self.is_overdue(workload, state),
            workload => self.stuck.retain(|own, _| Some(own) != workload.as_ref()),
        }
        match state.budgets_over(pod).next() {
            Some(budget) => {
                format!("PodDisruptionBudget {} blocks the eviction of pod {}\n{reason}", budget.object(), pod.object())
            }
            None => format!("pod {} may not go yet: {reason}", pod.object()),
        }
    }

    /// For a workload whose missing pods fit nowhere: whether that has gone on too long to fix itself.
    fn is_overdue(&mut self, workload: &WorkloadId, state: &ClusterState) -> bool {
        let limit = self.cx.deadline() / 2;
        let patience = || {
            if state.workloads.keys().any(WorkloadId::adds_nodes) { STUCK_WITH_AUTOSCALER.min(limit) } else { SETTLING }
        };
        *self.stuck.entry(workload.clone()).or_insert_with(|| Instant::now() + patience()) <= Instant::now()
    }

    /// The default disruption limit yields when the pods that it waits for need this very node back.
    fn yields(&mut self, workload: &WorkloadId, state: &ClusterState) -> bool {
        if self.yielded.contains(workload) {
            return true;
        }
        if !self.is_overdue(workload, state) {
            return false;
        }
        if self.cx.in_flight.borrow().advise(&self.node.name) != Advice::Alone {
            self.is_stuck = true;
            return false;
        }
        self.yielded.insert(workload.clone());
        let message = format!("the pods of {workload} fit on no other node, so they are down until this one returns");
        self.cx.notice(Some(self.node), message);
        true
    }

    async fn volumes_have_left(&self) -> Result<(), Halt> {
        let name = &self.node.name;
        let state = self.cx.state().await?;
        let some_stay = state.pods.on(name).any(|pod| !pod.claims.is_empty());
        let watched = state.nodes.get(name).cloned();
        drop(state);
        // The watch may not have seen a volume being attached yet.
        let live = if self.has_seen_claims { self.cx.world.cluster.node(name).await? } else { watched };
        let Some(live) = live else { return Ok(()) };
        let attached: Vec<&String> = live
            .attached_volumes
            .iter()
            .filter(|volume| !some_stay || !live.volumes_in_use.contains(*volume))
            .collect();
        require(attached.is_empty(), || format!("{} still attached", words::some(&attached)))
    }
}

pub fn commands(list: &mut CommandList<'_>, node: &Target) {
    let own = &*node.name;
    list.runs(API, format!("PATCH /api/v1/nodes/{own}"));
    list.may_run(API, "POST /api/v1/namespaces/…/pods/…/eviction");
    if !list.plan.delete_pods.is_empty() {
        list.may_run(API, "DELETE /api/v1/namespaces/…/pods/…");
    }
    if node.strategy() != Strategy::InPlace {
        list.may_run(own, "umount …");
    }
}
