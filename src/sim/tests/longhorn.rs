//! Longhorn's instance managers, with a stand-in for its controller.

use std::rc::Rc;

use super::*;
use crate::model::k8s::{Amount, Budget, Pod, PodPhase};

const WORKERS: [&str; 3] = ["w1", "w2", "w3"];

fn manager(node: &str) -> App {
    App { budget: Some(0), ..App::new("InstanceManager", "longhorn-system", &format!("instance-manager-{node}"), 1) }
}

/// Gives a schedulable node an instance manager and its PodDisruptionBudget. Takes that from a cordoned node on
/// which nothing else is left to use a volume, unless that has the last replica of one.
fn reconcile(bench: &Bench, last_replica_on: Option<&str>) {
    let mut sim = bench.sim.now();
    for name in WORKERS {
        let (app, object) = (manager(name), manager(name).id().object().to_owned());
        let Some(node) = sim.state.nodes.get(name).filter(|node| node.ready) else { continue };
        if node.metadata.cordoned {
            let is_in_use = sim.state.pods.on(name).any(|pod| pod.is_drained() && pod.name != app.name);
            if !is_in_use && last_replica_on != Some(name) {
                sim.state().budgets.remove(&object);
                sim.apps.remove(&app.id());
            }
        } else if sim.state.pods.get(&object).is_none() {
            let labels = [("longhorn.io/component", "instance-manager"), ("longhorn.io/node", name)];
            let pod = Pod {
                namespace: app.namespace.clone(),
                name: app.name.clone(),
                uid: format!("uid-{}", sim.serial()),
                node: Some(name.into()),
                labels: Rc::new(labels.map(|(key, value)| (key.into(), value.into())).into()),
                workload: Some(app.id()),
                phase: PodPhase::Running,
                ready: true,
                ..Pod::default()
            };
            let budget = Budget {
                namespace: app.namespace.clone(),
                name: app.name.clone(),
                selector: format!("longhorn.io/node={name}").parse().ok(),
                min_available: Some(Amount::Count(1)),
                ..Budget::default()
            };
            sim.state().pods.insert(pod);
            sim.state().budgets.insert(object, budget);
            sim.apps.insert(app.id(), app);
        }
    }
}

async fn apply_beside_longhorn(bench: &Bench, last_replica_on: Option<&str>) -> Summary {
    let longhorn = async {
        loop {
            reconcile(bench, last_replica_on);
            sleep(Duration::from_secs(2)).await;
        }
    };
    tokio::select! {
        biased;
        never = longhorn => never,
        summary = bench.apply() => summary,
    }
}

#[tokio::test(start_paused = true)]
async fn its_budgets_are_one_warning_and_the_drains_wait_for_them_to_go() {
    for more in ["", "strategy: in-place", "maxUnavailable: 2"] {
        let bench = Bench::of(&ClusterSpec::demo(), more);
        bench.sim.now().invariants.more_workers_out = 1;
        reconcile(&bench, None);
        let findings = bench.assessment().await.findings;
        assert!(matches!(&findings[..], [only] if !only.blocks() && only.message.contains("Longhorn")), "{findings:?}");
        let summary = apply_beside_longhorn(&bench, None).await;
        assert_eq!((summary.outcome, bench.faults()), (Outcome::Upgraded, Vec::new()), "{more}: {summary:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_with_a_last_replica_keeps_its_instance_manager_and_returns_to_service() {
    let bench = Bench::of(&ClusterSpec::demo(), "timeouts: {drain: 1m}");
    let summary = apply_beside_longhorn(&bench, Some("w2")).await;
    assert_eq!(summary.outcome, Outcome::Failed);
    assert!(format!("{summary:?}").contains("longhorn-system/instance-manager-w2"), "{summary:?}");
    assert!(!bench.is_cordoned("w2") && bench.sim.now().machines["w2"].resets == 0);
}
