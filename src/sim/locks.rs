//! The simulated lock on a control plane.

use async_trait::async_trait;
use tokio::time::Instant;

use super::simulator::Sim;
use super::state::Machine;
use crate::model::k8s::{Holder, LEASE_DURATION, LeaseRecord};
use crate::planner::Login;
use crate::ports::{Answer, Locks};

#[async_trait(?Send)]
impl Locks for Sim {
    async fn lock(&self, login: &Login, holder: &Holder, takes_over: bool) -> Answer<Option<LeaseRecord>> {
        let lock = |machine: &mut Machine| {
            let is_anothers = |(other, renewed): &(Holder, Instant)| {
                other.identity != holder.identity
                    && other.checkpoint != holder.checkpoint
                    && renewed.elapsed() < LEASE_DURATION
            };
            let other = machine.lock.clone().filter(|lock| !takes_over && is_anothers(lock));
            if other.is_none() {
                machine.lock = Some((holder.clone(), Instant::now()));
            }
            other.map(|(holder, renewed)| LeaseRecord { holder, stamp: format!("{renewed:?}") })
        };
        self.act(|sim| sim.on(login, lock)).await
    }

    async fn unlock(&self, login: &Login, holder: &Holder) -> Answer {
        self.act(|sim| sim.on(login, |machine| drop(machine.lock.take_if(|(own, _)| own.identity == holder.identity))))
            .await
    }
}
