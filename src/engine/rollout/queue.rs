//! Which of a pool's nodes goes next: one in the failure domain at hand, whose PodDisruptionBudgets have room.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, VecDeque};

use tokio::time::Instant;

use crate::engine::prelude::*;
use crate::model::k8s::budget::implied_room;

/// How far down the plan's order a better node is looked for.
const LOOKAHEAD: usize = 128;
/// A pool that goes more at a time than that looks as far as those, up to this many.
const WIDEST: usize = 512;
/// How long a workload's count of ready pods is used for. The run's own drains count at once.
const FRESH: Duration = Duration::from_secs(1);
/// A pod that has been unready since it started seems to have taken longer than this many seconds.
const LONGEST_START: u32 = 120;

/// How many of a node's pods are under each PodDisruptionBudget, or default disruption limit.
pub type Load = Vec<(BudgetNumber, usize)>;
type BudgetNumber = usize;
/// A node's delay, whether its own pods go in turn, its urgency, and its place. The least goes next.
type Rank = (usize, Reverse<(bool, usize)>, usize);

struct Budget {
    room: usize,
    /// The first workload that was seen under it, and its replicas.
    workload: (WorkloadId, usize),
    /// How long one of its pods takes to be back, in seconds.
    start: usize,
    /// The pods on nodes that are being drained.
    taken: usize,
    /// The pods that have yet to reach an upgraded node.
    left: usize,
    unready: usize,
    /// The look at the cluster that `unready` is from.
    look: usize,
}

impl Budget {
    /// It grows with the rounds of evictions that are left. Were they left for the last nodes, those would wait for them all.
    fn urgency(&self) -> usize {
        100 * self.left.saturating_sub(self.room).pow(2) / self.room.pow(3)
    }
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
    at_once: usize,
    /// The nodes that have started since none was out.
    started: usize,
    /// Until a node is back, evicted pods land on nodes that have yet to be drained.
    pub has_upgraded_node: bool,
    looks: usize,
    last_look: Option<Instant>,
}

impl<'a> Queue<'a> {
    /// Domains come in the order of their first nodes.
    pub fn new<'s>(
        tasks: &[&'a NodeTask],
        at_once: usize,
        domain_of: impl Fn(&NodeTask) -> Option<&'s String>,
    ) -> Self {
        let (mut queue, mut places) = (Self { at_once: at_once.min(WIDEST), ..Self::default() }, BTreeMap::new());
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
        self.started = 0;
        self.take(0, state)
    }

    /// The node that would wait least for others, unless its evictions would only queue while it is cordoned.
    /// Of those that would go next anyway, one whose own pods must go in turn, then the most urgent; or else the first.
    pub fn best(
        &mut self,
        state: &ClusterState,
        may_start: impl Fn(&NodeTask) -> bool,
    ) -> Option<(&'a NodeTask, Load)> {
        if self.last_look.is_none_or(|last| last.elapsed() >= FRESH) {
            (self.looks, self.last_look) = (self.looks + 1, Some(Instant::now()));
        }
        let mut best: Option<Rank> = None;
        for index in 0..self.domains.front()?.len().min(LOOKAHEAD.max(self.at_once)) {
            let (least, is_next) = (best.map_or(usize::MAX, |(delay, ..)| delay), index < self.at_once);
            if least == 0 && !is_next {
                break;
            }
            let Waiting { task, load } = &mut self.domains[0][index];
            let (task, known) = (*task, load.take());
            let load = known.unwrap_or_else(|| self.load_of(task, state));
            if let Some(delay) = self.delay(&load, state, least).filter(|_| may_start(task)) {
                let urgencies = load.iter().map(|&(number, pods)| pods * self.budgets[number].urgency());
                let is_slow = load.iter().any(|&(number, pods)| pods > self.budgets[number].room);
                let own = (delay, Reverse(if is_next { (is_slow, urgencies.sum()) } else { (false, 0) }), index);
                best = Some(best.map_or(own, |best| best.min(own)));
            }
            self.domains[0][index].load = Some(load);
        }
        self.take(best?.2, state)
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
        self.started += 1;
        for &(number, pods) in &load {
            let budget = &mut self.budgets[number];
            budget.taken += pods;
            budget.unready += pods;
            budget.left = budget.left.saturating_sub(if self.has_upgraded_node { pods } else { 0 });
        }
        Some((task, load))
    }

    /// The seconds for which its limits may hold it up, added together. None if one has a queue already, or
    /// if they are more than `most`.
    fn delay(&mut self, load: &Load, state: &ClusterState, most: usize) -> Option<usize> {
        // The last nodes of a round decide when the pool ends, so for them its own pods count too.
        let is_late = 2 * (self.started % self.at_once) >= self.at_once;
        load.iter().try_fold(0, |delay, &(number, pods)| {
            let Budget { room, start, taken, workload: (id, replicas), unready, look, .. } = &mut self.budgets[number];
            if std::mem::replace(look, self.looks) != self.looks {
                *unready = replicas.saturating_sub(state.ready_replicas(id));
            }
            // The pods of a drain that has ended may still be starting.
            let away = (*unready).max(*taken);
            let delay = delay + *start * usize::from((away > 0 || is_late) && away + pods > *room);
            (*taken < 2 * *room && delay <= most).then_some(delay)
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
                self.budgets.push(Budget {
                    room,
                    start: 1 + pod.seconds_to_ready.unwrap_or(0).min(LONGEST_START) as usize,
                    workload: (id.clone(), replicas),
                    taken: 0,
                    left: replicas,
                    unready: 0,
                    look: 0,
                });
                self.budgets.len() - 1
            });
            *load.entry(number).or_default() += 1;
        }
        load.into_iter().collect()
    }
}
