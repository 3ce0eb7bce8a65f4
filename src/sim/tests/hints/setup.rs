//! A cluster of 3 + 3 with no workloads, its plan and its command line, for a test to change.

use std::rc::Rc;

use crate::checkpoint::Checkpoint;
use crate::engine::{self, Assessment};
use crate::model::k8s::{Budget, Node, Placement, Pod, PodPhase, PodRequirements, Role, Workload, WorkloadId};
use crate::model::output::{Finding, Id};
use crate::model::upgrade::{Inventory, Machine, Progress, Version, Volume};
use crate::plan::{Plan, Selection};
use crate::planner::{self, ExecutionPlan};
use crate::preflight::Case;
use crate::preflight::drain_simulation::DrainSimulation;
use crate::sim::simulator::Sim;
use crate::sim::spec::ClusterSpec;
use crate::sim::tests::Bench;

pub const HOSTNAME: &str = "kubernetes.io/hostname";

type Change = Box<dyn Fn(&mut Inventory)>;

pub struct Setup {
    pub(in crate::sim::tests) bench: Bench,
    pub flags: Selection,
    plan: String,
    /// Made to what has been observed, for what the simulator does not model.
    changes: Vec<Change>,
}

impl Setup {
    pub fn new() -> Self {
        Self::of(3, 3)
    }

    pub fn of(control_planes: usize, workers: usize) -> Self {
        let bench = Bench::of(&ClusterSpec { control_planes, workers, apps: Vec::new(), ..ClusterSpec::demo() }, "");
        for node in bench.sim.now().state().nodes.values_mut() {
            node.metadata.labels.insert(HOSTNAME.into(), node.name.clone());
            node.allocatable.insert("cpu".into(), "2".into());
        }
        let names = |prefix: &str, count| (1..=count).map(|n| format!("{prefix}{n}")).collect::<Vec<_>>().join(", ");
        let plan = format!(
            "version: 1.33.4\ncontrolPlane: [{}]\nworkers: [{}]\n",
            names("cp", control_planes),
            names("w", workers)
        );
        Self { bench, flags: Selection::default(), plan, changes: Vec::new() }
    }

    pub async fn blockers(&self) -> Vec<Finding> {
        let (mut plan, progress) = (Plan::of(&self.plan), Progress::default());
        plan.selection = self.flags.clone();
        let runner = self.bench.sim.runner(0);
        let view = runner.world(&self.bench.log).view();
        let plan = &engine::settle_stops(view, &plan, &Checkpoint::default(), "").await.unwrap();
        let assessment = Assessment::of_plan(view, plan, &progress).await.unwrap();
        let Assessment { mut inventory, mut findings, .. } = assessment;
        if !self.changes.is_empty() {
            self.changes.iter().for_each(|change| change(&mut inventory));
            let execution =
                ExecutionPlan::new(plan, planner::targets(plan, &inventory.state, &progress), &inventory, &progress);
            let drain_simulation = &DrainSimulation::of(plan, &execution, &inventory, &progress);
            findings =
                Case { plan, inventory: &inventory, execution: &execution, progress: &progress, drain_simulation }
                    .findings();
        }
        findings.retain(Finding::blocks);
        findings
    }

    /// Replaces the first `old` in the plan's text.
    pub fn edit(&mut self, old: &str, new: &str) {
        assert!(self.plan.contains(old), "{old} is not in {}", self.plan);
        self.plan = self.plan.replacen(old, new, 1);
    }

    pub fn add(&mut self, line: &str) {
        self.plan += &format!("{line}\n");
    }

    pub fn in_place(&mut self, node: &str) {
        self.edit(node, &format!("{{name: {node}, strategy: in-place}}"));
    }

    /// Starts from a new cluster.
    pub fn cluster_runs(&mut self, version: Version) {
        self.bench.sim = Sim::new(&ClusterSpec { version, apps: Vec::new(), ..ClusterSpec::demo() });
    }

    /// A machine in no cluster.
    pub fn new_machine(&mut self, host: &str) {
        self.bench.sim.now().add_machine(host, Role::Worker, Version::default());
    }

    pub fn change(&mut self, change: impl Fn(&mut Inventory) + 'static) {
        self.changes.push(Box::new(change));
    }

    pub fn node(&mut self, name: &str, change: impl FnOnce(&mut Node)) {
        change(self.bench.sim.now().node(name).unwrap());
    }

    pub fn add_worker(&mut self) {
        let allocatable = [("cpu".into(), "2".into())].into();
        self.bench.sim.now().create_node(Node { name: "w9".into(), ready: true, allocatable, ..Node::default() });
    }

    /// It has no effect if the dry run does not log in there.
    pub fn machine(&mut self, name: &'static str, change: impl Fn(&mut Machine) + 'static) {
        self.change(move |seen| seen.hosts.get_mut(name).into_iter().flatten().for_each(&change));
    }

    /// Makes a workload in `shop`, or makes it anew, with a pod on each of `nodes` that mounts the claim of its name.
    pub fn deploy(&mut self, kind: &str, name: &str, nodes: &[&str], requirements: PodRequirements) {
        let (id, mut sim) = (WorkloadId::new(kind, "shop", name), self.bench.sim.now());
        let requirements = Rc::new(requirements);
        for (n, node) in nodes.iter().enumerate() {
            sim.state().pods.insert(Pod {
                namespace: "shop".into(),
                name: format!("{name}-{n}"),
                node: Some(node.to_string()),
                labels: Rc::new([("app".into(), name.into())].into()),
                workload: Some(id.clone()),
                phase: PodPhase::Running,
                ready: true,
                claims: vec![name.into()],
                requirements: requirements.clone(),
                ..Pod::default()
            });
        }
        let (replicas, image) = (nodes.len(), format!("registry.example/{name}:v1"));
        let workload = Workload { id: id.clone(), replicas, image, rolls: true, placement: Placement::default() };
        sim.state().workloads.insert(id, workload);
    }

    /// Makes a PodDisruptionBudget in `shop`, or makes it anew.
    pub fn budget(&mut self, name: &str, selector: &str, budget: Budget) {
        let budget = Budget { namespace: "shop".into(), name: name.into(), selector: selector.parse().ok(), ..budget };
        self.bench.sim.now().state().budgets.insert(budget.object(), budget);
    }

    /// Binds the claim `shop/db` to a volume that the nodes which match can mount.
    pub fn volume(&mut self, selector: &'static str, local: bool) {
        let volume = Volume { name: "pv".into(), affinity: vec![selector.parse().unwrap()], local };
        self.change(move |seen| drop(seen.volumes.insert("shop/db".into(), volume.clone())));
    }
}

pub struct Fault {
    pub id: Id,
    pub plant: fn(&mut Setup),
    /// What the hint says, less what only explains.
    pub hint: &'static str,
    /// One for each way out that it offers.
    pub fixes: &'static [fn(&mut Setup)],
}
