//! `window`: a scheduled job upgrades what fits, and carries on the next week.

use jiff::Timestamp;

use super::sweep::bench;
use super::*;

const WINDOW: &str = "window: Sat 22:00-04:00 Europe/Berlin";

/// Its nodes take about 40 minutes each.
fn slow(workers: usize, now: &str) -> Bench {
    let timeouts = "timeouts: {kubeadm: 2h, drain: 2h, ready: 2h}";
    let mut bench = bench(1, workers, &format!("{WINDOW}\n{timeouts}"));
    (bench.sim.began.1, bench.sim.now().tempo) = (now.parse().unwrap(), 800);
    bench
}

impl Bench {
    fn clock(&self) -> Timestamp {
        self.sim.began.1 + self.sim.began.0.elapsed()
    }

    async fn sleep_until(&self, time: &str) {
        sleep(time.parse::<Timestamp>().unwrap().duration_since(self.clock()).try_into().unwrap()).await;
    }

    /// Says how many minutes before `end` it has stopped.
    async fn stops_before(&self, end: &str) -> i64 {
        let summary = self.apply().await;
        assert_eq!(summary.outcome.exit_code(), 4, "{summary:?}");
        assert!(summary.message.starts_with("another node would end after the window closes at Sun"), "{summary:?}");
        assert_eq!(self.progress().unsettled().count(), 0);
        end.parse::<Timestamp>().unwrap().duration_since(self.clock()).as_mins()
    }
}

#[tokio::test(start_paused = true)]
async fn outside_the_window_nothing_is_changed() {
    let bench = slow(2, "2026-10-24T19:59Z");
    let summary = bench.apply().await;
    assert_eq!(summary.message, "the window Sat 22:00-04:00 Europe/Berlin is closed until Sat 2026-10-24 22:00 CEST");
    assert_eq!((summary.outcome.exit_code(), bench.sim.actions.get()), (4, 0));
    bench.sleep_until("2026-10-24T20:00Z").await;
    bench.assert_finishes().await;
    bench.sleep_until("2026-10-28T12:00Z").await;
    assert_eq!(bench.apply().await.outcome, Outcome::NothingToDo);
}

#[tokio::test(start_paused = true)]
async fn the_window_passes_midnight_and_follows_a_change_of_clocks() {
    // The first of each pair of nights is an hour longer, or an hour shorter, than the second.
    for [start, end, next_start] in [
        ["2026-10-24T20:00Z", "2026-10-25T03:00Z", "2026-10-31T21:00Z"],
        ["2027-03-27T21:00Z", "2027-03-28T02:00Z", "2027-04-03T20:00Z"],
    ] {
        let bench = slow(9, start);
        let spare = bench.stops_before(end).await;
        assert!((0..55).contains(&spare), "{start}: {spare}");
        assert_eq!(bench.apply().await.outcome, Outcome::Stopped);
        bench.sleep_until(next_start).await;
        bench.assert_finishes().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_late_start_goes_by_the_nodes_of_the_week_before() {
    let bench = slow(9, "2026-10-17T20:00Z");
    bench.stops_before("2026-10-18T02:00Z").await;
    bench.sleep_until("2026-10-25T02:45Z").await;
    bench.log.0.take();
    assert_eq!((bench.stops_before("2026-10-25T03:00Z").await > 0, bench.order()), (true, String::new()));
}

#[tokio::test(start_paused = true)]
async fn a_node_that_is_out_of_service_is_finished_with_the_window_closed() {
    let bench = slow(2, "2026-10-24T20:00Z");
    bench.kill_at("w1:join").await;
    bench.sleep_until("2026-10-26T09:00Z").await;
    assert_eq!(bench.apply().await.outcome, Outcome::Stopped);
    assert_eq!((bench.is_cordoned("w1"), bench.kubelets()), (false, "1.33.4 1.33.4 1.32.3".into()));
}
