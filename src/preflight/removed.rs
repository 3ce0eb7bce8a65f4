//! APIs, flags and feature gates that are in use, and gone in the target.

use std::collections::BTreeMap;

use super::Case;
use crate::model::finding::{Finding, Id};
use crate::model::version::Version;
use crate::model::words;

/// A control plane's programs come in images, so they cannot be asked beforehand as the kubelet is.
const DROPPED_FLAGS: &[(Version, &str, &str)] = &[
    (Version::new(1, 33, 0), "kube-apiserver", "--cloud-provider"),
    (Version::new(1, 33, 0), "kube-apiserver", "--cloud-config"),
];

pub fn check(case: &Case<'_>) -> Vec<Finding> {
    let mut findings: Vec<Finding> = apis(case).collect();
    for (target, machine) in case.machines_to_come() {
        let (name, to) = (&target.name, case.plan.version);
        let dropped = DROPPED_FLAGS.iter().filter(|(since, component, flag)| {
            let generated = machine.generated.manifests.iter().filter(|manifest| manifest.component == *component);
            let mut command = generated.flat_map(|manifest| {
                manifest.generated["spec"]["containers"][0]["command"].as_array().into_iter().flatten()
            });
            to >= *since && command.any(|word| word.as_str().and_then(|word| word.split('=').next()) == Some(flag))
        });
        for refusal in dropped
            .map(|(_, component, flag)| format!("{component}: unknown flag: {flag}"))
            .chain(machine.supply.refused.iter().cloned())
        {
            let hint =
                "Take it out of the node's kubelet settings, or of the kubelet-config or kubeadm-config ConfigMap.";
            findings.push(Finding::new(
                Id::RemovedFlag,
                name,
                format!("Kubernetes {to} would not start on {name}: {refusal}"),
                hint,
            ));
        }
    }
    findings
}

fn apis<'a>(case: &'a Case<'_>) -> impl Iterator<Item = Finding> + 'a {
    let (from, to) = (case.inventory.starting_version(), case.plan.version);
    let mut seen_by: BTreeMap<_, Vec<&String>> = BTreeMap::new();
    for (name, host) in case.inventory.hosts.iter().filter(|_| case.moves_a_control_plane()) {
        for api in host
            .iter()
            .flat_map(|machine| &machine.deprecated_apis)
            .filter(|api| api.removed_in > from && api.removed_in <= to)
        {
            seen_by.entry(api).or_default().push(name);
        }
    }
    seen_by.into_iter().map(|(api, mut servers)| {
        servers.dedup();
        let message = format!("{} is still in use, and Kubernetes {} no longer serves it", api.name, api.removed_in.series());
        let hint = "Move its callers on; the audit log marks them with k8s.io/deprecated. An API server remembers a call until it restarts.";
        Finding::new(Id::RemovedApi, &api.name, message, hint).with_details(vec![format!("asked of {}", words::some(servers))])
    })
}
