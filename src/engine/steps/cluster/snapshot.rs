//! The way back from a minor upgrade: etcd's contents, and the keys and files that go with them.

use futures::future::try_join_all;

use crate::engine::steps::prelude::*;
use crate::engine::steps::shared::backup;
use crate::ports::Transfer;

/// A snapshot stays on this many control planes, where a reset does not reach.
const SNAPSHOT_COPIES: usize = 2;

pub async fn run(cx: &Context<'_>) -> Result<(), Error> {
    let (config, first, directory) = (&cx.config, cx.first_control_plane()?, cx.backup_dir());
    let download = async |backup: Transfer<'_>| {
        let attempt = async || Ok(cx.world.machines.download(&first.login, &cx.hop, backup, &directory).await?);
        cx.wait_for(None, cx.deadline()).until(attempt).await
    };
    tokio::try_join!(download(Transfer::Pki { config }), control_plane_files(cx))?;
    if !config.has_local_etcd() {
        let message =
            format!("etcd is external, so its backup is yours to take; the PKI is in {}", directory.display());
        cx.notice(None, message);
        return Ok(());
    }
    let holders = cx.control_planes();
    let holders = holders.iter().filter(|node| node.is_included()).take(SNAPSHOT_COPIES);
    try_join_all(holders.map(|node| jobs::run(cx, None, node, Job::Snapshot { config }))).await?;
    download(Transfer::Snapshot).await?;
    cx.notice(None, format!("etcd, the PKI and the control planes' files are backed up in {}", directory.display()));
    Ok(())
}

/// Before `advance`, which rewrites one kubelet's configuration. Without its encryption configuration, a snapshot cannot be read.
async fn control_plane_files(cx: &Context<'_>) -> Result<(), Error> {
    let control_planes = cx.control_planes();
    let included = control_planes.iter().filter(|node| node.is_included());
    try_join_all(included.map(|node| backup::node_files(cx, None, node))).await.map(drop)
}

/// The run may have begun on another machine. Fetches its backup if so, and says whether there is no need for another.
pub async fn is_at_hand(cx: &Context<'_>) -> Result<bool, Error> {
    let (machines, directory, pki) = (cx.world.machines, cx.backup_dir(), Transfer::Pki { config: &cx.config });
    let last = if cx.config.has_local_etcd() { Transfer::Snapshot } else { pki };
    if !cx.progress().cluster.done.contains(&ClusterStep::Snapshot) {
        return Ok(true);
    }
    control_plane_files(cx).await?;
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
    for (number, node) in list.control_planes.clone().into_iter().enumerate() {
        list.runs(&node.name, list.archive());
        if number < SNAPSHOT_COPIES && list.inventory.config.has_local_etcd() {
            list.runs(&node.name, "curl …/v3/maintenance/snapshot");
        }
    }
}
