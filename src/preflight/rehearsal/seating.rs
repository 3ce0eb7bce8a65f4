//! Where the pods are as a rehearsal goes on, and where an evicted one would go.

use std::collections::BTreeMap;

use crate::model::demand::{PodTerm, Resources, quantity};
use crate::model::inventory::Inventory;
use crate::model::node::{Identity, Node};

use crate::model::pod::{Phase, Pod};

const HEIR: &str = "its successor";
const HOSTNAME: &str = "kubernetes.io/hostname";

pub struct Seating<'a> {
    inventory: &'a Inventory,
    seats: Vec<Seat<'a>>,
    by_name: BTreeMap<&'a str, usize>,
    /// The search for room goes on from where it last ended, which spreads pods as a scheduler does.
    cursor: usize,
    /// The topology keys of every required anti-affinity in the cluster.
    repelling_keys: Vec<&'a str>,
}

struct Seat<'a> {
    node: &'a Node,
    /// Set once the node has given way: its successor has another name.
    heir: Option<Identity>,
    open: bool,
    room: Resources,
    used: Resources,
    pods: Vec<&'a Pod>,
}

/// Why a pod has nowhere to go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NoSeat {
    /// No other node would take it, however empty.
    Pinned(&'static str),
    Full(String),
}

impl<'a> Seating<'a> {
    /// `restored` stand in for the nodes that the run has in hand, as they will be after their turns.
    pub fn new(inventory: &'a Inventory, restored: &'a BTreeMap<String, Node>) -> Self {
        let state = &inventory.state;
        let mut seating =
            Self { inventory, seats: Vec::new(), by_name: BTreeMap::new(), cursor: 0, repelling_keys: Vec::new() };
        for (index, node) in
            state.nodes.values().filter(|node| !restored.contains_key(&node.name)).chain(restored.values()).enumerate()
        {
            let room =
                node.allocatable.iter().filter_map(|(name, amount)| Some((name.clone(), quantity(amount)?))).collect();
            seating.seats.push(Seat {
                node,
                heir: None,
                open: node.ready && !node.identity.cordoned,
                room,
                used: Resources::new(),
                pods: Vec::new(),
            });
            seating.by_name.insert(&node.name, index);
            state
                .pods
                .on(&node.name)
                .filter(|pod| pod.phase != Phase::Finished && !pod.terminating)
                .for_each(|pod| seating.sit(index, pod));
        }
        seating
    }

    /// Closes a node, and gives the pods that a drain takes off it.
    pub fn empty(&mut self, node: &str) -> Vec<&'a Pod> {
        let Some(seat) = self.by_name.get(node).map(|&index| &mut self.seats[index]) else { return Vec::new() };
        let leaving: Vec<&Pod> = seat.pods.extract_if(.., |pod| pod.is_drained()).collect();
        for (name, amount) in leaving.iter().flat_map(|pod| &pod.demand.requests) {
            seat.used.entry(name.clone()).and_modify(|used| *used -= amount);
        }
        seat.open = false;
        leaving
    }

    /// A new machine is taken to be as large as the old, and labelled like it.
    pub fn reopen(&mut self, node: &str, as_successor: bool) {
        let Some(seat) = self.by_name.get(node).map(|&index| &mut self.seats[index]) else { return };
        seat.open = !seat.node.identity.cordoned;
        if as_successor {
            seat.heir.insert(seat.node.identity.clone()).labels.insert(HOSTNAME.to_owned(), HEIR.to_owned());
        }
    }

    /// Seats all that can be seated, in any order that works, and gives the others.
    pub fn seat_all(&mut self, mut waiting: Vec<&'a Pod>) -> Vec<(&'a Pod, NoSeat)> {
        loop {
            let stranded: Vec<_> = waiting.iter().filter_map(|pod| Some((*pod, self.seat(pod).err()?))).collect();
            if stranded.len() == waiting.len() || stranded.iter().all(|(pod, _)| pod.demand.near.is_empty()) {
                return stranded;
            }
            waiting = stranded.into_iter().map(|(pod, _)| pod).collect();
        }
    }

    /// Seats the pod that takes an evicted one's place.
    fn seat(&mut self, pod: &'a Pod) -> Result<(), NoSeat> {
        let mut closest = NoSeat::Pinned("no other node is open to it");
        for index in (self.cursor..self.seats.len()).chain(0..self.cursor).filter(|&index| self.seats[index].open) {
            match self.refusal(&self.seats[index], pod) {
                None => {
                    self.cursor = index + 1;
                    self.sit(index, pod);
                    return Ok(());
                }
                Some(refusal) if !matches!(closest, NoSeat::Full(_)) => closest = refusal,
                Some(_) => {}
            }
        }
        Err(closest)
    }

    /// Whether the scheduler might make room by preempting others.
    pub fn outranks_some(&self, pod: &Pod) -> bool {
        let others = self
            .seats
            .iter()
            .filter(|seat| seat.open && pod.demand.placement.admits(&seat.node.name, &seat.node.identity));
        others.flat_map(|seat| &seat.pods).any(|other| other.demand.priority < pod.demand.priority)
    }

    fn sit(&mut self, index: usize, pod: &'a Pod) {
        let seat = &mut self.seats[index];
        seat.pods.push(pod);
        for (name, amount) in &pod.demand.requests {
            match seat.used.get_mut(name) {
                Some(used) => *used += amount,
                None => drop(seat.used.insert(name.clone(), *amount)),
            }
        }
        for term in pod.demand.apart.iter().filter(|term| term.topology_key != HOSTNAME) {
            if !self.repelling_keys.contains(&term.topology_key.as_str()) {
                self.repelling_keys.push(&term.topology_key);
            }
        }
    }

    fn refusal(&self, seat: &Seat<'a>, pod: &Pod) -> Option<NoSeat> {
        let demand = &pod.demand;
        let (name, identity) = seat.heir.as_ref().map_or((&*seat.node.name, &seat.node.identity), |heir| (HEIR, heir));
        if !demand.placement.admits(name, identity) {
            return Some(NoSeat::Pinned("its node selector, affinity or tolerations suit no other node"));
        }
        let mut volumes =
            pod.claims.iter().filter_map(|claim| self.inventory.volumes.get(&format!("{}/{claim}", pod.namespace)));
        if volumes.any(|volume| !volume.is_mountable_on(name, &identity.labels)) {
            return Some(NoSeat::Pinned("its volume can be mounted on no other node"));
        }
        let amount = |resources: &Resources, name: &str| resources.get(name).copied().unwrap_or(0);
        if let Some((name, _)) =
            demand.requests.iter().find(|(name, wanted)| amount(&seat.used, name) + **wanted > amount(&seat.room, name))
        {
            return Some(NoSeat::Full(format!("no other node has enough {name} left")));
        }
        let full = |reason: &str| Some(NoSeat::Full(reason.to_owned()));
        if seat.room.get("pods").is_some_and(|most| seat.pods.len() as u128 * 1000 >= *most) {
            return full("no other node takes more pods");
        }
        if demand.host_ports.iter().any(|port| seat.pods.iter().any(|other| other.demand.host_ports.contains(port))) {
            return full("its host port is taken on every other node");
        }
        let is_repelled = |key: &str| {
            self.neighbours(seat, key)
                .any(|other| other.demand.apart.iter().any(|term| term.topology_key == key && term.matches(pod)))
        };
        let has_match = |term: &PodTerm| self.neighbours(seat, &term.topology_key).any(|other| term.matches(other));
        if demand.apart.iter().any(has_match)
            || is_repelled(HOSTNAME)
            || self.repelling_keys.iter().any(|key| is_repelled(key))
        {
            return full("anti-affinity keeps it off every other node");
        }
        // The first pod of a group that keeps together may go anywhere.
        let is_first = |term: &PodTerm| {
            term.matches(pod) && !self.seats.iter().flat_map(|seat| &seat.pods).any(|other| term.matches(other))
        };
        if demand.near.iter().all(|term| has_match(term) || is_first(term)) {
            None
        } else {
            full("no other node has the pods that it must be near")
        }
    }

    /// The pods on the nodes that share this one's value of a label.
    fn neighbours<'s>(&'s self, seat: &'s Seat<'a>, key: &'s str) -> impl Iterator<Item = &'a Pod> + 's {
        let value = seat.node.identity.labels.get(key);
        let seats = if key == HOSTNAME { std::slice::from_ref(seat) } else { &self.seats };
        let shares = move |other: &&Seat<'a>| {
            key == HOSTNAME || (value.is_some() && other.node.identity.labels.get(key) == value)
        };
        seats.iter().filter(shares).flat_map(|other| other.pods.iter().copied())
    }
}
