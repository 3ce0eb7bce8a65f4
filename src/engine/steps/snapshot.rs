//! The way back from a minor upgrade: etcd's contents, and the keys and files that go with them.

use futures::future::try_join_all;

use crate::engine::backup;
use crate::engine::run::Run;
use crate::model::problem::Problem;
use crate::model::step::Step;
use crate::route::commands::SNAPSHOT_COPIES;
use crate::world::{Job, Parcel};

pub async fn run(run: &Run<'_>) -> Result<(), Problem> {
    let (config, first, directory) = (&run.config, run.first_control_plane()?, run.backup_dir());
    let download = async |backup: Parcel<'_>| {
        let attempt = async || Ok(run.world.machines.download(&first.login, &run.hop, backup, &directory).await?);
        run.wait_for(None, run.plan.timeouts.kubeadm).until(attempt).await
    };
    tokio::try_join!(download(Parcel::Pki { config }), control_plane_files(run))?;
    if !config.has_local_etcd() {
        run.notice(
            None,
            format!("etcd is external, so its backup is yours to take; the PKI is in {}", directory.display()),
        );
        return Ok(());
    }
    let holders = run.control_planes();
    try_join_all(
        holders
            .iter()
            .filter(|node| node.is_included())
            .take(SNAPSHOT_COPIES)
            .map(|node| run.job(None, node, Job::Snapshot { config })),
    )
    .await?;
    download(Parcel::Snapshot).await?;
    run.notice(None, format!("etcd, the PKI and the control planes' files are backed up in {}", directory.display()));
    Ok(())
}

/// Before `advance`, which rewrites one kubelet's configuration. Without its encryption configuration, a snapshot cannot be read.
async fn control_plane_files(run: &Run<'_>) -> Result<(), Problem> {
    let control_planes = run.control_planes();
    let included = control_planes.iter().filter(|node| node.is_included());
    try_join_all(included.map(|node| backup::node_files(run, None, node))).await.map(drop)
}

/// Sees that this machine has the backup too: the run may have begun on another.
pub async fn secure(run: &Run<'_>) -> Result<(), Problem> {
    let (machines, directory, pki) = (run.world.machines, run.backup_dir(), Parcel::Pki { config: &run.config });
    let last = if run.config.has_local_etcd() { Parcel::Snapshot } else { pki };
    if !run.progress().cluster.done.contains(&Step::Snapshot) {
        return Ok(());
    }
    control_plane_files(run).await?;
    if machines.has_backup(&run.hop, last, &directory) {
        return Ok(());
    }
    for holder in run.control_planes().iter().filter(|node| node.is_included() && run.config.has_local_etcd()) {
        let fetch = async || {
            let holds = machines.holds(&holder.login, &run.hop, Parcel::Snapshot).await?;
            for parcel in [pki, Parcel::Snapshot].into_iter().filter(|_| holds) {
                machines.download(&holder.login, &run.hop, parcel, &directory).await?;
            }
            Ok(holds)
        };
        if run.wait_for(None, run.plan.timeouts.kubeadm).until(fetch).await? {
            run.notice(
                None,
                format!("the run's backup has been fetched from {} into {}", holder.name, directory.display()),
            );
            return Ok(());
        }
    }
    run.notice(None, "the backup from before the run is only on the machine that began it, so another is taken");
    super::take(run, None, Step::Snapshot).await
}
