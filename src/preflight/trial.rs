//! What would stop kubeadm midway, and what a node's kubelet needs of the cluster.

use super::case::Case;
use super::merges;
use crate::model::host::Facts;
use crate::model::host::drift::addons::Addon;
use crate::model::host::drift::edit::Kind;
use crate::model::k8s::WorkloadId;
use crate::model::output::{CLUSTER, Finding, Id, words};
use crate::model::upgrade::{ClusterStep, Moment, Strategy};

pub fn check(case: &Case<'_>) -> Vec<Finding> {
    let mut findings: Vec<Finding> =
        kubeadm(case).into_iter().chain(credentials(case)).chain(approver(case)).chain(local_proxies(case)).collect();
    let trial = &case.inventory.trial;
    // A machine that cannot get the target has a finding of its own.
    let is_supplied = case.inventory.machine(&trial.node).is_some_and(|machine| machine.supply.missing.is_empty());
    if let Some(failure) = trial.failure.as_ref().filter(|_| is_supplied) {
        let message =
            format!("the upgrade could not be tried on {}, so what kubeadm would refuse is not known", trial.node);
        let finding =
            Finding::new(Id::UpgradeRefused, CLUSTER, message, "Fix the cause, if the dry run is to be complete.");
        findings.push(finding.with_details(failure.lines().map(str::to_owned).collect()).uncertain());
    }
    let refusals = &case.inventory.trial.api_refusals;
    if !refusals.is_empty() {
        let message = format!("the API server would refuse {} of the upgrade", words::count(refusals.len(), "change"));
        let hint =
            "Suspend the admission policy, the webhook or the quota that it names, for as long as the upgrade takes.";
        findings.push(Finding::new(Id::UpgradeRefused, CLUSTER, message, hint).with_details(refusals.clone()));
    }
    findings
}

fn kubeadm(case: &Case<'_>) -> Option<Finding> {
    let (trial, core_dns) = (&case.inventory.trial, Addon::CoreDns.object());
    let refusal = trial.kubeadm_refusal.as_ref()?;
    let mut lines = refusal.lines().filter(|line| line.starts_with("[ERROR") || !refusal.starts_with("[ERROR"));
    let message = format!("kubeadm {} refuses the upgrade on {}: {}", case.plan.version, trial.node, lines.next()?);
    let is_of_core_dns =
        refusal.lines().filter(|line| line.starts_with("[ERROR")).all(|line| line.starts_with("[ERROR CoreDNS"));
    let hint = if is_of_core_dns && refusal.starts_with("[ERROR") {
        let upgrades = merges::addons(case);
        let of_core_dns = upgrades.iter().filter(|own| own.0 == Addon::CoreDns).flat_map(|own| own.1.merged.values());
        let is_pinned = of_core_dns.flat_map(|merged| &merged.edits).any(|edit| edit.kind == Kind::Pinned);
        if is_pinned && !case.plan.overwrites(&core_dns) && !case.plan.allows(Id::PinnedImage, &core_dns) {
            return None;
        }
        format!("Add `allow: [{}:{core_dns}]` to the plan, which leaves CoreDNS as it is.", Id::PinnedImage)
    } else {
        "Fix what kubeadm complains of. A check that it names in brackets can go under `kubeadm.ignorePreflightErrors`."
            .to_owned()
    };
    Some(Finding::new(Id::UpgradeRefused, CLUSTER, message, hint).with_details(lines.map(str::to_owned).collect()))
}

/// `kubeadm upgrade` takes the node's name from the kubelet's certificate. A join makes a proper one.
fn credentials<'a>(case: &'a Case<'_>) -> impl Iterator<Item = Finding> + 'a {
    case.upcoming_machines().filter_map(|(target, machine)| {
        let (name, user) = (&target.name, machine.facts.kubelet_user.as_ref()?);
        let advances = case.execution.has_step(ClusterStep::Advance) && case.inventory.trial.node == *name;
        let message = format!("{name}'s /etc/kubernetes/kubelet.conf has the credentials of {user}, from which kubeadm cannot tell the node");
        let hint = format!(
            "Run `kubeadm kubeconfig user --org system:nodes --client-name system:node:{name}` on a control plane, save it \
             as /etc/kubernetes/kubelet.conf on {name}, and restart the kubelet."
        );
        (advances || target.strategy() == Strategy::InPlace).then(|| Finding::new(Id::NodePrerequisite, name, message, hint))
    })
}

/// Such a proxy lists the control planes' addresses, and a replacement has another.
fn local_proxies(case: &Case<'_>) -> Option<Finding> {
    let (replaced, _) =
        case.upcoming().find(|(target, _)| target.is_control_plane() && target.strategy() == Strategy::NewMachine)?;
    let has_proxy = |facts: &Facts| {
        facts.control_plane.is_none() && facts.kubelet_server.as_ref().is_some_and(|url| facts.is_loopback(url))
    };
    let uses_one = |name: &&String| case.inventory.machine(name).is_some_and(|machine| has_proxy(&machine.facts));
    let names: Vec<&String> = case.inventory.hosts.keys().filter(uses_one).collect();
    let message = format!(
        "a proxy on {} leads to the API, and would not learn of {}'s replacement",
        words::some(&names),
        replaced.name
    );
    let hint = "Add an `attach` hook that gives each proxy the new address.";
    let finding = Finding::new(Id::NodePrerequisite, CLUSTER, message, hint);
    (!names.is_empty()).then(|| finding.uncertain_if(case.plan.has_hook(Moment::Attach, replaced.pool())))
}

fn approver(case: &Case<'_>) -> Option<Finding> {
    let is_approver = |id: &WorkloadId| ["approver", "rubber-stamp"].iter().any(|word| id.object().contains(word));
    let has_approver = case.inventory.state.workloads.keys().any(is_approver);
    let asking = case.upcoming_machines().filter(|(target, machine)| {
        target.strategy() != Strategy::InPlace && machine.facts.has_serving_certificate == Some(true)
    });
    let names: Vec<&String> = asking.map(|(target, _)| &target.name).collect();
    let message = format!(
        "{} will wait after joining until a serving certificate is approved, and no approver is to be seen",
        words::some(&names)
    );
    (!names.is_empty() && !has_approver && !case.plan.approve_serving_certificates).then(|| {
        Finding::new(Id::ServingCertificate, CLUSTER, message, "Add `approveServingCertificates: true` to the plan.")
    })
}
