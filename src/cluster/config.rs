//! Reads the ConfigMaps in which kubeadm describes a cluster.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::Api;
use serde_json::Value;
use tokio::net::lookup_host;
use tokio::time::timeout;

use super::client::ApiClient;
use super::tls;
use crate::model::host::certificate;
use crate::model::k8s::ClusterConfig;
use crate::model::k8s::config::host_and_port;
use crate::model::upgrade::Version;
use crate::ports::{Answer, Fault};

pub async fn read(api: &ApiClient) -> Answer<ClusterConfig> {
    let (client, namespaces) = (api.client(), Api::<Namespace>::all(api.client()));
    let (system, server, kubeadm, kubelet, proxy, proxy_config, info) = tokio::try_join!(
        api.call(namespaces.get("kube-system")),
        api.call(client.apiserver_version()),
        document(api, "kube-system", "kubeadm-config", "ClusterConfiguration"),
        document(api, "kube-system", "kubelet-config", "kubelet"),
        document(api, "kube-system", "kube-proxy", "kubeconfig.conf"),
        document(api, "kube-system", "kube-proxy", "config.conf"),
        document(api, "kube-public", "cluster-info", "kubeconfig"),
    )?;
    let missing = |what: &str| Fault::Refused(format!("it has no usable {what}, so kubeadm does not manage it"));
    let field = |kubeconfig: &Value, name: &str| kubeconfig["clusters"][0]["cluster"][name].as_str().map(str::to_owned);
    let ca = field(&info, "certificate-authority-data")
        .and_then(|data| String::from_utf8(BASE64_STANDARD.decode(data).ok()?).ok());
    let own_server = api.server.clone();
    let kubeadm =
        Some(kubeadm).filter(Value::is_object).ok_or_else(|| missing("ConfigMap kube-system/kubeadm-config"))?;
    let (ca_pem, join_server) =
        ca.zip(field(&info, "server")).ok_or_else(|| missing("ConfigMap kube-public/cluster-info"))?;
    Ok(ClusterConfig {
        id: system.metadata.uid.unwrap_or_default(),
        kubeadm,
        kubelet,
        proxy: proxy_config,
        ca_fingerprints: certificate::fingerprints(&ca_pem),
        ca_pem,
        join_server,
        proxy_server: field(&proxy, "server"),
        own_server_ips: resolve(host_and_port(&own_server).0).await,
        own_server,
        own_expiry: tls::own_certificate(&api.config().auth_info).and_then(|pem| certificate::expiry(&pem)),
        server_version: Version::reported(&server.git_version).ok_or_else(|| missing("version"))?,
    })
}

/// Null if it is not there.
async fn document(api: &ApiClient, namespace: &str, name: &str, key: &str) -> Answer<Value> {
    let map = api.find(Api::<ConfigMap>::namespaced(api.client(), namespace).get(name)).await?;
    Ok(map.and_then(|map| serde_yaml::from_str(map.data?.get(key)?).ok()).unwrap_or_default())
}

/// Behind a proxy, the name may not resolve here at all.
async fn resolve(host: &str) -> Vec<String> {
    let found = timeout(Duration::from_secs(2), lookup_host((host, 0))).await;
    found.into_iter().flatten().flatten().map(|address| address.ip().to_string()).collect()
}
