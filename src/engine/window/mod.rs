//! `maxUnavailable` and `maxSurge`: a window that slides over a pool. A node starts the moment
//! that another has finished.

mod queue;

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use tokio::sync::watch;
use tokio::time::{MissedTickBehavior, interval};

use self::queue::{Load, Queue};
use super::pace::Pace;
use super::run::Run;
use super::traffic::Position;
use crate::model::cluster::ClusterState;
use crate::model::event::{Outcome, Summary};
use crate::model::problem::Problem;
use crate::model::step::{Step, Way};
use crate::model::words;
use crate::route::{Route, Target, Visit, Width};

/// How often the nodes that are down, and the drains that have ended, are counted.
const CENSUS: Duration = Duration::from_secs(1);
const FAILURES_SHOWN: usize = 10;

struct Window<'a> {
    run: &'a Run<'a>,
    pool: HashSet<&'a str>,
    width: Width,
    /// The most that may be under way, of either kind.
    widest: usize,
    queue: Queue<'a>,
    /// The pool's nodes that are out of service through no doing of the run's.
    down: usize,
    under_way: usize,
    surging: usize,
    draining: BTreeMap<&'a str, Load>,
    failures: Vec<Problem>,
}

/// Gives each of a pool's nodes its turn. After a failure, those that are under way finish.
pub async fn slide<'a>(
    run: &'a Run<'a>,
    pace: &Pace,
    route: &'a Route,
    visits: &[&'a Visit],
    make: impl AsyncFn(&Visit) -> Result<(), Problem>,
) -> Result<(), Summary> {
    let Some(first) = visits.first() else { return Ok(()) };
    let mut window = Window::open(run, route, &first.target, visits).await?;
    let halted = watch::Sender::new(false);
    let travel = async |visit: &'a Visit| {
        // A node that is still at its gate might wait there for the one that has failed.
        let is_recalled = async {
            halted.subscribe().wait_for(|halted| *halted).await.is_ok()
                && !run.progress().is_half_done(&visit.target.name)
        };
        tokio::select! {
            biased;
            true = is_recalled => (visit, Ok(())),
            result = Box::pin(make(visit)) => (visit, result),
        }
    };
    let (mut turns, mut census) = (FuturesUnordered::new(), interval(CENSUS));
    census.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        // While the watches fail, nothing can be chosen, and the nodes under way must still go on.
        let state = if turns.is_empty() && window.has_more() {
            Some(run.wait(None).until(async || run.state().await).await?)
        } else {
            run.state().await.ok()
        };
        while let Some(visit) = state.as_deref().and_then(|state| window.admit(state, pace)) {
            turns.push(travel(visit));
        }
        drop(state);
        if turns.is_empty() {
            break;
        }
        tokio::select! {
            biased;
            _ = census.tick() => window.count().await,
            Some((visit, result)) = turns.next() => window.discharge(visit, result),
        }
        halted.send_if_modified(|halted| !std::mem::replace(halted, !window.failures.is_empty()) && *halted);
    }
    run.traffic.borrow_mut().is_wide = false;
    let has_more = window.has_more();
    first_of(window.failures)?;
    pace.objection(0).filter(|_| has_more).map_or(Ok(()), |objection| Err(Outcome::Stopped.saying(objection)))
}

/// Takes on the nodes that an earlier command has left out of service. Workers go all at once, as
/// they went out: each one's pods may be waiting for another to return.
pub async fn settle<'v>(
    run: &Run<'_>,
    visits: impl Iterator<Item = &'v Visit>,
    settle: impl AsyncFn(&Visit) -> Result<(), Problem>,
) -> Result<(), Problem> {
    let (singly, together): (Vec<&Visit>, Vec<&Visit>) =
        visits.partition(|visit| visit.target.is_control_plane() || visit.target.course.dead);
    for Visit { target, .. } in &together {
        run.traffic.borrow_mut().enter(&target.name, Position::Out, target.way() != Way::Successor);
    }
    for visit in singly {
        settle(visit).await?;
    }
    run.traffic.borrow_mut().is_wide = together.len() > 1;
    let failure = async |visit: &Visit| {
        let result = settle(visit).await;
        let gave_way = has_given_way(run, &visit.target);
        result.err().filter(|_| !gave_way)
    };
    let failures = join_all(together.into_iter().map(failure)).await;
    run.traffic.borrow_mut().is_wide = false;
    first_of(failures.into_iter().flatten().collect())
}

/// Takes a node out of the traffic.
fn has_given_way(run: &Run<'_>, node: &Target) -> bool {
    run.traffic.borrow_mut().leave(&node.name, !run.progress().is_half_done(&node.name))
}

fn first_of(failures: Vec<Problem>) -> Result<(), Problem> {
    let mut failures = failures.into_iter();
    let Some(mut first) = failures.next() else { return Ok(()) };
    first.details.extend(failures.by_ref().take(FAILURES_SHOWN).map(|other| format!("also: {other}")));
    first.details.extend((failures.len() > 0).then(|| format!("and {}", words::count(failures.len(), "more failure"))));
    Err(first)
}

impl<'a> Window<'a> {
    async fn open(run: &'a Run<'a>, route: &'a Route, first: &Target, visits: &[&'a Visit]) -> Result<Self, Problem> {
        let state = run.wait(None).until(async || run.state().await).await?;
        let domain_of =
            |visit: &Visit| state.nodes.get(&visit.target.name)?.identity.labels.get(&run.plan.failure_domain);
        let width = route.width_at(first);
        let mut window = Self {
            run,
            pool: route
                .targets
                .iter()
                .filter(|target| !target.is_control_plane() && target.pool() == first.pool())
                .map(|target| &*target.name)
                .collect(),
            width,
            widest: width.unavailable.max(width.surge),
            queue: Queue::new(visits, domain_of),
            down: 0,
            under_way: 0,
            surging: 0,
            draining: BTreeMap::new(),
            failures: Vec::new(),
        };
        drop(state);
        window.count().await;
        run.traffic.borrow_mut().is_wide = true;
        Ok(window)
    }

    fn has_more(&self) -> bool {
        self.failures.is_empty() && !self.queue.is_empty()
    }

    /// However many nodes are down, one may go: the operator has had to allow them.
    fn admit(&mut self, state: &ClusterState, pace: &Pace) -> Option<&'a Visit> {
        let is_full = self.under_way >= self.widest || self.run.traffic.borrow().is_jammed();
        if is_full || !self.failures.is_empty() || pace.objection(self.under_way).is_some() {
            return None;
        }
        let (surging, out) = (self.surging, self.down + self.under_way - self.surging);
        let may_start = |visit: &Visit| {
            let way = visit.target.way();
            (if way == Way::Successor { surging } else { out }) < self.width.of(way)
        };
        let (visit, load) =
            if self.under_way == 0 { self.queue.first(state) } else { self.queue.best(state, may_start) }?;
        let surges = visit.target.way() == Way::Successor;
        (self.under_way, self.surging) = (self.under_way + 1, self.surging + usize::from(surges));
        self.draining.insert(&visit.target.name, load);
        self.run.traffic.borrow_mut().enter(&visit.target.name, Position::Starting, !surges);
        Some(visit)
    }

    fn discharge(&mut self, visit: &'a Visit, result: Result<(), Problem>) {
        let node = &visit.target;
        (self.under_way, self.surging) = (self.under_way - 1, self.surging - usize::from(node.way() == Way::Successor));
        self.queue.release(&self.draining.remove(&*node.name).unwrap_or_default());
        // It stays out of service, and the next census may come after the next node.
        let was_cordoned = self
            .run
            .progress()
            .turns
            .get(&node.name)
            .is_some_and(|turn| turn.memory.as_ref().is_some_and(|memory| memory.identity.cordoned));
        self.down += usize::from(was_cordoned);
        if has_given_way(self.run, node) {
            self.widest = self.under_way.max(1);
            self.run.notice(
                Some(node),
                format!("is back in service to make room; the pool goes on {} at a time", self.widest),
            );
            self.queue.push_front(visit);
        } else {
            self.failures.extend(result.err());
        }
    }

    async fn count(&mut self) {
        let Ok(state) = self.run.state().await else { return };
        let (progress, traffic) = (self.run.progress(), self.run.traffic.borrow());
        let is_drained =
            |name: &str| progress.turns.get(name).is_some_and(|turn| turn.steps.done.contains(&Step::Drain));
        for (_, load) in self.draining.extract_if(.., |name, _| is_drained(name)) {
            self.queue.release(&load);
        }
        // The watch may still show the run's own cordon on a node that has just finished.
        let was_cordoned = |name: &str| {
            progress.turns.get(name).and_then(|turn| turn.memory.as_ref()).is_none_or(|memory| memory.identity.cordoned)
        };
        let out = state.nodes.values().filter(|node| !node.ready || node.identity.cordoned);
        let out = out.filter(|node| !traffic.has(&node.name) && self.pool.contains(&*node.name));
        self.down = out.filter(|node| !node.ready || was_cordoned(&node.name)).count();
    }
}
