//! kubeadm's configurations and arguments. They are written as JSON, in which `yes` stays a string.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::model::config::ClusterConfig;
use crate::model::host::{ControlPlane, Facts};
use crate::model::version::Version;
use crate::plan::Kubeadm;
use crate::world::Join;

const API_VERSION: &str = "kubeadm.k8s.io/v1beta4";

/// The cluster's own settings, at another version.
pub fn cluster_at(config: &ClusterConfig, version: Version) -> Value {
    let mut cluster = config.kubeadm.as_object().cloned().unwrap_or_default();
    cluster.insert("kubernetesVersion".to_owned(), json!(format!("v{version}")));
    Value::Object(cluster)
}

/// What makes kubeadm write this control plane's manifests, for a version.
pub fn manifests(
    node: &str,
    facts: &Facts,
    config: &ClusterConfig,
    options: &Kubeadm,
    version: Version,
) -> Option<String> {
    let init = json!({
        "apiVersion": config.kubeadm["apiVersion"],
        "kind": "InitConfiguration",
        "localAPIEndpoint": endpoint(facts.control_plane.as_ref()?),
        "nodeRegistration": { "name": node, "criSocket": facts.cri_socket },
        "patches": patches(options),
    });
    Some(format!("---\n{init}\n---\n{}", cluster_at(config, version)))
}

/// Discovery is by a file that holds the CA, so the join need not wait for a controller manager
/// to sign the token. The Node already has its taints; an absent list would make kubeadm add one.
pub fn join(join: &Join<'_>, discovery_file: &str, options: &Kubeadm) -> Value {
    let mut ignored = options.ignore_preflight_errors.clone();
    if !ignored.iter().any(|check| check.eq_ignore_ascii_case("all")) {
        // The node's own static pods are already back.
        ignored.push("DirAvailable--etc-kubernetes-manifests".to_owned());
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
        "patches": patches(options),
        // With a token that has been revoked, kubeadm would wait five minutes to fail.
        "timeouts": { "tlsBootstrap": "2m" },
    })
}

pub fn discovery(config: &ClusterConfig) -> Value {
    let cluster =
        json!({ "server": config.join_server, "certificate-authority-data": BASE64_STANDARD.encode(&config.ca_pem) });
    json!({ "apiVersion": "v1", "kind": "Config", "clusters": [{ "name": "", "cluster": cluster }] })
}

fn endpoint(listens: &ControlPlane) -> Value {
    json!({ "advertiseAddress": listens.advertise_address, "bindPort": listens.port })
}

fn patches(options: &Kubeadm) -> Value {
    json!(options.patches.as_ref().map(|directory| json!({ "directory": directory.0 })))
}
