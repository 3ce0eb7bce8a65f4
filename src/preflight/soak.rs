//! Whether the target can emulate what runs now, and whether a run ends all of a soak.

use super::case::Case;
use super::{removed, versions};
use crate::model::host::drift::pod;
use crate::model::host::facts::manifest_file;
use crate::model::host::soak::{EMULATED_VERSION, program};
use crate::model::k8s::ETCD;
use crate::model::output::{CLUSTER, Finding, Id};
use crate::model::upgrade::minors::first_with;
use crate::model::upgrade::{ClusterStep, Machine, Trait, Version};
use crate::planner::{Standing, Target};

pub fn check(case: &Case<'_>) -> Vec<Finding> {
    let (from, to) = (case.execution.from, case.execution.to);
    if !case.execution.has_step(ClusterStep::Soak) {
        return left_soaking(case).collect();
    }
    if to.minors_above(from) > 0 && !to.has(Trait::Emulates) {
        let first = first_with(Trait::Emulates);
        let message = format!(
            "{to} cannot emulate {}, so it cannot soak: {} is the first that can",
            from.series(),
            first.series()
        );
        let before = Version::new(first.major, first.minor - 1, 0).series();
        let hint = format!(
            "Take `soak` out of the plan until the cluster runs {before}. `rehearse: true` tries any version first."
        );
        return vec![Finding::new(Id::CannotSoak, CLUSTER, message, hint)];
    }
    let of_manifests = case.upcoming_machines().flat_map(|(target, machine)| manifests(case, target, machine));
    of_manifests.chain(left_soaking(case)).collect()
}

/// A soak starts them as they are, but for the image and its own flag.
fn manifests(case: &Case<'_>, target: &Target, machine: &Machine) -> Vec<Finding> {
    let (name, mut findings) = (&target.name, Vec::new());
    for (component, own) in machine.facts.manifests.iter().filter(|(component, _)| *component != ETCD) {
        let mut refuse = |what: String, fix: &str| {
            let message = format!("{name}'s {} {what}", manifest_file(component));
            findings.push(Finding::new(
                Id::CannotSoak,
                name,
                message,
                format!("{fix}, or take `soak` out of the plan."),
            ));
        };
        if pod::flag(own, EMULATED_VERSION).is_some() {
            refuse(format!("has a {EMULATED_VERSION} of its own"), "Remove that flag");
        }
        if program(own).is_none() {
            refuse(format!("has no word that starts {component}"), "Give each word of its command an item of its own");
        }
        // Where the upgrade keeps the flag, that is a finding of its own.
        for refusal in removed::dropped(case, component, own).into_iter().filter(|_| case.plan.overwrites(name)) {
            refuse(format!("would not start at {}: {refusal}", case.plan.version), "Remove that flag");
        }
    }
    findings
}

/// The run would close, and nothing would take the flag away.
fn left_soaking<'a>(case: &'a Case<'_>) -> impl Iterator<Item = Finding> + 'a {
    let is_left = |target: &&Target| {
        case.plan.rollback.is_none() && !target.is_included() && case.inventory.state.is_soaking(&target.name)
    };
    case.execution.targets.iter().filter(is_left).map(|target| {
        let (name, hint) = (&target.name, versions::selection_hint(&case.plan.selection, target));
        let hint = if target.standing == Standing::HeldBack { hint } else { format!("Add {name} to `controlPlane`.") };
        Finding::new(Id::CannotSoak, name, format!("{name} is soaking, and the run would end without it"), hint)
    })
}
