//! Reads the ConfigMaps in which kubeadm describes a cluster.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::Api;
use serde_json::Value;
use tokio::net::lookup_host;
use tokio::time::timeout;

use super::client::ApiClient;
use crate::model::host::certificate;
use crate::model::k8s::ClusterConfig;
use crate::model::k8s::config::host_and_port;
use crate::model::upgrade::Version;
use crate::ports::{Answer, Fault};

pub async fn read(api: &ApiClient) -> Answer<ClusterConfig> {
    let (client, namespaces) = (api.client(), Api::<Namespace>::all(api.client()));
    let (system, server, kubeadm, kubelet, proxy_map, info) = tokio::try_join!(
        api.call(namespaces.get("kube-system")),
        api.call(client.apiserver_version()),
        document(api, "kube-system", "kubeadm-config", "ClusterConfiguration"),
        document(api, "kube-system", "kubelet-config", "kubelet"),
        config_map(api, "kube-system", "kube-proxy"),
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
        proxy: parse(proxy_map.as_ref(), "config.conf"),
        proxy_changed: proxy_map.as_ref().and_then(last_written),
        ca_fingerprints: certificate::fingerprints(&ca_pem),
        ca_pem,
        join_server,
        proxy_server: field(&parse(proxy_map.as_ref(), "kubeconfig.conf"), "server"),
        own_server_ips: resolve(host_and_port(&own_server).0).await,
        own_server,
        own_expiry: api.own_certificate().map(|own| own.expiry),
        server_version: Version::reported(&server.git_version).ok_or_else(|| missing("version"))?,
    })
}

/// Null if it is not there.
async fn document(api: &ApiClient, namespace: &str, name: &str, key: &str) -> Answer<Value> {
    Ok(parse(config_map(api, namespace, name).await?.as_ref(), key))
}

async fn config_map(api: &ApiClient, namespace: &str, name: &str) -> Answer<Option<ConfigMap>> {
    api.find(Api::namespaced(api.client(), namespace).get(name)).await
}

fn parse(map: Option<&ConfigMap>, key: &str) -> Value {
    map.and_then(|map| serde_yaml::from_str(map.data.as_ref()?.get(key)?).ok()).unwrap_or_default()
}

/// The API server notes when each writer has last changed the fields that it owns.
fn last_written(map: &ConfigMap) -> Option<Timestamp> {
    let writers = map.metadata.managed_fields.iter().flatten();
    let of_data =
        writers.filter(|writer| writer.fields_v1.as_ref().is_some_and(|fields| !fields.0["f:data"].is_null()));
    of_data.filter_map(|writer| writer.time.as_ref()).chain(&map.metadata.creation_timestamp).map(|time| time.0).max()
}

/// Behind a proxy, the name may not resolve here at all.
async fn resolve(host: &str) -> Vec<String> {
    let found = timeout(Duration::from_secs(2), lookup_host((host, 0))).await;
    found.into_iter().flatten().flatten().map(|address| address.ip().to_string()).collect()
}
