//! What befalls a cluster through no doing of the run's.

use super::state::SimState;

pub const OUTAGE_MILLIS: u64 = 20_000;

/// What goes wrong with one action, or one write to the journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(test), expect(dead_code, reason = "the demo has none"))]
pub enum InjectedFault {
    CrashBefore,
    CrashAfter,
    /// It is refused; a job gets halfway and fails.
    Fail,
    LoseRequest,
    LoseReply,
    /// A crash after it, which takes the checkpoint and `backupDir` along.
    LoseRunner,
    /// Just before it, a control plane that the run is not working on loses power for a while.
    CutBystander,
    /// Just before it, the machine that the run last worked on does.
    CutMachine,
    LoseLoadBalancer,
    /// After it, the API answers 429 for a while, and then slowly.
    ThrottleApi,
}

impl SimState {
    /// Its Node stays Ready throughout: Kubernetes takes longer than this to notice.
    pub fn cut_power(&mut self, host: &str) {
        if self.machines.get(host).is_some_and(|machine| machine.powered) {
            self.last_power_cut = Some(self.clock);
            self.power_cycle(host, OUTAGE_MILLIS);
            if self.members.0.iter().any(|member| member.name == host) {
                self.excuse_outage();
            }
        }
    }

    /// A voter that the run has not laid hands on, if there is one.
    pub fn bystander(&self) -> Option<String> {
        let is_idle = |name: &&String| {
            Some(*name) != self.last_host.as_ref()
                && self.machines.get(*name).is_some_and(|machine| self.serves_api(machine))
                && self.state.nodes.get(*name).is_some_and(|node| !node.metadata.cordoned)
        };
        self.members.0.iter().map(|member| &member.name).rfind(is_idle).cloned()
    }

    pub fn lose_load_balancer(&mut self) {
        self.load_balancer_outages += 1;
        self.after(OUTAGE_MILLIS, |sim| sim.load_balancer_outages -= 1);
    }
}
