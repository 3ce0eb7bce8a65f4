//! Empties a node through the eviction API, within its pods' budgets, real and implied.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;

use crate::engine::run::Run;
use crate::engine::traffic::{Advice, Position, SETTLING};
use crate::engine::wait::{Halt, not_yet, require};
use crate::model::budget::{Verdict, broken_by, is_stranded};
use crate::model::cluster::ClusterState;
use crate::model::finding::Id;
use crate::model::memory::Memory;
use crate::model::node::Identity;
use crate::model::pod::{Pod, WorkloadId};
use crate::model::problem::Problem;
use crate::model::step::{Step, Way};
use crate::model::turn::Turn;
use crate::model::words;
use crate::route::Target;
use crate::world::Eviction;

/// The second pass takes pods that raced the cordon. A workload that comes back after it ignores cordons.
const PASSES: usize = 2;
/// An autoscaler may be bringing a node for it.
const STUCK_WITH_AUTOSCALER: Duration = Duration::from_mins(5);

pub async fn run(run: &Run<'_>, node: &Target) -> Result<(), Problem> {
    let mut drain = Drain {
        run,
        node,
        cordoned: false,
        passes: BTreeMap::new(),
        is_empty: false,
        has_seen_claims: false,
        staying: Vec::new(),
        leaving: Vec::new(),
        stuck: BTreeMap::new(),
        is_stuck: false,
        yielded: BTreeSet::new(),
    };
    run.traffic.borrow_mut().report(&node.name, Position::Out);
    let drained = run.wait_for(node, run.plan.timeouts.drain).until(async || drain.attempt().await).await;
    // What has not gone by now is staying.
    drain.staying.iter().for_each(|pod| run.ledger.borrow_mut().strike(pod));
    drained.map_err(|problem| match problem.hint {
        Some(_) => problem,
        None => problem.hint("Mend what holds the pod: add a replica, or relax its budget. If it only needs longer, raise `timeouts.drain`."),
    })
}

struct Drain<'a> {
    run: &'a Run<'a>,
    node: &'a Target,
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
        if self.node.way() != Way::InPlace {
            let hint = "Stop whatever holds that volume: a reset would erase its contents.";
            self.run.world.machines.release_volumes(&self.node.login).await.map_err(|fault| {
                match Halt::from(fault) {
                    Halt::Failed(problem) => Halt::Failed(problem.hint(hint)),
                    not_yet => not_yet,
                }
            })?;
        }
        Ok(())
    }

    /// Again, if someone has uncordoned it. The watch only says when to look.
    async fn cordon(&mut self) -> Result<(), Halt> {
        let name = &self.node.name;
        if self.cordoned && self.run.state().await?.nodes.get(name).is_some_and(|live| live.identity.cordoned) {
            return Ok(());
        }
        let mut was_open = false;
        let close = |identity: &mut Identity| {
            was_open = !identity.cordoned;
            Memory::close(identity);
        };
        self.run.edit_node(self.node, close).await?;
        if was_open && self.cordoned {
            self.run
                .notice(Some(self.node), format!("{name} has been uncordoned during its drain, and is cordoned again"));
            (self.passes, self.is_empty) = (BTreeMap::new(), false);
        }
        self.cordoned = true;
        self.run.steered.borrow_mut().remove(name);
        Ok(())
    }

    /// Only a kubelet confirms that a pod has ended, and the run may have stopped this one.
    fn has_lost_its_kubelet(&self, state: &ClusterState) -> bool {
        let is_changed = |turn: &Turn| turn.is_committed() || turn.has_begun(Step::Leave) || self.node.is_successor();
        state.nodes.get(&self.node.name).is_some_and(|live| !live.ready)
            && self.run.progress().turns.get(&self.node.turn).is_some_and(is_changed)
    }

    async fn begin_pass(&mut self) -> Result<(), Halt> {
        let mut pods = self.run.world.cluster.pods_on(&self.node.name).await?;
        let state = self.run.state().await?;
        let is_past_ending = self.has_lost_its_kubelet(&state);
        pods.retain(|pod| pod.is_drained() && !(pod.terminating && is_past_ending));
        self.has_seen_claims |= pods.iter().any(|pod| !pod.claims.is_empty());
        // To `evict_pass`, a pod that the watch has yet to see looks like one that has gone.
        if let Some(pod) = pods.iter().find(|pod| pod.terminating && state.pods.live(pod).is_none()) {
            return Err(not_yet(format!("pod {} is still terminating", pod.object())));
        }
        if let Some(pod) =
            pods.iter().find(|pod| pod.is_unmanaged() && !self.run.plan.allows(Id::UnmanagedPod, &pod.object()))
        {
            let hint = format!("Delete it, or add `allow: [unmanaged-pod:{}]` to the plan.", pod.object());
            return Err(Problem::new(format!(
                "pod {} has no controller, so nothing would bring it back",
                pod.object()
            ))
            .hint(hint)
            .into());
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
        if let Some(budget) = broken_by(&returned, &state) {
            return Err(not_yet(format!(
                "{names} came back despite the cordon, and PodDisruptionBudget {} has no room for that",
                budget.object()
            )));
        }
        if !returned.is_empty() {
            self.run
                .notice(Some(self.node), format!("{names} came back despite the cordon, and will stop with the node"));
        }
        self.run.ledger.borrow_mut().leave_on(&self.node.name, &returned);
        self.is_empty = true;
        Ok(())
    }

    /// Evicts what may go now, and succeeds once every pod of the pass has gone.
    async fn evict_pass(&mut self) -> Result<(), Halt> {
        let state = self.run.state().await?;
        let is_past_ending = self.has_lost_its_kubelet(&state);
        let is_there = |pod: &Pod| state.pods.live(pod).is_some() && !is_past_ending;
        while self.leaving.pop_if(|pod| !is_there(pod)).is_some() {}
        let is_leaving = |pod: &mut Pod| state.pods.live(pod).is_some_and(|live| live.terminating);
        self.leaving.extend(self.staying.extract_if(.., is_leaving));
        // The watch may not have seen one yet. Evicting a pod that is gone does no harm.
        let staying: Vec<Pod> = self.staying.iter().map(|pod| state.pods.live(pod).unwrap_or(pod).clone()).collect();
        drop(state);

        let (mut held, mut refusing) = (None, BTreeSet::new());
        self.is_stuck = false;
        for pod in staying {
            // Its fellows would only get the same answer.
            if pod.ready && refusing.contains(&pod.workload) {
                continue;
            }
            if let Some(reason) = self.evict(&pod).await? {
                held.get_or_insert(reason);
                refusing.insert(pod.workload);
            }
        }
        self.stuck.retain(|workload, _| refusing.iter().flatten().any(|own| own == workload));
        self.mind_the_others()?;
        held.map_or(Ok(()), |reason| Err(not_yet(reason)))?;
        self.leaving.last().map_or(Ok(()), |pod| Err(not_yet(format!("pod {} is still terminating", pod.object()))))
    }

    /// Nodes that are out together may each hold the room that another's pods need.
    fn mind_the_others(&self) -> Result<(), Problem> {
        let (name, mut traffic) = (&self.node.name, self.run.traffic.borrow_mut());
        traffic.report(name, if self.is_stuck { Position::Stuck } else { Position::Out });
        if self.is_stuck && traffic.advise(name) == Advice::GiveWay {
            traffic.report(name, Position::GivingWay);
            let stranded = words::some(self.stuck.keys());
            return Err(Problem::new(format!("with so many nodes out, the pods of {stranded} fit nowhere")));
        }
        Ok(())
    }

    /// Gives the reason if the pod has to stay for now.
    async fn evict(&mut self, pod: &Pod) -> Result<Option<String>, Halt> {
        let state = self.run.state().await?;
        // It may have become ready while those before it were evicted.
        let pod = &state.pods.live(pod).unwrap_or(pod).clone();
        let verdict = self.run.ledger.borrow().judge(pod, &state, &self.run.progress().baseline);
        match (verdict, &pod.workload) {
            (Verdict::Wait(reason), workload) => {
                self.stuck.retain(|own, _| Some(own) != workload.as_ref());
                return Ok(Some(reason));
            }
            (Verdict::Stuck(reason), Some(workload)) if !self.yields(workload, &state) => return Ok(Some(reason)),
            _ => {}
        }
        // It counts from before the call, whose reply may be lost.
        self.run.ledger.borrow_mut().record(pod, &state);
        drop(state);
        let Eviction::Deferred(reason) = self.run.world.cluster.evict(pod).await? else {
            self.leaving.extend(self.staying.extract_if(.., |other| other.uid == pod.uid));
            pod.workload
                .iter()
                .for_each(|workload| self.run.traffic.borrow_mut().note_eviction(workload, &self.node.name));
            return Ok(None);
        };
        self.run.ledger.borrow_mut().strike(pod);
        let state = self.run.state().await?;
        match &pod.workload {
            Some(workload) if is_stranded(&state, workload) => self.is_stuck |= self.is_overdue(workload, &state),
            workload => self.stuck.retain(|own, _| Some(own) != workload.as_ref()),
        }
        Ok(Some(match state.budgets_over(pod).next() {
            Some(budget) => format!("budget {} does not let pod {} go\n{reason}", budget.object(), pod.object()),
            None => format!("pod {} may not go yet: {reason}", pod.object()),
        }))
    }

    /// For a workload whose missing pods fit nowhere: whether that has gone on too long to mend itself.
    fn is_overdue(&mut self, workload: &WorkloadId, state: &ClusterState) -> bool {
        let limit = self.run.plan.timeouts.drain / 2;
        let patience = || {
            if state.workloads.keys().any(WorkloadId::adds_nodes) { STUCK_WITH_AUTOSCALER.min(limit) } else { SETTLING }
        };
        *self.stuck.entry(workload.clone()).or_insert_with(|| Instant::now() + patience()) <= Instant::now()
    }

    /// The implied budget yields when the pods that it waits for need this very node back.
    fn yields(&mut self, workload: &WorkloadId, state: &ClusterState) -> bool {
        if self.yielded.contains(workload) {
            return true;
        }
        if !self.is_overdue(workload, state) {
            return false;
        }
        if self.run.traffic.borrow().advise(&self.node.name) != Advice::Alone {
            self.is_stuck = true;
            return false;
        }
        self.yielded.insert(workload.clone());
        self.run.notice(
            Some(self.node),
            format!("the pods of {workload} fit on no other node, so they are down until this one returns"),
        );
        true
    }

    async fn volumes_have_left(&self) -> Result<(), Halt> {
        let name = &self.node.name;
        let state = self.run.state().await?;
        let some_stay = state.pods.on(name).any(|pod| !pod.claims.is_empty());
        let watched = state.nodes.get(name).cloned();
        drop(state);
        // The watch may not have seen a volume being attached yet.
        let live = if self.has_seen_claims { self.run.world.cluster.node(name).await? } else { watched };
        let Some(live) = live else { return Ok(()) };
        let attached: Vec<&String> = live
            .attached_volumes
            .iter()
            .filter(|volume| !some_stay || !live.volumes_in_use.contains(*volume))
            .collect();
        require(attached.is_empty(), || format!("{} still attached", words::some(&attached)))
    }
}
