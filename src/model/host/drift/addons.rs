//! The merge of CoreDNS's and kube-proxy's objects.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::document::{flatten, merge_patch, remove, same};
use super::edit::{KUBECONFIG, Kind, Merged, short, shown};
use super::merge::Change;
use super::pod;
use crate::model::k8s::image::{tag, with_tag};
use crate::model::k8s::request::Request;
use crate::model::upgrade::version::Version;

/// What a controller, the API server or kubeadm's own migration looks after.
const UNMERGED: [(&str, &str); 13] = [
    ("", "status"),
    ("", "secrets"),
    ("/spec", "replicas"),
    ("/spec", "clusterIP"),
    ("/spec", "clusterIPs"),
    ("/spec", "ipFamilies"),
    ("/spec", "ipFamilyPolicy"),
    ("/spec/template/spec", "serviceAccount"),
    ("/data", "Corefile"),
    ("/data", "config.conf"),
    ("/metadata/annotations", "deployment.kubernetes.io/revision"),
    ("/metadata/annotations", "deprecated.daemonset.template.generation"),
    ("/metadata/annotations", "kubeadm.kubernetes.io/component-config.hash"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Addon {
    CoreDns,
    KubeProxy,
}

impl Addon {
    pub const ALL: [Self; 2] = [Self::CoreDns, Self::KubeProxy];

    /// Of its workload, and of kubeadm's phase.
    pub fn name(self) -> &'static str {
        match self {
            Self::CoreDns => "coredns",
            Self::KubeProxy => "kube-proxy",
        }
    }

    /// In a ClusterConfiguration.
    pub fn key(self) -> &'static str {
        match self {
            Self::CoreDns => "dns",
            Self::KubeProxy => "proxy",
        }
    }

    pub fn object(self) -> String {
        format!("kube-system/{}", self.name())
    }

    fn owns(self, path: &str) -> bool {
        path.contains("dns") == (self == Self::CoreDns)
    }
}

/// By their paths in the API.
pub type Objects = BTreeMap<String, Value>;

pub fn objects(documents: impl IntoIterator<Item = Value>) -> Objects {
    let entry = |mut object: Value| {
        let (group, metadata) = (object["apiVersion"].as_str()?, &object["metadata"]);
        let root = if group.contains('/') { "apis" } else { "api" };
        let namespace = metadata["namespace"].as_str().map(|name| format!("/namespaces/{name}")).unwrap_or_default();
        let (kind, name) = (object["kind"].as_str()?.to_lowercase(), metadata["name"].as_str()?);
        let path = format!("/{root}/{group}{namespace}/{kind}s/{name}");
        let is_wanted = |key: &String, _: &mut Value| ["name", "namespace", "labels", "annotations"].contains(&&**key);
        object["metadata"].as_object_mut()?.retain(is_wanted);
        UNMERGED.iter().for_each(|(parent, key)| remove(&mut object, parent, key));
        Some((path, object))
    };
    documents.into_iter().filter_map(entry).collect()
}

pub fn set_core_dns_tag(documents: &mut [Value], new: &str) {
    for deployment in documents.iter_mut().filter(|document| document["kind"] == "Deployment") {
        if let Some(Value::String(image)) = deployment.pointer_mut("/spec/template/spec/containers/0/image") {
            *image = with_tag(image, new);
        }
    }
}

/// `Deployment coredns`.
pub fn label(object: &Value) -> String {
    [&object["kind"], &object["metadata"]["name"]].map(|part| part.as_str().unwrap_or_default()).join(" ")
}

/// Each value that is set, with no secret.
pub fn settings(objects: &Objects) -> BTreeMap<String, String> {
    let of = |object: &Value| {
        let (label, values) = (label(object), flatten("", object).into_iter());
        values.map(move |(path, value)| (format!("{label}: {}", short(&path)), shown(&path, &value)))
    };
    objects.values().flat_map(of).collect()
}

#[derive(Clone, Debug, Default)]
pub struct Addons {
    pub base: Objects,
    pub live: Objects,
    pub new: Objects,
    /// Whether the target's kubeadm is too old to take a patch for either, or to keep kube-proxy's configuration.
    pub has_old_kubeadm: bool,
}

/// How one addon gets to the target.
#[derive(Clone, Debug, Default)]
pub struct Upgrade {
    /// By the objects' labels.
    pub merged: BTreeMap<String, Merged>,
    /// The objects that kubeadm had made, and that are gone.
    pub removed: Vec<String>,
    /// Whether kubeadm's phase runs. It takes no patch for kube-proxy, and it alone can migrate a Corefile.
    pub runs_kubeadm: bool,
    /// For kubeadm's `corednsdeployment`.
    pub patch: Option<Value>,
    /// To follow kubeadm, or to stand in for it.
    pub requests: Vec<Request>,
    /// All that changes, for the API server to try.
    pub trial: Vec<Request>,
}

impl Addons {
    pub fn upgrade(&self, addon: Addon, overwrite: bool) -> Upgrade {
        let (mut upgrade, mut after_kubeadm) = (Upgrade::default(), Vec::new());
        for (path, new) in self.new.iter().filter(|(path, _)| addon.owns(path)) {
            let Some(live) = self.live.get(path) else {
                match (self.base.get(path), path.rsplit_once('/')) {
                    (None, Some((collection, _))) => upgrade.trial.push(Request::post(collection, new.clone())),
                    _ => upgrade.removed.push(label(new)),
                }
                continue;
            };
            let mut merged = Merged::of([self.base.get(path).unwrap_or(new), live, new], overwrite, kind);
            if let Some(spec) = merged.document.pointer_mut("/spec/template/spec") {
                pod::repair(spec, &live["spec"]["template"]["spec"], &new["spec"]["template"]["spec"]);
            }
            if !same("", live, &merged.document) {
                upgrade.trial.push(Request::patch(path, merge_patch(live, &merged.document)));
            }
            match merge_patch(new, &merged.document) {
                _ if same("", new, &merged.document) => {}
                patch if new["kind"] == "Deployment" && !self.has_old_kubeadm => upgrade.patch = Some(patch),
                patch => after_kubeadm.push(Request::patch(path, patch)),
            }
            upgrade.merged.insert(label(new), merged);
        }
        match addon {
            // Another installer's, which kubeadm would make its own.
            Addon::CoreDns if !upgrade.removed.is_empty() => Upgrade { removed: upgrade.removed, ..Upgrade::default() },
            Addon::KubeProxy if self.has_old_kubeadm || !upgrade.removed.is_empty() || !after_kubeadm.is_empty() => {
                Upgrade { requests: upgrade.trial.clone(), ..upgrade }
            }
            _ => Upgrade { runs_kubeadm: true, requests: after_kubeadm, ..upgrade },
        }
    }

    /// An image of an earlier release is an upgrade that was left out, and no edit.
    pub fn overlook_lag(&mut self) {
        for (path, base) in &mut self.base {
            let image = "/spec/template/spec/containers/0/image";
            let live = self.live.get(path).and_then(|live| live.pointer(image)?.as_str()).map(tag);
            if let (Some(live), Some(written)) = (live, base.pointer_mut(image))
                && let Some(own) = written.as_str()
                && live.parse::<Version>().is_ok_and(|live| Some(live) < Version::of_image(own))
            {
                *written = json!(with_tag(own, live));
            }
        }
    }
}

fn kind(change: &Change) -> Kind {
    match &change.path {
        path if path.contains(".kubectl.kubernetes.io/") => Kind::Trace,
        path if path == KUBECONFIG => {
            let [base, live] = [&change.base, &change.live].map(|file| file.as_str().map(str::trim));
            if base == live { Kind::Outdated } else { Kind::Vital("kube-proxy reaches the API by it") }
        }
        _ if change.is_pinned() => Kind::Pinned,
        _ => Kind::Harmless,
    }
}
