//! `renew`.

use super::rollback::HOOKS;
use super::sweep::{bench, in_virtual_time, sweep_command};
use super::*;
use crate::model::host::job::JobName;
use crate::model::k8s::Pod;
use crate::model::output::Id;
use crate::sim::state::{Expiries, FAR_OFF, LONG_AGO};

impl Bench {
    /// Every certificate, and the operator's own.
    pub fn expired(self) -> Self {
        let mut sim = self.sim.now();
        for machine in sim.machines.values_mut() {
            machine.expiries = Expiries { control_plane: LONG_AGO, loaded: LONG_AGO, kubelet: LONG_AGO };
        }
        sim.own_expiries = [LONG_AGO; 2];
        sim.excuse_outage();
        sim.invariants.is_restoring = true;
        drop(sim);
        self
    }

    fn renewal_faults(&self) -> Vec<String> {
        let is_old = |(_, machine): &(&String, &crate::sim::state::Machine)| {
            machine.expiries.kubelet < FAR_OFF
                || (machine.control_plane.is_some() && machine.expiries.loaded <= FAR_OFF)
        };
        let old: Vec<String> =
            self.sim.now().machines.iter().filter(is_old).map(|own| format!("{} is not renewed", own.0)).collect();
        [old, self.faults_at(OLD)].concat()
    }

    async fn assert_renews(&self) -> Summary {
        let summary = self.renew().await;
        assert_eq!((summary.outcome, self.renewal_faults()), (Outcome::Renewed, Vec::new()), "{summary:?}");
        summary
    }
}

#[tokio::test(start_paused = true)]
async fn control_planes_restart_one_at_a_time_with_no_drain() {
    let bench = bench(3, 2, "");
    assert_eq!(bench.assert_renews().await.hint, None);
    assert_eq!((bench.restarts(), bench.sim.now().invariants.evictions), (vec![1; 3], 0));
    assert!(!bench.log.steps().contains(&"credentials".to_owned()) && bench.log.mentions("\"after\""));
}

#[tokio::test(start_paused = true)]
async fn a_kubelet_that_has_failed_to_rotate_gets_a_certificate() {
    let bench = bench(3, 2, "");
    bench.sim.now().edit("w2", |machine| machine.expiries.kubelet = LONG_AGO);
    bench.sim.now().node("w2").unwrap().ready = false;
    bench.sim.now().excuse_outage();
    bench.assert_renews().await;
}

#[tokio::test(start_paused = true)]
async fn an_expired_cluster_comes_back_outside_its_window_and_with_no_kubeconfig_that_works() {
    for control_planes in [1, 3] {
        let bench = bench(control_planes, 2, "window: Sat 22:00-22:01 UTC").expired();
        assert!(bench.assert_renews().await.hint.unwrap().contains("admin.conf"));
    }
}

#[tokio::test(start_paused = true)]
async fn an_api_server_that_is_down_does_not_pause_for_load_balancers() {
    for (bench, pauses) in [(bench(3, 0, ""), true), (bench(3, 0, "").expired(), false)] {
        bench.assert_renews().await;
        assert_eq!(bench.sim.pauses.take().iter().any(|(_, job)| *job == JobName::Reload), pauses);
    }
}

#[tokio::test(start_paused = true)]
async fn an_external_ca_is_refused_with_what_to_do_instead() {
    for bench in [bench(3, 0, ""), bench(3, 0, "").expired()] {
        bench.sim.now().edit("cp2", |machine| machine.has_ca_key = false);
        assert_eq!(bench.renew().await.outcome, Outcome::Blocked);
        assert_eq!((bench.blockers(), bench.sim.actions.get()), (vec![(Id::CannotRenew, "cp2".to_owned())], 0));
        assert!(bench.log.mentions("generate-csr"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_is_off_keeps_nothing_else_from_being_renewed() {
    let bench = bench(3, 2, "").expired();
    bench.power_off("w2");
    let summary = bench.renew().await;
    assert!(summary.outcome == Outcome::Renewed && bench.log.mentions("cannot log in to w2"), "{summary:?}");
    assert!(bench.sim.now().machines["w1"].expiries.kubelet > FAR_OFF);
}

#[tokio::test(start_paused = true)]
async fn a_dead_control_plane_is_left_out() {
    for bench in [bench(3, 1, ""), bench(3, 1, "").expired()] {
        let bench = bench.kill("cp3");
        let summary = bench.renew().await;
        assert_eq!(summary.outcome, Outcome::Renewed, "{summary:?}");
        assert!(["cp1", "cp2"].iter().all(|node| bench.sim.now().machines[*node].expiries.loaded > FAR_OFF));
    }
}

#[tokio::test(start_paused = true)]
async fn a_soak_goes_on_around_it() {
    let mut bench = bench(3, 1, "soak: manual").soaks().await;
    let summary = bench.renew().await;
    assert_eq!((summary.outcome, bench.restarts()), (Outcome::Renewed, vec![1; 3]), "{summary:?}");
    bench.plan.finalizes = true;
    bench.assert_finishes().await;
}

#[tokio::test(start_paused = true)]
async fn a_control_plane_that_still_serves_restarts_only_once_the_expired_one_in_front_is_back() {
    let bench = bench(3, 0, "");
    bench
        .sim
        .now()
        .edit("cp1", |machine| (machine.expiries.control_plane, machine.expiries.loaded) = (LONG_AGO, LONG_AGO));
    bench.sim.now().load_balancer_outages = 1;
    bench.sim.now().excuse_outage();
    let mended = async {
        bench.reaches("reload").await;
        sleep(Duration::from_secs(20)).await;
        assert_eq!(bench.restarts(), [1, 0, 0]);
        bench.sim.now().load_balancer_outages = 0;
    };
    let summary =
        tokio::select! { summary = bench.renew() => summary, never = async { mended.await; pending().await } => never };
    assert_eq!((summary.outcome, bench.restarts()), (Outcome::Renewed, vec![2, 1, 1]), "{summary:?}");
    let later = "Then cp1, cp2 and cp3 are all renewed";
    assert!(bench.log.mentions(later) && bench.sim.question.take().contains(later));
}

#[tokio::test(start_paused = true)]
async fn the_gate_hook_runs_while_a_node_with_an_expired_kubelet_turns_not_ready() {
    let bench = Bench::of(&ClusterSpec::demo(), "hooks: {gate: ok}");
    bench.sim.now().edit("w2", |machine| machine.expiries.kubelet = LONG_AGO);
    let turns = async {
        bench.reaches("cp1:reload").await;
        let mut sim = bench.sim.now();
        sim.excuse_outage();
        sim.node("w2").unwrap().ready = false;
        for pod in sim.state.pods.on("w2").cloned().collect::<Vec<_>>() {
            sim.state().pods.insert(Pod { ready: false, ..pod });
        }
    };
    let (summary, ()) = tokio::join!(bench.renew(), turns);
    assert_eq!((summary.outcome, bench.restarts()), (Outcome::Renewed, vec![1; 3]), "{summary:?}");
    assert!(bench.hook_calls().starts_with("gate:cp1 gate:cp2 gate:cp3"), "{}", bench.hook_calls());
}

#[tokio::test(start_paused = true)]
async fn of_unhealthy_etcd_members_only_a_single_one_is_no_blocker() {
    let with_stopped = |nodes: &[&str]| {
        let bench = bench(5, 0, "");
        nodes.iter().for_each(|node| bench.sim.now().edit(node, |machine| machine.etcd_stopped = true));
        bench.sim.now().excuse_outage();
        bench
    };
    with_stopped(&["cp2"]).assert_renews().await;
    let bench = with_stopped(&["cp2", "cp4"]);
    assert_eq!((bench.renew().await.outcome, bench.sim.actions.get()), (Outcome::Blocked, 0));
    assert_eq!(bench.blockers(), ["cp2", "cp4"].map(|node| (Id::EtcdQuorum, node.to_owned())));
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_an_upgrade_has_left_unfinished_is_left_out() {
    let bench = bench(3, 2, "");
    bench.kill_at("w1:register").await;
    let summary = bench.renew().await;
    assert_eq!((summary.outcome, bench.restarts()), (Outcome::Renewed, vec![1; 3]), "{summary:?}");
    bench.assert_finishes().await;
}

#[test]
fn sweep_a_healthy_cluster() {
    in_virtual_time(sweep_command(async || bench(3, 1, HOOKS), Bench::renew, Bench::renewal_faults));
}

#[test]
fn sweep_an_expired_cluster() {
    for control_planes in [1, 3] {
        let start = async || bench(control_planes, 1, HOOKS).expired();
        in_virtual_time(sweep_command(start, Bench::renew, Bench::renewal_faults));
    }
}
