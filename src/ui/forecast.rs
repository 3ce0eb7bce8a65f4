//! The time left, going by the node upgrades that have ended.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::k8s::Role;
use crate::model::output::NodeTaskView;

#[derive(Default)]
pub struct Forecast {
    /// How many node upgrades are to come, by whether they are a control plane's and how many go at once.
    left: BTreeMap<(bool, usize), usize>,
    /// The time that they have taken, and their number: workers', then control planes'.
    ended: [(Duration, u32); 2],
}

impl Forecast {
    pub fn expect(&mut self, task: &NodeTaskView) {
        *self.left.entry((task.role == Role::ControlPlane, task.at_once)).or_default() += 1;
    }

    /// With no time, it was never taken. One that was resumed says little about the others.
    pub fn end(&mut self, task: &NodeTaskView, took: Option<Duration>) {
        let is_control_plane = task.role == Role::ControlPlane;
        self.left.entry((is_control_plane, task.at_once)).and_modify(|left| *left = left.saturating_sub(1));
        if let Some(took) = took.filter(|_| !task.resumed) {
            let (sum, count) = &mut self.ended[usize::from(is_control_plane)];
            (*sum, *count) = (*sum + took, *count + 1);
        }
    }

    pub fn time_left(&self) -> Option<Duration> {
        let mean = |is_control_plane: bool| {
            let (sum, count) = self.ended[usize::from(is_control_plane)];
            sum.checked_div(count)
        };
        let time = |(&(is_control_plane, at_once), &left): (&(bool, usize), &usize)| {
            let task = mean(is_control_plane).or(mean(!is_control_plane))?;
            Some(task.mul_f64((left as f64 / at_once.max(1) as f64).max(left.min(1) as f64)))
        };
        self.left.iter().map(time).sum::<Option<Duration>>().filter(|left| !left.is_zero())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::host::Address;
    use crate::model::upgrade::Strategy;

    #[test]
    fn it_goes_by_the_upgrades_that_have_ended_and_how_many_go_at_once() {
        let task = NodeTaskView {
            node: "w".into(),
            role: Role::Worker,
            strategy: Strategy::Replace,
            host: Address::of_host("w"),
            pool: None,
            replacement: None,
            dead: false,
            steps: Vec::new(),
            resumed: false,
            at_once: 10,
            moves: Vec::new(),
        };
        let mut forecast = Forecast::default();
        (0..42).for_each(|_| forecast.expect(&task));
        assert_eq!(forecast.time_left(), None);
        [50, 70].into_iter().for_each(|took| forecast.end(&task, Some(Duration::from_secs(took))));
        assert_eq!(forecast.time_left(), Some(Duration::from_mins(4)));
    }
}
