//! `maxUnavailable` and `maxSurge`: a rolling update of a pool. A node starts the moment
//! that another has finished.

use std::collections::{BTreeMap, HashSet};

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use tokio::sync::watch;
use tokio::time::{MissedTickBehavior, interval};

use super::queue::{Load, Queue};
use super::stop_conditions::StopConditions;
use crate::engine::in_flight::Position;
use crate::engine::prelude::*;
use crate::planner::Concurrency;

/// How often the nodes that are down, and the drains that have ended, are counted.
const RECOUNT: Duration = Duration::from_secs(1);
/// In a pool that takes no more rounds of upgrades than this, the first round has a third of the pods.
const FEW_ROUNDS: usize = 3;
const FAILURES_SHOWN: usize = 10;

struct RollingUpdate<'a> {
    cx: &'a Context<'a>,
    pool: HashSet<&'a str>,
    concurrency: Concurrency,
    /// The most that may be under way, of either kind.
    most_at_once: usize,
    queue: Queue<'a>,
    /// The pool's nodes that are out of service through no doing of the run's.
    down: usize,
    under_way: usize,
    surging: usize,
    draining: BTreeMap<&'a str, Load>,
    failures: Vec<Error>,
}

/// Upgrades a pool's nodes. After a failure, those that are under way finish.
pub async fn run<'a>(
    cx: &'a Context<'a>,
    stop: &StopConditions,
    execution: &'a ExecutionPlan,
    tasks: &[&'a NodeTask],
    make: impl AsyncFn(&NodeTask) -> Result<(), Error>,
) -> Result<(), Error> {
    let Some(first) = tasks.first() else { return Ok(()) };
    let mut update = RollingUpdate::open(cx, execution, &first.target, tasks).await?;
    let halted = watch::Sender::new(false);
    let start = async |task: &'a NodeTask| {
        // A node that is still at its gate might wait there for the one that has failed.
        let is_cancelled = async {
            halted.subscribe().wait_for(|halted| *halted).await.is_ok()
                && !cx.progress().is_unfinished(&task.target.name)
        };
        tokio::select! {
            biased;
            true = is_cancelled => (task, Ok(())),
            result = Box::pin(make(task)) => (task, result),
        }
    };
    let (mut running, mut recount) = (FuturesUnordered::new(), interval(RECOUNT));
    recount.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        // While the watches fail, nothing can be chosen, and the nodes under way must still go on.
        let state = if running.is_empty() && update.has_more() {
            Some(cx.await_state(None).await?)
        } else {
            cx.state().await.ok()
        };
        while let Some(task) = state.as_deref().and_then(|state| update.admit(state, stop)) {
            running.push(start(task));
        }
        drop(state);
        if running.is_empty() {
            break;
        }
        tokio::select! {
            biased;
            _ = recount.tick() => update.count().await,
            Some((task, result)) = running.next() => update.discharge(task, result),
        }
        halted.send_if_modified(|halted| !std::mem::replace(halted, !update.failures.is_empty()) && *halted);
    }
    cx.in_flight.borrow_mut().is_concurrent = false;
    let has_more = update.has_more();
    first_of(update.failures)?;
    if has_more { stop.check(0) } else { Ok(()) }
}

/// Takes on the nodes that an earlier command has left out of service. Workers go all at once, as
/// they went out: each one's pods may be waiting for another to return.
pub async fn settle<'v>(
    cx: &Context<'_>,
    tasks: impl Iterator<Item = &'v NodeTask>,
    settle: impl AsyncFn(&NodeTask) -> Result<(), Error>,
) -> Result<(), Error> {
    let (singly, together): (Vec<&NodeTask>, Vec<&NodeTask>) =
        tasks.partition(|task| task.target.is_control_plane() || task.target.is_dead());
    for NodeTask { target, .. } in &together {
        cx.in_flight.borrow_mut().enter(&target.name, Position::Out, target.strategy() != Strategy::NewMachine);
    }
    for task in singly {
        settle(task).await?;
    }
    cx.in_flight.borrow_mut().is_concurrent = together.len() > 1;
    let failure = async |task: &NodeTask| {
        let result = settle(task).await;
        let made_room = has_made_room(cx, &task.target);
        result.err().filter(|_| !made_room)
    };
    let failures = join_all(together.into_iter().map(failure)).await;
    cx.in_flight.borrow_mut().is_concurrent = false;
    first_of(failures.into_iter().flatten().collect())
}

/// Takes a node out of those in flight.
fn has_made_room(cx: &Context<'_>, node: &Target) -> bool {
    cx.in_flight.borrow_mut().leave(&node.name, !cx.progress().is_unfinished(&node.name))
}

fn first_of(failures: Vec<Error>) -> Result<(), Error> {
    let mut failures = failures.into_iter();
    let Some(mut first) = failures.next() else { return Ok(()) };
    first.details.extend(failures.by_ref().take(FAILURES_SHOWN).map(|other| format!("also: {other}")));
    first.details.extend((failures.len() > 0).then(|| format!("and {}", words::count(failures.len(), "more failure"))));
    Err(first)
}

impl<'a> RollingUpdate<'a> {
    async fn open(
        cx: &'a Context<'a>,
        execution: &'a ExecutionPlan,
        first: &Target,
        tasks: &[&'a NodeTask],
    ) -> Result<Self, Error> {
        let state = cx.await_state(None).await?;
        let domain_of =
            |task: &NodeTask| state.nodes.get(&task.target.name)?.metadata.labels.get(&cx.plan.failure_domain);
        let concurrency = execution.concurrency_at(first);
        let is_in_pool = |target: &&Target| !target.is_control_plane() && target.pool() == first.pool();
        let most_at_once = concurrency.unavailable.max(concurrency.surge);
        let mut update = Self {
            cx,
            pool: execution.targets.iter().filter(is_in_pool).map(|target| &*target.name).collect(),
            concurrency,
            most_at_once,
            queue: Queue::new(tasks, most_at_once, domain_of),
            down: 0,
            under_way: 0,
            surging: 0,
            draining: BTreeMap::new(),
            failures: Vec::new(),
        };
        drop(state);
        update.count().await;
        let mut in_flight = cx.in_flight.borrow_mut();
        (in_flight.is_concurrent, in_flight.is_wide) = (true, FEW_ROUNDS * most_at_once >= update.pool.len());
        Ok(update)
    }

    fn has_more(&self) -> bool {
        self.failures.is_empty() && !self.queue.is_empty()
    }

    /// However many nodes are down, one may go: the operator has had to allow them.
    fn admit(&mut self, state: &ClusterState, stop: &StopConditions) -> Option<&'a NodeTask> {
        let is_full = self.under_way >= self.most_at_once || self.cx.in_flight.borrow().is_jammed();
        if is_full || !self.failures.is_empty() || stop.check(self.under_way).is_err() {
            return None;
        }
        let (surging, out) = (self.surging, self.down + self.under_way - self.surging);
        let may_start = |task: &NodeTask| {
            let strategy = task.target.strategy();
            (if strategy == Strategy::NewMachine { surging } else { out }) < self.concurrency.of(strategy)
        };
        let (task, load) =
            if self.under_way == 0 { self.queue.first(state) } else { self.queue.best(state, may_start) }?;
        let surges = task.target.strategy() == Strategy::NewMachine;
        (self.under_way, self.surging) = (self.under_way + 1, self.surging + usize::from(surges));
        self.draining.insert(&task.target.name, load);
        self.cx.in_flight.borrow_mut().enter(&task.target.name, Position::Starting, !surges);
        Some(task)
    }

    fn discharge(&mut self, task: &'a NodeTask, result: Result<(), Error>) {
        let node = &task.target;
        (self.under_way, self.surging) =
            (self.under_way - 1, self.surging - usize::from(node.strategy() == Strategy::NewMachine));
        self.queue.release(&self.draining.remove(&*node.name).unwrap_or_default());
        // It stays out of service, and the next census may come after the next node.
        let was_cordoned = self.cx.progress().nodes.get(&node.name).and_then(NodeProgress::was_cordoned) == Some(true);
        self.down += usize::from(was_cordoned);
        if has_made_room(self.cx, node) {
            self.most_at_once = self.under_way.max(1);
            let message = format!("is back in service to make room; the pool goes on {} at a time", self.most_at_once);
            self.cx.notice(Some(node), message);
            self.queue.push_front(task);
        } else {
            self.queue.has_upgraded_node |= result.is_ok();
            self.failures.extend(result.err());
        }
    }

    async fn count(&mut self) {
        let Ok(state) = self.cx.state().await else { return };
        let (progress, in_flight) = (self.cx.progress(), self.cx.in_flight.borrow());
        let is_drained = |name: &str| progress.has_done(name, NodeStep::Drain);
        for (_, load) in self.draining.extract_if(.., |name, _| is_drained(name)) {
            self.queue.release(&load);
        }
        // The watch may still show the run's own cordon on a node that has just finished.
        let was_cordoned = |name: &str| progress.nodes.get(name).and_then(NodeProgress::was_cordoned) != Some(false);
        let out = state.nodes.values().filter(|node| !node.ready || node.metadata.cordoned);
        let out = out.filter(|node| !in_flight.has(&node.name) && self.pool.contains(&*node.name));
        self.down = out.filter(|node| !node.ready || was_cordoned(&node.name)).count();
    }
}
