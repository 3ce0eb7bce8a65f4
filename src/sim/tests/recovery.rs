//! The Lease, the cluster's copy of the journal, `status` and `abort`.

use super::*;
use crate::model::host::{JobName, JobState};
use crate::model::output::{NodeState, RunState, Status};

impl Bench {
    async fn status(&self) -> Status {
        match engine::status(Ok(self.sim.runner(0).world(&self.log).view()), &self.plan, self.saved()).await {
            Ok((Event::Status(status), _)) => status,
            other => panic!("{other:?}"),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_second_run_is_refused_and_names_the_first() {
    let bench = Bench::new(3, 2);
    let second = async {
        bench.reaches("cp2:reset").await;
        (bench.apply_on(1, false, pending()).await, bench.status().await)
    };
    let ((), (second, status)) = tokio::join!(bench.assert_finishes(), second);
    assert_eq!(second.outcome, Outcome::Locked);
    assert!(second.message.contains("command 1") && second.message.contains(", at cp"), "{second:?}");
    assert_eq!(status.state, RunState::Running);
}

#[tokio::test(start_paused = true)]
async fn only_the_holders_own_checkpoint_takes_over_at_once() {
    for (is_lost, waits) in [(false, 0), (true, 30)] {
        let bench = Bench::new(3, 2);
        bench.kill_at("w1:register").await;
        if is_lost {
            bench.lose_runner();
        }
        let killed = Instant::now();
        let ((), waited) = tokio::join!(bench.assert_finishes(), async {
            bench.reaches("w1:install").await;
            killed.elapsed().as_secs()
        });
        assert_eq!(waited, waits);
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_taken_over_stops_before_the_other_starts() {
    let bench = Bench::new(3, 2);
    let second = async {
        bench.reaches("cp2:join").await;
        bench.apply_on(1, true, pending()).await
    };
    let first = async {
        let summary = bench.apply().await;
        let steps = bench.log.steps();
        sleep(Duration::from_secs(10)).await;
        assert_eq!(bench.log.steps(), steps);
        summary
    };
    let (first, second) = tokio::join!(first, second);
    assert_eq!((first.outcome, second.outcome), (Outcome::Locked, Outcome::Upgraded), "{second:?}");
    assert_eq!(bench.faults(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_holder_that_cannot_renew_starts_nothing() {
    let bench = Bench::of(&ClusterSpec::demo(), "hooks: {gate: pass-on-try 15}");
    let outage = async {
        bench.reaches("cp1:gate").await;
        bench.sim.now().load_balancer_outages = 1;
        sleep(Duration::from_mins(2)).await;
        assert!(bench.log.mentions("the Lease cannot be renewed"));
        assert_eq!(bench.order(), "");
        bench.sim.now().load_balancer_outages = 0;
    };
    tokio::join!(bench.assert_finishes(), outage);
}

#[tokio::test(start_paused = true)]
async fn a_stale_checkpoint_is_outranked_and_one_of_an_ended_run_is_cordoned() {
    let bench = Bench::new(3, 2);
    bench.kill_at("cp1:reset").await;
    bench.lose_runner();
    bench.kill_at("w1:delete").await;
    bench.runner.set(0);
    bench.assert_finishes().await;
    bench.runner.set(1);
    assert_eq!(bench.apply().await.outcome, Outcome::NothingToDo);
    assert_eq!((bench.progress().hop, bench.faults()), (None, Vec::new()));
}

#[tokio::test(start_paused = true)]
async fn the_file_alone_finishes_a_node_that_is_out() {
    let bench = Bench::new(3, 2);
    bench.kill_at("w1:register").await;
    bench.sim.now().pages.clear();
    bench.assert_finishes().await;
}

#[tokio::test(start_paused = true)]
async fn status_and_abort_need_no_checkpoint() {
    let bench = Bench::new(3, 2);
    assert_eq!((bench.status().await.state, bench.abort().await.outcome), (RunState::None, Outcome::NothingToDo));
    bench.kill_at("w1:register").await;
    bench.lose_runner();
    let status = bench.status().await;
    let nodes: Vec<_> = status.nodes.iter().map(|node| (node.state, node.step)).collect();
    assert_eq!(status.state, RunState::Unfinished);
    assert_eq!(
        nodes[2..],
        [(NodeState::Done, None), (NodeState::Unfinished, Some(Step::Register)), (NodeState::Pending, None)]
    );

    assert_eq!(bench.abort().await.outcome, Outcome::Aborted);
    assert_eq!(bench.status().await.state, RunState::Aborted);
    assert_eq!(bench.sim.now().leftovers(), [""; 0]);
    assert_eq!(bench.order(), "cp1 cp2 cp3 w1");
    bench.assert_finishes().await;
}

#[tokio::test(start_paused = true)]
async fn a_plan_with_another_target_cannot_resume_but_can_abort() {
    let bench = Bench::new(3, 2);
    bench.kill_at("cp1:drain").await;
    bench.lose_runner();
    let bench = bench.with_plan("version: 1.32.3\ncontrolPlane: [cp1, cp2, cp3]");
    let refusal = bench.apply().await;
    assert_eq!(refusal.outcome, Outcome::Invalid);
    assert_eq!(refusal.message, "the cluster's copy of the checkpoint holds an unfinished run to 1.33.4");
    assert_eq!(bench.abort().await.outcome, Outcome::Aborted);
    assert_eq!((bench.sim.now().leftovers(), bench.order()), (Vec::new(), "cp1".into()));
}

#[tokio::test(start_paused = true)]
async fn with_the_api_down_the_journals_owner_starts_what_it_has_stopped() {
    let bench = Bench::new(3, 2);
    let stopped = async {
        while !bench.sim.now().machines["cp1"].stopped {
            sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::select! { () = stopped => {}, summary = bench.apply() => panic!("{summary:?}") }
    let set_others =
        |stopped| ["cp2", "cp3"].map(|host| bench.sim.now().edit(host, |machine| machine.stopped = stopped));
    set_others(true);
    bench.sim.now().excuse_outage();
    bench.sim.declines.set(true);
    let actions = bench.sim.actions.get();
    assert!(bench.apply().await.message.starts_with("not confirmed"));
    assert!(bench.sim.question.take().starts_with("The API is down."));
    assert_eq!(bench.sim.actions.get(), actions);
    bench.sim.declines.set(false);
    let fix = async {
        while !bench.sim.now().is_up() {
            sleep(Duration::from_millis(5)).await;
        }
        set_others(false);
    };
    tokio::join!(bench.assert_finishes(), fix);
    assert!(bench.log.mentions("looking at it over SSH"));
}

#[tokio::test(start_paused = true)]
async fn a_new_runner_gets_the_snapshot_too() {
    for (holders_remain, snapshots) in [(true, 1), (false, 2)] {
        let bench = Bench::new(3, 2);
        bench.kill_at("cp1:join").await;
        bench.lose_runner();
        bench.sim.now().machines.values_mut().for_each(|machine| machine.has_snapshot &= holders_remain);
        bench.assert_finishes().await;
        assert!(bench.sim.backups.borrow().iter().any(|file| file.ends_with("Snapshot")));
        assert_eq!(bench.log.steps().iter().filter(|step| *step == "snapshot").count(), snapshots);
    }
}

#[tokio::test(start_paused = true)]
async fn the_file_alone_finishes_a_replacement_that_is_joining() {
    let bench = Bench::of(&ClusterSpec::demo(), "hooks: {provision: make, destroy: destroy}");
    bench.kill_at("cp2:ready").await;
    bench.sim.now().pages.clear();
    bench.assert_finishes().await;
}

#[tokio::test(start_paused = true)]
async fn a_replacement_whose_joins_all_fail_is_cleared_by_the_next_command() {
    let bench = Bench::of(&ClusterSpec::demo(), "hooks: {provision: make, destroy: destroy}");
    let cut_each_join = async {
        let runs_a_join = || {
            bench
                .sim
                .now()
                .machines
                .get("cp1n")
                .is_some_and(|machine| machine.jobs.get(&JobName::Join).is_some_and(JobState::is_running))
        };
        loop {
            if runs_a_join() {
                bench.sim.now().cut_power("cp1n");
            }
            sleep(Duration::from_millis(100)).await;
        }
    };
    let summary = tokio::select! { summary = bench.apply() => summary, never = cut_each_join => never };
    assert!(summary.message.starts_with("cp1: join failed"), "{summary:?}");
    bench.assert_finishes().await;
}

#[tokio::test(start_paused = true)]
async fn kubeadm_runs_again_if_its_health_check_times_out_but_not_for_ever() {
    let bench = Bench::new(3, 2);
    bench.sim.now().slow_health_checks = 5;
    let summary = bench.apply().await;
    assert!(summary.message.starts_with("advance failed: [ERROR CreateJob]"), "{summary:?}");
    assert_eq!(bench.sim.now().slow_health_checks, 2);
    bench.assert_finishes().await;
    assert!(bench.log.mentions("so kubeadm runs again"));
}

#[tokio::test(start_paused = true)]
async fn an_unfinished_node_is_settled_only_with_consent_though_the_version_jump_is_refused() {
    let bench = Bench::new(3, 2);
    bench.kill_at("w1:reset").await;
    bench.sim.now().put_in_service("w2", Version::new(1, 33, 9));
    sleep(Duration::from_secs(60)).await;
    bench.sim.declines.set(true);
    let actions = bench.sim.actions.get();
    let summary = bench.apply().await;
    assert!(bench.log.mentions("version-downgrade") && summary.message.starts_with("not confirmed"), "{summary:?}");
    assert_eq!(bench.sim.actions.get(), actions);
}

async fn failed_with_cp1_not_ready() -> Bench {
    let bench = sweep::bench(3, 1, "strategy: in-place");
    bench.sim.now().edit("cp1", |machine| machine.control_plane_breaks_at = Some(TARGET));
    assert_eq!(bench.apply().await.outcome, Outcome::Failed);
    bench.sim.now().node("cp1").unwrap().ready = false;
    bench
}

#[tokio::test(start_paused = true)]
async fn abort_waits_for_a_control_planes_kubelet_and_says_if_it_stays_away() {
    for (away, says) in [(60, "and every node is in service"), (600, "but the kubelet is not Ready on cp1")] {
        let bench = failed_with_cp1_not_ready().await;
        let comes_back = async {
            sleep(Duration::from_secs(away)).await;
            bench.sim.now().node("cp1").unwrap().ready = true;
        };
        let abort = async { (bench.abort().await, bench.sim.now().state.nodes["cp1"].ready) };
        let ((summary, is_ready), ()) = tokio::join!(abort, comes_back);
        assert_eq!((summary.outcome, is_ready), (Outcome::Aborted, away == 60));
        assert!(summary.message.ends_with(says), "{summary:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn abort_does_not_take_a_control_plane_whose_node_has_gone_for_ready() {
    let bench = failed_with_cp1_not_ready().await;
    let goes = async {
        sleep(Duration::from_secs(60)).await;
        bench.sim.now().delete_node("cp1");
    };
    let (summary, ()) = tokio::join!(bench.abort(), goes);
    assert!(summary.message.ends_with("but the kubelet is not Ready on cp1"), "{summary:?}");
}
