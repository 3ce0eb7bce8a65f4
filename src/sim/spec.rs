//! The cluster that a simulation starts from.

use std::collections::BTreeMap;

use serde_json::json;

use super::app::App;
use super::edits::{self, Edits, kubeadm_flags};
use super::state::{Configured, Expiries, FAR_OFF, Machine, MachineBackup, SimState};
use crate::model::k8s::{
    Amount, Budget, CONTROL_PLANE_LABEL, ClusterConfig, Labels, Member, Node, NodeMetadata, Placement, Role, Selector,
    Taint, Toleration, Workload,
};
use crate::model::upgrade::Version;

#[derive(Clone, Debug)]
pub struct ClusterSpec {
    pub version: Version,
    pub control_planes: usize,
    pub workers: usize,
    pub apps: Vec<App>,
    /// How many times longer than in the demo its machines take over everything.
    pub tempo: u64,
}

impl ClusterSpec {
    pub fn demo() -> Self {
        let apps = vec![
            App::new("DaemonSet", "kube-system", "kube-proxy", 0),
            App::new("Deployment", "kube-system", "coredns", 2),
            App { budget: Some(1), start_millis: 1500, ..App::new("Deployment", "shop", "web", 4) },
            App { start_millis: 2500, ..App::new("Deployment", "shop", "search", 2) },
        ];
        Self { version: Version::new(1, 32, 3), control_planes: 3, workers: 3, apps, tempo: 1 }
    }

    pub(super) fn build(&self) -> SimState {
        let server = "https://api.example:6443".to_owned();
        let mut sim = SimState::new(ClusterConfig {
            id: "simulated".to_owned(),
            kubeadm: json!({ "kubernetesVersion": format!("v{}", self.version), "controlPlaneEndpoint": "api.example:6443" }),
            kubelet: edits::kubelet_config(None),
            ca_fingerprints: vec!["ca".to_owned()],
            join_server: server.clone(),
            own_server: server,
            server_version: self.version,
            ..ClusterConfig::default()
        });
        sim.tempo = self.tempo;
        sim.scheduler.dice = u64::from(self.workers > 9);
        let control_planes = (1..=self.control_planes).map(|n| (format!("cp{n}"), Role::ControlPlane));
        for (name, role) in control_planes.chain((1..=self.workers).map(|n| (format!("w{n}"), Role::Worker))) {
            self.add_node(&mut sim, &name, role);
        }
        for app in &self.apps {
            sim.deploy(app, self.version);
            sim.replenish(&app.id());
        }
        sim.settle();
        sim
    }

    fn add_node(&self, sim: &mut SimState, name: &str, role: Role) {
        let machine = sim.add_machine(name, role, self.version);
        let mut metadata = NodeMetadata {
            labels: Labels::from([("example.com/rack".to_owned(), name.to_owned())]),
            ..NodeMetadata::default()
        };
        if role == Role::ControlPlane {
            metadata.labels.insert(CONTROL_PLANE_LABEL.to_owned(), String::new());
            metadata.add_taint(Taint::new(CONTROL_PLANE_LABEL, "NoSchedule"));
            let (id, leader) = (sim.serial(), sim.members.0.is_empty());
            sim.members.0.push(Member {
                id,
                leader,
                name: name.to_owned(),
                peer_urls: vec![machine.peer_url()],
                version: Some(self.version.first_etcd()),
                ..Member::default()
            });
        }
        sim.metadata.insert(name.to_owned(), metadata.clone());
        sim.create_node(Node { name: name.to_owned(), metadata, ..Node::default() });
        let joined = Machine {
            member_of: Some(name.to_owned()),
            control_plane: (role == Role::ControlPlane).then_some(self.version),
            ..machine
        };
        sim.machines.insert(name.to_owned(), joined);
        sim.kubelet_reports(name);
    }
}

impl SimState {
    /// A workload and its PodDisruptionBudget, with no pod yet.
    pub fn deploy(&mut self, app: &App, version: Version) {
        let workload = Workload {
            id: app.id(),
            replicas: app.replicas,
            image: format!("{}:v{}", app.name, version),
            rolls: true,
            placement: Placement { tolerations: vec![Toleration::default()], ..Placement::default() },
        };
        self.state().workloads.insert(app.id(), workload);
        let budget = app.budget.map(|most| Budget {
            max_unavailable: Some(Amount::Count(most)),
            namespace: app.namespace.clone(),
            name: app.name.clone(),
            selector: Some(Selector::equal_to(&app.labels())),
            ..Budget::default()
        });
        self.state().budgets.extend(budget.map(|budget| (budget.object(), budget)));
        self.apps.insert(app.id(), app.clone());
    }

    /// A machine that has not joined.
    pub fn add_machine(&mut self, host: &str, role: Role, installed: Version) -> Machine {
        let n = self.serial();
        let ip = format!("10.{}.{}.{}", n >> 16, (n >> 8) & 255, n & 255);
        let machine = Machine {
            ip,
            role,
            powered: true,
            member_of: None,
            installed,
            kubeadm: installed,
            kubelet_flags: kubeadm_flags(installed),
            control_plane: None,
            soaks_at: None,
            jobs_of: String::new(),
            lock: None,
            backup: MachineBackup::default(),
            stopped: false,
            etcd_stopped: false,
            restarting: false,
            kubelet_stopped: false,
            swap_stage: None,
            manifests_before: None,
            control_plane_breaks_at: None,
            kubelet_breaks_at: None,
            staged: false,
            preserved: false,
            has_snapshot: false,
            resets: 0,
            reset_for: None,
            boots: 0,
            patched_in_boot: None,
            power_cycles: 0,
            host_key: 0,
            jobs: BTreeMap::new(),
            edits: Edits::default(),
            configured: Configured::default(),
            configured_before: None,
            restarts: 0,
            expiries: Expiries { control_plane: FAR_OFF, loaded: FAR_OFF, kubelet: FAR_OFF },
            has_ca_key: true,
            key_expiry: None,
            saved_settings: None,
            preserved_settings: None,
            network_breaks_at: None,
        };
        self.machines.insert(host.to_owned(), machine.clone());
        machine
    }
}
