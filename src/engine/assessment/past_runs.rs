//! Finds the runs that can be taken back: in the checkpoint, and beside their snapshots. It needs no API.

use futures::future::join_all;

use crate::engine::context::backup_dir;
use crate::engine::prelude::*;
use crate::model::upgrade::{KnownRun, PastRun, SnapshotInfo};
use crate::planner;
use crate::ports::Place;

/// `cluster` is the UID of kube-system, if that is known. The latest is last.
pub async fn find(view: View<'_>, plan: &Plan, progress: &Progress, cluster: Option<&str>) -> Vec<KnownRun> {
    let recorded = progress.past_runs();
    let machines = planner::restore::machines(plan, progress, recorded.last(), &ClusterState::default());
    let control_planes = || machines.iter().filter(|node| node.is_control_plane() && !node.is_dead());
    let on_machine =
        async |node: &Target| Scope::on(&node.name).over(view.machines.snapshots(Place::On(&node.login))).await;
    let mut infos: Vec<SnapshotInfo> =
        join_all(control_planes().map(&on_machine)).await.into_iter().flatten().flatten().collect();
    // A machine may have been in another cluster before, and `backupDir` may serve several.
    let newest = infos.iter().max_by_key(|info| info.taken).map(|info| info.cluster.clone());
    for directory in plan.former_backup_dir.iter().chain([&plan.backup_dir]) {
        infos.extend(view.machines.snapshots(Place::Here(directory)).await.unwrap_or_default());
    }
    infos.retain(|info| match cluster.or(newest.as_deref()) {
        Some(cluster) => info.cluster == cluster,
        None => {
            control_planes().next().is_some() && control_planes().all(|node| info.run.nodes.contains_key(&node.name))
        }
    });
    KnownRun::all(recorded, infos)
}

/// For a backup of the first release whose checkpoint is gone. Only the plan tells where that run went.
pub async fn of_directory(view: View<'_>, plan: &Plan, run: &str) -> Option<KnownRun> {
    let hop = Some(Hop { run: run.to_owned(), ..Hop::default() }).filter(Hop::has_safe_ids)?;
    let files = view.machines.backup_files(Place::Here(&backup_dir(view.machines, plan, &hop)), &hop).await.ok()?;
    let hop = Hop { from: files.version?, to: plan.version.max(files.version?), ..hop };
    Some(KnownRun {
        run: PastRun { hop, moves_control_plane: true, has_snapshot: true, ..PastRun::default() },
        info: None,
    })
}

/// Why the plan and its checkpoint cannot mean the latest of those, if they cannot.
pub fn other_than_latest(latest: &KnownRun, own: Option<&Hop>, plan: &Plan) -> Option<String> {
    let Hop { run, from, to, .. } = &latest.run.hop;
    let latest = format!("the latest run is {run}, from {from} to {to}");
    match own {
        Some(own) if own.run != *run => {
            Some(format!("the checkpoint's run is {}, to {}, and {latest}", own.run, own.to))
        }
        None if !plan.may_stop_at(*to) => Some(format!("the plan is for {}, and {latest}", plan.goal())),
        _ => None,
    }
}
