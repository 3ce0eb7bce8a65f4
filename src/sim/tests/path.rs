//! Several minors in one command, etcd on the way, and patches with no drain.

use super::sweep::undrained;
use super::*;
use crate::model::k8s::Taint;
use crate::model::k8s::node::MASTER_TAINT;
use crate::model::output::{Id, NodeState};

impl Bench {
    /// The minors at which a step has begun.
    fn minors_of(&self, step: &str) -> Vec<u64> {
        let (mut minors, mut minor) = (Vec::new(), 0);
        for event in self.log.0.borrow().iter() {
            match event {
                Event::ExecutionPlan(plan) => minor = plan.to.minor,
                Event::Step { node, step: own, state: StepState::Started, .. }
                    if node.as_ref().map_or(own.to_string(), |node| format!("{node}:{own}")) == step =>
                {
                    minors.push(minor)
                }
                _ => {}
            }
        }
        minors
    }

    fn etcd_versions(&self) -> Vec<String> {
        self.sim.now().members.0.iter().filter_map(|member| Some(member.version?.to_string())).collect()
    }
}

#[tokio::test(start_paused = true)]
async fn control_planes_take_each_minor_and_kubelets_only_those_that_they_must() {
    for more in ["", "strategy: in-place", "maxUnavailable: 2"] {
        let bench = Bench::on_a_path(3, 3, [24, 37], more);
        bench.sim.allow_out(2);
        bench.assert_finishes().await;
        assert_eq!(bench.minors_of("advance"), Vec::from_iter(25..=37));
        for node in ["cp1", "cp3", "w1", "w3"] {
            assert_eq!(bench.minors_of(&format!("{node}:drain")), [25, 26, 27, 30, 33, 36, 37], "{node} with {more}");
        }
        // 1.36 moves kubelets too, so only in place can a control plane take etcd's patch a stop early.
        let moves_etcd = if more.contains("in-place") { vec![] } else { vec![34, 37] };
        assert_eq!(bench.minors_of("cp2:etcd"), moves_etcd);
        assert_eq!(bench.etcd_versions(), ["3.7.0"; 3]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_goes_in_place_runs_each_kubeadm_that_its_kubelet_skips() {
    for (more, kubeadm) in [("strategy: in-place", Version::new(1, 33, 4)), ("", Version::new(1, 31, 0))] {
        let bench = Bench::on_a_path(1, 2, [31, 34], more);
        bench.kill_at("cp1:drain").await;
        let w1 = bench.sim.now().machines["w1"].clone();
        assert_eq!((w1.kubeadm, w1.installed), (kubeadm, Version::new(1, 31, 0)));
        assert_eq!(bench.sim.now().invariants.evictions, 0);
        bench.assert_finishes().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_has_missed_a_kubeadm_loses_that_one_s_flags_all_the_same() {
    let bench = Bench::on_a_path(1, 2, [36, 36], "strategy: in-place");
    let old = Version::new(1, 34, 0);
    bench
        .sim
        .now()
        .edit("w1", |machine| (machine.installed, machine.kubelet_flags) = (old, vec!["pod-infra-container-image"]));
    bench.sim.now().kubelet_reports("w1");
    bench.assert_finishes().await;
    assert!(
        bench
            .log
            .mentions("--pod-infra-container-image, which kubeadm once wrote, goes from the kubelet's flags on w1.")
    );
}

#[tokio::test(start_paused = true)]
async fn kubelets_that_lag_already_catch_up_before_the_control_plane_moves() {
    let bench = Bench::on_a_path(1, 2, [32, 34], "");
    bench.sim.now().edit("w2", |machine| machine.installed = Version::new(1, 29, 0));
    bench.sim.now().kubelet_reports("w2");
    bench.assert_finishes().await;
    assert_eq!([bench.minors_of("w1:drain"), bench.minors_of("w2:drain")], [vec![34], vec![32, 34]]);
}

#[tokio::test(start_paused = true)]
async fn a_newer_patch_does_not_move_a_run_that_has_begun() {
    for (between_stops, loses_runner) in [(false, false), (false, true), (true, false), (true, true)] {
        let bench = Bench::on_a_path(1, 2, [31, 33], "");
        let is_closed = async {
            while bench.progress().last.is_none() {
                sleep(Duration::from_millis(1)).await;
            }
        };
        match between_stops {
            true => assert_eq!(bench.apply_until(is_closed).await.outcome, Outcome::Interrupted),
            false => bench.kill_at("cp1:upgrade").await,
        }
        bench.sim.now().newest_patch = 9;
        if loses_runner {
            bench.lose_runner();
        }
        bench.assert_finishes().await;
        // The next run is a new one.
        assert_eq!(bench.apply().await.outcome, Outcome::Upgraded);
        assert_eq!(bench.sim.faults(Version::new(1, 33, 9)), [""; 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_finished_path_has_nothing_to_do_and_says_so_in_its_status() {
    let bench = Bench::on_a_path(1, 2, [31, 33], "");
    let states = async || {
        let Event::Status(status) = bench.status_story("").await.events.into_iter().nth_back(1).unwrap() else {
            panic!()
        };
        status.nodes.into_iter().map(|node| node.state).collect::<Vec<_>>()
    };
    bench.kill_at("verify").await;
    assert_eq!(states().await, [NodeState::Pending; 3]);
    bench.assert_finishes().await;
    assert_eq!(states().await, [NodeState::Done; 3]);
    assert_eq!(bench.apply().await.outcome, Outcome::NothingToDo);
    bench.lose_runner();
    assert_eq!(bench.apply().await.outcome, Outcome::NothingToDo);
}

#[tokio::test(start_paused = true)]
async fn what_only_the_last_stop_would_meet_is_found_before_the_first() {
    let bench = Bench::on_a_path(1, 2, [31, 34], "");
    bench
        .sim
        .now()
        .state()
        .budgets
        .values_mut()
        .for_each(|budget| budget.max_unavailable = Some(crate::model::k8s::Amount::Count(0)));
    bench.power_off("w2");
    assert_eq!(bench.apply().await.outcome, Outcome::Blocked);
    assert_eq!(bench.blockers(), [(Id::HostUnreachable, "w2".to_owned()), (Id::PdbBlocksDrain, "shop/web".to_owned())]);
    assert_eq!(bench.sim.actions.get(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_node_that_is_out_at_one_stop_does_not_count_against_the_next() {
    for step in ["cp2:reset", "cp2:register", "w1:delete", "w1:register", "w1:install"] {
        let bench = Bench::on_a_path(3, 2, [30, 34], "");
        bench.kill_at(step).await;
        assert_eq!(bench.progress().hop.unwrap().to.minor, 33);
        bench.assert_finishes().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_resume_takes_no_node_that_it_has_upgraded_for_one_that_waits_or_stays_cordoned() {
    let bench = Bench::on_a_path(1, 2, [30, 34], "strategy: in-place");
    bench.kill_at("w1:restart").await;
    bench.log.0.take();
    bench.assert_finishes().await;
    assert_eq!(bench.minors_of("kubeadm"), [0; 0]);
    let is_cordoned = |outage: &crate::model::output::Outage| outage.reason.contains("cordoned");
    let blames_the_cordon =
        |event: &Event| matches!(event, Event::ExecutionPlan(plan) if plan.outages.iter().any(is_cordoned));
    assert!(!bench.log.0.borrow().iter().any(blames_the_cordon));
}

#[tokio::test(start_paused = true)]
async fn a_replacement_takes_over_at_the_first_stop_that_moves_its_node() {
    let bench = Bench::on_a_path(1, 2, [31, 34], "").new_machine("w1", "w3");
    let bench =
        bench.with_plan("version: 1.34\nvia: auto\ncontrolPlane: [cp1]\nworkers: [{name: w1, replacement: w3}, w2]");
    bench.assert_finishes().await;
    assert_eq!(bench.minors_of("w1:provision"), [34]);
    assert_eq!(bench.apply().await.outcome, Outcome::NothingToDo);
}

#[tokio::test(start_paused = true)]
async fn a_list_of_minors_drains_at_each() {
    let bench = Bench::on_a_path(1, 2, [31, 33], "")
        .with_plan("version: 1.33\nvia: [1.32]\ncontrolPlane: [cp1]\nworkers: [w1, w2]");
    bench.assert_finishes().await;
    assert_eq!(bench.minors_of("w1:drain"), [32, 33]);
}

#[tokio::test(start_paused = true)]
async fn the_master_taint_goes_only_where_the_newer_one_keeps_pods_off() {
    let bench = Bench::on_a_path(3, 1, [24, 25], "");
    let master = Taint::new(MASTER_TAINT, "NoSchedule");
    bench.sim.now().node("cp1").unwrap().metadata.add_taint(master.clone());
    bench.sim.now().node("cp2").unwrap().metadata.taints = vec![master.clone()];
    bench.sim.now().metadata.get_mut("cp2").unwrap().taints = vec![master];
    bench.assert_finishes().await;
}

#[tokio::test(start_paused = true)]
async fn every_member_moves_to_a_safe_patch_before_the_cluster_does() {
    let bench = Bench::on_a_path(3, 1, [33, 34], "");
    bench.sim.now().members.0[1].version = Some(Version::new(3, 5, 26));
    bench.kill_at("advance").await;
    assert_eq!(bench.etcd_versions(), ["3.5.31", "3.5.26", "3.5.31"]);
    bench.assert_finishes().await;
}

#[tokio::test(start_paused = true)]
async fn etcd_takes_its_patch_with_the_stop_before_unless_that_is_not_wanted_or_fails() {
    let bench = Bench::on_a_path(3, 1, [32, 34], "");
    bench.kill_at("addons").await;
    assert!(bench.log.mentions("etcd gets 3.5.31 in place of kubeadm's patch"));
    assert_eq!(bench.etcd_versions(), ["3.5.31"; 3]);
    bench.assert_finishes().await;
    assert_eq!(bench.minors_of("cp1:etcd"), [0; 0]);

    let bench = Bench::on_a_path(3, 1, [32, 34], "allow: [etcd-version]");
    bench.kill_at("addons").await;
    assert_eq!(bench.etcd_versions(), ["3.5.21"; 3]);

    let bench = Bench::on_a_path(3, 1, [32, 34], "");
    bench.sim.now().etcd_tags.insert("3.5.32-0".into(), Version::new(3, 5, 24));
    assert!(bench.apply().await.message.contains("runs 3.5.24, whatever its tag says"));
    assert_eq!(bench.minors_of("advance"), [33]);
}

#[tokio::test(start_paused = true)]
async fn an_image_that_runs_an_older_etcd_than_its_tag_says_stops_the_run() {
    for aborts in [false, true] {
        let mut bench = Bench::on_a_path(3, 1, [33, 34], "");
        bench.sim.now().etcd_tags.insert("3.5.32-0".into(), Version::new(3, 5, 24));
        let summary = bench.apply().await;
        assert!(summary.message.contains("runs 3.5.24, whatever its tag says"), "{summary:?}");
        assert!(!bench.log.steps().contains(&"advance".to_owned()));
        if aborts {
            assert_eq!(bench.abort().await.outcome, Outcome::Aborted);
            assert_eq!(bench.sim.now().leftovers(), [""; 0]);
        } else {
            bench.plan.allow.push("etcd-version".parse().unwrap());
            assert_eq!(bench.apply().await.outcome, Outcome::Upgraded);
            assert_eq!(bench.minors_of("cp2:etcd"), [0; 0]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn minor_only_evicts_nothing_for_a_patch_in_place_and_drains_for_all_else() {
    let bench = undrained();
    bench.assert_finishes().await;
    assert_eq!(bench.sim.now().invariants.evictions, 0);
    assert!(!bench.log.steps().iter().any(|step| step.ends_with(":drain")));

    for (from, more) in [
        (33, ""),
        (33, "strategy: in-place\nreboot: true"),
        (33, "strategy: in-place\nhooks: {maintain: ok}"),
        (32, "strategy: in-place"),
    ] {
        let bench = Bench::on_a_path(3, 2, [from, 33], &format!("drain: minor-only\n{more}"));
        bench.assert_finishes().await;
        assert_eq!([bench.minors_of("cp1:drain"), bench.minors_of("w2:drain")], [[33], [33]], "{more}");
    }
}
