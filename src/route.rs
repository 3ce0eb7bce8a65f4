//! What is left to do, and in which order: a pure function of the plan, the cluster and the journal.

use crate::model::address::Address;
use crate::model::cluster::ClusterState;
use crate::model::event::{Itinerary, NodeStop, Stop};
use crate::model::inventory::Inventory;
use crate::model::node::{Node, Role};
use crate::model::pod::WorkloadId;
use crate::model::progress::{Course, Progress};
use crate::model::step::{Step, Way};
use crate::model::version::Version;
use crate::model::words;
use crate::plan::{AddressKind, Plan, PlannedNode, Ssh};

/// From this release on, a joining control plane's kubelet talks to its own API server. Before
/// it, the kubelet would reach older ones through the balancer.
const LOCAL_KUBELETS: Version = Version::new(1, 33, 0);

/// How to log in to a machine.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Login {
    pub address: Address,
    pub ssh: Ssh,
}

/// A node, with everything that the plan says about it settled.
#[derive(Clone, Debug)]
pub struct Target {
    pub name: String,
    pub role: Role,
    pub way: Way,
    pub login: Login,
    /// False for a control plane that the plan omits. It may be asked about etcd, and no more.
    pub planned: bool,
    /// Whether it has a turn to take, or to finish.
    pub due: bool,
}

impl Target {
    pub fn is_control_plane(&self) -> bool {
        self.role == Role::ControlPlane
    }

    pub fn course(&self) -> Course {
        Course { role: self.role, way: self.way, host: self.login.address.clone() }
    }
}

#[derive(Clone, Debug)]
pub enum Leg {
    Stage(Vec<Target>),
    Cluster(Step),
    Node(Box<Visit>),
}

#[derive(Clone, Debug)]
pub struct Visit {
    pub target: Target,
    pub steps: Vec<Step>,
    /// Whether an earlier command left this visit in the middle.
    pub resumed: bool,
}

#[derive(Clone, Debug)]
pub struct Route {
    pub from: Version,
    pub to: Version,
    pub targets: Vec<Target>,
    pub legs: Vec<Leg>,
    pub notes: Vec<String>,
}

/// The plan's nodes, then any unsettled one that it has dropped, then the other control planes.
pub fn targets(plan: &Plan, state: &ClusterState, progress: &Progress) -> Vec<Target> {
    let sole = state.control_planes().count() == 1;
    let target = |entry: &PlannedNode, planned: bool| {
        let node = state.nodes.get(&entry.name);
        let course =
            progress.turns.get(&entry.name).filter(|_| progress.is_unsettled(&entry.name)).map(|turn| &turn.course);
        let in_place =
            entry.role == Role::ControlPlane && (plan.version < LOCAL_KUBELETS || (sole && entry.strategy.is_none()));
        let address = entry.host.clone().or_else(|| course.map(|course| course.host.clone()));
        Target {
            name: entry.name.clone(),
            role: course.map_or(entry.role, |course| course.role),
            way: course.map_or(if in_place { Way::InPlace } else { Way::Replace }, |course| course.way),
            login: Login {
                address: address.unwrap_or_else(|| default_address(&entry.name, node, &plan.ssh)),
                ssh: plan.ssh.clone(),
            },
            planned,
            due: course.is_some() || (planned && node.is_some_and(|node| !state.runs(node, plan.version))),
        }
    };
    let mut targets: Vec<Target> = plan.nodes.iter().map(|entry| target(entry, true)).collect();
    let dropped = progress.unsettled().map(|(name, turn)| (name, turn.course.role, true));
    for (name, role, planned) in
        dropped.chain(state.control_planes().map(|node| (&node.name, Role::ControlPlane, false)))
    {
        if targets.iter().all(|target| target.name != *name) {
            targets.push(target(&PlannedNode { name: name.clone(), role, host: None, strategy: None }, planned));
        }
    }
    targets
}

fn default_address(name: &str, node: Option<&Node>, ssh: &Ssh) -> Address {
    let ip = node.and_then(|node| match ssh.address? {
        AddressKind::Name => None,
        AddressKind::InternalIp => node.internal_ips.first(),
        AddressKind::ExternalIp => node.external_ips.first(),
    });
    ip.and_then(|ip| ip.parse().ok()).unwrap_or_else(|| Address::of_host(name))
}

impl Route {
    /// The whole order of work.
    pub fn new(plan: &Plan, targets: Vec<Target>, inventory: &Inventory, progress: &Progress) -> Self {
        let due = |role: Role, way: Option<Way>| {
            targets.iter().filter(move |t| t.due && t.role == role && way.is_none_or(|way| t.way == way))
        };
        let steps_of = |target: &Target| progress.turns.get(&target.name).map(|turn| &turn.steps.done);
        let turn = |target: &Target| match progress.turns.get(&target.name).filter(|turn| turn.is_half_done()) {
            Some(turn) => Visit { target: target.clone(), steps: turn.steps_left(), resumed: true },
            None => Visit { target: target.clone(), steps: target.way.steps(target.role).to_vec(), resumed: false },
        };
        let upgrades = due(Role::ControlPlane, Some(Way::InPlace))
            .filter(|target| !steps_of(target).is_some_and(|done| done.contains(&Step::Upgrade)))
            .map(|target| Visit {
                target: target.clone(),
                steps: vec![Step::Upgrade],
                resumed: progress.is_unsettled(&target.name),
            });
        let control_planes = upgrades
            .chain(due(Role::ControlPlane, Some(Way::Replace)).map(turn))
            .chain(due(Role::ControlPlane, Some(Way::InPlace)).map(turn));
        let (mut resumed, control_planes): (Vec<Visit>, Vec<Visit>) = control_planes.partition(|visit| visit.resumed);
        let (resumed_workers, workers): (Vec<Visit>, Vec<Visit>) =
            due(Role::Worker, None).map(turn).partition(|visit| visit.resumed);
        resumed.extend(resumed_workers);

        let to_stage: Vec<Target> =
            targets.iter().filter(|target| target.due && !progress.is_half_done(&target.name)).cloned().collect();
        let moves_control_plane = due(Role::ControlPlane, None).next().is_some();
        let owns_cluster = targets.iter().any(|target| target.planned && target.is_control_plane());
        let advances = owns_cluster && (moves_control_plane || inventory.config.version() != Some(plan.version));
        let addons = owns_cluster
            && !leaves_a_control_plane_behind(&targets, &inventory.state, plan.version)
            && (advances
                || progress.cluster.begun.contains(&Step::Advance)
                || proxy_is_behind(inventory, plan.version));
        let cluster =
            |step: Step, needed: bool| (needed && !progress.cluster.done.contains(&step)).then_some(Leg::Cluster(step));
        let visits = |visits: Vec<Visit>| visits.into_iter().map(|visit| Leg::Node(Box::new(visit)));

        let mut legs: Vec<Leg> = visits(resumed).collect();
        legs.extend((!to_stage.is_empty()).then_some(Leg::Stage(to_stage)));
        legs.extend(cluster(Step::Snapshot, advances));
        legs.extend(cluster(Step::Advance, advances));
        legs.extend(visits(control_planes));
        legs.extend(cluster(Step::Addons, addons));
        legs.extend(visits(workers));
        if !legs.is_empty() || progress.hop.is_some() {
            legs.extend([Leg::Cluster(Step::Verify), Leg::Cluster(Step::CleanUp)]);
        }
        let from =
            progress.hop.as_ref().map_or_else(|| starting_point(&targets, inventory, plan.version), |hop| hop.from);
        Self { from, to: plan.version, notes: notes(plan, &targets, inventory), targets, legs }
    }

    pub fn due(&self) -> impl Iterator<Item = &Target> {
        self.targets.iter().filter(|target| target.due)
    }

    /// The nodes to stage before anything changes, and those that can be staged meanwhile: workers,
    /// during the control planes' turn. One worker is among the first, to stand for the others.
    pub fn to_stage(&self) -> (Vec<&Target>, Vec<&Target>) {
        let all = self.legs.iter().flat_map(|leg| if let Leg::Stage(targets) = leg { &targets[..] } else { &[] });
        let (mut first, mut workers): (Vec<&Target>, Vec<&Target>) = all.partition(|target| target.is_control_plane());
        let later = workers.split_off(if first.is_empty() { workers.len() } else { workers.len().min(1) });
        first.extend(workers);
        (first, later)
    }

    pub fn resumed(&self) -> impl Iterator<Item = &Visit> {
        self.legs.iter().filter_map(|leg| match leg {
            Leg::Node(visit) if visit.resumed => Some(&**visit),
            _ => None,
        })
    }

    pub fn itinerary(&self) -> Itinerary {
        let stop = |leg: &Leg| match leg {
            Leg::Stage(targets) => Stop::Stage { nodes: targets.iter().map(|target| target.name.clone()).collect() },
            Leg::Cluster(step) => Stop::Cluster { step: *step },
            Leg::Node(visit) => Stop::Node(NodeStop {
                node: visit.target.name.clone(),
                role: visit.target.role,
                strategy: visit.target.way,
                host: visit.target.login.address.clone(),
                steps: visit.steps.clone(),
                resumed: visit.resumed,
            }),
        };
        Itinerary {
            from: self.from,
            to: self.to,
            legs: self.legs.iter().map(stop).collect(),
            notes: self.notes.clone(),
        }
    }
}

/// The oldest API server or, where those have all moved, the oldest kubelet that is due.
fn starting_point(targets: &[Target], inventory: &Inventory, to: Version) -> Version {
    let kubelets = targets
        .iter()
        .filter(|target| target.due)
        .filter_map(|target| inventory.state.nodes.get(&target.name)?.kubelet);
    Some(inventory.starting_version()).filter(|&from| from != to).or(kubelets.min()).unwrap_or(to)
}

fn leaves_a_control_plane_behind(targets: &[Target], state: &ClusterState, to: Version) -> bool {
    state
        .api_servers()
        .any(|(name, version)| version != to && targets.iter().any(|target| target.name == name && !target.due))
}

fn proxy_is_behind(inventory: &Inventory, to: Version) -> bool {
    let proxy =
        inventory.state.workloads.get(&WorkloadId::kube_proxy()).filter(|_| !inventory.config.disables("proxy"));
    proxy.and_then(|proxy| Version::of_image(&proxy.image)).is_some_and(|version| version != to)
}

fn notes(plan: &Plan, targets: &[Target], inventory: &Inventory) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some(target) =
        targets.iter().find(|target| target.due && target.is_control_plane() && target.way == Way::InPlace)
    {
        if inventory.state.control_planes().count() == 1 {
            notes.push(format!(
                "{} is the only control plane, so it goes in place, and the API is down while it restarts.",
                target.name
            ));
        } else if plan.version < LOCAL_KUBELETS {
            notes.push(
                "Control planes go in place: before 1.33, a joining one's kubelet would talk to older API servers."
                    .to_owned(),
            );
        }
    }
    let settled: Vec<&str> = targets
        .iter()
        .filter(|t| t.planned && !t.due && inventory.state.nodes.contains_key(&t.name))
        .map(|t| t.name.as_str())
        .collect();
    if !settled.is_empty() {
        notes.push(format!("Already at {}: {}.", plan.version, words::some(settled)));
    }
    if leaves_a_control_plane_behind(targets, &inventory.state, plan.version) {
        notes.push("CoreDNS and kube-proxy stay as they are until every control plane has moved.".to_owned());
    }
    notes
}
