//! Every mishap, at every action and every write to the journal.

use super::*;

const MISHAPS: [Mishap; 5] =
    [Mishap::CrashBefore, Mishap::CrashAfter, Mishap::Fail, Mishap::LoseRequest, Mishap::LoseReply];

async fn sweep(bench: impl Fn() -> Bench) {
    let clean = bench();
    clean.assert_finishes().await;
    for action in 0..clean.sim.actions.get() {
        let is_write = clean.sim.writes.borrow().contains(&action);
        for mishap in MISHAPS
            .into_iter()
            .filter(|mishap| !(is_write && matches!(mishap, Mishap::LoseRequest | Mishap::LoseReply)))
        {
            let bench = bench();
            bench.sim.mishaps.borrow_mut().insert(action, mishap);
            let first = bench.apply_or_crash().await.map(|summary| summary.outcome);
            if matches!(mishap, Mishap::LoseRequest | Mishap::LoseReply) {
                assert_eq!(first, Some(Outcome::Upgraded), "{mishap:?} at {action}");
            } else if first != Some(Outcome::Upgraded) {
                let second = bench.apply().await;
                assert!(
                    matches!(second.outcome, Outcome::Upgraded | Outcome::NothingToDo),
                    "{mishap:?} at {action}: {second:?}"
                );
            }
            let calls = bench.hook_calls();
            assert!(calls.rfind("beforeDrain") <= calls.rfind("afterNode"), "{mishap:?} at {action}: {calls}");
            assert_eq!(bench.sim.faults(TARGET), [""; 0], "{mishap:?} at {action}: {:?}", bench.log.steps());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn replacing() {
    sweep(|| Bench::new(2, 2)).await;
}

#[tokio::test(start_paused = true)]
async fn a_sole_control_plane() {
    sweep(|| Bench::new(1, 2)).await;
}

#[tokio::test(start_paused = true)]
async fn successors() {
    let plan = "version: 1.33.4\ncontrolPlane: [{name: cp1, replacement: cp2}]\nworkers: [w1, w2]\nhooks: {provision: make, destroy: destroy, beforeDrain: ok, afterNode: ok}";
    sweep(|| Bench::new(1, 2).spare("cp1", "cp2").with_plan(plan)).await;
}

#[tokio::test(start_paused = true)]
async fn in_place_with_reboots() {
    sweep(|| {
        Bench::of(&Site { workers: 2, ..Site::demo() }, "strategy: in-place\nreboot: true\nrestartDaemonSets: true")
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn reimaging() {
    sweep(|| Bench::of(&Site { control_planes: 2, workers: 2, ..Site::demo() }, "hooks: {maintain: reimage}")).await;
}

#[tokio::test(start_paused = true)]
async fn a_dead_control_plane() {
    let plan = "version: 1.33.4\ncontrolPlane: [cp1, cp2, {name: cp3, replacement: cp4}]\nworkers: [w1, w2]";
    sweep(|| Bench::new(3, 2).spare("cp3", "cp4").with_plan(plan).kill("cp3")).await;
}
