//! `restore`, with the API up, down, or empty.

use super::rollback::HOOKS;
use super::sweep::{bench, in_virtual_time, sweep_command, sweep_kills};
use super::*;
use crate::model::output::Id;
use crate::sim::backups::DAMAGE;

impl Bench {
    fn lose_etcd(self) -> Self {
        self.sim.now().etcd_token = None;
        self.sim.now().excuse_outage();
        self
    }

    fn with_first_release_backup(self) -> Self {
        self.sim.backups.borrow_mut().retain(|file| !file.contains("NodeFiles") && !file.contains("SnapshotInfo"));
        self.sim.now().snapshots.values_mut().for_each(|snapshot| snapshot.info = None);
        self
    }

    async fn assert_restores(&self) {
        self.write();
        let summary = self.restore().await;
        assert_eq!((summary.outcome, self.faults_at(OLD)), (Outcome::Restored, Vec::new()), "{summary:?}");
        assert!(!self.has_write());
    }

    async fn assert_refuses_restore(&self, id: Id, words: &str) {
        let actions = self.sim.actions.get();
        self.log.0.take();
        assert_eq!(self.restore().await.outcome, Outcome::Blocked);
        assert!(self.blockers().iter().all(|(own, _)| *own == id) && self.log.mentions(words), "{:?}", self.log.0);
        assert_eq!(self.sim.actions.get(), actions);
    }
}

#[tokio::test(start_paused = true)]
async fn the_old_cluster_comes_back_with_its_edits_and_can_be_upgraded_again() {
    for more in ["", "strategy: in-place"] {
        let bench = bench(3, 2, &format!("drift: keep\n{more}")).lived_in().finished().await;
        bench.assert_restores().await;
        let bench = bench.finished().await.lose_etcd();
        bench.assert_restores().await;
        bench.write();
        assert_eq!((bench.restore().await.outcome, bench.has_write()), (Outcome::NothingToDo, true));
        let bench = bench.lose_etcd();
        bench.assert_restores().await;
        bench.assert_finishes().await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_control_planes_alone_are_enough_to_restore_from() {
    let bench = bench(3, 2, "").finished().await.lose_etcd();
    bench.lose_runner();
    bench.assert_restores().await;
}

#[tokio::test(start_paused = true)]
async fn a_backup_of_the_first_release_is_found_by_its_checkpoint_or_by_its_name() {
    bench(3, 2, "").finished().await.lose_etcd().with_first_release_backup().assert_restores().await;
    let bench = bench(3, 2, "").finished().await.lose_etcd().with_first_release_backup();
    let run = bench.progress().last.unwrap().0.run;
    bench.runner.set(1);
    bench.assert_refuses_restore(Id::CannotRestore, "with --run").await;
    assert_eq!((bench.restore_on(1, Some(&run)).await.outcome, bench.faults_at(OLD)), (Outcome::Restored, Vec::new()));
    bench.assert_finishes().await;
}

#[tokio::test(start_paused = true)]
async fn a_control_plane_that_nothing_names_is_not_left_running() {
    let plan = "version: 1.33.4\ncontrolPlane: [{pool: a, selector: example.com/rack}]\nworkers: [w1]";
    let bench = bench(3, 1, "").with_plan(plan);
    bench.kill_at("cp2:gate").await;
    let bench = bench.lose_etcd().with_first_release_backup();
    bench.assert_refuses_restore(Id::CannotRestore, "Name them in its place").await;
}

#[tokio::test(start_paused = true)]
async fn files_that_were_archived_at_the_new_version_are_not_trusted() {
    let bench = bench(3, 1, "").finished().await.lose_etcd();
    bench
        .sim
        .archives
        .borrow_mut()
        .values_mut()
        .for_each(|files| files.control_plane = files.control_plane.and(Some(TARGET)));
    bench.assert_restores().await;
}

#[tokio::test(start_paused = true)]
async fn a_machine_that_answers_is_not_dead() {
    for node in ["cp2", "w1"] {
        let mut bench = bench(3, 1, "").finished().await.lose_etcd();
        bench.plan.selection.dead = vec![node.into()];
        bench.assert_refuses_restore(Id::CannotRestore, "is not dead").await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_control_plane_may_die_in_the_middle() {
    for step in ["restore", "start", "kubelets"] {
        let bench = bench(3, 2, "").finished().await.lose_etcd();
        bench.log.0.take();
        tokio::select! {
            () = bench.reaches(step) => {}
            summary = bench.restore() => panic!("{summary:?}"),
        }
        let bench = bench.kill("cp3");
        assert_eq!((bench.restore().await.outcome, bench.faults_at(OLD)), (Outcome::Restored, Vec::new()), "{step}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_api_that_only_this_side_cannot_reach_is_left_alone() {
    let bench = bench(3, 1, "soak: manual").soaks().await;
    bench.sim.now().load_balancer_outages += 1;
    let jobs = bench.sim.now().jobs_started;
    for summary in [bench.restore().await, bench.rollback().await] {
        assert_eq!(summary.message, "the API works on cp1, and the kubeconfig does not reach it");
    }
    assert_eq!(bench.sim.now().jobs_started, jobs);
}

#[tokio::test(start_paused = true)]
async fn a_damaged_snapshot_is_refused_until_it_is_moved_away() {
    let bench = bench(3, 2, "").finished().await;
    bench.sim.backups.borrow_mut().insert(DAMAGE.to_owned());
    bench.assert_refuses_restore(Id::CannotRestore, "Move it away, and the copy on cp1 is used").await;
    bench.sim.backups.borrow_mut().retain(|file| file != DAMAGE && !file.ends_with("/Snapshot"));
    bench.assert_restores().await;
}

#[tokio::test(start_paused = true)]
async fn a_control_plane_that_cannot_be_stopped_is_refused_unless_it_is_dead() {
    let bench = bench(3, 2, "").finished().await.lose_etcd();
    bench.power_off("cp1");
    bench.assert_refuses_restore(Id::HostUnreachable, "--dead cp1").await;
    bench.kill("cp1").assert_restores().await;
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_cannot_be_reached_may_be_skipped() {
    let mut bench = bench(1, 2, "").finished().await;
    bench.power_off("w2");
    bench.assert_refuses_restore(Id::HostUnreachable, "--skip w2").await;
    bench.plan.selection.skip = vec!["w2".into()];
    assert_eq!(bench.restore().await.outcome, Outcome::Restored);
    assert_eq!(["w1", "w2"].map(|name| bench.sim.now().machines[name].installed), [OLD, TARGET]);
}

#[tokio::test(start_paused = true)]
async fn control_planes_and_workers_that_only_selectors_name_are_restored() {
    let plan = "version: 1.33.4\ncontrolPlane: [{pool: a, selector: example.com/rack}]\nworkers: [{pool: b, selector: example.com/rack}]";
    let bench = bench(3, 2, "").with_plan(plan);
    bench.kill_at("cp2:gate").await;
    bench.lose_etcd().assert_restores().await;
}

#[tokio::test(start_paused = true)]
async fn machines_that_have_replaced_others_take_their_places_again() {
    let bench = bench(3, 2, "hooks: {provision: make, destroy: destroy}").finished().await.lose_etcd();
    bench.assert_restores().await;
}

#[tokio::test(start_paused = true)]
async fn an_older_run_is_restored_only_by_name() {
    let bench = bench(1, 1, "").finished().await;
    let first = bench.progress().last.unwrap().0.run;
    let bench = bench.with_plan("version: 1.33.7\ncontrolPlane: [cp1]\nworkers: [w1]");
    assert_eq!(bench.apply_on(1, false, pending()).await.outcome, Outcome::Upgraded);
    bench.assert_refuses_restore(Id::CannotRestore, "Choose with --run").await;
    assert_eq!(
        (bench.restore_on(0, Some(&first)).await.outcome, bench.faults_at(OLD)),
        (Outcome::Restored, Vec::new())
    );
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_from_after_another_run_had_advanced_the_cluster_is_passed_over() {
    let bench = bench(3, 1, "");
    bench.kill_at("cp2:gate").await;
    assert_eq!(bench.abort().await.outcome, Outcome::Aborted);
    bench.finished().await.assert_restores().await;
}

#[tokio::test(start_paused = true)]
async fn the_locks_keep_a_second_command_out_while_the_api_is_down() {
    let bench = bench(3, 1, "").finished().await.lose_etcd();
    bench.sim.now().tempo = 40;
    let second = async {
        bench.reaches("prepare").await;
        bench.restore_on(1, None).await
    };
    let (first, second) = tokio::join!(bench.restore(), second);
    assert_eq!((first.outcome, second.outcome), (Outcome::Restored, Outcome::Locked));
}

#[tokio::test(start_paused = true)]
async fn an_unfinished_restore_can_be_aborted_only_until_it_stops_the_control_planes() {
    let bench = bench(3, 2, "");
    bench.kill_at("w1:join").await;
    for step in ["prepare", "restore"] {
        tokio::select! {
            () = bench.reaches(step) => {}
            summary = bench.restore() => panic!("{summary:?}"),
        }
        assert_eq!(bench.apply().await.outcome, Outcome::Invalid);
        assert_eq!(bench.abort().await.outcome, if step == "prepare" { Outcome::Aborted } else { Outcome::Invalid });
        assert_eq!(bench.progress().is_unfinished("w1"), step == "prepare");
    }
    bench.assert_restores().await;
}

#[test]
fn sweep_from_any_moment() {
    let then = async |bench: &Bench| {
        let has_snapshot = bench.sim.now().snapshots.values().next().is_some();
        bench.sim.now().etcd_token = None;
        bench.sim.now().excuse_outage();
        let summary = bench.restore().await;
        bench.outlast_outages().await;
        let faults = if has_snapshot { bench.faults_at(OLD) } else { Vec::new() };
        let is_well = faults.is_empty()
            && !bench.owes_a_hook()
            && summary.outcome == if has_snapshot { Outcome::Restored } else { Outcome::Blocked };
        if is_well { Ok(()) } else { Err(format!("{summary:?} {faults:?}")) }
    };
    for more in [HOOKS, "strategy: in-place\nsoak: 10s"] {
        in_virtual_time(sweep_kills(|| bench(3, 2, more), &then));
    }
}

#[test]
fn sweep() {
    let faults = |bench: &Bench| bench.faults_at(OLD);
    in_virtual_time(sweep_command(async || bench(3, 1, "").finished().await.lose_etcd(), Bench::restore, faults));
    in_virtual_time(sweep_command(async || bench(1, 1, "").finished().await, Bench::restore, faults));
}
