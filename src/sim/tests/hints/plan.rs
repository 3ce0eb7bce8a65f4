//! Faults of the plan and the command line: versions, names and hosts.

use super::setup::{Fault, Setup};
use crate::model::output::Id;
use crate::model::upgrade::Version;

pub const FAULTS: &[Fault] = &[
    Fault {
        id: Id::VersionDowngrade,
        plant: |it| it.edit("1.33.4", "1.32.2"),
        hint: "Set `version` to 1.32.3 or later.",
        fixes: &[|it| it.edit("1.32.2", "1.32.3"), |it| it.edit("1.32.2", "1.33.0")],
    },
    Fault {
        id: Id::VersionDowngrade,
        plant: |it| kubelet(it, Version::new(1, 33, 5)),
        hint: "Set `version` to 1.33.5 or later.",
        fixes: &[|it| it.edit("1.33.4", "1.33.5")],
    },
    Fault {
        id: Id::VersionSkip,
        plant: |it| it.edit("1.33.4", "1.34.3"),
        hint: "Add `via: auto` to the plan, in place of any list. Or set `version` to 1.33, and go on from there",
        fixes: &[|it| it.add("via: auto"), |it| it.edit("1.34.3", "1.33")],
    },
    Fault {
        id: Id::VersionSkip,
        plant: |it| {
            it.add("via: auto");
            it.cluster_runs(Version::new(1, 23, 17));
        },
        hint: "Take the cluster to 1.24 with kubeadm first",
        fixes: &[|it| it.cluster_runs(Version::new(1, 24, 17))],
    },
    Fault {
        id: Id::VersionSkew,
        plant: |it| kubelet(it, Version::new(1, 29, 0)),
        hint: "First apply a plan that has only that node, with `version: 1.32.3`. Or delete its Node, and leave it out of the plan.",
        fixes: &[
            |it| {
                it.edit("1.33.4", "1.32.3");
                it.edit("cp1, cp2, cp3", "");
                it.edit("w1, w2, ", "");
            },
            |it| kubelet(it, Version::new(1, 32, 3)),
            |it| {
                it.bench.sim.now().delete_node("w3");
                it.edit(", w3", "");
            },
        ],
    },
    Fault {
        id: Id::VersionSkew,
        plant: |it| it.edit(", cp3", ""),
        hint: "Add cp3 to `controlPlane`.",
        fixes: &[|it| it.edit("cp2", "cp2, cp3")],
    },
    Fault {
        id: Id::VersionSkew,
        plant: |it| it.flags.limit = ["cp1", "cp2", "w1"].map(String::from).into(),
        hint: "Add cp3 to --limit.",
        fixes: &[|it| it.flags.limit.push("cp3".into())],
    },
    Fault {
        id: Id::VersionSkew,
        plant: |it| {
            it.edit("cp3", "{pool: late, nodes: [cp3]}");
            it.flags.skip = ["late", "w3"].map(String::from).into();
        },
        hint: "Take late out of --skip.",
        fixes: &[|it| it.flags.skip.retain(|name| name != "late")],
    },
    Fault {
        id: Id::UnknownNode,
        plant: |it| it.edit("w3", "w4"),
        hint: "Did you mean w3?",
        fixes: &[|it| it.edit("w4", "w3")],
    },
    Fault {
        id: Id::UnknownNode,
        plant: |it| it.edit("w3", "w3, w4"),
        hint: "If the node is gone or has been replaced, take it out of the plan",
        fixes: &[|it| it.edit(", w4", "")],
    },
    Fault {
        id: Id::WrongRole,
        plant: |it| it.edit("cp3]\nworkers: [w1, ", "cp3, w1]\nworkers: ["),
        hint: "Move it to `workers`.",
        fixes: &[|it| it.edit(", w1]\nworkers: [", "]\nworkers: [w1, ")],
    },
    Fault {
        id: Id::WrongRole,
        plant: |it| it.edit(", cp3]\nworkers: [", "]\nworkers: [cp3, "),
        hint: "Move it to `controlPlane`.",
        fixes: &[|it| it.edit("]\nworkers: [cp3, ", ", cp3]\nworkers: [")],
    },
    Fault {
        id: Id::HostUnreachable,
        plant: |it| {
            let mut sim = it.bench.sim.now();
            let machine = sim.machines.remove("w1").unwrap();
            sim.machines.insert("w1.example".into(), machine);
        },
        hint: "give the node a `host` in the plan",
        fixes: &[|it| it.edit("w1", "{name: w1, host: w1.example}")],
    },
    Fault {
        id: Id::HostMismatch,
        plant: |it| it.edit("w1, w2", "{name: w1, host: w2}"),
        hint: "Correct w1's `host` in the plan.",
        fixes: &[|it| it.edit("host: w2", "host: w1")],
    },
    Fault {
        id: Id::HostMismatch,
        plant: |it| it.edit("w1, w2", "{name: w1, replacement: {name: w9, host: w2}}"),
        hint: "Give w1 a `replacement` that is in no cluster, under a new name.",
        fixes: &[|it| {
            it.new_machine("w8");
            it.edit("{name: w9, host: w2}", "w8");
        }],
    },
];

fn kubelet(it: &mut Setup, version: Version) {
    it.node("w3", |node| node.kubelet = Some(version));
}
