//! The execution plan as it is shown, with what the operator may not expect of it.

use std::collections::BTreeMap;

use super::concurrency::Concurrency;
use super::execution_plan::{ExecutionPlan, NodeTask, Phase};
use super::target::{Standing, Target, left_behind, must_go_in_place};
use crate::model::output::{Move, NodeTaskView, PhaseView, PlanView, words};
use crate::model::upgrade::{ClusterStep, Inventory, NodeStep, Step, Strategy, Version, Wanted};
use crate::plan::{Plan, Soak};

impl ExecutionPlan {
    /// `moves` is what each node's drain evicts.
    pub fn view(&self, moves: &BTreeMap<String, Vec<Move>>) -> PlanView {
        let stop = |phase: &Phase| match phase {
            Phase::Stage(targets) => {
                PhaseView::Stage { nodes: targets.iter().map(|target| target.name.clone()).collect() }
            }
            Phase::Cluster(step) => PhaseView::Cluster { step: (*step).into() },
            Phase::Node(task) => PhaseView::Node(task_view(task, self.concurrency_at(&task.target), moves)),
        };
        let is_advance = |phase: &Phase| matches!(phase, Phase::Cluster(ClusterStep::Advance));
        PlanView {
            kind: self.kind,
            way_back_ends_at: self.phases.iter().position(is_advance).filter(|_| self.to.minors_above(self.from) > 0),
            from: self.from,
            to: self.to,
            phases: self.phases.iter().map(stop).collect(),
            notes: self.notes.clone(),
            versions: Vec::new(),
            outages: Vec::new(),
            path: None,
        }
    }
}

fn task_view(
    NodeTask { target, steps, resumed, .. }: &NodeTask,
    concurrency: Concurrency,
    moves: &BTreeMap<String, Vec<Move>>,
) -> NodeTaskView {
    let node_plan = target.plan.clone();
    NodeTaskView {
        node: target.name.clone(),
        role: node_plan.role,
        strategy: node_plan.strategy,
        host: node_plan.host,
        pool: node_plan.pool,
        replacement: node_plan.new_machine.map(|new_machine| new_machine.name),
        dead: node_plan.dead,
        steps: steps.iter().copied().map(Step::from).collect(),
        resumed: *resumed,
        at_once: concurrency.of(node_plan.strategy),
        moves: moves.get(&target.name).filter(|_| steps.contains(&NodeStep::Drain)).cloned().unwrap_or_default(),
    }
}

pub fn notes(plan: &Plan, targets: &[Target], phases: &[Phase], inventory: &Inventory, from: Version) -> Vec<String> {
    let mut notes = Vec::new();
    let has_step =
        |wanted: ClusterStep| phases.iter().any(|phase| matches!(phase, Phase::Cluster(step) if *step == wanted));
    if has_step(ClusterStep::Soak) && !plan.finalizes {
        notes.push(match plan.soak {
            Some(Soak::For(length)) => format!("The soak lasts {}.", words::span(length)),
            _ => "The run stops at `soak`, until `apply --finalize`.".to_owned(),
        });
    }
    match plan.version.minors_above(from) {
        _ if plan.version <= from => {}
        0 => notes.push("`kupgrade rollback` can undo a patch release at any time.".to_owned()),
        _ if has_step(ClusterStep::Advance) => {}
        _ => notes.push("The way back has ended: `kupgrade rollback` returns only workers' kubelets.".to_owned()),
    }
    if let (goal @ Wanted::Minor(_), Some(last)) = (plan.goal(), plan.stops.last()) {
        notes.push(format!(
            "{goal} means {last}: the newest patch that the nodes' package source offers at the start of the run."
        ));
    }
    let restarted = phases.iter().filter_map(Phase::task).map(|task| &task.target);
    let mut control_planes = restarted.filter(|target| target.is_control_plane());
    if let Some(target) = control_planes.find(|target| target.strategy() == Strategy::InPlace) {
        if inventory.state.control_planes().count() == 1 {
            notes.push(format!(
                "{} is the only control plane, so it goes in place, and the API is down while it restarts.",
                target.name
            ));
        } else if must_go_in_place(plan.version, Some(from)) && !target.plan.keeps_kubelet() {
            notes.push(
                "Control planes go in place: before 1.33, a joining one's kubelet would talk to older API servers."
                    .to_owned(),
            );
        }
    }
    if plan.rollback.is_some() {
        return notes;
    }
    notes.extend(plan.window.iter().flat_map(|window| window.note(inventory.now)));
    let mut reasons: BTreeMap<&String, Vec<&String>> = BTreeMap::new();
    inventory.reboots.iter().for_each(|(node, reason)| reasons.entry(reason).or_default().push(node));
    notes.extend(reasons.iter().map(|(reason, nodes)| format!("A reboot is due on {}: {reason}.", words::some(nodes))));
    for (standing, lead) in [(Standing::UpToDate, "Up to date"), (Standing::HeldBack, "Left for later")] {
        let is_listed =
            |target: &&Target| target.standing == standing && !(target.is_included() && target.plan.keeps_kubelet());
        let names = targets.iter().filter(is_listed).map(|target| &target.name);
        let names: Vec<&String> = names.filter(|name| inventory.state.nodes.contains_key(*name)).collect();
        notes.extend((!names.is_empty()).then(|| format!("{lead}: {}.", words::some(names))));
    }
    let empty = plan.pools.keys().filter(|pool| targets.iter().all(|target| target.pool() != Some(pool)));
    notes.extend(empty.map(|pool| format!("The pool {pool} has no node.")));
    if left_behind(targets, inventory, plan.version).next().is_some() {
        notes.push("CoreDNS and kube-proxy stay as they are until every control plane has moved.".to_owned());
    }
    let later: Vec<&Version> = plan.stops.iter().filter(|stop| **stop > plan.version && !plan.picks_stops).collect();
    notes.extend(
        (!later.is_empty()).then(|| format!("Then on to {}, each a whole run like this one.", words::some(later))),
    );
    notes
}
