//! Observing a cluster and its machines, all at once. Nothing here can write.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use futures::{StreamExt, stream};

use super::generate;
use crate::engine::prelude::*;
use crate::engine::targets::is_trusted_control_plane;
use crate::model::host::drift::addons::Addon;
use crate::model::host::{Generated, ImageSearch, NoAccess, Supply};
use crate::model::k8s::cluster::KUBEADM_CONFIG;
use crate::model::k8s::{Members, Reply, Request};
use crate::model::output::{CLUSTER, Id, UNCHANGED};
use crate::model::upgrade::stored_apis::StoredApis;
use crate::model::upgrade::{Machine, SafePatches, Trial};
use crate::plan::Reboot;
use crate::planner;
use crate::ports::Answer;
use crate::preflight::{nodes, versions};

/// How long the API may stay silent before a command that has not begun gives up.
pub const API_PATIENCE: Duration = Duration::from_secs(30);
/// An election, or a load balancer's health check, is over sooner.
pub const SURELY_DOWN: Duration = Duration::from_secs(12);
/// An election is over sooner.
const ETCD_PATIENCE: Duration = Duration::from_secs(5);
const CLUSTER_INFO: &str = "/api/v1/namespaces/kube-public/configmaps/cluster-info";
pub const HOSTS_AT_ONCE: usize = 32;

/// A first read of the cluster. Where RBAC is what stops it, that is a finding.
pub async fn read<T>(view: View<'_>, limit: Duration, call: impl AsyncFn() -> Answer<T>) -> Result<T, Error> {
    let error = match Wait::new(view.events, None, limit).until(async || Ok(call().await?)).await {
        Ok(answer) => return Ok(answer),
        Err(error) => error,
    };
    if let Some(finding) = view.cluster.denied().await.ok().as_deref().and_then(nodes::permission) {
        view.events.emit(Event::Finding(finding));
        return Err(Cause::blocked(1, UNCHANGED).into());
    }
    Err(error.during(During::ReadingCluster))
}

/// Whether the API is ready, or becomes so within `limit`.
pub async fn api_answers(view: View<'_>, limit: Duration) -> bool {
    Wait::new(view.events, None, limit).until(async || view.cluster.probe().await.map_err(not_yet)).await.is_ok()
}

/// For a command that the API does not answer, and that would go on without it: the fault may be on this side.
pub async fn check_api_is_down(view: View<'_>, machines: &[Target]) -> Result<(), Error> {
    let serves = async |node: &Target| {
        let question = ["/readyz", KUBEADM_CONFIG, CLUSTER_INFO].map(|path| Request::get(path.to_owned()));
        let replies = Scope::on(&node.name).over(view.machines.try_requests(&node.login, &question)).await.ok()?;
        replies.iter().all(Reply::is_success).then(|| node.name.clone())
    };
    let control_planes = machines.iter().filter(|node| node.is_control_plane() && !node.is_dead());
    let serving = join_all(control_planes.map(&serves)).await.into_iter().flatten().next();
    serving.map_or(Ok(()), |node| Err(Cause::ApiOutOfReach { node }.into()))
}

/// What the API says. The machines come later, once it is known which of them matter.
pub async fn cluster(view: View<'_>, plan: &Plan) -> Result<Inventory, Error> {
    let cluster = view.cluster;
    let (mut config, denied) =
        read(view, API_PATIENCE, async || tokio::try_join!(cluster.config(), cluster.denied())).await?;
    let state = read(view, plan.timeouts.ready, async || cluster.state().await).await?;
    let (volumes, webhooks) =
        read(view, plan.timeouts.ready, async || tokio::try_join!(cluster.volumes(), cluster.webhooks())).await?;
    leave_addons_alone(&mut config, plan, &state);
    Ok(Inventory { state, config, denied, volumes, webhooks, now: jiff::Timestamp::now(), ..Inventory::default() })
}

/// kubeadm would bring back an addon that has been removed.
pub fn leave_addons_alone(config: &mut ClusterConfig, plan: &Plan, state: &ClusterState) {
    for (addon, workload) in Addon::ALL.into_iter().zip([WorkloadId::core_dns(), WorkloadId::kube_proxy()]) {
        let is_left_alone = addon == Addon::CoreDns
            && format!("{}:{}", Id::PinnedImage, addon.object()).parse().is_ok_and(|named| plan.allow.contains(&named));
        if is_left_alone || !state.workloads.contains_key(&workload) {
            config.disable(addon.key());
        }
    }
}

/// A later hop cannot be tried: the cluster is not at its start yet.
pub async fn machines(
    view: View<'_>,
    plan: &Plan,
    execution: &ExecutionPlan,
    inventory: &Inventory,
    progress: &Progress,
    is_forecast: bool,
) -> (BTreeMap<String, Result<Machine, NoAccess>>, Trial) {
    let config = &inventory.config;
    let may_jump = versions::may_jump(plan, inventory.starting_version());
    let staged: BTreeSet<&String> = execution.staged().map(|target| &target.name).collect();
    let first = execution.staged().find(|target| target.is_control_plane());
    let mut serving = execution.targets.iter().filter(|target| {
        target.is_control_plane() && target.is_included() && !target.is_dead() && !progress.is_unsettled(&target.name)
    });
    let is_tried = may_jump
        && !is_forecast
        && (first.is_some() || execution.has_step(ClusterStep::Addons) || execution.has_step(ClusterStep::Advance));
    let tried = serving.clone().find(|target| target.is_due()).or_else(|| serving.next()).filter(|_| is_tried);
    // Naming a control plane's images takes the target's kubeadm, so one machine does it for all:
    // if it can be helped, not the one that downloads that kubeadm for the trial.
    let is_free = |target: &&Target| {
        target.is_control_plane()
            && !target.is_replacement()
            && !progress.has_staged(&target.name, plan.version)
            && tried.is_none_or(|tried| tried.name != target.name)
    };
    let namer = execution.staged().find(is_free).or(first).or_else(|| execution.staged().next());
    let trial = OnceCell::new();
    let look = async |target: &Target| {
        let (name, login) = (&target.name, &target.login);
        let known = inventory.machine(name).filter(|_| is_forecast);
        let facts = match known {
            Some(known) => known.facts.clone(),
            None => view.machines.facts(login, config).await?,
        };
        let is_right =
            if target.is_replacement() { facts.prior_use() } else { facts.mismatch(name, config, None) }.is_none();
        let is_due = (target.is_due() || staged.contains(name)) && !progress.is_unsettled(name) && is_right;
        let upcoming = is_due && may_jump;
        let generated = async {
            if let Some(known) = known.filter(|known| !known.generated.manifests.is_empty()) {
                Ok(known.generated.clone())
            } else if is_due && !target.is_replacement() {
                generate::base(view.machines, target, &facts, config).await
            } else {
                Ok(Generated::default())
            }
        };
        let tries = async {
            if is_right && tried.is_some_and(|tried| tried.name == *name) {
                trial
                    .set(generate::trial(view.machines, (target, &facts), (plan, execution), inventory, progress).await)
                    .ok();
            }
        };
        // A machine that is replaced gets no packages, but its kubelet's flags go to its replacement.
        // One that has been staged has answered all of this already.
        let needs_supply = upcoming
            && !target.plan.only_reboots()
            && (staged.contains(name) || !plan.is_preinstalled())
            && !progress.has_staged(name, plan.version);
        let supply = async {
            if needs_supply {
                view.machines
                    .supply(login, namer.is_some_and(|namer| namer.name == *name), plan.version, &facts, config)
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
        let (generated, supply, deprecated_apis, ()) = tokio::join!(generated, supply, deprecated, Box::pin(tries));
        let generated = generated.or_else(not_generated)?;
        let mut supply = supply
            .or_else(|fault| refusal(fault).map(|reason| Supply { missing: vec![reason], ..Supply::default() }))?;
        if !staged.contains(name) {
            supply.missing.clear();
            supply.notes.clear();
        }
        Ok(Machine { facts, generated, supply, deprecated_apis, ..Machine::default() })
    };
    let is_away = |target: &Target| {
        target.is_dead() || progress.unfinished(&target.name).is_some_and(|upgrade| upgrade.machine_may_be_away())
    };
    let matters = |target: &&Target| {
        !is_away(target)
            && (target.is_due()
                || staged.contains(&target.name)
                || (target.is_control_plane() && inventory.state.nodes.contains_key(&target.name)))
    };
    let looks =
        execution.targets.iter().filter(matters).chain(execution.staged().filter(|target| target.is_replacement()));
    let looks = looks.map(async |target| (target.name.clone(), Scope::on(&target.name).over(look(target)).await));
    let hosts = stream::iter(looks).buffer_unordered(HOSTS_AT_ONCE).collect().await;
    (hosts, trial.into_inner().unwrap_or_default())
}

/// A machine that does not say counts as due, so that the findings tell why.
pub async fn reboots(
    view: View<'_>,
    plan: &Plan,
    state: &ClusterState,
    progress: &Progress,
) -> BTreeMap<String, String> {
    if !plan.pools.values().chain([&plan.settings]).any(|settings| settings.reboot == Reboot::IfNeeded) {
        return BTreeMap::new();
    }
    let mut targets = planner::targets(plan, state, progress);
    targets.retain(|target| target.may_need_reboot(plan) && !progress.is_over(&target.name));
    let ask = async |target: Target| {
        let reason = Scope::on(&target.name).over(view.machines.reboot_due(&target.login)).await;
        Some((target.name, reason.unwrap_or_else(|_| Some("or it may be, since the machine has not said".to_owned()))?))
    };
    stream::iter(targets).map(ask).buffer_unordered(HOSTS_AT_ONCE).filter_map(std::future::ready).collect().await
}

pub fn not_generated(fault: Fault) -> Result<Generated, NoAccess> {
    refusal(fault).map(|reason| Generated { failure: Some(reason), ..Generated::default() })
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
                return require(members.0.iter().any(|member| member.trouble.is_none()), || {
                    "etcd has no leader".to_owned()
                });
            }
        }
        Err(not_yet("etcd does not answer"))
    };
    Wait::new(view.events, None, ETCD_PATIENCE * (through.len() as u32 + 1)).until(is_healthy).await.ok();
    Some(answer)
}

/// For all of the plan's stops. They matter only to a control plane that leaves its minor.
pub async fn stored_apis(view: View<'_>, plan: &Plan, execution: &ExecutionPlan, inventory: &Inventory) -> StoredApis {
    let last = plan.stops.last().copied().unwrap_or(plan.version);
    if last.minors_above(inventory.starting_version()) <= 0 || !execution.planned().any(Target::is_control_plane) {
        return StoredApis::default();
    }
    let wait = Wait::new(view.events, None, plan.timeouts.ready);
    let read = wait.once(async || Ok(view.cluster.stored_apis(last).await)).await;
    let reason = match read {
        Some(Ok(stored)) => return stored,
        Some(Err(fault)) => fault.to_string(),
        None => "the API gave no answer in time".to_owned(),
    };
    let message = format!("Helm releases and last-applied annotations were not checked for removed APIs: {reason}");
    StoredApis { unchecked: vec![message], ..StoredApis::default() }
}

/// For the `etcd` step. One member stands for the others.
pub async fn etcd_image(view: View<'_>, execution: &ExecutionPlan, inventory: &Inventory) -> ImageSearch {
    let task = execution.tasks().find(|task| task.steps.contains(&NodeStep::Etcd));
    let Some((task, patches)) = task.zip(inventory.etcd_patches_before(execution.to)) else {
        return ImageSearch::Unknown;
    };
    find_etcd(view, &task.target, inventory, patches).await
}

/// Control planes that go in place can take the patch that the next stop needs, and save themselves a restart.
pub async fn early_etcd(
    view: View<'_>,
    plan: &Plan,
    execution: &ExecutionPlan,
    inventory: &Inventory,
) -> Option<String> {
    let control_planes = || execution.due().filter(|target| target.is_control_plane());
    let is_wanted = plan.picks_stops
        && !plan.allows(Id::EtcdVersion, CLUSTER)
        && control_planes().all(|target| target.strategy() == Strategy::InPlace);
    let next = plan.stops.iter().find(|stop| is_wanted && **stop > plan.version)?;
    let patches = inventory.etcd_patches_between(plan.version, *next)?;
    match find_etcd(view, control_planes().next()?, inventory, patches).await {
        ImageSearch::Found(image) => Some(image),
        _ => None,
    }
}

async fn find_etcd(view: View<'_>, node: &Target, inventory: &Inventory, patches: SafePatches) -> ImageSearch {
    let Some(Machine { facts, .. }) = inventory.machine(&node.name) else { return ImageSearch::Unknown };
    let images = facts.etcd_images(patches.tags());
    let search = view.machines.find_image(&node.login, facts.cri_socket.as_deref(), &images);
    Scope::on(&node.name).over(search).await.unwrap_or_default()
}
