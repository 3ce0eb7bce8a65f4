//! With the API down there is no Lease to take. The journal's owner may still lock a control plane, see
//! its job to its end, and start again what the run has stopped: neither can do harm twice.

use super::lease::Caller;
use super::locks::with_locks;
use crate::engine::assessment::gather_facts::{SURELY_DOWN, api_answers};
use crate::engine::prelude::*;
use crate::engine::steps::shared::jobs::job_has_ended;
use crate::model::host::Restart;
use crate::model::k8s::Role;

pub const COMEBACK: Duration = Duration::from_mins(3);

pub async fn recover(world: World<'_>, plan: &Plan, caller: &Caller, progress: &Progress) -> Result<(), Error> {
    let Some(hop) = &progress.hop else { return Ok(()) };
    let mut in_hand = progress.unsettled().filter(|(name, upgrade)| {
        upgrade.plan.role == Role::ControlPlane && !upgrade.plan.dead && !plan.selection.dead.contains(name)
    });
    let Some((name, upgrade)) = in_hand.next() else { return Ok(()) };
    if api_answers(world.view(), SURELY_DOWN).await {
        return Ok(());
    }
    let node = Target::of(name, upgrade.plan.clone(), plan, progress);
    let tell = |message: String| world.events.emit(Event::Notice { node: Some(name.clone()), message });
    tell("the API is down, and this control plane is unfinished: looking at it over SSH".to_owned());
    let question = format!("The API is down. Wait for the jobs on {name}, and start what the run has stopped there?");
    world.operator.confirm(&question).await?;
    let revived = async {
        facts(world, plan, &node).await?;
        with_locks(world, caller, std::slice::from_ref(&node), async |_| revive(world, plan, hop, &node, upgrade).await)
            .await
    };
    match revived.await {
        Ok(()) => drop(api_answers(world.view(), COMEBACK.min(plan.timeouts.ready)).await),
        Err(error) if error.cause.outcome() == Outcome::Locked => return Err(error),
        Err(error) => tell(format!("it cannot be helped from here: {error}")),
    }
    Ok(())
}

/// A job's files, and the manifests that were set aside, are under the run's ID: on any other
/// machine there is nothing to find.
async fn revive(world: World<'_>, plan: &Plan, hop: &Hop, node: &Target, upgrade: &NodeProgress) -> Result<(), Error> {
    let (machines, wait) = (world.machines, |limit: Duration| Wait::new(world.events, Some(&node.name), limit));
    outlast_jobs(world, plan, hop, node).await?;
    if upgrade.open_in_service().is_some()
        || upgrade.steps.is_open(NodeStep::Leave)
        || upgrade.steps.is_open(NodeStep::Restart)
    {
        wait(COMEBACK).until(async || Ok(machines.start_control_plane(&node.login, hop).await?)).await?;
    }
    if upgrade.steps.is_open(NodeStep::Configure)
        && matches!(machines.job(&node.login, hop, JobName::Configure).await, Ok(JobState::Failed(_)))
    {
        let undo = async || {
            Ok(machines.run(&node.login, hop, Job::Configure { node: &node.name, new: None }, false, &|_| ()).await?)
        };
        wait(plan.timeouts.kubeadm).until(undo).await?;
    }
    // It may have left no kubelet running, and only the job can start the old one.
    if upgrade.steps.is_open(NodeStep::Restart)
        && matches!(machines.job(&node.login, hop, JobName::Restart).await, Ok(JobState::Failed(_)))
        && matches!(machines.api_server(&node.login).await, Err(Fault::Refused(_)))
    {
        let restart = Restart::of(Role::ControlPlane, &facts(world, plan, node).await?, None, hop.to);
        let start = async || Ok(machines.run(&node.login, hop, Job::Restart(&restart), false, &|_| ()).await?);
        wait(plan.timeouts.kubeadm).until(start).await?;
    }
    Ok(())
}

pub async fn facts(world: World<'_>, plan: &Plan, node: &Target) -> Result<Facts, Error> {
    let attempt = async || Ok(world.machines.facts(&node.login, &ClusterConfig::default()).await?);
    Wait::new(world.events, Some(&node.name), COMEBACK.min(plan.timeouts.ready)).until(attempt).await
}

/// Those that stop a control plane's components.
pub async fn outlast_jobs(world: World<'_>, plan: &Plan, hop: &Hop, node: &Target) -> Result<(), Error> {
    for job in [
        JobName::Retag,
        JobName::Etcd,
        JobName::Upgrade,
        JobName::Restart,
        JobName::Join,
        JobName::Configure,
        JobName::Reload,
    ] {
        let has_ended = async || job_has_ended(world.machines, node, hop, job).await;
        Wait::new(world.events, Some(&node.name), plan.timeouts.kubeadm).until(has_ended).await?;
    }
    Ok(())
}
