//! Plays the route through on the inventory: what each drain evicts, whether its budgets let it,
//! and where it goes. What cannot be judged is a warning, never a blocker.

mod budgets;
mod longhorn;
mod obstacle;
mod seating;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use self::budgets::{Answer, Cause, Sums};
use self::obstacle::Obstacle;
use self::seating::Seating;
use crate::model::cluster::ClusterState;
use crate::model::event::{Move, Outage};
use crate::model::finding::{Finding, Id};
use crate::model::inventory::Inventory;
use crate::model::node::Node;
use crate::model::pod::{Phase, Pod, WorkloadId};
use crate::model::progress::Progress;
use crate::model::step::{Step, Way};
use crate::model::words;
use crate::route::Route;

#[derive(Debug, Default)]
pub struct Rehearsal {
    /// By node.
    pub moves: BTreeMap<String, Vec<Move>>,
    pub outages: Vec<Outage>,
    findings: BTreeMap<(Id, String), Finding>,
}

struct Stage<'a> {
    state: &'a ClusterState,
    seating: Seating<'a>,
    sums: BTreeMap<String, Sums>,
    has_autoscaler: bool,
    result: Rehearsal,
}

impl Rehearsal {
    pub fn of(route: &Route, inventory: &Inventory, progress: &Progress) -> Self {
        let state = &*inventory.state;
        let returning = route.due().filter(|target| !target.course.dead || target.way() == Way::Successor);
        let restored = |name: &String| {
            let live = state.nodes.get(name).cloned();
            let node = match progress.memory(name) {
                Some(memory) => {
                    Node { identity: memory.identity.clone(), ..live.unwrap_or_else(|| memory.new_node(name, state)) }
                }
                None => live.filter(|_| route.urgent().any(|visit| visit.target.name == *name))?,
            };
            Some((name.clone(), Node { ready: true, ..node }))
        };
        let restored = returning.filter_map(|target| restored(&target.name)).collect();
        let has_autoscaler = state.workloads.keys().any(WorkloadId::adds_nodes);
        let mut stage = Stage {
            state,
            seating: Seating::new(inventory, &restored),
            sums: BTreeMap::new(),
            has_autoscaler,
            result: Self::default(),
        };
        for visit in route.visits().filter(|visit| visit.steps.contains(&Step::Drain)) {
            stage.drain(&visit.target.name, visit.target.way() == Way::Successor);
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
    fn drain(&mut self, node: &str, has_successor: bool) {
        let mut leaving = self.seating.empty(node);
        if has_successor {
            self.seating.reopen(node, true);
        }
        // The largest go first, so that small ones do not take the room that they need.
        leaving.sort_by_key(|pod| Reverse((pod.demand.requests.get("memory"), pod.demand.requests.get("cpu"))));
        let stranded = self.seating.seat_all(leaving.iter().copied().filter(|pod| pod.workload.is_some()).collect());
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
            self.judge_stranded(workload, node, has_successor, &stranded);
        }
        if !has_successor {
            self.seating.reopen(node, false);
            self.seating.seat_all(stranded.into_iter().map(|(pod, _)| pod).collect());
        }
        self.result.moves.insert(
            node.to_owned(),
            moved.into_iter().map(|(workload, pods)| Move { workload: workload.clone(), pods }).collect(),
        );
    }

    /// Whether a pod that finds no seat here might find one all the same.
    fn may_find_room(&self, pod: &Pod, obstacle: Obstacle<'_>) -> bool {
        let is_known = pod.workload.as_ref().is_some_and(|id| self.state.workloads.contains_key(id));
        self.has_autoscaler
            || pod.demand.unjudged.is_some()
            || !is_known
            || (!obstacle.pins() && self.seating.outranks_some(pod))
    }

    fn ask_budgets(&mut self, pod: &Pod, node: &str, stranded: &[(&Pod, Obstacle<'_>)]) {
        // The API evicts a pod that has not started without asking any budget.
        let budgets = self.state.budgets_over(pod).filter(|_| pod.phase == Phase::Running);
        let (longhorns, budgets): (Vec<_>, Vec<_>) = budgets.partition(|budget| longhorn::deletes(budget, pod));
        if !longhorns.is_empty() {
            self.result.raise(longhorn::warning());
        }
        let Some(budget) = budgets.first() else { return };
        // The pod itself is taken to go last, after all its fellows that find no seat.
        let fellows: Vec<_> = stranded
            .iter()
            .filter(|(other, _)| other.ready && budget.covers(other) && other.object() != pod.object())
            .collect();
        let surely_stranded = fellows.iter().filter(|(other, obstacle)| !self.may_find_room(other, *obstacle));
        let surely_stranded: Vec<_> = surely_stranded.map(|(_, obstacle)| *obstacle).collect();
        let fellows: Vec<_> = fellows.iter().map(|(_, obstacle)| *obstacle).collect();
        let answer = if budgets.len() > 1 {
            let reason = format!(
                "{} all cover that pod, and Kubernetes evicts none that is under more than one",
                words::some(budgets.iter().map(|budget| budget.object()))
            );
            Answer::Never(Cause::new(reason, "Change their selectors, so that only one covers it."))
        } else {
            let sums = self.sums.entry(budget.object()).or_insert_with(|| Sums::of(budget, self.state));
            // A pod that does find a seat can go first, and so is never held up by those that do not.
            let is_stranded = stranded.iter().any(|(other, _)| other.object() == pod.object());
            let answer = |ahead: &[Obstacle<'_>]| sums.answer(budget, pod, if is_stranded { ahead } else { &[] });
            match (answer(&surely_stranded), answer(&fellows)) {
                (Answer::Allows, Answer::Never(cause) | Answer::Doubtful(cause)) => Answer::Doubtful(cause),
                (answer, _) => answer,
            }
        };
        let finding = |verb: &str, Cause { reason, hint }| {
            let message =
                format!("{node} {verb} be drained: budget {} does not let pod {} go", budget.object(), pod.object());
            Finding::new(
                Id::PdbBlocksDrain,
                &budget.object(),
                message,
                format!("{hint} Allow it if an operator moves the pod on cordon."),
            )
            .with_details(vec![reason])
        };
        match answer {
            Answer::Allows => {}
            Answer::Doubtful(cause) => self.result.raise(finding("may not", cause).uncertain()),
            Answer::Never(cause) => self.result.raise(finding("cannot", cause)),
        }
    }

    fn note_losses(&mut self, pod: &Pod, workload: &WorkloadId) {
        let object = workload.object();
        if !pod.empty_dirs.is_empty() {
            let message =
                format!("the pods of {workload} lose what is in their emptyDir {}", words::some(&pod.empty_dirs));
            self.result.raise(Finding::new(
                Id::Emptydir,
                object,
                message,
                "Move anything there that matters to a persistent volume.",
            ));
        }
        if let Some(rule) = pod.demand.unjudged {
            let message =
                format!("kupgrade cannot tell whether the pods of {workload} fit elsewhere: they have {rule}");
            self.result.raise(Finding::new(Id::NoRoom, object, message, "Check that they do.").uncertain());
        }
        if workload.is_replicated() && pod.ready && self.replicas(workload) == 1 {
            self.result.raise(Finding::new(
                Id::SingleReplica,
                object,
                format!("{workload} has one replica, and is down while that moves"),
                "Add a replica, if that matters.",
            ));
        }
    }

    fn replicas(&self, workload: &WorkloadId) -> usize {
        self.state
            .workloads
            .get(workload)
            .map_or_else(|| self.state.pods.of(workload).count(), |workload| workload.replicas)
    }

    fn judge_stranded(&mut self, workload: &WorkloadId, node: &str, for_good: bool, stranded: &[(&Pod, Obstacle<'_>)]) {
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
