//! Brings the workers into a restored cluster, and its Nodes into line with the machines that there are.

use futures::{StreamExt, TryStreamExt, stream};

use crate::engine::assessment::gather_facts::HOSTS_AT_ONCE;
use crate::engine::steps::node::ready;
use crate::engine::steps::prelude::*;
use crate::engine::steps::shared::restoring;
use crate::model::host::backup::BackupFiles;
use crate::model::k8s::PodPhase;
use crate::model::upgrade::CsiDrivers;
use crate::planner;

pub async fn run(cx: &Context<'_>) -> Result<(), Error> {
    let one = async |node: &Target| {
        if !node.is_control_plane() {
            restoring::prepare(cx, node, &BackupFiles::default()).await?;
            jobs::run(cx, None, node, Job::Stop).await?;
            restoring::restore(cx, node, None).await?;
        }
        ready::explained(cx, node, cx.wait(None).until(async || has_caught_up(cx, node).await).await).await?;
        restoring::close_hooks(cx, node, |moment| *moment != Moment::Attach || !node.is_control_plane()).await
    };
    let all = cx.targets.included.iter().map(|node| hosts::on(node, one(node)));
    stream::iter(all).buffer_unordered(HOSTS_AT_ONCE).try_collect::<()>().await?;
    let progress = cx.progress();
    for (old, new) in planner::restore::replacements(&progress) {
        cx.wait(None).until(async || hand_on(cx, &old, &new).await).await?;
    }
    if !cx.plan.selection.dead.is_empty() {
        cx.wait(None).until(async || remove_dead_members(cx).await).await?;
    }
    let is_gone = |name: &&String| cx.targets.included.iter().all(|node| node.name != **name);
    for name in cx.plan.selection.dead.iter().chain(progress.lineage.departed.keys()).filter(is_gone) {
        cx.wait(None).until(async || delete_node(cx, name).await).await?;
    }
    Ok(())
}

/// The snapshot says of every Node and pod what was true then, until the kubelet has said otherwise.
async fn has_caught_up(cx: &Context<'_>, node: &Target) -> Result<(), Halt> {
    let (machines, name) = (cx.world.machines, &node.name);
    require(machines.installation(&node.login, &cx.hop).await?.kubelet_runs, || {
        format!("{name}'s kubelet does not run")
    })?;
    let state = cx.state().await?;
    let has_reported =
        state.nodes.get(name).is_some_and(|live| live.ready && live.kubelet.is_some_and(|own| own <= cx.hop.to));
    require(has_reported, || format!("{name} is not Ready at {} yet", cx.hop.to))?;
    let serving: Vec<Pod> =
        state.pods.on(name).filter(|pod| pod.serves() && pod.phase == PodPhase::Running).cloned().collect();
    drop(state);
    let ended = machines.ended_containers(&node.login, &serving).await?;
    require(ended.is_empty(), || format!("{name}'s kubelet has not reported on {} yet", words::some(&ended)))
}

/// The snapshot has only the Node that a machine has replaced, and the kubelet has registered a bare one.
async fn hand_on(cx: &Context<'_>, old: &str, new: &str) -> Result<(), Halt> {
    let (live, machine) = (cx.world.cluster.node(old).await?, cx.targets.included.iter().find(|node| node.name == new));
    let Some((live, machine)) = live.zip(machine) else { return Ok(()) };
    let facts = cx.world.machines.facts(&machine.login, &cx.config).await?;
    let saved =
        SavedNode::of(&live, &Facts::default(), &ClusterState::default(), CsiDrivers::new()).handed_to(&facts, None);
    nodes::edit(cx, machine, |metadata| saved.restore(metadata)).await?;
    cx.notice(None, format!("{new} has replaced {old} since the snapshot, and has its labels and taints again"));
    Ok(())
}

/// For a control plane that has died since `start`.
async fn remove_dead_members(cx: &Context<'_>) -> Result<(), Halt> {
    let (through, members) = hosts::etcd_members(cx, None).await?;
    for member in members.0.iter().filter(|member| cx.plan.selection.dead.contains(&member.name)) {
        cx.world.etcd.remove_member(&through.login, member.id, &cx.config).await?;
    }
    Ok(())
}

/// With its pods, which no kubelet would ever confirm to have ended.
async fn delete_node(cx: &Context<'_>, name: &str) -> Result<(), Halt> {
    let cluster = cx.world.cluster;
    if let Some(live) = cluster.node(name).await? {
        cluster.delete_node(name, &live.uid).await?;
        cx.notice(None, format!("the Node {name} is deleted: its machine is gone"));
    }
    for pod in cluster.pods_on(name).await? {
        cluster.delete_pod(&pod).await?;
    }
    Ok(())
}

pub fn commands(list: &mut CommandList<'_>) {
    let execution = list.execution;
    for node in execution.due().filter(|node| !node.is_control_plane() && !node.is_dead()) {
        restoring::prepare_commands(list, node);
        restoring::restore_commands(list, node);
    }
    for node in list.control_planes.clone().into_iter().filter(|_| execution.targets.iter().any(Target::is_dead)) {
        list.may_run(&node.name, "curl …/v3/cluster/member/remove");
    }
    for command in ["PATCH /api/v1/nodes/…", "DELETE /api/v1/nodes/…", "DELETE /api/v1/namespaces/…/pods/…"] {
        list.may_run(API, command);
    }
}
