//! The cluster as one hop will leave it, so that the next can be checked before the first starts.

use std::rc::Rc;

use serde_json::json;

use crate::model::k8s::{COMPONENTS, Pod};
use crate::model::output::{Finding, Id};
use crate::model::upgrade::{Inventory, Progress};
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
                state.pods.insert(Pod { image: format!("{component}:v{to}"), labels: Rc::default(), ..pod });
            }
        }
    }
    if let Some(Ok(members)) = &mut next.etcd {
        let brought = Some(inventory.etcd_of(to)).filter(|_| execution.due().any(Target::is_control_plane));
        members.0.iter_mut().for_each(|member| member.version = member.version.max(brought));
    }
    next.early_etcd = None;
    next.config.kubeadm["kubernetesVersion"] = json!(format!("v{to}"));
    next.config.kubeadm["imageRepository"] = json!(inventory.config.image_repository());
    next.stored_apis.uses.retain(|own| own.api.removed_in > to);
    next
}

const OF_A_VERSION: [Id; 7] = [
    Id::CannotSoak,
    Id::VersionDowngrade,
    Id::VersionSkip,
    Id::VersionSkew,
    Id::EtcdVersion,
    Id::PackageUnavailable,
    Id::RemovedApi,
];
/// Each later version would say the same.
const FROM_A_VERSION_ON: [Id; 4] = [Id::PinnedImage, Id::RemovedFlag, Id::NodePrerequisite, Id::PackageChange];

/// In the middle of a run, its own traces would be taken for the state in which the next stop begins.
pub fn begins_clean(progress: &Progress) -> bool {
    progress.hop.is_none()
}

/// Whether a later stop's finding holds, whatever traces a run has left.
pub fn is_trusted(finding: &Finding, progress: &Progress) -> bool {
    let depends_on_version = OF_A_VERSION.contains(&finding.id) || FROM_A_VERSION_ON.contains(&finding.id);
    begins_clean(progress) || (depends_on_version && !progress.is_unsettled(&finding.object))
}

/// Whether a later stop's finding is more than one of the `known` over again.
pub fn is_new(finding: &Finding, known: &[Finding]) -> bool {
    let without_digits = |own: &Finding| own.message.replace(|c: char| c.is_ascii_digit(), "");
    let says_the_same = |own: &Finding| match finding.id {
        id if OF_A_VERSION.contains(&id) => own.message == finding.message,
        id if FROM_A_VERSION_ON.contains(&id) => without_digits(own) == without_digits(finding),
        _ => true,
    };
    !known.iter().any(|own| {
        (own.id, &own.object) == (finding.id, &finding.object) && own.severity <= finding.severity && says_the_same(own)
    })
}
