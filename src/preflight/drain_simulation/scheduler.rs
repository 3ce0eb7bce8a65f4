//! Where the pods are as the drain simulation goes on, and where an evicted one would go.

use std::collections::BTreeMap;

use super::longhorn;
use super::obstacle::Obstacle;
use crate::model::k8s::requirements::quantity;
use crate::model::k8s::{CONTROL_PLANE_LABEL, Node, NodeMetadata, Pod, PodPhase, PodTerm, Resources};
use crate::model::upgrade::Inventory;

const REPLACEMENT: &str = "its replacement";
const HOSTNAME: &str = "kubernetes.io/hostname";

pub struct Scheduler<'a> {
    inventory: &'a Inventory,
    candidates: Vec<Candidate<'a>>,
    by_name: BTreeMap<&'a str, usize>,
    /// The search for room goes on from where it last ended, which spreads pods as a scheduler does.
    cursor: usize,
    /// The topology keys of every required anti-affinity in the cluster.
    repelling_keys: Vec<&'a str>,
}

struct Candidate<'a> {
    node: &'a Node,
    /// Set once the node has been replaced: its replacement has another name.
    replacement: Option<NodeMetadata>,
    is_draining: bool,
    ready: bool,
    room: Resources,
    used: Resources,
    pods: Vec<&'a Pod>,
}

impl Candidate<'_> {
    fn is_schedulable(&self) -> bool {
        self.ready && !self.is_draining && !self.node.metadata.cordoned
    }

    fn shortage<'p>(&self, pod: &'p Pod) -> Option<Obstacle<'p>> {
        let amount = |resources: &Resources, name: &str| resources.get(name).copied().unwrap_or(0);
        let mut requests = pod.requirements.requests.iter();
        let lacking = requests.find(|(name, wanted)| amount(&self.used, name) + **wanted > amount(&self.room, name));
        let is_at_limit = self.room.get("pods").is_some_and(|most| self.pods.len() as u128 * 1000 >= *most);
        lacking.map(|(name, _)| Obstacle::Resource(name)).or(is_at_limit.then_some(Obstacle::PodLimit))
    }
}

impl<'a> Scheduler<'a> {
    /// `restored` stand in for the nodes that the run has in hand, as they will be after their upgrades.
    pub fn new(inventory: &'a Inventory, restored: &'a BTreeMap<String, Node>) -> Self {
        let state = &inventory.state;
        let mut scheduler =
            Self { inventory, candidates: Vec::new(), by_name: BTreeMap::new(), cursor: 0, repelling_keys: Vec::new() };
        for (index, node) in
            state.nodes.values().filter(|node| !restored.contains_key(&node.name)).chain(restored.values()).enumerate()
        {
            let room =
                node.allocatable.iter().filter_map(|(name, amount)| Some((name.clone(), quantity(amount)?))).collect();
            scheduler.candidates.push(Candidate {
                node,
                replacement: None,
                is_draining: false,
                ready: node.ready,
                room,
                used: Resources::new(),
                pods: Vec::new(),
            });
            scheduler.by_name.insert(&node.name, index);
            let running = state.pods.on(&node.name).filter(|pod| pod.phase != PodPhase::Finished && !pod.terminating);
            running.for_each(|pod| scheduler.bind(index, pod));
        }
        scheduler
    }

    /// Cordons a node, and gives the pods that a drain sends elsewhere.
    pub fn empty(&mut self, node: &str) -> Vec<&'a Pod> {
        let Some(candidate) = self.by_name.get(node).map(|&index| &mut self.candidates[index]) else {
            return Vec::new();
        };
        let leaving: Vec<&Pod> =
            candidate.pods.extract_if(.., |pod| pod.is_drained() && !longhorn::is_instance_manager(pod)).collect();
        for (name, amount) in leaving.iter().flat_map(|pod| &pod.requirements.requests) {
            candidate.used.entry(name.clone()).and_modify(|used| *used -= amount);
        }
        candidate.is_draining = true;
        leaving
    }

    /// A new machine is taken to be as large as the old, and labelled like it.
    pub fn uncordon(&mut self, node: &str, as_replacement: bool) {
        let Some(candidate) = self.by_name.get(node).map(|&index| &mut self.candidates[index]) else { return };
        (candidate.is_draining, candidate.ready) = (false, true);
        if as_replacement {
            let metadata = candidate.replacement.insert(candidate.node.metadata.clone());
            metadata.labels.insert(HOSTNAME.to_owned(), REPLACEMENT.to_owned());
        }
    }

    /// Schedules all that fit, in any order that works, and gives the others.
    pub fn schedule_all(&mut self, mut waiting: Vec<&'a Pod>) -> Vec<(&'a Pod, Obstacle<'a>)> {
        loop {
            let stranded: Vec<_> = waiting.iter().filter_map(|pod| Some((*pod, self.schedule(pod).err()?))).collect();
            if stranded.len() == waiting.len() || stranded.iter().all(|(pod, _)| pod.requirements.near.is_empty()) {
                return stranded;
            }
            waiting = stranded.into_iter().map(|(pod, _)| pod).collect();
        }
    }

    /// Schedules the pod that takes an evicted one's place.
    fn schedule(&mut self, pod: &'a Pod) -> Result<(), Obstacle<'a>> {
        let mut closest = Obstacle::NoOtherNode;
        for index in (self.cursor..self.candidates.len()).chain(0..self.cursor) {
            let candidate = &self.candidates[index];
            // Affinities are slow to test, and a second full node has nothing to add.
            if candidate.is_draining || (closest >= Obstacle::PodLimit && candidate.shortage(pod).is_some()) {
                continue;
            }
            let obstacle = self.unsuited(candidate, pod).or_else(|| self.clash(candidate, pod));
            match obstacle.or_else(|| candidate.shortage(pod)) {
                Some(obstacle) => closest = closest.max(obstacle),
                None => {
                    self.cursor = index + 1;
                    self.bind(index, pod);
                    return Ok(());
                }
            }
        }
        Err(closest)
    }

    /// Whether the scheduler might make room by preempting others.
    pub fn outranks_some(&self, pod: &Pod) -> bool {
        let others = self.candidates.iter().filter(|candidate| {
            candidate.is_schedulable()
                && pod.requirements.placement.admits(&candidate.node.name, &candidate.node.metadata)
        });
        others
            .flat_map(|candidate| &candidate.pods)
            .any(|other| other.requirements.priority < pod.requirements.priority)
    }

    fn bind(&mut self, index: usize, pod: &'a Pod) {
        let candidate = &mut self.candidates[index];
        candidate.pods.push(pod);
        for (name, amount) in &pod.requirements.requests {
            match candidate.used.get_mut(name) {
                Some(used) => *used += amount,
                None => drop(candidate.used.insert(name.clone(), *amount)),
            }
        }
        for term in pod.requirements.apart.iter().filter(|term| term.topology_key != HOSTNAME) {
            if !self.repelling_keys.contains(&term.topology_key.as_str()) {
                self.repelling_keys.push(&term.topology_key);
            }
        }
    }

    /// What keeps the pod off the node, whichever pods are there.
    fn unsuited(&self, candidate: &Candidate<'a>, pod: &Pod) -> Option<Obstacle<'a>> {
        let (node, placement) = (candidate.node, &pod.requirements.placement);
        let own = (&*node.name, &node.metadata.labels);
        let (name, labels) = candidate.replacement.as_ref().map_or(own, |new| (REPLACEMENT, &new.labels));
        let mut volumes =
            pod.claims.iter().filter_map(|claim| self.inventory.volumes.get(&format!("{}/{claim}", pod.namespace)));
        if volumes.any(|volume| !volume.is_mountable_on(name, labels)) {
            return Some(Obstacle::Volume);
        }
        if !placement.selects(name, labels) {
            return Some(Obstacle::Selector);
        }
        // A node that is cordoned or not Ready has taints that only say so.
        let taints = node.metadata.taints.iter();
        let taints = taints.filter(|taint| candidate.is_schedulable() || !taint.key.starts_with("node.kubernetes.io/"));
        let by_taint = taints.filter(|taint| !placement.tolerates(taint)).map(|taint| match &*taint.key {
            CONTROL_PLANE_LABEL => Obstacle::ControlPlaneTaint,
            key => Obstacle::Taint { node: &node.name, key },
        });
        by_taint
            .min()
            .or(node.metadata.cordoned.then_some(Obstacle::Cordoned(&node.name)))
            .or((!candidate.ready).then_some(Obstacle::NotReady(&node.name)))
    }

    /// What the pods that are there, or are not, have against it.
    fn clash(&self, candidate: &Candidate<'a>, pod: &Pod) -> Option<Obstacle<'a>> {
        let requirements = &pod.requirements;
        let is_taken = |port: &String| candidate.pods.iter().any(|other| other.requirements.host_ports.contains(port));
        if requirements.host_ports.iter().any(is_taken) {
            return Some(Obstacle::HostPort);
        }
        let is_repelled = |key: &str| {
            self.neighbours(candidate, key)
                .any(|other| other.requirements.apart.iter().any(|term| term.topology_key == key && term.matches(pod)))
        };
        let has_match =
            |term: &PodTerm| self.neighbours(candidate, &term.topology_key).any(|other| term.matches(other));
        if requirements.apart.iter().any(has_match)
            || is_repelled(HOSTNAME)
            || self.repelling_keys.iter().any(|key| is_repelled(key))
        {
            return Some(Obstacle::AntiAffinity);
        }
        // The first pod of a group that keeps together may go anywhere.
        let is_first = |term: &PodTerm| {
            term.matches(pod)
                && !self.candidates.iter().flat_map(|candidate| &candidate.pods).any(|other| term.matches(other))
        };
        (!requirements.near.iter().all(|term| has_match(term) || is_first(term))).then_some(Obstacle::Affinity)
    }

    /// The pods on the nodes that share this one's value of a label.
    fn neighbours<'s>(&'s self, candidate: &'s Candidate<'a>, key: &'s str) -> impl Iterator<Item = &'a Pod> + 's {
        let value = candidate.node.metadata.labels.get(key);
        let candidates = if key == HOSTNAME { std::slice::from_ref(candidate) } else { &self.candidates };
        let shares = move |other: &&Candidate<'a>| {
            key == HOSTNAME || (value.is_some() && other.node.metadata.labels.get(key) == value)
        };
        candidates.iter().filter(shares).flat_map(|other| other.pods.iter().copied())
    }
}
