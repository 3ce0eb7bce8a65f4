//! Several faults in one upgrade, on a cluster and by a plan that a seed decides.
//!
//! `KUPGRADE_SEEDS` is how many to run, and `KUPGRADE_SEED` the first.

use fastrand::Rng;

use super::sweep::{FAULTS, HANGS, in_virtual_time};
use super::*;
use crate::sim::faults::OUTAGE_MILLIS;

fn random_bench(rng: &mut Rng) -> Bench {
    let (control_planes, workers) = ([1, 2, 3, 3, 5][rng.usize(..5)], rng.usize(2..=6));
    let mut spec = ClusterSpec { control_planes, workers, ..ClusterSpec::demo() };
    spec.apps.truncate(2);
    for number in 0..rng.usize(..4) {
        let app = App::new("Deployment", "shop", &format!("app{number}"), rng.usize(1..=9));
        spec.apps.push(App { start_millis: rng.u64(100..8000), budget: rng.bool().then(|| rng.usize(1..=2)), ..app });
    }
    let mut hooks = vec!["beforeDrain: ok, afterNode: ok"];
    let (strategy, hook) = match rng.usize(..4) {
        0 => ("strategy: in-place", None),
        1 => ("", Some("provision: make, destroy: destroy")),
        2 if control_planes > 1 => ("", Some("maintain: reimage")),
        _ => ("", None),
    };
    hooks.extend(hook);
    hooks.extend(rng.bool().then_some("gate: ok, detach: ok, attach: ok"));
    let (reboot, hooks, at_once) = (rng.bool(), hooks.join(", "), rng.usize(1..=3));
    let bench = Bench::of(
        &spec,
        &format!("{strategy}\nreboot: {reboot}\nhooks: {{{hooks}}}\nmaxUnavailable: {at_once}\nmaxSurge: {at_once}"),
    );
    bench.sim.now().invariants.more_workers_out = at_once - 1;
    bench
}

/// Each of these comes to one cluster in three.
fn make_awkward(mut bench: Bench, rng: &mut Rng) -> Bench {
    if rng.u8(..3) == 0 {
        bench = bench.with_volumes(rng.u64(100..6000));
    }
    if rng.u8(..3) == 0 {
        bench = bench.with_lag(rng.u64(100..3000), rng.u64(100..3000));
    }
    if rng.u8(..3) == 0 {
        bench = bench.rejecting_one_in(rng.u64(8..40));
    }
    if rng.u8(..3) == 0 {
        let jobs = 4 * bench.sim.now().machines.len();
        bench = bench.with_hang(rng.usize(..jobs), HANGS[rng.usize(..HANGS.len())]);
    }
    bench
}

async fn run(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let mut bench = make_awkward(random_bench(&mut rng), &mut rng);
    let hangs = bench.sim.now().hangs.clone();
    let length = 50 * bench.sim.now().machines.len();
    let injected: BTreeMap<usize, InjectedFault> =
        (0..rng.usize(2..=6)).map(|_| (rng.usize(..length), FAULTS[rng.usize(..FAULTS.len())])).collect();
    bench.sim.injected.replace(injected.clone());
    let mut endings = Vec::new();
    // Each fault may cost one command. A job that hangs may cost another with its reboot.
    while endings.len() <= injected.len() + 2 * hangs.len() {
        bench = bench.with_current_plan().await;
        let started = Instant::now();
        let ending = bench.or_crash(bench.apply()).await;
        // Only a machine that is off is a reason to refuse.
        let met_a_power_cut =
            bench.sim.now().last_power_cut.is_some_and(|cut| started < cut + Duration::from_millis(OUTAGE_MILLIS));
        let is_blocked = ending.as_ref().is_some_and(|ending| ending.outcome == Outcome::Blocked);
        assert!(!is_blocked || met_a_power_cut, "seed {seed}: {:?} after {:?}", bench.blockers(), bench.log.steps());
        endings.push(ending.clone());
        match ending {
            Some(summary) if summary.outcome.is_success() => break,
            None if bench.sim.now().machines.values().all(|machine| machine.powered) => {}
            _ => bench.outlast_outages().await,
        }
    }
    bench.outlast_outages().await;
    let story = || format!("seed {seed}, {injected:?}, {hangs:?}: {endings:#?} after {:?}", bench.log.steps());
    assert!(endings.last().unwrap().as_ref().is_some_and(|last| last.outcome.is_success()), "{}", story());
    assert!(!bench.owes_a_hook(), "{}", story());
    assert_eq!(bench.faults(), [""; 0], "{}", story());
}

#[test]
fn several_faults_on_random_clusters() {
    let number = |name: &str, default: u64| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let first = number("KUPGRADE_SEED", 0);
    for seed in first..first + number("KUPGRADE_SEEDS", 200) {
        in_virtual_time(run(seed));
    }
}
