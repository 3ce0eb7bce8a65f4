//! Longhorn's instance managers, with a stand-in for its controller.

use std::rc::Rc;

use super::*;
use crate::model::pod::{Amount, Budget, Phase, Pod};

const WORKERS: [&str; 3] = ["w1", "w2", "w3"];

fn manager(node: &str) -> App {
    App { budget: Some(0), ..App::new("InstanceManager", "longhorn-system", &format!("instance-manager-{node}"), 1) }
}

/// Gives an open node an instance manager and its budget. Takes the budget from a cordoned node on
/// which nothing else is left to use a volume, unless that has the last replica of one.
fn reconcile(bench: &Bench, last_replica_on: Option<&str>) {
    let mut universe = bench.sim.now();
    for name in WORKERS {
        let (app, object) = (manager(name), manager(name).id().object().to_owned());
        let Some(node) = universe.state.nodes.get(name).filter(|node| node.ready) else { continue };
        if node.identity.cordoned {
            let is_in_use = universe.state.pods.on(name).any(|pod| pod.is_drained() && pod.name != app.name);
            if !is_in_use && last_replica_on != Some(name) {
                universe.state().budgets.remove(&object);
                universe.apps.remove(&app.id());
            }
        } else if universe.state.pods.get(&object).is_none() {
            let labels = [("longhorn.io/component", "instance-manager"), ("longhorn.io/node", name)];
            let pod = Pod {
                namespace: app.namespace.clone(),
                name: app.name.clone(),
                uid: format!("uid-{}", universe.serial()),
                node: Some(name.into()),
                labels: Rc::new(labels.map(|(key, value)| (key.into(), value.into())).into()),
                workload: Some(app.id()),
                phase: Phase::Running,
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
            universe.state().pods.insert(pod);
            universe.state().budgets.insert(object, budget);
            universe.apps.insert(app.id(), app);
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
        let bench = Bench::of(&Site::demo(), more);
        bench.sim.now().judge.more_workers_out = 1;
        reconcile(&bench, None);
        let findings = bench.survey().await.findings;
        assert!(matches!(&findings[..], [only] if !only.blocks() && only.message.contains("Longhorn")), "{findings:?}");
        let summary = apply_beside_longhorn(&bench, None).await;
        assert_eq!((summary.outcome, bench.faults()), (Outcome::Upgraded, Vec::new()), "{more}: {summary:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_with_a_last_replica_keeps_its_instance_manager_and_returns_to_service() {
    let bench = Bench::of(&Site::demo(), "timeouts: {drain: 1m}");
    let summary = apply_beside_longhorn(&bench, Some("w2")).await;
    assert_eq!(summary.outcome, Outcome::Failed);
    assert!(format!("{summary:?}").contains("longhorn-system/instance-manager-w2"), "{summary:?}");
    assert!(!bench.is_cordoned("w2") && bench.sim.now().machines["w2"].resets == 0);
}
