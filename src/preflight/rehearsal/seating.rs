//! Where the pods are as a rehearsal goes on, and where an evicted one would go.

use std::collections::BTreeMap;

use super::longhorn;
use super::obstacle::Obstacle;
use crate::model::demand::{PodTerm, Resources, quantity};
use crate::model::inventory::Inventory;
use crate::model::node::{CONTROL_PLANE_LABEL, Identity, Node};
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
    is_draining: bool,
    ready: bool,
    room: Resources,
    used: Resources,
    pods: Vec<&'a Pod>,
}

impl Seat<'_> {
    fn is_open(&self) -> bool {
        self.ready && !self.is_draining && !self.node.identity.cordoned
    }

    fn shortage<'p>(&self, pod: &'p Pod) -> Option<Obstacle<'p>> {
        let amount = |resources: &Resources, name: &str| resources.get(name).copied().unwrap_or(0);
        let mut requests = pod.demand.requests.iter();
        let lacking = requests.find(|(name, wanted)| amount(&self.used, name) + **wanted > amount(&self.room, name));
        let is_at_limit = self.room.get("pods").is_some_and(|most| self.pods.len() as u128 * 1000 >= *most);
        lacking.map(|(name, _)| Obstacle::Resource(name)).or(is_at_limit.then_some(Obstacle::PodLimit))
    }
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
                is_draining: false,
                ready: node.ready,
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

    /// Closes a node, and gives the pods that a drain sends elsewhere.
    pub fn empty(&mut self, node: &str) -> Vec<&'a Pod> {
        let Some(seat) = self.by_name.get(node).map(|&index| &mut self.seats[index]) else { return Vec::new() };
        let leaving: Vec<&Pod> =
            seat.pods.extract_if(.., |pod| pod.is_drained() && !longhorn::is_instance_manager(pod)).collect();
        for (name, amount) in leaving.iter().flat_map(|pod| &pod.demand.requests) {
            seat.used.entry(name.clone()).and_modify(|used| *used -= amount);
        }
        seat.is_draining = true;
        leaving
    }

    /// A new machine is taken to be as large as the old, and labelled like it.
    pub fn reopen(&mut self, node: &str, as_successor: bool) {
        let Some(seat) = self.by_name.get(node).map(|&index| &mut self.seats[index]) else { return };
        (seat.is_draining, seat.ready) = (false, true);
        if as_successor {
            seat.heir.insert(seat.node.identity.clone()).labels.insert(HOSTNAME.to_owned(), HEIR.to_owned());
        }
    }

    /// Seats all that can be seated, in any order that works, and gives the others.
    pub fn seat_all(&mut self, mut waiting: Vec<&'a Pod>) -> Vec<(&'a Pod, Obstacle<'a>)> {
        loop {
            let stranded: Vec<_> = waiting.iter().filter_map(|pod| Some((*pod, self.seat(pod).err()?))).collect();
            if stranded.len() == waiting.len() || stranded.iter().all(|(pod, _)| pod.demand.near.is_empty()) {
                return stranded;
            }
            waiting = stranded.into_iter().map(|(pod, _)| pod).collect();
        }
    }

    /// Seats the pod that takes an evicted one's place.
    fn seat(&mut self, pod: &'a Pod) -> Result<(), Obstacle<'a>> {
        let mut closest = Obstacle::NoOtherNode;
        for index in (self.cursor..self.seats.len()).chain(0..self.cursor) {
            let seat = &self.seats[index];
            // Affinities are slow to test, and a second full node has nothing to add.
            if seat.is_draining || (closest >= Obstacle::PodLimit && seat.shortage(pod).is_some()) {
                continue;
            }
            match self.unsuited(seat, pod).or_else(|| self.clash(seat, pod)).or_else(|| seat.shortage(pod)) {
                Some(obstacle) => closest = closest.max(obstacle),
                None => {
                    self.cursor = index + 1;
                    self.sit(index, pod);
                    return Ok(());
                }
            }
        }
        Err(closest)
    }

    /// Whether the scheduler might make room by preempting others.
    pub fn outranks_some(&self, pod: &Pod) -> bool {
        let others = self
            .seats
            .iter()
            .filter(|seat| seat.is_open() && pod.demand.placement.admits(&seat.node.name, &seat.node.identity));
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

    /// What keeps the pod off the node, whichever pods are there.
    fn unsuited(&self, seat: &Seat<'a>, pod: &Pod) -> Option<Obstacle<'a>> {
        let (node, placement) = (seat.node, &pod.demand.placement);
        let (name, labels) =
            seat.heir.as_ref().map_or((&*node.name, &node.identity.labels), |heir| (HEIR, &heir.labels));
        let mut volumes =
            pod.claims.iter().filter_map(|claim| self.inventory.volumes.get(&format!("{}/{claim}", pod.namespace)));
        if volumes.any(|volume| !volume.is_mountable_on(name, labels)) {
            return Some(Obstacle::Volume);
        }
        if !placement.selects(name, labels) {
            return Some(Obstacle::Selector);
        }
        // A node that is cordoned or not Ready has taints that only say so.
        let taints =
            node.identity.taints.iter().filter(|taint| seat.is_open() || !taint.key.starts_with("node.kubernetes.io/"));
        let by_taint = taints.filter(|taint| !placement.tolerates(taint)).map(|taint| match &*taint.key {
            CONTROL_PLANE_LABEL => Obstacle::ControlPlaneTaint,
            key => Obstacle::Taint { node: &node.name, key },
        });
        by_taint
            .min()
            .or(node.identity.cordoned.then_some(Obstacle::Cordoned(&node.name)))
            .or((!seat.ready).then_some(Obstacle::NotReady(&node.name)))
    }

    /// What the pods that are there, or are not, have against it.
    fn clash(&self, seat: &Seat<'a>, pod: &Pod) -> Option<Obstacle<'a>> {
        let demand = &pod.demand;
        if demand.host_ports.iter().any(|port| seat.pods.iter().any(|other| other.demand.host_ports.contains(port))) {
            return Some(Obstacle::HostPort);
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
            return Some(Obstacle::AntiAffinity);
        }
        // The first pod of a group that keeps together may go anywhere.
        let is_first = |term: &PodTerm| {
            term.matches(pod) && !self.seats.iter().flat_map(|seat| &seat.pods).any(|other| term.matches(other))
        };
        (!demand.near.iter().all(|term| has_match(term) || is_first(term))).then_some(Obstacle::Affinity)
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
