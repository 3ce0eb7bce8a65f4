//! Every mishap, at every action and every write to the journal.

use super::*;

const MISHAPS: [Mishap; 5] =
    [Mishap::CrashBefore, Mishap::CrashAfter, Mishap::Fail, Mishap::LoseRequest, Mishap::LoseReply];

async fn sweep(bench: impl Fn() -> Bench) {
    let clean = bench();
    clean.assert_finishes().await;
    for action in 0..clean.sim.actions.get() {
        for mishap in MISHAPS {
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
