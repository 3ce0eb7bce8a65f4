//! The cluster as one hop will leave it, so that the next can be checked before the first starts.

use std::rc::Rc;

use serde_json::json;

use super::etcd;
use crate::model::k8s::{COMPONENTS, Pod};
use crate::model::output::{Finding, Id};
use crate::model::upgrade::Inventory;
use crate::planner::ExecutionPlan;

pub fn after(execution: &ExecutionPlan, inventory: &Inventory) -> Inventory {
    let (mut next, to) = (inventory.clone(), execution.to);
    let state = Rc::make_mut(&mut next.state);
    for target in execution.due() {
        state.nodes.entry(target.name.clone()).and_modify(|node| node.kubelet = Some(to));
        for component in COMPONENTS {
            if let Some(pod) = state.component(component, &target.name).cloned() {
                state.pods.insert(Pod { image: format!("{component}:v{to}"), ..pod });
            }
        }
    }
    if let Some(Ok(members)) = &mut next.etcd {
        let brought = etcd::brought_by(inventory, to);
        members.0.iter_mut().for_each(|member| member.version = member.version.max(brought));
    }
    next.config.kubeadm["kubernetesVersion"] = json!(format!("v{to}"));
    next
}

/// Whether a later hop's finding can be trusted, and is not the first hop's over again.
pub fn depends_on_version(finding: &Finding) -> bool {
    let versions = [Id::VersionDowngrade, Id::VersionSkip, Id::VersionSkew, Id::EtcdVersion, Id::PinnedImage];
    let machines = [Id::PackageUnavailable, Id::RemovedApi, Id::RemovedFlag, Id::NodePrerequisite];
    versions.contains(&finding.id) || machines.contains(&finding.id)
}
