//! The promises that a run must keep, checked after every action and at the end.

use std::collections::BTreeMap;

use super::universe::{Machine, Universe};
use crate::model::memory::{HOLDING_TAINT, REVISION_ANNOTATION};
use crate::model::node::{Identity, Role};
use crate::model::pod::{Phase, Pod, WorkloadId};
use crate::model::version::Version;
use crate::world::JobName;

impl Universe {
    pub fn check(&mut self) {
        let mut broken = Vec::new();
        let reboots_alone = self.members.0.len() == 1
            && self.machines.values().any(|machine| !machine.powered && machine.control_plane.is_some());
        if self.api().is_err() && !reboots_alone {
            broken.push(if self.has_quorum() { "the API was down" } else { "etcd lost its quorum" }.to_owned());
        }
        for (id, app) in self.apps.iter().filter(|(_, app)| app.replicas > 1) {
            let floor = app.replicas.saturating_sub(app.budget.unwrap_or((app.replicas / 4).max(1)));
            let has_no_room =
                app.budget.is_none() && self.state.pods.of(id).any(|pod| pod.phase == Phase::Unschedulable);
            let restarts = self.state.nodes.values().filter(|node| node.role() == Role::Worker).count() < 2;
            if self.state.ready_replicas(id) < floor && !has_no_room && !restarts {
                broken.push(format!("{id} fell below {floor} ready pods"));
            }
        }
        let is_out = |name: &&String| {
            let serves = |name: &String, was: &Identity| {
                self.state.nodes.get(name).is_some_and(|node| was.cordoned || (node.ready && !node.identity.cordoned))
            };
            let is_dead =
                self.machines.get(*name).is_none_or(|machine| !machine.powered) && self.successors.contains_key(*name);
            !is_dead && !self.line_of(name).any(|heir| serves(heir, &self.identities[*name]))
        };
        let out: Vec<&String> = self.identities.keys().filter(is_out).collect();
        if out.len() > 1 || out.iter().any(|name| self.successors.contains_key(*name)) {
            broken.push(format!("too little was in service, with {out:?} out"));
        }
        let oldest = self
            .machines
            .values()
            .filter(|machine| self.members.at(&machine.ip).is_some())
            .filter_map(|machine| machine.control_plane)
            .min();
        if self.state.nodes.values().any(|node| node.role() == Role::Worker && node.kubelet > oldest) {
            broken.push("a worker was newer than an API server".to_owned());
        }
        self.broken_promises.extend(broken);
    }

    /// A node, its successor, and that one's.
    fn line_of<'a>(&'a self, name: &'a String) -> impl Iterator<Item = &'a String> {
        std::iter::successors(Some(name), |name| self.successors.get(*name))
    }

    /// Each Node that there should be at the end, and what it should be.
    fn expected(&self) -> BTreeMap<&String, &Identity> {
        self.identities
            .iter()
            .filter_map(|(name, identity)| Some((self.line_of(name).last()?, identity)))
            .filter(|(name, _)| !name.is_empty())
            .collect()
    }

    pub fn check_reset(&mut self, host: &str, machine: &Machine, job: JobName) {
        let drained = machine.member_of.as_ref().is_none_or(|name| {
            self.state
                .nodes
                .get(name)
                .is_none_or(|node| node.identity.cordoned || node.identity.has_taint(HOLDING_TAINT))
                && !self.state.pods.on(name).any(Pod::is_drained)
        });
        let checks = [
            (drained, "was reset undrained"),
            (machine.kept, "was reset with its files not kept"),
            (self.members.at(&machine.ip).is_none(), "was reset while a member of etcd"),
            (job == JobName::Clear || machine.resets == 0, "was reset twice"),
        ];
        self.broken_promises
            .extend(checks.iter().filter(|(kept, _)| !kept).map(|(_, promise)| format!("{host} {promise}")));
    }

    pub fn check_binding(&mut self, pod: &Pod, node: &str) {
        let is_bare =
            self.state.nodes.get(node).is_some_and(|node| !node.identity.labels.contains_key("example.com/rack"));
        if is_bare && pod.daemon_set().is_none() {
            self.broken_promises.insert(format!("{} saw {node} without its labels", pod.name));
        }
    }

    pub fn verdict(&self, version: Version) -> Vec<String> {
        let mut faults: Vec<String> = self.broken_promises.iter().cloned().collect();
        let expected = self.expected();
        let mut expect = |holds: bool, fault: String| faults.extend((!holds).then_some(fault));
        expect(
            self.state.nodes.keys().eq(expected.keys().copied()),
            format!("the Nodes are {:?}", self.state.nodes.keys()),
        );
        for node in self.state.nodes.values() {
            expect(node.ready && self.state.runs(node, version), format!("{} is not Ready at {version}", node.name));
            let mut identity = node.identity.clone();
            identity.annotations.remove(REVISION_ANNOTATION);
            expect(
                expected.get(&node.name) == Some(&&identity),
                format!("{} is not as it was: {:?}", node.name, node.identity),
            );
        }
        let members = self.etcd();
        expect(
            members.check_healthy().is_ok() && members.0.len() == self.state.control_planes().count(),
            format!("etcd is {members:?}"),
        );
        expect(self.config.version() == Some(version), "kubeadm-config names another version".to_owned());
        expect(
            self.state.pods.of(&WorkloadId::kube_proxy()).all(|pod| Version::of_image(&pod.image) == Some(version)),
            "kube-proxy is behind".to_owned(),
        );
        expect(self.tokens.is_empty(), "a token is left".to_owned());
        faults
    }
}
