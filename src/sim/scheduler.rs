//! Where a pod goes: to the open node with the fewest PreferNoSchedule taints, and then the fewest pods.

use super::universe::{Scheduler, Universe};
use crate::model::node::Node;
use crate::model::pod::{Phase, Pod};

const MOST_PODS: usize = 110;

impl Universe {
    pub fn schedule(&mut self, pod: Pod) {
        match self.best_node() {
            Some(node) => self.bind(pod, node),
            None => {
                self.scheduler.pending.insert(pod.object());
                self.state().pods.insert(Pod { phase: Phase::Unschedulable, ..pod });
            }
        }
    }

    pub fn schedule_pending(&mut self) {
        for object in std::mem::take(&mut self.scheduler.pending) {
            if let Some(pod) = self.state.pods.get(&object).cloned() {
                self.schedule(pod);
            }
        }
    }

    fn best_node(&mut self) -> Option<String> {
        let is_open = |node: &&Node| {
            node.ready
                && !node.identity.cordoned
                && node.identity.taints.iter().all(|taint| taint.effect == "PreferNoSchedule")
        };
        let Scheduler { open, ranks, stale, dice, .. } = &mut self.scheduler;
        for name in std::mem::take(stale) {
            if let Some(rank) = ranks.remove(&name) {
                open.remove(&(rank, name.clone()));
            }
            let pods = self.state.pods.count_on(&name);
            if let Some(node) = self.state.nodes.get(&name).filter(is_open).filter(|_| pods < MOST_PODS) {
                *dice = dice.wrapping_mul(0xda94_2042_e4dd_58b5);
                let rank = (node.identity.taints.len(), pods, *dice);
                ranks.insert(name.clone(), rank);
                open.insert((rank, name));
            }
        }
        open.first().map(|(_, name)| name.clone())
    }
}
