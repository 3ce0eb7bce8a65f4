//! kubeadm's configurations and arguments. They are written as JSON, in which `yes` stays a string.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::model::host::ControlPlane;
use crate::model::host::drift::addons::Addon;
use crate::model::host::drift::document::list;
use crate::model::host::drift::node::NAMED_CERTIFICATES;
use crate::model::k8s::{ClusterConfig, ETCD};
use crate::model::upgrade::{Trait, Version};
use crate::plan::Plan;
use crate::planner::arguments::ignored_checks;
use crate::ports::{Generate, Host, Join};

const V1BETA3: &str = "kubeadm.k8s.io/v1beta3";
const V1BETA4: &str = "kubeadm.k8s.io/v1beta4";
const WITH_EXTRA_ARGS: [&str; 4] = ["/apiServer", "/controllerManager", "/scheduler", "/etcd/local"];

/// The cluster's own settings, at another version.
pub fn cluster_at(config: &ClusterConfig, version: Version) -> Value {
    cluster_for(config, version, version)
}

/// The same, in a form that another `kubeadm` reads.
pub fn cluster_for(config: &ClusterConfig, version: Version, kubeadm: Version) -> Value {
    let mut cluster = Value::Object(config.kubeadm.as_object().cloned().unwrap_or_default());
    cluster["kubernetesVersion"] = json!(format!("v{version}"));
    if config.names_frozen_registry() {
        cluster["imageRepository"] = json!(config.image_repository());
    }
    let api_version = match cluster["apiVersion"].as_str() {
        Some(V1BETA4) if !kubeadm.has(Trait::ReadsV1Beta4) => V1BETA3,
        Some(V1BETA3) if kubeadm.has(Trait::NoV1Beta3) => V1BETA4,
        _ => return cluster,
    };
    // kubeadm only warns of the fields that the other version lacks.
    cluster["apiVersion"] = json!(api_version);
    for component in WITH_EXTRA_ARGS {
        if let Some(args) = cluster.pointer_mut(&format!("{component}/extraArgs")) {
            *args = extra_args(api_version, config.extra_args(component));
        }
    }
    cluster
}

fn extra_args(api_version: &str, args: Vec<(&str, &str)>) -> Value {
    match api_version {
        V1BETA3 => args.into_iter().collect(),
        _ => args.into_iter().map(|(name, value)| json!({ "name": name, "value": value })).collect(),
    }
}

/// An older kubeadm prints an addon only from flags, and not from a configuration.
pub fn addon_flags(addon: Addon, Generate { facts, config, version, .. }: Generate<'_>) -> String {
    let (listens, version) = (facts.control_plane.as_ref(), format!("v{version}"));
    let port = listens.map(|listens| listens.port.to_string());
    let own = match addon {
        Addon::CoreDns => [
            ("image-repository", config.text("/dns/imageRepository")),
            ("service-cidr", config.text("/networking/serviceSubnet")),
            ("service-dns-domain", config.text("/networking/dnsDomain")),
        ],
        Addon::KubeProxy => [
            ("control-plane-endpoint", config.endpoint()),
            ("apiserver-advertise-address", listens.map(|listens| &*listens.advertise_address)),
            ("apiserver-bind-port", port.as_deref()),
        ],
    };
    let flags = [("kubernetes-version", Some(&*version)), ("image-repository", Some(config.image_repository()))]
        .into_iter()
        .chain(own);
    flags.filter_map(|(name, value)| Some(format!("--{name}={}", value?))).collect::<Vec<_>>().join(" ")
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
    let cluster = with_names(cluster_at(join.config, version), &join.overrides.extra_names);
    let phases: Vec<String> =
        join.overrides.extra_names.keys().map(|certificate| certificate.replace('/', "-")).collect();
    [phases.join(" "), init(join.node, join.control_plane, join.cri_socket, None, &cluster).unwrap_or_default()]
}

/// For whichever kubeadm signs certificates on a control plane. One that is older than the cluster refuses its version.
pub fn for_certificates(Host { node, facts, config }: Host<'_>, running: Version, names: &Names) -> String {
    let version = facts.kubeadm.map_or(running, |installed| installed.min(running));
    let cluster = with_names(cluster_for(config, version, version), names);
    init(node, facts.control_plane.as_ref(), facts.cri_socket.as_deref(), None, &cluster)
        .unwrap_or_else(|| cluster.to_string())
}

/// By certificate.
type Names = BTreeMap<String, BTreeSet<String>>;

fn with_names(mut cluster: Value, names: &Names) -> Value {
    for (certificate, place) in NAMED_CERTIFICATES {
        let Some(extra) = names.get(certificate) else { continue };
        let configured = list(place.iter().fold(&cluster, |value, key| &value[key])).iter().cloned();
        let names = Value::Array(configured.chain(extra.iter().map(|name| json!(name))).collect());
        json_patch::merge(&mut cluster, &place.iter().rfold(names, |value, key| json!({ *key: value })));
    }
    cluster
}

/// Discovery is by a file that holds the CA, so the join need not wait for a controller manager
/// to sign the token. The Node already has its taints; an absent list would make kubeadm add one.
pub fn join(join: &Join<'_>, to: Version, discovery_file: &str, patches: &str, plan: &Plan) -> Value {
    // The node's own static pods are already back.
    let mut more = vec!["DirAvailable--etc-kubernetes-manifests"];
    // An etcd whose data is elsewhere may have left its old data in kubeadm's place for it.
    let etcd = format!(
        "DirAvailable-{}",
        join.config.text("/etcd/local/dataDir").unwrap_or("/var/lib/etcd").replace('/', "-")
    );
    more.extend(join.overrides.patches.contains_key(ETCD).then_some(&*etcd));
    let api_version = if to.has(Trait::ReadsV1Beta4) { V1BETA4 } else { V1BETA3 };
    let flags = join.kubelet_flags.iter().map(|flag| (&*flag.name, &*flag.value)).collect();
    let mut config = json!({
        "apiVersion": api_version,
        "kind": "JoinConfiguration",
        "discovery": { "file": { "kubeConfigPath": discovery_file }, "tlsBootstrapToken": join.token.0 },
        "nodeRegistration": {
            "name": join.node,
            "criSocket": "@CRI_SOCKET@",
            "taints": [],
            "kubeletExtraArgs": extra_args(api_version, flags),
            "ignorePreflightErrors": ignored_checks(plan, join.config, to, &more),
        },
        "controlPlane": join.control_plane.map(|listens| json!({ "localAPIEndpoint": endpoint(listens) })),
        "patches": { "directory": patches },
    });
    if api_version == V1BETA4 {
        // With a token that has been revoked, kubeadm would wait five minutes to fail.
        config["timeouts"] = json!({ "tlsBootstrap": "2m" });
    }
    config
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kubeadm_gets_a_configuration_that_it_reads() {
        let at = |kubeadm: Value, minor| {
            cluster_at(&ClusterConfig { kubeadm, ..ClusterConfig::default() }, Version::new(1, minor, 0))
        };
        let old = json!({ "apiVersion": V1BETA3, "imageRepository": "k8s.gcr.io", "etcd": { "local": { "extraArgs": { "a": "1" } } } });
        assert_eq!(at(old.clone(), 36)["etcd"], old["etcd"]);
        let new = at(old.clone(), 37);
        assert_eq!((&new["apiVersion"], &new["imageRepository"]), (&json!(V1BETA4), &json!("registry.k8s.io")));
        assert_eq!(new["etcd"]["local"]["extraArgs"], json!([{ "name": "a", "value": "1" }]));
        let again = at(new, 30);
        assert_eq!((&again["apiVersion"], &again["etcd"]), (&old["apiVersion"], &old["etcd"]));
    }
}
