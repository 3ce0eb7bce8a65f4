//! The whole order of work.

use super::execution_plan::{ExecutionPlan, NodeTask, Phase};
use super::target::{Target, left_behind};
use super::{concurrency, soak, view};
use crate::model::k8s::{Member, WorkloadId};
use crate::model::output::{CLUSTER, Id};
use crate::model::upgrade::{
    ClusterStep, DEAD_NODE_REMOVAL, Inventory, Moment, NodeStep, Progress, RunKind, Strategy, Version,
};
use crate::plan::Plan;

impl ExecutionPlan {
    pub fn new(plan: &Plan, targets: Vec<Target>, inventory: &Inventory, progress: &Progress) -> Self {
        let to = plan.version;
        let asks_for_reboot =
            |target: &Target| inventory.reboots.contains_key(&target.name) && target.may_need_reboot(plan);
        let targets: Vec<Target> =
            targets.into_iter().map(|own| if asks_for_reboot(&own) { own.for_reboot(plan) } else { own }).collect();
        let owns_cluster = targets.iter().any(|target| target.is_control_plane() && target.is_included());
        let moves_control_plane = targets.iter().any(|target| target.is_due() && target.changes_control_plane());
        let is_behind =
            inventory.config.version() != Some(to) || (moves_control_plane && inventory.starting_version() != to);
        let advances = owns_cluster && (is_behind || progress.cluster.begun.contains(&ClusterStep::Advance));
        let addons = owns_cluster
            && left_behind(&targets, inventory, to).next().is_none()
            && (advances || proxy_is_behind(inventory, to));
        let has_yet_to_advance = advances && !progress.cluster.done.contains(&ClusterStep::Advance);

        let (urgent, others): (Vec<NodeTask>, Vec<NodeTask>) =
            tasks(&targets, progress).into_iter().partition(|task| task.urgent);
        let (mut control_planes, workers): (Vec<NodeTask>, Vec<NodeTask>) =
            others.into_iter().partition(|task| task.target.is_control_plane());
        let lender = if has_yet_to_advance && plan.is_preinstalled() { lender(&mut control_planes) } else { None };
        let etcd = etcd_tasks(plan, &targets, inventory, progress);
        let kubeadm = advances && targets.iter().any(Target::takes_only_kubeadm);
        let mut to_stage = to_stage(plan, &targets, progress, has_yet_to_advance);
        if kubeadm && !progress.cluster.done.contains(&ClusterStep::Kubeadm) {
            to_stage.extend(targets.iter().filter(|target| target.takes_only_kubeadm() && !target.is_due()).cloned());
        }
        let has_work = targets.iter().any(Target::is_due) || advances || addons || progress.hop.is_some();
        let (is_rollback, soaks) = (plan.rollback.is_some(), advances && soak::is_due(plan, inventory, progress));
        let has_work = has_work || is_rollback;

        let mut phases = Phases::new(plan, progress);
        phases.tasks(urgent);
        phases.tasks(soak::roll_back_tasks(&targets, inventory, progress).filter(|task| is_rollback || task.urgent));
        let has_only_removed = progress.nodes.values().all(|upgrade| upgrade.plan.dead)
            && !progress.cluster.begun.contains(&ClusterStep::Snapshot);
        phases.once(ClusterStep::Rehearse, has_work && plan.rehearse && has_only_removed);
        phases.once(ClusterStep::Before, has_work && plan.has_hook(Moment::Before, None));
        phases.phases.extend((!to_stage.is_empty()).then_some(Phase::Stage(to_stage)));
        phases.once(ClusterStep::Snapshot, (advances || moves_control_plane) && !is_rollback);
        phases.tasks(soak::emulate_tasks(&targets, inventory, progress).filter(|_| soaks));
        phases.once(ClusterStep::Soak, soaks);
        phases.tasks(etcd);
        phases.tasks(lender);
        phases.once(ClusterStep::Advance, advances);
        phases.tasks(control_planes);
        phases.once(ClusterStep::Addons, addons);
        phases.once(ClusterStep::Kubeadm, kubeadm);
        phases.tasks(workers);
        if has_work {
            phases.close_pool(None);
            phases.phases.push(Phase::Cluster(ClusterStep::Verify));
            phases.once(ClusterStep::After, plan.has_hook(Moment::After, None));
            phases.phases.push(Phase::Cluster(ClusterStep::CleanUp));
        }
        let from = match (&plan.rollback, &progress.hop) {
            (Some(rollback), _) => rollback.undoes.to,
            (None, Some(hop)) => hop.from,
            (None, None) => starting_point(&targets, inventory, to),
        };
        let mut notes = view::notes(plan, &targets, &phases.phases, inventory, from);
        if plan.soak.is_some() && moves_control_plane && !soaks && !progress.cluster.begun.contains(&ClusterStep::Soak)
        {
            notes.push(format!("There is no soak: a control plane, or kubeadm-config, is at {to} already."));
        }
        Self {
            kind: if is_rollback { RunKind::Rollback } else { RunKind::Upgrade },
            from,
            to,
            concurrency: concurrency::by_pool(plan, &targets),
            notes,
            phases: phases.phases,
            targets,
            ..Self::default()
        }
    }
}

pub(super) struct Phases<'a> {
    plan: &'a Plan,
    progress: &'a Progress,
    pub phases: Vec<Phase>,
    /// The last node so far, while its pool has not had its closing gate.
    ungated: Option<Target>,
}

impl<'a> Phases<'a> {
    pub fn new(plan: &'a Plan, progress: &'a Progress) -> Self {
        Self { plan, progress, phases: Vec::new(), ungated: ungated(plan, progress) }
    }

    fn once(&mut self, step: ClusterStep, needed: bool) {
        self.phases.extend((needed && !self.progress.cluster.done.contains(&step)).then_some(Phase::Cluster(step)));
    }

    pub fn tasks(&mut self, tasks: impl IntoIterator<Item = NodeTask>) {
        for task in tasks {
            if !task.target.is_dead() {
                if !task.urgent {
                    self.close_pool(Some(&task.target));
                }
                self.ungated = Some(task.target.clone());
            }
            self.phases.push(Phase::Node(Box::new(task)));
        }
    }

    /// The plan's own gate runs before the next node anyway, so only a pool's, or the last, needs a phase.
    pub fn close_pool(&mut self, next: Option<&Target>) {
        let Some(last) = self.ungated.take_if(|last| next.is_none_or(|next| next.pool() != last.pool())) else {
            return;
        };
        if self.plan.hooks_at(Moment::Gate, last.pool()).iter().any(|hook| hook.pool.is_some() || next.is_none()) {
            self.phases.push(Phase::Cluster(ClusterStep::Gate));
        }
    }
}

pub fn ungated(plan: &Plan, progress: &Progress) -> Option<Target> {
    let (name, upgrade) = progress.nodes.get_key_value(progress.ungated.last()?)?;
    Some(Target::of(name, upgrade.plan.clone(), plan, progress))
}

/// Within each role: what is under way, then in-place control planes' static pods, the upgrades
/// that bring a new API server, and last the kubelets that must wait for all of those.
fn tasks(targets: &[Target], progress: &Progress) -> Vec<NodeTask> {
    let pool_under_way = progress.ungated.last().and_then(|node| progress.nodes.get(node)?.plan.pool.as_deref());
    let mut tasks = Vec::new();
    for target in targets.iter().filter(|target| target.is_due()) {
        let upgrade = progress.nodes.get(&target.name).filter(|upgrade| !upgrade.is_over());
        let unfinished = upgrade.filter(|upgrade| upgrade.is_unfinished());
        let mut add = |steps: Vec<NodeStep>, resumed: bool, urgent: bool| {
            tasks.extend((!steps.is_empty()).then(|| NodeTask { target: target.clone(), steps, resumed, urgent }))
        };
        let is_upgraded = upgrade.is_some_and(|upgrade| upgrade.has_done(NodeStep::Upgrade));
        for step in [NodeStep::Emulate, NodeStep::Etcd] {
            if upgrade.is_some_and(|upgrade| upgrade.steps.is_open(step)) && !target.is_dead() {
                add(vec![step], true, true);
            }
        }
        let only_reboots = target.plan.only_reboots();
        if target.is_control_plane() && target.strategy() == Strategy::InPlace && !is_upgraded && !only_reboots {
            let open = upgrade.is_some_and(|upgrade| upgrade.steps.is_open(NodeStep::Upgrade));
            add(if open { vec![NodeStep::Upgrade] } else { vec![NodeStep::Gate, NodeStep::Upgrade] }, open, open);
        }
        if target.plan.keeps_kubelet() && !only_reboots {
            continue;
        }
        let mut steps = match unfinished {
            Some(upgrade) if upgrade.plan.dead == target.is_dead() => upgrade.steps_left(),
            Some(upgrade) => upgrade.after_death(target.plan.clone()).steps_left(),
            None => target.plan.steps.clone(),
        };
        // A replacement that has not begun to join must wait, and can: nothing is out of service.
        let can_wait = target.strategy() == Strategy::NewMachine
            && !unfinished.is_some_and(|upgrade| {
                upgrade.has_begun(NodeStep::Install) || (upgrade.is_committed() && !target.is_dead())
            });
        if target.is_dead() && can_wait {
            add(steps.extract_if(.., |step| DEAD_NODE_REMOVAL.contains(step)).collect(), unfinished.is_some(), true);
        }
        add(steps, unfinished.is_some(), !can_wait && (unfinished.is_some() || target.is_dead()));
    }
    tasks.sort_by_key(|NodeTask { target, steps, resumed, .. }| {
        let rank = match target.strategy() {
            _ if !target.is_control_plane() => 3,
            Strategy::InPlace if steps.last() == Some(&NodeStep::Upgrade) => 0,
            Strategy::InPlace => 2,
            _ => 1,
        };
        let is_removal = target.is_dead() && steps.contains(&NodeStep::Delete);
        let is_of_later_pool = pool_under_way.is_none() || target.pool() != pool_under_way;
        (!is_removal, rank, !(*resumed || target.is_dead()), is_of_later_pool)
    });
    tasks
}

/// For the members that are too old to go on to the target's etcd. It is all of them or none.
fn etcd_tasks(plan: &Plan, targets: &[Target], inventory: &Inventory, progress: &Progress) -> Vec<NodeTask> {
    let patches = inventory.etcd_patches_before(plan.version).filter(|_| !plan.allows(Id::EtcdVersion, CLUSTER));
    let (Some(patches), Some(Ok(members))) = (patches, &inventory.etcd) else { return Vec::new() };
    let runs = |target: &Target, member: &Member| {
        let listens = inventory.machine(&target.name).and_then(|machine| machine.facts.control_plane.as_ref());
        listens
            .map_or(member.name == target.name, |listens| member.peer_hosts().any(|host| host == listens.etcd_host()))
    };
    let is_old = |member: &&Member| member.version.is_some_and(|version| version < patches.first);
    let due = || targets.iter().filter(|target| target.is_control_plane() && target.is_due());
    let nodes: Option<Vec<&Target>> =
        members.0.iter().filter(is_old).map(|member| due().find(|target| runs(target, member))).collect();
    let is_to_move = |target: &&Target| {
        nodes.iter().flatten().any(|own| own.name == target.name)
            && !target.is_dead()
            && !progress.is_unsettled(&target.name)
    };
    due().filter(is_to_move).map(|target| NodeTask::of(target, &[NodeStep::Gate, NodeStep::Etcd])).collect()
}

/// With preinstalled packages, the first replacement is made early, to lend the target's kubeadm.
fn lender(control_planes: &mut [NodeTask]) -> Option<NodeTask> {
    let task = control_planes.iter_mut().find(|task| task.target.strategy() == Strategy::NewMachine)?;
    let end = task.steps.iter().position(|step| *step == NodeStep::Provision)?;
    Some(NodeTask { steps: task.steps.drain(..=end).collect(), ..task.clone() })
}

/// A machine that is replaced needs nothing, unless it is the one that advances the cluster.
fn to_stage(plan: &Plan, targets: &[Target], progress: &Progress, advances: bool) -> Vec<Target> {
    let first = targets.iter().find(|target| target.is_due() && target.is_control_plane() && !target.is_dead());
    let mut machines = Vec::new();
    for target in targets.iter().filter(|target| target.is_due() && !target.plan.only_reboots()) {
        let advances = advances && !plan.is_preinstalled() && first.is_some_and(|first| first.name == target.name);
        let comes_later = plan.is_preinstalled() && plan.has_hook(Moment::Maintain, target.pool());
        if !progress.is_unfinished(&target.name) && !comes_later && (!target.plan.departs() || advances) {
            machines.push(target.clone());
        }
        let new = target.plan.new_machine.as_ref().filter(|new| !plan.selection.dead.contains(&new.name));
        let new = new.filter(|_| !progress.has_begun(&target.name, NodeStep::Install));
        machines.extend(new.map(|new| target.on_machine(new, progress)));
    }
    machines
}

/// The oldest API server or, where those have all moved, the oldest kubelet that is due.
fn starting_point(targets: &[Target], inventory: &Inventory, to: Version) -> Version {
    let due = targets.iter().filter(|target| target.is_due());
    let kubelets = due.filter_map(|target| inventory.state.nodes.get(&target.name)?.kubelet);
    Some(inventory.starting_version()).filter(|&from| from != to).or(kubelets.min()).unwrap_or(to)
}

fn proxy_is_behind(inventory: &Inventory, to: Version) -> bool {
    let proxy =
        inventory.state.workloads.get(&WorkloadId::kube_proxy()).filter(|_| !inventory.config.disables("proxy"));
    proxy.and_then(|proxy| Version::of_image(&proxy.image)).is_some_and(|version| version != to)
}
