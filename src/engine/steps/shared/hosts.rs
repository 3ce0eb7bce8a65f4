//! Questions to the machines that several steps ask.

use crate::engine::prelude::*;
use crate::model::host::NoAccess;
use crate::model::k8s::Members;

/// Waits for a machine that a hook has just made or remade. This is the one moment at which a
/// host key may be new.
pub async fn await_new(cx: &Context<'_>, node: &Target, key_may_be_new: bool) -> Result<Facts, Error> {
    let machines = cx.world.machines;
    machines.hang_up(&node.login).await;
    let attempt = async || {
        let login = node.clone().with_host_key(&cx.progress()).login;
        match machines.facts(&login, &cx.config).await {
            Err(NoAccess::HostKeyMismatch(_)) if key_may_be_new => {
                let (host, key) = (&login.address.host, machines.host_key(&login).await?);
                cx.notice(Some(node), format!("{host} has a new host key, which your known_hosts lacks: {key}"));
                cx.record(Record::HostKey { node: node.name.clone(), key })?;
                Err(not_yet("logging in"))
            }
            // Its first boot may not have set up the user yet.
            Err(no_access @ (NoAccess::Denied(_) | NoAccess::NotRoot(_))) => Err(not_yet(no_access)),
            facts => Ok(facts?),
        }
    };
    cx.wait(node).until(attempt).await
}

pub async fn facts(cx: &Context<'_>, node: &Target) -> Result<Facts, Error> {
    cx.wait(node).until(async || Ok(cx.world.machines.facts(&node.login, &cx.config).await?)).await
}

/// The machine's facts, once it has proved to be this node of this cluster.
pub async fn confirm(cx: &Context<'_>, node: &Target) -> Result<Facts, Error> {
    let facts = facts(cx, node).await?;
    refuse_mismatch(node, facts.mismatch(&node.name, &cx.config, cx.progress().machine(&node.name)))?;
    Ok(facts)
}

/// Sees that it is still the machine that the checkpoint has.
pub async fn recognise(cx: &Context<'_>, node: &Target) -> Result<(), Error> {
    let machine = cx.wait(node).until(async || Ok(cx.world.machines.identify(&node.login).await?)).await?;
    refuse_mismatch(node, machine.mismatch(&cx.saved(node)?.machine))
}

pub fn refuse_mismatch(node: &Target, mismatch: Option<String>) -> Result<(), Error> {
    let Some(mismatch) = mismatch else { return Ok(()) };
    Err(Cause::WrongHost { host: node.login.address.clone(), node: node.name.clone(), mismatch }.into())
}

/// For a step of the cluster's, whose errors do not say where they happened.
pub async fn on<T>(node: &Target, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    Scope::on(&node.name).over(work).await.map_err(|error| error.during(During::OnMachine { node: node.name.clone() }))
}

/// `configure` and `renew` leave a dead control plane's member in etcd, and do not count on it.
pub fn living(cx: &Context<'_>, mut members: Members) -> Members {
    let is_left = |name: &String| cx.hop.kind.keeps_versions() && cx.plan.selection.dead.contains(name);
    members.0.retain(|member| member.trouble.is_none() || !is_left(&member.name));
    members
}

/// etcd's members, from whichever control plane other than `except` answers first.
pub async fn etcd_members(cx: &Context<'_>, except: Option<&Target>) -> Result<(Target, Members), Halt> {
    let mut halt = Cause::NoOtherControlPlane.into();
    for through in cx.control_planes().into_iter().filter(|own| except.is_none_or(|except| except.name != own.name)) {
        match cx.world.etcd.members(&through.login, &cx.config).await {
            Ok(members) => return Ok((through, living(cx, members))),
            Err(fault) => halt = not_yet(format!("etcd does not answer on {}: {fault}", through.name)),
        }
    }
    Err(halt)
}
