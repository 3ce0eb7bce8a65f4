//! The merge of a kubelet's configuration, which kubeadm writes from the kubelet-config ConfigMap.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::document::{merge_patch, remove, same};
use super::edit::{Kind, Merged};
use super::merge::merge;
use crate::model::k8s::config::FAIL_CGROUP_V1;

/// kubeadm's choice on a machine with systemd-resolved.
const RESOLVED: &str = "/run/systemd/resolve/resolv.conf";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KubeletConfig {
    pub live: Value,
    /// The ConfigMap's, from before the cluster was advanced.
    pub shared: Value,
    /// Those of `kubeadm.patches`: each a merge patch, or the list of a JSON patch.
    pub patches: Vec<Value>,
}

impl KubeletConfig {
    /// `shared` is the ConfigMap's as it is now. A patch that is new to the plan is meant to apply, so
    /// the lack of its values is no edit.
    pub fn merge(&self, shared: &Value, overwrite: bool) -> Merged {
        let (base, new) = (self.written(&self.shared), self.written(shared));
        let mut live = merge(&self.for_machine(self.shared.clone()), &self.live, &base, &mut |change| change.live);
        // It is set in the ConfigMap for the sake of the upgrade, so no node has it yet.
        if base[FAIL_CGROUP_V1] == false && live.is_object() && live[FAIL_CGROUP_V1].is_null() {
            live[FAIL_CGROUP_V1] = false.into();
        }
        Merged::of([&base, &live, &new], overwrite, |_| Kind::Ordinary)
    }

    /// The patch with which kubeadm writes `wanted`, if it needs one.
    pub fn patch_for(&self, shared: &Value, wanted: &Value) -> Option<Value> {
        let written = self.written(shared);
        (!same("", &written, wanted)).then(|| merge_patch(&written, wanted))
    }

    /// What kubeadm writes here from that document.
    pub fn written(&self, shared: &Value) -> Value {
        let mut config = shared.clone();
        for patch in &self.patches {
            match json_patch::Patch::deserialize(patch) {
                // One that does not apply fails in kubeadm, with a better account of why.
                Ok(operations) => drop(json_patch::patch(&mut config, &operations)),
                Err(_) => json_patch::merge(&mut config, patch),
            }
        }
        self.for_machine(config)
    }

    /// With what kubeadm sets for each machine as this one has it.
    fn for_machine(&self, mut config: Value) -> Value {
        let is_resolved = self.live["resolvConf"] == RESOLVED && config["resolvConf"].is_null();
        for key in ["containerRuntimeEndpoint"].into_iter().chain(is_resolved.then_some("resolvConf")) {
            remove(&mut config, "", key);
            if let (Some(fields), Some(own)) = (config.as_object_mut(), self.live.get(key)) {
                fields.insert(key.to_owned(), own.clone());
            }
        }
        config
    }
}
