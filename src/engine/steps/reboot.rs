//! Reboots the empty machine. Only a new boot ID proves that it has.

use super::leave;
use crate::engine::reconcile;
use crate::engine::run::Run;
use crate::engine::wait::{Halt, not_yet};
use crate::model::host::{ControlPlane, NoAccess};
use crate::model::problem::Problem;
use crate::model::step::Way;
use crate::route::Target;

pub async fn run(run: &Run<'_>, node: &Target) -> Result<(), Problem> {
    let (machines, old_boot) = (run.world.machines, run.memory(node)?.machine.boot_id);
    let mut asked = false;
    let rebooted = async || {
        let facts = machines.facts(&node.login, &run.config).await.map_err(|no_access| match no_access {
            NoAccess::Stranger(_) => Halt::from(no_access),
            // A machine on its way up or down refuses logins in every way that there is.
            _ => not_yet("the machine is not back yet"),
        })?;
        if facts.machine.boot_id != old_boot {
            return Ok(());
        }
        if !asked {
            may_go_down(run, node).await?;
            reconcile::check_drained(run, node).await?;
            machines.reboot(&node.login, &old_boot).await?;
            asked = true;
        }
        machines.hang_up(&node.login).await;
        Err(not_yet("the machine has not gone down yet"))
    };
    run.wait(node).until(rebooted).await?;
    run.recognise(node).await
}

/// A control plane that goes in place is still a member of etcd when its machine goes down.
pub async fn may_go_down(run: &Run<'_>, node: &Target) -> Result<(), Problem> {
    can_be_spared(run, node, run.memory(node)?.control_plane.as_ref()).await
}

pub async fn can_be_spared(run: &Run<'_>, node: &Target, listens: Option<&ControlPlane>) -> Result<(), Problem> {
    let others = run.control_planes().iter().any(|other| other.name != node.name);
    match listens.filter(|_| node.way() == Way::InPlace && run.config.has_local_etcd() && others) {
        Some(listens) => run.wait(node).until(async || leave::hand_over_etcd(run, node, listens).await).await,
        None => Ok(()),
    }
}
