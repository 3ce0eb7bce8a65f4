use std::collections::BTreeMap;

use proptest::collection::btree_map;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::addons::{self, Addon, Addons};
use super::document::{flatten, merge_patch, same};
use super::edit::{Edit, Kind, Merged};
use super::kubelet::KubeletConfig;
use super::node::{NodeSettings, Overrides};
use super::pod;
use super::rename::Renames;
use crate::model::host::facts::{ControlPlane, Facts, Generated};
use crate::model::k8s::cluster::{API_SERVER, ETCD};
use crate::model::k8s::config::ClusterConfig;

/// Flags, variables, volumes and annotations, each by name.
type Parts = [BTreeMap<u8, u8>; 4];

fn parts() -> impl Strategy<Value = Parts> {
    proptest::array::uniform4(btree_map(0..5u8, 0..3u8, 0..5))
}

fn pod_of([flags, env, volumes, annotations]: &Parts) -> Value {
    let each =
        |part: &BTreeMap<u8, u8>, item: fn(u8, u8) -> Value| part.iter().map(|(k, v)| item(*k, *v)).collect::<Vec<_>>();
    let annotations: BTreeMap<_, _> = annotations.iter().map(|(k, v)| (format!("a{k}"), format!("v{v}"))).collect();
    json!({ "metadata": { "annotations": annotations }, "spec": {
        "containers": [{
            "name": "c",
            "command": each(flags, |k, v| json!(format!("--f{k}={v}"))),
            "env": each(env, |k, v| json!({ "name": format!("E{k}"), "value": format!("v{v}") })),
            "volumeMounts": each(volumes, |k, _| json!({ "name": format!("m{k}"), "mountPath": format!("/m{k}") })),
        }],
        "volumes": each(volumes, |k, v| json!({ "name": format!("m{k}"), "hostPath": { "path": format!("/h{v}") } })),
    }})
}

fn keep(base: &Value, live: &Value, new: &Value) -> Merged {
    pod::merge("c", [base, live, new], false)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(14), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn each_setting_is_the_operators_where_edited_and_else_the_new_one(base in parts(), live in parts(), new in parts()) {
        let merged = flatten("", &keep(&pod_of(&base), &pod_of(&live), &pod_of(&new)).document);
        let expected: Parts = std::array::from_fn(|part| {
            let side = |key: &u8| if live[part].get(key) == base[part].get(key) { &new[part] } else { &live[part] };
            (0..5).filter_map(|key| Some((key, *side(&key).get(&key)?))).collect()
        });
        // A volume's mount is a setting of its own.
        let without_mounts = |mut all: BTreeMap<String, String>| { all.retain(|path, _| !path.contains("volumeMounts")); all };
        prop_assert_eq!(without_mounts(merged.clone()).into_iter().filter(|(path, _)| !path.contains("volumes")).collect::<Vec<_>>(),
            without_mounts(flatten("", &pod_of(&expected))).into_iter().filter(|(path, _)| !path.contains("volumes")).collect::<Vec<_>>());
        for (key, value) in &expected[2] {
            prop_assert_eq!(&merged[&format!("spec.volumes[m{key}].hostPath.path")], &format!("/h{value}"));
        }
    }

    #[test]
    fn every_mount_has_its_volume(base in parts(), live in parts(), new in parts()) {
        let merged = flatten("", &keep(&pod_of(&base), &pod_of(&live), &pod_of(&new)).document);
        for key in (0..5).filter(|key| merged.contains_key(&format!("spec.containers[c].volumeMounts[m{key}].mountPath"))) {
            let volume = format!("spec.volumes[m{key}].hostPath.path");
            prop_assert!(merged.contains_key(&volume));
        }
    }

    #[test]
    fn a_side_that_has_changed_nothing_has_no_say(one in parts(), other in parts()) {
        let (one, other) = (pod_of(&one), pod_of(&other));
        let unedited = keep(&one, &one, &other);
        prop_assert!(unedited.edits.is_empty() && same("", &unedited.document, &other));
        prop_assert!(same("", &keep(&one, &other, &one).document, &other));
    }

    #[test]
    fn kept_edits_are_found_and_kept_again(base in parts(), live in parts(), new in parts()) {
        let new = pod_of(&new);
        let first = keep(&pod_of(&base), &pod_of(&live), &new);
        let second = keep(&new, &first.document, &new);
        prop_assert!(same("", &second.document, &first.document));
        prop_assert_eq!(second.edits.is_empty(), same("", &first.document, &new));
    }

    #[test]
    fn overwriting_gives_the_new_document(base in parts(), live in parts(), new in parts()) {
        let new = pod_of(&new);
        prop_assert!(same("", &pod::merge("c", [&pod_of(&base), &pod_of(&live), &new], true).document, &new));
    }

    #[test]
    fn the_patch_leads_from_one_document_to_the_other(from in parts(), to in parts()) {
        let (mut from, to) = (pod_of(&from), pod_of(&to));
        let patch = merge_patch(&from, &to);
        json_patch::merge(&mut from, &patch);
        prop_assert_eq!(from, to);
    }
}

fn pod(container: &str, volumes: &str) -> Value {
    serde_yaml::from_str(&format!("spec: {{containers: [{{name: c, {container}}}], volumes: [{volumes}]}}")).unwrap()
}

fn command(merged: &Merged) -> String {
    pod::words(&merged.document).collect::<Vec<_>>().join(" ")
}

#[test]
fn edits_are_listed_with_what_the_new_kubeadm_would_have_written() {
    let merged = keep(
        &pod("command: [x, --a=1, --b=1, --c=1, --issuer=a]", ""),
        &pod("command: [x, --a=2, --c=1, --issuer=a, --d, '5', --issuer=b]", ""),
        &pod("command: [x, --a=3, --b=1, --c=2, --e=1, --issuer=a]", ""),
    );
    assert_eq!(command(&merged), "x --a=2 --c=2 --issuer=a --issuer=b --d 5 --e=1");
    let lines: Vec<_> =
        merged.edits.iter().map(|edit| (edit.describe(), edit.note(false).unwrap_or_default())).collect();
    let expected = [
        ("changed --a=1 to --a=2", "though the new kubeadm writes --a=3"),
        ("changed --issuer=a to --issuer=a --issuer=b", ""),
        ("added --d 5", ""),
        ("removed --b=1", ""),
    ];
    assert_eq!(lines, expected.map(|(edit, note)| (edit.to_owned(), note.to_owned())));
}

#[test]
fn a_default_that_is_spelled_out_is_no_edit_but_a_zero_that_matters_is() {
    let base = pod("volumeMounts: [{name: a, mountPath: /a}]", "");
    let live = pod("volumeMounts: [{name: a, mountPath: /a, readOnly: false}], resources: {}", "");
    assert_eq!(keep(&base, &live, &base).edits, []);
    assert_eq!(
        keep(&base, &pod("volumeMounts: [{name: a, mountPath: /a}], securityContext: {runAsUser: 0}", ""), &base)
            .edits
            .len(),
        1
    );
}

#[test]
fn no_secret_is_shown() {
    let live = pod(
        "command: [--client-secret=hunter2, --token, hunter2, '--url=https://me:hunter2@x', --tls-key=/a.key], env: [{name: KMS, value: hunter2}]",
        "",
    );
    let lines: Vec<String> = keep(&pod("", ""), &live, &pod("", "")).edits.iter().map(Edit::describe).collect();
    assert!(lines.len() == 5 && !lines.concat().contains("hunter2") && lines.concat().contains("/a.key"), "{lines:?}");
}

#[test]
fn nothing_overwrites_encryption_or_the_place_of_etcds_data() {
    let live = pod(
        "command: [--encryption-provider-config=/enc/a.yaml, --v=2], volumeMounts: [{name: e, mountPath: /enc}, {name: log, mountPath: /log}]",
        "{name: e, hostPath: {path: /srv/enc}}, {name: log, hostPath: {path: /log}}",
    );
    let kept = pod(
        "command: [--encryption-provider-config=/enc/a.yaml], volumeMounts: [{name: e, mountPath: /enc}]",
        "{name: e, hostPath: {path: /srv/enc}}",
    );
    assert!(same("", &pod::merge(API_SERVER, [&pod("", ""), &live, &pod("", "")], true).document, &kept));

    let etcd = |path: &str| {
        pod(
            "command: [--data-dir=/var/lib/etcd], volumeMounts: [{name: etcd-data, mountPath: /var/lib/etcd}]",
            &format!("{{name: etcd-data, hostPath: {{path: {path}}}}}"),
        )
    };
    let merged = pod::merge(ETCD, [&etcd("/var/lib/etcd"), &etcd("/ssd/etcd"), &etcd("/var/lib/etcd")], true);
    assert_eq!(pod::data_directories(&merged.document), ["/ssd/etcd"]);
}

#[test]
fn an_images_registry_is_kept_and_its_tag_is_a_pin() {
    let merge = |component: &str, live: &str| {
        let [base, live, new] =
            ["k8s.io/x:3.5.16", live, "k8s.io/x:3.5.21"].map(|image| pod(&format!("image: '{image}'"), ""));
        let merged = pod::merge(component, [&base, &live, &new], false);
        (
            merged.document["spec"]["containers"][0]["image"].clone(),
            merged.edits.iter().any(|edit| edit.kind == Kind::Pinned),
        )
    };
    assert_eq!(merge("c", "mirror:5000/x:3.5.16"), (json!("mirror:5000/x:3.5.21"), false));
    assert_eq!(merge("c", "k8s.io/x@sha256:abc"), (json!("k8s.io/x:3.5.21"), true));
    assert_eq!(merge(ETCD, "k8s.io/x:3.5.26"), (json!("k8s.io/x:3.5.26"), false));

    // kubeadm's tag stays as it is, and the operator has gone back to an older one.
    let [base, live] = ["x:3.5.21", "x:3.5.16"].map(|image| pod(&format!("image: '{image}'"), ""));
    assert!(pod::merge(ETCD, [&base, &live, &base], false).edits[0].kind == Kind::Pinned);
}

#[test]
fn an_edit_follows_a_flag_that_has_become_stable_and_a_probe_finds_its_port() {
    let merged = keep(
        &pod("command: [--experimental-interval=5s], livenessProbe: {httpGet: {port: 2381}}", ""),
        &pod(
            "command: [--experimental-interval=9s], livenessProbe: {httpGet: {port: 2381}}, ports: [{name: metrics, containerPort: 2381}]",
            "",
        ),
        &pod(
            "command: [--interval=5s], livenessProbe: {httpGet: {port: probe-port}}, ports: [{name: probe-port, containerPort: 2381}]",
            "",
        ),
    );
    let expected = pod(
        "command: [--interval=9s], livenessProbe: {httpGet: {port: 2381}}, ports: [{name: metrics, containerPort: 2381}]",
        "",
    );
    assert!(same("", &merged.document, &expected), "{}", merged.document);
}

#[test]
fn a_replacement_gets_its_own_name_and_address_but_files_keep_their_paths() {
    let renames = Renames::of([("10.0.0.1", "10.0.0.9"), ("cp1", "cp4")]);
    for (old, new) in [
        ("--urls=http://10.0.0.1:2381,http://10.0.0.12:2381", "--urls=http://10.0.0.9:2381,http://10.0.0.12:2381"),
        ("cp1.example.com cp12 é", "cp4.example.com cp12 é"),
        ("--audit-log-path=/log/cp1/audit-cp1.log", "--audit-log-path=/log/cp1/audit-cp4.log"),
        ("--audit-policy-file=/etc/cp1.yaml", "--audit-policy-file=/etc/cp1.yaml"),
    ] {
        assert_eq!(renames.text(old), new);
    }
}

#[test]
fn a_patched_etcd_joins_the_members_that_there_are() {
    let etcd = pod(
        "command: [--name=cp3, '--initial-advertise-peer-urls=https://c:2380', '--initial-cluster=cp3=https://c:2380']",
        "",
    );
    let mut overrides = Overrides { patches: [(ETCD.into(), etcd)].into(), ..Overrides::default() };
    overrides.join_etcd(["cp1=https://a:2380".to_owned()].into_iter());
    let flags =
        ["--initial-cluster", "--initial-cluster-state"].map(|name| pod::flag(&overrides.patches[ETCD], name).unwrap());
    assert_eq!(flags, ["cp1=https://a:2380,cp3=https://c:2380", "existing"]);
}

#[test]
fn a_kubelet_patch_that_is_new_applies_and_an_edit_over_one_stays() {
    let config =
        |live: Value| KubeletConfig { live, shared: json!({"port": 1}), patches: vec![json!({"maxPods": 77})] };
    let new = config(json!({"port": 1})).merge(&json!({"port": 2}), false);
    assert_eq!((new.document, new.edits), (json!({"port": 2, "maxPods": 77}), vec![]));
    let edited = config(json!({"port": 1, "maxPods": 9, "eventRecordQPS": 0})).merge(&json!({"port": 1}), false);
    assert_eq!((edited.document, edited.edits.len()), (json!({"port": 1, "maxPods": 9, "eventRecordQPS": 0}), 2));
}

#[test]
fn only_names_and_servers_that_kubeadm_would_not_write_are_the_operators() {
    let kubeadm = json!({"controlPlaneEndpoint": "api", "apiServer": {"certSANs": ["listed"]}});
    let config = ClusterConfig { kubeadm, ..ClusterConfig::default() };
    let names =
        ["cp1", "10.0.0.1", "10.96.0.1", "api", "listed", "kubernetes.default.svc.cluster.local", "vpn.example"];
    let settings = |server: &str| {
        let facts = Facts {
            control_plane: Some(ControlPlane { advertise_address: "10.0.0.1".into(), port: 6443, etcd_peer_url: None }),
            certificate_names: [("apiserver".into(), names.map(str::to_owned).into())].into(),
            kubelet_server: Some(server.into()),
            ..Facts::default()
        };
        NodeSettings::of("cp1", &facts, &Generated::default(), &config, &Value::Null)
    };
    assert_eq!(settings("").extra_names["apiserver"], ["vpn.example".to_owned()].into());
    let servers = ["https://api:6443", "https://10.0.0.1:6443", "https://localhost:6443"];
    assert_eq!(servers.map(|server| settings(server).has_own_server), [false, false, true]);
}

fn addon(kind: &str, name: &str, container: &str, more: Option<Value>) -> addons::Objects {
    let metadata = json!({"name": name, "namespace": "kube-system", "uid": container});
    let workload =
        json!({"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": {"template": pod(container, "")}});
    addons::objects([workload].into_iter().chain(more))
}

#[test]
fn kubeadm_upgrades_kube_proxy_only_if_it_would_undo_nothing() {
    let upgrade = |live: &str, overwrite: bool| {
        let [base, live, new] =
            ["image: 'p:v1.32.3'", live, "image: 'p:v1.33.4'"].map(|own| addon("DaemonSet", "kube-proxy", own, None));
        let mut addons = Addons { has_old_kubeadm: false, base, live, new };
        addons.overlook_lag();
        addons.upgrade(Addon::KubeProxy, overwrite)
    };
    assert!(upgrade("image: 'p:v1.31.0', terminationMessagePolicy: File", false).runs_kubeadm);
    let limited = "image: 'p:v1.32.3', resources: {limits: {cpu: '1'}}";
    assert!(upgrade(limited, true).runs_kubeadm);
    let kept = upgrade(limited, false);
    assert!(
        !kept.runs_kubeadm && kept.requests[0].path == "/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy"
    );
    let containers = json!([{"name": "c", "image": "p:v1.33.4", "resources": {"limits": {"cpu": "1"}}}]);
    assert_eq!(kept.requests[0].body["spec"]["template"]["spec"]["containers"], containers);
}

#[test]
fn core_dns_is_patched_and_its_service_restored_unless_it_is_another_installers() {
    let service = |labels: Value| {
        Some(json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "kube-dns", "labels": labels}}))
    };
    let written = |image: &str| addon("Deployment", "coredns", image, service(json!({})));
    let upgrade = |service: Option<Value>| {
        let live = addon("Deployment", "coredns", "image: 'c:v1', args: [-quiet]", service);
        Addons { has_old_kubeadm: false, base: written("image: 'c:v1'"), live, new: written("image: 'c:v2'") }
            .upgrade(Addon::CoreDns, false)
    };
    let kept = upgrade(service(json!({"team": "a"})));
    assert!(kept.runs_kubeadm && kept.patch.unwrap().to_string().contains("-quiet"));
    assert_eq!(kept.requests[0].body, json!({"metadata": {"labels": {"team": "a"}}}));
    let foreign = upgrade(None);
    assert!(!foreign.runs_kubeadm && foreign.requests.is_empty() && foreign.removed == ["Service kube-dns"]);
}

#[test]
fn a_component_that_lags_behind_the_api_server_still_moves() {
    let [written, live] = ["v1.33.4", "v1.32.3"].map(|tag| pod(&format!("image: 'x:{tag}'"), ""));
    assert_eq!(keep(&written, &live, &written).document["spec"]["containers"][0]["image"], "x:v1.33.4");
}

#[test]
fn a_kubelets_empty_setting_may_be_an_edit() {
    let live = json!({"kind": "K", "evictionHard": {}, "enforceNodeAllocatable": []});
    let config =
        KubeletConfig { live: live.clone(), shared: json!({"kind": "K", "memorySwap": {}}), patches: Vec::new() };
    let merged = config.merge(&config.shared, false);
    assert_eq!((merged.document, merged.edits.len()), (live, 2));
}

#[test]
fn an_addons_saved_settings_have_no_secret() {
    let metadata =
        json!({"name": "coredns", "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "hunter2"}});
    let data = json!({"zone.db": "hunter2", "kubeconfig.conf": "  server: https://a\n  token: hunter2"});
    let settings = addons::settings(&addons::objects([
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}),
    ]));
    let all = format!("{settings:?}");
    assert!(!all.contains("hunter2") && all.contains("server: https://a"), "{all}");
}

#[test]
fn an_etcd_that_kubeadm_or_kupgrade_has_left_ahead_is_no_edit() {
    let merged = |images: [&str; 3]| {
        let [base, live, new] =
            images.map(|image| json!({ "spec": { "containers": [{ "name": "etcd", "image": image }] } }));
        let merged = super::pod::merge("etcd", [&base, &live, &new], false);
        (merged.document["spec"]["containers"][0]["image"].as_str().unwrap().to_owned(), merged.edits.len())
    };
    for (images, expected) in [
        (["etcd:3.5.15-0", "etcd:3.5.16-0", "etcd:3.5.24-0"], ("etcd:3.5.24-0", 0)),
        (["etcd:3.5.21-0", "etcd:v3.5.32", "etcd:3.5.24-0"], ("etcd:v3.5.32", 0)),
        (["etcd:3.5.21-0", "etcd:3.5.32-0", "etcd:3.6.5-0"], ("etcd:3.6.5-0", 0)),
        (["etcd:3.5.21-0", "own.example/etcd:3.5.32-0", "etcd:3.6.5-0"], ("own.example/etcd:3.6.5-0", 1)),
        (
            ["registry.k8s.io/etcd:3.5.3-0", "k8s.gcr.io/etcd:3.5.3-0", "registry.k8s.io/etcd:3.5.4-0"],
            ("registry.k8s.io/etcd:3.5.4-0", 0),
        ),
    ] {
        assert_eq!(merged(images), (expected.0.to_owned(), expected.1), "{images:?}");
    }
}
