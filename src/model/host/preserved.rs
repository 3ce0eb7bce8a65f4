//! Which files are preserved through a reset, and which are left for the join to make anew.

use super::facts::{Facts, KUBELET_CONFIG, manifest_file};
use crate::model::k8s::cluster::{COMPONENTS, ETCD};
use crate::model::k8s::node::Role;

const KUBELET_DIR: &str = "/var/lib/kubelet/";

pub struct Preserved {
    /// Files and whole directories, where they exist.
    pub paths: Vec<String>,
    /// Never preserved, whatever refers to them.
    pub remade: Vec<String>,
    /// The node could not join without these.
    pub required: Vec<String>,
}

impl Preserved {
    pub fn of(role: Role, facts: &Facts, pki: &str) -> Self {
        let mut paths = below("/etc/kubernetes/", "manifests pki super-admin.conf");
        paths.extend(below(KUBELET_DIR, "seccomp config.json").into_iter().chain([pki.to_owned()]));
        paths.extend(named_by_kubelet(facts).map(str::to_owned));

        let mut remade = below(KUBELET_DIR, "config.yaml kubeadm-flags.env instance-config.yaml");
        remade.extend(below("/etc/kubernetes/", "kubelet.conf bootstrap-kubelet.conf"));
        remade.extend(COMPONENTS.into_iter().chain([ETCD]).map(manifest_file));
        // kubeadm can issue only what it has the CA's key for.
        let issued = facts.ca_keys.iter().flat_map(|ca| match &**ca {
            "ca" => &["apiserver", "apiserver-kubelet-client"][..],
            "front-proxy-ca" => &["front-proxy-client"],
            "etcd/ca" if facts.has_etcd_manifest => {
                &["apiserver-etcd-client", "etcd/server", "etcd/peer", "etcd/healthcheck-client"]
            }
            _ => &[],
        });
        remade.extend(issued.flat_map(|name| below(&format!("{pki}/{name}"), ".crt .key")));
        let kubeconfigs = below("/etc/kubernetes/", "admin.conf controller-manager.conf scheduler.conf");
        if facts.ca_keys.contains("ca") { &mut remade } else { &mut paths }.extend(kubeconfigs);

        if role == Role::ControlPlane {
            return Self { paths, remade, required: below(pki, "/ca.crt /sa.key") };
        }
        remade.extend([pki, "/etc/kubernetes/pki"].map(|directory| format!("{directory}/ca.crt")));
        Self { paths, remade, required: Vec::new() }
    }
}

fn below(start: &str, names: &str) -> Vec<String> {
    names.split(' ').map(|name| format!("{start}{name}")).collect()
}

/// The directories that it reads whole, and what it names in its own, which a reset empties.
fn named_by_kubelet(facts: &Facts) -> impl Iterator<Item = &str> {
    let config = facts.files.get(facts.kubelet_config_file.as_deref().unwrap_or(KUBELET_CONFIG));
    let texts = facts.running_flags.iter().map(|flag| &flag.value).chain(config);
    let words = texts.flat_map(|text| text.split([' ', '"', '\'', '\n']));
    let is_state =
        |path: &str| ["/pki", "/pods", "/plugins"].iter().any(|end| path.trim_end_matches('/').ends_with(end));
    let own = words.filter_map(|word| word.get(word.find(KUBELET_DIR)?..));
    let whole = facts
        .running_flags
        .iter()
        .filter(|flag| ["config-dir", "image-credential-provider-bin-dir"].contains(&&*flag.name));
    own.filter(move |path| *path != KUBELET_DIR && !is_state(path)).chain(whole.map(|flag| &*flag.value))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::host::facts::Flag;

    fn has(list: &[String], file: &str) -> bool {
        list.iter().any(|own| own == file)
    }

    fn control_plane(ca_keys: &[&str], has_etcd_manifest: bool) -> Preserved {
        let ca_keys = ca_keys.iter().map(ToString::to_string).collect();
        Preserved::of(Role::ControlPlane, &Facts { ca_keys, has_etcd_manifest, ..Facts::default() }, "/pki")
    }

    #[test]
    fn a_join_remakes_only_what_it_has_the_key_to_sign() {
        let all = ["ca", "front-proxy-ca", "etcd/ca"];
        let signed = [
            ("ca", "/pki/apiserver.key"),
            ("ca", "/etc/kubernetes/admin.conf"),
            ("front-proxy-ca", "/pki/front-proxy-client.crt"),
            ("etcd/ca", "/pki/etcd/peer.crt"),
        ];
        for ca in all {
            for (signer, file) in signed {
                assert_eq!(has(&control_plane(&[ca], true).remade, file), ca == signer, "{file} with {ca}");
            }
        }
        assert!(has(&control_plane(&[], true).paths, "/etc/kubernetes/admin.conf"));
        assert!(!has(&control_plane(&all, false).remade, "/pki/apiserver-etcd-client.key"));
    }

    #[test]
    fn a_control_plane_needs_its_ca_and_a_worker_is_given_it() {
        let (control_plane, worker) =
            (control_plane(&["ca"], true), Preserved::of(Role::Worker, &Facts::default(), "/pki"));
        assert_eq!(control_plane.required, ["/pki/ca.crt", "/pki/sa.key"]);
        assert!(!has(&control_plane.remade, "/pki/ca.crt") && has(&control_plane.paths, "/pki"));
        assert!(worker.required.is_empty() && has(&worker.remade, "/pki/ca.crt"));
    }

    #[test]
    fn what_the_kubelet_names_is_preserved_but_not_its_state() {
        let flags =
            [("config-dir", "/etc/kubelet.d"), ("cert-dir", "/var/lib/kubelet/pki/"), ("root-dir", KUBELET_DIR)];
        let config = "a: \"/var/lib/kubelet/own.pem\"\nb: /var/lib/kubelet/plugins\nc: /srv/other";
        let facts = Facts {
            running_flags: flags.map(|(name, value)| Flag { name: name.into(), value: value.into() }).into(),
            files: [(KUBELET_CONFIG.to_owned(), config.to_owned())].into(),
            ..Facts::default()
        };
        assert_eq!(named_by_kubelet(&facts).collect::<Vec<_>>(), ["/var/lib/kubelet/own.pem", "/etc/kubelet.d"]);
    }
}
