//! Observing a cluster and its machines, all at once. Nothing here can write.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::{StreamExt, stream};

use super::generate;
use super::wait::{Wait, not_yet};

use crate::model::drift::addons::Addon;
use crate::model::event::{Event, Outcome, Summary};
use crate::model::finding::Id;
use crate::model::host::{Generated, NoAccess, Supply};
use crate::model::inventory::{Inventory, Machine, Trial};
use crate::model::pod::WorkloadId;

use crate::log::Scope;
use crate::model::progress::Progress;
use crate::model::quorum::Members;
use crate::model::step::Step;
use crate::plan::Plan;
use crate::preflight::{nodes, versions};
use crate::route::{Route, Target};
use crate::world::{Answer, Fault, View};

/// How long the API may stay silent before a command that has not begun gives up.
pub const API_PATIENCE: Duration = Duration::from_secs(30);
/// An election is over sooner.
const ETCD_PATIENCE: Duration = Duration::from_secs(5);
pub const HOSTS_AT_ONCE: usize = 32;

/// A first read of the cluster. Where RBAC is what stops it, that is a finding.
pub async fn read<T>(view: View<'_>, limit: Duration, call: impl AsyncFn() -> Answer<T>) -> Result<T, Summary> {
    let problem = match Wait::new(view.events, None, limit).until(async || Ok(call().await?)).await {
        Ok(answer) => return Ok(answer),
        Err(problem) => problem,
    };
    if let Some(finding) = view.cluster.denied().await.ok().as_deref().and_then(nodes::permission) {
        view.events.emit(Event::Finding(finding));
        return Err(Summary::blocked(1, "nothing has been changed"));
    }
    let hint =
        "Check the kubeconfig and its context: `kubectl -n kube-system get configmap kubeadm-config` should work.";
    Err(Outcome::Failed.because(problem.during("cannot read the cluster").hint(hint)))
}

/// What the API says. The machines come later, once it is known which of them matter.
pub async fn cluster(view: View<'_>, plan: &Plan) -> Result<Inventory, Summary> {
    let cluster = view.cluster;
    let (mut config, denied) =
        read(view, API_PATIENCE, async || tokio::try_join!(cluster.config(), cluster.denied())).await?;
    let state = read(view, plan.timeouts.ready, async || cluster.state().await).await?;
    let (volumes, webhooks) =
        read(view, plan.timeouts.ready, async || tokio::try_join!(cluster.volumes(), cluster.webhooks())).await?;
    // kubeadm would bring back an addon that has been removed.
    for (addon, workload) in Addon::ALL.into_iter().zip([WorkloadId::core_dns(), WorkloadId::kube_proxy()]) {
        let is_left_alone = addon == Addon::CoreDns
            && format!("{}:{}", Id::PinnedImage, addon.object()).parse().is_ok_and(|named| plan.allow.contains(&named));
        if is_left_alone || !state.workloads.contains_key(&workload) {
            config.disable(addon.key());
        }
    }
    Ok(Inventory { state, config, denied, volumes, webhooks, now: jiff::Timestamp::now(), ..Inventory::default() })
}

/// A later hop cannot be tried: the cluster is not at its start yet.
pub async fn machines(
    view: View<'_>,
    plan: &Plan,
    route: &Route,
    inventory: &Inventory,
    progress: &Progress,
    is_forecast: bool,
) -> (BTreeMap<String, Result<Machine, NoAccess>>, Trial) {
    let config = &inventory.config;
    let may_jump = versions::jump(inventory.starting_version(), plan.version).is_none();
    let staged: BTreeSet<&String> = route.staged().map(|target| &target.name).collect();
    // Naming a control plane's images takes the target's kubeadm, so one machine does it for all.
    // The others are staged before anything changes anyway.
    let first = route.staged().find(|target| target.is_control_plane()).map(|target| &target.name);
    let mut serving = route.targets.iter().filter(|target| {
        target.is_control_plane() && target.is_included() && !target.course.dead && !progress.is_unsettled(&target.name)
    });
    let is_tried =
        may_jump && !is_forecast && (first.is_some() || route.has_step(Step::Addons) || route.has_step(Step::Advance));
    let tried = serving.clone().find(|target| target.is_due()).or_else(|| serving.next()).filter(|_| is_tried);
    let trial = OnceCell::new();
    let look = async |target: &Target| {
        let (name, login) = (&target.name, &target.login);
        let facts = view.machines.facts(login, config).await?;
        let is_right =
            if target.is_successor() { facts.prior_use() } else { facts.mismatch(name, config, None) }.is_none();
        let is_due = target.is_due() && !progress.is_unsettled(name) && is_right;
        let upcoming = is_due && may_jump;
        let generated = async {
            if is_due && !target.is_successor() {
                generate::base(view.machines, target, &facts, config).await
            } else {
                Ok(Generated::default())
            }
        };
        let tries = async {
            if is_right && tried.is_some_and(|tried| tried.name == *name) {
                trial
                    .set(generate::trial(view.machines, (target, &facts), (plan, route), inventory, progress).await)
                    .ok();
            }
        };
        // A machine that gives way gets no packages, but its kubelet's flags go to its successor.
        // One that has been staged has answered all of this already.
        let needs_supply =
            upcoming && (staged.contains(name) || !plan.is_preinstalled()) && !progress.has_staged(name, plan.version);
        let supply = async {
            if needs_supply {
                view.machines.supply(login, first == Some(name), plan.version, &facts, config).await
            } else {
                Ok(Supply::default())
            }
        };
        // The metric is each API server's own, and its absence proves nothing anyway.
        let asks =
            upcoming && facts.control_plane.is_some() && plan.version.minors_above(inventory.starting_version()) > 0;
        let deprecated =
            async { if asks { view.machines.deprecated_apis(login).await.unwrap_or_default() } else { Vec::new() } };
        let (generated, supply, deprecated_apis, ()) = tokio::join!(generated, supply, deprecated, Box::pin(tries));
        let generated = generated.or_else(|fault| {
            refusal(fault).map(|reason| Generated { failure: Some(reason), ..Generated::default() })
        })?;
        let mut supply = supply
            .or_else(|fault| refusal(fault).map(|reason| Supply { missing: vec![reason], ..Supply::default() }))?;
        if !staged.contains(name) {
            supply.missing.clear();
            supply.notes.clear();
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
    let hosts =
        stream::iter(looks.map(async |target| (target.name.clone(), Scope::on(&target.name).over(look(target)).await)))
            .buffer_unordered(HOSTS_AT_ONCE)
            .collect()
            .await;
    (hosts, trial.into_inner().unwrap_or_default())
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
    let settled = |target: &&Target| inventory.config.has_local_etcd() && !progress.is_unsettled(&target.name);
    let trusted = targets.iter().filter(|target| is_trusted_control_plane(target, inventory, progress));
    let through: Vec<&Target> = trusted.filter(settled).collect();
    through.first()?;
    let mut answer = Err("it gave no answer in time".to_owned());
    let is_healthy = async || {
        for target in &through {
            answer = view.etcd.members(&target.login, &inventory.config).await.map_err(|fault| fault.to_string());
            if let Ok(members) = &answer {
                // Only a cluster that has lost its leader for a moment has no healthy member.
                return members
                    .0
                    .iter()
                    .find(|member| member.trouble.is_none())
                    .map(drop)
                    .ok_or_else(|| not_yet("etcd has no leader"));
            }
        }
        Err(not_yet("etcd does not answer"))
    };
    Wait::new(view.events, None, ETCD_PATIENCE * (through.len() as u32 + 1)).until(is_healthy).await.ok();
    Some(answer)
}

/// Whether its machine answered, and proved to be who the plan says.
pub fn is_trusted_control_plane(target: &Target, inventory: &Inventory, progress: &Progress) -> bool {
    let machine = inventory.machine(&target.name).filter(|_| target.is_control_plane());
    machine.is_some_and(|machine| {
        machine.facts.mismatch(&target.name, &inventory.config, progress.memory(&target.name)).is_none()
    })
}
