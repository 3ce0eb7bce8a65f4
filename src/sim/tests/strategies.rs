//! Replacements, pools, hooks, several hops, and the flags that choose nodes.

use std::collections::BTreeSet;

use super::*;
use crate::model::host::job::JobName;
use crate::model::k8s::{Node, Role};

const CONTROL_PLANES: &str = "version: 1.33.4\ncontrolPlane: [cp1, cp2, cp3]\n";

fn label(bench: &Bench, node: &str, pool: &str) {
    let mut sim = bench.sim.now();
    sim.state().nodes.get_mut(node).unwrap().metadata.labels.insert("pool".into(), pool.into());
    sim.metadata.get_mut(node).unwrap().labels.insert("pool".into(), pool.into());
}

#[tokio::test(start_paused = true)]
async fn hooks_run_in_order_and_a_pools_nest_inside_the_plans() {
    let hooks = "hooks: {before: ok, after: ok, gate: ok, beforeDrain: ok, afterNode: ok, detach: ok, attach: ok, maintain: ok, destroy: ok}";
    let bench = Bench::new(3, 2);
    bench.assert_finishes().await;
    let bench = bench.with_plan(&format!("version: 1.33.4\nrevision: a\n{hooks}\nworkers: [{{pool: db, nodes: [w1], hooks: {{gate: ok, afterNode: ok}}}}, w2]"));
    bench.sim.now().machines.values_mut().for_each(|machine| machine.resets = 0);
    bench.assert_finishes().await;
    assert_eq!(
        bench.hook_calls(),
        "before: gate:w1 db.gate:w1 beforeDrain:w1 detach:w1 maintain:w1 attach:w1 db.afterNode:w1 afterNode:w1 gate:w1 db.gate:w1 \
         gate:w2 beforeDrain:w2 detach:w2 maintain:w2 attach:w2 afterNode:w2 gate:w2 after:"
    );
}

#[tokio::test(start_paused = true)]
async fn an_api_server_pauses_for_load_balancers_if_another_serves() {
    for (control_planes, expected) in [(1, 0), (2, 2), (3, 3)] {
        let bench = Bench::of(&ClusterSpec { control_planes, ..ClusterSpec::demo() }, "strategy: in-place");
        bench.assert_finishes().await;
        let pauses = bench.sim.pauses.take();
        let hosts =
            |wanted| pauses.iter().filter(|(_, job)| *job == wanted).map(|(host, _)| host).collect::<BTreeSet<_>>();
        // The node is drained for the second.
        assert_eq!([JobName::Upgrade, JobName::Restart].map(|job| hosts(job).len()), [expected; 2]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_gate_holds_a_node_until_it_passes() {
    let bench = Bench::of(&ClusterSpec::demo(), "hooks: {gate: pass-on-try 3}");
    bench.assert_finishes().await;
    assert!(
        bench.hook_calls().starts_with("gate:cp1 gate:cp1 gate:cp1 gate:cp2")
            && bench.log.mentions("the gate hook: not healthy")
    );
    let history = bench.saved().history().remove(0);
    assert!(history.spans().flat_map(|(_, span)| &span.waits).any(|wait| wait.reason == "the gate hook"));
}

#[tokio::test(start_paused = true)]
async fn a_node_that_is_returned_to_service_gets_the_hooks_that_it_is_owed() {
    let bench =
        Bench::of(&ClusterSpec::demo(), "hooks: {beforeDrain: ok, detach: fail-on cp2, attach: ok, afterNode: ok}");
    let summary = bench.apply().await;
    assert_eq!(summary.message, "cp2: detach failed: the detach hook failed: exit status 1");
    assert!(summary.details.contains(&"| not healthy".to_owned()));
    assert!(bench.hook_calls().ends_with("beforeDrain:cp2 detach:cp2 attach:cp2 afterNode:cp2"));
    assert!(!bench.is_cordoned("cp2"));
}

#[tokio::test(start_paused = true)]
async fn a_pools_last_gate_is_not_lost_to_a_crash() {
    let bench = Bench::new(3, 2)
        .with_plan(&format!("{CONTROL_PLANES}workers: [{{pool: db, nodes: [w1], hooks: {{gate: ok}}}}, w2]"));
    bench.kill_at("gate").await;
    bench.sim.now().hook_calls.clear();
    bench.assert_finishes().await;
    assert_eq!(bench.hook_calls(), "db.gate:w1");
}

#[tokio::test(start_paused = true)]
async fn a_plan_still_holds_once_its_machines_have_been_replaced() {
    let plan = "version: 1.33.4\ncontrolPlane: [{name: cp1, replacement: cp2}]\nworkers: [w1, w2]\nhooks: {provision: make, destroy: destroy}\n";
    let bench = Bench::new(1, 2).new_machine("cp1", "cp2").with_plan(plan);
    bench.assert_finishes().await;
    assert_eq!(bench.hook_calls(), "destroy:cp1>cp2 provision:w1 destroy:w1>w1n provision:w2 destroy:w2>w2n");
    assert_eq!(bench.apply().await.outcome, Outcome::NothingToDo);

    let mut bench = bench.with_plan(&format!("{plan}revision: b"));
    bench.plan.selection.limit = vec!["w1n".into()];
    bench.assert_finishes().await;
    assert_eq!(bench.apply().await.outcome, Outcome::NothingToDo);
    assert_eq!(bench.sim.now().state.nodes.keys().collect::<Vec<_>>(), ["cp2", "w1nn", "w2n"]);
}

#[tokio::test(start_paused = true)]
async fn preinstalled_packages_borrow_kubeadm_from_the_first_replacement() {
    let bench = Bench::of(&ClusterSpec::demo(), "packages: {source: preinstalled}\nhooks: {provision: make}");
    bench.assert_finishes().await;
    assert!(bench.log.steps().join(" ").contains("cp1:provision advance cp1:install"));
}

#[tokio::test(start_paused = true)]
async fn a_host_key_that_changes_at_another_time_stops_the_run() {
    let bench = Bench::new(3, 2);
    let (summary, ()) = tokio::join!(bench.apply(), async {
        bench.reaches("w1:register").await;
        bench.sim.now().machines.get_mut("w1").unwrap().host_key = 7;
    });
    assert_eq!(summary.message, "w1: install failed: its host key has changed");
}

#[tokio::test(start_paused = true)]
async fn a_living_node_is_not_taken_for_dead() {
    let mut bench = Bench::new(3, 2);
    bench.plan.selection.dead = vec!["cp2".into()];
    assert_eq!(bench.apply().await.message, "cp2 is not dead: its kubelet still reports it Ready");
    assert!(bench.progress().nodes.is_empty());
    assert_eq!(bench.sim.now().members.0.len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_node_that_dies_unfinished_is_removed_and_the_rest_go_on() {
    for (node, step) in [("w1", "w1:install"), ("cp2", "cp2:reset")] {
        let bench = Bench::of(&ClusterSpec::demo(), "hooks: {beforeDrain: ok, afterNode: ok}");
        bench.kill_at(step).await;
        let mut bench = bench.kill(node);
        bench.assert_finishes().await;
        assert!(bench.hook_calls().contains(&format!("afterNode:{node}")));
        bench.plan.selection.dead.clear();
        assert_eq!(bench.apply().await.outcome, Outcome::NothingToDo);
    }
}

#[tokio::test(start_paused = true)]
async fn via_takes_each_minor_as_a_run_of_its_own() {
    let plan = "version: 1.34.3\nvia: [1.33.4]\nstrategy: in-place\ncontrolPlane: [cp1, cp2, cp3]\nworkers: [w1, w2]";
    let bench = Bench::new(3, 2).with_plan(plan);
    bench.kill_at("w2:drain").await;
    assert_eq!(bench.apply().await.outcome, Outcome::Upgraded);
    assert_eq!(bench.sim.faults(Version::new(1, 34, 3)), [""; 0]);
    assert_eq!(bench.log.steps().iter().filter(|step| *step == "snapshot").count(), 2);
    assert_eq!(bench.apply().await.outcome, Outcome::NothingToDo);
}

#[tokio::test(start_paused = true)]
async fn a_later_hops_blocker_stops_the_first() {
    let bench =
        Bench::new(3, 2).with_plan("version: 1.34.3\nvia: [1.33.4]\ncontrolPlane: [cp1, cp2, cp3]\nworkers: [w1]");
    bench.sim.now().state().nodes.get_mut("w2").unwrap().kubelet = Some(Version::new(1, 30, 0));
    assert_eq!(bench.apply().await.outcome, Outcome::Blocked);
    assert!(bench.log.mentions("more than 3 minors behind 1.34.3") && bench.sim.actions.get() == 0);
}

#[tokio::test(start_paused = true)]
async fn selectors_follow_an_autoscaler() {
    let bench = Bench::new(3, 4)
        .with_plan(&format!("{CONTROL_PLANES}workers: [{{pool: a, selector: pool=a}}, {{pool: b, selector: pool=b}}]"));
    [("w1", "b"), ("w2", "b"), ("w3", "a"), ("w4", "b")].iter().for_each(|(node, pool)| label(&bench, node, pool));
    let autoscaler = async {
        bench.reaches("w1:drain").await;
        sleep(Duration::from_millis(100)).await;
        let mut sim = bench.sim.now();
        assert_eq!(
            sim.state.nodes["w1"].metadata.annotations["cluster-autoscaler.kubernetes.io/scale-down-disabled"],
            "true"
        );
        let metadata = sim.metadata["w3"].clone();
        sim.add_machine("w0", Role::Worker, ClusterSpec::demo().version);
        sim.edit("w0", |machine| machine.member_of = Some("w0".into()));
        sim.metadata.insert("w0".into(), metadata.clone());
        sim.create_node(Node { name: "w0".into(), metadata, ..Node::default() });
        sim.kubelet_reports("w0");
        sim.metadata.remove("w4");
        sim.machines.remove("w4");
        sim.delete_node("w4");
        for pod in sim.state.pods.on("w4").cloned().collect::<Vec<_>>() {
            sim.remove_pod(&pod);
        }
    };
    let (summary, ()) = tokio::join!(bench.apply(), autoscaler);
    assert_eq!(summary.outcome, Outcome::Upgraded, "{summary:?}");
    assert_eq!(bench.order(), "cp1 cp2 cp3 w3 w1 w2 w0");
    assert!(
        bench
            .sim
            .now()
            .state
            .nodes
            .values()
            .all(|node| node.kubelet == Some(TARGET) && node.metadata.annotations.is_empty())
    );
}

#[tokio::test(start_paused = true)]
async fn a_member_that_vanishes_before_its_upgrade_is_done() {
    let bench = Bench::of(&ClusterSpec { apps: Vec::new(), ..ClusterSpec::demo() }, "")
        .with_plan(&format!("{CONTROL_PLANES}workers: [{{pool: all, selector: example.com/rack}}]"));
    let autoscaler = async {
        bench.reaches("w1:join").await;
        let mut sim = bench.sim.now();
        (sim.metadata.remove("w2"), sim.machines.remove("w2"), sim.delete_node("w2"))
    };
    tokio::join!(bench.assert_finishes(), autoscaler);
    assert!(bench.log.mentions("vanished"));
}

#[tokio::test(start_paused = true)]
async fn limit_and_skip_never_let_a_worker_pass_a_control_plane() {
    let mut bench = Bench::new(3, 2);
    bench.plan.selection.limit = vec!["cp2".into(), "w1".into()];
    assert_eq!(bench.apply().await.outcome, Outcome::Blocked);
    bench.plan.selection.limit = vec!["cp2".into()];
    assert_eq!(bench.apply().await.outcome, Outcome::Upgraded);
    assert!(!bench.log.steps().contains(&"addons".into()));
    (bench.plan.selection.limit, bench.plan.selection.skip) = (Vec::new(), vec!["w1".into()]);
    assert_eq!(bench.apply().await.outcome, Outcome::Upgraded);
    bench.plan.selection.skip.clear();
    bench.assert_finishes().await;
    assert_eq!(bench.order(), "cp2 cp1 cp3 w2 w1");

    bench.plan.selection.skip = vec!["w11".into()];
    let refused =
        Assessment::of_plan(bench.sim.runner(0).world(&bench.log).view(), &bench.plan, &bench.progress()).await;
    assert_eq!(refused.err().unwrap().hint().unwrap(), "Did you mean w1?");
}

#[tokio::test(start_paused = true)]
async fn a_canary_and_a_deadline_stop_between_nodes() {
    let mut bench = Bench { stop_after: Some(1), ..Bench::new(3, 2) };
    assert_eq!((bench.apply().await.outcome, bench.order()), (Outcome::Stopped, "cp1".into()));
    (bench.stop_after, bench.deadline) = (None, Some(Duration::from_secs(10)));
    assert_eq!((bench.apply().await.outcome, bench.order()), (Outcome::Stopped, "cp1".into()));
    bench.sim.now().tempo = 10;
    bench.deadline = Some(Duration::from_secs(65));
    assert_eq!((bench.apply().await.outcome, bench.order()), (Outcome::Stopped, "cp1 cp2".into()));
    (bench.stop_after, bench.deadline) = (Some(3), None);
    bench.assert_finishes().await;
}

#[tokio::test(start_paused = true)]
async fn a_node_that_dies_after_its_replacement_has_joined_is_finished() {
    let bench = Bench::of(&ClusterSpec::demo(), "hooks: {provision: make, destroy: destroy}");
    bench.kill_at("w1:drain").await;
    let bench = bench.kill("w1");
    bench.assert_finishes().await;
    assert_eq!(bench.hook_calls().matches("provision:w1").count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_control_plane_that_dies_in_place_gets_a_peers_files_for_its_replacement() {
    let plan = "version: 1.33.4\nstrategy: in-place\ncontrolPlane: [cp1, cp2, cp3]\nworkers: [w1, w2]";
    let bench = Bench::new(3, 2).with_plan(plan);
    bench.kill_at("cp3:install").await;
    let bench =
        bench.new_machine("cp3", "cp4").with_plan(&plan.replace("cp3", "{name: cp3, replacement: cp4}")).kill("cp3");
    bench.assert_finishes().await;
    assert!(bench.sim.now().state.nodes.contains_key("cp4"));
}

#[tokio::test(start_paused = true)]
async fn a_replacement_that_dies_is_given_up_for_another() {
    let plan = |new_machine: &str| {
        format!(
            "version: 1.33.4\ncontrolPlane: [{{name: cp1, replacement: {new_machine}}}, cp2, cp3]\nworkers: [w1, w2]"
        )
    };
    let bench = Bench::new(3, 2).new_machine("cp1", "cp4").with_plan(&plan("cp4"));
    bench.kill_at("cp1:ready").await;
    let bench = bench.new_machine("cp1", "cp5").with_plan(&plan("cp5")).kill("cp4");
    bench.assert_finishes().await;
}

#[tokio::test(start_paused = true)]
async fn a_return_to_service_that_is_cut_short_takes_the_way_out_again_in_full() {
    let bench = Bench::of(
        &ClusterSpec::demo(),
        "timeouts: {hook: 10s}\nhooks: {beforeDrain: ok, detach: fail, afterNode: fail}",
    );
    assert_eq!(bench.apply().await.outcome, Outcome::Failed);
    let bench = bench.with_plan(&format!("{CONTROL_PLANES}workers: [w1, w2, w3]\nhooks: {{beforeDrain: ok}}"));
    bench.assert_finishes().await;
    assert_eq!(bench.hook_calls().matches("beforeDrain:cp1").count(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_pool_whose_last_node_vanishes_still_gets_its_closing_gate() {
    let spec = ClusterSpec { apps: Vec::new(), ..ClusterSpec::demo() };
    let bench = Bench::of(&spec, "").with_plan(&format!(
        "{CONTROL_PLANES}workers: [{{pool: db, selector: example.com/rack, hooks: {{gate: ok}}}}, w3]"
    ));
    let autoscaler = async {
        bench.reaches("w1:join").await;
        let mut sim = bench.sim.now();
        (sim.metadata.remove("w2"), sim.machines.remove("w2"), sim.delete_node("w2"))
    };
    tokio::join!(bench.assert_finishes(), autoscaler);
    assert_eq!(bench.hook_calls(), "db.gate:w1 db.gate:w1");
}
