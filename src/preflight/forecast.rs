//! The cluster as one hop will leave it, so that the next can be checked before the first starts.

use std::rc::Rc;

use serde_json::json;

use super::etcd;
use crate::model::cluster::COMPONENTS;
use crate::model::finding::{Finding, Id};
use crate::model::inventory::Inventory;
use crate::model::pod::Pod;
use crate::route::Route;

pub fn after(route: &Route, inventory: &Inventory) -> Inventory {
    let (mut next, to) = (inventory.clone(), route.to);
    let state = Rc::make_mut(&mut next.state);
    for target in route.due() {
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
    matches!(
        finding.id,
        Id::VersionDowngrade
            | Id::VersionSkip
            | Id::VersionSkew
            | Id::PackageUnavailable
            | Id::EtcdVersion
            | Id::RemovedApi
            | Id::RemovedFlag
            | Id::PinnedImage
            | Id::NodePrerequisite
    )
}
