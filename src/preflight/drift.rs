//! Hand edits to manifests and to the kubelet's configuration, which kubeadm would undo.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Case;
use crate::model::config::ClusterConfig;
use crate::model::finding::{Finding, Id};
use crate::model::host::Manifest;
use crate::model::inventory::Machine;
use crate::model::step::Step;

/// These record how the node once joined: etcd's members then, and the timeout of that command.
const JOIN_TRACES: &[&str] = &["--initial-cluster=", "--initial-cluster-state=", "startupProbe.failureThreshold"];
/// kubeadm sets these for each machine.
const MACHINE_KEYS: &[&str] = &["containerRuntimeEndpoint", "resolvConf"];
/// A value is hidden if its line holds one of these.
const SECRET_WORDS: &[&str] = &["secret", "password", "token", "credential", "key=", "key:", ".env["];

pub fn check(case: &Case<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (target, machine) in case.machines_to_come() {
        let name = &target.name;
        if let Some(failure) = &machine.generated.failure {
            let message = format!("{name}'s manifests cannot be checked for hand edits");
            let hint = "Mend what kubeadm complains of, or compare the manifests with kubeadm-config yourself.";
            findings.push(
                Finding::new(Id::ManifestDrift, name, message, hint)
                    .with_details(failure.lines().map(str::to_owned).collect()),
            );
        }
        let manifests =
            machine.generated.manifests.iter().map(|manifest| {
                (format!("{} manifest", manifest.component), manifest_edits(manifest), "kubeadm-config")
            });
        // Its `kubeadm upgrade` has run, and nothing rewrites its files after that.
        let is_written = case.progress.turns.get(name).is_some_and(|turn| turn.steps.done.contains(&Step::Upgrade));
        let edits = if is_written { Vec::new() } else { kubelet_edits(machine, &case.inventory.config) };
        let kubelet = ("kubelet configuration".to_owned(), edits, "kubelet-config");
        for (file, edits, source) in manifests.chain([kubelet]).filter(|(_, edits, _)| !edits.is_empty()) {
            let message = format!("{name}'s {file} has hand edits that kubeadm would undo");
            let hint = format!(
                "Move them into the {source} ConfigMap, or into a directory of patches that `kubeadm.patches` names."
            );
            findings.push(Finding::new(Id::ManifestDrift, name, message, hint).with_details(edits));
        }
    }
    findings
}

fn manifest_edits(manifest: &Manifest) -> Vec<String> {
    let lines = |pod: &Value| {
        let mut lines = BTreeSet::new();
        flatten("", &pod["spec"], &mut lines);
        for part in ["labels", "annotations"] {
            flatten(part, &pod["metadata"][part], &mut lines);
        }
        lines.retain(|line| !JOIN_TRACES.iter().any(|trace| line.contains(trace)) && !is_system_ca_mount(line));
        lines
    };
    diff(&lines(&manifest.live), &lines(&manifest.generated))
}

/// kubeadm mounts whichever of the system's CA directories exist on the day that it runs.
fn is_system_ca_mount(line: &str) -> bool {
    ["ca-certificates].", "[etc-pki].", "[etc-pki-ca-trust].", "[etc-pki-tls-certs]."]
        .iter()
        .any(|name| line.contains(name))
}

fn kubelet_edits(machine: &Machine, cluster: &ClusterConfig) -> Vec<String> {
    let (own, shared) = (&machine.facts.kubelet_config, &cluster.kubelet);
    // Once the cluster has been advanced, the ConfigMap has whatever keys the newer kubeadm adds.
    let is_advanced = machine.facts.kubeadm.is_some_and(|installed| Some(installed) < cluster.version());
    let lines = |config: &Value| {
        let mut lines = BTreeSet::new();
        let compared = |key: &String| {
            let is_set_elsewhere =
                MACHINE_KEYS.contains(&key.as_str()) || machine.generated.patched_kubelet_keys.contains(key);
            let is_new = is_advanced && own[key].is_null();
            !is_set_elsewhere && !is_new
        };
        for (key, value) in config.as_object().into_iter().flatten().filter(|(key, _)| compared(key)) {
            flatten(key, value, &mut lines);
        }
        lines
    };
    if own.is_null() || shared.is_null() {
        return Vec::new();
    }
    diff(&lines(own), &lines(shared))
}

/// One line for each value that is set. Each kubeadm spells out a different set of zero values,
/// so those do not count.
fn flatten(path: &str, value: &Value, lines: &mut BTreeSet<String>) {
    match value {
        Value::Object(fields) => {
            for (key, value) in fields.iter().filter(|(key, _)| *key != "name" || !path.ends_with(']')) {
                flatten(format!("{path}.{key}").trim_start_matches('.'), value, lines);
            }
        }
        Value::Array(items) => {
            for item in items {
                match item["name"].as_str() {
                    Some(name) => flatten(&format!("{path}[{name}]"), item, lines),
                    None => flatten(path, item, lines),
                }
            }
        }
        Value::Null => {}
        Value::Number(number) if number.as_u64() == Some(0) => {}
        Value::String(text) if matches!(text.as_str(), "" | "0" | "0s") => {}
        Value::String(text) if path.ends_with(".command") => drop(lines.insert(text.clone())),
        Value::String(text) => drop(lines.insert(format!("{path}: {text}"))),
        other => drop(lines.insert(format!("{path}: {other}"))),
    }
}

/// `-` is what would go, and `+` what kubeadm would put there.
fn diff(live: &BTreeSet<String>, generated: &BTreeSet<String>) -> Vec<String> {
    let mut changes: Vec<(&String, char)> = live
        .difference(generated)
        .map(|line| (line, '-'))
        .chain(generated.difference(live).map(|line| (line, '+')))
        .collect();
    changes.sort_by_key(|(line, sign)| (line.split(['=', ':']).next(), *sign == '+'));
    changes.into_iter().map(|(line, sign)| format!("{sign} {}", without_secret(line))).collect()
}

fn without_secret(line: &str) -> String {
    let lower = line.to_lowercase();
    let has_login = lower.contains("://") && lower.contains('@');
    match line.find(['=', ':']) {
        Some(end) if has_login || SECRET_WORDS.iter().any(|word| lower.contains(word)) => {
            format!("{} (hidden)", &line[..=end])
        }
        _ => line.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn edits(live: Value, generated: Value) -> Vec<String> {
        let pod = |container: Value| json!({"spec": {"containers": [container]}});
        manifest_edits(&Manifest { component: "etcd".into(), live: pod(live), generated: pod(generated) })
    }

    #[test]
    fn a_changed_flag_is_shown_beside_what_would_replace_it() {
        let live = json!({"name": "etcd", "command": ["etcd", "--data-dir=/data", "--initial-cluster=a,b"]});
        let generated = json!({"name": "etcd", "command": ["etcd", "--data-dir=/var/lib/etcd", "--initial-cluster=b"]});
        assert_eq!(edits(live, generated), ["- --data-dir=/data", "+ --data-dir=/var/lib/etcd"]);
    }

    #[test]
    fn a_secret_in_a_manifest_stays_there() {
        let live = json!({"name": "etcd", "command": ["--client-secret=hunter2"], "env": [{"name": "KMS", "value": "hunter2"}]});
        assert_eq!(
            edits(live, json!({"name": "etcd"})),
            ["- --client-secret= (hidden)", "- containers[etcd].env[KMS].value: (hidden)"]
        );
    }
}
