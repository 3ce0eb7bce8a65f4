//! `rollback`: of a soak, of a patch release, and of workers.

use super::sweep::{bench, in_virtual_time, patch, sweep_command, sweep_kills};
use super::*;
use crate::model::output::Id;
use crate::model::upgrade::ClusterStep;

pub const HOOKS: &str = "hooks: {beforeDrain: ok, afterNode: ok, detach: ok, attach: ok}";

impl Bench {
    pub async fn finished(self) -> Self {
        self.assert_finishes().await;
        self
    }

    fn limited_to(mut self, node: &str) -> Self {
        self.plan.selection.limit = vec![node.to_owned()];
        self
    }

    fn break_control_planes(&self) {
        let mut sim = self.sim.now();
        for machine in sim.machines.values_mut().filter(|machine| machine.control_plane.is_some()) {
            (machine.control_plane_breaks_at, machine.restarting) = (Some(TARGET), true);
        }
        sim.excuse_outage();
        sim.invariants.is_restoring = true;
    }

    async fn assert_rolls_back(&self, to: Version) {
        self.write();
        let summary = self.rollback().await;
        assert_eq!((summary.outcome, self.faults_at(to)), (Outcome::RolledBack, Vec::new()), "{summary:?}");
        assert!(self.has_write());
        assert_eq!(self.rollback().await.outcome, Outcome::NothingToDo);
    }

    async fn assert_refuses_rollback(&self, hint: &str) {
        let actions = self.sim.actions.get();
        self.log.0.take();
        assert_eq!(self.rollback().await.outcome, Outcome::Blocked);
        assert!(self.blockers().iter().all(|(id, _)| *id == Id::CannotRollBack) && self.log.mentions(hint));
        assert_eq!(self.sim.actions.get(), actions);
    }
}

#[tokio::test(start_paused = true)]
async fn a_soak_goes_back_whole_and_can_begin_again() {
    for control_planes in [1, 3] {
        let mut bench = bench(control_planes, 2, "soak: manual\ndrift: keep").lived_in().soaks().await;
        bench.assert_rolls_back(OLD).await;
        assert_eq!(bench.sim.now().invariants.evictions, 0);
        bench = bench.soaks().await;
        bench.plan.finalizes = true;
        bench.assert_finishes().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_finished_patch_release_goes_back_in_place_from_any_machine() {
    for more in ["", "strategy: in-place", "reboot: true\nhooks: {maintain: ok, before: ok, after: ok}"] {
        let bench = patch(3, 2, &format!("drift: keep\n{more}")).lived_in().finished().await;
        let (hooks, resets) = (bench.hook_calls(), bench.sim.now().machines["w1"].resets);
        bench.lose_runner();
        bench.assert_rolls_back(OLD_PATCH).await;
        assert_eq!((bench.hook_calls(), bench.sim.now().machines["w1"].resets), (hooks, resets));
        bench.sim.now().machines.values_mut().for_each(|machine| machine.reset_for = None);
        bench.assert_finishes().await;
    }
}

#[tokio::test(start_paused = true)]
async fn new_components_that_have_taken_the_api_down_go_back_over_ssh() {
    for (bench, old) in
        [(bench(1, 1, "soak: manual").soaks().await, OLD), (patch(3, 1, "").finished().await, OLD_PATCH)]
    {
        bench.break_control_planes();
        bench.assert_rolls_back(old).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_final_minor_with_the_api_down_names_restore() {
    let bench = bench(1, 1, "").finished().await;
    bench.break_control_planes();
    assert!(bench.rollback().await.hint.unwrap().contains("`kupgrade restore PLAN`"));
}

#[tokio::test(start_paused = true)]
async fn after_a_minor_only_the_workers_go_back() {
    let mut bench = bench(3, 2, HOOKS).finished().await.limited_to("w2");
    assert_eq!(
        (bench.rollback().await.outcome, bench.kubelets()),
        (Outcome::RolledBack, "1.33.4 1.33.4 1.33.4 1.33.4 1.32.3".into())
    );
    assert_eq!(bench.sim.now().hooks_told.last().unwrap(), "afterNode:w2 rolled-back");
    bench = bench.limited_to("cp1");
    bench.assert_refuses_rollback("`kupgrade restore PLAN`").await;
    bench.plan.selection.limit.clear();
    assert_eq!(
        (bench.rollback().await.outcome, bench.kubelets()),
        (Outcome::RolledBack, "1.33.4 1.33.4 1.33.4 1.32.3 1.32.3".into())
    );
    assert_eq!((bench.rollback().await.outcome, bench.sim.now().leftovers()), (Outcome::NothingToDo, Vec::new()));
    bench.sim.now().machines.values_mut().for_each(|machine| machine.reset_for = None);
    bench.assert_finishes().await;
}

#[tokio::test(start_paused = true)]
async fn a_minor_that_has_moved_no_worker_is_refused() {
    let bench = Bench { stop_after: Some(3), ..bench(3, 2, "") };
    assert_eq!(bench.apply().await.outcome, Outcome::Stopped);
    bench.assert_refuses_rollback("`kupgrade restore PLAN`").await;
}

#[tokio::test(start_paused = true)]
async fn each_worker_returns_to_its_own_kubelet_where_skew_allows() {
    let bench = bench(1, 3, "strategy: in-place");
    for (name, minor) in [("w1", 31), ("w2", 30)] {
        bench.sim.now().edit(name, |machine| machine.installed = Version::new(1, minor, 2));
        bench.sim.now().kubelet_reports(name);
    }
    let bench = bench.finished().await;
    assert_eq!(
        (bench.rollback().await.outcome, bench.kubelets()),
        (Outcome::RolledBack, "1.33.4 1.31.2 1.30.2 1.32.3".into())
    );
}

#[tokio::test(start_paused = true)]
async fn a_kubelet_that_was_too_old_for_the_api_server_does_not_come_back() {
    let mut bench = bench(1, 2, "").with_plan("version: 1.32.3\nworkers: [w1, w2]\nstrategy: in-place");
    for (name, minor) in [("w1", 28), ("w2", 29)] {
        bench.sim.now().edit(name, |machine| machine.installed = Version::new(1, minor, 2));
        bench.sim.now().kubelet_reports(name);
    }
    assert_eq!(bench.apply().await.outcome, Outcome::Upgraded);
    bench = bench.limited_to("w1");
    bench.assert_refuses_rollback("is too old for that API server").await;
    bench.plan.selection.limit.clear();
    assert_eq!(
        (bench.rollback().await.outcome, bench.kubelets()),
        (Outcome::RolledBack, "1.32.3 1.32.3 1.29.2".into())
    );
}

#[tokio::test(start_paused = true)]
async fn only_the_latest_run_can_be_rolled_back() {
    let plan = |version: &str| format!("version: {version}\ncontrolPlane: [cp1]\nworkers: [w1]\nstrategy: in-place");
    let bench = patch(1, 1, "strategy: in-place").finished().await.with_plan(&plan("1.33.7"));
    bench.runner.set(1);
    assert_eq!(bench.apply().await.outcome, Outcome::Upgraded);
    let bench = bench.with_plan(&plan("1.33.4"));
    for runner in [0, 2] {
        bench.runner.set(runner);
        bench.assert_refuses_rollback("Only the latest run").await;
    }
    // Its own checkpoint says which run is meant, even with the plan turned back.
    bench.runner.set(1);
    bench.assert_rolls_back(TARGET).await;
}

#[tokio::test(start_paused = true)]
async fn a_node_whose_new_kubelet_does_not_start_goes_straight_back() {
    for (more, node) in [("strategy: in-place", "cp2"), ("strategy: in-place", "w1"), ("", "w1")] {
        let bench = patch(3, 2, &format!("{HOOKS}\n{more}"));
        bench.sim.now().edit(node, |machine| match node {
            "cp2" => machine.kubelet_breaks_at = Some(TARGET),
            _ => machine.network_breaks_at = Some(TARGET),
        });
        assert_eq!(bench.apply().await.outcome, Outcome::Failed);
        bench.sim.now().machines.values_mut().for_each(|machine| machine.reset_for = None);
        bench.assert_rolls_back(OLD_PATCH).await;
        assert!(!bench.owes_a_hook());
    }
}

#[tokio::test(start_paused = true)]
async fn an_unfinished_rollback_keeps_apply_out_until_it_is_aborted() {
    let bench = patch(1, 2, "strategy: in-place").finished().await;
    bench.log.0.take();
    tokio::select! {
        () = bench.reaches("w1:install") => {}
        summary = bench.rollback() => panic!("{summary:?}"),
    }
    assert!(bench.apply().await.hint.unwrap().contains("Finish it with `kupgrade rollback`"));
    assert_eq!((bench.abort().await.outcome, bench.kubelets()), (Outcome::Aborted, "1.33.1 1.33.1 1.33.4".into()));
    bench.assert_finishes().await;
}

/// A rollback that has nothing to take back is refused only if no run has been opened.
async fn back_to(bench: &Bench, old: Version) -> Result<(), String> {
    let has_run = bench.saved().history().last().is_some();
    let summary = bench.rollback().await;
    bench.outlast_outages().await;
    let faults = if has_run { bench.faults_at(old) } else { Vec::new() };
    let is_well = summary.outcome.is_success() == has_run && faults.is_empty() && !bench.owes_a_hook();
    if is_well { Ok(()) } else { Err(format!("{summary:?} {faults:?}")) }
}

#[test]
fn sweep_a_patch_release_from_any_moment() {
    for more in [HOOKS, "strategy: in-place\nsoak: 10s"] {
        in_virtual_time(sweep_kills(|| patch(3, 2, more), async |bench| back_to(bench, OLD_PATCH).await));
    }
}

#[test]
fn sweep_a_minor_from_any_moment() {
    let then = async |bench: &Bench| {
        let progress = bench.progress();
        if !progress.cluster.begun.contains(&ClusterStep::Advance) && progress.last.is_none() {
            return back_to(bench, OLD).await;
        }
        let summary = bench.rollback().await;
        let sim = bench.sim.now();
        let is_back = ["w1", "w2"].iter().all(|name| sim.state.nodes[*name].kubelet == Some(OLD));
        let left = if summary.outcome == Outcome::Blocked { Vec::new() } else { sim.leftovers() };
        let is_well =
            is_back && left.is_empty() && (summary.outcome.is_success() || summary.outcome == Outcome::Blocked);
        if is_well { Ok(()) } else { Err(format!("{summary:?} {left:?}")) }
    };
    in_virtual_time(sweep_kills(|| bench(3, 2, "soak: 10s"), then));
}

#[test]
fn sweep_a_soak() {
    for control_planes in [1, 3] {
        let start = async || bench(control_planes, 1, "soak: manual").soaks().await;
        in_virtual_time(sweep_command(start, Bench::rollback, |bench| bench.faults_at(OLD)));
    }
}

#[test]
fn sweep_a_patch_release() {
    let start = async || patch(1, 1, &format!("strategy: in-place\n{HOOKS}")).finished().await;
    in_virtual_time(sweep_command(start, Bench::rollback, |bench| bench.faults_at(OLD_PATCH)));
}

#[test]
fn sweep_a_worker() {
    let start = async || bench(1, 1, "strategy: in-place").finished().await;
    let faults = |bench: &Bench| {
        let kubelets = Some(bench.kubelets()).filter(|kubelets| kubelets != "1.33.4 1.32.3");
        bench.sim.now().leftovers().into_iter().chain(kubelets).collect()
    };
    in_virtual_time(sweep_command(start, Bench::rollback, faults));
}
