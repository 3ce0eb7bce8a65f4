//! What a cluster says about itself: its identity, its addresses and kubeadm's settings.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::image::{FROZEN_REGISTRY, REGISTRY};
use crate::model::upgrade::version::Version;

/// In a KubeletConfiguration.
pub const FAIL_CGROUP_V1: &str = "failCgroupV1";

#[derive(Clone, Debug, Default)]
pub struct ClusterConfig {
    /// The UID of kube-system, which lasts as long as the cluster.
    pub id: String,
    /// The ClusterConfiguration in `kubeadm-config`.
    pub kubeadm: Value,
    /// The KubeletConfiguration in `kubelet-config`.
    pub kubelet: Value,
    /// The KubeProxyConfiguration in `kube-proxy`.
    pub proxy: Value,
    /// When that ConfigMap's data was last written, if it is there.
    pub proxy_changed: Option<Timestamp>,
    /// The cluster's CA bundle, and a fingerprint of each certificate in it.
    pub ca_pem: String,
    pub ca_fingerprints: Vec<String>,
    /// The URL that `cluster-info` gives to joining nodes.
    pub join_server: String,
    /// The URL in kube-proxy's kubeconfig.
    pub proxy_server: Option<String>,
    /// The URL that kupgrade itself uses, and the addresses that it resolves to here.
    pub own_server: String,
    pub own_server_ips: Vec<String>,
    /// When the client certificate in kupgrade's kubeconfig expires, if it has one.
    pub own_expiry: Option<Timestamp>,
    /// What that server says it runs.
    pub server_version: Version,
}

impl ClusterConfig {
    pub fn text(&self, pointer: &str) -> Option<&str> {
        self.kubeadm.pointer(pointer)?.as_str().filter(|text| !text.is_empty())
    }

    /// The version that a joining control plane would run. It need not be what runs now.
    pub fn version(&self) -> Option<Version> {
        Version::reported(self.text("/kubernetesVersion")?)
    }

    pub fn endpoint(&self) -> Option<&str> {
        self.text("/controlPlaneEndpoint")
    }

    pub fn certificates_dir(&self) -> &str {
        self.text("/certificatesDir").unwrap_or("/etc/kubernetes/pki").trim_end_matches('/')
    }

    pub fn image_repository(&self) -> &str {
        self.text("/imageRepository").filter(|own| *own != FROZEN_REGISTRY).unwrap_or(REGISTRY)
    }

    pub fn names_frozen_registry(&self) -> bool {
        self.text("/imageRepository") == Some(FROZEN_REGISTRY)
    }

    /// Names and values, for the component at that JSON pointer. v1beta3 has a map of them, and v1beta4 a list.
    pub fn extra_args(&self, component: &str) -> Vec<(&str, &str)> {
        match self.kubeadm.pointer(&format!("{component}/extraArgs")) {
            Some(Value::Array(args)) => args
                .iter()
                .filter_map(|arg| Some((arg["name"].as_str()?, arg["value"].as_str().unwrap_or_default())))
                .collect(),
            Some(Value::Object(args)) => {
                args.iter().filter_map(|(name, value)| Some((&**name, value.as_str()?))).collect()
            }
            _ => Vec::new(),
        }
    }

    pub fn tolerates_cgroup_v1(&self) -> bool {
        self.kubelet[FAIL_CGROUP_V1] == false
    }

    pub fn has_local_etcd(&self) -> bool {
        self.kubeadm.pointer("/etcd/external").is_none_or(Value::is_null)
    }

    pub fn pinned_etcd(&self) -> Option<Version> {
        Version::reported(self.text("/etcd/local/imageTag")?)
    }

    /// Whether kubeadm has been told to leave the `dns` or the `proxy` addon alone.
    pub fn disables(&self, addon: &str) -> bool {
        self.kubeadm[addon]["disabled"] == true
    }

    /// For this command only: the ConfigMap stays as it is.
    pub fn disable(&mut self, addon: &str) {
        json_patch::merge(&mut self.kubeadm, &json!({ addon: { "disabled": true } }));
    }

    pub fn disables_leader_election(&self) -> bool {
        self.extra_args("/controllerManager").contains(&("leader-elect", "false"))
    }

    pub fn bootstraps_serving_certificates(&self) -> bool {
        self.kubelet["serverTLSBootstrap"] == true
    }
}

/// The host and port in `https://host:port/path`, `host:port`, `[::1]:port` or `host`.
pub fn host_and_port(address: &str) -> (&str, Option<u16>) {
    // With no scheme, a URI may have no path. A bare IPv6 address is no URI at all.
    let address =
        address.split_once('/').filter(|_| !address.contains("://")).map_or(address, |(authority, _)| authority);
    let Ok(uri) = address.parse::<http::Uri>() else { return (address, None) };
    let host = uri.host().and_then(|host| address.matches(host.trim_matches(['[', ']'])).next());
    (host.unwrap_or(address), uri.port_u16())
}

/// For an API server, whose port is kubeadm's default unless the address has one.
pub fn api_host_and_port(address: &str) -> (&str, u16) {
    let (host, port) = host_and_port(address);
    (host, port.unwrap_or(6443))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_split_in_every_spelling() {
        assert_eq!(host_and_port("https://10.0.0.2:2380"), ("10.0.0.2", Some(2380)));
        assert_eq!(host_and_port("https://[fd00::2]:6443/x"), ("fd00::2", Some(6443)));
        assert_eq!(host_and_port("API.example:6443"), ("API.example", Some(6443)));
        assert_eq!(host_and_port("https://api.example/k8s:1"), ("api.example", None));
        assert_eq!(host_and_port("[::1]:6443"), ("::1", Some(6443)));
        assert_eq!(host_and_port("api.example:6443/"), ("api.example", Some(6443)));
        assert_eq!(host_and_port("::1"), ("::1", None));
        assert_eq!(host_and_port("fd00::2"), ("fd00::2", None));
        assert_eq!(host_and_port("api.example"), ("api.example", None));
    }
}
