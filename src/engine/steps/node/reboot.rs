//! Reboots the empty machine. Only a new boot ID proves that it has.

use super::leave;
use crate::engine::steps::prelude::*;
use crate::model::host::{ControlPlane, NoAccess};
use crate::plan::Reboot;

pub async fn run(cx: &Context<'_>, node: &Target) -> Result<(), Error> {
    let (machines, old_boot) = (cx.world.machines, cx.saved(node)?.machine.boot_id);
    let is_optional = cx.plan.settings_of(node.pool()).reboot == Reboot::IfNeeded;
    if cx.progress().nodes.get(&node.name).is_some_and(|own| own.needs_no_reboot) {
        return Ok(());
    }
    let mut asked = false;
    let rebooted = async || {
        let facts = machines.facts(&node.login, &cx.config).await.map_err(|no_access| match no_access {
            NoAccess::HostKeyMismatch(_) => Halt::from(no_access),
            // A machine on its way up or down refuses logins in every way that there is.
            _ => not_yet("the machine is not back yet"),
        })?;
        if facts.machine.boot_id != old_boot {
            return Ok(());
        }
        if !asked && is_optional {
            let Some(reason) = machines.reboot_due(&node.login).await? else {
                cx.notice(Some(node), "its operating system asks for no reboot");
                return Ok(cx.record(Record::NoReboot { node: node.name.clone() })?);
            };
            cx.notice(Some(node), format!("a reboot is due: {reason}"));
        }
        if !asked {
            may_go_down(cx, node).await?;
            reconcile::check_drained(cx, node).await?;
            machines.reboot(&node.login, &old_boot).await?;
            asked = true;
        }
        machines.hang_up(&node.login).await;
        Err(not_yet("the machine has not gone down yet"))
    };
    cx.wait(node).until(rebooted).await?;
    hosts::recognise(cx, node).await
}

/// A control plane that goes in place is still a member of etcd when its machine goes down.
pub async fn may_go_down(cx: &Context<'_>, node: &Target) -> Result<(), Error> {
    can_be_spared(cx, node, cx.saved(node)?.control_plane.as_ref().filter(|_| node.strategy() == Strategy::InPlace))
        .await
}

pub async fn can_be_spared(cx: &Context<'_>, node: &Target, listens: Option<&ControlPlane>) -> Result<(), Error> {
    let others = cx.control_planes().iter().any(|other| other.name != node.name);
    match listens.filter(|_| cx.config.has_local_etcd() && others) {
        Some(listens) => cx.wait(node).until(async || leave::hand_over_etcd(cx, node, listens).await).await,
        None => Ok(()),
    }
}

pub fn commands(list: &mut CommandList<'_>, node: &Target) {
    list.hand_over(node);
    let is_optional = list.plan.settings_of(node.pool()).reboot == Reboot::IfNeeded;
    list.add(&node.name, "systemd-run … systemctl reboot", is_optional);
}
