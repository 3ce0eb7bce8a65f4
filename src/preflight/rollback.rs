//! How much of a run can be undone with no write lost.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::k8s::Role;
use crate::model::output::{CLUSTER, Finding, Id, words};
use crate::model::upgrade::{ClusterStep, Hop, Inventory, NodeProgress, PastRun, Progress, RunKind, Strategy, Version};
use crate::plan::{Plan, Rollback};
use crate::planner::{self, Standing, Target};

pub const RESTORE: &str =
    "`kupgrade restore PLAN` takes the whole cluster back, and loses every write since the snapshot.";
pub const STAYS: &str = "the control planes, CoreDNS and kube-proxy stay as they are";

pub struct Reach {
    pub undoes: Hop,
    /// Whether the control plane goes back.
    pub is_whole: bool,
    /// The nodes that return to each version, in the order in which they go.
    groups: Vec<(Version, BTreeSet<String>)>,
    pub findings: Vec<Finding>,
}

pub fn refusal(message: impl Into<String>, hint: impl Into<String>) -> Finding {
    Finding::new(Id::CannotRollBack, CLUSTER, message, hint)
}

impl Reach {
    pub fn of(plan: &Plan, run: &PastRun, inventory: &Inventory, progress: &Progress) -> Self {
        let (hop, state, selection) = (&run.hop, &inventory.state, &plan.selection);
        let newest = state.api_servers().map(|(_, version)| version).chain(inventory.config.version()).max();
        let has_advanced = newest >= Some(hop.to) || progress.cluster.begun.contains(&ClusterStep::Advance);
        let is_final = has_advanced && !hop.is_within_a_minor();
        let is_whole = run.moves_control_plane && !is_final && selection.limit.is_empty() && hop.from != hop.to;
        let mut reach = Self { undoes: hop.clone(), is_whole, groups: Vec::new(), findings: Vec::new() };
        if let Some(newest) = newest.filter(|newest| *newest > hop.to) {
            let message =
                format!("the latest run that is known went to {}, and the cluster has gone on to {newest}", hop.to);
            reach.findings.push(refusal(
                message,
                "Only the latest run can be rolled back. Name its checkpoint with --checkpoint.",
            ));
            return reach;
        }
        let (mut groups, mut has_returned) = (BTreeMap::<Version, BTreeSet<String>>::new(), false);
        let targets = planner::targets(&plan.at(hop.to), state, progress);
        // What is beside a snapshot lists every node, and a checkpoint only those that the run has touched.
        let recorded = progress.past_runs().into_iter().find(|own| own.hop.run == hop.run);
        for target in targets.iter().filter(|target| target.standing != Standing::Omitted && !target.is_dead()) {
            let name = &target.name;
            let before = run.nodes.get(name).and_then(|node| node.kubelet).filter(|before| *before < hop.to);
            // An unfinished rollback has yet to clean up after the nodes that it has done.
            let is_in_hand = progress.is_unfinished(name)
                || (progress.kind() == Some(RunKind::Rollback) && progress.nodes.contains_key(name));
            let has_moved = is_in_hand || state.nodes.get(name).is_some_and(|node| node.kubelet == Some(hop.to));
            let goes_to = match before {
                _ if target.is_control_plane() => {
                    reach.findings.extend(refuse_control_plane(plan, target, hop, is_final));
                    Some(hop.from).filter(|_| is_whole && hop.is_within_a_minor())
                }
                _ if selection.holds_back(name, target.pool()) => None,
                Some(before) if has_moved && hop.to.minors_above(before) > hop.to.kubelet_lag() => {
                    let message = format!(
                        "{name} stays at {}: its previous kubelet, {before}, is too old for that API server",
                        hop.to
                    );
                    reach.findings.push(
                        Finding::new(Id::CannotRollBack, name, message, RESTORE)
                            .uncertain_if(selection.limit.is_empty()),
                    );
                    None
                }
                _ => before.or(Some(hop.from).filter(|_| is_whole)).filter(|_| has_moved),
            };
            let was_moved =
                recorded.as_ref().is_none_or(|own| own.nodes.get(name).is_some_and(|own| own.kubelet.is_some()));
            has_returned |=
                progress.hop.is_none() && before.is_some() && was_moved && !has_moved && !target.is_control_plane();
            goes_to.map(|version| groups.entry(version).or_default().insert(name.clone()));
        }
        let is_soaking = state.control_planes().any(|node| state.is_soaking(&node.name));
        let open = progress.hop.as_ref().filter(|open| open.kind == RunKind::Rollback || is_whole);
        let has_work = |nodes: &BTreeSet<String>| {
            nodes.iter().filter_map(|name| state.nodes.get(name)).any(|node| !state.runs(node, hop.from))
        };
        if is_whole && !(has_advanced || groups.get(&hop.from).is_some_and(has_work) || open.is_some()) {
            groups.remove(&hop.from);
        }
        // An unfinished rollback goes on. Otherwise the control plane leads.
        let first = match open {
            Some(open) if open.kind == RunKind::Rollback => Some(open.to),
            _ => Some(hop.from).filter(|_| open.is_some() || (is_soaking && selection.limit.is_empty())),
        };
        first.map(|version| groups.entry(version).or_default());
        reach.groups = groups.into_iter().rev().collect();
        reach.groups.sort_by_key(|(version, _)| Some(*version) != first);
        if reach.groups.is_empty() && is_final && !has_returned && !reach.findings.iter().any(Finding::blocks) {
            let message = format!(
                "{} is final on the control planes, and the run has left no worker that can go back",
                hop.to.series()
            );
            reach.findings.push(refusal(message, RESTORE));
        }
        reach
    }

    /// One for each version that nodes return to.
    pub fn plans(&self, plan: &Plan) -> Vec<Plan> {
        let one = |(version, nodes): &(Version, BTreeSet<String>)| {
            plan.rolling_back(Rollback { undoes: self.undoes.clone(), nodes: nodes.clone() }, *version)
        };
        self.groups.iter().map(one).collect()
    }

    /// Whether a node that the run has left unfinished goes straight back. A control plane that has been reset
    /// cannot: it would join at the version in kubeadm-config.
    pub fn turns_back(&self, name: &str, upgrade: &NodeProgress) -> bool {
        let can_turn = match upgrade.plan.strategy {
            Strategy::InPlace => true,
            Strategy::Replace => upgrade.plan.role == Role::Worker && !upgrade.plan.dead,
            Strategy::NewMachine => false,
        };
        can_turn
            && upgrade.is_unfinished()
            && upgrade.is_committed()
            && self.groups.first().is_some_and(|(_, nodes)| nodes.contains(name))
    }

    /// How much is undone, in a sentence.
    pub fn extent(&self) -> String {
        let Hop { run, from, to, .. } = &self.undoes;
        let group = |(version, nodes): &(Version, BTreeSet<String>)| {
            (!nodes.is_empty()).then(|| format!("{} to {version}", words::some(nodes)))
        };
        let nodes = self.groups.iter().filter_map(group).collect::<Vec<_>>().join(", and ");
        match (self.is_whole, nodes.is_empty()) {
            (true, true) => {
                format!("the whole of run {run} is undone: the control planes return to {from}, and no write is lost")
            }
            (true, false) => format!(
                "the whole of run {run} is undone, and no write is lost: {nodes}, with the addons and kubeadm-config"
            ),
            (false, true) => format!("of run {run}, only the soak is undone; {STAYS}"),
            (false, false) => format!("of run {run} to {to}, only workers' kubelets go back: {nodes}; {STAYS}"),
        }
    }
}

fn refuse_control_plane(plan: &Plan, target: &Target, hop: &Hop, is_final: bool) -> Option<Finding> {
    let (name, selection) = (&target.name, &plan.selection);
    let (message, hint) = match is_final {
        true => (format!("{name} is a control plane, and {} is final there", hop.to.series()), RESTORE),
        false => {
            (format!("{name} is a control plane, and those go back only with the whole run"), "Leave out --limit.")
        }
    };
    (!selection.limit.is_empty() && !selection.holds_back(name, target.pool()))
        .then(|| Finding::new(Id::CannotRollBack, name, message, hint))
}
