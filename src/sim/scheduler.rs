//! Where a pod goes: to the open node with the fewest PreferNoSchedule taints, and then the fewest pods.

use super::state::{SimScheduler, SimState};
use crate::model::k8s::{Node, Pod, PodPhase};

const MOST_PODS: usize = 110;

impl SimState {
    pub fn schedule(&mut self, pod: Pod) {
        match self.best_node() {
            Some(node) => self.bind(pod, node),
            None => {
                self.scheduler.pending.insert(pod.object());
                self.state().pods.insert(Pod { phase: PodPhase::Unschedulable, ..pod });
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
                && !node.metadata.cordoned
                && node.metadata.taints.iter().all(|taint| taint.effect == "PreferNoSchedule")
        };
        let SimScheduler { open, ranks, stale, dice, .. } = &mut self.scheduler;
        for name in std::mem::take(stale) {
            if let Some(rank) = ranks.remove(&name) {
                open.remove(&(rank, name.clone()));
            }
            let pods = self.state.pods.count_on(&name);
            if let Some(node) = self.state.nodes.get(&name).filter(is_open).filter(|_| pods < MOST_PODS) {
                *dice = dice.wrapping_mul(0xda94_2042_e4dd_58b5);
                let rank = (node.metadata.taints.len(), pods, *dice);
                ranks.insert(name.clone(), rank);
                open.insert((rank, name));
            }
        }
        open.first().map(|(_, name)| name.clone())
    }
}
