//! A person steps in: at every step, between two commands or in the middle of one.

use super::person::{DEEDS, Deed};
use super::sweep::{actions, bench, in_virtual_time, wide};
use super::*;
use crate::model::k8s::Taint;
use crate::model::output::PhaseView;

impl Bench {
    /// All that is amiss once a command has ended.
    fn harm(&self, summary: &Summary, aborted: bool) -> Option<String> {
        let mut faults = if aborted { self.sim.now().leftovers() } else { self.faults() };
        faults.extend(self.owes_a_hook().then(|| "a hook is owed".to_owned()));
        if !summary.outcome.is_success() {
            faults.insert(0, summary.message.clone());
        }
        (!faults.is_empty()).then(|| faults.join("; "))
    }

    /// The steps that a dry run shows for a node.
    async fn plan_of(&self, node: &str) -> String {
        let execution = self.assessment().await.execution.view(&BTreeMap::new());
        let stops = execution
            .phases
            .iter()
            .filter_map(|phase| if let PhaseView::Node(stop) = phase { Some(stop) } else { None });
        stops.filter(|stop| stop.node == node).flat_map(|stop| &stop.steps).map(|step| format!("{step} ")).collect()
    }
}

/// The command is killed after each action, the person comes, and `apply` or `abort` follows.
async fn between_commands(bench: impl Fn() -> Bench) -> Vec<String> {
    let (mut stories, mut harms) = (0, Vec::new());
    for (action, _) in actions(bench()).await.into_iter().filter(|(_, is_write)| !is_write) {
        for (deed, aborts) in DEEDS.into_iter().flat_map(|deed| [(deed, false), (deed, true)]) {
            let bench = bench();
            bench.sim.injected.borrow_mut().insert(action, InjectedFault::CrashAfter);
            bench.or_crash(bench.apply()).await;
            sleep(Duration::from_secs(5)).await;
            let last = bench.log.steps().pop().unwrap_or_default();
            if !bench.step_in(deed) {
                continue;
            }
            sleep(Duration::from_secs(5)).await;
            let summary = if aborts { bench.abort().await } else { bench.apply().await };
            sleep(Duration::from_secs(5)).await;
            let story = format!("{deed:?} after action {action}, at {last}, aborts: {aborts}");
            harms.extend(bench.harm(&summary, aborts).map(|harm| format!("{story}: {harm}")));
            stories += 1;
        }
    }
    assert!(stories > 100);
    harms
}

/// The person comes as each step begins. The same command goes on; or it is interrupted, and `abort` follows.
async fn within_a_command(bench: impl Fn() -> Bench) -> Vec<String> {
    let (clean, mut stories, mut harms) = (bench(), 0, Vec::new());
    clean.assert_finishes().await;
    let steps =
        clean.log.steps().into_iter().enumerate().filter(|(_, step)| step.contains(':') && !step.ends_with(":stage"));
    for (index, step) in steps {
        for (deed, aborts) in DEEDS.into_iter().flat_map(|deed| [(deed, false), (deed, true)]) {
            let (bench, has_stepped_in) = (bench(), Cell::new(false));
            let person = async {
                while bench.log.steps().len() <= index {
                    bench.log.1.notified().await;
                }
                has_stepped_in.set(bench.step_in(deed));
                match (has_stepped_in.get(), aborts) {
                    (true, false) => pending().await,
                    (true, true) => sleep(Duration::from_millis(200)).await,
                    (false, _) => {}
                }
            };
            let mut summary = bench.apply_until(person).await;
            if !has_stepped_in.get() {
                continue;
            }
            if !summary.outcome.is_success() {
                summary = if aborts { bench.abort().await } else { bench.apply().await };
            }
            sleep(Duration::from_secs(5)).await;
            harms.extend(
                bench.harm(&summary, aborts).map(|harm| format!("{deed:?} during {step}, aborts: {aborts}: {harm}")),
            );
            stories += 1;
        }
    }
    assert!(stories > 100);
    harms
}

macro_rules! sweeps {
    ($($name:ident: $bench:expr;)*) => {$(
        #[test]
        fn $name() {
            in_virtual_time(async {
                let harms = [between_commands(|| $bench).await, within_a_command(|| $bench).await].concat();
                assert!(harms.is_empty(), "{}", harms.join("\n"));
            });
        }
    )*};
}

const HOOKS: &str = "beforeDrain: ok, afterNode: ok";

sweeps! {
    sweep_replacing: bench(3, 2, "");
    sweep_a_sole_control_plane: bench(1, 2, &format!("hooks: {{{HOOKS}, maintain: ok}}"));
    sweep_in_place: bench(3, 2, "strategy: in-place\nreboot: true");
    sweep_replacements: bench(1, 2, &format!("strategy: replace\nhooks: {{{HOOKS}, provision: make, destroy: destroy}}"));
    sweep_two_at_a_time: wide();
}

#[tokio::test(start_paused = true)]
async fn a_node_that_is_joined_by_hand_is_accepted_and_the_dry_run_says_so() {
    for step in ["w1:delete", "w1:join"] {
        let bench = Bench::new(3, 2);
        bench.kill_at(step).await;
        bench.sim.now().delete_node("w1");
        bench.step_in(Deed::Finish);
        assert_eq!(bench.plan_of("w1").await, "ready ");
        let uid = bench.sim.now().state.nodes["w1"].uid.clone();
        bench.assert_finishes().await;
        assert_eq!(bench.sim.now().state.nodes["w1"].uid, uid);
        assert!(bench.log.mentions("w1 is healthy at 1.33.4 already, so it is accepted"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_that_is_uncordoned_during_its_drain_is_cordoned_again() {
    let bench = Bench::new(3, 2);
    tokio::join!(bench.assert_finishes(), async {
        bench.reaches("w1:drain").await;
        sleep(Duration::from_millis(300)).await;
        bench.step_in(Deed::Uncordon);
    });
    assert!(bench.log.mentions("w1 has been uncordoned during its drain, and is cordoned again"));
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_is_deleted_and_dropped_from_the_plan_stays_gone() {
    for aborts in [false, true] {
        let bench = Bench::new(3, 3);
        bench.kill_at("w1:drain").await;
        bench.step_in(Deed::DeleteNode);
        let bench = bench.with_plan("version: 1.33.4\ncontrolPlane: [cp1, cp2, cp3]\nworkers: [w2, w3]");
        let state = bench.sim.now().state.clone();
        state.pods.on("w1").for_each(|pod| bench.sim.now().remove_pod(pod));
        let summary = if aborts { bench.abort().await } else { bench.apply().await };
        assert!(summary.outcome.is_success(), "{summary:?}");
        assert!(!bench.sim.now().state.nodes.contains_key("w1") && bench.sim.now().littered().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_deleted_node_whose_machine_is_off_needs_the_operators_word() {
    let bench = Bench::new(3, 3);
    bench.kill_at("w1:drain").await;
    bench.step_in(Deed::DeleteNode);
    bench.power_off("w1");
    let summary = bench.abort().await;
    assert_eq!(summary.message, "the Node w1 has been deleted, and its machine does not answer");
    assert!(summary.hint.unwrap().contains("--dead w1"));
    assert_eq!(bench.kill("w1").abort().await.outcome, Outcome::Aborted);
}

#[tokio::test(start_paused = true)]
async fn labels_that_are_edited_during_a_drain_outlast_the_node() {
    let bench = Bench::new(3, 2);
    tokio::join!(bench.assert_finishes(), async {
        bench.reaches("w1:drain").await;
        let mut sim = bench.sim.now();
        sim.node("w1").unwrap().metadata.labels.insert("team".into(), "search".into());
        sim.metadata.get_mut("w1").unwrap().labels.insert("team".into(), "search".into());
    });
}

#[tokio::test(start_paused = true)]
async fn a_changed_node_whose_pods_cannot_leave_again_is_left_in_service() {
    for (more, step) in [("strategy: in-place", "w1:restart"), ("", "w1:register")] {
        let bench = Bench::of(&ClusterSpec::demo(), &format!("timeouts: {{drain: 1m}}\n{more}"));
        bench.kill_at(step).await;
        bench.sim.now().invariants.tampered.insert("w1".into());
        bench.sim.now().put_in_service("w1", ClusterSpec::demo().version);
        sleep(Duration::from_secs(1)).await;
        bench.sim.now().apps.values_mut().filter(|app| app.name == "db").for_each(|app| app.budget = Some(0));
        let summary = bench.apply().await;
        assert!(summary.details.iter().any(|line| line.starts_with("w1 is left in service")), "{summary:?}");
        assert_eq!(bench.harm(&bench.abort().await, true), None);
    }
}

#[tokio::test(start_paused = true)]
async fn a_taint_that_would_delete_pods_waits_until_they_have_gone() {
    for (more, step, effect) in [("", "w1:register", "NoSchedule"), ("strategy: in-place", "w1:drain", "NoExecute")] {
        let bench = Bench::of(&ClusterSpec::demo(), more);
        bench.sim.now().node("w1").unwrap().metadata.add_taint(Taint::new("dedicated", "NoExecute"));
        bench.sim.now().metadata.get_mut("w1").unwrap().add_taint(Taint::new("dedicated", effect));
        bench.kill_at(step).await;
        let deed = if bench.step_in(Deed::DeleteAndRegister) { Deed::AddPods } else { Deed::Finish };
        assert!(bench.step_in(deed));
        bench.assert_finishes().await;
        assert!(bench.log.mentions("the taint dedicated:NoExecute would delete pods that have landed on w1"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_join_that_cannot_be_seen_is_not_taken_for_a_persons() {
    let bench = Bench::new(3, 2);
    bench.kill_at("cp1:join").await;
    bench.sim.now().put_in_service("cp1", TARGET);
    bench.sim.now().members.0.last_mut().unwrap().learner = true;
    bench.power_off("cp1");
    assert_eq!(bench.plan_of("cp1").await, "join ready ");
}
