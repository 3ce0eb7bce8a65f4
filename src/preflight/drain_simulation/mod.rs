//! Simulates each drain on the inventory: what it evicts, whether PodDisruptionBudgets allow that,
//! and where it goes. What cannot be checked is a warning, never a blocker.

mod budgets;
mod longhorn;
mod obstacle;
mod scheduler;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use self::budgets::{Blocked, Eviction, Sums};
use self::obstacle::Obstacle;
use self::scheduler::Scheduler;
use crate::model::k8s::budget::is_stranded;
use crate::model::k8s::{ClusterState, Node, Pod, PodPhase, WorkloadId};
use crate::model::output::{Finding, Id, Move, Outage, words};
use crate::model::upgrade::{Inventory, NodeStep, Progress, Strategy};
use crate::plan::Plan;
use crate::planner::ExecutionPlan;

#[derive(Debug, Default)]
pub struct DrainSimulation {
    /// By node.
    pub moves: BTreeMap<String, Vec<Move>>,
    pub outages: Vec<Outage>,
    findings: BTreeMap<(Id, String), Finding>,
}

struct Stage<'a> {
    plan: &'a Plan,
    state: &'a ClusterState,
    scheduler: Scheduler<'a>,
    sums: BTreeMap<String, Sums>,
    has_autoscaler: bool,
    result: DrainSimulation,
}

impl DrainSimulation {
    pub fn of(plan: &Plan, execution: &ExecutionPlan, inventory: &Inventory, progress: &Progress) -> Self {
        let state = &*inventory.state;
        let returning = execution.due().filter(|target| !target.is_dead() || target.strategy() == Strategy::NewMachine);
        let restored = |name: &String| {
            let live = state.nodes.get(name).cloned();
            let node = match progress.saved(name) {
                Some(saved) => {
                    Node { metadata: saved.metadata.clone(), ..live.unwrap_or_else(|| saved.new_node(name, state)) }
                }
                None => live.filter(|_| execution.urgent().any(|task| task.target.name == *name))?,
            };
            Some((name.clone(), Node { ready: true, ..node }))
        };
        let restored = returning.filter_map(|target| restored(&target.name)).collect();
        let has_autoscaler = state.workloads.keys().any(WorkloadId::adds_nodes);
        let mut stage = Stage {
            plan,
            state,
            scheduler: Scheduler::new(inventory, &restored),
            sums: BTreeMap::new(),
            has_autoscaler,
            result: Self::default(),
        };
        for task in execution.tasks().filter(|task| task.steps.contains(&NodeStep::Drain)) {
            stage.drain(&task.target.name, task.target.strategy() == Strategy::NewMachine);
        }
        stage.result
    }

    pub fn findings(&self) -> impl Iterator<Item = Finding> {
        self.findings.values().cloned()
    }

    /// One finding for each id and object: the gravest, and of those the first.
    fn raise(&mut self, finding: Finding) {
        let known = self.findings.entry((finding.id, finding.object.clone())).or_insert_with(|| finding.clone());
        if finding.severity < known.severity {
            *known = finding;
        }
    }

    fn goes_down(&mut self, workload: &WorkloadId, node: &str, reason: &str) {
        if self.outages.last().is_none_or(|last| (&last.workload, &*last.node) != (workload, node)) {
            self.outages.push(Outage { workload: workload.clone(), node: node.to_owned(), reason: reason.to_owned() });
        }
    }
}

impl<'a> Stage<'a> {
    fn drain(&mut self, node: &str, has_replacement: bool) {
        let mut leaving = self.scheduler.empty(node);
        if has_replacement {
            self.scheduler.uncordon(node, true);
        }
        // The largest go first, so that small ones do not take the room that they need.
        leaving.sort_by_key(|pod| {
            Reverse((pod.requirements.requests.get("memory"), pod.requirements.requests.get("cpu")))
        });
        let stranded =
            self.scheduler.schedule_all(leaving.iter().copied().filter(|pod| pod.workload.is_some()).collect());
        for pod in self.state.pods.on(node).filter(|pod| pod.is_to_evict() && longhorn::is_instance_manager(pod)) {
            self.ask_budgets(pod, node, &stranded);
        }
        let mut moved = BTreeMap::<&WorkloadId, usize>::new();
        for pod in leaving {
            self.ask_budgets(pod, node, &stranded);
            let Some(workload) = &pod.workload else { continue };
            *moved.entry(workload).or_default() += 1;
            self.note_losses(pod, workload);
        }
        for workload in moved.keys().filter(|workload| workload.is_replicated()) {
            self.check_stranded(workload, node, has_replacement, &stranded);
        }
        if !has_replacement {
            self.scheduler.uncordon(node, false);
            self.scheduler.schedule_all(stranded.into_iter().map(|(pod, _)| pod).collect());
        }
        let moves = moved.into_iter().map(|(workload, pods)| Move { workload: workload.clone(), pods });
        self.result.moves.insert(node.to_owned(), moves.collect());
    }

    /// Whether a pod that finds no node here might find one all the same.
    fn may_find_room(&self, pod: &Pod, obstacle: Obstacle<'_>) -> bool {
        let is_known = pod.workload.as_ref().is_some_and(|id| self.state.workloads.contains_key(id));
        self.has_autoscaler
            || pod.requirements.unchecked_rule.is_some()
            || !is_known
            || (!obstacle.pins() && self.scheduler.outranks_some(pod))
    }

    fn ask_budgets(&mut self, pod: &Pod, node: &str, stranded: &[(&Pod, Obstacle<'_>)]) {
        // The API evicts a pod that has not started without asking any budget.
        let budgets = self.state.budgets_over(pod).filter(|_| pod.phase == PodPhase::Running);
        let (longhorns, budgets): (Vec<_>, Vec<_>) = budgets.partition(|budget| longhorn::deletes(budget, pod));
        if !longhorns.is_empty() {
            self.result.raise(longhorn::warning());
        }
        let Some(budget) = budgets.first() else { return };
        // The pod itself is taken to go last, after all its fellows that find no node.
        let is_fellow = |other: &Pod| other.ready && budget.covers(other) && other.object() != pod.object();
        let fellows: Vec<_> = stranded.iter().filter(|(other, _)| is_fellow(other)).collect();
        let surely_stranded = fellows.iter().filter(|(other, obstacle)| !self.may_find_room(other, *obstacle));
        let surely_stranded: Vec<_> = surely_stranded.map(|(_, obstacle)| *obstacle).collect();
        let fellows: Vec<_> = fellows.iter().map(|(_, obstacle)| *obstacle).collect();
        let answer = if budgets.len() > 1 {
            let names = words::some(budgets.iter().map(|budget| budget.object()));
            let reason = format!("{names} all cover that pod, and Kubernetes evicts none that is under more than one");
            Eviction::Never(Blocked::new(reason, "Change their selectors, so that only one covers it."))
        } else {
            let sums = self.sums.entry(budget.object()).or_insert_with(|| Sums::of(budget, self.state));
            // A pod that does find a node can go first, and so is never held up by those that do not.
            let is_stranded = stranded.iter().any(|(other, _)| other.object() == pod.object());
            let answer = |ahead: &[Obstacle<'_>]| sums.answer(budget, pod, if is_stranded { ahead } else { &[] });
            match (answer(&surely_stranded), answer(&fellows)) {
                (Eviction::Allows, Eviction::Never(cause) | Eviction::Doubtful(cause)) => Eviction::Doubtful(cause),
                (answer, _) => answer,
            }
        };
        let deletion = pod.workload.as_ref().zip(self.plan.deletes_after(pod.workload.as_ref()));
        let lacks_a_pod =
            |own: &WorkloadId| self.state.ready_replicas(own) < self.replicas(own) && !is_stranded(self.state, own);
        if let Some((workload, wait)) = deletion
            && answer != Eviction::Allows
        {
            let (name, wait, budget) = (&pod.name, words::span(wait), budget.object());
            let reason = format!("pod {name} is deleted once PodDisruptionBudget {budget} has blocked it for {wait}");
            let is_held_back = pod.ready && lacks_a_pod(workload);
            self.result.outages.push(Outage { workload: workload.clone(), node: node.to_owned(), reason });
            if !is_held_back {
                return;
            }
        }
        let workload = pod.workload.as_ref().map(WorkloadId::object);
        let finding = |verb: &str, Blocked { reason, hint }| {
            let (budget, pod) = (budget.object(), pod.object());
            let message =
                format!("{node} {verb} be drained: PodDisruptionBudget {budget} blocks the eviction of pod {pod}");
            let deletion = workload.map(|own| match deletion {
                Some(_) => " `deletePods` takes no ready pod while another is not ready.".to_owned(),
                None => {
                    format!(" To have the pod deleted, add `deletePods: [{{workload: {own}, after: 1m}}]` to the plan.")
                }
            });
            let hint =
                format!("{hint}{} Allow it if an operator moves the pod on cordon.", deletion.unwrap_or_default());
            Finding::new(Id::PdbBlocksDrain, &budget, message, hint).with_details(vec![reason])
        };
        match answer {
            Eviction::Allows => {}
            Eviction::Doubtful(cause) => self.result.raise(finding("may not", cause).uncertain()),
            Eviction::Never(cause) => self.result.raise(finding("cannot", cause)),
        }
    }

    fn note_losses(&mut self, pod: &Pod, workload: &WorkloadId) {
        let object = workload.object();
        if !pod.empty_dirs.is_empty() {
            let message =
                format!("the pods of {workload} lose what is in their emptyDir {}", words::some(&pod.empty_dirs));
            let hint = "Move anything there that matters to a persistent volume.";
            self.result.raise(Finding::new(Id::Emptydir, object, message, hint));
        }
        if let Some(rule) = pod.requirements.unchecked_rule {
            let message =
                format!("kupgrade cannot tell whether the pods of {workload} fit elsewhere: they have {rule}");
            self.result.raise(Finding::new(Id::NoRoom, object, message, "Check that they do.").uncertain());
        }
        if workload.is_replicated() && pod.ready && self.replicas(workload) == 1 {
            let message = format!("{workload} has one replica, and is down while that moves");
            self.result.raise(Finding::new(Id::SingleReplica, object, message, "Add a replica, if that matters."));
        }
    }

    fn replicas(&self, workload: &WorkloadId) -> usize {
        self.state.workloads.get(workload).map_or_else(|| self.state.pods.of(workload).count(), |own| own.replicas)
    }

    fn check_stranded(&mut self, workload: &WorkloadId, node: &str, for_good: bool, stranded: &[(&Pod, Obstacle<'_>)]) {
        let own: Vec<&(&Pod, Obstacle<'_>)> =
            stranded.iter().filter(|(pod, _)| pod.workload.as_ref() == Some(workload)).collect();
        let (replicas, ready) = (self.replicas(workload), self.state.ready_replicas(workload));
        let Some(&&(pod, obstacle)) = own.first() else {
            if replicas == 1 && ready == 1 {
                self.result.goes_down(workload, node, "its only replica moves");
            }
            return;
        };
        let reason = obstacle.reason();
        let goes_down = ready > 0 && own.iter().filter(|(pod, _)| pod.ready).count() >= ready;
        if goes_down {
            self.result.goes_down(workload, node, &reason);
        }
        let until = if for_good { "for good".to_owned() } else { format!("until {node} returns") };
        let may_find_room = self.may_find_room(pod, obstacle);
        let finding = match obstacle.pins() {
            // `single-replica` has said all that there is to say.
            true if replicas == 1 && !for_good => return,
            true if goes_down => {
                let message = format!("every replica of {workload} is tied to {node}, so it is down {until}");
                Finding::new(Id::PinnedReplicas, workload.object(), message, obstacle.hint())
                    .uncertain_if(may_find_room)
            }
            _ => {
                let message = format!("{} of {workload} would fit nowhere {until}", words::count(own.len(), "pod"));
                // A replica or two short for a while is what replicas are for.
                let bearable = !goes_down && !for_good && own.len() <= (replicas / 4).max(1);
                Finding::new(Id::NoRoom, workload.object(), message, obstacle.hint())
                    .uncertain_if(bearable || may_find_room)
            }
        };
        self.result.raise(finding.with_details(vec![reason]));
    }
}
