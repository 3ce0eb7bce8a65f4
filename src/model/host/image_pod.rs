//! A static pod whose containers only wait, so that a script can run their images' programs among their volumes.
//! The kubelet is the one way to an image that works with every container runtime, and with the API down.

use serde_json::{Value, json};

use super::drift::document::list;

/// Where each container has the script's own directory.
pub const SCRATCH: &str = "/kupgrade";

#[derive(Clone, Debug, Default)]
pub struct ImagePod {
    containers: Vec<Value>,
    volumes: Vec<Value>,
}

impl ImagePod {
    /// Adds a container with the image and the environment of a manifest's. Of its volumes it gets, read-only,
    /// those whose paths on the machine are wanted.
    pub fn add(&mut self, name: &str, manifest: &Value, is_wanted: impl Fn(&str) -> bool) {
        let (spec, mut mounts) = (&manifest["spec"], vec![json!({ "name": "kupgrade", "mountPath": SCRATCH })]);
        let real = &spec["containers"][0];
        for (number, volume) in list(&spec["volumes"]).iter().enumerate() {
            let own_name = json!(format!("{name}-{number}"));
            let own = |item: &Value, more: Value| {
                let mut item = item.clone();
                json_patch::merge(&mut item, &more);
                item
            };
            let uses = list(&real["volumeMounts"]).iter().filter(|mount| mount["name"] == volume["name"]);
            let path = volume["hostPath"]["path"].as_str();
            if path.is_none_or(&is_wanted) {
                mounts.extend(uses.map(|mount| own(mount, json!({ "name": own_name, "readOnly": path.is_some() }))));
                self.volumes.push(own(volume, json!({ "name": own_name })));
            }
        }
        mounts.push(json!({ "name": "kubeadm", "mountPath": "/kupgrade-kubeadm", "readOnly": true }));
        let mark = json!({ "name": "KUPGRADE_CONTAINER", "value": format!("@POD@/{name}") });
        self.containers.push(json!({
            "name": name,
            "image": real["image"],
            // An image may have no shell. kubeadm needs no library, and waits for good to read a pipe.
            "command": ["/kupgrade-kubeadm", "config", "images", "list", "--config", format!("{SCRATCH}/wait")],
            "env": ([list(&real["env"]), &[mark]].concat()),
            "volumeMounts": mounts,
        }));
    }

    pub fn images(&self) -> impl Iterator<Item = &str> {
        self.containers.iter().filter_map(|container| container["image"].as_str())
    }

    /// For `image-pod.sh`, which fills in the words between `@`. With no requests, it displaces no other pod.
    pub fn manifest(&self) -> Value {
        let own = [("kupgrade", "@SCRATCH@"), ("kubeadm", "@KUBEADM@")];
        let own = own.map(|(name, path)| json!({ "name": name, "hostPath": { "path": path } }));
        json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": { "name": "@POD@", "namespace": "kube-system" },
            "spec": {
                "hostNetwork": true,
                "terminationGracePeriodSeconds": 1,
                "enableServiceLinks": false,
                "tolerations": [{ "operator": "Exists" }],
                "securityContext": { "seLinuxOptions": { "type": "spc_t" } },
                "containers": self.containers,
                "volumes": ([&self.volumes[..], &own].concat()),
            },
        })
    }
}
