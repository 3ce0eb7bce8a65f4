//! Whether each machine can be reached, is the right one, and can get the target release.

use super::case::Case;
use super::versions;
use crate::model::host::NoAccess;
use crate::model::output::{CLUSTER, Finding, Id};
use crate::model::upgrade::{ClusterStep, Inventory, Progress, Strategy};
use crate::planner::Target;

pub(super) fn check_access(case: &Case<'_>) -> Vec<Finding> {
    let known = |target: &&Target| {
        case.inventory.state.nodes.contains_key(&target.name) || case.progress.is_unsettled(&target.name)
    };
    let needed = case.execution.targets.iter().filter(|target| target.is_included()).filter(known);
    let new_machines = case.execution.staged().filter(|target| target.is_replacement());
    needed.chain(new_machines).filter_map(|target| access(target, case.inventory, case.progress)).collect()
}

pub(super) fn check(case: &Case<'_>) -> Vec<Finding> {
    let mut findings = check_access(case);
    if versions::may_jump(case.plan, case.inventory.starting_version()) {
        for (name, machine) in case.inventory.hosts.iter().filter_map(|(name, host)| Some((name, host.as_ref().ok()?)))
        {
            findings.extend(machine.supply.missing.iter().map(|reason| unavailable(name, reason)));
            let note = |note: &String| {
                let hint = "There is nothing to do, unless that is unwanted.";
                Finding::new(Id::PackageChange, name, format!("{name}: {note}"), hint)
            };
            findings.extend(machine.supply.notes.iter().map(note));
        }
        findings.extend(kubeadm_in_time(case));
    }
    findings.extend(external_ca(case));
    findings
}

/// Preinstalled packages that `maintain` brings come too late for the kubeadm commands before it.
fn kubeadm_in_time(case: &Case<'_>) -> Vec<Finding> {
    let advances = case.execution.has_step(ClusterStep::Advance);
    let has_lender =
        case.execution.due().any(|target| target.is_control_plane() && target.strategy() == Strategy::NewMachine);
    let first = case.execution.due().find(|target| target.is_control_plane() && !target.is_dead());
    let first = first.filter(|_| advances && !has_lender);
    let needs_it = |target: &Target| {
        target.strategy() == Strategy::InPlace || first.is_some_and(|first| first.name == target.name)
    };
    let late = case.upcoming_machines().filter(|(target, machine)| {
        case.plan.is_preinstalled()
            && needs_it(target)
            && machine.facts.kubeadm != Some(case.plan.version)
            && machine.supply.missing.is_empty()
    });
    let finding = |name: &str| {
        let message =
            format!("{name} needs kubeadm {} before its upgrade, and packages are preinstalled", case.plan.version);
        let hint = "Install that kubeadm there first, or give a control plane a `replacement` to borrow it from.";
        Finding::new(Id::PackageUnavailable, name, message, hint)
    };
    late.map(|(target, _)| finding(&target.name)).collect()
}

fn external_ca(case: &Case<'_>) -> Option<Finding> {
    let keyless = case.inventory.keyless_control_plane()?;
    let message =
        format!("{keyless} has no key for the cluster's CA, so nothing may sign a joining kubelet's certificate");
    let hint = "Use `strategy: in-place`, with no `replacement`, unless a signer outside the cluster answers certificate requests.";
    case.upcoming()
        .any(|(target, _)| target.strategy() != Strategy::InPlace)
        .then(|| Finding::new(Id::NodePrerequisite, CLUSTER, message, hint))
}

pub fn unavailable(node: &str, reason: &str) -> Finding {
    let mut lines = reason.lines().map(str::to_owned);
    let message = format!("{node}: {}", lines.next().unwrap_or_default());
    let hint = "Check that the version exists, and that the node reaches its package repository and its registry.";
    Finding::new(Id::PackageUnavailable, node, message, hint).with_details(lines.collect())
}

pub fn access(target: &Target, inventory: &Inventory, progress: &Progress) -> Option<Finding> {
    let (name, address) = (&target.name, &target.login.address);
    Some(match inventory.hosts.get(name)? {
        Err(cause) => no_access(target, cause),
        Ok(machine) if target.is_replacement() => {
            let has_joined = machine.facts.mismatch(name, &inventory.config, None).is_none();
            if has_joined && progress.is_unfinished(&target.original) {
                return None;
            }
            let taken =
                inventory.state.nodes.contains_key(name).then(|| "the cluster has a Node of that name".to_owned());
            let message = format!("the host {address} cannot become {name}: {}", machine.facts.prior_use().or(taken)?);
            let hint = format!("Give {} a `replacement` that is in no cluster, under a new name.", target.original);
            Finding::new(Id::HostMismatch, name, message, hint)
        }
        Ok(machine) => {
            let mismatch = machine.facts.mismatch(name, &inventory.config, progress.machine(name))?;
            let message = format!("the host {address} is not {name}: {mismatch}");
            Finding::new(Id::HostMismatch, name, message, format!("Correct {name}'s `host` in the plan."))
        }
    })
}

pub fn no_access(target: &Target, cause: &NoAccess) -> Finding {
    let (name, address) = (&target.name, &target.login.address);
    match cause {
        NoAccess::Unreachable(reason) => {
            let otherwise = match target.is_replacement() {
                true => format!("Or give {} another `replacement`.", target.original),
                false => format!("If it is off for good, pass `--dead {name}`."),
            };
            let hint = format!("Check that `ssh` reaches it, or give the node a `host` in the plan. {otherwise}");
            Finding::new(Id::HostUnreachable, name, format!("cannot log in to {name} at {address}: {reason}"), hint)
        }
        NoAccess::HostKeyMismatch(reason) | NoAccess::Denied(reason) => {
            let hint = "`ssh` must reach it with no prompt: check your key, and its entry in known_hosts. `ssh.hostKeys: accept-new` trusts a host on first sight.";
            Finding::new(Id::HostUnreachable, name, format!("cannot log in to {name} at {address}: {reason}"), hint)
        }
        NoAccess::NotRoot(reason) => Finding::new(
            Id::Permission,
            name,
            format!("cannot become root on {name}: {reason}"),
            "Log in as root, or as a user who may run sudo. Give its password with -K, or in KUPGRADE_SUDO_PASSWORD.",
        ),
    }
}
