//! With no record of what a node was last given: which of its differences come from a change to a ConfigMap.

use std::collections::BTreeMap;

use serde_json::Value;

use super::applied::{Comparison, KUBELET, Place};
use super::document::{list, same};
use super::merge::Change;
use super::node::{NAMED_CERTIFICATES, configured_names};
use super::pod;
use crate::model::k8s::cluster::{API_SERVER, CONTROLLER_MANAGER, ETCD, SCHEDULER};
use crate::model::k8s::config::ClusterConfig;
use crate::model::k8s::image::REGISTRY;

pub const SUBNET_FLAGS: [&str; 2] = ["--service-cluster-ip-range", "--cluster-cidr"];
/// kubeadm derives a component's probes and ports from these.
const LISTEN_FLAGS: [&str; 4] = ["advertise-address", "bind-address", "secure-port", "listen-metrics-urls"];

/// A difference is a ConfigMap's if that sets it, and either the node lacks it, or every node has it alike.
pub struct Origins<'a> {
    config: &'a ClusterConfig,
    /// What the nodes have where they differ: nothing, if they do not agree.
    shared: BTreeMap<Place, Option<Value>>,
}

impl<'a> Origins<'a> {
    /// Each node comes with whether it has a record. One that has may be ahead of the others.
    pub fn of(nodes: &[(&Comparison, bool)], config: &'a ClusterConfig) -> Self {
        let differences: Vec<_> = nodes.iter().map(|(comparison, _)| comparison.differences()).collect();
        let mut shared = BTreeMap::new();
        for (place, change) in differences.iter().flatten() {
            let agrees = |((comparison, has_record), own): (&(&Comparison, bool), &BTreeMap<Place, Change>)| {
                *has_record
                    || !comparison.live.contains_key(&place.0)
                    || own.get(place).is_some_and(|own| same(&place.1, &own.live, &change.live))
            };
            let value = || nodes.iter().zip(&differences).all(agrees).then(|| change.live.clone());
            shared.entry(place.clone()).or_insert_with(value);
        }
        Self { config, shared }
    }

    pub fn is_of_config_map(&self, place: &Place, change: &Change) -> bool {
        let is_alike = self.shared.get(place).is_some_and(Option::is_some);
        is_set_by(self.config, &place.0, change) && (is_alike || same(&change.path, &change.live, &Value::Null))
    }
}

/// Whether what kubeadm writes there is a ConfigMap's word, and not its own default.
pub fn is_set_by(config: &ClusterConfig, part: &str, change: &Change) -> bool {
    let path = &change.path;
    if same(path, &change.new, &Value::Null) {
        return false;
    }
    if let Some((_, place)) = NAMED_CERTIFICATES.iter().find(|(own, _)| *own == part) {
        return configured_names(config, place).any(|name| name == *path);
    }
    let section = match part {
        API_SERVER => "/apiServer",
        CONTROLLER_MANAGER => "/controllerManager",
        SCHEDULER => "/scheduler",
        ETCD => "/etcd/local",
        _ => return part == KUBELET,
    };
    let has_flag = |name: &str| config.extra_args(section).iter().any(|(own, _)| *own == name);
    let has_own_data =
        config.text("/etcd/local/dataDir").is_some_and(|own| own.trim_end_matches('/') != "/var/lib/etcd");
    let lists = |key: &str| {
        let items = list(config.kubeadm.pointer(&format!("{section}/{key}")).unwrap_or(&Value::Null));
        items.iter().filter_map(|item| item["name"].as_str()).any(|name| path.contains(&format!("[{name}]")))
    };
    match change.flag() {
        _ if pod::is_of_etcd_data(path) => has_own_data,
        Some(flag) => SUBNET_FLAGS.contains(&flag) || has_flag(flag.trim_start_matches('-')),
        None if path.contains(".volumes[") || path.contains(".volumeMounts[") => lists("extraVolumes"),
        None if path.contains(".env[") => lists("extraEnvs"),
        None if path.ends_with("].image") => config.image_repository() != REGISTRY,
        None => (path.contains("Probe.httpGet.") || path.contains(".ports[")) && LISTEN_FLAGS.into_iter().any(has_flag),
    }
}
