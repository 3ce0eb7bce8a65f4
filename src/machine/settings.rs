//! The flags and feature gates that people have set, for the target's kubelet to check.

use std::collections::BTreeSet;

use crate::model::host::drift::pod;
use crate::model::host::{Facts, Flag};
use crate::model::k8s::{COMPONENTS, ClusterConfig, ETCD};
use crate::model::upgrade::minors::is_kubeadms_flag;

/// Every kubelet has these, so they are no reason to download the target's.
const ORDINARY_FLAGS: &[&str] = &[
    "bootstrap-kubeconfig",
    "kubeconfig",
    "config",
    "container-runtime-endpoint",
    "hostname-override",
    "node-ip",
    "feature-gates",
];

/// One `COMPONENT ARGUMENT` a line. A flag's value is left out: it may be a secret.
pub fn to_check(facts: &Facts, config: &ClusterConfig) -> String {
    // Those of kubeadm's are taken out of its own file in time, and out of no other.
    let uses = |name: &str, flags: &[Flag]| flags.iter().filter(|flag| flag.name == name).count();
    let is_kubeadms = |name: &str| {
        // A kubelet that has not restarted since kubeadm took one out still has it.
        let place = facts.locate("kubelet", &format!("--{name}"));
        let is_elsewhere = place.is_some_and(|place| !place.contains("/kubeadm-flags.env:"));
        is_kubeadms_flag(name)
            && !is_elsewhere
            && uses(name, &facts.running_flags) <= uses(name, &facts.kubelet_flags).max(1)
    };
    let names = facts.running_flags.iter().map(|flag| &*flag.name);
    let names = names.filter(|name| !ORDINARY_FLAGS.contains(name) && !is_kubeadms(name));
    let mut lines: BTreeSet<String> = names.map(|name| format!("kubelet --{name}=1")).collect();
    let mut add = |component: &str, gates: &str| {
        let gates = gates.split(',').map(str::trim).filter(|gate| !gate.is_empty());
        lines.extend(gates.map(|gate| format!("{component} --feature-gates={gate}")));
    };
    facts.running_flags.iter().filter(|flag| flag.name == "feature-gates").for_each(|flag| add("kubelet", &flag.value));
    for (component, manifest) in facts.manifests.iter().filter(|(component, _)| *component != ETCD) {
        let words = pod::words(manifest);
        words.filter_map(|word| word.strip_prefix("--feature-gates=")).for_each(|gates| add(component, gates));
    }
    let mut documents = vec![("kubelet", &config.kubelet), ("kubelet", &facts.kubelet_config)];
    if facts.control_plane.is_some() {
        documents.push(("kube-proxy", &config.proxy));
        for (key, component) in ["/apiServer", "/controllerManager", "/scheduler"].into_iter().zip(COMPONENTS) {
            let flags = config.extra_args(key).into_iter().filter(|(name, _)| *name == "feature-gates");
            flags.for_each(|(_, gates)| add(component, gates));
        }
    }
    for (component, document) in documents {
        let gates = document["featureGates"].as_object().into_iter().flatten();
        gates.for_each(|(gate, value)| add(component, &format!("{gate}={value}")));
    }
    Vec::from_iter(lines).join("\n")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_people_have_set_is_checked() {
        let flag = |name: &str, value: &str| Flag { name: name.into(), value: value.into() };
        let pause = flag("pod-infra-container-image", "pause");
        let mut facts = Facts {
            kubelet_flags: vec![pause.clone()],
            running_flags: vec![flag("config", "x"), pause.clone()],
            ..Facts::default()
        };
        assert_eq!(to_check(&facts, &ClusterConfig::default()), "");

        facts.running_flags.extend([pause, flag("feature-gates", "A=true")]);
        let config = ClusterConfig { kubelet: json!({"featureGates": {"B": false}}), ..ClusterConfig::default() };
        let checked = to_check(&facts, &config);
        assert_eq!(
            checked,
            "kubelet --feature-gates=A=true\nkubelet --feature-gates=B=false\nkubelet --pod-infra-container-image=1"
        );
    }
}
