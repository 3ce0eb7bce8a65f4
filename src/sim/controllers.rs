//! What Kubernetes does by itself: replacing pods, scheduling them, and reporting on nodes.

use serde_json::Value;

use super::state::{LONG_AGO, SimState, UNKNOWN};
use crate::model::k8s::pod::SOAK_LABEL;
use crate::model::k8s::{COMPONENTS, Labels, Node, Pod, PodPhase, WorkloadId};
use crate::model::upgrade::Version;

pub const TERMINATION_MILLIS: u64 = 600;

impl SimState {
    pub fn create_node(&mut self, node: Node) {
        let uid = format!("uid-{}", self.serial());
        self.touch(&node.name);
        self.state().nodes.insert(
            node.name.clone(),
            Node { uid, not_ready_reason: "its kubelet has not reported".to_owned(), ..node },
        );
    }

    /// The kubelet on `host` starts, registers itself if it has no Node, and becomes Ready.
    pub fn kubelet_reports(&mut self, host: &str) {
        let Some(machine) =
            self.machines.get(host).filter(|machine| machine.powered && machine.expiries.kubelet > LONG_AGO).cloned()
        else {
            return;
        };
        let Some(name) = machine.member_of else { return };
        self.edit(host, |machine| machine.kubelet_stopped = false);
        if !self.state.nodes.contains_key(&name) {
            self.create_node(Node { name: name.clone(), ..Node::default() });
        }
        if let Some(node) = self.node(&name) {
            (node.ready, node.kubelet, node.internal_ips) = (true, Some(machine.installed), vec![machine.ip]);
            node.boot_id = machine.boots.to_string();
        }
        if let Some(version) = machine.control_plane {
            self.mirror(&name, version);
        }
        for pod in self.state.pods.on(&name).filter(|pod| pod.terminating).cloned().collect::<Vec<_>>() {
            self.remove_pod(&pod);
        }
        // They sort before every other kind.
        for id in self.apps.keys().take_while(|id| id.is_daemon_set()).cloned().collect::<Vec<_>>() {
            self.place_daemon(&id, &name);
        }
        self.schedule_pending();
    }

    /// The API says that all is well until the kubelet is back to say otherwise.
    pub fn power_cycle(&mut self, host: &str, millis: u64) {
        self.edit(host, |machine| (machine.powered, machine.power_cycles) = (false, machine.power_cycles + 1));
        self.lose_jobs(host);
        let host = host.to_owned();
        self.after(millis, move |sim| {
            sim.edit(&host, |machine| machine.power_cycles -= 1);
            if sim.machines.get(&host).is_some_and(|machine| machine.power_cycles > 0) {
                return;
            }
            sim.edit(&host, |machine| (machine.powered, machine.boots, machine.lock) = (true, machine.boots + 1, None));
            sim.edit(&host, |machine| machine.restarting = !machine.comes_up());
            sim.after(500, move |sim| {
                sim.kubelet_reports(&host);
                for object in sim.state.pods.on(&host).map(Pod::object).collect::<Vec<_>>() {
                    sim.edit_pod(&object, |pod| pod.container_id.push('+'));
                }
            });
        });
    }

    pub fn mirror(&mut self, node: &str, version: Version) {
        let soaks_at = self.machines.get(node).and_then(|machine| machine.soaks_at);
        for component in COMPONENTS {
            let image = format!("{component}:v{}", soaks_at.unwrap_or(version));
            let pod = self.new_pod("kube-system", format!("{component}-{node}"), image);
            self.state().pods.insert(Pod {
                labels: Labels::from_iter(soaks_at.map(|_| (SOAK_LABEL.to_owned(), version.to_string()))).into(),
                node: Some(node.to_owned()),
                mirror: true,
                phase: PodPhase::Running,
                ready: true,
                ..pod
            });
        }
    }

    fn new_pod(&mut self, namespace: &str, name: String, image: String) -> Pod {
        let created = self.stamp();
        Pod {
            namespace: namespace.to_owned(),
            name,
            uid: format!("uid-{}", created.as_second()),
            created,
            image,
            ..Pod::default()
        }
    }

    pub fn replica(&mut self, id: &WorkloadId) -> Option<Pod> {
        let (app, image) = (self.apps.get(id)?.clone(), self.state.workloads.get(id)?.image.clone());
        let name = format!("{}-{:08x}", app.name, self.serial().wrapping_mul(0x9e37_79b1) & 0xffff_ffff);
        Some(Pod {
            workload: Some(id.clone()),
            labels: app.labels().into(),
            claims: app.detach_millis.iter().map(|_| format!("data-{name}")).collect(),
            ..self.new_pod(&app.namespace, name, image)
        })
    }

    fn place_daemon(&mut self, id: &WorkloadId, node: &str) {
        let admits =
            |live: &Node| self.state.workloads.get(id).is_some_and(|set| set.placement.admits(node, &live.metadata));
        if self.state.nodes.get(node).is_some_and(admits)
            && self.state.pods.on(node).all(|pod| pod.workload.as_ref() != Some(id))
            && let Some(pod) = self.replica(id)
        {
            self.bind(pod, node.to_owned());
        }
    }

    pub fn replenish(&mut self, id: &WorkloadId) {
        if id.is_daemon_set() {
            let ready: Vec<String> =
                self.state.nodes.values().filter(|node| node.ready).map(|node| node.name.clone()).collect();
            return ready.iter().for_each(|node| self.place_daemon(id, node));
        }
        let wanted = self.state.workloads.get(id).map_or(0, |workload| workload.replicas);
        for _ in self.state.pods.of(id).filter(|pod| !pod.terminating).count()..wanted {
            if let Some(pod) = self.replica(id) {
                self.schedule(pod);
            }
        }
    }

    pub fn bind(&mut self, pod: Pod, node: String) {
        self.touch(&node);
        self.check_binding(&pod, &node);
        self.attach_volumes(&pod, &node);
        let start = pod.workload.as_ref().and_then(|id| self.apps.get(id)).map_or(0, |app| app.start_millis);
        let object = pod.object();
        let keeps_ending = pod.workload == Some(WorkloadId::kube_proxy()) && self.config.proxy["failure"] == UNKNOWN;
        self.state().pods.insert(Pod {
            node: Some(node),
            phase: PodPhase::Running,
            container_id: "first".to_owned(),
            seconds_to_ready: (start / 1000).try_into().ok(),
            ..pod
        });
        let started = move |pod: &mut Pod| if keeps_ending { pod.container_id.push('+') } else { pod.ready = true };
        self.after(start, move |sim| sim.edit_pod(&object, started));
    }

    pub fn set_proxy(&mut self, config: Value) {
        (self.config.proxy, self.config.proxy_changed) = (config, Some(self.stamp()));
    }

    pub fn edit_pod(&mut self, object: &str, change: impl FnOnce(&mut Pod)) {
        if let Some(mut pod) = self.state().pods.remove(object) {
            change(&mut pod);
            self.state().pods.insert(pod);
        }
    }

    pub fn terminate(&mut self, pod: &Pod) {
        self.edit_pod(&pod.object(), |pod| pod.terminating = true);
        self.check_budget(pod);
        pod.workload.iter().for_each(|id| self.replenish(id));
        let pod = pod.clone();
        self.after(self.tempo * TERMINATION_MILLIS, move |sim| {
            // Only a kubelet confirms that a pod has ended.
            if pod.node.as_ref().and_then(|node| sim.state.nodes.get(node)).is_none_or(|node| node.ready) {
                sim.remove_pod(&pod);
            }
        });
    }

    pub fn remove_pod(&mut self, pod: &Pod) {
        if let Some(removed) = self.state().pods.remove(&pod.object()) {
            self.detach_volumes(&removed);
            if !removed.terminating {
                self.check_budget(&removed);
            }
        }
        pod.node.iter().for_each(|node| self.touch(node));
        match (&pod.workload, &pod.node) {
            (Some(id), Some(node))
                if id.is_daemon_set() && self.state.nodes.get(node).is_some_and(|node| node.ready) =>
            {
                self.place_daemon(id, node)
            }
            (Some(id), _) if !id.is_daemon_set() => self.replenish(id),
            _ => {}
        }
    }

    /// Gives a workload a new image, and its pods with it.
    pub fn roll_out(&mut self, id: &WorkloadId, image: String) {
        let Some(workload) = self.state().workloads.get_mut(id) else { return };
        workload.image.clone_from(&image);
        for (n, object) in (1..).zip(self.state.pods.of(id).map(Pod::object).collect::<Vec<_>>()) {
            let image = image.clone();
            self.after(n * 100, move |sim| sim.edit_pod(&object, |pod| pod.image = image));
        }
    }
}
