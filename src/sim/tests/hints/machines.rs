//! Faults of a node or its machine.

use jiff::{SignedDuration, Timestamp};

use super::setup::{Fault, Setup};
use crate::model::host::NoAccess;
use crate::model::output::Id;
use crate::model::upgrade::{Machine, Version};

pub const FAULTS: &[Fault] = &[
    Fault {
        id: Id::HostUnreachable,
        plant: |it| power(it, false),
        hint: "If it is off for good, pass",
        fixes: &[|it| power(it, true), |it| it.flags.dead.push("w3".into())],
    },
    Fault {
        id: Id::HostUnreachable,
        plant: |it| it.bench.sim.now().machines.get_mut("w1").unwrap().host_key = 1,
        hint: "check your key, and its entry in known_hosts",
        fixes: &[|it| it.bench.sim.now().machines.get_mut("w1").unwrap().host_key = 0],
    },
    Fault {
        id: Id::Permission,
        plant: |it| {
            let refusal = NoAccess::NotRoot("ops is not in the sudoers file".into());
            it.add("ssh: {user: ops}");
            it.change(move |seen| drop(seen.hosts.insert("w1".into(), Err(refusal.clone()))));
        },
        hint: "Log in as root, or as a user who may run sudo.",
        fixes: &[|it| {
            it.edit("user: ops", "user: root");
            it.change(|seen| {
                let mut machine: Machine = seen.hosts["w2"].clone().unwrap();
                machine.facts.node_name = Some("w1".into());
                seen.hosts.insert("w1".into(), Ok(machine));
            });
        }],
    },
    Fault {
        id: Id::NodeNotReady,
        plant: |it| it.node("w3", |node| node.ready = false),
        hint: "Get it Ready first, or pass `--dead w3` if it is off for good",
        fixes: &[|it| it.node("w3", |node| node.ready = true), |it| it.flags.dead.push("w3".into())],
    },
    Fault {
        id: Id::HostUnreachable,
        plant: |it| {
            power(it, false);
            it.node("w3", |node| node.kubelet = Some(Version::new(1, 29, 0)));
        },
        hint: "--dead",
        fixes: &[|it| it.flags.dead.push("w3".into())],
    },
    Fault {
        id: Id::PackageUnavailable,
        plant: |it| it.machine("w2", |machine| machine.supply.missing = vec!["no kubelet 1.33.4".into()]),
        hint: "Check that the version exists, and that the node reaches its package repository and its registry.",
        fixes: &[|it| it.machine("w2", |machine| machine.supply.missing.clear())],
    },
    Fault {
        id: Id::PackageUnavailable,
        plant: |it| it.add("packages: {source: preinstalled}"),
        hint: "Install that kubeadm there first, or give a control plane a",
        fixes: &[
            |it| it.bench.sim.now().edit("cp1", |machine| machine.installed = Version::new(1, 33, 4)),
            |it| {
                it.new_machine("cp9");
                it.edit("cp2", "{name: cp2, replacement: cp9}");
            },
        ],
    },
    Fault {
        id: Id::CertificateExpired,
        plant: |it| expires_in(it, "/etc/kubernetes/pki/apiserver-kubelet-client.crt", 0),
        hint: "Run `kupgrade renew PLAN`.",
        fixes: &[|it| expires_in(it, "/etc/kubernetes/pki/apiserver-kubelet-client.crt", 365)],
    },
    Fault {
        id: Id::CertificateExpired,
        plant: |it| expires_in(it, "/var/lib/kubelet/pki/kubelet-client-current.pem", -1),
        hint: "Run `kupgrade renew PLAN`.",
        fixes: &[|it| expires_in(it, "/var/lib/kubelet/pki/kubelet-client-current.pem", 365)],
    },
    Fault {
        id: Id::CertificateExpired,
        plant: |it| expires_in(it, "/etc/kubernetes/pki/front-proxy-ca.crt", 0),
        hint: "Rotate the CA",
        fixes: &[|it| expires_in(it, "/etc/kubernetes/pki/front-proxy-ca.crt", 3650)],
    },
    Fault {
        id: Id::LowDisk,
        plant: |it| free(it, [100, 600]),
        hint: "Free some space, until there are 700 MB in /var/lib and in /var/lib/containerd.",
        fixes: &[|it| free(it, [700, 700])],
    },
    Fault {
        id: Id::NodePrerequisite,
        plant: |it| {
            going_to(it, 35);
            it.machine("w1", |machine| machine.facts.cgroup_v1 = true);
        },
        hint: "Boot it with cgroup v2; allow this if the `maintain` hook sees to that. Or add `failCgroupV1: false` to the kubelet-config ConfigMap.",
        fixes: &[
            |it| it.machine("w1", |machine| machine.facts.cgroup_v1 = false),
            |it| it.bench.sim.now().config.kubelet["failCgroupV1"] = false.into(),
        ],
    },
    Fault {
        id: Id::NodePrerequisite,
        plant: |it| {
            going_to(it, 38);
            it.node("w1", |node| node.runtime = "containerd://1.7.24".into());
        },
        hint: "Move it to containerd 2",
        fixes: &[|it| it.node("w1", |node| node.runtime = "containerd://2.1.0".into())],
    },
    Fault {
        id: Id::NodePrerequisite,
        plant: |it| finalizer(it, "example.com/hold"),
        hint: "Give w1 `strategy: in-place`. Or remove the finalizer",
        fixes: &[|it| it.in_place("w1"), |it| it.node("w1", |node| node.finalizers.clear())],
    },
    Fault {
        id: Id::NodePrerequisite,
        plant: |it| it.machine("cp1", |machine| machine.facts.external_ca = true),
        hint: "`strategy: in-place`",
        fixes: &[|it| it.add("strategy: in-place")],
    },
    Fault {
        id: Id::NodeDeletion,
        plant: |it| finalizer(it, "topolvm.io/node"),
        hint: "Give w1 `strategy: in-place`.",
        fixes: &[|it| it.in_place("w1")],
    },
    Fault {
        id: Id::NodeDeletion,
        plant: |it| {
            finalizer(it, "karpenter.sh/termination");
            it.edit("w1, w2, w3", "{pool: all, selector: example.com/rack}");
        },
        hint: "Give the pool all `strategy: in-place`.",
        fixes: &[|it| it.edit("pool: all", "pool: all, strategy: in-place")],
    },
    Fault {
        id: Id::NodeDeletion,
        plant: |it| {
            finalizer(it, "karpenter.sh/termination");
            it.volume("kubernetes.io/hostname=w1", true);
            it.new_machine("w9");
            it.edit("w1", "{name: w1, replacement: w9}");
        },
        hint: "Give w1 `strategy: in-place` instead of its `replacement`.",
        fixes: &[|it| it.edit("replacement: w9", "strategy: in-place")],
    },
    Fault {
        id: Id::NodeDeletion,
        plant: |it| {
            finalizer(it, "karpenter.sh/termination");
            it.volume("kubernetes.io/hostname=w1", true);
            it.flags.dead.push("w1".into());
        },
        hint: "start the machine and leave out --dead. Give w1 `strategy: in-place`.",
        fixes: &[|it| {
            it.flags.dead.clear();
            it.in_place("w1");
        }],
    },
];

fn power(it: &mut Setup, is_on: bool) {
    it.bench.sim.now().machines.get_mut("w3").unwrap().powered = is_on;
    it.node("w3", |node| node.ready = is_on);
}

fn expires_in(it: &mut Setup, file: &'static str, days: i64) {
    let expiry = Timestamp::now() + SignedDuration::from_hours(24 * days);
    it.machine("cp1", move |machine| machine.facts.expiries = [(file.into(), expiry)].into());
}

fn free(it: &mut Setup, megabytes: [u64; 2]) {
    let paths = || ["/var/lib", "/var/lib/containerd"].map(String::from).into_iter();
    it.machine("w1", move |machine| machine.facts.free_megabytes = paths().zip(megabytes).collect());
}

fn going_to(it: &mut Setup, minor: u64) {
    it.cluster_runs(Version::new(1, minor - 1, 0));
    it.edit("1.33", &format!("1.{minor}"));
}

fn finalizer(it: &mut Setup, name: &str) {
    it.node("w1", |node| node.finalizers = vec![name.into()]);
}
