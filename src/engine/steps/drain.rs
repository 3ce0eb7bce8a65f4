//! Empties a node through the eviction API, within its pods' budgets, real and implied.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;

use crate::engine::run::Run;
use crate::engine::wait::{Halt, not_yet, require};
use crate::model::budget::Verdict;
use crate::model::finding::Id;
use crate::model::memory::Memory;
use crate::model::pod::{Pod, WorkloadId};
use crate::model::problem::Problem;
use crate::model::step::Way;
use crate::model::words;
use crate::route::Target;
use crate::world::Eviction;

/// The second pass takes pods that raced the cordon. What comes back after it ignores cordons.
const PASSES: usize = 2;
/// A pod may be unschedulable for a moment, until the scheduler learns that a node has returned.
const STUCK_FOR: Duration = Duration::from_secs(10);
/// An autoscaler may be bringing a node for it.
const STUCK_WITH_AUTOSCALER: Duration = Duration::from_mins(5);

pub async fn run(run: &Run<'_>, node: &Target) -> Result<(), Problem> {
    let mut drain = Drain {
        run,
        node,
        cordoned: false,
        passes: 0,
        pending: Vec::new(),
        accepted: BTreeSet::new(),
        stuck: BTreeMap::new(),
        yielded: BTreeSet::new(),
    };
    let drained = run.wait_for(node, run.plan.timeouts.drain).until(async || drain.attempt().await).await;
    drained.map_err(|problem| match problem.hint {
        Some(_) => problem,
        None => problem.hint("Mend what holds the pod: add a replica, or relax its budget. If it only needs longer, raise `timeouts.drain`."),
    })
}

struct Drain<'a> {
    run: &'a Run<'a>,
    node: &'a Target,
    cordoned: bool,
    passes: usize,
    /// The pods of this pass that are still there.
    pending: Vec<Pod>,
    accepted: BTreeSet<String>,
    stuck: BTreeMap<WorkloadId, Instant>,
    yielded: BTreeSet<WorkloadId>,
}

impl Drain<'_> {
    async fn attempt(&mut self) -> Result<(), Halt> {
        if !self.cordoned {
            self.run.edit_node(self.node, Memory::close).await?;
            self.cordoned = true;
        }
        loop {
            self.evict_pending().await?;
            if self.passes > PASSES {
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

    async fn begin_pass(&mut self) -> Result<(), Halt> {
        let mut pods = self.run.world.cluster.pods_on(&self.node.name).await?;
        pods.retain(Pod::is_drained);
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
        self.passes = if pods.is_empty() { PASSES + 1 } else { self.passes + 1 };
        if self.passes <= PASSES {
            self.pending = pods;
        } else if !pods.is_empty() {
            let names = words::some(pods.iter().map(Pod::object));
            self.run
                .notice(Some(self.node), format!("{names} came back despite the cordon, and will stop with the node"));
        }
        Ok(())
    }

    /// Evicts what may go now, and succeeds once every pod of the pass has gone.
    async fn evict_pending(&mut self) -> Result<(), Halt> {
        let state = self.run.state().await?;
        self.pending.retain_mut(|pod| match state.pods.get(&pod.object()).filter(|live| live.uid == pod.uid) {
            Some(live) => {
                pod.clone_from(live);
                true
            }
            // The watch may not have seen it yet. Evicting a pod that is gone does no harm.
            None => !self.accepted.contains(&pod.uid),
        });
        drop(state);
        let mut held = None;
        for pod in self.pending.clone() {
            if pod.terminating {
                self.accepted.insert(pod.uid);
            } else if !self.accepted.contains(&pod.uid) {
                held = held.or(self.evict(&pod).await?);
            }
        }
        if let Some(reason) = held {
            return Err(not_yet(reason));
        }
        require(self.pending.is_empty(), || {
            format!("{} still terminating", words::some(self.pending.iter().map(Pod::object)))
        })
    }

    /// Gives the reason if the pod has to stay for now.
    async fn evict(&mut self, pod: &Pod) -> Result<Option<String>, Halt> {
        let state = self.run.state().await?;
        let verdict = self.run.ledger.borrow().judge(pod, &state, &self.run.progress().baseline);
        let budgets: Vec<String> = state.budgets_over(pod).map(|budget| budget.object()).collect();
        let scales = matches!(verdict, Verdict::Stuck(_)) && state.workloads.keys().any(WorkloadId::adds_nodes);
        let patience = if scales { STUCK_WITH_AUTOSCALER.min(self.run.plan.timeouts.drain / 2) } else { STUCK_FOR };
        drop(state);
        if let Some(reason) = self.heed(pod, verdict, patience) {
            return Ok(Some(reason));
        }
        // It counts from before the call, whose reply may be lost.
        self.run.ledger.borrow_mut().record(pod);
        match self.run.world.cluster.evict(pod).await? {
            Eviction::Accepted => {
                self.accepted.insert(pod.uid.clone());
                Ok(None)
            }
            Eviction::Deferred(reason) => {
                self.run.ledger.borrow_mut().strike(pod);
                Ok(Some(match budgets.first() {
                    Some(budget) => format!("budget {budget} does not let pod {} go\n{reason}", pod.object()),
                    None => format!("pod {} may not go yet: {reason}", pod.object()),
                }))
            }
        }
    }

    /// The implied budget yields when the pods that it waits for need this node back.
    fn heed(&mut self, pod: &Pod, verdict: Verdict, patience: Duration) -> Option<String> {
        let workload = pod.workload.as_ref()?;
        match verdict {
            Verdict::Evict => None,
            Verdict::Wait(reason) => {
                self.stuck.remove(workload);
                Some(reason)
            }
            Verdict::Stuck(reason)
                if self.stuck.entry(workload.clone()).or_insert_with(Instant::now).elapsed() < patience
                    && !self.yielded.contains(workload) =>
            {
                Some(reason)
            }
            Verdict::Stuck(_) => {
                if self.yielded.insert(workload.clone()) {
                    self.run.notice(
                        Some(self.node),
                        format!("the pods of {workload} fit on no other node, so they are down until this one returns"),
                    );
                }
                None
            }
        }
    }

    async fn volumes_have_left(&self) -> Result<(), Halt> {
        let state = self.run.state().await?;
        let Some(live) = state.nodes.get(&self.node.name) else { return Ok(()) };
        let some_stay = state.pods.on(&live.name).any(|pod| !pod.claims.is_empty());
        let attached: Vec<&String> = live
            .attached_volumes
            .iter()
            .filter(|volume| !some_stay || !live.volumes_in_use.contains(*volume))
            .collect();
        require(attached.is_empty(), || format!("{} still attached", words::some(&attached)))
    }
}
