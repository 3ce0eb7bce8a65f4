//! A large cluster, and how near a run on it comes to the best that could be done.

use std::time::Duration;

use super::app::App;
use super::controllers::TERMINATION_MILLIS;
use super::jobs::{KUBELET_MILLIS, millis};
use super::simulator::Sim;
use super::spec::ClusterSpec;
use crate::model::host::JobName;
use crate::model::k8s::Role;
use crate::model::k8s::budget::implied_room;

const PODS_ON_A_NODE: usize = 30;
const TEMPO: u64 = 10;
const DAEMON_MILLIS: u64 = 5000;
const REPLICAS: [usize; 11] = [1, 2, 2, 3, 3, 5, 8, 12, 20, 40, 100];
const APPS_IN_A_NAMESPACE: usize = 20;

impl ClusterSpec {
    /// Pods take 2 to 14 s to start. Every other workload has a PodDisruptionBudget, of 10% and at least one pod.
    pub fn large(workers: usize) -> Self {
        let mut apps =
            vec![App { start_millis: DAEMON_MILLIS, ..App::new("DaemonSet", "kube-system", "kube-proxy", 0) }];
        let mut pods = workers * (PODS_ON_A_NODE - 1);
        while pods > 0 {
            let number = apps.len();
            let replicas = REPLICAS[number % REPLICAS.len()].min(pods);
            let app = App::new(
                "Deployment",
                &format!("team{}", number / APPS_IN_A_NAMESPACE),
                &format!("app{number}"),
                replicas,
            );
            let budget = number.is_multiple_of(2).then(|| replicas.div_ceil(10));
            apps.push(App { start_millis: 2000 + number as u64 % 13 * 1000, budget, ..app });
            pods -= replicas;
        }
        Self { workers, apps, tempo: TEMPO, ..Self::demo() }
    }
}

pub struct Score {
    /// From the first worker's cordon until the last is back in service.
    pub took: Duration,
    /// No order of work could take less.
    pub bound: Duration,
    pub evictions_of_a_pod: f64,
}

impl Sim {
    pub fn allow_out(&self, workers: usize) {
        self.now().invariants.more_workers_out = workers - 1;
    }

    pub fn score(&self, spec: &ClusterSpec) -> Score {
        let invariants = &self.now().invariants;
        let jobs: u64 =
            [JobName::Reset, JobName::Install, JobName::Join].iter().map(|job| millis(*job, Role::Worker)).sum();
        let upgrade = spec.tempo * (TERMINATION_MILLIS + jobs + KUBELET_MILLIS) + DAEMON_MILLIS;
        let by_concurrency = spec.workers.div_ceil(invariants.more_workers_out + 1) as u64 * upgrade;
        let by_budget = |app: &App| {
            let rounds = app.replicas.div_ceil(app.budget.unwrap_or(implied_room(app.replicas)));
            rounds.saturating_sub(1) as u64 * app.start_millis
        };
        Score {
            took: invariants.workers_phase.map(|(first, last)| last - first).unwrap_or_default(),
            bound: Duration::from_millis(spec.apps.iter().map(by_budget).fold(by_concurrency, u64::max)),
            evictions_of_a_pod: invariants.evictions as f64
                / spec.apps.iter().map(|app| app.replicas).sum::<usize>() as f64,
        }
    }
}
