//! The promises that a run must keep, checked after every action and at the end.

use std::collections::BTreeMap;
use std::time::Duration;

use super::edits::Edits;
use super::universe::{Machine, Universe};
use crate::model::memory::{HOLDING_TAINT, REVISION_ANNOTATION};
use crate::model::node::{Identity, Role};
use crate::model::pod::{Phase, Pod, WorkloadId};
use crate::model::version::Version;
use crate::world::JobName;

/// No run can know of a power cut between its last look and its next action.
const BLIND_SPOT: Duration = Duration::from_millis(50);

impl Universe {
    pub fn check(&mut self) {
        self.check_api();
        let unchecked = std::mem::take(&mut self.judge.unchecked);
        unchecked.iter().for_each(|name| self.check_node(name));
        let is_worker = |name: &String| self.machines.get(name).is_none_or(|machine| machine.role == Role::Worker);
        // A kubelet whose Node a person has deleted goes on serving.
        let is_only_deleted = |name: &String| {
            self.judge.tampered.contains(name)
                && self.machines.get(name).is_some_and(|machine| machine.member_of.is_some())
                && self.state.nodes.get(name).is_none_or(|node| node.kubelet.is_none())
        };
        let out = &self.judge.out;
        let most = if out.first().is_some_and(is_worker) { 1 + self.judge.more_workers_out } else { 1 };
        if out.len() > most && out.iter().filter(|name| !is_only_deleted(name)).count() > most {
            self.broken(format!("too little was in service, with {out:?} out"));
        }
    }

    fn broken(&mut self, promise: String) {
        self.judge.broken_promises.insert(promise);
    }

    /// Whatever has just gone down is not the run's doing.
    pub fn excuse_outage(&mut self) {
        (self.judge.is_down, self.judge.last_outage) = (!self.is_up(), Some(self.clock));
    }

    fn check_api(&mut self) {
        let is_down = !self.is_up();
        if std::mem::replace(&mut self.judge.is_down, is_down) || !is_down {
            return;
        }
        let is_away = |machine: &Machine| machine.restarting || machine.etcd_stopped || !machine.powered;
        let away = self.members.0.iter().filter(|member| self.machines.get(&member.name).is_some_and(is_away));
        let restarts_one_of_few = self.members.voters().count() < 3 && away.count() == 1 && !self.has_suffered();
        let was_blind = self.judge.last_outage.is_some_and(|outage| self.clock - outage < BLIND_SPOT);
        if !restarts_one_of_few && !was_blind {
            self.broken(if self.has_quorum() { "the API was down" } else { "etcd lost its quorum" }.to_owned());
        }
    }

    fn has_suffered(&self) -> bool {
        let length = Duration::from_millis(super::outages::OUTAGE_MILLIS);
        self.judge.last_outage.is_some_and(|outage| self.clock - outage < length)
    }

    fn check_node(&mut self, name: &String) {
        let mut first = name;
        while !self.identities.contains_key(first)
            && let Some((earlier, _)) = self.successors.iter().find(|(_, heir)| *heir == first)
        {
            first = earlier;
        }
        let is_dead =
            self.machines.get(first).is_none_or(|machine| !machine.powered) && self.successors.contains_key(first);
        let is_out = self.identities.get(first).is_some_and(|was| {
            let mut line = self.line_of(first).filter_map(|heir| self.state.nodes.get(heir));
            !is_dead && !line.any(|node| was.cordoned || (node.ready && !node.identity.cordoned))
        });
        let first = first.clone();
        if is_out && self.successors.contains_key(&first) && !self.judge.tampered.contains(&first) {
            self.broken(format!("neither {first} nor its successor was in service"));
        }
        let is_worker = self.machines.get(&first).is_some_and(|machine| machine.role == Role::Worker);
        let has_changed = if is_out { self.judge.out.insert(first) } else { self.judge.out.remove(&first) };
        if has_changed && is_worker {
            self.judge.workers_phase.get_or_insert((self.clock, self.clock)).1 = self.clock;
        }

        let oldest = self.members.0.iter().filter_map(|member| self.machines.get(&member.name)?.control_plane).min();
        let is_worker = self.machines.get(name).is_none_or(|machine| machine.role == Role::Worker);
        if is_worker && self.state.nodes.get(name).is_some_and(|node| node.kubelet > oldest) {
            self.broken("a worker was newer than an API server".to_owned());
        }
    }

    /// For a pod that has just stopped serving.
    pub fn check_budget(&mut self, pod: &Pod) {
        let Some((id, app)) = pod.workload.as_ref().and_then(|id| self.apps.get_key_value(id)) else { return };
        let floor = app.replicas.saturating_sub(app.budget.unwrap_or((app.replicas / 4).max(1)));
        if pod.ready && app.replicas > 1 && self.state.ready_replicas(id) < floor {
            let has_no_room =
                app.budget.is_none() && self.state.pods.of(id).any(|pod| pod.phase == Phase::Unschedulable);
            if !has_no_room {
                self.broken(format!("{id} fell below {floor} ready pods"));
            }
        }
    }

    /// A node, its successor, and that one's.
    pub fn line_of<'a>(&'a self, name: &'a String) -> impl Iterator<Item = &'a String> {
        std::iter::successors(Some(name), |name| self.successors.get(*name))
    }

    /// Each Node that there should be at the end, and what it should be.
    fn expected(&self) -> BTreeMap<&String, &Identity> {
        let last = self.identities.iter().filter_map(|(name, identity)| Some((self.line_of(name).last()?, identity)));
        last.filter(|(name, _)| !name.is_empty()).collect()
    }

    /// For something that stops the pods of a machine whose kubelet is running.
    pub fn check_drained(&mut self, host: &str, deed: &str) {
        let Some(name) =
            self.machines.get(host).filter(|machine| machine.powered).and_then(|machine| machine.member_of.as_ref())
        else {
            return;
        };
        let node = self.state.nodes.get(name);
        let is_closed = node.is_none_or(|node| node.identity.cordoned || node.identity.has_taint(HOLDING_TAINT));
        let is_running = |pod: &Pod| pod.is_drained() && (!pod.terminating || node.is_some_and(|node| node.ready));
        if !is_closed || self.state.pods.on(name).any(is_running) {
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

    pub fn check_reset(&mut self, host: &str, machine: &Machine, job: JobName) {
        self.check_drained(host, "reset");
        self.check_detached(host, "reset");
        let checks = [
            (machine.kept, "was reset with its files not kept"),
            (self.members.at(&machine.ip).is_none(), "was reset while a member of etcd"),
            (job == JobName::Clear || machine.resets == 0, "was reset twice"),
        ];
        checks.iter().filter(|(kept, _)| !kept).for_each(|(_, promise)| self.broken(format!("{host} {promise}")));
    }

    /// A node's components start with these.
    pub fn configure(&mut self, host: &str, edits: Edits) {
        let Some(Machine { ip, .. }) = self.machines.get(host) else { return };
        let own = |flag: &String| flag.replace("NAME", host).replace("ADDRESS", ip);
        let mut origins = self.judge.edits.iter().filter(|(first, _)| self.line_of(first).any(|name| name == host));
        let expected =
            origins.next().map(|(_, edits)| Edits { flags: edits.flags.iter().map(own).collect(), ..edits.clone() });
        if expected.is_some_and(|expected| expected != edits) {
            self.judge.broken_promises.insert(format!("{host} was started with {edits:?}"));
        }
        self.edit(host, |machine| machine.edits = edits);
    }

    /// `NAME` and `ADDRESS` stand for the machine's own. The judge sees to it that the edits stay.
    #[cfg(test)]
    pub fn edit_by_hand(&mut self, host: &str, flags: &[&str], max_pods: Option<u64>) {
        let own = |flag: &&str| flag.replace("NAME", host).replace("ADDRESS", &self.machines[host].ip);
        let edits = Edits { flags: flags.iter().map(own).collect(), max_pods };
        self.judge
            .edits
            .insert(host.to_owned(), Edits { flags: flags.iter().map(|flag| (*flag).to_owned()).collect(), max_pods });
        self.configure(host, edits);
    }

    pub fn check_binding(&mut self, pod: &Pod, node: &str) {
        let is_bare =
            self.state.nodes.get(node).is_some_and(|node| !node.identity.labels.contains_key("example.com/rack"));
        if is_bare && pod.daemon_set().is_none() && !self.judge.tampered.contains(node) {
            self.broken(format!("{} saw {node} without its labels", pod.name));
        }
    }

    /// All that is amiss with a cluster whose run has ended, whatever versions it has come to.
    pub fn leftovers(&self) -> Vec<String> {
        let mut faults: Vec<String> = self.judge.broken_promises.iter().cloned().collect();
        let mut expect = |holds: bool, fault: &dyn Fn() -> String| faults.extend((!holds).then(fault));
        for (first, was) in &self.identities {
            for node in self.line_of(first).filter_map(|name| self.state.nodes.get(name)) {
                let mut identity = node.identity.clone();
                identity.annotations.remove(REVISION_ANNOTATION);
                expect(node.ready, &|| format!("{} is not Ready", node.name));
                expect(identity == *was, &|| format!("{} is not as it was: {identity:?}", node.name));
            }
        }
        expect(self.judge.out.is_empty(), &|| format!("{:?} are out", self.judge.out));
        let members = self.etcd();
        let is_whole = members.check_healthy().is_ok() && members.0.len() == self.state.control_planes().count();
        expect(is_whole, &|| format!("etcd is {members:?}"));
        expect(self.tokens.is_empty(), &|| "a token is left".to_owned());
        expect(self.claim.is_none() && self.pages.is_empty(), &|| {
            "the Lease or the checkpoint's copy is left".to_owned()
        });
        faults
    }

    /// The machines that still have something of the run's.
    pub fn littered(&self) -> Vec<String> {
        let is_littered = |machine: &Machine| machine.powered && (machine.staged || machine.kept);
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
