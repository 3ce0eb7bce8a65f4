//! The lock on a control plane that stands in for the Lease.

use async_trait::async_trait;
use serde_json::json;

use super::fleet::Fleet;
use super::script::{Script, script};
use crate::model::k8s::{Holder, LEASE_DURATION, LeaseRecord};
use crate::planner::Login;
use crate::ports::{Answer, Locks};

fn lock(holder: &Holder) -> Script {
    let checkpoint = holder.checkpoint.as_deref().unwrap_or_default();
    script!("lock", &holder.identity, checkpoint, LEASE_DURATION.as_secs())
}

#[async_trait(?Send)]
impl Locks for Fleet<'_> {
    async fn lock(&self, login: &Login, holder: &Holder, takes_over: bool) -> Answer<Option<LeaseRecord>> {
        let mut script = lock(holder).arg(json!(holder)).set_if("takes_over", takes_over);
        script.is_unlogged = true;
        let report = self.ssh.run(login, script).await?;
        Ok(report.get("renewed").map(|stamp| LeaseRecord {
            holder: serde_json::from_str(report.text("holder")).unwrap_or_default(),
            stamp: stamp.to_owned(),
        }))
    }

    async fn unlock(&self, login: &Login, holder: &Holder) -> Answer {
        self.act(login, lock(holder)).await
    }
}
