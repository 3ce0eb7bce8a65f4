//! What the nodes that are under way together need to know of one another.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use tokio::time::Instant;

use crate::model::pod::WorkloadId;

/// For this long, an evicted pod that is not back holds up no other node. Its budget still does.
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
    GivingWay,
}

/// What a drain that is stuck should do.
#[derive(Debug, PartialEq, Eq)]
pub enum Advice {
    /// No other node will come back to make room.
    Alone,
    Wait,
    GiveWay,
}

struct Traveller {
    position: Position,
    since: Instant,
    /// A node with a successor would make no room that the successor has not.
    can_give_way: bool,
}

#[derive(Default)]
pub struct Traffic {
    /// One node at a time has no excuse: the cluster must have recovered from the last.
    pub is_wide: bool,
    under_way: BTreeMap<String, Traveller>,
    stuck: usize,
    last_return: Option<Instant>,
    /// Whether a node has failed, and stays out of service.
    has_casualty: bool,
    /// When each was made, and from which node.
    evictions: HashMap<WorkloadId, Vec<(Instant, String)>>,
    health: Option<(Instant, Result<(), String>)>,
}

impl Traffic {
    pub fn enter(&mut self, node: &str, position: Position, can_give_way: bool) {
        self.under_way.insert(node.to_owned(), Traveller { position, since: Instant::now(), can_give_way });
    }

    pub fn report(&mut self, node: &str, position: Position) {
        if let Some(traveller) = self.under_way.get_mut(node) {
            self.stuck -= usize::from(traveller.position == Position::Stuck);
            self.stuck += usize::from(position == Position::Stuck);
            traveller.position = position;
        }
    }

    /// Says whether it has given way.
    pub fn leave(&mut self, node: &str, is_in_service: bool) -> bool {
        self.has_casualty |= !is_in_service;
        let position = self.under_way.remove(node).map(|traveller| traveller.position);
        self.stuck -= usize::from(position == Some(Position::Stuck));
        self.last_return = Some(Instant::now());
        position == Some(Position::GivingWay) && is_in_service
    }

    pub fn has(&self, node: &str) -> bool {
        self.under_way.contains_key(node)
    }

    pub fn is_out(&self, node: &str) -> bool {
        self.under_way.get(node).is_some_and(|traveller| traveller.position != Position::Starting)
    }

    fn count(&self) -> usize {
        self.under_way.len()
    }

    pub fn is_jammed(&self) -> bool {
        self.stuck > 0
    }

    /// Once every node that is out is stuck, the last to have started goes back.
    pub fn advise(&self, node: &str) -> Advice {
        if !self.is_wide {
            return Advice::Alone;
        }
        // The room that is missing may be the failed node's, and this one might fail the same way.
        if self.has_casualty {
            return Advice::GiveWay;
        }
        let out = || self.under_way.iter().filter(|(_, traveller)| traveller.position != Position::Starting);
        if self.last_return.is_some_and(|last| last.elapsed() < SETTLING)
            || out().any(|(_, traveller)| traveller.position != Position::Stuck)
        {
            return Advice::Wait;
        }
        let last = out()
            .filter(|(_, traveller)| traveller.can_give_way && self.stuck > 1)
            .max_by_key(|(_, traveller)| traveller.since);
        match (last, out().next()) {
            (Some((last, _)), _) if last == node => Advice::GiveWay,
            (None, Some((first, _))) if first == node => Advice::Alone,
            _ => Advice::Wait,
        }
    }

    pub fn note_eviction(&mut self, workload: &WorkloadId, node: &str) {
        let mut evictions = self.evictions.remove(workload).unwrap_or_default();
        evictions.retain(|eviction| self.excuses(eviction));
        evictions.push((Instant::now(), node.to_owned()));
        self.evictions.insert(workload.clone(), evictions);
    }

    /// How many of a workload's pods have a right not to be ready.
    pub fn on_the_move(&self, workload: &WorkloadId) -> usize {
        let evictions = self.evictions.get(workload).filter(|_| self.is_wide);
        evictions.into_iter().flatten().filter(|eviction| self.excuses(eviction)).count()
    }

    /// A pod that is tied to its node cannot be back before that is.
    fn excuses(&self, (time, node): &(Instant, String)) -> bool {
        time.elapsed() < ON_THE_MOVE || self.is_out(node)
    }

    /// The verdict of `look`, or of another node's a moment ago.
    pub fn health(&mut self, look: impl FnOnce(&Self) -> Result<(), String>) -> Result<(), String> {
        let shared = self.health.take().filter(|(time, _)| self.count() > 1 && time.elapsed() < SHARED_FOR);
        let health = shared.unwrap_or_else(|| (Instant::now(), look(self)));
        self.health.insert(health).1.clone()
    }
}
