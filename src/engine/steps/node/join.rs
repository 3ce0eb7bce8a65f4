//! `kubeadm join`. It has no rollback of its own, so a failed one is cleared before the next.

use super::{delete, drain, leave, ready, register};
use crate::engine::slow::LastLine;
use crate::engine::steps::prelude::*;
use crate::engine::steps::shared::reconcile::Reconciled;
use crate::model::upgrade::NodePhase;
use crate::ports::{Join, Reset};

const TRIES: usize = 2;

pub async fn run(cx: &Context<'_>, node: &Target) -> Result<(), Error> {
    let saved = cx.saved(node)?;
    let mut tries = 0;
    loop {
        let last_line = LastLine::default();
        let attempts = async || attempt(cx, node, &saved, &mut tries, &last_line).await;
        let ended = jobs::until_it_ends(cx, Some(node), node, JobName::Join, &last_line, attempts).await?;
        let Err(log) = ended else { return Ok(()) };
        // kubeadm may have failed at its very end, and left a node that serves.
        let reconciled = cx.wait(node).until(async || reconcile::check(cx, node).await).await?;
        if tries >= TRIES {
            return ready::explained(cx, node, Err(Cause::Refused { reason: log }.into())).await;
        }
        let message = format!("clearing a failed join, to try again: {}", log.lines().next().unwrap_or_default());
        cx.notice(Some(node), message);
        if reconciled.phase == NodePhase::InService {
            drain::run(&cx.for_step(NodeStep::Drain), node).await?;
        }
        if node.is_control_plane() {
            leave::run(cx, node).await?;
        }
        let clear = Job::Clear(Reset::of(&saved, &cx.config));
        jobs::run_if(cx, Some(node), node, clear, async || reconcile::check_drained(cx, node).await).await?;
    }
}

/// Starts the job if it has never run. Ends with how the job ended.
async fn attempt(
    cx: &Context<'_>,
    node: &Target,
    saved: &SavedNode,
    tries: &mut usize,
    last_line: &LastLine,
) -> Result<Result<(), String>, Halt> {
    let (cluster, machines) = (cx.world.cluster, cx.world.machines);
    let Reconciled { phase, seen, .. } = reconcile::check(cx, node).await?;
    if seen.machine.is_none() {
        hosts::recognise(cx, node).await?;
        return Err(not_yet("the machine does not say what is on it"));
    }
    match machines.job(&node.login, &cx.hop, JobName::Join).await? {
        JobState::Succeeded if phase == NodePhase::Reset => {
            return Ok(Err("the machine has been reset since".to_owned()));
        }
        JobState::Succeeded => return Ok(Ok(())),
        JobState::Failed(log) => return Ok(Err(log)),
        JobState::Running(line) => return Err(not_yet(format!("kubeadm join is still running: {line}"))),
        JobState::NotStarted if phase == NodePhase::Changing => return Err(not_yet("another job is still running")),
        JobState::NotStarted if phase != NodePhase::Reset => {
            return Ok(Err(format!("{} has been joined by hand, and is not healthy", node.name)));
        }
        JobState::NotStarted => {}
    }
    if let Some(used) = cluster.node(&node.name).await?.filter(|live| live.kubelet.is_some()) {
        delete::attempt(cx, node, &used.uid).await?;
    }
    let mut stale_cidrs = Vec::new();
    // A replacement registers itself, so that its cloud can initialise it.
    if !node.is_replacement() {
        register::attempt(cx, node, saved).await?;
        let cidrs = cluster.node(&node.name).await?.map(|live| live.pod_cidrs).unwrap_or_default();
        stale_cidrs.extend(saved.pod_cidrs.iter().filter(|cidr| !cidrs.contains(cidr)).cloned());
    }
    let (overrides, server) = &settings::for_join(cx, node, saved).await?;
    let join = Join {
        overrides,
        server,
        node: &node.name,
        token: cluster.issue_token(&cx.hop, &node.name).await?,
        cri_socket: saved.cri_socket.as_deref(),
        kubelet_flags: &saved.kubelet_flags,
        control_plane: saved.control_plane.as_ref(),
        stale_cidrs: &stale_cidrs,
        config: &cx.config,
    };
    *tries += 1;
    match jobs::attempt(cx, node, Job::Join(&join), last_line).await {
        Ok(()) => Ok(Ok(())),
        Err(Halt::Failed(error)) => Ok(Err([vec![error.to_string()], error.details].concat().join("\n"))),
        Err(unknown) => Err(unknown),
    }
}

pub fn commands(list: &mut CommandList<'_>, node: &Target) {
    let (new, work) = (&machine_after(node), list.work.clone());
    list.runs(API, format!("POST {TOKENS}"));
    list.may_run(new, "ip link delete …");
    list.add(new, format!("tar -xpf {work}/private/kept.tar …"), node.is_dead());
    list.may_run(new, "systemctl daemon-reload");
    if node.is_control_plane() {
        list.may_run(new, format!("kubeadm init phase certs … --config {work}/private/joining/certificates.yaml"));
    }
    list.runs(new, format!("kubeadm join --config {work}/private/joining/config.json"));
    list.may_run(new, "systemctl restart kubelet");
    if node.is_control_plane() {
        list.may_run(new, "kubeadm certs renew super-admin.conf");
    }
}
