//! Looks at a node whose upgrade has begun, for its phase. Nothing here can write.

use std::collections::BTreeMap;
use std::rc::Rc;

use futures::{StreamExt, stream};

use super::observe::HOSTS_AT_ONCE;
use crate::model::cluster::{API_SERVER, ClusterState};
use crate::model::config::ClusterConfig;
use crate::model::inventory::Inventory;
use crate::model::memory::Memory;
use crate::model::node::{Node, Role};
use crate::model::observation::{Membership, Observation};
use crate::model::phase::{Correction, NodePhase};
use crate::model::pod::Pod;
use crate::model::progress::{Hop, Progress, Record};
use crate::model::step::{Step, Way};
use crate::model::turn::Turn;
use crate::model::words;
use crate::plan::Plan;
use crate::route::{self, Target};
use crate::world::{Answer, Fault, View};

pub struct Inspector<'a> {
    pub view: View<'a>,
    pub hop: &'a Hop,
    pub config: &'a ClusterConfig,
    /// The control planes through which etcd may be asked.
    pub control_planes: &'a [Target],
}

impl Inspector<'_> {
    /// By direct reads: a watch may lag. `may_stop` says whether the node's pods need no eviction after all.
    pub async fn observe(
        &self,
        node: &Target,
        turn: &Turn,
        may_stop: impl Fn(&[Pod], &ClusterState) -> bool,
    ) -> Answer<Observation> {
        let (cluster, saved) = (self.view.cluster, saved(node, turn).filter(|_| turn.memory.is_some()));
        let (machine, etcd) =
            tokio::join!(self.view.machines.installation(&node.login, self.hop), self.membership(node, turn));
        let (live, mut pods) = tokio::try_join!(cluster.node(&node.name), cluster.pods_on(&node.name))?;
        let state = cluster.state().await.ok();
        pods.retain(Pod::is_to_evict);
        if state.as_ref().is_some_and(|state| may_stop(&pods, state)) {
            pods.clear();
        }
        Ok(Observation {
            is_replacement: node.is_successor(),
            node: live,
            pods: pods.iter().map(Pod::object).collect(),
            is_unreachable: matches!(machine, Err(Fault::Unknown(_))),
            machine: machine
                .ok()
                .filter(|own| saved.is_none_or(|saved| own.machine.mismatch(&saved.machine).is_none())),
            api_server: state.and_then(|state| state.component_version(API_SERVER, &node.name)),
            etcd: etcd?,
        })
    }

    async fn membership(&self, node: &Target, turn: &Turn) -> Answer<Option<Membership>> {
        let was_out = node.is_successor() || turn.steps.done.contains(&Step::Leave) || turn.has_rejoined;
        let listens = saved(node, turn).and_then(|saved| saved.control_plane.as_ref());
        let Some(listens) = listens.filter(|_| was_out && node.way() != Way::InPlace && self.config.has_local_etcd())
        else {
            return Ok(None);
        };
        let mut fault = None;
        // It may be the only one.
        for through in self.control_planes.iter().filter(|other| other.name != node.name).chain([node]) {
            match self.view.etcd.members(&through.login, self.config).await {
                Ok(members) => {
                    let by_name = || members.0.iter().find(|member| member.name == node.name);
                    return Ok(Some(match members.at(listens.etcd_host()).or_else(by_name) {
                        None => Membership::None,
                        Some(member) if member.weakness().is_some() => Membership::NotVoting,
                        Some(_) => Membership::Voting,
                    }));
                }
                Err(error) => _ = fault.get_or_insert(format!("etcd does not answer on {}: {error}", through.name)),
            }
        }
        Err(Fault::Unknown(fault.unwrap_or_default()))
    }
}

/// What the node was, or what its replacement is to be.
pub fn saved<'t>(node: &Target, turn: &'t Turn) -> Option<&'t Memory> {
    if node.is_successor() { turn.successor.as_ref()?.memory.as_ref() } else { turn.saved() }
}

/// The Node to create for one that has been deleted: cordoned, if the run has that one out of service.
pub fn node_again(node: &Target, turn: &Turn, saved: &Memory, state: &ClusterState) -> Node {
    let mut again = saved.new_node(&node.name, state);
    let is_back = turn.steps.done.contains(&Step::Ready) && (node.is_successor() || node.way() != Way::Successor);
    if is_back || !(node.is_successor() || turn.has_begun(Step::Drain)) {
        saved.reopen(&mut again.identity);
    }
    again
}

/// The UID that the Node should have. None between the run's deletion of it and the end of `ready`,
/// which sees to the new one itself.
pub fn known_uid<'t>(node: &Target, turn: &'t Turn) -> Option<&'t str> {
    if node.is_successor() || turn.steps.done.contains(&Step::Delete) {
        let is_back = turn.steps.done.contains(&Step::Ready) && (node.is_successor() || !turn.course.departs());
        turn.new_uid.as_deref().filter(|_| is_back)
    } else {
        turn.saved().map(|saved| &*saved.uid)
    }
}

/// A node whose upgrade is under way, and its replacement, as far as anything is known of them.
pub fn machines_of(node: &Target, progress: &Progress) -> Vec<Target> {
    let Some(turn) = progress.turns.get(&node.name).filter(|turn| !turn.is_over()) else { return Vec::new() };
    let replacement = turn.successor.as_ref().map(|new| node.successor(&new.spare, progress));
    let own = (!node.course.dead).then(|| Target { course: turn.course.clone(), ..node.clone() });
    replacement.into_iter().chain(own).filter(|machine| saved(machine, turn).is_some()).collect()
}

/// All of those. A Node that has lost its labels may be among no `targets`.
pub fn unfinished(plan: &Plan, targets: &[Target], progress: &Progress) -> Vec<Target> {
    let planned: BTreeMap<&String, &Target> = targets.iter().map(|target| (&target.name, target)).collect();
    let target = |(name, turn): (&String, &Turn)| match planned.get(name) {
        Some(target) => (*target).clone(),
        None => Target {
            selected: turn.course.role == Role::Worker,
            ..Target::of(name, turn.course.clone(), plan, progress)
        },
    };
    let nodes = progress.turns.iter().filter(|(_, turn)| !turn.is_over()).map(target);
    nodes
        .flat_map(|node| machines_of(&node, progress))
        .filter(|node| !plan.selection.dead.contains(&node.name))
        .collect()
}

/// Whether a worker is gone as people mean it to be: its Node is deleted, and either the plan no
/// longer has it, or it is a selector's and its machine has stopped too.
pub fn is_removed(plan: &Plan, node: &Target, turn: &Turn, seen: &Observation) -> bool {
    let is_selected = turn.saved().is_some_and(|saved| plan.selects(node.role(), &saved.identity.labels));
    node.selected && turn.may_vanish() && seen.node.is_none() && !(is_selected && seen.kubelet_runs())
}

/// What the cluster shows, and what follows from it.
pub fn account(node: &Target, correction: &Correction, seen: &Observation, hop: &Hop) -> String {
    let steps = |steps: &[Step]| steps.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    let name = &node.name;
    let cause = match correction.phase {
        NodePhase::Upgraded => {
            return format!(
                "{name} is healthy at {} already, so it is accepted without: {}",
                hop.to,
                steps(&correction.skip)
            );
        }
        NodePhase::Reset if correction.redo.is_empty() => {
            return format!("{name} has been reset, so it needs no drain");
        }
        NodePhase::Reset if correction.redo != [Step::Install] => "has been reset".to_owned(),
        _ if correction.redo.contains(&Step::Reset) => format!("has joined again, and is not healthy at {}", hop.to),
        _ if correction.redo.contains(&Step::Upgrade) => format!("no longer has the manifests of {}", hop.to),
        _ if correction.redo.contains(&Step::Install) => format!("no longer has the packages of {}", hop.to),
        NodePhase::InService if seen.pods.is_empty() => "has been uncordoned".to_owned(),
        NodePhase::InService => format!("has pods again ({})", words::some(&seen.pods)),
        _ => "is a member of etcd again".to_owned(),
    };
    format!("{name} {cause}, so the run goes back to: {}", steps(&correction.redo))
}

/// Makes `progress` and `inventory` what they will be once the run has followed the cluster, and says how.
/// A node that cannot be looked at is left to the findings.
pub async fn anticipate(
    view: View<'_>,
    plan: &Plan,
    inventory: &mut Inventory,
    progress: &mut Progress,
) -> Vec<String> {
    let Some(hop) = progress.hop.clone().filter(|_| progress.turns.values().any(|turn| !turn.is_over())) else {
        return Vec::new();
    };
    let targets = route::targets(plan, &inventory.state, progress);
    let nodes = unfinished(plan, &targets, progress);
    let heirs = nodes.iter().filter(|node| node.is_successor());
    let control_planes: Vec<Target> =
        targets.iter().chain(heirs).filter(|node| node.is_control_plane() && !node.course.dead).cloned().collect();
    let inspector = Inspector { view, hop: &hop, config: &inventory.config, control_planes: &control_planes };
    let look = async |node: Target| {
        let seen = inspector.observe(&node, progress.turns.get(&node.turn)?, |_, _| false).await.ok()?;
        Some((node, seen))
    };
    let observed: Vec<_> = stream::iter(nodes.into_iter().map(&look)).buffered(HOSTS_AT_ONCE).collect().await;
    let mut notes = Vec::new();
    for (node, mut seen) in observed.into_iter().flatten() {
        let (name, Some(turn)) = (&node.name, progress.turns.get(&node.turn)) else { continue };
        if is_removed(plan, &node, turn, &seen) {
            notes.push(format!("{name} has left the cluster and the plan, so nothing more is done to it."));
            progress.apply(Record::Vanished { node: node.turn }).ok();
            continue;
        }
        let is_deleted = seen.machine.is_some() && NodePhase::of(turn, &seen, hop.to) == NodePhase::NodeDeleted;
        if let Some(saved) = saved(&node, turn).filter(|_| is_deleted) {
            notes.push(format!("The Node {name} has been deleted, and is created again with its labels and taints."));
            let kubelet = seen.machine.as_ref().and_then(|machine| machine.kubelet);
            let again = Node { ready: true, kubelet, ..node_again(&node, turn, saved, &inventory.state) };
            Rc::make_mut(&mut inventory.state).nodes.insert(name.clone(), again.clone());
            seen.node = Some(again);
        } else if let (Some(saved), Some(live)) = (saved(&node, turn), &seen.node)
            && known_uid(&node, turn).is_some_and(|uid| uid != live.uid)
        {
            notes.push(format!("The Node {name} is a new one, and gets its labels and taints back."));
            let mut restored = live.clone();
            saved.restore(&mut restored.identity);
            Rc::make_mut(&mut inventory.state).nodes.insert(name.clone(), restored);
        }
        if let Some(correction) = NodePhase::of(turn, &seen, hop.to).correction(turn, &seen, hop.to) {
            notes.push(account(&node, &correction, &seen, &hop) + ".");
            progress.apply(Record::Corrected { node: node.turn, correction }).ok();
        }
    }
    notes
}
