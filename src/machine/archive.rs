//! Which of a machine's files a restore needs: its configuration, and whatever that refers to.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::script::Report;
use crate::model::host::drift::document::list;
use crate::model::host::drift::pod::on_host;

const ALWAYS: [&str; 7] = [
    "/etc/kubernetes",
    "/etc/cni/net.d",
    "/var/lib/kubelet/pki",
    "/var/lib/kubelet/config.yaml",
    "/var/lib/kubelet/config.json",
    "/var/lib/kubelet/instance-config.yaml",
    "/var/lib/kubelet/kubeadm-flags.env",
];
/// The system's own. Of these, only a file that a flag names is taken.
#[rustfmt::skip]
const SYSTEM: [&str; 11] =
    ["/dev", "/etc/ca-certificates", "/etc/pki", "/etc/ssl", "/lib", "/proc", "/run", "/sys", "/usr", "/var/log", "/var/run"];
/// What would make another machine pass for this one, or is the system's to provide.
#[rustfmt::skip]
const MACHINES_OWN: [&str; 20] = [
    "/dev", "/proc", "/run", "/sys", "/lib", "/var/run", "/etc/cni", "/etc/group", "/etc/hostname", "/etc/hosts",
    "/etc/localtime", "/etc/machine-id", "/etc/passwd", "/etc/resolv.conf", "/etc/ssh", "/etc/network", "/etc/netplan",
    "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/var/lib/kubelet/pki",
];
#[rustfmt::skip]
const TOP_LEVEL: [&str; 14] =
    ["/", "/bin", "/boot", "/etc", "/home", "/lib64", "/mnt", "/opt", "/root", "/sbin", "/srv", "/tmp", "/usr", "/var"];
/// Of these, another machine gets only the files that are named.
const TOO_WIDE: [&str; 5] = ["/etc/kubernetes", "/etc/systemd", "/var/lib", "/var/lib/containerd", "/var/lib/kubelet"];
/// These name what a component writes.
const OUTPUT_FLAGS: [&str; 4] = ["--audit-log-path", "--data-dir", "--log-file", "--wal-dir"];

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Paths {
    pub files: BTreeSet<PathBuf>,
    pub directories: BTreeSet<PathBuf>,
    /// Every path on the host that a static pod mounts.
    pub places: BTreeSet<PathBuf>,
}

/// From the report of `configuration.sh`.
pub fn paths(report: &Report) -> Paths {
    let mut paths = Paths {
        files: paths_in(report.text("kubelet")).map(PathBuf::from).collect(),
        directories: ALWAYS.map(PathBuf::from).into(),
        places: BTreeSet::new(),
    };
    for (_, manifest) in report.under("manifest:") {
        // One that cannot be read does not run either, and is in the archive as it is.
        let pod: Value = serde_yaml::from_str(manifest.trim_start_matches('\u{feff}')).unwrap_or_default();
        let spec = &pod["spec"];
        let containers = [&spec["containers"], &spec["initContainers"]].into_iter().flat_map(list);
        containers.for_each(|container| paths.add(spec, container));
    }
    paths
}

/// Those that another machine needs in order to run the same configuration.
pub fn portable(Paths { mut files, mut directories, mut places }: Paths) -> Paths {
    let is_portable = |path: &PathBuf| {
        !TOP_LEVEL.iter().any(|top| path == Path::new(top)) && !MACHINES_OWN.iter().any(|own| path.starts_with(own))
    };
    let is_packaged = |path: &PathBuf| {
        path.starts_with("/usr") && !path.starts_with("/usr/local")
            || path.ends_with("kubelet") && path.parent().is_some_and(|parent| parent.ends_with("bin"))
    };
    files.retain(|file| is_portable(file) && !is_packaged(file));
    directories.retain(|directory| is_portable(directory) && !TOO_WIDE.iter().any(|wide| directory == Path::new(wide)));
    places.retain(|place| is_portable(place) && !place.starts_with("/usr"));
    Paths { files, directories, places }
}

impl Paths {
    fn add(&mut self, spec: &Value, container: &Value) {
        let through_mounts = |path: &str| on_host(spec, container, path);
        let mounts = list(&container["volumeMounts"]).iter().filter_map(|mount| mount["mountPath"].as_str());
        let sources: Vec<PathBuf> = mounts.filter_map(through_mounts).collect();
        let env = list(&container["env"]).iter().map(|variable| &variable["value"]);
        let mut data = BTreeSet::new();
        for word in
            list(&container["command"]).iter().chain(list(&container["args"])).chain(env).filter_map(Value::as_str)
        {
            let named = paths_in(word).filter_map(through_mounts);
            if OUTPUT_FLAGS.iter().any(|flag| word.starts_with(flag)) {
                data.extend(named)
            } else {
                self.files.extend(named)
            }
        }
        let is_wanted = |source: &PathBuf| {
            source.parent().is_some()
                && !data.contains(source)
                && !data.iter().any(|written| written.starts_with(source) && container["name"] == "etcd")
                && !SYSTEM.iter().any(|system| source.starts_with(system))
        };
        self.places.extend(sources.clone());
        self.directories.extend(sources.into_iter().filter(is_wanted));
    }
}

fn paths_in(text: &str) -> impl Iterator<Item = &str> {
    text.split(['=', ',', '"', '\'', ' ', '\n']).filter(|word| word.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_is_followed_through_its_mount_and_data_is_left_out() {
        let manifest = "
spec:
  containers:
    - command: [kube-apiserver, --encryption-provider-config=/keys/enc.yaml, --oidc-ca-file=/etc/ssl/oidc.pem,
        --audit-policy-file=/policy.yaml, --audit-log-path=/audit/audit.log, --data-dir=/data, --other=/in/the/image]
      volumeMounts: [{name: keys, mountPath: /keys}, {name: ssl, mountPath: /etc/ssl}, {name: data, mountPath: /data},
        {name: keys, mountPath: /policy.yaml, subPath: audit.yaml}, {name: audit, mountPath: /audit}]
  volumes: [{name: keys, hostPath: {path: /srv/keys}}, {name: ssl, hostPath: {path: /etc/ssl}},
    {name: data, hostPath: {path: /var/lib/etcd}}, {name: audit, hostPath: {path: /var/log/audit}}]";
        let kubelet = "--config=/opt/kubelet.yaml\nEnvironmentFiles=/etc/default/kubelet (ignore_errors=yes)";
        let paths = paths(&Report::of(&[("manifest:1", manifest), ("manifest:2", ": ["), ("kubelet", kubelet)]));
        let files = [
            "/etc/default/kubelet",
            "/etc/ssl/oidc.pem",
            "/opt/kubelet.yaml",
            "/srv/keys/audit.yaml",
            "/srv/keys/enc.yaml",
        ];
        assert_eq!(paths.files, files.map(PathBuf::from).into());
        let directories = ALWAYS.into_iter().chain(["/srv/keys", "/srv/keys/audit.yaml"]);
        assert_eq!(paths.directories, directories.map(PathBuf::from).collect());
    }

    #[test]
    fn another_machine_gets_nothing_that_is_this_ones_own() {
        let manifest = "
spec:
  containers: [{volumeMounts: [{name: a, mountPath: /a}, {name: b, mountPath: /b}, {name: c, mountPath: /c}, {name: d, mountPath: /d}]}]
  volumes: [{name: a, hostPath: {path: /etc}}, {name: b, hostPath: {path: /etc/nginx}}, {name: c, hostPath: {path: /etc/hosts}},
    {name: d, hostPath: {path: /var/log/audit}}]";
        let kubelet = "/opt/bin/kubelet\n--resolv-conf=/etc/resolv.conf\n/usr/lib/systemd/system/kubelet.service\n/etc/default/kubelet";
        let paths = portable(paths(&Report::of(&[("manifest:1", manifest), ("kubelet", kubelet)])));
        assert_eq!(paths.files, [PathBuf::from("/etc/default/kubelet")].into());
        assert!(
            paths.directories.iter().all(|path| path == "/etc/nginx" || path.parent().unwrap() == "/var/lib/kubelet")
        );
        assert_eq!(paths.places, ["/etc/nginx", "/var/log/audit"].map(PathBuf::from).into());
    }
}
