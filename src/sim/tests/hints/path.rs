//! Faults on the way through several minors: etcd, stored APIs and nodes that are left out.

use serde_json::json;

use super::setup::{Fault, Setup};
use crate::model::host::Memory;
use crate::model::output::Id;
use crate::model::upgrade::Version;
use crate::model::upgrade::stored_apis::{Place, StoredApi};

pub const FAULTS: &[Fault] = &[
    Fault {
        id: Id::CannotSoak,
        plant: |it| {
            from_to(it, 31, "1.33");
            it.add("soak: 30m");
        },
        hint: "Take `soak` out of the plan until the cluster runs 1.32.",
        fixes: &[|it| it.edit("soak: 30m", ""), |it| it.cluster_runs(Version::new(1, 32, 4))],
    },
    Fault {
        id: Id::CannotSoak,
        plant: |it| {
            it.add("soak: manual\ndrift: keep");
            it.bench.sim.now().edit_by_hand("cp2", &["--emulated-version=1.31"], None);
        },
        hint: "Remove that flag, or take `soak` out of the plan.",
        fixes: &[|it| it.bench.sim.now().edit_by_hand("cp2", &[], None), |it| it.edit("soak: manual", "")],
    },
    Fault {
        id: Id::CannotRehearse,
        plant: |it| {
            it.add("rehearse: true");
            it.machine("cp2", |machine| machine.facts.memory = Some(Memory { available: 900, control_plane: 700 }));
        },
        hint: "Make room there, or upgrade without a rehearsal.",
        fixes: &[
            |it| {
                it.machine("cp2", |machine| machine.facts.memory = Some(Memory { available: 1300, control_plane: 700 }))
            },
            |it| it.edit("rehearse: true", ""),
        ],
    },
    Fault {
        id: Id::VersionSkip,
        plant: |it| {
            from_to(it, 30, "1.33");
            it.flags.limit = vec!["cp1".into()];
        },
        hint: "list them all, and leave none out with --limit or --skip.",
        fixes: &[|it| it.flags.limit.clear()],
    },
    Fault {
        id: Id::VersionSkew,
        plant: |it| {
            from_to(it, 30, "1.34");
            it.flags.skip = vec!["w3".into()];
        },
        hint: "Take w3 out of --skip.",
        fixes: &[|it| it.flags.skip.clear()],
    },
    Fault {
        id: Id::VersionSkew,
        plant: |it| {
            from_to(it, 30, "1.34");
            it.edit(", w3", "");
        },
        hint: "Add w3 to the plan.",
        fixes: &[|it| it.edit("w2", "w2, w3")],
    },
    Fault {
        id: Id::EtcdVersion,
        plant: |it| {
            from_to(it, 32, "1.34");
            it.bench.sim.now().etcd_tags.clear();
        },
        hint: "Put etcd's image 3.5.32-0 in the nodes' registry",
        fixes: &[|it| _ = it.bench.sim.now().etcd_tags.insert("3.5.32-0".into(), Version::new(3, 5, 32))],
    },
    Fault {
        id: Id::EtcdVersion,
        plant: |it| {
            from_to(it, 33, "1.34");
            it.flags.limit = vec!["cp1".into()];
        },
        hint: "List every control plane, and leave none out with --limit or --skip",
        fixes: &[|it| it.flags.limit.clear()],
    },
    Fault {
        id: Id::PinnedImage,
        plant: |it| {
            from_to(it, 35, "1.36");
            etcd(it, json!({ "imageTag": "3.5.26-0" }));
            it.bench.sim.now().members.0.iter_mut().for_each(|member| member.version = Some(Version::new(3, 5, 26)));
        },
        hint: "Take `imageTag` out of the kubeadm-config ConfigMap.",
        fixes: &[|it| etcd(it, json!({}))],
    },
    Fault {
        id: Id::RemovedApi,
        plant: |it| stored(it, Place::HelmRelease("shop/web".into()), "v1beta3"),
        hint: "Upgrade it to a chart that has the new API",
        fixes: &[|it| stored(it, Place::HelmRelease("shop/web".into()), "v1")],
    },
    Fault {
        id: Id::RemovedApi,
        plant: |it| stored(it, Place::LastApplied("batch".into()), "v1beta3"),
        hint: "Change its manifest to the new API, and apply that.",
        fixes: &[|it| stored(it, Place::LastApplied("batch".into()), "v1")],
    },
];

fn from_to(it: &mut Setup, minor: u64, to: &str) {
    it.cluster_runs(Version::new(1, minor, 0));
    it.edit("1.33.4", &format!("{to}\nvia: auto"));
}

fn etcd(it: &mut Setup, local: serde_json::Value) {
    it.bench.sim.now().config.kubeadm["etcd"] = json!({ "local": local });
}

/// It is the second stop that drops v1beta3.
fn stored(it: &mut Setup, place: Place, version: &str) {
    if version != "v1" {
        from_to(it, 30, "1.33");
    }
    let manifest =
        format!("{{apiVersion: flowcontrol.apiserver.k8s.io/{version}, kind: FlowSchema, metadata: {{name: batch}}}}");
    it.bench.sim.now().stored_apis.uses = StoredApi::all_in(&manifest, &place, Version::new(1, 33, 0));
}
