//! Each finding is raised by its fault, and not by its near miss.

use std::rc::Rc;

use serde_json::json;

use super::*;
use crate::model::host::DeprecatedApi;
use crate::model::k8s::{Member, Pod, PodPhase};
use crate::model::upgrade::{Inventory, Machine, Volume, Webhook};
use crate::planner::{self, ExecutionPlan};
use crate::preflight::Case;
use crate::preflight::drain_simulation::DrainSimulation;

const ALL: &str = "version: 1.33.4\ncontrolPlane: [cp1, cp2, cp3]\nworkers: [w1, w2]\n";

/// `id:object` of each finding, once `change` has been made to what was observed. A `?` marks a warning.
async fn found(bench: Bench, change: impl FnOnce(&mut Inventory)) -> String {
    let (mut inventory, progress, plan) = (bench.assessment().await.inventory, Progress::default(), &bench.plan);
    change(&mut inventory);
    let execution =
        ExecutionPlan::new(plan, planner::targets(plan, &inventory.state, &progress), &inventory, &progress);
    let drain_simulation = &DrainSimulation::of(plan, &execution, &inventory, &progress);
    let findings =
        Case { plan, inventory: &inventory, execution: &execution, progress: &progress, drain_simulation }.findings();
    findings
        .iter()
        .map(|finding| format!("{}:{}{}", finding.id, finding.object, if finding.blocks() { "" } else { "?" }))
        .collect::<Vec<_>>()
        .join(" ")
}

async fn with_plan(plan: &str) -> String {
    found(Bench::new(3, 2).with_plan(plan), |_| {}).await
}

async fn with(change: impl FnOnce(&mut Inventory)) -> String {
    found(Bench::new(3, 2), change).await
}

fn machine<'a>(inventory: &'a mut Inventory, name: &str) -> &'a mut Machine {
    inventory.hosts.get_mut(name).unwrap().as_mut().unwrap()
}

fn node<'a>(inventory: &'a mut Inventory, name: &str) -> &'a mut crate::model::k8s::node::Node {
    Rc::make_mut(&mut inventory.state).nodes.get_mut(name).unwrap()
}

fn members(inventory: &mut Inventory) -> &mut Vec<Member> {
    &mut inventory.etcd.as_mut().unwrap().as_mut().unwrap().0
}

#[tokio::test(start_paused = true)]
async fn the_version_jump() {
    for (version, expected) in [
        ("1.33.4", ""),
        ("1.32.4", ""),
        ("1.32.3", ""),
        ("1.32.2", "version-downgrade:cluster"),
        ("1.34.0", "version-skip:cluster"),
        ("2.0.0", "version-skip:cluster"),
    ] {
        assert_eq!(with_plan(&ALL.replace("1.33.4", version)).await, expected, "{version}");
    }
    assert_eq!(with(|seen| node(seen, "w1").kubelet = Some(Version::new(1, 33, 5))).await, "version-downgrade:w1");
}

#[tokio::test(start_paused = true)]
async fn the_starting_version_is_what_runs_and_not_what_kubeadm_config_says() {
    let bench = Bench::new(3, 2).with_plan(&ALL.replace("1.33.4", "1.34.3"));
    assert_eq!(
        found(bench, |seen| seen.config.kubeadm["kubernetesVersion"] = json!("v1.33.4")).await,
        "version-skip:cluster"
    );
}

#[tokio::test(start_paused = true)]
async fn skew_against_nodes_that_the_plan_omits() {
    let omitted = async |minor| {
        found(Bench::new(3, 2).with_plan(&ALL.replace(", w2", "")), |seen| {
            node(seen, "w2").kubelet = Some(Version::new(1, minor, 0))
        })
        .await
    };
    assert_eq!(omitted(29).await, "version-skew:w2 node-omitted:w2?");
    assert_eq!(omitted(30).await, "node-omitted:w2?");
    assert_eq!(with_plan(&ALL.replace(", cp3", "")).await, "version-skew:cp3 node-omitted:cp3?");
}

#[tokio::test(start_paused = true)]
async fn names_roles_and_hosts() {
    assert_eq!(with_plan(&ALL.replace("w2", "w2, w3")).await, "unknown-node:w3");
    assert!(
        with_plan("version: 1.33.4\ncontrolPlane: [cp1, cp2, cp3, w1]\nworkers: [w2]")
            .await
            .starts_with("wrong-role:w1")
    );
    assert_eq!(
        with_plan(&ALL.replace("w1, w2", "{name: w1, host: w2}, {name: w2, host: w1}")).await,
        "host-mismatch:w1 host-mismatch:w2"
    );
    assert_eq!(with_plan(&ALL.replace("w1", "{name: w1, host: nowhere}")).await, "host-unreachable:w1");
    assert_eq!(with_plan(&ALL.replace("w1", "{name: w1, host: 'root@w1:22'}")).await, "");
    assert_eq!(with(|seen| machine(seen, "w1").facts.ca_fingerprints = vec!["other".into()]).await, "host-mismatch:w1");
    assert_eq!(with(|seen| seen.denied = vec!["delete nodes".into()]).await, "permission:cluster");
    assert_eq!(
        with(|seen| machine(seen, "w2").supply.missing = vec!["no kubelet".into()]).await,
        "package-unavailable:w2"
    );
}

#[tokio::test(start_paused = true)]
async fn the_last_control_plane_is_never_reset() {
    let spec = ClusterSpec { control_planes: 1, ..ClusterSpec::demo() };
    assert_eq!(found(Bench::of(&spec, "strategy: replace"), |_| {}).await, "last-control-plane:cp1");
    assert_eq!(found(Bench::of(&spec, ""), |seen| seen.config.kubeadm["controlPlaneEndpoint"] = json!(null)).await, "");
}

#[tokio::test(start_paused = true)]
async fn the_clusters_address_must_outlive_each_control_plane() {
    let ip = |seen: &mut Inventory, name: &str| node(seen, name).internal_ips[0].clone();
    let resolves = async |names: &[&str]| {
        with(|seen| {
            let ips = names.iter().map(|name| ip(seen, name)).collect();
            machine(seen, "cp1").facts.resolves.insert("api.example".into(), ips);
        })
        .await
    };
    assert_eq!(resolves(&["cp1"]).await, "no-stable-endpoint:cp1");
    assert_eq!(resolves(&["cp1", "cp2"]).await, "");
    assert_eq!(with(|seen| seen.config.own_server_ips = vec![ip(seen, "cp2")]).await, "no-stable-endpoint:cp2");
    assert_eq!(
        with(|seen| machine(seen, "w1").facts.kubelet_server = Some(format!("https://{}:6443", ip(seen, "cp3")))).await,
        "no-stable-endpoint:cp3"
    );
    assert_eq!(
        with(|seen| machine(seen, "cp3").facts.kubelet_server = Some(format!("https://{}:6443", ip(seen, "cp3"))))
            .await,
        ""
    );
    assert_eq!(
        with(|seen| seen.config.kubeadm["controlPlaneEndpoint"] = json!(""))
            .await
            .matches("no-stable-endpoint")
            .count(),
        3
    );
}

#[tokio::test(start_paused = true)]
async fn etcds_members() {
    assert_eq!(with(|seen| members(seen)[1].trouble = Some("no answer".into())).await, "etcd-quorum:cp2");
    assert!(with(|seen| members(seen)[2].learner = true).await.starts_with("etcd-quorum:cp3"));
    assert_eq!(
        with(|seen| members(seen).push(Member { name: "gone".into(), ..Member::default() })).await,
        "etcd-quorum:gone"
    );
    assert_eq!(found(Bench::new(2, 2), |_| {}).await, "two-voters:cluster?");
    assert_eq!(with(|seen| machine(seen, "w1").facts.has_etcd_data = true).await, "colocated-etcd:w1");
    let static_pod = |seen: &mut Inventory| machine(seen, "cp1").facts.has_etcd_manifest = true;
    let external = |seen: &mut Inventory| {
        static_pod(seen);
        seen.config.kubeadm["etcd"] = json!({"external": {}});
    };
    assert_eq!(with(static_pod).await, "");
    assert_eq!(with(external).await, "colocated-etcd:cp1");
}

#[tokio::test(start_paused = true)]
async fn etcds_own_jump() {
    for (from, to, expected) in [
        ("3.5.16", "3.6.5", ""),
        ("3.5.26", "3.6.5", ""),
        ("3.5.16", "3.5.21", ""),
        ("3.5.26", "3.7.0", "etcd-version:cluster"),
    ] {
        let jump = |seen: &mut Inventory| {
            members(seen).iter_mut().for_each(|member| member.version = from.parse().ok());
            machine(seen, "cp1").supply.etcd = to.parse().ok();
        };
        assert_eq!(with(jump).await, expected, "{from} to {to}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_pod_with_no_controller_blocks_unless_it_is_allowed_or_has_ended() {
    let bare = |phase| {
        move |seen: &mut Inventory| {
            Rc::make_mut(&mut seen.state).pods.insert(Pod {
                namespace: "shop".into(),
                name: "debug".into(),
                node: Some("w1".into()),
                phase,
                ..Pod::default()
            })
        }
    };
    let allowing = async |allow: &str| {
        found(Bench::new(3, 2).with_plan(&format!("{ALL}allow: [{allow}]")), bare(PodPhase::Running)).await
    };
    assert_eq!(with(bare(PodPhase::Finished)).await, "");
    assert_eq!(allowing("unmanaged-pod:shop/other").await, "unmanaged-pod:shop/debug");
    assert_eq!(allowing("unmanaged-pod:shop/debug").await, "unmanaged-pod:shop/debug?");
    assert_eq!(allowing("unmanaged-pod").await, "unmanaged-pod:shop/debug?");
}

#[tokio::test(start_paused = true)]
async fn a_node_that_is_not_ready() {
    assert_eq!(found(Bench::new(3, 3), |seen| node(seen, "w2").ready = false).await, "node-not-ready:w2");
}

#[tokio::test(start_paused = true)]
async fn with_an_external_ca_nodes_cannot_count_on_joining() {
    let keyless = |seen: &mut Inventory| machine(seen, "cp1").facts.external_ca = true;
    assert_eq!(with(keyless).await, "node-prerequisite:cluster");
    assert_eq!(found(Bench::of(&ClusterSpec::demo(), "strategy: in-place"), keyless).await, "");
}

#[tokio::test(start_paused = true)]
async fn a_replacement_must_be_in_no_cluster() {
    let replaced_by = async |new_machine: &str| {
        found(
            Bench::new(3, 2)
                .new_machine("w1", "w9")
                .with_plan(&ALL.replace("w1, w2", &format!("{{name: w1, replacement: {new_machine}}}"))),
            |_| {},
        )
        .await
    };
    assert_eq!(replaced_by("w9").await, "node-omitted:w2?");
    assert_eq!(replaced_by("{name: w9, host: w2}").await, "host-mismatch:w9 node-omitted:w2?");
    assert_eq!(replaced_by("w8").await, "host-unreachable:w8 node-omitted:w2?");
}

#[tokio::test(start_paused = true)]
async fn an_api_in_use_that_the_target_drops() {
    let asked = async |minor| {
        with(|seen| {
            machine(seen, "cp3").deprecated_apis =
                vec![DeprecatedApi { name: "a/v1beta1/b".into(), removed_in: Version::new(1, minor, 0) }]
        })
        .await
    };
    assert_eq!(asked(33).await, "removed-api:a/v1beta1/b");
    assert_eq!(asked(34).await, "");
}

#[tokio::test(start_paused = true)]
async fn a_flag_that_the_target_drops() {
    let has_flag = async |component: &str| {
        let pod = json!({"spec": {"containers": [{"command": ["--cloud-provider=external"]}]}});
        with(|seen| {
            let machine = machine(seen, "cp2");
            machine.generated.manifests = [(component.into(), pod)].into();
            machine.facts.manifests = machine.generated.manifests.clone();
        })
        .await
    };
    assert_eq!(has_flag("kube-apiserver").await, "removed-flag:cp2");
    assert_eq!(has_flag("kube-controller-manager").await, "");
    assert_eq!(
        with(|seen| machine(seen, "w1").supply.refused = vec!["kubelet: unknown flag: --old".into()]).await,
        "removed-flag:w1"
    );
}

#[tokio::test(start_paused = true)]
async fn certificates_that_will_not_last() {
    let soon = |seen: &Inventory, minutes| seen.now + jiff::SignedDuration::from_mins(minutes);
    for (file, minutes, expected) in [
        ("kubelet.conf", 10, "certificate-expired:w1"),
        ("kubelet.conf", 90, ""),
        ("kubelet-client-current.pem", 10, ""),
        ("kubelet-client-current.pem", -1, "certificate-expired:w1"),
    ] {
        assert_eq!(
            with(|seen| machine(seen, "w1").facts.expiries = [(file.into(), soon(seen, minutes))].into()).await,
            expected
        );
    }
    assert_eq!(with(|seen| seen.config.own_expiry = Some(soon(seen, 10))).await, "certificate-expired:cluster");
}

#[tokio::test(start_paused = true)]
async fn a_control_plane_needs_more_disk_than_a_worker() {
    let with_a_gigabyte =
        async |name| with(|seen| machine(seen, name).facts.free_megabytes = [("/var/lib".into(), 1000)].into()).await;
    assert_eq!((with_a_gigabyte("cp1").await, with_a_gigabyte("w1").await), ("low-disk:cp1".into(), String::new()));
}

#[tokio::test(start_paused = true)]
async fn what_the_target_needs_of_a_node() {
    let old_node = async |minor: u64, change: fn(&mut Inventory)| {
        let bench =
            Bench::of(&ClusterSpec { version: Version::new(1, minor - 1, 0), workers: 2, ..ClusterSpec::demo() }, "");
        found(bench.with_plan(&ALL.replace("1.33", &format!("1.{minor}"))), change).await
    };
    let cgroups: fn(&mut Inventory) = |seen| machine(seen, "w1").facts.cgroup_v1 = true;
    let runtime: fn(&mut Inventory) = |seen| node(seen, "w1").runtime = "containerd://1.7.24".into();
    assert_eq!([old_node(35, cgroups).await, old_node(34, cgroups).await], ["node-prerequisite:w1", ""]);
    assert_eq!(
        [old_node(38, runtime).await, old_node(37, runtime).await],
        ["node-prerequisite:w1 version-unknown:cluster?", ""]
    );
    let ancient: fn(&mut Inventory) = |seen| node(seen, "w1").runtime = "containerd://1.5.9-0ubuntu3".into();
    assert_eq!([old_node(26, ancient).await, old_node(25, ancient).await], ["node-prerequisite:w1", ""]);

    let held = |seen: &mut Inventory| node(seen, "w1").finalizers = vec!["example.com/hold".into()];
    assert_eq!(with(held).await, "node-prerequisite:w1");
    assert_eq!(found(Bench::of(&ClusterSpec::demo(), "strategy: in-place"), held).await, "");
}

#[tokio::test(start_paused = true)]
async fn a_local_volume_is_lost_only_with_its_machine() {
    let volume = |seen: &mut Inventory| {
        seen.volumes = [(
            "shop/data".into(),
            Volume { name: "pv".into(), affinity: vec!["example.com/rack=w2".parse().unwrap()], local: true },
        )]
        .into()
    };
    assert_eq!(
        found(Bench::of(&ClusterSpec::demo(), "hooks: {provision: make}"), volume).await,
        "local-volume:shop/data"
    );
    assert_eq!(with(volume).await, "");
}

#[tokio::test(start_paused = true)]
async fn a_webhook_with_one_pod() {
    let behind = async |replicas| {
        let bench = Bench::of(
            &ClusterSpec { apps: vec![App::new("Deployment", "policy", "gate", replicas)], ..ClusterSpec::demo() },
            "",
        );
        found(bench, |seen| {
            seen.webhooks = vec![Webhook {
                name: "gate.example.com".into(),
                namespace: "policy".into(),
                service: "svc".into(),
                selector: "app=gate".parse().unwrap(),
            }]
        })
        .await
    };
    assert_eq!(behind(1).await, "webhook:policy/svc? single-replica:policy/gate?");
    assert_eq!(behind(2).await, "");
}

#[tokio::test(start_paused = true)]
async fn a_csi_volume_is_local_if_it_names_one_node() {
    let tied_by = async |key: &str| {
        let tie = |seen: &mut Inventory| {
            node(seen, "w2").metadata.labels.insert(key.into(), "x".into());
            seen.volumes = [(
                "shop/data".into(),
                Volume { name: "pv".into(), affinity: vec![format!("{key}=x").parse().unwrap()], local: false },
            )]
            .into();
        };
        found(Bench::of(&ClusterSpec::demo(), "hooks: {provision: make}"), tie).await
    };
    assert_eq!(
        [tied_by("openebs.io/nodeid").await, tied_by("topology.kubernetes.io/zone").await],
        ["local-volume:shop/data", ""]
    );
}

#[tokio::test(start_paused = true)]
async fn the_runs_own_traces_raise_nothing() {
    for step in ["cp1:delete", "cp2:register", "cp3:ready", "w1:reset", "w1:register", "w1:join"] {
        let bench = Bench::new(3, 2);
        bench.kill_at(step).await;
        assert_eq!(bench.assessment().await.findings.iter().filter(|finding| finding.blocks()).count(), 0, "{step}");
    }
}
