//! `check`.

use jiff::{SignedDuration, Timestamp};

use super::sweep::bench;
use super::*;
use crate::model::host::DeprecatedApi;
use crate::model::k8s::{API_SERVER, Pod, Taint};
use crate::model::output::checkup::Checkup;
use crate::model::upgrade::SavedNode;

/// While 1.32 still has half a year to live.
pub const TODAY: Timestamp = Timestamp::constant(1_756_000_000, 0);

fn in_days(days: i64) -> Timestamp {
    TODAY + SignedDuration::from_hours(24 * days)
}

impl Bench {
    pub fn with_no_plan(self) -> Self {
        Self { plan: Plan::to_look_at(None, None, None).unwrap(), ..self }
    }

    pub async fn check_at(&self, now: Timestamp) -> Checkup {
        let names: Vec<String> = self.sim.now().state.control_planes().map(|node| node.name.clone()).collect();
        // The simulator keeps no mirror pods for etcd.
        for node in names {
            let mut sim = self.sim.now();
            let server = sim.state.component(API_SERVER, &node).cloned().unwrap();
            sim.state().pods.insert(Pod { name: format!("etcd-{node}"), image: "etcd:3.5.16-0".into(), ..server });
        }
        let (runner, actions, progress) = (self.sim.runner(0), self.sim.actions.get(), self.progress());
        let published = async |of: Version| Ok(Version { patch: 9, ..of });
        let checkup = engine::check(runner.world(&self.log).view(), (&self.plan, "shop"), &progress, published, now);
        let checkup = Box::pin(checkup).await;
        assert_eq!(self.sim.actions.get(), actions);
        checkup
    }

    /// Each finding that needs it, as `id:object`.
    async fn attention(&self) -> String {
        let checkup = self.check_at(TODAY).await;
        checkup.needing_attention().map(|own| format!("{}:{}", own.id, own.object)).collect::<Vec<_>>().join(" ")
    }

    /// With one of each kind of thing that only a login shows, and some that the API does.
    pub fn neglected(self) -> Self {
        let mut sim = self.sim.now();
        sim.edit("cp2", |machine| machine.expiries.control_plane = in_days(3));
        sim.edit("w1", |machine| (machine.patched_in_boot, machine.key_expiry) = (Some(0), Some(in_days(-1))));
        sim.edit("w1", |machine| machine.edits.max_pods = Some(150));
        let w2 = sim.node("w2").unwrap();
        (w2.ready, w2.not_ready_reason) = (false, "Kubelet stopped posting node status.".into());
        drop(sim);
        self
    }
}

#[tokio::test(start_paused = true)]
async fn a_healthy_cluster_needs_no_attention_until_its_minor_ends() {
    for bench in [bench(3, 2, ""), bench(1, 0, "").with_no_plan()] {
        let checkup = bench.check_at(TODAY).await;
        assert_eq!(
            (checkup.findings, checkup.version, checkup.unseen.is_empty()),
            (Vec::new(), Some(OLD), bench.plan.has_file)
        );
        for (day, severities) in [("2025-12-01", vec![]), ("2026-02-27", vec![false]), ("2026-02-28", vec![true])] {
            let findings = bench.check_at(format!("{day}T12:00Z").parse().unwrap()).await.findings;
            assert_eq!(findings.iter().map(|own| own.blocks()).collect::<Vec<_>>(), severities, "{day}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_plan_adds_what_takes_a_login() {
    let bench = bench(3, 3, "").neglected();
    let with_plan = "node-not-ready:w2 certificate-expiring:cp2 key-expiring:w1 reboot-due:w1 manifest-drift:w1";
    assert_eq!(bench.attention().await, with_plan);
    assert_eq!(bench.check_at(TODAY).await.edits.unwrap()[0].nodes, ["w1"]);
    let mut bench = bench.with_no_plan();
    assert_eq!(bench.attention().await, "node-not-ready:w2 certificate-expiring:cp2");
    bench.plan.allow = ["node-not-ready:w2", "certificate-expiring"].map(|own| own.parse().unwrap()).into();
    assert_eq!(bench.attention().await, "");
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_trouble_is_named_with_no_login() {
    type Plant = fn(&mut SimState);
    let cases: [(Plant, &str); 9] = [
        (|sim| sim.edit_pod("kube-system/kube-scheduler-cp2", |pod| pod.ready = false), "component-not-ready:cp2"),
        (|sim| drop(sim.state().pods.remove("kube-system/kube-scheduler-cp3")), "component-not-ready:cp3"),
        (
            |sim| {
                sim.node("w1").unwrap().metadata.add_taint(Taint::new("node.kubernetes.io/disk-pressure", "NoSchedule"))
            },
            "node-pressure:w1",
        ),
        (|sim| sim.node("w1").unwrap().kubelet = Some(TARGET), "version-skew:w1"),
        (|sim| sim.node("w1").unwrap().kubelet = Some(Version::new(1, 30, 0)), ""),
        (|sim| sim.node("w1").unwrap().metadata.cordoned = true, ""),
        (|sim| SavedNode::cordon(&mut sim.node("w1").unwrap().metadata), "node-cordoned:w1"),
        (|sim| sim.own_expiries = [in_days(10); 2], "certificate-expiring:cluster"),
        (
            |sim| sim.deprecated_apis.push(DeprecatedApi { name: "a/v1beta1/b".into(), removed_in: OLD.next_minor() }),
            "removed-api:a/v1beta1/b",
        ),
    ];
    for (plant, expected) in cases {
        let bench = bench(3, 3, "").with_no_plan();
        plant(&mut bench.sim.now());
        assert_eq!(bench.attention().await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn what_would_block_the_next_minor_needs_attention() {
    let mut spec = ClusterSpec::demo();
    spec.apps[2].budget = Some(0);
    let bench = Bench::of(&spec, "").with_no_plan();
    bench.sim.now().node("w1").unwrap().kubelet = Some(Version::new(1, 29, 0));
    assert_eq!(bench.attention().await, "version-skew:w1 pdb-blocks-drain:shop/web");
}

#[tokio::test(start_paused = true)]
async fn with_the_api_down_it_still_says_what_has_expired() {
    let bench = bench(1, 1, "").expired();
    let expected = "certificate-expired:cluster certificate-expired:cp1 certificate-expired:w1 api-unreachable:shop";
    assert_eq!(bench.attention().await, expected);
}
