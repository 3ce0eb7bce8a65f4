//! Records what the node is, while it still is.

use crate::engine::run::Run;
use crate::model::memory::Memory;
use crate::model::problem::Problem;
use crate::model::progress::Record;
use crate::model::step::Way;
use crate::route::Target;
use crate::world::Backup;

pub async fn run(run: &Run<'_>, node: &Target) -> Result<(), Problem> {
    if run.progress().is_half_done(&node.name) {
        return Ok(());
    }
    let (cluster, machines) = (run.world.cluster, run.world.machines);
    let facts = run.confirm_host(node).await?;
    if node.is_control_plane() && facts.control_plane.is_none() {
        return Err(Problem::new("it has no kube-apiserver manifest that says where it listens"));
    }
    let remember = async || {
        if node.way == Way::Replace {
            machines.keep_files(&node.login, &run.hop, node.role, &run.config).await?;
            machines.download(&node.login, &run.hop, Backup::KeptFiles { node: &node.name }, &run.backup_dir()).await?;
        }
        let live = cluster.node(&node.name).await?.ok_or_else(|| Problem::new("its Node is gone"))?;
        let csi_drivers = cluster.csi_drivers(&node.name).await?;
        Ok(Memory::of(&live, &facts, &*run.state().await?, csi_drivers))
    };
    let memory = run.wait(node).until(remember).await?;
    run.record(Record::Remembered { node: node.name.clone(), memory: Box::new(memory) })
}
