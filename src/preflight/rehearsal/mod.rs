//! Plays the route through on the inventory: what each drain evicts, whether its budgets let it,
//! and where it goes. What cannot be judged is a warning, never a blocker.

mod budgets;
mod seating;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use self::budgets::{Answer, Sums};
use self::seating::{NoSeat, Seating};
use crate::model::cluster::ClusterState;
use crate::model::event::{Move, Outage};
use crate::model::finding::{Finding, Id};
use crate::model::inventory::Inventory;
use crate::model::pod::{Phase, Pod, WorkloadId};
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
    pub fn of(route: &Route, inventory: &Inventory) -> Self {
        let state = &*inventory.state;
        let has_autoscaler = state.workloads.keys().any(WorkloadId::adds_nodes);
        let mut stage = Stage {
            state,
            seating: Seating::new(inventory),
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
        // The largest go first, so that small ones do not take the room that they need.
        leaving
            .sort_by_key(|pod| std::cmp::Reverse((pod.demand.requests.get("memory"), pod.demand.requests.get("cpu"))));
        let (mut moved, mut stranded) = (BTreeMap::<&WorkloadId, usize>::new(), Vec::<(&Pod, NoSeat)>::new());
        let mut returning = Vec::new();
        for pod in leaving {
            self.ask_budgets(pod, node, &stranded);
            let Some(workload) = &pod.workload else { continue };
            *moved.entry(workload).or_default() += 1;
            self.note_losses(pod, workload);
            match self.seating.seat(pod) {
                Ok(()) => continue,
                // The new machine is taken to be as large as the old, and labelled like it.
                Err(_) if has_successor && !self.is_tied_to_name(pod, node) => {}
                Err(no_seat) => stranded.push((pod, no_seat)),
            }
            returning.push(pod);
        }
        for workload in moved.keys().filter(|workload| workload.is_replicated()) {
            self.judge_stranded(workload, node, has_successor, &stranded);
        }
        self.seating.reopen(node, returning);
        self.result.moves.insert(
            node.to_owned(),
            moved.into_iter().map(|(workload, pods)| Move { workload: workload.clone(), pods }).collect(),
        );
    }

    fn is_tied_to_name(&self, pod: &Pod, node: &str) -> bool {
        let mut labels = self.state.nodes.get(node).map(|node| node.identity.labels.clone()).unwrap_or_default();
        labels.insert("kubernetes.io/hostname".to_owned(), "its successor".to_owned());
        !pod.demand.placement.selects("its successor", &labels)
    }

    fn ask_budgets(&mut self, pod: &Pod, node: &str, stranded: &[(&Pod, NoSeat)]) {
        // The API evicts a pod that has not started without asking any budget.
        let budgets: Vec<_> = self.state.budgets_over(pod).filter(|_| pod.phase == Phase::Running).collect();
        let Some(budget) = budgets.first() else { return };
        let answer = if budgets.len() > 1 {
            Answer::Never(format!(
                "{} all cover that pod, and Kubernetes evicts none that is under more than one",
                words::some(budgets.iter().map(|budget| budget.object()))
            ))
        } else {
            let sums = self.sums.entry(budget.object()).or_insert_with(|| Sums::of(budget, self.state));
            sums.answer(budget, pod, stranded.iter().filter(|(other, _)| other.ready && budget.covers(other)).count())
        };
        let finding = |verb: &str, reason: String| {
            let message =
                format!("{node} {verb} be drained: budget {} does not let pod {} go", budget.object(), pod.object());
            Finding::new(
                Id::PdbBlocksDrain,
                &budget.object(),
                message,
                "Add a replica, or relax the budget. Allow it if an operator moves the pod on cordon.",
            )
            .with_details(vec![reason])
        };
        match answer {
            Answer::Allows => {}
            Answer::Doubtful(reason) => self.result.raise(finding("may not", reason).uncertain()),
            Answer::Never(reason) => {
                self.result.raise(finding("cannot", reason).uncertain_if(self.has_autoscaler && !stranded.is_empty()))
            }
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

    fn judge_stranded(&mut self, workload: &WorkloadId, node: &str, for_good: bool, stranded: &[(&Pod, NoSeat)]) {
        let own: Vec<&(&Pod, NoSeat)> =
            stranded.iter().filter(|(pod, _)| pod.workload.as_ref() == Some(workload)).collect();
        let (replicas, ready) = (self.replicas(workload), self.state.ready_replicas(workload));
        let Some((pod, no_seat)) = own.first() else {
            if replicas == 1 && ready == 1 {
                self.result.goes_down(workload, node, "its only replica moves");
            }
            return;
        };
        let reason = match no_seat {
            NoSeat::Pinned(reason) => reason,
            NoSeat::Full(reason) => reason.as_str(),
        };
        let goes_down = ready > 0 && own.iter().filter(|(pod, _)| pod.ready).count() >= ready;
        if goes_down {
            self.result.goes_down(workload, node, reason);
        }
        let until = if for_good { "for good".to_owned() } else { format!("until {node} returns") };
        let may_find_room =
            self.has_autoscaler || (matches!(no_seat, NoSeat::Full(_)) && self.seating.outranks_some(pod));
        let finding = match no_seat {
            // `single-replica` has said all that there is to say.
            NoSeat::Pinned(_) if replicas == 1 && !for_good => return,
            NoSeat::Pinned(_) if goes_down => {
                let message = format!("every replica of {workload} is tied to {node}, so it is down {until}");
                Finding::new(
                    Id::PinnedReplicas,
                    workload.object(),
                    message,
                    "Let its pods run on another node as well.",
                )
                .uncertain_if(self.has_autoscaler)
            }
            _ => {
                let message = format!("{} of {workload} would fit nowhere {until}", words::count(own.len(), "pod"));
                // A replica or two short for a while is what replicas are for.
                let bearable = !goes_down && !for_good && own.len() <= (replicas / 4).max(1);
                Finding::new(Id::NoRoom, workload.object(), message, "Add a node, or make room on the others.")
                    .uncertain_if(bearable || may_find_room)
            }
        };
        self.result.raise(finding.with_details(vec![reason.to_owned()]));
    }
}
