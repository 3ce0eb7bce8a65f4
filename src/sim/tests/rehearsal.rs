//! `rehearse`, by itself and as the first step of `apply`.

use super::sweep::{bench, in_virtual_time, sweep_command};
use super::*;
use crate::model::host::rehearsal::Unreadable;
use crate::model::output::Id;

fn unreadable(resource: &str, error: &str) -> Unreadable {
    Unreadable { resource: resource.into(), object: Some("shop/db".into()), error: error.into() }
}

#[tokio::test(start_paused = true)]
async fn a_rehearsal_changes_nothing_and_minds_no_blocker_of_the_upgrades() {
    let bench = bench(3, 2, "").lived_in();
    assert_eq!(bench.apply().await.outcome, Outcome::Blocked);
    assert_eq!(bench.rehearse().await.outcome, Outcome::Clear);
    assert_eq!((bench.log.steps(), bench.faults_at(OLD)), (vec!["rehearse".to_owned()], Vec::new()));
    assert!(bench.sim.runner(0).read().unwrap().is_empty() && bench.sim.now().jobs_started == 0);
}

#[tokio::test(start_paused = true)]
async fn what_does_not_start_or_cannot_be_read_blocks_until_it_is_allowed() {
    let mut bench = bench(3, 2, "rehearse: true");
    bench.sim.now().edit("cp3", |machine| machine.control_plane_breaks_at = Some(TARGET));
    bench.sim.now().edit_by_hand("w2", &[], Some(7));
    bench.sim.now().edit("w2", |machine| machine.kubelet_breaks_at = Some(TARGET));
    bench.sim.now().unreadable =
        vec![unreadable("secrets", "no such key"), unreadable("things.example.com", "conversion webhook failed")];
    assert_eq!(bench.rehearse().await.outcome, Outcome::Blocked);
    let blockers = [(Id::DoesNotStart, "w2"), (Id::DoesNotStart, "cp3"), (Id::UnreadableObject, "shop/db")];
    assert_eq!(bench.blockers(), blockers.map(|(id, object)| (id, object.to_owned())));
    assert!(
        bench.log.mentions("on cp1 and cp2 cannot read shop/db of secrets")
            && bench.log.mentions("not tried: things.example.com")
    );
    bench.plan.allow = blockers.map(|(id, object)| format!("{id}:{object}").parse().unwrap()).into();
    assert_eq!(bench.rehearse().await.outcome, Outcome::Clear);
}

#[tokio::test(start_paused = true)]
async fn a_rehearsal_that_fails_leaves_apply_with_no_run_and_no_hook_called() {
    let bench = bench(1, 2, "rehearse: true\nhooks: {before: ok}");
    bench.sim.now().unreadable = vec![unreadable("secrets", "no such key")];
    assert_eq!(bench.apply().await.outcome, Outcome::Blocked);
    assert_eq!(
        (bench.log.steps(), bench.hook_calls(), bench.progress().hop),
        (vec!["rehearse".to_owned()], String::new(), None)
    );
    assert_eq!(bench.faults_at(OLD), [""; 0]);
    bench.sim.now().unreadable.clear();
    bench.assert_finishes().await;
}

#[tokio::test(start_paused = true)]
async fn each_stop_is_rehearsed() {
    let bench = Bench::on_a_path(1, 1, [31, 33], "rehearse: true");
    bench.assert_finishes().await;
    assert_eq!(bench.log.steps().iter().filter(|step| *step == "rehearse").count(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_rehearsal_and_an_upgrade_keep_each_other_out() {
    let bench = bench(3, 2, "");
    let second = async {
        bench.reaches("cp1:drain").await;
        bench.runner.set(1);
        bench.rehearse().await
    };
    assert_eq!(tokio::join!(bench.apply(), second).1.outcome, Outcome::Locked);
}

#[tokio::test(start_paused = true)]
async fn an_api_that_vanishes_blocks_only_if_it_has_objects() {
    for (objects, outcome) in [(0, Outcome::Clear), (1, Outcome::Blocked)] {
        let bench = bench(1, 1, "");
        bench.sim.now().beta_objects = Some(objects);
        assert_eq!(bench.rehearse().await.outcome, outcome);
        assert!(
            bench.log.mentions("no longer serves things in example.k8s.io/v1beta1")
                && !bench.log.mentions("things/status")
        );
    }
}

#[tokio::test(start_paused = true)]
async fn neither_a_dead_node_nor_a_soak_keeps_a_rehearsal_from_running() {
    let dead = bench(3, 3, "rehearse: true").kill("w3");
    assert_eq!(dead.apply().await.outcome, Outcome::Upgraded);
    assert!(dead.log.steps().contains(&"rehearse".to_owned()));
    let soaking = bench(3, 2, "soak: manual").soaks().await;
    soaking.sim.now().unreadable = vec![unreadable("secrets", "no such key")];
    assert_eq!(soaking.rehearse().await.outcome, Outcome::Blocked);
}

#[tokio::test(start_paused = true)]
async fn a_control_plane_with_no_room_for_another_pod_is_refused() {
    let bench = bench(1, 1, "");
    bench.sim.now().node("cp1").unwrap().allocatable.insert("pods".into(), "1".into());
    assert_eq!(
        (bench.rehearse().await.outcome, bench.blockers()),
        (Outcome::Blocked, vec![(Id::CannotRehearse, "cp1".into())])
    );
}

#[test]
fn sweep() {
    in_virtual_time(sweep_command(async || bench(3, 1, ""), Bench::rehearse, |bench| bench.faults_at(OLD)));
}
