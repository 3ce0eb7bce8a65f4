//! Looks at a node whose upgrade has begun, for its phase. Nothing here can write.

use std::collections::BTreeMap;
use std::rc::Rc;

use futures::{StreamExt, stream};

use super::gather_facts::HOSTS_AT_ONCE;
use crate::engine::prelude::*;
use crate::model::k8s::{API_SERVER, Node, Role};
use crate::model::upgrade::{Correction, Inspection, Membership, NodePhase};
use crate::planner;
use crate::ports::Answer;

pub struct Inspector<'a> {
    pub view: View<'a>,
    pub hop: &'a Hop,
    pub config: &'a ClusterConfig,
    /// The control planes through which etcd may be asked.
    pub control_planes: &'a [Target],
}

impl Inspector<'_> {
    /// By direct reads: a watch may lag. `may_stop` says whether the node's pods need no eviction after all.
    pub async fn inspect(
        &self,
        node: &Target,
        upgrade: &NodeProgress,
        may_stop: impl Fn(&[Pod], &ClusterState) -> bool,
    ) -> Answer<Inspection> {
        let (cluster, saved) = (self.view.cluster, saved(node, upgrade).filter(|_| upgrade.saved.is_some()));
        let (machine, etcd) =
            tokio::join!(self.view.machines.installation(&node.login, self.hop), self.membership(node, upgrade));
        let (live, mut pods) = tokio::try_join!(cluster.node(&node.name), cluster.pods_on(&node.name))?;
        let state = cluster.state().await.ok();
        pods.retain(Pod::is_to_evict);
        if state.as_ref().is_some_and(|state| may_stop(&pods, state)) {
            pods.clear();
        }
        Ok(Inspection {
            is_replacement: node.is_replacement(),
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

    async fn membership(&self, node: &Target, upgrade: &NodeProgress) -> Answer<Option<Membership>> {
        let was_out = node.is_replacement() || upgrade.has_done(NodeStep::Leave) || upgrade.has_rejoined;
        let listens = saved(node, upgrade).and_then(|saved| saved.control_plane.as_ref());
        let Some(listens) =
            listens.filter(|_| was_out && node.strategy() != Strategy::InPlace && self.config.has_local_etcd())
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
pub fn saved<'t>(node: &Target, upgrade: &'t NodeProgress) -> Option<&'t SavedNode> {
    if node.is_replacement() { upgrade.replacement.as_ref()?.saved.as_ref() } else { upgrade.known() }
}

/// The Node to create for one that has been deleted: cordoned, if the run has that one out of service.
pub fn node_again(node: &Target, upgrade: &NodeProgress, saved: &SavedNode, state: &ClusterState) -> Node {
    let mut again = saved.new_node(&node.name, state);
    let is_back =
        upgrade.has_done(NodeStep::Ready) && (node.is_replacement() || node.strategy() != Strategy::NewMachine);
    if is_back || !(node.is_replacement() || upgrade.has_begun(NodeStep::Drain)) {
        saved.uncordon(&mut again.metadata);
    }
    again
}

/// The UID that the Node should have. None between the run's deletion of it and the end of `ready`,
/// which sees to the new one itself.
pub fn known_uid<'t>(node: &Target, upgrade: &'t NodeProgress) -> Option<&'t str> {
    if node.is_replacement() || upgrade.has_done(NodeStep::Delete) {
        let is_back = upgrade.has_done(NodeStep::Ready) && (node.is_replacement() || !upgrade.plan.departs());
        upgrade.new_uid.as_deref().filter(|_| is_back)
    } else {
        upgrade.known().map(|saved| &*saved.uid)
    }
}

/// A node whose upgrade is under way, and its replacement, as far as anything is known of them.
pub fn machines_of(node: &Target, progress: &Progress) -> Vec<Target> {
    let Some(upgrade) = progress.nodes.get(&node.name).filter(|upgrade| !upgrade.is_over()) else { return Vec::new() };
    let replacement = upgrade.replacement.as_ref().map(|new| node.on_machine(&new.new_machine, progress));
    let own = (!node.is_dead()).then(|| Target { plan: upgrade.plan.clone(), ..node.clone() });
    replacement.into_iter().chain(own).filter(|machine| saved(machine, upgrade).is_some()).collect()
}

/// All of those. A Node that has lost its labels may be among no `targets`.
pub fn unfinished(plan: &Plan, targets: &[Target], progress: &Progress) -> Vec<Target> {
    let planned: BTreeMap<&String, &Target> = targets.iter().map(|target| (&target.name, target)).collect();
    let target = |(name, upgrade): (&String, &NodeProgress)| match planned.get(name) {
        Some(target) => (*target).clone(),
        None => Target {
            selected: upgrade.plan.role == Role::Worker,
            ..Target::of(name, upgrade.plan.clone(), plan, progress)
        },
    };
    let nodes = progress.nodes.iter().filter(|(_, upgrade)| !upgrade.is_over()).map(target);
    let machines = nodes.flat_map(|node| machines_of(&node, progress));
    machines.filter(|node| !plan.selection.dead.contains(&node.name)).collect()
}

/// Whether a worker is gone as people mean it to be: its Node is deleted, and either the plan no
/// longer has it, or it is a selector's and its machine has stopped too.
pub fn is_removed(plan: &Plan, node: &Target, upgrade: &NodeProgress, seen: &Inspection) -> bool {
    let is_selected = upgrade.known().is_some_and(|saved| plan.selects(node.role(), &saved.metadata.labels));
    node.selected && upgrade.may_vanish() && seen.node.is_none() && !(is_selected && seen.kubelet_runs())
}

/// What the cluster shows, and what follows from it.
pub fn account(node: &Target, correction: &Correction, seen: &Inspection, hop: &Hop) -> String {
    let steps = |steps: &[NodeStep]| steps.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    let name = &node.name;
    let cause = match correction.phase {
        NodePhase::Upgraded => {
            let (to, skipped) = (hop.to, steps(&correction.skip));
            return format!("{name} is healthy at {to} already, so it is accepted without: {skipped}");
        }
        NodePhase::Reset if correction.redo.is_empty() => {
            return format!("{name} has been reset, so it needs no drain");
        }
        NodePhase::Reset if correction.redo != [NodeStep::Install] => "has been reset".to_owned(),
        _ if correction.redo.contains(&NodeStep::Reset) => {
            format!("has joined again, and is not healthy at {}", hop.to)
        }
        _ if correction.redo.contains(&NodeStep::Upgrade) => format!("no longer has the manifests of {}", hop.to),
        _ if correction.redo.contains(&NodeStep::Install) => format!("no longer has the packages of {}", hop.to),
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
    let Some(hop) = progress.hop.clone().filter(|_| progress.nodes.values().any(|upgrade| !upgrade.is_over())) else {
        return Vec::new();
    };
    let targets = planner::targets(plan, &inventory.state, progress);
    let nodes = unfinished(plan, &targets, progress);
    let new_machines = nodes.iter().filter(|node| node.is_replacement());
    let control_planes: Vec<Target> =
        targets.iter().chain(new_machines).filter(|node| node.is_control_plane() && !node.is_dead()).cloned().collect();
    let inspector = Inspector { view, hop: &hop, config: &inventory.config, control_planes: &control_planes };
    let look = async |node: Target| {
        let seen = inspector.inspect(&node, progress.nodes.get(&node.original)?, |_, _| false).await.ok()?;
        Some((node, seen))
    };
    let inspected: Vec<_> = stream::iter(nodes.into_iter().map(&look)).buffered(HOSTS_AT_ONCE).collect().await;
    let mut notes = Vec::new();
    for (node, mut seen) in inspected.into_iter().flatten() {
        let (name, Some(upgrade)) = (&node.name, progress.nodes.get(&node.original)) else { continue };
        if is_removed(plan, &node, upgrade, &seen) {
            notes.push(format!("{name} has left the cluster and the plan, so nothing more is done to it."));
            progress.apply(Record::Vanished { node: node.original }).ok();
            continue;
        }
        let is_deleted = seen.machine.is_some() && NodePhase::of(upgrade, &seen, hop.to) == NodePhase::NodeDeleted;
        if let Some(saved) = saved(&node, upgrade).filter(|_| is_deleted) {
            notes.push(format!("The Node {name} has been deleted, and is created again with its labels and taints."));
            let kubelet = seen.machine.as_ref().and_then(|machine| machine.kubelet);
            let again = Node { ready: true, kubelet, ..node_again(&node, upgrade, saved, &inventory.state) };
            Rc::make_mut(&mut inventory.state).nodes.insert(name.clone(), again.clone());
            seen.node = Some(again);
        } else if let (Some(saved), Some(live)) = (saved(&node, upgrade), &seen.node)
            && known_uid(&node, upgrade).is_some_and(|uid| uid != live.uid)
        {
            notes.push(format!("The Node {name} is a new one, and gets its labels and taints back."));
            let mut restored = live.clone();
            saved.restore(&mut restored.metadata);
            Rc::make_mut(&mut inventory.state).nodes.insert(name.clone(), restored);
        }
        if let Some(correction) = NodePhase::of(upgrade, &seen, hop.to).correction(upgrade, &seen, hop.to) {
            notes.push(account(&node, &correction, &seen, &hop) + ".");
            progress.apply(Record::Corrected { node: node.original, correction }).ok();
        }
    }
    notes
}
