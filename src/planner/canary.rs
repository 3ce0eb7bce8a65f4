//! What `--stop-after` changes before it stops, which is much more than so many nodes.

use std::collections::BTreeSet;

use super::execution_plan::{ExecutionPlan, Phase};
use crate::model::host::drift::addons::Addon;
use crate::model::k8s::{ClusterConfig, Role};
use crate::model::output::words;
use crate::model::upgrade::{ClusterStep, NodeStep, Progress, Version};
use crate::plan::{Plan, Soak};

const USE_SOAK: &str = "To try a version on the control planes with a way back, use `soak`.";

/// A step, and the node that it is taken on.
type Taken<'a> = (&'a str, Role, NodeStep);

/// Follows the count from one stop of the plan to the next.
pub struct Canary<'a> {
    plan: &'a Plan,
    /// How many nodes may still begin. Absent once the command has come to its end.
    left: Option<usize>,
    /// The last stop that it has gone through whole.
    passed: Option<Version>,
}

impl<'a> Canary<'a> {
    pub fn of(plan: &'a Plan) -> Self {
        Self { plan, left: plan.selection.stop_after, passed: None }
    }

    /// For each stop in turn. The one in which the command ends has a note.
    pub fn note(&mut self, execution: &ExecutionPlan, config: &ClusterConfig) -> Option<String> {
        let (nodes, mut left) = self.plan.selection.stop_after.zip(self.left.take())?;
        if let Some(passed) = self.passed.filter(|_| left == 0) {
            return Some(format!("--stop-after {nodes} stops once all of the run to {passed} is done."));
        }
        let is_finalized = self.plan.finalizes && self.passed.is_none();
        for (index, phase) in execution.phases.iter().enumerate() {
            match phase {
                Phase::Cluster(ClusterStep::Soak) if !is_finalized && !matches!(self.plan.soak, Some(Soak::For(_))) => {
                    return None;
                }
                Phase::Node(task) if left == 0 && !task.resumed => {
                    let place = self.passed.map_or(format!("before step {}", index + 1), |passed| {
                        format!("after all of the run to {passed}, in the run to {}", execution.to)
                    });
                    let changes = planned_changes(&execution.phases[..index], config);
                    let advice = advice(self.plan, execution.has_step(ClusterStep::Advance));
                    let advice = advice.map(|advice| format!(" {advice}")).unwrap_or_default();
                    return Some(format!(
                        "--stop-after {nodes} stops {place}, and by then has changed {changes}.{advice}"
                    ));
                }
                Phase::Node(task) if task.steps.last() == task.target.plan.steps.last() => {
                    left = left.saturating_sub(1)
                }
                _ => {}
            }
        }
        (self.left, self.passed) = (Some(left), Some(execution.to));
        None
    }
}

/// For the last message.
pub fn changed(plan: &Plan, progress: &Progress, config: &ClusterConfig) -> Vec<String> {
    let of_nodes = progress
        .nodes
        .iter()
        .flat_map(|(name, upgrade)| upgrade.steps.done.iter().map(|step| (&**name, upgrade.plan.role, *step)));
    let changes = changes(&progress.cluster.done, &of_nodes.collect::<Vec<_>>(), config);
    let advice = advice(plan, progress.cluster.done.contains(&ClusterStep::Advance));
    [format!("the run to {} has changed {changes}", plan.version)]
        .into_iter()
        .chain(advice.map(str::to_owned))
        .collect()
}

fn advice(plan: &Plan, advances: bool) -> Option<&'static str> {
    (advances && plan.soak.is_none()).then_some(USE_SOAK)
}

fn planned_changes(phases: &[Phase], config: &ClusterConfig) -> String {
    let of_cluster =
        phases.iter().filter_map(|phase| if let Phase::Cluster(step) = phase { Some(*step) } else { None });
    let of_nodes = phases
        .iter()
        .filter_map(Phase::task)
        .flat_map(|task| task.steps.iter().map(|step| (&*task.target.name, task.target.role(), *step)));
    changes(&of_cluster.collect(), &of_nodes.collect::<Vec<_>>(), config)
}

fn changes(of_cluster: &BTreeSet<ClusterStep>, of_nodes: &[Taken<'_>], config: &ClusterConfig) -> String {
    let having = |role: Role, steps: &[NodeStep]| -> BTreeSet<&str> {
        let taken = of_nodes.iter().filter(|(_, own, step)| *own == role && steps.contains(step));
        taken.map(|(name, ..)| *name).collect()
    };
    let whole = having(Role::ControlPlane, &[NodeStep::Upgrade, NodeStep::Join]);
    let only = |step: NodeStep| &having(Role::ControlPlane, &[step]) - &whole;
    let on =
        |what: &str, nodes: BTreeSet<&str>| (!nodes.is_empty()).then(|| format!("{what} on {}", words::some(nodes)));
    // Apart, so that the control planes' names do not crowd out the canary's.
    let on_any = |what: &str, step: NodeStep| {
        let roles = [Role::ControlPlane, Role::Worker].map(|role| having(role, &[step]));
        let names: Vec<String> = roles.into_iter().filter(|nodes| !nodes.is_empty()).map(words::some).collect();
        (!names.is_empty()).then(|| format!("{what} on {}", names.join(", and on ")))
    };
    let after = |step: ClusterStep, what: &str| of_cluster.contains(&step).then(|| what.to_owned());
    let addon = |addon: Addon, what: &str| after(ClusterStep::Addons, what).filter(|_| !config.disables(addon.key()));
    let etcd = if config.has_local_etcd() { ", etcd" } else { "" };
    let changes = [
        after(ClusterStep::Advance, "kubeadm-config, kubelet-config and kubeadm's RBAC rules"),
        on(
            &format!("the API server, the controller manager, the scheduler{etcd} and their certificates"),
            whole.clone(),
        ),
        on("the API server, the controller manager and the scheduler, still soaking,", only(NodeStep::Emulate)),
        on("etcd's patch", only(NodeStep::Etcd)),
        addon(Addon::CoreDns, "CoreDNS"),
        addon(Addon::KubeProxy, "kube-proxy on every node"),
        after(ClusterStep::Kubeadm, "kubeadm on each node whose kubelet waits"),
        on_any("the packages and the kubelet", NodeStep::Install),
        on_any("the Node object and all that `kubeadm reset` deletes", NodeStep::Delete),
    ];
    Some(changes.into_iter().flatten().collect::<Vec<_>>().join("; "))
        .filter(|all| !all.is_empty())
        .unwrap_or("nothing".to_owned())
}
