//! The time left, going by the turns that have ended.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::event::NodeStop;
use crate::model::node::Role;

#[derive(Default)]
pub struct Forecast {
    /// How many turns are to come, by whether they are a control plane's and how many go at once.
    left: BTreeMap<(bool, usize), usize>,
    /// The time that turns have taken, and their number: workers', then control planes'.
    ended: [(Duration, u32); 2],
}

impl Forecast {
    pub fn expect(&mut self, turn: &NodeStop) {
        *self.left.entry((turn.role == Role::ControlPlane, turn.at_once)).or_default() += 1;
    }

    /// With no time, it was never taken. One that was resumed says little about the others.
    pub fn end(&mut self, turn: &NodeStop, took: Option<Duration>) {
        let is_control_plane = turn.role == Role::ControlPlane;
        self.left.entry((is_control_plane, turn.at_once)).and_modify(|left| *left = left.saturating_sub(1));
        if let Some(took) = took.filter(|_| !turn.resumed) {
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
            let turn = mean(is_control_plane).or(mean(!is_control_plane))?;
            Some(turn.mul_f64((left as f64 / at_once.max(1) as f64).max(left.min(1) as f64)))
        };
        self.left.iter().map(time).sum::<Option<Duration>>().filter(|left| !left.is_zero())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::address::Address;
    use crate::model::step::Way;

    #[test]
    fn it_goes_by_the_turns_that_have_ended_and_how_many_go_at_once() {
        let turn = NodeStop {
            node: "w".into(),
            role: Role::Worker,
            strategy: Way::Replace,
            host: Address::of_host("w"),
            pool: None,
            successor: None,
            dead: false,
            steps: Vec::new(),
            resumed: false,
            at_once: 10,
            moves: Vec::new(),
        };
        let mut forecast = Forecast::default();
        (0..42).for_each(|_| forecast.expect(&turn));
        assert_eq!(forecast.time_left(), None);
        [50, 70].into_iter().for_each(|took| forecast.end(&turn, Some(Duration::from_secs(took))));
        assert_eq!(forecast.time_left(), Some(Duration::from_mins(4)));
    }
}
