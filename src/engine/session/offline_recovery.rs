//! With the API down there is no Lease to take. The journal's owner may still see a control
//! plane's job to its end, and start again what the run has stopped: neither can do harm twice.

use crate::engine::prelude::*;
use crate::engine::steps::shared::jobs::job_has_ended;
use crate::model::host::Restart;
use crate::model::k8s::Role;

/// An election, or a load balancer's health check, is over sooner.
const SURELY_DOWN: Duration = Duration::from_secs(12);
const COMEBACK: Duration = Duration::from_mins(3);

pub async fn recover(world: World<'_>, plan: &Plan, progress: &Progress) -> Result<(), Error> {
    let Some(hop) = &progress.hop else { return Ok(()) };
    let mut in_hand = progress.unsettled().filter(|(name, upgrade)| {
        upgrade.plan.role == Role::ControlPlane && !upgrade.plan.dead && !plan.selection.dead.contains(name)
    });
    let Some((name, upgrade)) = in_hand.next() else { return Ok(()) };
    let answers = async |limit: Duration| {
        Wait::new(world.events, None, limit).until(async || world.cluster.probe().await.map_err(not_yet)).await.is_ok()
    };
    if answers(SURELY_DOWN).await {
        return Ok(());
    }
    let node = Target::of(name, upgrade.plan.clone(), plan, progress);
    let tell = |message: String| world.events.emit(Event::Notice { node: Some(name.clone()), message });
    tell("the API is down, and this control plane is unfinished: looking at it over SSH".to_owned());
    let question = format!("The API is down. Wait for the jobs on {name}, and start what the run has stopped there?");
    world.operator.confirm(&question).await?;
    match revive(world, plan, hop, &node, upgrade).await {
        Ok(()) => drop(answers(COMEBACK.min(plan.timeouts.ready)).await),
        Err(error) => tell(format!("it cannot be helped from here: {error}")),
    }
    Ok(())
}

/// A job's files, and the manifests that were set aside, are under the run's ID: on any other
/// machine there is nothing to find.
async fn revive(world: World<'_>, plan: &Plan, hop: &Hop, node: &Target, upgrade: &NodeProgress) -> Result<(), Error> {
    let (machines, wait) = (world.machines, |limit: Duration| Wait::new(world.events, Some(&node.name), limit));
    let reachable = async || Ok(machines.facts(&node.login, &ClusterConfig::default()).await?);
    wait(COMEBACK.min(plan.timeouts.ready)).until(reachable).await?;
    for job in [JobName::Etcd, JobName::Upgrade, JobName::Restart, JobName::Join] {
        wait(plan.timeouts.kubeadm).until(async || job_has_ended(machines, node, hop, job).await).await?;
    }
    if [NodeStep::Leave, NodeStep::Etcd, NodeStep::Upgrade, NodeStep::Restart]
        .into_iter()
        .any(|step| upgrade.steps.is_open(step))
    {
        wait(COMEBACK).until(async || Ok(machines.start_control_plane(&node.login, hop).await?)).await?;
    }
    // It may have left no kubelet running, and only the job can start the old one.
    if upgrade.steps.is_open(NodeStep::Restart)
        && matches!(machines.job(&node.login, hop, JobName::Restart).await, Ok(JobState::Failed(_)))
        && matches!(machines.api_server(&node.login).await, Err(Fault::Refused(_)))
    {
        let restart = Restart::of(Role::ControlPlane, &wait(COMEBACK).until(reachable).await?, None, hop.to);
        let start = async || Ok(machines.run(&node.login, hop, Job::Restart(&restart), &|_| ()).await?);
        wait(plan.timeouts.kubeadm).until(start).await?;
    }
    Ok(())
}
