//! `reboot: if-needed`.

use super::sweep::{bench, in_virtual_time, sweep_command};
use super::*;

impl Bench {
    fn patched(self, hosts: &[&str]) -> Self {
        hosts.iter().for_each(|host| self.sim.now().edit(host, |machine| machine.patched_in_boot = Some(0)));
        self
    }

    fn up_to_date(mut self) -> Self {
        (self.plan, self.target) = (self.plan.with_stops(vec![OLD]), OLD);
        self.plan.wanted = vec![Wanted::Patch(OLD)];
        self
    }

    fn rebooted(&self) -> String {
        let sim = self.sim.now();
        sim.machines.iter().flat_map(|(host, machine)| vec![host.as_str(); machine.boots]).collect::<Vec<_>>().join(" ")
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_machine_that_asks_after_maintain_reboots_and_its_hooks_are_told() {
    for strategy in ["replace", "in-place"] {
        let hooks = "hooks: {maintain: patch w2, afterNode: ok}";
        let bench = bench(1, 3, "");
        let pools = format!("workers: [{{pool: all, nodes: [w1, w2, w3], strategy: {strategy}}}]");
        let bench =
            bench.with_plan(&format!("version: {TARGET}\ncontrolPlane: [cp1]\n{pools}\nreboot: if-needed\n{hooks}"));
        bench.assert_finishes().await;
        let told: Vec<_> = bench.sim.now().hooks_told.iter().filter(|own| own.contains("rebooted")).cloned().collect();
        assert_eq!((bench.rebooted(), told), ("w2".into(), vec!["afterNode:w2 upgraded rebooted".to_owned()]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_that_is_up_to_date_is_drained_and_rebooted_and_no_more() {
    let bench = bench(3, 3, "reboot: if-needed").lived_in().up_to_date().patched(&["cp2", "w2"]);
    bench.assert_finishes().await;
    assert_eq!((bench.order(), bench.rebooted()), ("cp2 w2".into(), "cp2 w2".into()));
    let steps = bench.log.steps();
    assert!(!steps.iter().any(|step| ["stage", "reset", "install", "upgrade"].iter().any(|own| step.ends_with(own))));
    assert_eq!(bench.apply().await.outcome, Outcome::NothingToDo);
    assert!(bench.progress().past_runs().is_empty() && !steps.contains(&"snapshot".to_owned()));
}

#[tokio::test(start_paused = true)]
async fn a_machine_that_cannot_be_asked_is_not_taken_to_need_none() {
    let mut bench = bench(1, 2, "reboot: if-needed").up_to_date();
    bench.power_off("w2");
    assert_eq!(bench.apply().await.outcome, Outcome::Blocked);
    bench.plan.selection.skip.push("w2".into());
    assert_eq!(bench.apply().await.outcome, Outcome::NothingToDo);
}

#[test]
fn sweep_a_reboot() {
    let start = async || {
        bench(1, 2, "reboot: if-needed\nhooks: {beforeDrain: ok, afterNode: ok}").up_to_date().patched(&["w1"])
    };
    let faults = |bench: &Bench| {
        let is_due = bench.sim.now().machines["w1"].boots == 0;
        bench.faults().into_iter().chain(is_due.then(|| "w1 has not rebooted".to_owned())).collect()
    };
    in_virtual_time(sweep_command(start, async |bench| bench.apply().await, faults));
}
