//! The promises that a run must keep, checked after every action and at the end.

use std::collections::BTreeMap;
use std::time::Duration;

use super::edits::{Edits, kubeadm_flags};
use super::state::{Machine, SimState};
use crate::model::host::JobName;
use crate::model::k8s::{Node, NodeMetadata, Pod, PodPhase, Role, WorkloadId};
use crate::model::upgrade::{HOLDING_TAINT, REVISION_ANNOTATION, Version};

/// No run can know of a power cut between its last look and its next action.
const BLIND_SPOT: Duration = Duration::from_millis(50);

impl SimState {
    pub fn check(&mut self) {
        if self.invariants.is_restoring {
            return;
        }
        self.check_api();
        let unchecked = std::mem::take(&mut self.invariants.unchecked);
        unchecked.iter().for_each(|name| self.check_node(name));
        let is_worker = |name: &String| self.machines.get(name).is_none_or(|machine| machine.role == Role::Worker);
        // A kubelet whose Node a person has deleted goes on serving.
        let is_only_deleted = |name: &String| {
            self.invariants.tampered.contains(name)
                && self.machines.get(name).is_some_and(|machine| machine.member_of.is_some())
                && self.state.nodes.get(name).is_none_or(|node| node.kubelet.is_none())
        };
        let out = &self.invariants.out;
        let most = if out.first().is_some_and(is_worker) { 1 + self.invariants.more_workers_out } else { 1 };
        if out.len() > most && out.iter().filter(|name| !is_only_deleted(name)).count() > most {
            self.broken(format!("too little was in service, with {out:?} out"));
        }
    }

    pub fn broken(&mut self, promise: String) {
        self.invariants.broken_promises.insert(promise);
    }

    /// Whatever has just gone down is not the run's doing.
    pub fn excuse_outage(&mut self) {
        (self.invariants.is_down, self.invariants.last_outage) = (!self.is_up(), Some(self.clock));
    }

    fn check_api(&mut self) {
        let is_down = !self.is_up();
        if std::mem::replace(&mut self.invariants.is_down, is_down) || !is_down {
            return;
        }
        let is_away = |machine: &Machine| {
            machine.restarting || machine.etcd_stopped || machine.swap_stage.is_some() || !machine.powered
        };
        let away = self.members.0.iter().filter(|member| self.machines.get(&member.name).is_some_and(is_away));
        let restarts_one_of_few = self.members.voters().count() < 3 && away.count() == 1 && !self.has_suffered();
        let was_blind = self.invariants.last_outage.is_some_and(|outage| self.clock - outage < BLIND_SPOT);
        if !restarts_one_of_few && !was_blind {
            self.broken(if self.has_quorum() { "the API was down" } else { "etcd lost its quorum" }.to_owned());
        }
    }

    fn has_suffered(&self) -> bool {
        let length = Duration::from_millis(crate::sim::faults::OUTAGE_MILLIS);
        self.invariants.last_outage.is_some_and(|outage| self.clock - outage < length)
    }

    fn check_node(&mut self, name: &String) {
        let mut first = name;
        while !self.metadata.contains_key(first)
            && let Some((earlier, _)) = self.replacements.iter().find(|(_, new_machine)| *new_machine == first)
        {
            first = earlier;
        }
        let is_dead =
            self.machines.get(first).is_none_or(|machine| !machine.powered) && self.replacements.contains_key(first);
        let is_out = self.metadata.get(first).is_some_and(|was| {
            let mut line = self.line_of(first).filter_map(|new_machine| self.state.nodes.get(new_machine));
            !is_dead && !line.any(|node| was.cordoned || (node.ready && !node.metadata.cordoned))
        });
        let first = first.clone();
        if is_out && self.replacements.contains_key(&first) && !self.invariants.tampered.contains(&first) {
            self.broken(format!("neither {first} nor its replacement was in service"));
        }
        let is_worker = self.machines.get(&first).is_some_and(|machine| machine.role == Role::Worker);
        let has_changed = if is_out { self.invariants.out.insert(first) } else { self.invariants.out.remove(&first) };
        if has_changed && is_worker {
            self.invariants.workers_phase.get_or_insert((self.clock, self.clock)).1 = self.clock;
        }

        let oldest = self.members.0.iter().filter_map(|member| self.machines.get(&member.name)?.control_plane).min();
        let is_worker = self.machines.get(name).is_none_or(|machine| machine.role == Role::Worker);
        let oldest =
            oldest.map(|own| if self.invariants.rolls_back { Version { patch: u64::MAX, ..own } } else { own });
        if is_worker && self.state.nodes.get(name).is_some_and(|node| node.kubelet > oldest) {
            self.broken("a worker was newer than an API server".to_owned());
        }
    }

    /// For a kubelet that is about to start from the installed package.
    pub fn check_restart(&mut self, host: &str) {
        let Some(machine) = self.machines.get(host).cloned() else { return };
        let running = machine.member_of.and_then(|name| self.state.nodes.get(&name)?.kubelet);
        if !self.invariants.patches_undrained || running.is_none_or(|own| machine.installed.minors_above(own) != 0) {
            self.check_drained(host, "restarted");
        }
        let known = kubeadm_flags(machine.installed);
        if let Some(flag) = machine.kubelet_flags.iter().find(|flag| !known.contains(flag)) {
            self.broken(format!("{host}'s kubelet was started with --{flag}"));
        }
    }

    /// For `kubeadm upgrade` on a control plane: it refuses kubelets that are too old.
    pub fn check_kubeadm(&mut self, host: &str, to: Version) {
        let lag = if to.minor < 29 { 1 } else { 3 };
        let is_too_old = |node: &Node| node.kubelet.is_some_and(|own| to.minors_above(own) > lag);
        if self.machines.get(host).is_some_and(|machine| machine.role == Role::ControlPlane)
            && self.state.nodes.values().any(is_too_old)
        {
            self.broken(format!("a kubelet was too old for {to}"));
        }
    }

    /// No member starts a later minor while any has a patch that is too old for that.
    pub fn check_etcd(&mut self, new: Version) {
        let oldest = self.members.0.iter().filter_map(|member| member.version).min();
        let is_unsafe = |old: &Version| new.minor > old.minor && old.patch < if old.minor == 5 { 26 } else { 11 };
        if let Some(oldest) = oldest.filter(is_unsafe) {
            self.broken(format!("etcd {new} ran after {oldest}"));
        }
    }

    /// For a pod that has just stopped serving.
    pub fn check_budget(&mut self, pod: &Pod) {
        let Some((id, app)) = pod.workload.as_ref().and_then(|id| self.apps.get_key_value(id)) else { return };
        let room = app.budget.unwrap_or((app.replicas / 4).max(1)) + usize::from(self.invariants.deleted.contains(id));
        let floor = app.replicas.saturating_sub(room);
        if pod.ready && !self.invariants.is_restoring && app.replicas > 1 && self.state.ready_replicas(id) < floor {
            let has_no_room =
                app.budget.is_none() && self.state.pods.of(id).any(|pod| pod.phase == PodPhase::Unschedulable);
            if !has_no_room {
                self.broken(format!("{id} fell below {floor} ready pods"));
            }
        }
    }

    /// A node, its replacement, and that one's.
    pub fn line_of<'a>(&'a self, name: &'a String) -> impl Iterator<Item = &'a String> {
        std::iter::successors(Some(name), |name| self.replacements.get(*name))
    }

    /// Each Node that there should be at the end, and what it should be.
    fn expected(&self) -> BTreeMap<&String, &NodeMetadata> {
        let last = self.metadata.iter().filter_map(|(name, metadata)| Some((self.line_of(name).last()?, metadata)));
        last.filter(|(name, _)| !name.is_empty()).collect()
    }

    /// For something that stops the pods of a machine whose kubelet is running.
    pub fn check_drained(&mut self, host: &str, deed: &str) {
        let Some(name) = self
            .machines
            .get(host)
            .filter(|machine| machine.powered && !self.invariants.is_restoring)
            .and_then(|machine| machine.member_of.as_ref())
        else {
            return;
        };
        let node = self.state.nodes.get(name);
        let is_cordoned = node.is_none_or(|node| node.metadata.cordoned || node.metadata.has_taint(HOLDING_TAINT));
        let is_running = |pod: &Pod| pod.is_drained() && (!pod.terminating || node.is_some_and(|node| node.ready));
        if !is_cordoned || self.state.pods.on(name).any(is_running) {
            self.broken(format!("{host} was {deed} undrained"));
        }
    }

    /// The volumes of a machine that is off for good never detach by themselves.
    pub fn check_detached(&mut self, host: &str, deed: &str) {
        let is_on = self.machines.get(host).is_some_and(|machine| machine.powered);
        if is_on && self.detaching.iter().any(|(node, _)| node == host) {
            self.broken(format!("{host} was {deed} with a drained pod's volume attached"));
        }
    }

    pub fn check_reset(&mut self, host: &str, machine: &Machine, job: JobName, to: Version) {
        self.check_drained(host, "reset");
        self.check_detached(host, "reset");
        let checks = [
            (machine.preserved, "was reset with its files not preserved"),
            (self.members.at(&machine.ip).is_none(), "was reset while a member of etcd"),
            (job == JobName::Clear || machine.resets == 0 || machine.reset_for != Some(to), "was reset twice"),
        ];
        checks
            .iter()
            .filter(|(preserved, _)| !preserved)
            .for_each(|(_, promise)| self.broken(format!("{host} {promise}")));
    }

    /// A node's components start with these.
    pub fn configure(&mut self, host: &str, edits: Edits) {
        let Some(Machine { ip, .. }) = self.machines.get(host) else { return };
        let own = |flag: &String| flag.replace("NAME", host).replace("ADDRESS", ip);
        let mut origins =
            self.invariants.edits.iter().filter(|(first, _)| self.line_of(first).any(|name| name == host));
        let expected =
            origins.next().map(|(_, edits)| Edits { flags: edits.flags.iter().map(own).collect(), ..edits.clone() });
        if expected.is_some_and(|expected| expected != edits) {
            self.invariants.broken_promises.insert(format!("{host} was started with {edits:?}"));
        }
        self.edit(host, |machine| machine.edits = edits);
    }

    /// `NAME` and `ADDRESS` stand for the machine's own. An invariant checks that the edits stay.
    #[cfg(test)]
    pub fn edit_by_hand(&mut self, host: &str, flags: &[&str], max_pods: Option<u64>) {
        let own = |flag: &&str| flag.replace("NAME", host).replace("ADDRESS", &self.machines[host].ip);
        let edits = Edits { flags: flags.iter().map(own).collect(), max_pods };
        self.invariants
            .edits
            .insert(host.to_owned(), Edits { flags: flags.iter().map(|flag| (*flag).to_owned()).collect(), max_pods });
        self.configure(host, edits);
    }

    pub fn check_binding(&mut self, pod: &Pod, node: &str) {
        let is_bare =
            self.state.nodes.get(node).is_some_and(|node| !node.metadata.labels.contains_key("example.com/rack"));
        if is_bare && pod.daemon_set().is_none() && !self.invariants.tampered.contains(node) {
            self.broken(format!("{} saw {node} without its labels", pod.name));
        }
    }

    /// All that is amiss with a cluster whose run has ended, whatever versions it has come to.
    pub fn leftovers(&self) -> Vec<String> {
        let mut faults: Vec<String> = self.invariants.broken_promises.iter().cloned().collect();
        let mut expect = |holds: bool, fault: &dyn Fn() -> String| faults.extend((!holds).then(fault));
        for (first, was) in &self.metadata {
            for node in self.line_of(first).filter_map(|name| self.state.nodes.get(name)) {
                let mut metadata = node.metadata.clone();
                metadata.annotations.remove(REVISION_ANNOTATION);
                expect(node.ready, &|| format!("{} is not Ready", node.name));
                expect(metadata == *was, &|| format!("{} is not as it was: {metadata:?}", node.name));
            }
        }
        expect(self.invariants.out.is_empty(), &|| format!("{:?} are out", self.invariants.out));
        let members = self.etcd();
        let is_whole = members.check_healthy().is_ok() && members.0.len() == self.state.control_planes().count();
        expect(is_whole, &|| format!("etcd is {members:?}"));
        let soaks = |machine: &Machine| machine.powered && machine.soaks_at.is_some();
        expect(!self.machines.values().any(soaks), &|| "a control plane is still soaking".to_owned());
        expect(self.tokens.is_empty(), &|| "a token is left".to_owned());
        expect(self.lease.is_none() && self.pages.is_empty(), &|| {
            "the Lease or the checkpoint's copy is left".to_owned()
        });
        faults
    }

    /// The machines that still have something of the run's.
    pub fn littered(&self) -> Vec<String> {
        let is_littered = |machine: &Machine| {
            machine.powered && (machine.staged || machine.preserved || machine.backup.prepared.is_some())
        };
        self.machines.iter().filter(|(_, machine)| is_littered(machine)).map(|(host, _)| host.clone()).collect()
    }

    pub fn verdict(&self, version: Version) -> Vec<String> {
        let mut faults = self.leftovers();
        let mut expect = |holds: bool, fault: &dyn Fn() -> String| faults.extend((!holds).then(fault));
        let names = || self.state.nodes.keys();
        expect(names().eq(self.expected().into_keys()), &|| format!("the Nodes are {:?}", names()));
        for node in self.state.nodes.values() {
            expect(self.state.runs(node, version), &|| format!("{} does not run {version}", node.name));
        }
        expect(self.config.version() == Some(version), &|| "kubeadm-config names another version".to_owned());
        let mut proxies = self.state.pods.of(&WorkloadId::kube_proxy());
        expect(proxies.all(|pod| Version::of_image(&pod.image) == Some(version)), &|| {
            "kube-proxy is behind".to_owned()
        });
        faults
    }
}
