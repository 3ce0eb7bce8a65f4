//! The attach/detach controller. A volume stays attached for a while after its pod has gone.

use super::universe::Universe;
use crate::model::pod::Pod;

impl Universe {
    pub fn attach_volumes(&mut self, pod: &Pod, node: &str) {
        for claim in &pod.claims {
            if let Some(node) = self.node(node) {
                node.attached_volumes.insert(claim.clone());
                node.volumes_in_use.insert(claim.clone());
            }
        }
    }

    /// For a pod that has gone. The kubelet has unmounted its volumes by now.
    pub fn detach_volumes(&mut self, pod: &Pod) {
        let millis = pod.workload.as_ref().and_then(|id| self.apps.get(id)?.detach_millis);
        let Some((name, millis)) = pod.node.as_ref().zip(millis) else { return };
        for claim in &pod.claims {
            self.node(name).into_iter().for_each(|node| _ = node.volumes_in_use.remove(claim));
            let attachment = (name.clone(), claim.clone());
            self.detaching.extend(pod.is_drained().then(|| attachment.clone()));
            self.after(millis, move |universe| {
                universe.detaching.remove(&attachment);
                let (name, claim) = attachment;
                universe.node(&name).into_iter().for_each(|node| _ = node.attached_volumes.remove(&claim));
            });
        }
    }
}
