//! The attach/detach controller. A volume stays attached for a while after its pod has gone.

use super::state::SimState;
use crate::model::k8s::Pod;

impl SimState {
    pub fn attach_volumes(&mut self, pod: &Pod, node: &str) {
        for lease in &pod.claims {
            if let Some(node) = self.node(node) {
                node.attached_volumes.insert(lease.clone());
                node.volumes_in_use.insert(lease.clone());
            }
        }
    }

    /// For a pod that has gone. The kubelet has unmounted its volumes by now.
    pub fn detach_volumes(&mut self, pod: &Pod) {
        let millis = pod.workload.as_ref().and_then(|id| self.apps.get(id)?.detach_millis);
        let Some((name, millis)) = pod.node.as_ref().zip(millis) else { return };
        for lease in &pod.claims {
            self.node(name).into_iter().for_each(|node| _ = node.volumes_in_use.remove(lease));
            let attachment = (name.clone(), lease.clone());
            self.detaching.extend(pod.is_drained().then(|| attachment.clone()));
            self.after(millis, move |sim| {
                sim.detaching.remove(&attachment);
                let (name, lease) = attachment;
                sim.node(&name).into_iter().for_each(|node| _ = node.attached_volumes.remove(&lease));
            });
        }
    }
}
