//! Which of a pool's nodes goes next: one in the failure domain at hand, whose PodDisruptionBudgets have room.

use std::collections::{BTreeMap, HashMap, VecDeque};

use crate::engine::prelude::*;
use crate::model::k8s::budget::implied_room;

/// How far down the plan's order a better node is looked for.
const LOOKAHEAD: usize = 128;

/// How many of a node's pods are under each PodDisruptionBudget, or default disruption limit.
pub type Load = Vec<(BudgetNumber, usize)>;
type BudgetNumber = usize;

struct Budget {
    room: usize,
    /// The first workload that was seen under it, and its replicas.
    workload: (WorkloadId, usize),
    /// The pods on nodes that are being drained.
    taken: usize,
}

struct Waiting<'a> {
    task: &'a NodeTask,
    load: Option<Load>,
}

#[derive(Default)]
pub struct Queue<'a> {
    /// The first is the domain at hand.
    domains: VecDeque<VecDeque<Waiting<'a>>>,
    numbers: HashMap<String, BudgetNumber>,
    budgets: Vec<Budget>,
}

impl<'a> Queue<'a> {
    /// Domains come in the order of their first nodes.
    pub fn new<'s>(tasks: &[&'a NodeTask], domain_of: impl Fn(&NodeTask) -> Option<&'s String>) -> Self {
        let (mut queue, mut places) = (Self::default(), BTreeMap::new());
        for &task in tasks {
            let place = *places.entry(domain_of(task)).or_insert_with(|| {
                queue.domains.push_back(VecDeque::new());
                queue.domains.len() - 1
            });
            queue.domains[place].push_back(Waiting { task, load: None });
        }
        queue
    }

    pub fn is_empty(&self) -> bool {
        self.domains.iter().all(VecDeque::is_empty)
    }

    /// For when no node is out: the first that is left, in whichever domain.
    pub fn first(&mut self, state: &ClusterState) -> Option<(&'a NodeTask, Load)> {
        while self.domains.pop_front_if(|domain| domain.is_empty()).is_some() {}
        self.take(0, state)
    }

    /// The first node that would wait for no other; or else the one that would wait least, unless
    /// its evictions would only queue while it is cordoned.
    pub fn best(
        &mut self,
        state: &ClusterState,
        may_start: impl Fn(&NodeTask) -> bool,
    ) -> Option<(&'a NodeTask, Load)> {
        let mut best: Option<(usize, usize)> = None;
        for index in 0..self.domains.front()?.len().min(LOOKAHEAD) {
            let Waiting { task, load } = &mut self.domains[0][index];
            let (task, known) = (*task, load.take());
            let load = known.unwrap_or_else(|| self.load_of(task, state));
            let to_beat = best.map_or(usize::MAX, |(clashes, _)| clashes);
            let clashes = self.clashes(&load, state, to_beat).filter(|_| may_start(task));
            self.domains[0][index].load = Some(load);
            best = clashes.map(|clashes| (clashes, index)).or(best);
            if clashes == Some(0) {
                break;
            }
        }
        self.take(best?.1, state)
    }

    /// For a node that has been uncordoned to make room.
    pub fn push_front(&mut self, task: &'a NodeTask) {
        if let Some(domain) = self.domains.front_mut() {
            domain.push_front(Waiting { task, load: None });
        }
    }

    pub fn release(&mut self, load: &Load) {
        load.iter().for_each(|&(number, pods)| self.budgets[number].taken -= pods);
    }

    fn take(&mut self, index: usize, state: &ClusterState) -> Option<(&'a NodeTask, Load)> {
        let task = self.domains.front_mut()?.remove(index)?.task;
        let load = self.load_of(task, state);
        load.iter().for_each(|&(number, pods)| self.budgets[number].taken += pods);
        Some((task, load))
    }

    /// On how many of its limits other nodes would hold it up. None if one has a queue already, or
    /// if they are no fewer than `to_beat`.
    fn clashes(&self, load: &Load, state: &ClusterState, to_beat: usize) -> Option<usize> {
        load.iter().try_fold(0, |clashes, &(number, pods)| {
            let Budget { room, taken, workload: (id, replicas) } = &self.budgets[number];
            // The pods of a drain that has ended may still be starting.
            let away = replicas.saturating_sub(state.ready_replicas(id)).max(*taken);
            let clashes = clashes + usize::from(away > 0 && away + pods > *room);
            (*taken < 2 * room && clashes < to_beat).then_some(clashes)
        })
    }

    fn load_of(&mut self, task: &NodeTask, state: &ClusterState) -> Load {
        let mut load: BTreeMap<BudgetNumber, usize> = BTreeMap::new();
        for pod in state.pods.on(&task.target.name).filter(|pod| pod.is_drained() && pod.serves()) {
            let Some(id) = &pod.workload else { continue };
            let replicas =
                state.workloads.get(id).map_or_else(|| state.ready_replicas(id), |workload| workload.replicas);
            let (name, room) = match state.budgets_over(pod).next() {
                Some(budget) => (budget.object(), budget.room(replicas).max(1)),
                None if id.is_replicated() => (id.to_string(), implied_room(replicas)),
                None => continue,
            };
            let number = *self.numbers.entry(name).or_insert_with(|| {
                self.budgets.push(Budget { room, workload: (id.clone(), replicas), taken: 0 });
                self.budgets.len() - 1
            });
            *load.entry(number).or_default() += 1;
        }
        load.into_iter().collect()
    }
}
