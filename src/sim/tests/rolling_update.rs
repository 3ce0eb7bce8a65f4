//! Several workers at once, and the taints that move each pod once.

use super::*;
use crate::model::k8s::pending_taint;
use crate::sim::app::App;

fn wide(workers: usize, at_once: usize, apps: Vec<App>) -> Bench {
    let bench = Bench::of(&ClusterSpec { workers, apps, ..ClusterSpec::demo() }, &format!("maxUnavailable: {at_once}"));
    bench.sim.allow_out(at_once);
    bench
}

/// Six workers, the odd ones in one zone and the even ones in another.
fn in_two_zones(at_once: usize) -> Bench {
    let bench = wide(6, at_once, Vec::new());
    for n in 1..=6 {
        bench.change(&format!("w{n}"), |node| {
            drop(node.labels.insert("topology.kubernetes.io/zone".into(), (n % 2).to_string()))
        });
    }
    bench
}

impl Bench {
    /// Finishes the upgrade, and gives each set of workers that was out together.
    async fn companies(&self) -> Vec<Vec<String>> {
        let mut seen: Vec<Vec<String>> = Vec::new();
        let watch = async {
            loop {
                let out: Vec<String> =
                    self.sim.now().invariants.out.iter().filter(|name| name.starts_with('w')).cloned().collect();
                if !out.is_empty() && seen.last() != Some(&out) {
                    seen.push(out);
                }
                sleep(Duration::from_millis(5)).await;
            }
        };
        tokio::select! { () = self.assert_finishes() => {}, () = watch => {} }
        seen
    }

    fn change(&self, node: &str, change: impl Fn(&mut crate::model::k8s::node::NodeMetadata)) {
        let mut sim = self.sim.now();
        change(&mut sim.node(node).unwrap().metadata);
        change(sim.metadata.get_mut(node).unwrap());
    }

    fn tainted(&self) -> usize {
        self.sim.now().state.nodes.values().filter(|node| pending_taint::is_on(&node.metadata)).count()
    }
}

fn most_at_once(companies: &[Vec<String>]) -> usize {
    companies.iter().map(Vec::len).max().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_slow_node_holds_up_no_other() {
    let bench = wide(5, 2, Vec::new());
    let slow = async {
        bench.reaches("w1:delete").await;
        bench.sim.now().cut_power("w1");
    };
    let (companies, ()) = tokio::join!(bench.companies(), slow);
    assert_eq!(most_at_once(&companies), 2);
    assert!(companies.contains(&vec!["w1".into(), "w5".into()]), "{companies:?}");
}

#[tokio::test(start_paused = true)]
async fn nodes_that_are_already_down_count() {
    for cordoned in ["w1", "w6"] {
        let bench = wide(6, 3, Vec::new());
        bench.change(cordoned, |node| node.cordoned = true);
        let mut companies = bench.companies().await;
        companies.iter_mut().for_each(|out| out.retain(|node| node != cordoned));
        assert_eq!(most_at_once(&companies), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn no_pdb_yields_for_the_room_of_a_node_that_has_failed() {
    let spec = ClusterSpec { workers: 2, apps: vec![App::new("Deployment", "shop", "web", 2)], ..ClusterSpec::demo() };
    let bench = Bench::of(&spec, "maxUnavailable: 2\nhooks: {maintain: fail-on w1}");
    assert_eq!(bench.apply().await.outcome, Outcome::Failed);
    assert!(bench.log.steps().contains(&"w2:drain".into()) && !bench.is_cordoned("w2"));
    assert!(!bench.log.mentions("so they are down"));
}

#[tokio::test(start_paused = true)]
async fn nodes_that_are_out_together_share_a_failure_domain() {
    let bench = in_two_zones(4);
    assert_eq!(most_at_once(&bench.companies().await), 3);
    assert_eq!(bench.order(), "cp1 cp2 cp3 w1 w3 w5 w2 w4 w6");
}

#[tokio::test(start_paused = true)]
async fn machines_are_staged_in_the_order_in_which_they_go() {
    let bench = in_two_zones(2);
    bench.assert_finishes().await;
    let steps = bench.log.steps();
    let staged: Vec<_> = steps.iter().filter_map(|step| step.strip_suffix(":stage")).collect();
    assert_eq!(staged.join(" "), "cp1 w1 cp2 cp3 w3 w5 w2 w4 w6");
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_is_slow_to_start_waits_for_the_first_node_to_be_back() {
    let evictions = async |start_millis| {
        let bench = wide(6, 3, vec![App { budget: Some(3), start_millis, ..App::new("Deployment", "shop", "web", 6) }]);
        bench.assert_finishes().await;
        bench.sim.now().invariants.evictions
    };
    // One pod on each of the two nodes that go beside the first.
    assert_eq!(evictions(500).await - evictions(15_000).await, 2);
}

#[tokio::test(start_paused = true)]
async fn nodes_are_chosen_so_that_their_budgets_do_not_block_one_another() {
    let pair = |name| App { budget: Some(1), start_millis: 9000, ..App::new("Deployment", "shop", name, 2) };
    let bench = wide(6, 2, vec![pair("a"), pair("b"), pair("c")]);
    bench.assert_finishes().await;
    assert!(bench.order().starts_with("cp1 cp2 cp3 w1 w3"), "{}", bench.order());
}

#[tokio::test(start_paused = true)]
async fn of_two_nodes_that_would_wait_the_one_with_the_shorter_wait_goes() {
    let pair = |name, start_millis| App { budget: Some(1), start_millis, ..App::new("Deployment", "shop", name, 2) };
    // w1 shares the first with w2, and the second with w3.
    let bench = wide(3, 2, vec![pair("slow", 9000), pair("quick", 1000)]);
    bench.assert_finishes().await;
    assert_eq!(bench.order(), "cp1 cp2 cp3 w1 w3 w2");
}

#[tokio::test(start_paused = true)]
async fn a_node_whose_own_pods_go_in_turn_goes_at_the_start_of_a_round() {
    for (bench, others, order) in [
        (wide(4, 2, Vec::new()), "w1 w3 w4", "w1 w3 w2 w4"),
        (wide(4, 2, Vec::new()), "w1 w2 w3", "w1 w2 w4 w3"),
        // The first zone ends in the middle of a round.
        (in_two_zones(2), "w1 w2 w3 w5 w6", "w1 w3 w5 w2 w6 w4"),
    ] {
        let app = App { budget: Some(1), ..App::new("Deployment", "shop", "web", 2) };
        let cordon = |cordoned| others.split(' ').for_each(|name| bench.change(name, |node| node.cordoned = cordoned));
        cordon(true);
        bench.sim.now().deploy(&app, Default::default());
        bench.sim.now().replenish(&app.id());
        sleep(Duration::from_secs(5)).await;
        cordon(false);
        bench.assert_finishes().await;
        assert_eq!(bench.order(), format!("cp1 cp2 cp3 {order}"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_rolling_update_that_leaves_no_room_narrows_and_nothing_goes_down() {
    for budget in [None, Some(2)] {
        let bench = wide(3, 3, vec![App { budget, ..App::new("Deployment", "shop", "web", 9) }]);
        bench.change("w3", |node| node.cordoned = true);
        bench.assert_finishes().await;
        assert!(bench.log.mentions("the pool goes on 1 at a time") && !bench.log.mentions("so they are down"));
    }
}

#[tokio::test(start_paused = true)]
async fn replacements_are_made_in_parallel() {
    let bench = Bench::of(
        &ClusterSpec { workers: 4, ..ClusterSpec::demo() },
        "maxSurge: 50%\nhooks: {provision: make, destroy: destroy}",
    );
    bench.assert_finishes().await;
    let calls = bench.hook_calls();
    assert!(calls.contains("cp3n provision:w1 provision:w3 destroy:"), "{calls}");
}

#[tokio::test(start_paused = true)]
async fn after_a_failure_those_under_way_finish_and_no_other_starts() {
    let bench = Bench::of(
        &ClusterSpec { workers: 5, apps: Vec::new(), ..ClusterSpec::demo() },
        "maxUnavailable: 2\nhooks: {detach: fail-on w1}",
    );
    assert_eq!(bench.apply().await.outcome, Outcome::Failed);
    assert_eq!((bench.order(), bench.progress().unsettled().count()), ("cp1 cp2 cp3 w1 w2".into(), 0));
    assert_eq!(bench.sim.now().state.nodes["w2"].kubelet, Some(TARGET));
    assert_eq!(bench.tainted(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_canary_is_no_wider_than_asked() {
    let bench = Bench { stop_after: Some(5), ..wide(6, 4, Vec::new()) };
    assert_eq!((bench.apply().await.outcome, bench.order()), (Outcome::Stopped, "cp1 cp2 cp3 w1 w2".into()));
}

#[tokio::test(start_paused = true)]
async fn an_interrupt_takes_the_taints_off() {
    let bench = Bench::new(3, 3);
    let draining = async {
        bench.reaches("w1:drain").await;
        assert!(bench.tainted() >= 2);
    };
    assert_eq!((bench.apply_until(draining).await.outcome, bench.tainted()), (Outcome::Interrupted, 0));
}

#[tokio::test(start_paused = true)]
async fn a_large_cluster_keeps_its_budgets_and_moves_nearly_every_pod_once() {
    let spec = ClusterSpec::large(100);
    let bench = Bench::of(&spec, "maxUnavailable: 10%");
    bench.sim.allow_out(10);
    bench.assert_finishes().await;
    let score = bench.sim.score(&spec);
    assert!(score.evictions_of_a_pod <= 1.2);
    assert!(score.took <= score.bound.mul_f64(1.1), "{:?} of {:?}", score.took, score.bound);
}
