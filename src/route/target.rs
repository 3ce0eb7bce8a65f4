//! The plan's entries, as the nodes that they mean now.

use std::collections::BTreeSet;

use crate::model::address::Address;
use crate::model::cluster::ClusterState;
use crate::model::hook::Moment;
use crate::model::memory::REVISION_ANNOTATION;
use crate::model::node::{Node, Role};
use crate::model::progress::Progress;
use crate::model::step::{Step, Way};
use crate::model::turn::{Course, Spare};
use crate::model::version::Version;
use crate::plan::{AddressKind, Member, Plan, PlannedNode, Ssh, Strategy};

/// From this release on, a joining control plane's kubelet talks to its own API server. Before
/// it, the kubelet would reach older ones through the balancer.
const LOCAL_KUBELETS: Version = Version::new(1, 33, 0);

/// How to log in to a machine.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Login {
    pub address: Address,
    pub ssh: Ssh,
    /// A host key that the run has learnt, and that known_hosts may lack.
    pub host_key: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// It has a turn to take, or to finish.
    Due,
    UpToDate,
    /// `--limit` or `--skip` leaves it for another day.
    HeldBack,
    /// A control plane that the plan omits. It may be asked about etcd, and no more.
    Omitted,
}

/// A node, with everything that the plan says about it settled.
#[derive(Clone, Debug)]
pub struct Target {
    pub name: String,
    /// The node whose turn it is: its own name, unless it is a successor.
    pub turn: String,
    pub course: Course,
    pub login: Login,
    pub standing: Standing,
    /// Whether it may come and go: a selector picked it, or the plan has dropped it.
    pub selected: bool,
}

impl Target {
    pub fn of(name: &str, course: Course, plan: &Plan, progress: &Progress) -> Self {
        let login = Login {
            address: course.host.clone(),
            ssh: plan.settings_of(course.pool.as_deref()).ssh.clone(),
            host_key: None,
        };
        Self { name: name.to_owned(), turn: name.to_owned(), course, login, standing: Standing::Due, selected: false }
            .with_host_key(progress)
    }

    pub fn with_host_key(mut self, progress: &Progress) -> Self {
        self.login.host_key = progress.lineage.host_keys.get(&self.name).cloned();
        self
    }

    /// The new machine, in this node's turn.
    pub fn successor(&self, spare: &Spare, progress: &Progress) -> Self {
        let login = Login { address: spare.host.clone(), ..self.login.clone() };
        Self { name: spare.name.clone(), login, course: Course { dead: false, ..self.course.clone() }, ..self.clone() }
            .with_host_key(progress)
    }

    pub fn is_successor(&self) -> bool {
        self.name != self.turn
    }

    pub fn role(&self) -> Role {
        self.course.role
    }

    pub fn way(&self) -> Way {
        self.course.way
    }

    pub fn pool(&self) -> Option<&str> {
        self.course.pool.as_deref()
    }

    pub fn is_control_plane(&self) -> bool {
        self.course.role == Role::ControlPlane
    }

    pub fn is_due(&self) -> bool {
        self.standing == Standing::Due
    }

    /// Whether it is to run the target version when the command ends.
    pub fn is_included(&self) -> bool {
        matches!(self.standing, Standing::Due | Standing::UpToDate)
    }
}

/// The plan's nodes; then any that is unsettled or dead and not in the plan; then the other control planes.
pub fn targets(plan: &Plan, state: &ClusterState, progress: &Progress) -> Vec<Target> {
    let oldest =
        progress.hop.as_ref().map(|hop| hop.from).or_else(|| state.api_servers().map(|(_, version)| version).min());
    let resolver = Resolver {
        plan,
        state,
        progress,
        sole: state.control_planes().count() == 1,
        in_place: must_go_in_place(plan.version, oldest),
    };
    let named: Vec<Option<PlannedNode>> = plan.named().map(|node| resolver.descendant(node)).collect();
    let successors = progress.unsettled().filter_map(|(_, turn)| Some(turn.successor.as_ref()?.spare.name.clone()));
    let mut taken: BTreeSet<String> = named.iter().flatten().map(|node| node.name.clone()).chain(successors).collect();
    let mut named = named.into_iter();
    let mut targets = Vec::new();
    for member in &plan.members {
        match member {
            Member::Node(_) => targets.extend(named.next().flatten().map(|node| resolver.target(&node))),
            Member::Selected { role, pool, selector } => {
                let members =
                    state.nodes.values().filter(|node| node.role() == *role && selector.matches(&node.identity.labels));
                let members = members.filter(|node| taken.insert(node.name.clone()));
                targets.extend(members.map(|node| Target {
                    selected: true,
                    ..resolver.target(&PlannedNode::new(&node.name, *role, Some(pool)))
                }));
            }
        }
    }
    let unsettled = progress.unsettled().map(|(name, turn)| (name, turn.course.role));
    let dead = plan.selection.dead.iter().filter_map(|name| Some((name, state.nodes.get(name)?.role())));
    for (name, role) in unsettled.chain(dead).filter(|(name, _)| taken.insert((*name).clone())) {
        let target = resolver.target(&PlannedNode::new(name, role, None));
        targets.push(Target { selected: role == Role::Worker && !target.course.dead, ..target });
    }
    for node in state.control_planes().filter(|node| !taken.contains(&node.name)) {
        targets.push(Target {
            standing: Standing::Omitted,
            ..resolver.target(&PlannedNode::new(&node.name, Role::ControlPlane, None))
        });
    }
    targets
}

/// Every machine that is, was or may by now be a control plane: the ways into a cluster whose API is not yet known.
pub fn control_plane_logins(plan: &Plan, progress: &Progress) -> Vec<Login> {
    let mut machines = Vec::new();
    for target in
        targets(plan, &ClusterState::default(), progress).into_iter().filter(|target| target.is_control_plane())
    {
        let made =
            progress.turns.get(&target.name).and_then(|turn| turn.successor.as_ref()).map(|successor| &successor.spare);
        let successor = made.or(target.course.spare.as_ref()).map(|spare| target.successor(spare, progress).login);
        machines.extend((!target.course.dead).then_some(target.login).into_iter().chain(successor));
    }
    machines
}

pub fn must_go_in_place(to: Version, oldest_api_server: Option<Version>) -> bool {
    to < LOCAL_KUBELETS && oldest_api_server.is_none_or(|oldest| to.minors_above(oldest) > 0)
}

struct Resolver<'a> {
    plan: &'a Plan,
    state: &'a ClusterState,
    progress: &'a Progress,
    sole: bool,
    in_place: bool,
}

impl Resolver<'_> {
    /// Whichever node stands in an entry's place by now. None, if it died and had no successor.
    fn descendant(&self, entry: &PlannedNode) -> Option<PlannedNode> {
        let departed = &self.progress.lineage.departed;
        let mut entry = entry.clone();
        for _ in 0..=departed.len() {
            if self.state.nodes.contains_key(&entry.name) || self.progress.is_unsettled(&entry.name) {
                break;
            }
            let heir = match (entry.replacement.clone(), departed.get(&entry.name)) {
                (Some(spare), _) if self.state.nodes.contains_key(&spare.name) => spare,
                (_, Some(heir)) => heir.clone()?,
                (_, None) => break,
            };
            entry = PlannedNode { name: heir.name, host: Some(heir.host), replacement: None, ..entry };
        }
        Some(entry)
    }

    fn target(&self, entry: &PlannedNode) -> Target {
        let (plan, name) = (self.plan, &entry.name);
        let node = self.state.nodes.get(name);
        let turn = self.progress.turns.get(name).filter(|turn| turn.is_unsettled());
        let dead = plan.selection.dead.contains(name);
        let mut course = match turn {
            Some(turn) if turn.course.dead || !dead => turn.course.clone(),
            Some(turn) => self.course_of_dead(entry, &turn.course),
            None => self.course(entry, node, dead),
        };
        course.host = entry.host.clone().unwrap_or(course.host);
        if course.way == Way::Successor && turn.is_some_and(|turn| turn.successor.is_none()) {
            course.spare = entry.replacement.clone().or(course.spare);
        }
        let is_behind = |node: &Node| {
            let revised = plan
                .revision
                .as_ref()
                .is_none_or(|revision| node.identity.annotations.get(REVISION_ANNOTATION) == Some(revision));
            !self.state.runs(node, plan.version) || !revised || course.spare.is_some()
        };
        let standing = match node {
            _ if turn.is_some() => Standing::Due,
            Some(_) if dead => Standing::Due,
            Some(node) if is_behind(node) && plan.selection.holds_back(name, entry.pool.as_deref()) => {
                Standing::HeldBack
            }
            Some(node) if is_behind(node) => Standing::Due,
            _ => Standing::UpToDate,
        };
        Target { standing, ..Target::of(name, course, plan, self.progress) }
    }

    fn course(&self, entry: &PlannedNode, node: Option<&Node>, dead: bool) -> Course {
        let (plan, pool, role) = (self.plan, entry.pool.as_deref(), entry.role);
        let settings = plan.settings_of(pool);
        let (strategy, control_plane) = (entry.strategy.or(settings.strategy), role == Role::ControlPlane);
        let provisions = plan.has_hook(Moment::Provision, pool);
        let way = match strategy {
            _ if dead && (entry.replacement.is_some() || provisions) => Way::Successor,
            _ if dead => Way::Replace,
            _ if control_plane && self.in_place => Way::InPlace,
            _ if entry.replacement.is_some() => Way::Successor,
            Some(Strategy::InPlace) => Way::InPlace,
            None if control_plane && self.sole => Way::InPlace,
            _ if provisions => Way::Successor,
            _ => Way::Replace,
        };
        let mut steps = way.steps(dead);
        steps.retain(|step| match step {
            Step::Leave => control_plane,
            // Every API server must move before any kubelet, so this step has a leg of its own.
            Step::Upgrade => !control_plane,
            Step::Reboot => settings.reboot,
            Step::AfterNode if dead => false,
            _ => step.hook().is_none_or(|moment| plan.has_hook(moment, pool)),
        });
        let spare = entry.replacement.clone().filter(|_| way == Way::Successor);
        Course {
            role,
            way,
            host: self.address(&entry.name, node, &settings.ssh),
            pool: entry.pool.clone(),
            dead,
            spare,
            steps,
        }
    }

    /// A half-done node that has died keeps the successor that it has, and the hook that it is owed.
    fn course_of_dead(&self, entry: &PlannedNode, was: &Course) -> Course {
        let replacement = was.spare.clone().or_else(|| entry.replacement.clone());
        let mut course = self.course(
            &PlannedNode { role: was.role, pool: was.pool.clone(), replacement, ..entry.clone() },
            None,
            true,
        );
        course.steps.extend(was.steps.contains(&Step::AfterNode).then_some(Step::AfterNode));
        Course { host: was.host.clone(), ..course }
    }

    fn address(&self, name: &str, node: Option<&Node>, ssh: &Ssh) -> Address {
        let ip = node.and_then(|node| match ssh.address? {
            AddressKind::Name => None,
            AddressKind::InternalIp => node.internal_ips.first(),
            AddressKind::ExternalIp => node.external_ips.first(),
        });
        let provisioned = self
            .progress
            .lineage
            .departed
            .values()
            .flatten()
            .find(|heir| heir.name == name)
            .map(|heir| heir.host.clone());
        provisioned.or_else(|| ip?.parse().ok()).unwrap_or_else(|| Address::of_host(name))
    }
}
