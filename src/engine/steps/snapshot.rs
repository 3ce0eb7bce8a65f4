//! The way back from a minor upgrade: etcd's contents, and the keys that go with them.

use futures::future::try_join_all;

use crate::engine::run::Run;
use crate::model::problem::Problem;
use crate::world::{Job, Parcel};

/// A snapshot stays on this many control planes, where a reset does not reach.
const COPIES: usize = 2;

pub async fn run(run: &Run<'_>) -> Result<(), Problem> {
    let (config, first, directory) = (&run.config, run.first_control_plane()?, run.backup_dir());
    let download = async |backup: Parcel<'_>| {
        let attempt = async || Ok(run.world.machines.download(&first.login, &run.hop, backup, &directory).await?);
        run.wait_for(None, run.plan.timeouts.kubeadm).until(attempt).await
    };
    download(Parcel::Pki { config }).await?;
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
            .take(COPIES)
            .map(|node| run.job(None, node, Job::Snapshot { config })),
    )
    .await?;
    download(Parcel::Snapshot).await?;
    run.notice(None, format!("etcd and the PKI are backed up in {}", directory.display()));
    Ok(())
}
