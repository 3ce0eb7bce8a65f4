//! kubeadm's configurations and arguments. They are written as JSON, in which `yes` stays a string.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::model::host::ControlPlane;
use crate::model::host::drift::document::list;
use crate::model::host::drift::node::NAMED_CERTIFICATES;
use crate::model::k8s::{ClusterConfig, ETCD};
use crate::model::upgrade::Version;
use crate::plan::Kubeadm;
use crate::ports::Join;

const API_VERSION: &str = "kubeadm.k8s.io/v1beta4";

/// The cluster's own settings, at another version.
pub fn cluster_at(config: &ClusterConfig, version: Version) -> Value {
    let mut cluster = config.kubeadm.as_object().cloned().unwrap_or_default();
    cluster.insert("kubernetesVersion".to_owned(), json!(format!("v{version}")));
    Value::Object(cluster)
}

/// The documents that make kubeadm write this control plane's files.
pub fn init(
    node: &str,
    listens: Option<&ControlPlane>,
    socket: Option<&str>,
    patches: Option<&str>,
    cluster: &Value,
) -> Option<String> {
    let init = json!({
        "apiVersion": cluster["apiVersion"],
        "kind": "InitConfiguration",
        "localAPIEndpoint": endpoint(listens?),
        "nodeRegistration": { "name": node, "criSocket": socket },
        "patches": patches.map(|directory| json!({ "directory": directory })),
    });
    Some(format!("---\n{init}\n---\n{cluster}"))
}

/// The certificates that are to have more names, as kubeadm's phases call them, and the configuration that has those.
pub fn certificates(join: &Join<'_>, version: Version) -> [String; 2] {
    let (mut cluster, mut phases) = (cluster_at(join.config, version), Vec::new());
    for (certificate, place) in NAMED_CERTIFICATES {
        let Some(extra) = join.overrides.extra_names.get(certificate) else { continue };
        let configured = list(place.iter().fold(&cluster, |value, key| &value[key])).iter().cloned();
        let names = Value::Array(configured.chain(extra.iter().map(|name| json!(name))).collect());
        json_patch::merge(&mut cluster, &place.iter().rfold(names, |value, key| json!({ *key: value })));
        phases.push(certificate.replace('/', "-"));
    }
    [phases.join(" "), init(join.node, join.control_plane, join.cri_socket, None, &cluster).unwrap_or_default()]
}

/// Discovery is by a file that holds the CA, so the join need not wait for a controller manager
/// to sign the token. The Node already has its taints; an absent list would make kubeadm add one.
pub fn join(join: &Join<'_>, discovery_file: &str, patches: &str, options: &Kubeadm) -> Value {
    let mut ignored = options.ignore_preflight_errors.clone();
    if !ignored.iter().any(|check| check.eq_ignore_ascii_case("all")) {
        // The node's own static pods are already back.
        ignored.push("DirAvailable--etc-kubernetes-manifests".to_owned());
        // An etcd whose data is elsewhere may have left its old data in kubeadm's place for it.
        if join.overrides.patches.contains_key(ETCD) {
            let directory = join.config.kubeadm["etcd"]["local"]["dataDir"].as_str().unwrap_or("/var/lib/etcd");
            ignored.push(format!("DirAvailable-{}", directory.replace('/', "-")));
        }
    }
    json!({
        "apiVersion": API_VERSION,
        "kind": "JoinConfiguration",
        "discovery": { "file": { "kubeConfigPath": discovery_file }, "tlsBootstrapToken": join.token.0 },
        "nodeRegistration": {
            "name": join.node,
            "criSocket": "@CRI_SOCKET@",
            "taints": [],
            "kubeletExtraArgs": join.kubelet_flags,
            "ignorePreflightErrors": ignored,
        },
        "controlPlane": join.control_plane.map(|listens| json!({ "localAPIEndpoint": endpoint(listens) })),
        "patches": { "directory": patches },
        // With a token that has been revoked, kubeadm would wait five minutes to fail.
        "timeouts": { "tlsBootstrap": "2m" },
    })
}

/// With the token, since an API server may refuse anonymous requests.
pub fn discovery(join: &Join<'_>) -> Value {
    let cluster =
        json!({ "server": join.server, "certificate-authority-data": BASE64_STANDARD.encode(&join.config.ca_pem) });
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{ "name": "cluster", "cluster": cluster }],
        "users": [{ "name": "bootstrap", "user": { "token": join.token.0 } }],
        "contexts": [{ "name": "join", "context": { "cluster": "cluster", "user": "bootstrap" } }],
        "current-context": "join",
    })
}

fn endpoint(listens: &ControlPlane) -> Value {
    json!({ "advertiseAddress": listens.advertise_address, "bindPort": listens.port })
}
