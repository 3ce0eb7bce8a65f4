//! The cluster as one hop will leave it, so that the next can be checked before the first starts.

use std::rc::Rc;

use serde_json::json;

use crate::model::k8s::{COMPONENTS, Pod};
use crate::model::output::{Finding, Id};
use crate::model::upgrade::Inventory;
use crate::planner::{ExecutionPlan, Target};

pub fn after(execution: &ExecutionPlan, inventory: &Inventory) -> Inventory {
    let (mut next, to) = (inventory.clone(), execution.to);
    let state = Rc::make_mut(&mut next.state);
    for target in execution.due() {
        if !target.plan.keeps_kubelet() {
            state.nodes.entry(target.name.clone()).and_modify(|node| node.kubelet = Some(to));
        }
        for component in COMPONENTS {
            if let Some(pod) = state.component(component, &target.name).cloned() {
                state.pods.insert(Pod { image: format!("{component}:v{to}"), ..pod });
            }
        }
    }
    if let Some(Ok(members)) = &mut next.etcd {
        let brought = Some(inventory.etcd_of(to)).filter(|_| execution.due().any(Target::is_control_plane));
        members.0.iter_mut().for_each(|member| member.version = member.version.max(brought));
    }
    next.config.kubeadm["kubernetesVersion"] = json!(format!("v{to}"));
    next.config.kubeadm["imageRepository"] = json!(inventory.config.image_repository());
    next.stored_apis.uses.retain(|own| own.api.removed_in > to);
    next
}

/// Whether a later stop's finding is more than one of the `known` over again.
pub fn is_new(finding: &Finding, known: &[Finding]) -> bool {
    let mut alike = known.iter().filter(|own| (own.id, &own.object) == (finding.id, &finding.object));
    let without_digits = |own: &Finding| own.message.replace(|c: char| c.is_ascii_digit(), "");
    match finding.id {
        Id::VersionDowngrade
        | Id::VersionSkip
        | Id::VersionSkew
        | Id::EtcdVersion
        | Id::PackageUnavailable
        | Id::RemovedApi => alike.all(|own| own.message != finding.message),
        // Each later version would say the same.
        Id::PinnedImage | Id::RemovedFlag | Id::NodePrerequisite | Id::PackageChange => {
            alike.all(|own| without_digits(own) != without_digits(finding))
        }
        _ => alike.next().is_none(),
    }
}
