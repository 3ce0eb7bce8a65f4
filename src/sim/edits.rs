//! Hand edits on a simulated machine, and the files that kubeadm writes around them.

use serde_json::{Value, json};

use crate::model::host::Manifests;
use crate::model::host::drift::node::Overrides;
use crate::model::host::drift::pod;
use crate::model::k8s::{API_SERVER, ETCD};
use crate::model::upgrade::Version;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Edits {
    /// More flags for the API server.
    pub flags: Vec<String>,
    pub max_pods: Option<u64>,
}

/// Each kubeadm writes manifests of its own.
pub fn manifests(writer: Version, version: Version, flags: &[String]) -> Manifests {
    let command = [&[API_SERVER.to_owned(), format!("--written-by={writer}")], flags].concat();
    let container = json!({ "name": API_SERVER, "image": format!("{API_SERVER}:v{version}"), "command": command });
    let etcd = json!({
        "name": ETCD,
        "image": format!("{ETCD}:{}-0", version.first_etcd()),
        "command": [ETCD, "--data-dir=/data"],
        "volumeMounts": [{ "name": "data", "mountPath": "/data" }],
    });
    let etcd =
        json!({ "containers": [etcd], "volumes": [{ "name": "data", "hostPath": { "path": "/var/lib/etcd" } }] });
    [(API_SERVER, json!({ "containers": [container] })), (ETCD, etcd)]
        .map(|(name, spec)| (name.to_owned(), json!({ "spec": spec })))
        .into()
}

/// What a kubeadm of that version writes for the kubelet, and a later one does not.
pub fn kubeadm_flags(version: Version) -> Vec<&'static str> {
    let written_until = [("container-runtime", 26), ("pod-infra-container-image", 34)];
    written_until.into_iter().filter(|(_, last)| version.minor <= *last).map(|(name, _)| name).collect()
}

pub fn kubelet_config(max_pods: Option<u64>) -> Value {
    json!({ "kind": "KubeletConfiguration", "maxPods": max_pods.unwrap_or(110) })
}

impl Edits {
    /// What is left of them once kubeadm has written the files.
    pub fn of(overrides: &Overrides) -> Self {
        let words = overrides.patches.get(API_SERVER).into_iter().flat_map(pod::words);
        Self {
            flags: words
                .filter(|word| word.starts_with("--") && !word.starts_with("--written-by"))
                .map(str::to_owned)
                .collect(),
            max_pods: overrides.patches.get("kubeletconfiguration").and_then(|patch| patch["maxPods"].as_u64()),
        }
    }
}
