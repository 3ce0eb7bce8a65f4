//! The plan's entries, as the nodes that they mean now.

use std::collections::BTreeSet;

use crate::model::host::Address;
use crate::model::k8s::{ClusterState, Node, Role};
use crate::model::upgrade::{
    Inventory, Moment, NewMachine, NodePlan, NodeProgress, NodeStep, Progress, REVISION_ANNOTATION, Strategy, Trait,
    Version,
};
use crate::plan::{AddressKind, Drain, NodeEntry, Plan, PlannedNode, Reboot, Ssh, StrategyKey};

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
    /// It has an upgrade to begin, or to finish.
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
    /// The node that is being upgraded: its own name, unless it is a replacement.
    pub original: String,
    pub plan: NodePlan,
    pub login: Login,
    pub standing: Standing,
    /// Whether it may come and go: a selector picked it, or the plan has dropped it.
    pub selected: bool,
    /// Whether its kubelet runs the stop's version already.
    pub has_arrived: bool,
}

impl Target {
    pub fn of(name: &str, node_plan: NodePlan, plan: &Plan, progress: &Progress) -> Self {
        let login = Login {
            address: node_plan.host.clone(),
            ssh: plan.settings_of(node_plan.pool.as_deref()).ssh.clone(),
            host_key: None,
        };
        Self {
            name: name.to_owned(),
            original: name.to_owned(),
            plan: node_plan,
            login,
            standing: Standing::Due,
            selected: false,
            has_arrived: false,
        }
        .with_host_key(progress)
    }

    pub fn with_host_key(mut self, progress: &Progress) -> Self {
        self.login.host_key = progress.lineage.host_keys.get(&self.name).cloned();
        self
    }

    /// The new machine, in this node's upgrade.
    pub fn on_machine(&self, new_machine: &NewMachine, progress: &Progress) -> Self {
        let login = Login { address: new_machine.host.clone(), ..self.login.clone() };
        Self {
            name: new_machine.name.clone(),
            login,
            plan: NodePlan { dead: false, ..self.plan.clone() },
            ..self.clone()
        }
        .with_host_key(progress)
    }

    /// The new machine of a node that gets one, as soon as it is known.
    pub fn replacement(&self, progress: &Progress) -> Option<Self> {
        let recorded = progress.nodes.get(&self.name).and_then(NodeProgress::new_machine);
        let new = recorded.or(self.plan.new_machine.as_ref());
        new.filter(|_| !self.is_replacement()).map(|new| self.on_machine(new, progress))
    }

    /// The machine that one of the node's steps acts on.
    pub fn subject_of(&self, step: NodeStep, progress: &Progress) -> Self {
        let replacement = step.is_for_replacement().then(|| self.replacement(progress)).flatten();
        replacement.unwrap_or_else(|| self.clone().with_host_key(progress))
    }

    pub fn is_replacement(&self) -> bool {
        self.name != self.original
    }

    pub fn role(&self) -> Role {
        self.plan.role
    }

    pub fn strategy(&self) -> Strategy {
        self.plan.strategy
    }

    pub fn pool(&self) -> Option<&str> {
        self.plan.pool.as_deref()
    }

    pub fn is_dead(&self) -> bool {
        self.plan.dead
    }

    pub fn is_control_plane(&self) -> bool {
        self.plan.role == Role::ControlPlane
    }

    /// A reboot alone calls for no snapshot.
    pub fn changes_control_plane(&self) -> bool {
        self.is_control_plane() && !self.plan.only_reboots()
    }

    pub fn is_due(&self) -> bool {
        self.standing == Standing::Due
    }

    /// Whether it is up to date, and is to be rebooted if its operating system asks.
    pub fn may_need_reboot(&self, plan: &Plan) -> bool {
        plan.settings_of(self.pool()).reboot == Reboot::IfNeeded
            && (self.standing, self.has_arrived) == (Standing::UpToDate, true)
            && plan.stops.last() == Some(&plan.version)
            && !plan.selection.holds_back(&self.name, self.pool())
    }

    /// A `maintain` hook that is written for a reset machine does not run.
    pub(super) fn for_reboot(self, plan: &Plan) -> Self {
        use NodeStep::*;
        let maintain = (self.strategy() == Strategy::InPlace).then_some(Maintain);
        let steps = [Gate, Remember, BeforeDrain, Drain, Detach].into_iter().chain(maintain);
        self.with_steps(plan, steps.chain([Reboot, Ready, Attach, AfterNode]))
    }

    /// Due for those steps, in place, less the ones whose hooks the plan lacks.
    pub(super) fn with_steps(self, plan: &Plan, steps: impl IntoIterator<Item = NodeStep>) -> Self {
        let is_wanted = |step: &NodeStep| step.traits().hook.is_none_or(|moment| plan.has_hook(moment, self.pool()));
        let steps = steps.into_iter().filter(is_wanted).collect();
        let node_plan = NodePlan { strategy: Strategy::InPlace, new_machine: None, dead: false, steps, ..self.plan };
        Self { standing: Standing::Due, plan: node_plan, ..self }
    }

    /// Whether it gets the stop's kubeadm, and no other package.
    pub fn takes_only_kubeadm(&self) -> bool {
        self.is_included() && self.plan.keeps_kubelet() && !self.has_arrived && self.strategy() == Strategy::InPlace
    }

    /// Whether it is to run the target version when the command ends, but for a kubelet that it keeps.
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
    let replacements = progress.unsettled().filter_map(|(_, upgrade)| Some(upgrade.new_machine()?.name.clone()));
    let mut taken: BTreeSet<String> =
        named.iter().flatten().map(|node| node.name.clone()).chain(replacements).collect();
    let mut named = named.into_iter();
    let mut targets = Vec::new();
    for member in &plan.members {
        match member {
            NodeEntry::Node(_) => targets.extend(named.next().flatten().map(|node| resolver.target(&node))),
            NodeEntry::Selected { role, pool, selector } => {
                let members =
                    state.nodes.values().filter(|node| node.role() == *role && selector.matches(&node.metadata.labels));
                let members = members.filter(|node| taken.insert(node.name.clone()));
                targets.extend(members.map(|node| Target {
                    selected: true,
                    ..resolver.target(&PlannedNode::new(&node.name, *role, Some(pool)))
                }));
            }
        }
    }
    let unsettled = progress.unsettled().map(|(name, upgrade)| (name, upgrade.plan.role));
    let dead = plan.selection.dead.iter().filter_map(|name| Some((name, state.nodes.get(name)?.role())));
    for (name, role) in unsettled.chain(dead).filter(|(name, _)| taken.insert((*name).clone())) {
        let target = resolver.target(&PlannedNode::new(name, role, None));
        targets.push(Target { selected: role == Role::Worker && !target.is_dead(), ..target });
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
        let replacement = target.replacement(progress).map(|new| new.login);
        machines.extend((!target.is_dead()).then_some(target.login).into_iter().chain(replacement));
    }
    machines
}

pub fn must_go_in_place(to: Version, oldest_api_server: Option<Version>) -> bool {
    !to.has(Trait::LocalKubelet) && oldest_api_server.is_none_or(|oldest| to.minors_above(oldest) > 0)
}

struct Resolver<'a> {
    plan: &'a Plan,
    state: &'a ClusterState,
    progress: &'a Progress,
    sole: bool,
    in_place: bool,
}

impl Resolver<'_> {
    /// Whichever node stands in an entry's place by now. None, if it died and had no replacement.
    fn descendant(&self, entry: &PlannedNode) -> Option<PlannedNode> {
        let departed = &self.progress.lineage.departed;
        let mut entry = entry.clone();
        for _ in 0..=departed.len() {
            if self.state.nodes.contains_key(&entry.name) || self.progress.is_unsettled(&entry.name) {
                break;
            }
            let new_machine = match (entry.replacement.clone(), departed.get(&entry.name)) {
                (Some(new_machine), _) if self.state.nodes.contains_key(&new_machine.name) => new_machine,
                (_, Some(new_machine)) => new_machine.clone()?,
                (_, None) => break,
            };
            entry = PlannedNode { name: new_machine.name, host: Some(new_machine.host), replacement: None, ..entry };
        }
        Some(entry)
    }

    fn target(&self, entry: &PlannedNode) -> Target {
        let (plan, name) = (self.plan, &entry.name);
        let node = self.state.nodes.get(name);
        let upgrade = self.progress.nodes.get(name).filter(|upgrade| upgrade.is_unsettled());
        let dead = plan.selection.dead.contains(name);
        let mut node_plan = match upgrade {
            Some(upgrade) if upgrade.plan.dead || !dead => upgrade.plan.clone(),
            Some(upgrade) => self.plan_of_dead(entry, &upgrade.plan),
            None => self.node_plan(entry, node, dead),
        };
        node_plan.host = entry.host.clone().unwrap_or(node_plan.host);
        if node_plan.strategy == Strategy::NewMachine && upgrade.is_some_and(|upgrade| upgrade.replacement.is_none()) {
            node_plan.new_machine = entry.replacement.clone().or(node_plan.new_machine);
        }
        let is_behind = |node: &Node| {
            let revision = node.metadata.annotations.get(REVISION_ANNOTATION);
            let revised = plan.revision.is_none() || plan.revision.as_ref() == revision;
            match node_plan.keeps_kubelet() {
                true => !self.state.components_run(name, plan.version),
                false => !self.state.runs(node, plan.version) || !revised || node_plan.new_machine.is_some(),
            }
        };
        let is_held_back = plan.selection.holds_back(name, entry.pool.as_deref());
        let standing = match node {
            _ if upgrade.is_some_and(|own| own.is_unfinished() || plan.rollback.is_none()) => Standing::Due,
            Some(_) if dead => Standing::Due,
            _ if plan.rollback.as_ref().is_some_and(|rollback| !rollback.nodes.contains(name)) => Standing::HeldBack,
            _ if upgrade.is_some() => Standing::Due,
            Some(node)
                if is_held_back && (is_behind(node) || (node_plan.keeps_kubelet() && entry.role == Role::Worker)) =>
            {
                Standing::HeldBack
            }
            Some(node) if is_behind(node) => Standing::Due,
            _ => Standing::UpToDate,
        };
        let has_arrived = node.is_some_and(|node| node.kubelet == Some(plan.version));
        Target { standing, has_arrived, ..Target::of(name, node_plan, plan, self.progress) }
    }

    fn node_plan(&self, entry: &PlannedNode, node: Option<&Node>, dead: bool) -> NodePlan {
        let (plan, pool, role) = (self.plan, entry.pool.as_deref(), entry.role);
        let settings = plan.settings_of(pool);
        let (strategy, control_plane) = (entry.strategy.or(settings.strategy), role == Role::ControlPlane);
        let provisions = plan.has_hook(Moment::Provision, pool);
        let kubelet = node.and_then(|node| node.kubelet);
        let keeps_kubelet = !dead && kubelet.is_some_and(|kubelet| plan.may_keep(kubelet));
        let strategy = match strategy {
            _ if plan.rollback.is_some() && !dead => Strategy::InPlace,
            _ if dead && plan.rollback.is_none() && (entry.replacement.is_some() || provisions) => Strategy::NewMachine,
            _ if dead => Strategy::Replace,
            _ if control_plane && (self.in_place || keeps_kubelet) => Strategy::InPlace,
            _ if entry.replacement.is_some() => Strategy::NewMachine,
            Some(StrategyKey::InPlace) => Strategy::InPlace,
            None if control_plane && self.sole => Strategy::InPlace,
            _ if provisions => Strategy::NewMachine,
            _ => Strategy::Replace,
        };
        let reboots = settings.reboot != Reboot::Never;
        let may_stay_in_service = plan.drain == Drain::MinorOnly
            && strategy == Strategy::InPlace
            && kubelet.is_some_and(|kubelet| plan.version.minors_above(kubelet) == 0)
            && !(reboots || plan.has_hook(Moment::Maintain, pool) || plan.overwrites(&entry.name));
        let mut steps = strategy.steps(dead);
        steps.retain(|step| match step {
            _ if keeps_kubelet => control_plane && *step == NodeStep::Upgrade,
            NodeStep::BeforeDrain | NodeStep::Drain | NodeStep::Detach | NodeStep::Attach if may_stay_in_service => {
                false
            }
            NodeStep::Leave => control_plane,
            // Every API server must move before any kubelet, so this step has a phase of its own. An older kubeadm has nothing to migrate.
            NodeStep::Upgrade => !control_plane && plan.rollback.is_none(),
            NodeStep::Reboot => reboots,
            NodeStep::AfterNode if dead => false,
            _ => step.traits().hook.is_none_or(|moment| plan.has_hook(moment, pool)),
        });
        let new_machine = entry.replacement.clone().filter(|_| strategy == Strategy::NewMachine && !keeps_kubelet);
        NodePlan {
            role,
            strategy,
            host: self.address(&entry.name, node, &settings.ssh),
            pool: entry.pool.clone(),
            dead,
            new_machine,
            steps,
        }
    }

    /// An unfinished node that has died keeps the replacement that it has, and the hook that it is owed.
    fn plan_of_dead(&self, entry: &PlannedNode, was: &NodePlan) -> NodePlan {
        let replacement = was.new_machine.clone().or_else(|| entry.replacement.clone());
        let entry = PlannedNode { role: was.role, pool: was.pool.clone(), replacement, ..entry.clone() };
        let mut node_plan = self.node_plan(&entry, None, true);
        node_plan.steps.extend(was.steps.contains(&NodeStep::AfterNode).then_some(NodeStep::AfterNode));
        NodePlan { host: was.host.clone(), ..node_plan }
    }

    fn address(&self, name: &str, node: Option<&Node>, ssh: &Ssh) -> Address {
        let ip = node.and_then(|node| match ssh.address? {
            AddressKind::Name => None,
            AddressKind::InternalIp => node.internal_ips.first(),
            AddressKind::ExternalIp => node.external_ips.first(),
        });
        let mut replacements = self.progress.lineage.departed.values().flatten();
        let provisioned = replacements.find(|new| new.name == name).map(|new| new.host.clone());
        provisioned.or_else(|| ip?.parse().ok()).unwrap_or_else(|| Address::of_host(name))
    }
}

/// The control planes whose API servers are older than `to`, and will stay so.
pub fn left_behind<'a>(
    targets: &'a [Target],
    inventory: &'a Inventory,
    to: Version,
) -> impl Iterator<Item = (&'a Target, Version)> {
    let older = inventory.state.api_servers().filter(move |(_, version)| *version < to);
    older.filter_map(|(name, version)| {
        Some((targets.iter().find(|target| target.name == name && !target.is_due())?, version))
    })
}
