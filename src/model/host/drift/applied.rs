//! What `configure` changes on a node. It is the same three-way merge, with what the node was last given as its base.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::document::{flatten, same};
use super::edit::{Edit, Kind, Merged, short, shown};
use super::kubelet::KubeletConfig;
use super::merge::{Change, merge};
use super::node::{NAMED_CERTIFICATES, usual_names};
use super::pod;
use crate::model::host::facts::{Documents, Facts, Generated, KUBELET_CONFIG, manifest_file};
use crate::model::k8s::cluster::{API_SERVER, COMPONENTS, ETCD};
use crate::model::k8s::config::ClusterConfig;
use crate::model::k8s::image::{in_open_registry, tag, with_tag};
use crate::model::output::words;

/// Beside the components' manifests, the parts of a node are these two, and the names in each of `NAMED_CERTIFICATES`.
pub const KUBELET: &str = "kubelet";
pub const PROXY: &str = "kube-proxy";
const DEFAULTED: [&str; 9] = [
    "authentication",
    "authorization",
    "cgroupDriver",
    "clusterDNS",
    "clusterDomain",
    "healthzBindAddress",
    "healthzPort",
    "rotateCertificates",
    "staticPodPath",
];
const LONGEST_VALUE: usize = 300;

/// A part, and a path in it.
pub type Place = (String, String);

/// One node's parts, as they are and as the ConfigMaps would have them.
#[derive(Clone, Debug, Default)]
pub struct Comparison {
    pub live: Documents,
    pub wanted: Documents,
}

#[derive(Clone, Debug, Default)]
pub struct Reconfiguration {
    /// The parts that change, as they are to be.
    pub documents: Documents,
    /// With the part that each is in.
    pub edits: Vec<(String, Edit)>,
}

/// One line of a diff.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct SettingChange {
    pub file: String,
    pub setting: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

pub fn is_certificate(part: &str) -> bool {
    NAMED_CERTIFICATES.iter().any(|(own, _)| *own == part)
}

pub fn file_of(part: &str, config: &ClusterConfig) -> String {
    match part {
        KUBELET => KUBELET_CONFIG.to_owned(),
        PROXY => PROXY.to_owned(),
        _ if is_certificate(part) => format!("{}/{part}.crt", config.certificates_dir()),
        _ => manifest_file(part),
    }
}

impl Comparison {
    /// `generated` is what kubeadm writes from the present kubeadm-config.
    pub fn of(node: &str, facts: &Facts, generated: &Generated, config: &ClusterConfig) -> Self {
        let mut all = Self::default();
        let mut add = |part: &str, live: Value, wanted: Value| {
            all.live.insert(part.to_owned(), live);
            all.wanted.insert(part.to_owned(), wanted);
        };
        for (component, written) in &generated.manifests {
            let Some(live) = facts.manifests.get(component) else { continue };
            let written = with_version_of(live, written);
            let but_for_traces = &mut |change: Change| match pod::kind(component, live, &change) {
                Kind::Trace | Kind::Outdated => change.live,
                _ => change.new,
            };
            add(component, live.clone(), merge(&written, live, &written, but_for_traces));
        }
        for (certificate, place) in NAMED_CERTIFICATES {
            let is_kubeadms = !generated.manifests.is_empty() && (place[0] != ETCD || config.has_local_etcd());
            let Some(live) = facts.certificate_names.get(certificate).filter(|_| is_kubeadms) else { continue };
            let [live, wanted] = [live, &usual_names(node, facts, config, place)]
                .map(|names| names.iter().map(|name| (name.clone(), json!("named"))).collect::<Map<_, _>>().into());
            add(certificate, live, wanted);
        }
        if !(facts.has_own_kubelet_config() || facts.kubelet_config.is_null() || config.kubelet.is_null()) {
            let (live, patches) = (facts.kubelet_config.clone(), generated.kubelet_patches.clone());
            let kubelet = KubeletConfig { live, patches, ..KubeletConfig::default() };
            add(
                KUBELET,
                facts.kubelet_config.clone(),
                kubelet.written(&with_defaults(&config.kubelet, &facts.kubelet_config)),
            );
        }
        all
    }

    /// Each place at which the node is not as the ConfigMaps would have it.
    pub fn differences(&self) -> BTreeMap<Place, Change> {
        let mut differences = BTreeMap::new();
        self.guess(|place, change| differences.insert(place.clone(), change.clone()).is_some());
        differences
    }

    /// A base for a node that has no record. Each difference that is not `of_config_map` is then a hand edit.
    pub fn guess(&self, mut of_config_map: impl FnMut(&Place, &Change) -> bool) -> Documents {
        let base = |((part, wanted), live): ((&String, &Value), &Value)| {
            let earlier = &mut |change: Change| match of_config_map(&(part.clone(), change.path.clone()), &change) {
                true => change.live,
                false => change.new,
            };
            (part.clone(), merge(wanted, live, wanted, earlier))
        };
        self.wanted.iter().zip(self.live.values()).map(base).collect()
    }

    pub fn merge(&self, base: &Documents, overwrite: bool) -> Reconfiguration {
        let mut all = Reconfiguration::default();
        for ((part, wanted), live) in self.wanted.iter().zip(self.live.values()) {
            let base = with_version_of(live, base.get(part).unwrap_or(wanted));
            let Merged { document, edits } = match &**part {
                KUBELET => Merged::of([&base, live, wanted], overwrite, |_| Kind::Ordinary),
                _ if is_certificate(part) => Merged::of([&base, live, wanted], overwrite, |_| Kind::Harmless),
                _ => pod::merge(part, [&base, live, wanted], overwrite),
            };
            let document = with_version_of(live, &document);
            all.documents.extend((!same("", live, &document)).then(|| (part.clone(), document)));
            all.edits.extend(edits.into_iter().map(|edit| (part.clone(), edit)));
        }
        all
    }

    /// Each value that those documents change: where, from what, and to what.
    pub fn changes(&self, documents: &Documents) -> BTreeMap<Place, [Option<String>; 2]> {
        documents.iter().flat_map(|(part, new)| changes(part, &self.live[part], new)).collect()
    }
}

pub fn changes(part: &str, old: &Value, new: &Value) -> BTreeMap<Place, [Option<String>; 2]> {
    let [old, new] = [old, new].map(|document| flatten("", document));
    let paths: BTreeSet<&String> =
        old.keys().chain(new.keys()).filter(|path| old.get(*path) != new.get(*path)).collect();
    let change =
        |path: &String| ((part.to_owned(), path.clone()), [&old, &new].map(|values| values.get(path).cloned()));
    paths.into_iter().map(change).collect()
}

impl Reconfiguration {
    pub fn restarts(&self) -> Vec<&'static str> {
        restarts(self.documents.keys())
    }
}

/// The components that restart when those parts change. An API server whose etcd is away would hang its callers.
pub fn restarts<'a>(parts: impl IntoIterator<Item = &'a String>) -> Vec<&'static str> {
    let parts: Vec<&String> = parts.into_iter().collect();
    let of_etcd = parts.iter().any(|part| part.starts_with(ETCD));
    let restarts = |component: &&str| match *component {
        ETCD => of_etcd,
        API_SERVER if of_etcd || parts.iter().any(|part| is_certificate(part)) => true,
        _ => parts.iter().any(|part| part == component),
    };
    [ETCD].into_iter().chain(COMPONENTS).filter(restarts).collect()
}

impl SettingChange {
    /// With no secret.
    pub fn of(((part, path), values): (Place, [Option<String>; 2]), config: &ClusterConfig) -> Self {
        let show = |value: String| words::shortened(&shown(&path, &value), LONGEST_VALUE);
        let (setting, [before, after]) = match is_certificate(&part) {
            true => ("name", values.map(|value| value.map(|_| path.clone()))),
            false => (short(&path), values.map(|value| value.map(show))),
        };
        Self { file: file_of(&part, config), setting: setting.to_owned(), before, after }
    }
}

/// kubeadm fills these in where a ConfigMap lacks them, so the node keeps its own.
fn with_defaults(shared: &Value, live: &Value) -> Value {
    let filled = DEFAULTED.into_iter().filter_map(|key| Some((key.to_owned(), live.get(key)?.clone())));
    let mut all = Value::Object(filled.collect());
    json_patch::merge(&mut all, shared);
    all
}

/// Only an upgrade changes a version, whatever kubeadm-config says of it.
fn with_version_of(live: &Value, pod: &Value) -> Value {
    let (mut pod, own) = (pod.clone(), pod::image(live));
    if let Some(Value::String(image)) = pod.pointer_mut("/spec/containers/0/image") {
        let retagged = with_tag(image, tag(own));
        *image = if in_open_registry(&retagged) == in_open_registry(own) { own.to_owned() } else { retagged };
    }
    pod
}
