//! Faults of the API and of etcd.

use jiff::SignedDuration;
use serde_json::json;

use super::setup::{Fault, Setup};
use crate::model::host::DeprecatedApi;
use crate::model::k8s::Member;
use crate::model::output::Id;
use crate::model::upgrade::Version;

pub const FAULTS: &[Fault] = &[
    Fault {
        id: Id::Permission,
        plant: |it| it.change(|seen| seen.denied = vec!["delete nodes".into()]),
        hint: "Grant these, or use an administrator's kubeconfig.",
        fixes: &[|it| it.change(|seen| seen.denied.clear())],
    },
    Fault {
        id: Id::CertificateExpired,
        plant: |it| it.change(|seen| seen.config.own_expiry = Some(seen.now)),
        hint: "Get a new one first.",
        fixes: &[|it| it.change(|seen| seen.config.own_expiry = Some(seen.now + SignedDuration::from_hours(24)))],
    },
    Fault {
        id: Id::LastControlPlane,
        plant: replace_the_only_one,
        hint: "Give cp1 `strategy: in-place`. Or give it a `replacement`.",
        fixes: &[
            |it| it.in_place("cp1"),
            |it| {
                it.new_machine("cp9");
                it.edit("cp1", "{name: cp1, replacement: cp9}");
            },
        ],
    },
    Fault {
        id: Id::NoStableEndpoint,
        plant: |it| {
            let url = format!("https://{}:6443", it.bench.sim.now().machines["cp1"].ip);
            point_at(it, &url);
        },
        hint: "Give cp1 `strategy: in-place`. Or put a load balancer or a virtual IP in front of the API servers, and point `controlPlaneEndpoint`, cluster-info, kube-proxy and every kubeconfig at it.",
        fixes: &[|it| it.in_place("cp1"), |it| point_at(it, "https://load balancer.example:6443")],
    },
    Fault {
        id: Id::NoStableEndpoint,
        plant: |it| {
            *it = Setup::of(1, 3);
            it.bench.sim.now().config.kubeadm["controlPlaneEndpoint"] = json!(null);
            it.new_machine("cp9");
            it.edit("cp1", "{name: cp1, replacement: cp9}");
        },
        hint: "Give cp1 `strategy: in-place` instead of its `replacement`.",
        fixes: &[|it| it.edit("replacement: cp9", "strategy: in-place")],
    },
    Fault {
        id: Id::EtcdQuorum,
        plant: |it| etcd_runs(it, false),
        hint: "Fix etcd first.",
        fixes: &[|it| etcd_runs(it, true)],
    },
    Fault {
        id: Id::EtcdQuorum,
        plant: |it| {
            let member = &mut it.bench.sim.now().members.0[2];
            (member.id, member.learner) = (0xcd, true);
        },
        hint: "Run `etcdctl member promote cd` first, or pass `--dead cp3` if its machine is off for good",
        fixes: &[
            |it| it.bench.sim.now().members.0[2].learner = false,
            |it| {
                it.bench.power_off("cp3");
                it.flags.dead.push("cp3".into());
            },
        ],
    },
    Fault {
        id: Id::EtcdQuorum,
        plant: |it| it.bench.power_off("cp2"),
        hint: "Fix it first, or pass `--dead cp2` if its machine is off for good",
        fixes: &[
            |it| it.bench.sim.now().machines.get_mut("cp2").unwrap().powered = true,
            |it| it.flags.dead.push("cp2".into()),
        ],
    },
    Fault {
        id: Id::EtcdQuorum,
        plant: |it| it.bench.sim.now().members.0.push(Member { id: 0xab, name: "gone".into(), ..Member::default() }),
        hint: "If its machine is gone for good, run `etcdctl member remove ab`.",
        fixes: &[|it| it.bench.sim.now().members.0.retain(|member| member.id != 0xab)],
    },
    Fault {
        id: Id::ColocatedEtcd,
        plant: |it| it.machine("w1", |machine| machine.facts.has_etcd_data = true),
        hint: "Give w1 `strategy: in-place`. Or, if that etcd is a leftover, remove /var/lib/etcd.",
        fixes: &[|it| it.in_place("w1"), |it| it.machine("w1", |machine| machine.facts.has_etcd_data = false)],
    },
    Fault {
        id: Id::ColocatedEtcd,
        plant: |it| etcd_pod_on_a_worker(it, true),
        hint: "remove its static pod's manifest and /var/lib/etcd.",
        fixes: &[|it| etcd_pod_on_a_worker(it, false)],
    },
    Fault {
        id: Id::RemovedApi,
        plant: |it| {
            let api = DeprecatedApi { name: "a/v1beta1/b".into(), removed_in: Version::new(1, 33, 0) };
            it.machine("cp3", move |machine| machine.deprecated_apis = vec![api.clone()]);
        },
        hint: "An API server remembers a call until it restarts.",
        fixes: &[|it| it.machine("cp3", |machine| machine.deprecated_apis.clear())],
    },
];

fn replace_the_only_one(it: &mut Setup) {
    *it = Setup::of(1, 3);
    it.add("strategy: replace");
}

fn point_at(it: &mut Setup, url: &str) {
    let config = &mut it.bench.sim.now().config;
    config.kubeadm["controlPlaneEndpoint"] = json!(url.trim_start_matches("https://"));
    (config.join_server, config.proxy_server, config.own_server) = (url.into(), Some(url.into()), url.into());
}

fn etcd_runs(it: &mut Setup, runs: bool) {
    let members = it.bench.sim.now().etcd();
    it.change(move |seen| seen.etcd = Some(if runs { Ok(members.clone()) } else { Err("connection refused".into()) }));
}

fn etcd_pod_on_a_worker(it: &mut Setup, is_there: bool) {
    it.machine("w1", move |machine| {
        (machine.facts.has_etcd_manifest, machine.facts.has_etcd_data) = (is_there, is_there)
    });
}

#[tokio::test(start_paused = true)]
async fn a_replacement_is_not_offered_where_it_would_be_refused() {
    let no_endpoint: fn(&mut Setup) = |it| it.bench.sim.now().config.kubeadm["controlPlaneEndpoint"] = json!(null);
    for obstacle in [no_endpoint, |it| it.edit("1.33.4", "1.34.3\nvia: [1.33.4]")] {
        let mut setup = Setup::new();
        replace_the_only_one(&mut setup);
        obstacle(&mut setup);
        assert_eq!(setup.blockers().await[0].hint, "Give cp1 `strategy: in-place`.");
    }
}
