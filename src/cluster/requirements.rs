//! From a pod's spec to what it asks of the scheduler.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use super::selector::{node_terms, selector};
use crate::model::k8s::requirements::quantity;
use crate::model::k8s::{Placement, PodRequirements, PodTerm, Resources, Selector, Toleration};

pub fn requirements(spec: &core::PodSpec, namespace: &str) -> PodRequirements {
    let affinity = spec.affinity.as_ref();
    let near = affinity
        .and_then(|affinity| {
            affinity.pod_affinity.as_ref()?.required_during_scheduling_ignored_during_execution.as_deref()
        })
        .unwrap_or_default();
    let apart = affinity
        .and_then(|affinity| {
            affinity.pod_anti_affinity.as_ref()?.required_during_scheduling_ignored_during_execution.as_deref()
        })
        .unwrap_or_default();
    let rules = [
        (spec.scheduler_name.as_deref().is_some_and(|name| name != "default-scheduler"), "a scheduler of their own"),
        (
            spec.topology_spread_constraints
                .iter()
                .flatten()
                .any(|spread| spread.when_unsatisfiable == "DoNotSchedule"),
            "a required topology spread",
        ),
        (spec.resource_claims.as_ref().is_some_and(|claims| !claims.is_empty()), "resource claims"),
        (near.iter().chain(apart).any(selects_namespaces), "an affinity that selects namespaces by label"),
    ];
    let terms = |terms: &[core::PodAffinityTerm]| {
        terms.iter().filter(|term| !selects_namespaces(term)).filter_map(|term| pod_term(term, namespace)).collect()
    };
    let ports = spec.containers.iter().flat_map(|container| container.ports.iter().flatten());
    PodRequirements {
        placement: placement(spec),
        requests: requests(spec),
        host_ports: ports
            .filter_map(|port| {
                Some(format!("{:?}:{}/{:?}", port.host_ip, port.host_port.filter(|&port| port > 0)?, port.protocol))
            })
            .collect(),
        near: terms(near),
        apart: terms(apart),
        priority: spec.priority.unwrap_or(0),
        unchecked_rule: rules.into_iter().find(|(has, _)| *has).map(|(_, rule)| rule),
    }
}

fn selects_namespaces(term: &core::PodAffinityTerm) -> bool {
    term.namespace_selector.clone().is_some_and(|namespaces| !selector(namespaces).0.is_empty())
}

fn pod_term(term: &core::PodAffinityTerm, own: &str) -> Option<PodTerm> {
    let namespaces = match term.namespaces.clone().filter(|namespaces| !namespaces.is_empty()) {
        _ if term.namespace_selector.is_some() => Vec::new(),
        listed => listed.unwrap_or_else(|| vec![own.to_owned()]),
    };
    Some(PodTerm {
        selector: selector(term.label_selector.clone()?),
        namespaces,
        topology_key: term.topology_key.clone(),
    })
}

/// Containers and sidecars add up. An init container needs its own, beside the sidecars before it.
fn requests(spec: &core::PodSpec) -> Resources {
    let read = |amounts: Option<&BTreeMap<String, Quantity>>| -> Resources {
        amounts.into_iter().flatten().filter_map(|(name, amount)| Some((name.clone(), quantity(&amount.0)?))).collect()
    };
    let of = |container: &core::Container| {
        read(container.resources.as_ref().and_then(|resources| resources.requests.as_ref()))
    };
    let merge = |mut into: Resources, from: Resources, how: fn(u128, u128) -> u128| {
        for (name, amount) in from {
            into.entry(name).and_modify(|own| *own = how(*own, amount)).or_insert(amount);
        }
        into
    };
    let (mut running, mut peak) = (Resources::new(), Resources::new());
    for container in spec.init_containers.iter().flatten() {
        let with_it = merge(running.clone(), of(container), u128::saturating_add);
        if container.restart_policy.as_deref() == Some("Always") {
            running.clone_from(&with_it);
        }
        peak = merge(peak, with_it, u128::max);
    }
    running = spec.containers.iter().fold(running, |sum, container| merge(sum, of(container), u128::saturating_add));
    let whole_pod = read(spec.resources.as_ref().and_then(|resources| resources.requests.as_ref()));
    let containers = merge(merge(running, peak, u128::max), whole_pod, u128::max);
    let mut all = merge(containers, read(spec.overhead.as_ref()), u128::saturating_add);
    all.retain(|_, amount| *amount > 0);
    all
}

pub fn placement(spec: &core::PodSpec) -> Placement {
    let required = spec.affinity.as_ref().and_then(|affinity| {
        affinity.node_affinity.as_ref()?.required_during_scheduling_ignored_during_execution.as_ref()
    });
    let toleration = |toleration: &core::Toleration| Toleration {
        key: toleration.key.clone().filter(|key| !key.is_empty()),
        value: (toleration.operator.as_deref() != Some("Exists")).then(|| toleration.value.clone().unwrap_or_default()),
        effect: toleration.effect.clone().filter(|effect| !effect.is_empty()),
    };
    Placement {
        node_selector: spec.node_selector.as_ref().map(Selector::equal_to).unwrap_or_default(),
        affinity: required.map(node_terms).unwrap_or_default(),
        tolerations: spec.tolerations.iter().flatten().map(toleration).collect(),
    }
}
