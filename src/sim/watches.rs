//! Watches that lag, and fail while the API is down. With no lag they show the present, and never fail.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use tokio::time::Instant;

use crate::model::k8s::ClusterState;
use crate::ports::{Answer, Fault};

/// Like the real ones, they pass off their last state for this long into an outage.
const STALE: Duration = Duration::from_secs(3);
/// And they count as failing for this long after it.
const RECOVERED: Duration = Duration::from_secs(6);

/// Each kind has a watch of its own, so Nodes and pods may be of different moments.
#[derive(Default)]
pub struct Watches {
    pub node_lag: Duration,
    /// Workloads and PodDisruptionBudgets lag as pods do.
    pub pod_lag: Duration,
    /// Each state with the time that it came about, oldest first. Empty until they have listed.
    history: VecDeque<(Instant, Rc<ClusterState>)>,
    down_since: Option<Instant>,
    failing_until: Option<Instant>,
}

impl Watches {
    pub fn lag(&self) -> Duration {
        self.node_lag.max(self.pod_lag)
    }

    /// A new process begins with a list, which is up to date.
    pub fn restart(&mut self) {
        *self = Self { node_lag: self.node_lag, pod_lag: self.pod_lag, ..Self::default() };
    }

    pub fn record(&mut self, now: Instant, state: &Rc<ClusterState>, api_answers: bool) {
        if !api_answers {
            self.down_since.get_or_insert(now);
            return;
        }
        if self.down_since.take().is_some_and(|since| now - since > STALE) {
            self.failing_until = Some(now + RECOVERED);
        }
        if self.history.back().is_none_or(|(_, last)| !Rc::ptr_eq(last, state)) {
            self.history.push_back((now, state.clone()));
        }
        while self.history.get(1).is_some_and(|(time, _)| *time + self.lag() <= now) {
            self.history.pop_front();
        }
    }

    pub fn state(&self, now: Instant) -> Answer<Rc<ClusterState>> {
        let is_failing = self.down_since.is_some_and(|since| now - since > STALE)
            || self.failing_until.is_some_and(|until| now < until);
        let seen = |lag: Duration| self.history.iter().rfind(|(time, _)| *time + lag <= now).or(self.history.front());
        match seen(self.node_lag).zip(seen(self.pod_lag)).filter(|_| !is_failing) {
            None => Err(Fault::Unknown("the watch of each Node is failing".to_owned())),
            Some(((_, nodes), (_, rest))) if nodes.nodes == rest.nodes => Ok(rest.clone()),
            Some(((_, nodes), (_, rest))) => {
                Ok(Rc::new(ClusterState { nodes: nodes.nodes.clone(), ..ClusterState::clone(rest) }))
            }
        }
    }
}
