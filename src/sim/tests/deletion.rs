//! `deletePods`: a drain that a PodDisruptionBudget never allows.

use super::*;
use crate::model::k8s::{Pod, WorkloadId};
use crate::model::output::Id;

/// No pod of shop/web may go. The simulator lets it lose one at a time, and no more.
fn guarded(more: &str) -> Bench {
    let mut spec = ClusterSpec { control_planes: 1, ..ClusterSpec::demo() };
    (spec.apps[2].budget, spec.apps[2].start_millis) = (Some(0), 90_000);
    let bench = Bench::of(&spec, more);
    bench.sim.now().invariants.deleted.insert(WorkloadId::new("Deployment", "shop", "web"));
    bench
}

#[tokio::test(start_paused = true)]
async fn the_dry_run_lists_each_deletion_and_the_run_makes_them_one_at_a_time() {
    for at_once in [1, 3] {
        let bench = guarded(&format!("maxUnavailable: {at_once}\ndeletePods: [{{workload: shop/web, after: 1m}}]"));
        bench.sim.now().invariants.more_workers_out = at_once - 1;
        assert_eq!(bench.dry_run_with(false).await.outcome, Outcome::Clear);
        let pods =
            bench.sim.now().state.pods.of(&WorkloadId::new("Deployment", "shop", "web")).cloned().collect::<Vec<_>>();
        for pod in &pods {
            let outage =
                format!("pod {} is deleted once PodDisruptionBudget shop/web has blocked it for 1m00s", pod.name);
            assert!(bench.log.mentions(&outage), "{outage}");
        }
        let waits = async {
            bench.reaches("w1:drain").await;
            sleep(Duration::from_secs(55)).await;
            assert!(!bench.log.mentions("deleting pod"));
        };
        tokio::join!(bench.assert_finishes(), waits);
        assert!(pods.iter().all(|pod| bench.log.mentions(&format!("deleting pod {}", pod.object()))));
    }
}

#[tokio::test(start_paused = true)]
async fn a_deletion_is_listed_even_while_another_pod_is_not_ready() {
    let bench = guarded("allow: [pdb-blocks-drain]\ndeletePods: [{workload: shop/web, after: 1m}]");
    let web = WorkloadId::new("Deployment", "shop", "web");
    let pods: Vec<Pod> = bench.sim.now().state.pods.of(&web).cloned().collect();
    bench.sim.now().state().pods.insert(Pod { ready: false, ..pods[0].clone() });
    assert_eq!(bench.dry_run_with(false).await.outcome, Outcome::Clear);
    assert!(pods[1..].iter().all(|pod| bench.log.mentions(&format!("pod {} is deleted once", pod.name))));
}

#[tokio::test(start_paused = true)]
async fn no_other_workload_is_deleted_and_allow_only_waits() {
    let bench =
        guarded("deletePods: [{workload: StatefulSet shop/web, after: 1m}, {workload: shop/search, after: 1m}]");
    assert_eq!(bench.apply().await.outcome, Outcome::Blocked);
    assert_eq!(bench.blockers(), [(Id::PdbBlocksDrain, "shop/web".into())]);
    assert!(bench.log.mentions("names StatefulSet shop/web, which is no workload"));

    let bench = guarded("allow: [pdb-blocks-drain]\ndeletePods: [{workload: shop/search, after: 1s}]");
    assert!(bench.apply().await.message.contains("blocks the eviction"));
    assert!(!bench.log.mentions("deleting pod"));
}

#[tokio::test(start_paused = true)]
async fn a_budget_that_only_waits_for_a_slow_pod_is_not_overruled() {
    let mut spec = ClusterSpec { control_planes: 1, ..ClusterSpec::demo() };
    spec.apps[2].start_millis = 90_000;
    let bench = Bench::of(&spec, "deletePods: [{workload: shop/web, after: 1s}]");
    bench.assert_finishes().await;
    assert!(!bench.log.mentions("deleting pod"));
}

#[tokio::test(start_paused = true)]
async fn no_rerun_deletes_another_pod_while_the_first_has_not_come_back() {
    let bench = guarded("deletePods: [{workload: shop/web, after: 1m}]");
    let web = WorkloadId::new("Deployment", "shop", "web");
    bench.sim.now().apps.get_mut(&web).unwrap().start_millis = 1 << 40;
    assert_eq!(bench.apply().await.outcome, Outcome::Failed);
    assert!(!bench.apply().await.outcome.is_success() && bench.log.mentions("takes no ready pod while another"));
    let mut bench = bench;
    bench.plan.allow.push("pdb-blocks-drain".parse().unwrap());
    assert_eq!(bench.apply().await.outcome, Outcome::Failed);
    assert_eq!(bench.sim.now().state.ready_replicas(&web), 3);
}
