use std::rc::Rc;

use super::*;
use crate::model::k8s::{
    Amount, Budget, Node, Placement, PodRequirements, PodTerm, Selector, Taint, Toleration, Workload,
};
use crate::model::upgrade::{Progress, Version, Volume};
use crate::plan::Plan;
use crate::planner;

/// Three workers of two CPUs each, w1 and w2 in one zone. The plan drains w1.
struct Cluster(Inventory, &'static str);

impl Cluster {
    fn new() -> Self {
        let mut state = ClusterState::default();
        for (name, zone) in [("w1", "a"), ("w2", "a"), ("w3", "b")] {
            let mut node = Node {
                name: name.into(),
                ready: true,
                kubelet: Some(Version::new(1, 32, 3)),
                allocatable: [("cpu".into(), "2".into())].into(),
                ..Node::default()
            };
            node.metadata.labels =
                [("kubernetes.io/hostname".into(), name.into()), ("zone".into(), zone.into())].into();
            state.nodes.insert(name.into(), node);
        }
        Self(Inventory { state: state.into(), ..Inventory::default() }, "")
    }

    fn state(&mut self) -> &mut ClusterState {
        Rc::make_mut(&mut self.0.state)
    }

    /// A pod on each of `nodes`; `w1?` is one that is not ready.
    fn app(mut self, kind: &str, name: &str, nodes: &str, requirements: PodRequirements) -> Self {
        let id = WorkloadId::new(kind, "shop", name);
        for (n, node) in nodes.split(' ').enumerate() {
            self.state().pods.insert(Pod {
                namespace: "shop".into(),
                name: format!("{name}-{n}"),
                node: Some(node.trim_end_matches('?').into()),
                labels: std::rc::Rc::new([("app".into(), name.into())].into()),
                workload: Some(id.clone()),
                phase: PodPhase::Running,
                ready: !node.ends_with('?'),
                claims: vec![name.into()],
                requirements: requirements.clone().into(),
                ..Pod::default()
            });
        }
        if kind != "Custom" {
            self.state().workloads.insert(
                id.clone(),
                Workload {
                    id,
                    replicas: nodes.split(' ').count(),
                    image: String::new(),
                    rolls: true,
                    placement: Placement::default(),
                },
            );
        }
        self
    }

    fn web(nodes: &str, requirements: PodRequirements) -> Self {
        Self::new().app("Deployment", "web", nodes, requirements)
    }

    fn budget(mut self, name: &str, budget: Budget) -> Self {
        let selector = budget.selector.clone().or_else(|| "app=web".parse().ok());
        self.state()
            .budgets
            .insert(format!("shop/{name}"), Budget { namespace: "shop".into(), name: name.into(), selector, ..budget });
        self
    }

    fn simulate(&self) -> DrainSimulation {
        let (plan, progress) = (
            Plan::of(&format!(
                "version: 1.33.4\n{}\n{}",
                self.1,
                if self.1.contains("workers") { "" } else { "workers: [w1]" }
            )),
            Progress::default(),
        );
        DrainSimulation::of(
            &plan,
            &ExecutionPlan::new(&plan, planner::targets(&plan, &self.0.state, &progress), &self.0, &progress),
            &self.0,
            &progress,
        )
    }

    /// A `?` marks a warning.
    fn found(&self) -> String {
        self.simulate()
            .findings()
            .map(|finding| format!("{}{}", finding.id, if finding.blocks() { "" } else { "?" }))
            .collect::<Vec<_>>()
            .join(" ")
    }
}

fn least(amount: Amount) -> Budget {
    Budget { min_available: Some(amount), ..Budget::default() }
}

fn most(amount: Amount) -> Budget {
    Budget { max_unavailable: Some(amount), ..Budget::default() }
}

fn cpu(millis: u128) -> PodRequirements {
    PodRequirements { requests: [("cpu".into(), millis)].into(), ..PodRequirements::default() }
}

fn on(selector: &str) -> PodRequirements {
    PodRequirements {
        placement: Placement { node_selector: selector.parse().unwrap(), ..Placement::default() },
        ..PodRequirements::default()
    }
}

fn term(app: &str, key: &str) -> Vec<PodTerm> {
    vec![PodTerm {
        selector: format!("app={app}").parse().unwrap(),
        namespaces: vec!["shop".into()],
        topology_key: key.into(),
    }]
}

#[test]
fn budgets_are_summed_as_their_controller_does() {
    use Amount::{Count, Percent};
    for (nodes, budget, expected) in [
        ("w1 w2", least(Count(2)), "pdb-blocks-drain"),
        ("w1 w2", least(Count(1)), ""),
        ("w2 w3", least(Count(2)), ""),
        ("w1 w2 w3", least(Percent(67)), "pdb-blocks-drain"),
        ("w1 w2 w3", least(Percent(66)), ""),
        ("w1 w2", most(Percent(0)), "pdb-blocks-drain"),
        ("w1 w2", most(Percent(1)), ""),
        ("w1 w2", Budget::default(), "pdb-blocks-drain"),
        ("w1 w2?", least(Count(1)), "pdb-blocks-drain?"),
        ("w1? w2", least(Count(1)), ""),
        ("w1? w2?", least(Count(1)), "pdb-blocks-drain?"),
        ("w1? w2?", Budget { always_evicts_unready: true, ..least(Count(2)) }, ""),
    ] {
        assert_eq!(
            Cluster::web(nodes, PodRequirements::default()).budget("a", budget.clone()).found(),
            expected,
            "{nodes} {budget:?}"
        );
    }
}

#[test]
fn overlapping_budgets_and_those_that_cannot_count() {
    let web = || Cluster::web("w1 w2", PodRequirements::default());
    let everything = Budget { selector: Some(Selector::default()), ..most(Amount::Count(1)) };
    assert_eq!(web().budget("all", everything.clone()).found(), "");
    assert_eq!(
        web().budget("all", everything.clone()).budget("web", most(Amount::Count(1))).found(),
        "pdb-blocks-drain"
    );
    assert_eq!(
        web().app("DaemonSet", "agent", "w1 w2", PodRequirements::default()).budget("all", everything.clone()).found(),
        "pdb-blocks-drain"
    );
    assert_eq!(
        Cluster::new().app("Custom", "db", "w1 w2", PodRequirements::default()).budget("all", everything).found(),
        "pdb-blocks-drain?"
    );
}

#[test]
fn a_pdb_blocks_once_its_evicted_pods_have_nowhere_to_start() {
    let blocked = Cluster::web("w1 w1", on("kubernetes.io/hostname=w1")).budget("a", most(Amount::Count(1)));
    assert_eq!(blocked.found(), "pdb-blocks-drain pinned-replicas");
    assert_eq!(Cluster::web("w1 w1", on("zone=a")).budget("a", most(Amount::Count(1))).found(), "");
}

#[test]
fn room_counts_requests_taints_and_cordons() {
    let crowded = |millis| Cluster::web("w1 w1", cpu(millis)).app("Deployment", "other", "w2 w3", cpu(1500));
    assert_eq!(crowded(501).found(), "no-room");
    assert_eq!(crowded(500).found(), "");
    assert_eq!(Cluster(crowded(501).0, "hooks: {provision: make}").found(), "");
    assert_eq!(
        crowded(501).app("Deployment", "cluster-autoscaler", "w2 w3", PodRequirements::default()).found(),
        "no-room?"
    );

    let tainted = |tolerations| {
        let mut cluster = Cluster::web(
            "w1 w1",
            PodRequirements {
                placement: Placement { tolerations, ..Placement::default() },
                ..PodRequirements::default()
            },
        );
        cluster.state().nodes.get_mut("w2").unwrap().metadata.add_taint(Taint::new("gpu", "NoSchedule"));
        cluster.state().nodes.get_mut("w3").unwrap().metadata.cordoned = true;
        cluster.found()
    };
    assert_eq!(tainted(Vec::new()), "pinned-replicas");
    assert_eq!(tainted(vec![Toleration { key: Some("gpu".into()), ..Toleration::default() }]), "");
}

#[test]
fn affinities_between_pods() {
    let apart = |key| PodRequirements { apart: term("web", key), ..PodRequirements::default() };
    assert_eq!(Cluster::web("w1 w2 w3", apart("kubernetes.io/hostname")).found(), "no-room?");
    assert_eq!(Cluster::web("w1 w2", apart("kubernetes.io/hostname")).found(), "");
    assert_eq!(Cluster::web("w1 w3", apart("zone")).found(), "");
    assert_eq!(
        Cluster::web("w1 w1", PodRequirements::default()).app("Deployment", "shy", "w2 w3", apart("zone")).found(),
        "no-room"
    );
    let near = |node| {
        Cluster::web(
            "w1 w1",
            PodRequirements { near: term("cache", "kubernetes.io/hostname"), ..PodRequirements::default() },
        )
        .app("DaemonSet", "cache", node, PodRequirements::default())
    };
    assert_eq!((near("w1").found(), near("w1 w3").found()), ("no-room".into(), String::new()));
}

#[test]
fn a_volume_ties_a_pod_down_and_the_preview_says_why() {
    let db = |affinity: &str| {
        let mut cluster = Cluster::new().app("StatefulSet", "db", "w1", PodRequirements::default());
        cluster.0.volumes.insert(
            "shop/db".into(),
            Volume { name: "pv".into(), affinity: vec![affinity.parse().unwrap()], local: true },
        );
        (cluster.found(), cluster.simulate().outages.remove(0).reason)
    };
    assert_eq!(
        db("kubernetes.io/hostname=w1"),
        ("single-replica?".into(), "its volume can be mounted on no other node".into())
    );
    assert_eq!(db("zone=a"), ("single-replica?".into(), "its only replica moves".into()));
}

#[test]
fn the_cause_is_that_of_the_node_that_is_nearest_to_taking_the_pod() {
    let cause = |volume: &str, requirements: PodRequirements, tainted: &str| {
        let mut cluster = Cluster::web("w1 w1", requirements);
        cluster.state().nodes.get_mut(tainted).unwrap().metadata.add_taint(Taint::new("gpu", "NoSchedule"));
        let volume = Volume { name: "pv".into(), affinity: vec![volume.parse().unwrap()], local: true };
        cluster.0.volumes.insert("shop/web".into(), volume);
        cluster.simulate().outages.remove(0).reason
    };
    let (only_w1, any) = ("kubernetes.io/hostname=w1", PodRequirements::default);
    for tainted in ["w2", "w3"] {
        assert_eq!(cause(only_w1, any(), tainted), "its volume can be mounted on no other node");
        assert!(cause("zone", on(only_w1), tainted).starts_with("its node selector"));
        assert_eq!(cause("zone", cpu(2001), tainted), "no other node has enough cpu left");
    }
    assert_eq!(cause("zone=a", any(), "w2"), "it does not tolerate the taint gpu of w2");
    assert_eq!(cause("zone", on("zone=a"), "w2"), "it does not tolerate the taint gpu of w2");
}

#[test]
fn an_instance_manager_takes_no_room_elsewhere_and_only_its_own_pdb_goes() {
    let longhorn = |budget: &str| {
        let mut cluster = Cluster::web("w1 w1", cpu(500)).app("Deployment", "other", "w2 w3", cpu(1400)).app(
            "Custom",
            "instance-manager",
            "w1",
            cpu(600),
        );
        let pod = cluster.state().pods.remove("shop/instance-manager-0").unwrap();
        let labels = Rc::new([("longhorn.io/component".into(), "instance-manager".into())].into());
        cluster.state().pods.insert(Pod { labels, ..pod });
        cluster
            .budget(budget, Budget { selector: "longhorn.io/component".parse().ok(), ..least(Amount::Count(1)) })
            .found()
    };
    assert_eq!(longhorn("instance-manager-0"), "pdb-blocks-drain?");
    assert_eq!(longhorn("by-hand"), "pdb-blocks-drain");
}

#[test]
fn a_pod_that_is_tied_to_a_name_is_lost_with_it() {
    let pinned = Cluster(Cluster::web("w1", on("kubernetes.io/hostname=w1")).0, "hooks: {provision: make}");
    assert_eq!(pinned.found(), "pinned-replicas single-replica?");
}

#[test]
fn what_cannot_be_checked_and_what_is_lost_are_warnings() {
    assert_eq!(
        Cluster::web(
            "w1 w2",
            PodRequirements { unchecked_rule: Some("a scheduler of their own"), ..PodRequirements::default() }
        )
        .found(),
        "no-room?"
    );
    let mut cluster = Cluster::web("w1 w2", PodRequirements::default());
    for (pod, expected) in [("shop/web-1", ""), ("shop/web-0", "emptydir?")] {
        let pod = cluster.state().pods.remove(pod).unwrap();
        cluster.state().pods.insert(Pod { empty_dirs: vec!["cache".into()], ..pod });
        assert_eq!(cluster.found(), expected);
    }
    assert_eq!(cluster.simulate().moves["w1"][0].pods, 1);
}

#[test]
fn a_pod_waits_for_the_one_that_it_must_be_near() {
    let app = PodRequirements { near: term("cache", "kubernetes.io/hostname"), ..cpu(500) };
    assert_eq!(Cluster::web("w1 w1", app).app("Deployment", "cache", "w1 w1", cpu(100)).found(), "");
}

#[test]
fn names_that_are_given_up_one_by_one_are_all_gone_at_the_end() {
    let found = |plan| Cluster(Cluster::web("w1 w2", on("kubernetes.io/hostname in (w1, w2)")).0, plan).found();
    assert_eq!(found("hooks: {provision: make}\nworkers: [w1, w2]"), "pinned-replicas");
    assert_eq!(found("workers: [w1, w2]"), "");
}

#[test]
fn what_cannot_be_checked_does_not_block_even_where_it_seems_not_to_fit() {
    let crowded = |kind, unchecked_rule| {
        Cluster::new().app(kind, "web", "w1 w1", PodRequirements { unchecked_rule, ..cpu(900) }).app(
            "Deployment",
            "other",
            "w2 w3",
            cpu(1500),
        )
    };
    assert_eq!(
        crowded("Deployment", Some("a scheduler of their own")).budget("a", most(Amount::Count(1))).found(),
        "pdb-blocks-drain? no-room?"
    );
    assert_eq!(crowded("Custom", None).found(), "no-room?");
}
