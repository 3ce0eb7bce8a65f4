//! Which machines get new certificates, and in which order their components restart.

use jiff::Timestamp;

use super::execution_plan::ExecutionPlan;
use super::maintenance::Work;
use super::target::{Standing, Target};
use crate::model::host::renewal::{Dates, Installed};
use crate::model::k8s::Node;
use crate::model::upgrade::{ClusterStep, Hop, Inventory, Machine, NodeStep, Progress, RunKind, Version};
use crate::plan::Plan;

/// With the API down there is no checkpoint to go by, so each such run has the same directory on the machines.
pub const OFFLINE_RUN: &str = "renewal";

pub fn offline_hop(version: Version) -> Hop {
    Hop { run: OFFLINE_RUN.to_owned(), from: version, to: version, kind: RunKind::Renewal, undoes: None }
}

pub fn lay_out(plan: &Plan, mut targets: Vec<Target>, inventory: &Inventory, progress: &Progress) -> ExecutionPlan {
    // A worker that does not answer must not keep the control planes from their certificates.
    for worker in targets.iter_mut().filter(|target| !target.is_control_plane()) {
        if inventory.hosts.get(&worker.name).is_some_and(Result::is_err) {
            worker.standing = Standing::HeldBack;
        }
    }
    let have_restarted = progress.cluster.done.contains(&ClusterStep::Reload);
    let reloads = |target: &Target| target.is_control_plane() && !have_restarted && !progress.is_over(&target.name);
    let included = || targets.iter().filter(|target| target.is_included());
    let kubelet_is_due = |target: &Target| {
        inventory
            .machine(&target.name)
            .is_some_and(|own| own.certificates.of_kubelet_due(inventory.now).next().is_some())
    };
    let has_kubelets =
        have_restarted || progress.cluster.is_open(ClusterStep::RenewKubelets) || included().any(kubelet_is_due);
    let has_kubelets = has_kubelets && !progress.cluster.done.contains(&ClusterStep::RenewKubelets);
    let around =
        [included().any(reloads).then_some(ClusterStep::Renew), has_kubelets.then_some(ClusterStep::RenewKubelets)];
    let is_cut_off = |node: &&Node| {
        node.ready
            && inventory.machine(&node.name).is_some_and(|own| own.certificates.kubelet_has_expired(inventory.now))
    };
    let soon_not_ready = inventory.state.nodes.values().filter(is_cut_off).map(|node| node.name.clone()).collect();
    let work_of = |target: &Target| {
        // A renewal that was cut short may have left etcd running on its old certificates.
        let is_ailing = inventory.has_unhealthy_member(&target.name)
            || inventory.machine(&target.name).is_some_and(|own| own.certificates.has_expired(inventory.now));
        Work { steps: Vec::from_iter(reloads(target).then_some(NodeStep::Reload)), is_ailing, has_no_gate: is_ailing }
    };
    ExecutionPlan { soon_not_ready, ..ExecutionPlan::of_maintenance(plan, targets, progress, around, work_of) }
}

/// With the API down, all restart together, unless only certificates have expired that their API servers serve without.
pub fn lay_out_offline(hop: &Hop, targets: Vec<Target>, inventory: &Inventory) -> ExecutionPlan {
    let all = inventory.hosts.values().flatten().flat_map(|machine| machine.certificates.of_control_plane());
    let expired: Vec<&Installed> = all.filter(|own| own.has_expired(inventory.now)).collect();
    let together = expired.is_empty() || expired.iter().any(|own| own.is_vital());
    let steps = [ClusterStep::Renew].into_iter().chain(together.then_some(ClusterStep::Reload));
    let first = if together { "" } else { "the control planes restart one at a time, and " };
    let note = format!(
        "The API is down. Once it is back, {first}each kubelet whose certificate is due gets a new one. Neither a window nor a deadline applies."
    );
    ExecutionPlan::of_steps(hop, targets, &steps.collect::<Vec<_>>(), vec![note])
}

/// Those that are to be renewed on a machine.
pub fn due(machine: &Machine, now: Timestamp) -> impl Iterator<Item = &Installed> {
    machine.certificates.renewable(&machine.facts.ca_keys).chain(machine.certificates.of_kubelet_due(now))
}

pub fn dates(targets: &[Target], inventory: &Inventory) -> Vec<Dates> {
    let machines = targets.iter().filter(|target| target.is_included());
    let machines = machines.filter_map(|target| Some((&target.name, inventory.machine(&target.name)?)));
    let row = |node: &String, own: &Installed| Dates {
        node: node.clone(),
        file: own.file.clone(),
        before: own.certificate.expiry,
        after: None,
    };
    machines.flat_map(|(node, machine)| due(machine, inventory.now).map(move |own| row(node, own))).collect()
}
