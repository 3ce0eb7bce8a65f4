//! Reads what the scripts that only look have reported.

use std::collections::BTreeSet;

use serde_json::Value;

use super::failure;
use super::script::Report;
use super::ssh::jobs;
use crate::model::host::drift::document::{documents, yaml};
use crate::model::host::drift::node::NAMED_CERTIFICATES;
use crate::model::host::facts::manifest_file;
use crate::model::host::{
    ControlPlane, Facts, Flag, Generated, Installation, JobName, JobState, MachineId, Memory, certificate, soak,
};
use crate::model::k8s::{API_SERVER, COMPONENTS, ClusterConfig, ETCD};
use crate::model::upgrade::Version;

pub fn machine(report: &Report) -> MachineId {
    MachineId {
        hostname: report.text("hostname").to_owned(),
        id: report.text("machine-id").to_owned(),
        boot_id: report.text("boot-id").to_owned(),
    }
}

pub fn installation(report: &Report) -> Installation {
    let job = |name: JobName| match report.text(&format!("job:{}", jobs::label(name))) {
        "" | "not-started" => None,
        "running" => Some((name, JobState::Running(String::new()))),
        "0" => Some((name, JobState::Succeeded)),
        _ => Some((name, JobState::Failed(String::new()))),
    };
    Installation {
        machine: machine(report),
        is_joined: report.has("joined"),
        kubelet_runs: report.has("kubelet-runs"),
        kubelet: Version::reported(report.text("kubelet")),
        api_server: api_server_version(report),
        jobs: JobName::CHANGING.into_iter().filter_map(job).collect(),
    }
}

fn api_server_version(report: &Report) -> Option<Version> {
    Version::of_image(report.text("api-server-image"))
}

pub fn facts(report: &Report, config: &ClusterConfig) -> Facts {
    let (_, kubeadm_flags) = report.text("kubeadm-flags").split_once('=').unwrap_or_default();
    let kubelet_flags = flags(kubeadm_flags.trim_matches('"').split_whitespace());
    let file = |path: &str| report.text(&format!("file:{path}"));
    let has_manifest = |name| !file(&manifest_file(name)).is_empty();
    let running_flags = flags(report.lines("kubelet-arguments"));
    let flag = |name: &str| {
        running_flags.iter().rev().chain(&kubelet_flags).find(|flag| flag.name == name).map(|flag| flag.value.clone())
    };
    let kubelet_config = yaml(file(report.text("kubelet-config-file")));
    let socket = |config: &Value| {
        config["containerRuntimeEndpoint"].as_str().filter(|socket| !socket.is_empty()).map(str::to_owned)
    };
    let mut certificates = report.under("kubelet-certificate:").flat_map(|(_, pem)| certificate::read(pem));
    let common_name = certificates.next().and_then(|certificate| certificate.common_name);
    let kubelet_user = common_name.clone().filter(|name| !name.starts_with("system:node:"));
    let node_name = match kubelet_user {
        Some(_) => Some(flag("hostname-override").unwrap_or_else(|| report.text("hostname").to_owned()).to_lowercase()),
        None => common_name.map(|name| name.trim_start_matches("system:node:").to_owned()),
    };
    let names = |(name, _): (&str, _)| {
        let pem = report.get(&format!("certificate:{}/{name}.crt", config.certificates_dir()))?;
        Some((name.to_owned(), certificate::read(pem).into_iter().next()?.names))
    };
    let manifests = COMPONENTS
        .into_iter()
        .chain([ETCD])
        .map(|name| (name.to_owned(), soak::as_before(yaml(file(&manifest_file(name))))));
    let bootstraps =
        kubelet_config["serverTLSBootstrap"] == true || flag("rotate-server-certificates").as_deref() == Some("true");
    let ca_keys: BTreeSet<String> = report.lines("ca-keys").map(str::to_owned).collect();
    let soaks_from = COMPONENTS.into_iter().find_map(|name| soak::soaks_from(&yaml(file(&manifest_file(name)))));
    let megabytes = |name: &str| report.text(name).parse().ok();
    Facts {
        machine: machine(report),
        soaks_from,
        applied: serde_json::from_str(report.text("applied")).ok(),
        memory: (megabytes("available-megabytes").zip(megabytes("control-plane-megabytes")))
            .map(|(available, control_plane)| Memory { available, control_plane }),
        kubelet_user,
        kubelet_config_file: report.get("kubelet-config-file").map(str::to_owned),
        has_serving_certificate: bootstraps.then(|| report.has("serving-certificate")),
        manifests: manifests.filter(|(_, pod)| pod.is_object()).collect(),
        files: report.under("file:").map(|(path, text)| (path.to_owned(), text.to_owned())).collect(),
        certificate_names: NAMED_CERTIFICATES.into_iter().filter_map(names).collect(),
        default_ip: report.text("default-ip").to_owned(),
        kubeadm: Version::reported(report.text("kubeadm")),
        node_name,
        ca_fingerprints: certificate::fingerprints(report.text("ca")),
        kubelet_server: report.get("kubelet-server").map(str::to_owned),
        external_cloud: flag("cloud-provider").as_deref() == Some("external"),
        cri_socket: flag("container-runtime-endpoint")
            .or_else(|| socket(&yaml(report.text("instance-config"))))
            .or_else(|| socket(&kubelet_config)),
        control_plane: report.get("advertise-address").map(|address| ControlPlane {
            advertise_address: address.to_owned(),
            port: report.text("secure-port").parse().unwrap_or(6443),
            etcd_peer_url: report.get("etcd-peer-url").and_then(|urls| urls.split(',').next()).map(str::to_owned),
        }),
        api_server_version: soaks_from.or_else(|| api_server_version(report)),
        has_etcd_manifest: has_manifest(ETCD),
        has_etcd_data: report.has("etcd-data"),
        external_ca: (has_manifest(API_SERVER) || report.has("api-server-set-aside")) && !ca_keys.contains("ca"),
        ca_keys,
        resolves: report
            .under("resolves:")
            .map(|(host, ips)| (host.into(), ips.lines().map(Into::into).collect()))
            .collect(),
        expiries: report
            .under("certificate:")
            .chain(report.under("kubelet-certificate:"))
            .filter_map(|(file, pem)| Some((file.to_owned(), certificate::expiry(pem)?)))
            .collect(),
        free_megabytes: report
            .under("free:")
            .filter_map(|(path, free)| Some((path.to_owned(), free.parse().ok()?)))
            .collect(),
        disk_megabytes: megabytes("disk-megabytes").unwrap_or(0),
        etcd_megabytes: megabytes("etcd-megabytes").unwrap_or(0),
        cgroup_v1: report.text("cgroups") == "tmpfs",
        running_flags,
        kubelet_config,
        kubelet_flags,
    }
}

/// `--a=b`, `--a b` and a bare `--a`.
fn flags<'a>(words: impl Iterator<Item = &'a str>) -> Vec<Flag> {
    let mut words = words.peekable();
    let mut flags = Vec::new();
    while let Some(word) = words.next() {
        let Some(flag) = word.strip_prefix("--") else { continue };
        let (name, value) = flag
            .split_once('=')
            .unwrap_or_else(|| (flag, words.next_if(|next| !next.starts_with('-')).unwrap_or("true")));
        flags.push(Flag { name: name.to_owned(), value: value.to_owned() });
    }
    flags
}

pub fn generated(report: &Report) -> Generated {
    let under = |prefix: &str| report.under(prefix).flat_map(|(_, text)| documents(text)).collect();
    Generated {
        manifests: report.under("manifest:").map(|(component, text)| (component.to_owned(), yaml(text))).collect(),
        addons: under("addon:"),
        kubelet_patches: under("kubelet-patch:"),
        ignored: report.lines("ignored").map(|said| said.replace('\\', "")).collect(),
        refusal: report.get("refusal").map(|said| failure::account(said, None)),
        failure: None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_is_found_by_file_and_line() {
        let report = Report::of(&[
            ("file:/etc/default/kubelet", "# --old=1\nKUBELET_EXTRA_ARGS=--old-one=1 \\\n --old=1"),
            ("file:/etc/kubernetes/manifests/etcd.yaml", "command:\n- --old"),
        ]);
        let facts = facts(&report, &ClusterConfig::default());
        assert_eq!(facts.locate("kubelet", "--old").unwrap(), "/etc/default/kubelet:3");
        assert_eq!(facts.locate("etcd", "--old").unwrap(), "/etc/kubernetes/manifests/etcd.yaml:2");
    }

    #[test]
    fn a_manifest_may_have_document_markers() {
        assert_eq!(yaml("---\n# none\n---\nkind: Pod\n---\n")["kind"], "Pod");
        assert_eq!(yaml("\u{feff}apiVersion: v1\r\nkind: Pod\r\n")["kind"], "Pod");
    }

    #[test]
    fn flags_are_read_in_every_form() {
        let read = flags("kubelet --node-ip=10.0.0.1 --v 2 --fail-swap-on --node-labels=a=b".split(' '));
        let pairs: Vec<_> = read.iter().map(|flag| (&*flag.name, &*flag.value)).collect();
        assert_eq!(pairs, [("node-ip", "10.0.0.1"), ("v", "2"), ("fail-swap-on", "true"), ("node-labels", "a=b")]);
    }
}
