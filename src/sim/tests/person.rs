//! What a person may do to a node in the middle of its upgrade.

use super::*;
use crate::model::k8s::{CONTROL_PLANE_LABEL, Member, Pod, Role};
use crate::model::upgrade::{NodeProgress, NodeStep};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deed {
    Uncordon,
    DeleteNode,
    /// And restart its kubelet, which registers it again with no labels.
    DeleteAndRegister,
    /// Deletes the Node of its replacement, which is in service already.
    DeleteReplacement,
    Finish,
    Undo,
    /// Binds pods to it by name, under a PodDisruptionBudget.
    AddPods,
}

pub const DEEDS: [Deed; 7] = [
    Deed::Uncordon,
    Deed::DeleteNode,
    Deed::DeleteAndRegister,
    Deed::DeleteReplacement,
    Deed::Finish,
    Deed::Undo,
    Deed::AddPods,
];

impl Bench {
    /// Does it to the node that the run is at. Says whether there was one, and anything to do.
    pub fn step_in(&self, deed: Deed) -> bool {
        let progress = self.progress();
        let unfinished = progress.ungated.iter().rev().find_map(|node| {
            progress
                .nodes
                .get_key_value(node)
                .filter(|(_, upgrade)| !upgrade.is_over() && !upgrade.steps.begun.is_empty())
        });
        let Some((node, upgrade)) = unfinished else { return false };
        let is_arriving = upgrade.has_begun(NodeStep::Provision) && !upgrade.steps.done.contains(&NodeStep::Ready);
        let replacement = upgrade.replacement.as_ref().filter(|_| is_arriving).map(|new| new.new_machine.name.clone());
        let replacement = replacement.or(upgrade
            .replacement_in_service()
            .filter(|_| deed == Deed::DeleteReplacement)
            .map(|new| new.name.clone()));
        let mut sim = self.sim.now();
        let host = replacement.as_ref().unwrap_or(node);
        sim.invariants.tampered.extend([node.clone(), host.clone()]);
        sim.machines.get(host).is_some_and(|machine| machine.powered)
            && sim.befall(deed, host, upgrade, replacement.is_some())
    }
}

impl SimState {
    fn befall(&mut self, deed: Deed, host: &str, upgrade: &NodeProgress, is_replacement: bool) -> bool {
        let (has_node, is_joined) = (self.state.nodes.contains_key(host), self.machines[host].member_of.is_some());
        let last = upgrade.plan.strategy.steps(false).into_iter().rfind(|step| upgrade.has_begun(*step));
        let old = ClusterSpec::demo().version;
        match (deed, last) {
            (Deed::Uncordon, _) | (Deed::Undo, Some(NodeStep::Drain | NodeStep::Detach)) if has_node => {
                self.uncordon(host)
            }
            (Deed::AddPods, _) if has_node && is_joined => self.add_pods(host),
            (Deed::DeleteNode, _) if has_node => self.delete_node(host),
            (Deed::DeleteReplacement, _) if is_replacement && upgrade.replacement_in_service().is_some() => {
                self.delete_node(host)
            }
            (Deed::DeleteAndRegister, _) if has_node && is_joined => {
                self.delete_node(host);
                self.kubelet_reports(host);
            }
            (Deed::Finish, _) if upgrade.plan.departs() && !is_replacement => {
                return upgrade.replacement_in_service().is_some() && self.retire(host);
            }
            (Deed::Finish, _) => self.put_in_service(host, TARGET),
            (Deed::Undo, Some(NodeStep::Upgrade)) if self.machines[host].role == Role::ControlPlane => {
                self.edit(host, |machine| machine.control_plane = Some(old));
                self.mirror(host, old);
            }
            (Deed::Undo, Some(NodeStep::Install)) => self.edit(host, |machine| machine.installed = old),
            (Deed::Undo, Some(NodeStep::Join | NodeStep::Ready)) if upgrade.has_begun(NodeStep::Join) => {
                self.reset(host)
            }
            (
                Deed::Undo,
                Some(
                    NodeStep::Leave
                    | NodeStep::Reset
                    | NodeStep::Delete
                    | NodeStep::Register
                    | NodeStep::Maintain
                    | NodeStep::Restart,
                ),
            ) => {
                self.put_in_service(host, old);
            }
            _ => return false,
        }
        true
    }

    pub fn uncordon(&mut self, host: &str) {
        self.node(host).into_iter().for_each(|node| node.metadata.cordoned = false);
        if self.state.nodes.get(host).is_some_and(|node| node.ready) {
            self.add_pods(host);
        }
    }

    /// Every replica of a database, of which only one may be away.
    pub fn add_pods(&mut self, host: &str) {
        let app = App { budget: Some(1), ..App::new("StatefulSet", "shop", "db", 2) };
        self.deploy(&app, TARGET);
        for _ in 0..app.replicas {
            let pod = self.replica(&app.id()).unwrap();
            self.bind(Pod { ready: true, ..pod }, host.to_owned());
        }
    }

    /// Installs a version, joins the machine if it has to, and uncordons it.
    pub fn put_in_service(&mut self, host: &str, version: Version) {
        let (machine, configured) = (self.machines[host].clone(), self.config.version());
        let is_control_plane = machine.role == Role::ControlPlane;
        self.edit(host, |machine| {
            let keeps_manifests = machine.control_plane.is_some() && version != TARGET;
            if is_control_plane && !keeps_manifests {
                machine.control_plane = configured;
            }
            (machine.member_of, machine.installed, machine.stopped, machine.resets) =
                (Some(host.to_owned()), version, false, 0);
        });
        if is_control_plane {
            self.members.0.retain(|member| member.name != host);
            let id = self.serial();
            self.members.0.push(Member {
                id,
                name: host.to_owned(),
                peer_urls: vec![machine.peer_url()],
                ..Member::default()
            });
        }
        self.kubelet_reports(host);
        let metadata = &mut self.node(host).unwrap().metadata;
        metadata.labels.extend(is_control_plane.then(|| (CONTROL_PLANE_LABEL.to_owned(), String::new())));
        self.uncordon(host);
    }

    /// With the care that a person would take: its pods have moved first.
    fn reset(&mut self, host: &str) {
        self.node(host).into_iter().for_each(|node| node.ready = false);
        for pod in self.state.pods.on(host).filter(|pod| pod.is_drained()).cloned().collect::<Vec<_>>() {
            self.state().pods.remove(&pod.object());
            self.schedule(Pod { node: None, ..pod });
        }
        self.members.0.retain(|member| member.name != host);
        self.edit(host, |machine| (machine.member_of, machine.control_plane, machine.stopped) = (None, None, false));
    }

    fn retire(&mut self, host: &str) -> bool {
        self.reset(host);
        self.delete_node(host);
        true
    }
}
