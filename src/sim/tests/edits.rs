//! Hand edits through whole runs, and the checks that a node is as it was.

use super::*;
use crate::model::host::drift::differences::{LOST, OVERWRITTEN};
use crate::model::output::Id;

impl Bench {
    /// An invariant then wants every node to start with its own edits.
    pub fn lived_in(self) -> Self {
        let names: Vec<String> = self.sim.now().state.nodes.keys().cloned().collect();
        for (n, name) in (200..).zip(&names) {
            let own = format!("--max-requests-inflight={n}");
            let flags = [&*own, "--audit-log-path=/var/log/NAME.log", "--bind-address=ADDRESS"];
            self.sim.now().edit_by_hand(name, if name.starts_with("cp") { &flags } else { &[] }, Some(n));
        }
        self
    }

    fn reasons_for(&self, setting: &str) -> Vec<String> {
        let differences = self.saved().history().pop().unwrap().differences;
        differences.into_iter().filter(|own| own.setting.contains(setting)).map(|own| own.reason).collect()
    }
}

fn with(more: &str) -> Bench {
    Bench::of(&ClusterSpec { workers: 2, ..ClusterSpec::demo() }, more).lived_in()
}

#[tokio::test(start_paused = true)]
async fn each_node_keeps_its_own_edits_under_every_strategy() {
    for more in ["", "strategy: in-place", "hooks: {provision: make, destroy: destroy}", "hooks: {maintain: reimage}"] {
        let bench = with(&format!("drift: keep\n{more}"));
        bench.assert_finishes().await;
        assert!(
            bench.log.mentions("added --max-requests-inflight=201")
                && bench.log.mentions("changed maxPods: 110 to 204")
        );
        assert_eq!(bench.reasons_for("--written-by"), ["written by kubeadm 1.33.4"], "{more}");
        assert_eq!(bench.reasons_for("--max-requests"), [""; 0], "{more}");
        let renamed = if more.contains("provision") { 3 } else { 0 };
        assert_eq!(bench.reasons_for("--bind-address"), vec!["the new machine's own name or address"; renamed]);
    }
}

#[tokio::test(start_paused = true)]
async fn edits_are_refused_unless_the_plan_says_what_becomes_of_them() {
    let blocked = async |more: &str| {
        let findings = with(more).assessment().await.findings;
        findings.iter().filter(|finding| finding.id == Id::ManifestDrift && finding.blocks()).count()
    };
    assert_eq!([blocked("").await, blocked("drift: refuse\nallow: [manifest-drift]").await], [8, 8]);
    assert_eq!(blocked("allow: [manifest-drift:cp1]").await, 6);
    assert_eq!([blocked("drift: keep").await, blocked("allow: [manifest-drift]").await], [0, 0]);
}

#[tokio::test(start_paused = true)]
async fn edits_are_reported_beside_a_version_that_is_too_far() {
    let findings = with("").with_plan("version: 1.34.3\ncontrolPlane: [cp1, cp2, cp3]").assessment().await.findings;
    assert!([Id::VersionSkip, Id::ManifestDrift].iter().all(|id| findings.iter().any(|finding| finding.id == *id)));
}

#[tokio::test(start_paused = true)]
async fn what_is_overwritten_is_in_the_report() {
    for more in ["drift: overwrite", "allow: [manifest-drift]\nstrategy: in-place"] {
        let bench = with(more);
        bench.sim.now().invariants.edits.clear();
        bench.assert_finishes().await;
        assert!(bench.sim.now().machines.values().all(|machine| machine.edits == Default::default()));
        assert_eq!([bench.reasons_for("--max-requests"), bench.reasons_for("maxPods")].concat(), [OVERWRITTEN; 8]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_setting_that_is_lost_fails_the_run_until_it_is_back_or_allowed() {
    for is_allowed in [false, true] {
        let mut bench = with("drift: keep");
        bench.kill_at("w1:drain").await;
        let lost = bench.sim.now().machines.get_mut("cp2").unwrap().edits.flags.remove(0);
        let summary = bench.apply().await;
        assert_eq!(summary.outcome, Outcome::Failed);
        assert!(summary.details[0].ends_with("was --max-requests-inflight=201, and is unset"), "{summary:?}");
        assert!(summary.hint.unwrap().contains("Restore it. To accept the loss, add `allow: [setting-lost:cp2]`"));
        if is_allowed {
            bench.plan.allow.push("setting-lost:cp2".parse().unwrap());
        } else {
            bench.sim.now().edit("cp2", |machine| machine.edits.flags.push(lost));
        }
        bench.assert_finishes().await;
        assert_eq!(bench.reasons_for("--max-requests"), vec![LOST; usize::from(is_allowed)]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_that_waits_in_the_config_map_does_not_ride_along() {
    let bench = Bench::of(&ClusterSpec::demo(), "drift: keep\nstrategy: in-place");
    bench.sim.now().edit_by_hand("w1", &[], Some(110));
    bench.sim.now().config.kubelet["maxPods"] = 50.into();
    bench.assert_finishes().await;
    assert_eq!(bench.sim.now().machines["cp1"].edits.max_pods, Some(110));
}

#[tokio::test(start_paused = true)]
async fn a_node_whose_pod_network_breaks_stops_the_run_and_stays_cordoned() {
    for more in ["", "strategy: in-place"] {
        let bench = Bench::of(&ClusterSpec::demo(), more);
        bench.sim.now().edit("w1", |machine| machine.network_breaks_at = Some(TARGET));
        let summary = bench.apply().await;
        assert!(summary.message.contains("the pod network on w1 is broken"), "{summary:?}");
        assert!(bench.is_cordoned("w1") && !bench.order().contains("w2"));
        bench.sim.now().edit("w1", |machine| machine.network_breaks_at = None);
        bench.assert_finishes().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_pod_network_that_did_not_work_before_is_not_demanded() {
    let bench = Bench::new(3, 2);
    bench.sim.now().edit("w1", |machine| machine.network_breaks_at = Some(Version::default()));
    bench.assert_finishes().await;
    assert!(bench.log.mentions("a pod on w1 cannot reach a Service or resolve a name even now"));
}

#[tokio::test(start_paused = true)]
async fn an_edit_that_is_made_while_the_gate_waits_is_kept() {
    let bench = Bench::of(&ClusterSpec::demo(), "drift: keep");
    let edit = async {
        bench.reaches("cp2:gate").await;
        bench.sim.now().cut_power("cp3");
        sleep(Duration::from_secs(1)).await;
        assert!(!bench.log.steps().contains(&"cp2:remember".to_owned()));
        bench.sim.now().edit_by_hand("cp2", &[], Some(77));
    };
    tokio::join!(bench.assert_finishes(), edit);
}
