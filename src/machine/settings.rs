//! The flags and feature gates that people have set, for the target's kubelet to judge.

use serde_json::Value;

use crate::model::cluster::ETCD;
use crate::model::config::ClusterConfig;
use crate::model::drift::pod;
use crate::model::host::Facts;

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
pub fn to_judge(facts: &Facts, config: &ClusterConfig) -> String {
    // kubeadm takes this one out of its own file, and out of no other.
    let is_kubeadms = |name: &str| {
        name == "pod-infra-container-image"
            && facts.running_flags.iter().filter(|flag| flag.name == name).count()
                <= facts.kubelet_flags.iter().filter(|flag| flag.name == name).count()
    };
    let flags = facts
        .running_flags
        .iter()
        .filter(|flag| !ORDINARY_FLAGS.contains(&flag.name.as_str()) && !is_kubeadms(&flag.name));
    let mut lines: Vec<String> = flags.map(|flag| format!("kubelet --{}=1", flag.name)).collect();
    let mut gates = |component: &str, list: &str| {
        lines.extend(
            list.split(',')
                .map(str::trim)
                .filter(|gate| !gate.is_empty())
                .map(|gate| format!("{component} --feature-gates={gate}")),
        )
    };
    facts
        .running_flags
        .iter()
        .filter(|flag| flag.name == "feature-gates")
        .for_each(|flag| gates("kubelet", &flag.value));
    for (gate, value) in [&config.kubelet, &facts.kubelet_config]
        .into_iter()
        .filter_map(|config| config["featureGates"].as_object())
        .flatten()
    {
        gates("kubelet", &format!("{gate}={value}"));
    }
    for (component, manifest) in facts.manifests.iter().filter(|(component, _)| *component != ETCD) {
        pod::words(manifest)
            .filter_map(|word| word.strip_prefix("--feature-gates="))
            .for_each(|list| gates(component, list));
    }
    for (gate, value) in
        config.proxy["featureGates"].as_object().filter(|_| facts.control_plane.is_some()).into_iter().flatten()
    {
        gates("kube-proxy", &format!("{gate}={value}"));
    }
    for (key, component) in [
        ("apiServer", "kube-apiserver"),
        ("controllerManager", "kube-controller-manager"),
        ("scheduler", "kube-scheduler"),
    ] {
        let arguments =
            config.kubeadm[key]["extraArgs"].as_array().filter(|_| facts.control_plane.is_some()).into_iter().flatten();
        arguments
            .filter(|argument| argument["name"] == "feature-gates")
            .map(|argument| &argument["value"])
            .filter_map(Value::as_str)
            .for_each(|list| gates(component, list));
    }
    lines.sort();
    lines.dedup();
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::host::Flag;

    #[test]
    fn only_what_people_have_set_is_judged() {
        let flag = |name: &str, value: &str| Flag { name: name.into(), value: value.into() };
        let pause = flag("pod-infra-container-image", "pause");
        let mut facts = Facts {
            kubelet_flags: vec![pause.clone()],
            running_flags: vec![flag("config", "x"), pause.clone()],
            ..Facts::default()
        };
        assert_eq!(to_judge(&facts, &ClusterConfig::default()), "");

        facts.running_flags.extend([pause, flag("feature-gates", "A=true")]);
        let config = ClusterConfig { kubelet: json!({"featureGates": {"B": false}}), ..ClusterConfig::default() };
        let judged = to_judge(&facts, &config);
        assert_eq!(
            judged,
            "kubelet --feature-gates=A=true\nkubelet --feature-gates=B=false\nkubelet --pod-infra-container-image=1"
        );
    }
}
