//! The order of work of `configure` and `renew`, which change no version.

use super::concurrency;
use super::execution_plan::{ExecutionPlan, NodeTask, Phase};
use super::order::Phases;
use super::target::{Standing, Target};
use crate::model::k8s::ClusterState;
use crate::model::output::words;
use crate::model::upgrade::{ClusterStep, NodePlan, NodeStep, Progress, Strategy};
use crate::plan::Plan;

/// The plan's nodes, with none due but those that a command has left unfinished. A dead one is merely left out.
pub fn targets(plan: &Plan, state: &ClusterState, progress: &Progress) -> Vec<Target> {
    let at_rest = |target: Target| {
        let is_held_back = plan.selection.holds_back(&target.name, target.pool());
        let standing = match target.standing {
            Standing::Omitted => Standing::Omitted,
            _ if target.is_dead() => Standing::HeldBack,
            _ if progress.is_unsettled(&target.name) => return target,
            _ if is_held_back => Standing::HeldBack,
            _ => Standing::UpToDate,
        };
        let node_plan = NodePlan { strategy: Strategy::InPlace, new_machine: None, steps: Vec::new(), ..target.plan };
        Target { standing, plan: node_plan, has_arrived: true, ..target }
    };
    super::targets(plan, state, progress).into_iter().map(at_rest).collect()
}

/// What a node is found to need.
#[derive(Default)]
pub struct Work {
    pub steps: Vec<NodeStep>,
    /// Whether it is out of order already. Then it goes first.
    pub is_ailing: bool,
    /// Whether it keeps the cluster unhealthy, so that a gate would wait in vain.
    pub has_no_gate: bool,
}

impl ExecutionPlan {
    /// The cluster's step that comes `first`, each node's steps, and then the `last`.
    pub fn of_maintenance(
        plan: &Plan,
        targets: Vec<Target>,
        progress: &Progress,
        [first, last]: [Option<ClusterStep>; 2],
        work_of: impl Fn(&Target) -> Work,
    ) -> Self {
        let mut tasks = Vec::new();
        let mut with_task = |target: Target| {
            let own = progress.nodes.get(&target.name).filter(|_| target.is_included());
            if let Some(unfinished) = own.filter(|own| own.is_unfinished()) {
                let task = NodeTask::of(&target, &unfinished.steps_left());
                tasks.push((NodeTask { resumed: true, urgent: true, ..task }, true));
                return target;
            }
            let Work { mut steps, is_ailing, has_no_gate } =
                if target.is_included() { work_of(&target) } else { Work::default() };
            let open = own.and_then(|own| own.open_in_service());
            if let Some(step) = open.filter(|step| !steps.contains(step)) {
                steps = vec![step];
            }
            if steps.is_empty() {
                return target;
            }
            let gate = (open.is_none() && !has_no_gate).then_some(NodeStep::Gate);
            let target = target.with_steps(plan, gate.into_iter().chain(steps));
            let task = NodeTask {
                resumed: open.is_some(),
                urgent: open.is_some(),
                ..NodeTask::of(&target, &target.plan.steps)
            };
            tasks.push((task, is_ailing));
            target
        };
        let targets: Vec<Target> = targets.into_iter().map(&mut with_task).collect();
        tasks.sort_by_key(|(task, is_ailing)| {
            (!task.target.is_control_plane(), !(*is_ailing && task.target.is_control_plane()))
        });
        let (urgent, others): (Vec<_>, Vec<_>) = tasks.into_iter().map(|(task, _)| task).partition(|task| task.urgent);

        let mut phases = Phases::new(plan, progress);
        phases.tasks(urgent);
        phases.phases.extend(first.map(Phase::Cluster));
        phases.tasks(others);
        phases.phases.extend(last.map(Phase::Cluster));
        if !phases.phases.is_empty() || progress.hop.is_some() {
            phases.close_pool(None);
            phases.phases.extend([ClusterStep::Verify, ClusterStep::CleanUp].map(Phase::Cluster));
        }
        let (notes, concurrency) = (left_out(&targets), concurrency::by_pool(plan, &targets));
        let (kind, from, to, phases) = (plan.kind(), plan.version, plan.version, phases.phases);
        Self { kind, from, to, targets, phases, notes, concurrency, ..Self::default() }
    }
}

fn left_out(targets: &[Target]) -> Vec<String> {
    let mut names =
        targets.iter().filter(|target| target.standing == Standing::HeldBack).map(|target| &target.name).peekable();
    Vec::from_iter(names.peek().is_some().then(|| format!("Left out: {}.", words::some(names))))
}
