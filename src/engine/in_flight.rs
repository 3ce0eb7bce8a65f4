//! What the nodes that are under way together need to know of one another.

use std::collections::BTreeSet;
use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use tokio::time::Instant;

use crate::model::host::Facts;
use crate::model::k8s::{Ledger, WorkloadId};

/// For this long, an evicted pod that is not back holds up no other node. Its PodDisruptionBudget still does.
const ON_THE_MOVE: Duration = Duration::from_mins(2);
/// A pod may be unschedulable for a moment, until the scheduler learns that a node has returned.
pub const SETTLING: Duration = Duration::from_secs(10);
/// Nodes that are at their gates together share one look at the whole cluster.
const SHARED_FOR: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// It is still in service.
    Starting,
    Out,
    /// Its drain waits for pods that fit on no node.
    Stuck,
    /// It is going back into service, so that the others' pods have somewhere to go.
    Uncordoning,
}

/// What a drain that is stuck should do.
#[derive(Debug, PartialEq, Eq)]
pub enum Advice {
    /// No other node will come back to make room.
    Alone,
    Wait,
    Uncordon,
}

struct InFlightNode {
    position: Position,
    since: Instant,
    /// A node with a replacement would make no room that the replacement has not.
    can_uncordon: bool,
}

#[derive(Default)]
pub struct InFlight {
    /// One node at a time has no excuse: the cluster must have recovered from the last.
    pub is_concurrent: bool,
    /// Whether so much of the pool goes at once that many pods would move twice.
    pub is_wide: bool,
    pub ledger: Ledger,
    /// The nodes that this command may have left the taint kupgrade/pending on.
    pub tainted: BTreeSet<String>,
    /// For `deletePods`.
    pub last_deletion: HashMap<WorkloadId, Instant>,
    /// What a gate has just learnt of a machine, for `remember`.
    pub gate_facts: BTreeMap<String, Facts>,
    under_way: BTreeMap<String, InFlightNode>,
    stuck: usize,
    last_return: Option<Instant>,
    /// Whether a node has failed, and stays out of service.
    has_casualty: bool,
    /// When each was made, and from which node.
    evictions: HashMap<WorkloadId, Vec<(Instant, String)>>,
    health: Option<(Instant, Result<(), String>)>,
}

impl InFlight {
    pub fn enter(&mut self, node: &str, position: Position, can_uncordon: bool) {
        self.under_way.insert(node.to_owned(), InFlightNode { position, since: Instant::now(), can_uncordon });
    }

    pub fn report(&mut self, node: &str, position: Position) {
        if let Some(entry) = self.under_way.get_mut(node) {
            self.stuck -= usize::from(entry.position == Position::Stuck);
            self.stuck += usize::from(position == Position::Stuck);
            entry.position = position;
        }
    }

    /// Says whether it has been uncordoned to make room.
    pub fn leave(&mut self, node: &str, is_in_service: bool) -> bool {
        self.has_casualty |= !is_in_service;
        let position = self.under_way.remove(node).map(|entry| entry.position);
        self.stuck -= usize::from(position == Some(Position::Stuck));
        self.last_return = Some(Instant::now());
        position == Some(Position::Uncordoning) && is_in_service
    }

    pub fn has(&self, node: &str) -> bool {
        self.under_way.contains_key(node)
    }

    pub fn is_out(&self, node: &str) -> bool {
        self.under_way.get(node).is_some_and(|entry| entry.position != Position::Starting)
    }

    fn count(&self) -> usize {
        self.under_way.len()
    }

    /// Until a node is back, a pod that is evicted lands on one that has yet to be drained. Gives the node
    /// that will be back first, unless it is this one.
    pub fn first_to_return(&self, node: &str) -> Option<&str> {
        let is_early = self.is_concurrent && self.is_wide && self.last_return.is_none() && !self.tainted.is_empty();
        let out = is_early.then_some(&self.under_way)?.iter();
        let (first, entry) = out.filter(|(_, own)| own.position == Position::Out).min_by_key(|(_, own)| own.since)?;
        let own = self.under_way.get(node)?;
        (first != node && entry.can_uncordon && own.can_uncordon).then_some(first)
    }

    pub fn is_jammed(&self) -> bool {
        self.stuck > 0
    }

    /// Once every node that is out is stuck, the last to have started goes back.
    pub fn advise(&self, node: &str) -> Advice {
        if !self.is_concurrent {
            return Advice::Alone;
        }
        // The room that is missing may be the failed node's, and this one might fail the same way.
        if self.has_casualty {
            return Advice::Uncordon;
        }
        let out = || self.under_way.iter().filter(|(_, entry)| entry.position != Position::Starting);
        if self.last_return.is_some_and(|last| last.elapsed() < SETTLING)
            || out().any(|(_, entry)| entry.position != Position::Stuck)
        {
            return Advice::Wait;
        }
        let last = out().filter(|(_, entry)| entry.can_uncordon && self.stuck > 1).max_by_key(|(_, entry)| entry.since);
        match (last, out().next()) {
            (Some((last, _)), _) if last == node => Advice::Uncordon,
            (None, Some((first, _))) if first == node => Advice::Alone,
            _ => Advice::Wait,
        }
    }

    pub fn note_eviction(&mut self, workload: &WorkloadId, node: &str) {
        let mut evictions = self.evictions.remove(workload).unwrap_or_default();
        let now = Instant::now();
        evictions.retain(|eviction| self.excuses(eviction, now));
        evictions.push((now, node.to_owned()));
        self.evictions.insert(workload.clone(), evictions);
    }

    /// How many of a workload's pods have a right not to be ready.
    pub fn on_the_move(&self, workload: &WorkloadId) -> usize {
        let (evictions, now) = (self.evictions.get(workload).filter(|_| self.is_concurrent), Instant::now());
        evictions.into_iter().flatten().filter(|eviction| self.excuses(eviction, now)).count()
    }

    /// A pod that is tied to its node cannot be back before that is.
    fn excuses(&self, (time, node): &(Instant, String), now: Instant) -> bool {
        now - *time < ON_THE_MOVE || self.is_out(node)
    }

    /// The verdict of `look`, or of another node's a moment ago.
    pub fn health(&mut self, look: impl FnOnce(&Self) -> Result<(), String>) -> Result<(), String> {
        let shared = self.health.take().filter(|(time, _)| self.count() > 1 && time.elapsed() < SHARED_FOR);
        let health = shared.unwrap_or_else(|| (Instant::now(), look(self)));
        self.health.insert(health).1.clone()
    }
}
