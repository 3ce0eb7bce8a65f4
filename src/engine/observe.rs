//! Observing a cluster and its machines, all at once. Nothing here can write.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::{StreamExt, stream};

use super::wait::Wait;
use crate::model::config::ClusterConfig;
use crate::model::event::{Event, Outcome, Summary};
use crate::model::host::{Generated, NoAccess, Supply};
use crate::model::inventory::{Inventory, Machine};
use crate::model::node::Role;
use crate::model::problem::Problem;
use crate::model::progress::{Progress, Subject};
use crate::model::quorum::Members;
use crate::plan::Plan;
use crate::preflight::{nodes, versions};
use crate::route::{Route, Target};
use crate::world::{Answer, Fault, View};

/// How long the API may stay silent before a command that has not begun gives up.
const API_PATIENCE: Duration = Duration::from_secs(20);
pub const HOSTS_AT_ONCE: usize = 32;

/// What a checkpoint must be about to be this plan's.
pub async fn identify(view: View<'_>, plan: &Plan) -> Result<Subject, Summary> {
    Ok(subject(&read(view, API_PATIENCE, async || view.cluster.config().await).await?, plan))
}

pub fn subject(config: &ClusterConfig, plan: &Plan) -> Subject {
    Subject { cluster: config.id.clone(), targets: plan.stops.clone() }
}

/// A first read of the cluster. Where RBAC is what stops it, that is a finding.
async fn read<T>(view: View<'_>, limit: Duration, call: impl AsyncFn() -> Answer<T>) -> Result<T, Summary> {
    let problem = match Wait::new(view.events, None, limit).until(async || Ok(call().await?)).await {
        Ok(answer) => return Ok(answer),
        Err(problem) => problem,
    };
    if let Some(finding) = view.cluster.denied().await.ok().as_deref().and_then(nodes::permission) {
        view.events.emit(Event::Finding(finding));
        return Err(Outcome::Blocked.because(Problem::new("1 blocker in the way").detail("nothing has been changed")));
    }
    let hint =
        "Check the kubeconfig and its context: `kubectl -n kube-system get configmap kubeadm-config` should work.";
    Err(Outcome::Failed.because(problem.during("cannot read the cluster").hint(hint)))
}

/// What the API says. The machines come later, once it is known which of them matter.
pub async fn cluster(view: View<'_>, plan: &Plan) -> Result<Inventory, Summary> {
    let cluster = view.cluster;
    let (config, denied) =
        read(view, API_PATIENCE, async || tokio::try_join!(cluster.config(), cluster.denied())).await?;
    let state = read(view, plan.timeouts.ready, async || cluster.state().await).await?;
    let (volumes, webhooks) =
        read(view, plan.timeouts.ready, async || tokio::try_join!(cluster.volumes(), cluster.webhooks())).await?;
    Ok(Inventory { state, config, denied, volumes, webhooks, now: jiff::Timestamp::now(), ..Inventory::default() })
}

pub async fn machines(
    view: View<'_>,
    plan: &Plan,
    route: &Route,
    inventory: &Inventory,
    progress: &Progress,
) -> BTreeMap<String, Result<Machine, NoAccess>> {
    let config = &inventory.config;
    let may_jump = versions::jump(inventory.starting_version(), plan.version).is_none();
    let staged: BTreeSet<&String> = route.staged().map(|target| &target.name).collect();
    // Naming a control plane's images takes the target's kubeadm, so one machine does it for all.
    // The others are staged before anything changes anyway.
    let first = route.staged().find(|target| target.is_control_plane()).map(|target| &target.name);
    let look = async |target: &Target| {
        let (name, login) = (&target.name, &target.login);
        let facts = view.machines.facts(login, config).await?;
        let is_right =
            if target.is_successor() { facts.prior_use() } else { facts.mismatch(name, config, None) }.is_none();
        let upcoming = target.is_due() && !progress.is_unsettled(name) && may_jump && is_right;
        let generated = async {
            if upcoming { view.machines.generated(login, name, &facts, config).await } else { Ok(Generated::default()) }
        };
        // A machine that gives way gets no packages, but its kubelet's flags go to its successor.
        let needs_supply = upcoming && (staged.contains(name) || !plan.is_preinstalled());
        let supply = async {
            if needs_supply {
                view.machines
                    .supply(
                        login,
                        if first == Some(name) { Role::ControlPlane } else { Role::Worker },
                        plan.version,
                        &facts,
                        config,
                    )
                    .await
            } else {
                Ok(Supply::default())
            }
        };
        // The metric is each API server's own, and its absence proves nothing anyway.
        let asks =
            upcoming && facts.control_plane.is_some() && plan.version.minors_above(inventory.starting_version()) > 0;
        let deprecated =
            async { if asks { view.machines.deprecated_apis(login).await.unwrap_or_default() } else { Vec::new() } };
        let (generated, supply, deprecated_apis) = tokio::join!(generated, supply, deprecated);
        let generated = generated.or_else(|fault| {
            refusal(fault).map(|reason| Generated { failure: Some(reason), ..Generated::default() })
        })?;
        let mut supply = supply
            .or_else(|fault| refusal(fault).map(|reason| Supply { missing: vec![reason], ..Supply::default() }))?;
        if !staged.contains(name) {
            supply.missing.clear();
        }
        Ok(Machine { facts, generated, supply, deprecated_apis })
    };
    let is_away = |target: &Target| {
        target.course.dead || progress.half_done(&target.name).is_some_and(|turn| turn.machine_may_be_away())
    };
    let matters = |target: &&Target| {
        !is_away(target)
            && (target.is_due() || (target.is_control_plane() && inventory.state.nodes.contains_key(&target.name)))
    };
    let looks = route.targets.iter().filter(matters).chain(route.staged().filter(|target| target.is_successor()));
    stream::iter(looks.map(async |target| (target.name.clone(), look(target).await)))
        .buffer_unordered(HOSTS_AT_ONCE)
        .collect()
        .await
}

fn refusal(fault: Fault) -> Result<String, NoAccess> {
    match fault {
        Fault::Refused(reason) => Ok(reason),
        Fault::Unknown(reason) => Err(NoAccess::Unreachable(reason)),
    }
}

pub async fn etcd(
    view: View<'_>,
    targets: &[Target],
    inventory: &Inventory,
    progress: &Progress,
) -> Option<Result<Members, String>> {
    let mut answer = None;
    let settled = |target: &&Target| inventory.config.has_local_etcd() && !progress.is_unsettled(&target.name);
    for target in targets.iter().filter(|target| is_trusted_control_plane(target, inventory, progress)).filter(settled)
    {
        match view.etcd.members(&target.login, &inventory.config).await {
            Ok(members) => return Some(Ok(members)),
            Err(fault) => answer = Some(Err(fault.to_string())),
        }
    }
    answer
}

/// Whether its machine answered, and proved to be who the plan says.
pub fn is_trusted_control_plane(target: &Target, inventory: &Inventory, progress: &Progress) -> bool {
    let machine = inventory.machine(&target.name).filter(|_| target.is_control_plane());
    machine.is_some_and(|machine| {
        machine.facts.mismatch(&target.name, &inventory.config, progress.memory(&target.name)).is_none()
    })
}
