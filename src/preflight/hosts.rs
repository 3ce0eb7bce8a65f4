//! Whether each machine can be reached, is the right one, and can get the target release.

use super::{Case, versions};
use crate::model::finding::{Finding, Id};
use crate::model::host::NoAccess;
use crate::route::Target;

pub(super) fn check(case: &Case<'_>) -> Vec<Finding> {
    let known = |target: &&Target| {
        case.inventory.state.nodes.contains_key(&target.name) || case.progress.is_unsettled(&target.name)
    };
    let needed = case.route.targets.iter().filter(|target| target.planned).filter(known);
    let mut findings: Vec<Finding> = needed.filter_map(|target| access(case, target)).collect();
    if versions::jump(case.inventory.starting_version(), case.plan.version).is_none() {
        for (target, machine) in case.upcoming_machines() {
            findings.extend(machine.supply.missing.iter().map(|reason| unavailable(&target.name, reason)));
        }
    }
    findings
}

pub fn unavailable(node: &str, reason: &str) -> Finding {
    let mut lines = reason.lines().map(str::to_owned);
    let message = format!("{node}: {}", lines.next().unwrap_or_default());
    let hint = "Check that the version exists, and that the node reaches its package repository and its registry.";
    Finding::new(Id::PackageUnavailable, node, message, hint).with_details(lines.collect())
}

fn access(case: &Case<'_>, target: &Target) -> Option<Finding> {
    let (name, address) = (&target.name, &target.login.address);
    Some(match case.inventory.hosts.get(name)? {
        Err(NoAccess::Unreachable(reason)) => {
            let hint = "Check that `ssh` reaches it, or give the node a `host` in the plan.";
            Finding::new(Id::HostUnreachable, name, format!("cannot log in to {name} at {address}: {reason}"), hint)
        }
        Err(NoAccess::Untrusted(reason)) => {
            let hint = "`ssh` must reach it with no prompt: check your key, and its entry in known_hosts. `ssh.hostKeys: accept-new` trusts a host on first sight.";
            Finding::new(Id::HostUnreachable, name, format!("cannot log in to {name} at {address}: {reason}"), hint)
        }
        Err(NoAccess::NotRoot(reason)) => Finding::new(
            Id::Permission,
            name,
            format!("cannot become root on {name}: {reason}"),
            "Log in as root, or as a user who may run sudo with no password.",
        ),
        Ok(machine) => {
            let mismatch = machine.facts.mismatch(name, &case.inventory.config, case.progress.memory(name))?;
            Finding::new(
                Id::HostMismatch,
                name,
                format!("the host {address} is not {name}: {mismatch}"),
                format!("Correct {name}'s `host` in the plan."),
            )
        }
    })
}
