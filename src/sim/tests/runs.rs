use super::*;

#[tokio::test(start_paused = true)]
async fn a_cluster_is_upgraded_in_order_and_then_left_alone() {
    let bench = Bench::new(3, 2);
    bench.assert_finishes().await;
    let nodes: Vec<String> =
        bench.log.steps().into_iter().filter(|step| !step.contains(':') || step.ends_with(":reset")).collect();
    assert_eq!(
        nodes.join(" "),
        "snapshot advance cp1:reset cp2:reset cp3:reset addons w1:reset w2:reset verify clean-up"
    );

    let actions = bench.sim.actions.get();
    assert_eq!(bench.apply().await.outcome, Outcome::NothingToDo);
    assert_eq!(bench.sim.actions.get(), actions);
}

#[tokio::test(start_paused = true)]
async fn a_sole_control_plane_goes_in_place() {
    let bench = Bench::new(1, 2);
    bench.assert_finishes().await;
    let steps: Vec<String> =
        bench.log.steps().iter().filter_map(|step| step.strip_prefix("cp1:")).map(str::to_owned).collect();
    assert_eq!(steps.join(" "), "stage gate upgrade gate remember drain install restart ready");
    assert!(bench.log.mentions("cp1 is the only control plane"));
}

#[tokio::test(start_paused = true)]
async fn before_1_33_every_api_server_moves_in_place_before_any_kubelet() {
    let spec = ClusterSpec { version: Version::new(1, 31, 4), workers: 0, apps: Vec::new(), ..ClusterSpec::demo() };
    let bench = Bench::of(&spec, "").with_plan("version: 1.32.3\ncontrolPlane: [cp1, cp2, cp3]");
    assert_eq!(bench.apply().await.outcome, Outcome::Upgraded);
    let moves: Vec<String> = bench
        .log
        .steps()
        .into_iter()
        .filter(|step| ["upgrade", "restart", "reset"].iter().any(|own| step.ends_with(own)))
        .collect();
    assert_eq!(moves.join(" "), "cp1:upgrade cp2:upgrade cp3:upgrade cp1:restart cp2:restart cp3:restart");
}

#[tokio::test(start_paused = true)]
async fn a_cordon_that_was_there_before_is_there_after() {
    let bench = Bench::new(3, 3);
    bench.cordon("w2", true);
    bench.sim.now().metadata.get_mut("w2").unwrap().cordoned = true;
    bench.assert_finishes().await;
}

#[tokio::test(start_paused = true)]
async fn a_pdb_that_blocks_a_drain_fails_at_the_deadline_with_the_node_returned_to_service() {
    let apps = vec![App { budget: Some(0), ..App::new("StatefulSet", "shop", "db", 1) }];
    let bench =
        Bench::of(&ClusterSpec { apps, ..ClusterSpec::demo() }, "timeouts: {drain: 1m}\nallow: [pdb-blocks-drain]");
    let summary = bench.apply().await;
    assert_eq!(summary.outcome, Outcome::Failed);
    assert!(
        summary
            .message
            .starts_with("w1: drain failed: PodDisruptionBudget shop/db blocks the eviction of pod shop/db-"),
        "{summary:?}"
    );
    assert!(!bench.is_cordoned("w1"));
    assert_eq!(bench.sim.now().machines["w1"].resets, 0);

    bench.sim.now().apps.values_mut().for_each(|app| app.budget = Some(1));
    bench.assert_finishes().await;
}

#[tokio::test(start_paused = true)]
async fn the_implied_pdb_yields_when_there_is_nowhere_else_to_go() {
    let bench = Bench::of(
        &ClusterSpec { workers: 1, apps: vec![App::new("Deployment", "shop", "web", 2)], ..ClusterSpec::demo() },
        "allow: [pinned-replicas]",
    );
    bench.assert_finishes().await;
    assert!(bench.log.mentions("the pods of Deployment shop/web fit on no other node"));
}

#[tokio::test(start_paused = true)]
async fn an_interrupt_during_a_drain_uncordons_the_node() {
    let bench = Bench::new(3, 2);
    let draining = async {
        bench.reaches("w1:drain").await;
        sleep(Duration::from_millis(300)).await;
        assert!(bench.is_cordoned("w1"));
    };
    let summary = bench.apply_until(draining).await;
    assert_eq!(summary.outcome, Outcome::Interrupted);
    assert!(!bench.is_cordoned("w1"));
    assert_eq!(summary.hint.unwrap(), "Run the same command to resume.");
    bench.assert_finishes().await;
}

#[tokio::test(start_paused = true)]
async fn an_interrupt_past_the_reset_says_which_node_is_out() {
    let bench = Bench::new(3, 2);
    let summary = bench.apply_until(bench.reaches("cp2:join")).await;
    assert_eq!(summary.details, ["cp2 is out of service until the run resumes, at its `join` step"]);
    bench.assert_finishes().await;
}

#[tokio::test(start_paused = true)]
async fn a_node_that_was_uncordoned_between_two_commands_is_drained_again() {
    let bench = Bench::new(3, 2);
    bench.kill_at("w1:reset").await;
    bench.cordon("w1", false);
    let search = App::new("Deployment", "shop", "search", 0).id();
    bench.sim.now().state().workloads.get_mut(&search).unwrap().replicas += 1;
    bench.sim.now().replenish(&search);
    bench.assert_finishes().await;
    assert_eq!(bench.log.steps().iter().filter(|step| *step == "w1:drain").count(), 2);
}

#[tokio::test(start_paused = true)]
async fn an_unfinished_node_is_finished_though_the_plan_drops_it_and_another_is_blocked() {
    let bench = Bench::new(3, 2);
    bench.kill_at("w1:register").await;
    let bench = bench.with_plan("version: 1.33.4\nworkers: [w2, w9]");
    assert_eq!(bench.apply().await.outcome, Outcome::Blocked);
    assert!(!bench.is_cordoned("w1"));
    assert_eq!(bench.sim.now().state.nodes["w1"].kubelet, Some(TARGET));
}

#[tokio::test(start_paused = true)]
async fn an_unfinished_node_is_not_resumed_on_another_machine() {
    let bench = Bench::new(3, 2);
    bench.kill_at("w1:reset").await;
    let bench = bench.with_plan("version: 1.33.4\nworkers: [{name: w1, host: w2}]");
    assert_eq!(bench.apply().await.outcome, Outcome::Blocked);
    assert!(bench.log.mentions("host-mismatch"));
    assert_eq!(bench.sim.now().machines["w2"].resets, 0);
}

#[tokio::test(start_paused = true)]
async fn no_control_plane_leaves_while_another_member_is_down() {
    let bench = Bench::new(3, 2);
    let (summary, ()) = tokio::join!(bench.apply(), async {
        bench.reaches("cp2:drain").await;
        bench.power_off("cp3");
    });
    assert!(summary.message.starts_with("cp2: leave failed: etcd member cp3 is unhealthy"), "{summary:?}");
    assert!(!bench.is_cordoned("cp2"));
    assert_eq!(bench.sim.now().invariants.broken_promises.len(), 0);
}

#[tokio::test(start_paused = true)]
async fn with_a_blocker_in_the_way_a_node_that_can_go_back_does() {
    let bench = Bench::new(3, 3);
    bench.kill_at("w1:drain").await;
    bench.sim.now().node("w3").unwrap().ready = false;
    assert_eq!(bench.apply().await.outcome, Outcome::Blocked);
    assert_eq!((bench.is_cordoned("w1"), bench.progress().is_unfinished("w1")), (false, false));
    assert_eq!(bench.sim.now().machines["w1"].resets, 0);
}

#[tokio::test(start_paused = true)]
async fn a_daemon_set_that_may_not_return_is_not_waited_for() {
    let bench =
        Bench::of(&ClusterSpec { apps: vec![App::new("DaemonSet", "shop", "agent", 0)], ..ClusterSpec::demo() }, "");
    let agent = App::new("DaemonSet", "shop", "agent", 0).id();
    bench.sim.now().state().workloads.get_mut(&agent).unwrap().placement.tolerations.clear();
    bench.assert_finishes().await;
    assert_eq!(bench.sim.now().state.pods.of(&agent).count(), 3);
}

#[tokio::test(start_paused = true)]
async fn pods_that_an_earlier_command_evicted_do_not_lower_the_baseline() {
    let slow = App { start_millis: 60_000, ..App::new("Deployment", "shop", "slow", 3) };
    let mut bench = Bench {
        stop_after: Some(4),
        ..Bench::of(&ClusterSpec { apps: vec![slow.clone()], ..ClusterSpec::demo() }, "")
    };
    assert_eq!(bench.apply().await.outcome, Outcome::Stopped);
    assert_eq!(bench.sim.now().state.ready_replicas(&slow.id()), 2);
    bench.stop_after = None;
    bench.assert_finishes().await;
    assert_eq!(bench.sim.now().state.ready_replicas(&slow.id()), 3);
}

#[tokio::test(start_paused = true)]
async fn a_resume_needs_no_token_from_before() {
    let bench = Bench::new(3, 2);
    let has_token = async {
        while bench.sim.now().tokens.is_empty() {
            sleep(Duration::from_millis(1)).await;
        }
    };
    assert_eq!(bench.apply_until(has_token).await.outcome, Outcome::Interrupted);
    bench.sim.now().tokens.clear();
    bench.assert_finishes().await;
}

#[tokio::test(start_paused = true)]
async fn the_run_and_each_node_are_announced_and_the_pause_between_commands_is_not_counted() {
    let bench = Bench::new(1, 2);
    bench.apply_until(bench.reaches("w1:join")).await;
    sleep(Duration::from_hours(5)).await;
    bench.assert_finishes().await;
    assert_eq!(
        bench.sim.now().announcements.join(" "),
        ":Started cp1:Started cp1:Started cp1:Finished w1:Started :Stopped :Resumed w1:Resumed w1:Finished w2:Started w2:Finished :Finished"
    );
    let history = &bench.saved().history()[0];
    assert!(history.took < Duration::from_mins(2) && history.resumes.len() == 1);
    assert_eq!(history.nodes().filter(|lane| lane.is_done()).count(), 3);
}
