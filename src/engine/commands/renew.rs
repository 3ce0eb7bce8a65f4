//! `renew`: new certificates for the control planes, and for each kubelet that is due for one.

use std::pin::pin;

use futures::{StreamExt, stream};

use super::{dry_run, maintenance};
use crate::checkpoint::Checkpoint;
use crate::engine::assessment::gather_facts::HOSTS_AT_ONCE;
use crate::engine::context::backup_dir;
use crate::engine::interrupt::{unless_interrupted, until_interrupted};
use crate::engine::prelude::*;
use crate::engine::rollout::stop_conditions::StopConditions;
use crate::engine::session::lease::Caller;
use crate::engine::session::offline_renewal::{OfflineRenewal, Renewed, borrow_credentials};
use crate::engine::session::{last_hooks, startup};
use crate::model::host::renewal::{Dates, KUBELET_CLIENT, SOON};
use crate::model::upgrade::past_run::run_id;
use crate::plan::Maintenance;
use crate::planner;
use crate::ports::Transfer;

pub async fn renew_dry_run(view: View<'_>, plan: &Plan, own: Checkpoint, with_commands: bool) -> Ending {
    borrow_credentials(view, plan, &own.progress).await;
    match OfflineRenewal::find(view, plan, &own).await? {
        Some(offline) => dry_run::show(view, &offline.plan, &offline.assessment, Some(&offline.hop), with_commands),
        None => maintenance::dry_run(view, plan, Maintenance::Renew, own, with_commands).await,
    }
}

pub async fn renew(
    world: World<'_>,
    plan: &Plan,
    caller: &Caller,
    stop: &StopConditions,
    interrupt: impl Future<Output = ()>,
) -> Ending {
    let (mut interrupt, own) = (pin!(interrupt), startup::own_checkpoint(world)?);
    let had_expired = world.cluster.credentials_have_expired();
    let look = async {
        borrow_credentials(world.view(), plan, &own.progress).await;
        let offline = OfflineRenewal::find(world.view(), plan, &own).await?;
        match &offline {
            Some(offline) => offline.confirm(world).await,
            None => Ok(()),
        }
        .map(|()| offline)
    };
    if let Some(offline) = unless_interrupted(&mut interrupt, Box::pin(look)).await? {
        let run = Box::pin(offline.run(world, caller, &own.progress));
        let ending = match until_interrupted(interrupt, Cause::Interrupted, run).await {
            Ok((summary, renewed)) => Ok(conclude(world, plan, summary, renewed, had_expired).await),
            Err(mut error) => {
                error.is_resumable = error.cause.outcome() != Outcome::Locked;
                Err(error)
            }
        };
        return last_hooks::run(world, &offline.plan, &offline.hop, ending).await;
    }

    let (mut run, assessment) =
        maintenance::begin((world, caller, stop), plan, Maintenance::Renew, &mut interrupt).await?;
    let renewed = Renewed::of(&assessment.execution.targets, &assessment.inventory);
    // What has expired cannot wait for a window.
    run.plan.window.take_if(|_| assessment.inventory.has_expired());
    let question =
        format!("Renew {} at {}?", words::count(renewed.dates.len(), "certificate"), renewed.config.own_server);
    unless_interrupted(&mut interrupt, run.confirm(&assessment, &question)).await?;
    match run.carry_out(assessment, interrupt).await? {
        summary if summary.outcome == Outcome::Renewed => {
            Ok(conclude(world, plan, summary, renewed, had_expired).await)
        }
        summary => Ok(summary),
    }
}

/// Shows the new dates, and hands over an admin.conf if the operator's own certificate is at its end.
async fn conclude(world: World<'_>, plan: &Plan, mut summary: Summary, renewed: Renewed, had_expired: bool) -> Summary {
    let Renewed { targets, dates, config } = renewed;
    let of_node = async |node: &Target| {
        let before: Vec<&Dates> = dates.iter().filter(|dates| dates.node == node.name).collect();
        let read = async { Scope::on(&node.name).over(world.machines.certificates(&node.login, &config)).await.ok() };
        let now = if before.is_empty() { None } else { read.await }.unwrap_or_default();
        // A kubelet's client certificate may have moved out of its kubeconfig.
        let after = |file: &str| {
            let moved = || now.get(KUBELET_CLIENT).filter(|_| file.contains("kubelet"));
            Some(now.0.iter().find(|own| own.file == file).or_else(moved)?.certificate.expiry)
        };
        before.into_iter().map(|dates| Dates { after: after(&dates.file), ..dates.clone() }).collect::<Vec<_>>()
    };
    let certificates = stream::iter(targets.iter().map(&of_node)).buffered(HOSTS_AT_ONCE).concat().await;
    world.events.emit(Event::Certificates { certificates });

    let now = world.clock.now();
    let is_at_its_end = had_expired || config.own_expiry.is_some_and(|expiry| expiry.duration_since(now) < SOON);
    let first = targets.iter().find(|node| node.is_control_plane());
    if let Some(first) = first.filter(|_| is_at_its_end && plan.settings.ssh.tunnel != Some(true)) {
        let hop = Hop { run: run_id(now, 0), ..planner::renew::offline_hop(plan.version) };
        let directory = backup_dir(world.machines, plan, &hop);
        let source = match world.machines.download(&first.login, &hop, Transfer::AdminConf, &directory).await {
            Ok(()) => directory.join("admin.conf").display().to_string(),
            Err(_) => format!("/etc/kubernetes/admin.conf on {}", first.name),
        };
        let state = if had_expired { "has expired" } else { "expires soon" };
        summary.hint =
            Some(format!("The certificate in your own kubeconfig {state}. A new kubeconfig is in {source}."));
    }
    summary
}
