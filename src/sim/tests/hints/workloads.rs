//! Faults of pods, their PodDisruptionBudgets and their volumes.

use super::setup::{Fault, HOSTNAME, Setup};
use crate::model::k8s::{Amount, Budget, CONTROL_PLANE_LABEL, Placement, PodRequirements, PodTerm, Taint, Toleration};
use crate::model::output::Id;

const ONLY_W1: &str = "kubernetes.io/hostname=w1";
const W1_OR_W2: &str = "kubernetes.io/hostname in (w1, w2)";

pub const FAULTS: &[Fault] = &[
    Fault {
        id: Id::UnmanagedPod,
        plant: |it| {
            it.deploy("Deployment", "db", &["w1"], PodRequirements::default());
            it.bench.sim.now().edit_pod("shop/db-0", |pod| pod.workload = None);
        },
        hint: "Delete it, or put it under a Deployment.",
        fixes: &[
            |it| drop(it.bench.sim.now().state().pods.remove("shop/db-0")),
            |it| it.deploy("Deployment", "db", &["w1"], PodRequirements::default()),
        ],
    },
    Fault {
        id: Id::LocalVolume,
        plant: |it| {
            db(it, &["w1"]);
            it.volume(ONLY_W1, true);
            it.add("hooks: {provision: make}");
        },
        hint: "Give w1 `strategy: in-place`. Or move the data elsewhere, and delete the claim.",
        fixes: &[|it| it.in_place("w1"), |it| it.change(|seen| seen.volumes.clear())],
    },
    Fault {
        id: Id::PdbBlocksDrain,
        plant: |it| guarded(it, least(Amount::Count(2))),
        hint: "Scale up to 3 pods, or lower `minAvailable` to 1.",
        fixes: &[|it| db(it, &["w1", "w2", "w3"]), |it| it.budget("db", "app=db", least(Amount::Count(1)))],
    },
    Fault {
        id: Id::PdbBlocksDrain,
        plant: |it| guarded(it, most(0)),
        hint: "add `deletePods: [{workload: shop/db, after: 1m}]` to the plan.",
        fixes: &[|it| it.add("deletePods: [{workload: shop/db, after: 1m}]")],
    },
    Fault {
        id: Id::PdbBlocksDrain,
        plant: |it| guarded(it, most(0)),
        hint: "Change the PodDisruptionBudget to `maxUnavailable: 1`.",
        fixes: &[|it| it.budget("db", "app=db", most(1))],
    },
    Fault {
        id: Id::PdbBlocksDrain,
        plant: |it| guarded(it, least(Amount::Percent(100))),
        hint: "Change the PodDisruptionBudget to `maxUnavailable: 1`.",
        fixes: &[|it| it.budget("db", "app=db", most(1))],
    },
    Fault {
        id: Id::PdbBlocksDrain,
        plant: |it| guarded(it, Budget::default()),
        hint: "Change the PodDisruptionBudget to `maxUnavailable: 1`.",
        fixes: &[|it| it.budget("db", "app=db", most(1))],
    },
    Fault {
        id: Id::PdbBlocksDrain,
        plant: |it| {
            guarded(it, most(1));
            it.budget("all", "app", most(1));
        },
        hint: "Change their selectors, so that only one covers it.",
        fixes: &[|it| it.budget("all", "app,app!=db", most(1))],
    },
    Fault {
        id: Id::PdbBlocksDrain,
        plant: |it| {
            db(it, &["w1", "w2"]);
            it.deploy("DaemonSet", "agent", &["w1"], PodRequirements::default());
            it.budget("all", "app", most(1));
        },
        hint: "Take the pods of DaemonSet shop/agent out of the PodDisruptionBudget's selector.",
        fixes: &[|it| it.budget("all", "app!=agent", most(1))],
    },
    Fault {
        id: Id::PdbBlocksDrain,
        plant: |it| {
            guarded(it, most(1));
            db(it, &[]);
        },
        hint: "Delete the PodDisruptionBudget.",
        fixes: &[|it| it.bench.sim.now().state().budgets.clear()],
    },
    Fault {
        id: Id::PdbBlocksDrain,
        plant: |it| {
            pair(it, on(ONLY_W1));
            it.budget("db", "app=db", most(1));
        },
        hint: "Widen its node selector or node affinity to another node.",
        fixes: &[|it| pair(it, on(W1_OR_W2))],
    },
    Fault {
        id: Id::PinnedReplicas,
        plant: |it| pair(it, on(ONLY_W1)),
        hint: "Widen its node selector or node affinity to another node.",
        fixes: &[|it| pair(it, on(W1_OR_W2))],
    },
    Fault {
        id: Id::PinnedReplicas,
        plant: |it| {
            pair(it, PodRequirements::default());
            it.volume(ONLY_W1, true);
        },
        hint: "Move its data to a volume that another node can mount.",
        fixes: &[|it| it.volume(W1_OR_W2, false)],
    },
    Fault {
        id: Id::NoRoom,
        plant: |it| {
            it.deploy("StatefulSet", "db", &["w1", "w1", "w2"], PodRequirements::default());
            it.bench.sim.now().edit_pod("shop/db-2", |pod| pod.claims.clear());
            it.volume(ONLY_W1, true);
        },
        hint: "Move its data to a volume that another node can mount.",
        fixes: &[|it| it.volume(W1_OR_W2, false)],
    },
    Fault {
        id: Id::PinnedReplicas,
        plant: |it| {
            pair(it, on(W1_OR_W2));
            it.node("w2", |node| node.metadata.add_taint(Taint::new("gpu", "NoSchedule")));
        },
        hint: "Let its pods tolerate the taint gpu.",
        fixes: &[|it| pair(it, tolerating("gpu", on(W1_OR_W2)))],
    },
    Fault {
        id: Id::PinnedReplicas,
        plant: |it| {
            *it = Setup::of(3, 1);
            pair(it, PodRequirements::default());
        },
        hint: "Add a worker, or let its pods tolerate the control planes' taint.",
        fixes: &[Setup::add_worker, |it| pair(it, tolerating(CONTROL_PLANE_LABEL, PodRequirements::default()))],
    },
    Fault {
        id: Id::PinnedReplicas,
        plant: |it| {
            *it = Setup::of(1, 0);
            it.node("cp1", |node| node.metadata.taints.clear());
            db(it, &["cp1", "cp1"]);
        },
        hint: "Add a node.",
        fixes: &[Setup::add_worker],
    },
    Fault {
        id: Id::PinnedReplicas,
        plant: |it| {
            pair(it, on(W1_OR_W2));
            it.node("w2", |node| {
                node.metadata.cordoned = true;
                node.metadata.add_taint(Taint::new("node.kubernetes.io/unschedulable", "NoSchedule"));
            });
        },
        hint: "Uncordon w2.",
        fixes: &[|it| it.node("w2", |node| (node.metadata.cordoned, node.metadata.taints) = (false, Vec::new()))],
    },
    Fault {
        id: Id::PinnedReplicas,
        plant: |it| {
            pair(it, on(W1_OR_W2));
            it.node("w2", |node| node.ready = false);
        },
        hint: "Get w2 Ready.",
        fixes: &[|it| it.node("w2", |node| node.ready = true)],
    },
    Fault {
        id: Id::NoRoom,
        plant: |it| {
            pair(it, cpu(1000));
            it.deploy("DaemonSet", "agent", &["w2", "w3"], cpu(1500));
        },
        hint: "Add a node, or make room on the others.",
        fixes: &[Setup::add_worker, |it| it.deploy("DaemonSet", "agent", &["w2", "w3"], cpu(1000))],
    },
    Fault {
        id: Id::NoRoom,
        plant: |it| {
            let port = || PodRequirements { host_ports: vec!["80".into()], ..PodRequirements::default() };
            it.deploy("StatefulSet", "db", &["w1"], port());
            it.deploy("DaemonSet", "agent", &["w2", "w3"], port());
        },
        hint: "Add a node.",
        fixes: &[Setup::add_worker],
    },
    Fault {
        id: Id::NoRoom,
        plant: |it| {
            pair(it, PodRequirements { apart: agents(), ..cpu(1000) });
            it.deploy("DaemonSet", "agent", &["w2", "w3"], PodRequirements::default());
        },
        hint: "Make the pod anti-affinity preferred, not required.",
        fixes: &[|it| pair(it, cpu(1000))],
    },
    Fault {
        id: Id::NoRoom,
        plant: |it| {
            pair(it, PodRequirements { near: agents(), ..PodRequirements::default() });
            it.deploy("DaemonSet", "agent", &["w1"], PodRequirements::default());
        },
        hint: "Run the pods that it must be near on another node as well.",
        fixes: &[|it| it.deploy("DaemonSet", "agent", &["w1", "w2"], PodRequirements::default())],
    },
];

fn db(it: &mut Setup, nodes: &[&str]) {
    it.deploy("StatefulSet", "db", nodes, PodRequirements::default());
}

fn pair(it: &mut Setup, requirements: PodRequirements) {
    it.deploy("StatefulSet", "db", &["w1", "w1"], requirements);
}

fn guarded(it: &mut Setup, budget: Budget) {
    db(it, &["w1", "w2"]);
    it.budget("db", "app=db", budget);
}

fn least(amount: Amount) -> Budget {
    Budget { min_available: Some(amount), ..Budget::default() }
}

fn most(count: usize) -> Budget {
    Budget { max_unavailable: Some(Amount::Count(count)), ..Budget::default() }
}

fn on(selector: &str) -> PodRequirements {
    let placement = Placement { node_selector: selector.parse().unwrap(), ..Placement::default() };
    PodRequirements { placement, ..PodRequirements::default() }
}

fn tolerating(key: &str, mut requirements: PodRequirements) -> PodRequirements {
    requirements.placement.tolerations.push(Toleration { key: Some(key.into()), ..Toleration::default() });
    requirements
}

fn cpu(millis: u128) -> PodRequirements {
    PodRequirements { requests: [("cpu".into(), millis)].into(), ..PodRequirements::default() }
}

fn agents() -> Vec<PodTerm> {
    vec![PodTerm { selector: "app=agent".parse().unwrap(), namespaces: Vec::new(), topology_key: HOSTNAME.into() }]
}
