//! The way back from a minor upgrade: etcd's contents, and the keys and files that go with them.

use futures::future::try_join_all;

use crate::engine::steps::prelude::*;
use crate::engine::steps::shared::backup;
use crate::model::upgrade::{PastNode, PastRun, SnapshotInfo};
use crate::ports::Transfer;

/// A snapshot stays on this many control planes, where a reset does not reach.
const SNAPSHOT_COPIES: usize = 2;

pub async fn run(cx: &Context<'_>) -> Result<(), Error> {
    let (config, first, directory) = (&cx.config, cx.first_control_plane()?, cx.backup_dir());
    let download = async |backup: Transfer<'_>| {
        let attempt = async || Ok(cx.world.machines.download(&first.login, &cx.hop, backup, &directory).await?);
        cx.wait_for(None, cx.deadline()).until(attempt).await
    };
    // The snapshot that ends a soak may need a key that has been added during it.
    tokio::try_join!(download(Transfer::Pki { config }), control_plane_files(cx, cx.progress().soak().is_some()))?;
    if !config.has_local_etcd() {
        let message =
            format!("etcd is external, so its backup is yours to take; the PKI is in {}", directory.display());
        cx.notice(None, message);
        return Ok(());
    }
    let holders = cx.control_planes();
    let holders = holders.iter().filter(|node| node.is_included()).take(SNAPSHOT_COPIES);
    let info = info(cx, &*cx.await_state(None).await?);
    try_join_all(holders.map(|node| jobs::run(cx, None, node, Job::Snapshot { config, info: info.as_ref() }))).await?;
    download(Transfer::Snapshot).await?;
    if info.is_some() {
        download(Transfer::SnapshotInfo).await?;
    }
    cx.notice(None, format!("etcd, the PKI and the control planes' files are backed up in {}", directory.display()));
    Ok(())
}

/// For `restore`, unless the new version may have written to etcd already.
fn info(cx: &Context<'_>, state: &ClusterState) -> Option<SnapshotInfo> {
    let (config, hop, progress) = (&cx.config, Hop::clone(&cx.hop), cx.progress());
    let has_advanced = config.version() == Some(hop.to) || progress.cluster.begun.contains(&ClusterStep::Advance);
    if has_advanced && hop.from != hop.to {
        return None;
    }
    let node = |node: Target| {
        let (kubelet, host) = (state.nodes.get(&node.name)?.kubelet, node.login.address);
        Some((node.name, PastNode { role: node.plan.role, host, pool: node.plan.pool, kubelet }))
    };
    let nodes =
        cx.targets.present(&progress, Some(state)).into_iter().chain(cx.control_planes()).filter_map(node).collect();
    let baseline = progress.baseline.of_workloads();
    Some(SnapshotInfo {
        run: PastRun { hop, moves_control_plane: true, has_snapshot: true, nodes, baseline },
        cluster: config.id.clone(),
        taken: cx.world.clock.now(),
        ca_fingerprints: config.ca_fingerprints.clone(),
        kubeadm: config.kubeadm.clone(),
    })
}

/// Before `advance`, which rewrites one kubelet's configuration. Without its encryption configuration, a snapshot cannot be read.
async fn control_plane_files(cx: &Context<'_>, anew: bool) -> Result<(), Error> {
    let control_planes = cx.control_planes();
    let included = control_planes.iter().filter(|node| node.is_included());
    try_join_all(included.map(|node| backup::node_files(cx, None, node, anew))).await.map(drop)
}

/// The run may have begun on another machine. Fetches its backup if so, and says whether there is no need for another.
pub async fn is_at_hand(cx: &Context<'_>) -> Result<bool, Error> {
    let (machines, directory, pki) = (cx.world.machines, cx.backup_dir(), Transfer::Pki { config: &cx.config });
    let last = if cx.config.has_local_etcd() { Transfer::Snapshot } else { pki };
    if !cx.progress().cluster.done.contains(&ClusterStep::Snapshot) {
        return Ok(true);
    }
    control_plane_files(cx, false).await?;
    if machines.has_backup(&cx.hop, last, &directory) {
        return Ok(true);
    }
    for holder in cx.control_planes().iter().filter(|node| node.is_included() && cx.config.has_local_etcd()) {
        let fetch = async || {
            let holds = machines.holds(&holder.login, &cx.hop, Transfer::Snapshot).await?;
            for transfer in [pki, Transfer::Snapshot].into_iter().filter(|_| holds) {
                machines.download(&holder.login, &cx.hop, transfer, &directory).await?;
            }
            Ok(holds)
        };
        if cx.wait_for(None, cx.plan.timeouts.kubeadm).until(fetch).await? {
            let message =
                format!("the run's backup has been fetched from {} into {}", holder.name, directory.display());
            cx.notice(None, message);
            return Ok(true);
        }
    }
    cx.notice(None, "the backup from before the run is only on the machine that began it, so another is taken");
    Ok(false)
}

pub fn commands(list: &mut CommandList<'_>) {
    for node in list.control_planes.clone() {
        list.runs(&node.name, list.archive());
    }
    let copies = if list.inventory.config.has_local_etcd() { SNAPSHOT_COPIES } else { 0 };
    for node in list.control_planes.clone().into_iter().take(copies) {
        list.runs(&node.name, "curl …/v3/maintenance/snapshot");
    }
}
