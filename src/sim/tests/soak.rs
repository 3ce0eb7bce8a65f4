//! `soak`: the new control plane emulates the old minor, and all the rest waits.

use super::sweep::{bench, patch};
use super::*;
use crate::model::k8s::WorkloadId;
use crate::model::output::Id;

impl Bench {
    pub async fn soaks(self) -> Self {
        assert_eq!(self.apply().await.outcome, Outcome::Stopped, "{:?}", self.blockers());
        assert!(self.progress().soak().is_some());
        self
    }

    fn soaking(&self) -> usize {
        self.sim.now().machines.values().filter(|machine| machine.soaks_at.is_some()).count()
    }
}

#[tokio::test(start_paused = true)]
async fn under_any_strategy_only_the_three_components_change() {
    for more in ["", "strategy: in-place", "hooks: {provision: make, destroy: destroy}"] {
        let mut bench =
            bench(3, 2, &format!("soak: manual\ndrift: keep\n{more}")).lived_in().soaks().await.soaks().await;
        let steps = bench.log.steps();
        assert!(
            steps.iter().all(|step| ["stage", "snapshot", "gate", "emulate"].iter().any(|own| step.ends_with(own))),
            "{steps:?}"
        );
        assert_eq!((bench.soaking(), steps.iter().filter(|step| step.ends_with("emulate")).count()), (3, 3));
        assert_eq!(bench.sim.now().config.version(), Some(OLD));
        assert_eq!(bench.kubelets(), ["1.32.3"; 5].join(" "));
        bench.plan.finalizes = true;
        bench.assert_finishes().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_resume_waits_only_for_the_rest_of_the_time() {
    let (bench, started) = (bench(1, 1, "soak: 1h"), Instant::now());
    bench.kill_at("soak").await;
    sleep(Duration::from_mins(40)).await;
    bench.lose_runner();
    bench.kill_at("advance").await;
    assert!((60..63).contains(&(started.elapsed().as_secs() / 60)), "{:?}", started.elapsed());
    bench.assert_finishes().await;
}

#[tokio::test(start_paused = true)]
async fn a_cluster_that_is_worse_goes_on_only_at_the_operators_word() {
    let mut bench = bench(3, 2, "soak: 5m");
    bench.kill_at("soak").await;
    let pod = bench.sim.now().state.pods.of(&WorkloadId::core_dns()).next().unwrap().object();
    bench.sim.now().edit_pod(&pod, |pod| pod.ready = false);
    for finalizes in [true, false] {
        bench.plan.finalizes = finalizes;
        let summary = bench.apply().await;
        assert!(summary.message.starts_with("soak failed") && summary.hint.unwrap().contains("--finalize"));
        assert_eq!(bench.soaking(), 3);
    }
    bench.plan.finalizes = true;
    bench.kill_at("advance").await;
    bench.sim.now().edit_pod(&pod, |pod| pod.ready = true);
    bench.assert_finishes().await;
}

#[tokio::test(start_paused = true)]
async fn a_gate_hook_that_fails_after_the_soak_holds_the_run_but_no_rollback() {
    let bench = bench(3, 2, "soak: 5m");
    bench.kill_at("soak").await;
    let bench = bench
        .with_plan("version: 1.33.4\ncontrolPlane: [cp1, cp2, cp3]\nworkers: [w1, w2]\nsoak: 5m\nhooks: {gate: fail}");
    assert!(bench.apply().await.message.starts_with("soak failed: the gate hook"));
    assert_eq!((bench.rollback().await.outcome, bench.faults_at(OLD)), (Outcome::RolledBack, Vec::new()));
}

#[tokio::test(start_paused = true)]
async fn each_minor_soaks_and_finalize_ends_only_a_soak_that_has_begun() {
    let mut bench = Bench::on_a_path(3, 1, [32, 34], "via: auto\nsoak: manual");
    bench.plan.finalizes = true;
    for minor in [33, 34] {
        bench = bench.soaks().await;
        assert_eq!(bench.sim.now().machines["cp3"].soaks_at.map(|version| version.minor), Some(minor));
    }
    assert!(!bench.log.steps().iter().rev().take_while(|step| *step != "snapshot").any(|step| step.ends_with(":etcd")));
    bench.assert_finishes().await;
}

#[tokio::test(start_paused = true)]
async fn a_patch_release_soaks_too() {
    let bench = patch(3, 1, "soak: manual").soaks().await;
    assert_eq!((bench.rollback().await.outcome, bench.faults_at(OLD_PATCH)), (Outcome::RolledBack, Vec::new()));
    assert!(!bench.log.steps().iter().any(|step| step.ends_with("drain")));
}

#[tokio::test(start_paused = true)]
async fn a_soak_that_would_outlast_the_deadline_goes_on_with_no_command() {
    let bench = Bench { deadline: Some(Duration::from_mins(20)), ..bench(1, 1, "soak: 1h") }.soaks().await;
    sleep(Duration::from_hours(1)).await;
    bench.assert_finishes().await;
}

#[tokio::test(start_paused = true)]
async fn abort_leaves_no_control_plane_soaking() {
    let bench = bench(3, 2, "soak: manual").soaks().await;
    assert_eq!((bench.abort().await.outcome, bench.faults_at(OLD)), (Outcome::Aborted, Vec::new()));
}

#[tokio::test(start_paused = true)]
async fn a_restore_after_a_soak_keeps_what_was_written_in_it() {
    let mut bench = bench(1, 1, "soak: manual\ndrift: keep").soaks().await;
    bench.write();
    bench.sim.now().edit_by_hand("cp1", &["--added=in-the-soak"], None);
    bench.plan.finalizes = true;
    bench.assert_finishes().await;
    assert_eq!(
        (bench.restore().await.outcome, bench.has_write(), bench.faults_at(OLD)),
        (Outcome::Restored, true, Vec::new())
    );
    assert_eq!(bench.sim.now().machines["cp1"].edits.flags, ["--added=in-the-soak"]);
}

#[tokio::test(start_paused = true)]
async fn neither_a_plan_without_the_key_nor_a_run_without_a_node_ends_a_soak() {
    let mut bench = bench(3, 2, "soak: manual");
    bench.kill_at("cp2:emulate").await;
    bench.plan.soak = None;
    bench = bench.soaks().await;
    (bench.plan.finalizes, bench.plan.selection.limit) = (true, vec!["cp1".into(), "cp2".into()]);
    assert_eq!(
        (bench.apply().await.outcome, bench.blockers()),
        (Outcome::Blocked, vec![(Id::CannotSoak, "cp3".into())])
    );
    bench.plan.selection.limit.clear();
    bench.assert_finishes().await;
}

#[tokio::test(start_paused = true)]
async fn a_control_plane_that_begins_late_soaks_for_the_whole_time() {
    let mut bench = bench(3, 1, "soak: 1h");
    bench.plan.selection.limit = vec!["cp1".into()];
    bench.kill_at("soak").await;
    sleep(Duration::from_hours(2)).await;
    bench.plan.selection.limit.clear();
    let started = Instant::now();
    bench.assert_finishes().await;
    assert!(started.elapsed() > Duration::from_hours(1));
}

#[tokio::test(start_paused = true)]
async fn abort_gives_up_an_upgrade_that_has_come_back_soaking() {
    let mut bench = bench(3, 1, "soak: manual\nstrategy: in-place").soaks().await;
    bench.plan.finalizes = true;
    bench.kill_at("cp1:upgrade").await;
    bench.sim.now().edit("cp1", |machine| machine.control_plane_breaks_at = Some(TARGET));
    assert_eq!(bench.apply().await.outcome, Outcome::Failed);
    let summary = bench.abort().await;
    assert_eq!((summary.outcome, bench.soaking()), (Outcome::Aborted, 0), "{summary:?}");
}

#[tokio::test(start_paused = true)]
async fn a_canary_is_counted_across_the_stops_and_begins_no_other() {
    for (nodes, note, minor) in [(2, "stops once all of the run to 1.32", 32), (3, ", in the run to 1.33", 33)] {
        let mut bench = Bench { stop_after: Some(nodes), ..bench(1, 1, "via: [1.32.9]") };
        bench.plan.selection.stop_after = Some(nodes);
        assert_eq!(bench.apply().await.outcome, Outcome::Stopped);
        assert!(bench.log.mentions(note), "{note}");
        assert_eq!(bench.sim.now().config.version().unwrap().minor, minor);
    }
}
