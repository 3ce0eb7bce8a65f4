//! Hand edits, and what kubeadm or the API server would refuse.

use serde_json::json;

use super::setup::{Fault, Setup};
use crate::model::host::facts::manifest_file;
use crate::model::k8s::{API_SERVER, ETCD};
use crate::model::output::Id;
use crate::model::upgrade::Machine;
use crate::sim::app::App;

pub const FAULTS: &[Fault] = &[
    Fault {
        id: Id::ManifestDrift,
        plant: |it| it.bench.sim.now().edit_by_hand("cp2", &["--audit-log-maxage=7"], Some(200)),
        hint: "Add `drift: keep` to the plan.",
        fixes: &[|it| it.add("drift: keep")],
    },
    Fault {
        id: Id::ManifestDrift,
        plant: |it| it.machine("cp1", |machine| machine.generated.failure = Some("no such directory".into())),
        hint: "Fix what kubeadm complains of.",
        fixes: &[|it| it.machine("cp1", |machine| machine.generated.failure = None)],
    },
    Fault {
        id: Id::RemovedFlag,
        plant: |it| {
            it.add("drift: keep");
            it.bench.sim.now().edit_by_hand("cp2", &["--cloud-provider=external"], None);
            it.machine("cp2", write_manifest);
        },
        hint: "Take it out of /etc/kubernetes/manifests/kube-apiserver.yaml:6.",
        fixes: &[|it| it.bench.sim.now().edit_by_hand("cp2", &[], None)],
    },
    Fault {
        id: Id::RemovedFlag,
        plant: |it| {
            it.machine("w1", |machine| {
                machine.facts.files.insert("/etc/default/kubelet".into(), "\nARGS=--feature-gates=Old=true".into());
                machine.supply.refused = vec!["kubelet: unrecognized feature gate: Old".into()];
            })
        },
        hint: "Take it out of /etc/default/kubelet:2, and restart the kubelet.",
        fixes: &[|it| it.machine("w1", |machine| machine.supply.refused.clear())],
    },
    Fault {
        id: Id::PinnedImage,
        plant: |it| {
            it.add("drift: keep");
            it.machine("cp3", |machine| set_image(machine, "kube-apiserver:v1.32.1"));
        },
        hint: "Set that line's tag back to v1.32.3.",
        fixes: &[|it| it.machine("cp3", |machine| set_image(machine, "kube-apiserver:v1.32.3"))],
    },
    Fault {
        id: Id::PinnedImage,
        plant: |it| core_dns(it, "coredns:v1.11.3-site7"),
        hint: "Run `kubectl -n kube-system set image deployment/coredns coredns=coredns:v1.11.3`.",
        fixes: &[|it| core_dns(it, "coredns:v1.11.3")],
    },
    Fault {
        id: Id::UpgradeRefused,
        plant: |it| {
            core_dns(it, "coredns:v1.11.3");
            it.change(|seen| {
                let refusal = "[ERROR CoreDNSUnsupportedPlugins]: start version '1.11.3-site7' not supported";
                seen.trial.kubeadm_refusal = (!seen.config.disables("dns")).then(|| refusal.into());
            });
        },
        hint: "Add `allow: [pinned-image:kube-system/coredns]` to the plan",
        fixes: &[|it| it.add("allow: [pinned-image:kube-system/coredns]")],
    },
    Fault {
        id: Id::UpgradeRefused,
        plant: |it| it.change(|seen| seen.trial.api_refusals = vec!["PATCH /apis/apps: denied by frozen".into()]),
        hint: "Suspend the admission policy",
        fixes: &[|it| it.change(|seen| seen.trial.api_refusals.clear())],
    },
    Fault {
        id: Id::NodePrerequisite,
        plant: |it| it.machine("cp1", |machine| machine.facts.kubelet_user = Some("kubernetes-admin".into())),
        hint: "Run `kubeadm kubeconfig user --org system:nodes --client-name system:node:cp1`",
        fixes: &[|it| it.machine("cp1", |machine| machine.facts.kubelet_user = None)],
    },
    Fault {
        id: Id::NodePrerequisite,
        plant: |it| {
            it.add("drift: overwrite");
            it.bench.sim.now().config.kubelet["cpuManagerPolicy"] = json!("static");
        },
        hint: "Add `kubeReserved: {cpu: 100m}` to the kubelet-config ConfigMap.",
        fixes: &[|it| it.bench.sim.now().config.kubelet["kubeReserved"] = json!({"cpu": "100m"})],
    },
    Fault {
        id: Id::NodePrerequisite,
        plant: |it| {
            it.add("drift: keep");
            it.machine("cp2", |machine| {
                let pod = |url: &str| json!({"spec": {"containers": [{"name": ETCD, "command": [format!("--initial-advertise-peer-urls={url}")]}]}});
                machine.facts.manifests.insert(ETCD.into(), pod("https://192.168.0.2:2380"));
                machine.generated.manifests.insert(ETCD.into(), pod("https://10.0.0.2:2380"));
            })
        },
        hint: "Give that node `strategy: in-place`.",
        fixes: &[|it| it.in_place("cp2")],
    },
    Fault {
        id: Id::NodePrerequisite,
        plant: |it| it.machine("cp2", |machine| machine.facts.manifests.clear()),
        hint: "Put that component's manifest there.",
        fixes: &[|it| it.machine("cp2", |machine| machine.facts.manifests = machine.generated.manifests.clone())],
    },
    Fault {
        id: Id::NodePrerequisite,
        plant: |it| {
            it.machine("cp2", |machine| {
                machine.facts.certificate_names = [("apiserver".into(), ["k8s_api".into()].into())].into()
            })
        },
        hint: "Give that node `strategy: in-place`.",
        fixes: &[|it| it.in_place("cp2")],
    },
    Fault {
        id: Id::NodePrerequisite,
        plant: |it| {
            it.new_machine("cp9");
            it.edit("cp1", "{name: cp1, replacement: cp9}");
            it.machine("w1", |machine| machine.facts.kubelet_server = Some("https://127.0.0.1:6443".into()));
        },
        hint: "Add an `attach` hook",
        fixes: &[|it| it.add("hooks: {attach: ok}")],
    },
];

fn write_manifest(machine: &mut Machine) {
    let text = serde_yaml::to_string(&machine.facts.manifests[API_SERVER]).unwrap();
    machine.facts.files.insert(manifest_file(API_SERVER), text);
}

fn set_image(machine: &mut Machine, image: &str) {
    machine.facts.manifests.get_mut(API_SERVER).unwrap()["spec"]["containers"][0]["image"] = json!(image);
}

fn core_dns(setup: &mut Setup, live: &'static str) {
    setup.bench.sim.now().deploy(&App::new("Deployment", "kube-system", "coredns", 2), Default::default());
    setup.change(move |seen| {
        let objects = |image: &str| {
            let template = json!({"spec": {"containers": [{"name": "coredns", "image": image}]}});
            [(
                "/coredns".into(),
                json!({"kind": "Deployment", "metadata": {"name": "coredns"}, "spec": {"template": template}}),
            )]
            .into()
        };
        let addons = &mut seen.trial.addons;
        [addons.base, addons.live, addons.new] = ["coredns:v1.11.3", live, "coredns:v1.12.0"].map(objects);
    });
}
