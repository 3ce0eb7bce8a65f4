//! Watches that lag, an API that turns requests away, jobs that hang and volumes that detach late.

use super::sweep::{HANGS, bench};
use super::*;
use crate::model::host::JobState;
use crate::ports::ClusterView;
use crate::sim::state::Hang;

impl Bench {
    pub fn with_lag(self, node_millis: u64, pod_millis: u64) -> Self {
        self.sim.now().watches.node_lag = Duration::from_millis(node_millis);
        self.sim.now().watches.pod_lag = Duration::from_millis(pod_millis);
        self
    }

    pub fn rejecting_one_in(self, requests: u64) -> Self {
        self.sim.now().api_load.rejects_one_in = requests;
        self
    }

    /// Adds a database whose two pods have a volume each.
    pub fn with_volumes(self, detach_millis: u64) -> Self {
        self.with_app(&App { detach_millis: Some(detach_millis), ..App::new("StatefulSet", "shop", "store", 2) })
    }

    fn with_app(self, app: &App) -> Self {
        let mut sim = self.sim.now();
        sim.deploy(app, TARGET);
        sim.replenish(&app.id());
        sim.settle();
        drop(sim);
        self
    }

    /// Binds one more pod to a node, as a scheduler does that has not seen its cordon yet.
    fn bind_late(&self, app: &App, node: &str) {
        let mut sim = self.sim.now();
        sim.deploy(app, TARGET);
        let pod = sim.replica(&app.id()).unwrap();
        sim.bind(pod, node.to_owned());
    }
}

const PLANS: [&str; 3] = ["", "strategy: in-place\nreboot: true", "hooks: {provision: make, destroy: destroy}"];

#[tokio::test(start_paused = true)]
async fn the_watches_lag_and_fail_for_a_while_when_the_api_is_down() {
    let bench = Bench::new(1, 1).with_lag(2000, 500);
    let shows_cordon = async |millis| {
        sleep(Duration::from_millis(millis)).await;
        bench.sim.state().await.ok().map(|state| state.nodes["w1"].metadata.cordoned)
    };
    bench.cordon("w1", true);
    assert_eq!([shows_cordon(1900).await, shows_cordon(200).await], [Some(false), Some(true)]);
    bench.sim.now().lose_load_balancer();
    bench.cordon("w1", false);
    assert_eq!([shows_cordon(2500).await, shows_cordon(1000).await], [Some(true), None]);
    assert_eq!([shows_cordon(20_000).await, shows_cordon(5000).await], [None, Some(false)]);
}

#[tokio::test(start_paused = true)]
async fn an_upgrade_keeps_its_promises_whichever_watch_lags() {
    for more in PLANS {
        for (nodes, pods) in [(300, 300), (5000, 100), (100, 5000), (5000, 5000)] {
            let bench = Bench::of(&ClusterSpec::demo(), more).with_volumes(2000).with_lag(nodes, pods);
            let summary = bench.apply().await;
            let story = format!("{more:?}, {nodes} and {pods} ms: {summary:?}");
            assert_eq!((summary.outcome, bench.faults()), (Outcome::Upgraded, Vec::new()), "{story}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn evictions_count_against_a_workload_before_the_watch_shows_them() {
    let bench = bench(1, 2, "").with_app(&App::new("Deployment", "shop", "cart", 6)).with_lag(2000, 2000);
    bench.assert_finishes().await;
}

#[tokio::test(start_paused = true)]
async fn a_drain_waits_for_a_pod_that_the_watch_has_not_seen() {
    let bench = bench(1, 1, "").with_lag(3000, 3000);
    tokio::join!(bench.assert_finishes(), async {
        bench.reaches("w1:drain").await;
        bench.bind_late(&App::new("Deployment", "shop", "late", 1), "w1");
    });
    assert!(!bench.log.mentions("came back despite the cordon"));
}

#[tokio::test(start_paused = true)]
async fn a_drain_waits_for_a_volume_that_the_watch_has_not_seen() {
    let bench = bench(1, 1, "").with_lag(3000, 100);
    tokio::join!(bench.assert_finishes(), async {
        bench.reaches("w1:drain").await;
        bench.bind_late(&App { detach_millis: Some(8000), ..App::new("StatefulSet", "shop", "late", 1) }, "w1");
    });
}

#[tokio::test(start_paused = true)]
async fn a_drain_waits_for_its_pods_volumes_and_not_for_a_daemon_sets() {
    for more in PLANS {
        let daemon = App { detach_millis: Some(100), ..App::new("DaemonSet", "shop", "cache", 0) };
        let bench = bench(1, 2, more).with_app(&daemon).with_volumes(20_000);
        bench.assert_finishes().await;
        assert!(bench.log.mentions("still attached"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_volume_that_stays_attached_fails_the_drain_and_the_node_is_not_reset() {
    let bench = bench(1, 2, "timeouts: {drain: 1m}").with_volumes(90_000);
    let summary = bench.apply().await;
    assert!(summary.message.contains("still attached"), "{summary:?}");
    assert!(!bench.log.steps().contains(&"w1:reset".to_owned()));
}

#[tokio::test(start_paused = true)]
async fn one_command_gets_through_an_api_that_upgrades_many_requests_away() {
    for more in PLANS {
        for one_in in 4..10 {
            let bench = Bench::of(&ClusterSpec::demo(), more).rejecting_one_in(one_in);
            let summary = bench.apply().await;
            let story = format!("{more:?}, one in {one_in}: {summary:?}");
            assert_eq!((summary.outcome, bench.faults()), (Outcome::Upgraded, Vec::new()), "{story}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn abort_leaves_no_job_running() {
    for more in PLANS {
        let clean = bench(1, 1, more);
        clean.assert_finishes().await;
        let jobs = clean.sim.now().jobs_started;
        for (job, hang) in (0..jobs).flat_map(|job| HANGS.map(|hang| (job, hang))) {
            let bench = bench(1, 1, more).with_hang(job, hang);
            assert_eq!(bench.apply().await.outcome, Outcome::Failed);
            let summary = bench.abort().await;
            let story = format!("{more:?}, job {job} {hang:?}: {summary:?} after {:?}", bench.log.steps());
            let machines = bench.sim.now().machines.clone();
            assert!(!machines.values().flat_map(|machine| machine.jobs.values()).any(JobState::is_running), "{story}");
            if hang == Hang::LostInReboot {
                bench.outlast_outages().await;
            }
            assert_eq!((summary.outcome, bench.sim.now().leftovers()), (Outcome::Aborted, Vec::new()), "{story}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_dead_runs_lease_expires_although_some_reads_of_it_fail() {
    let bench = bench(1, 2, "").rejecting_one_in(8);
    bench.kill_at("w1:register").await;
    bench.lose_runner();
    bench.assert_finishes().await;
}

#[tokio::test(start_paused = true)]
async fn a_resume_is_not_blocked_by_a_watch_that_still_shows_its_node_out() {
    for (more, step) in PLANS.into_iter().zip(["w1:register", "w1:restart", "w1:drain"]) {
        for (nodes, pods) in [(3000, 100), (100, 3000), (3000, 3000)] {
            let bench = bench(1, 2, more).with_lag(nodes, pods);
            bench.kill_at(step).await;
            let summary = bench.apply().await;
            let story = format!("{more:?}, {nodes} and {pods} ms: {:?}", bench.blockers());
            assert_eq!((summary.outcome, bench.faults()), (Outcome::Upgraded, Vec::new()), "{story}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_is_not_aborted_while_its_kubeadm_hangs() {
    // The third job, after `stage` and `snapshot`.
    let mut bench = bench(1, 0, "").with_hang(2, Hang::EndsLate);
    bench.plan.timeouts.kubeadm = Duration::from_secs(10);
    let summary = bench.apply().await;
    assert!(summary.message.contains("the advance job is still running on cp1"), "{summary:?}");
    let summary = bench.abort().await;
    assert!(summary.message.contains("a job is still running on cp1"), "{summary:?}");
    sleep(Duration::from_mins(1)).await;
    assert_eq!(bench.abort().await.outcome, Outcome::Aborted);
}
