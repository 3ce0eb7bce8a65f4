//! Expired certificates take the API down. Then the control planes are renewed under their locks, and the rest under
//! the Lease once there is one again. It keeps no checkpoint, which may hold another run: the machines show what is left.
//! So it also serves, without its first part, while the API is up and another run is unfinished.

use std::collections::BTreeSet;

use tokio::time::Instant;

use super::holder::with_lease;
use super::lease::Caller;
use super::locks::with_locks;
use super::offline_recovery::COMEBACK;
use super::startup;
use crate::checkpoint::{Checkpoint, Journal};
use crate::engine::assessment::gather_facts::{self, API_PATIENCE, SURELY_DOWN, api_answers, check_api_is_down};
use crate::engine::assessment::maintenance;
use crate::engine::assessment::summary::Assessment;
use crate::engine::prelude::*;
use crate::engine::rollout::executor;
use crate::engine::rollout::stop_conditions::StopConditions;
use crate::engine::steps::runner::take_cluster_step;
use crate::engine::targets::Targets;
use crate::engine::wait::Guard;
use crate::model::host::renewal::Dates;
use crate::model::k8s::Role;
use crate::model::output::{CLUSTER, Finding, Id, UNCHANGED};
use crate::model::upgrade::Subject;
use crate::plan::{Maintenance, NodeEntry};
use crate::planner::{self, Phase, Standing};
use crate::preflight::{self, hosts};

pub struct OfflineRenewal {
    pub plan: Plan,
    pub hop: Hop,
    pub assessment: Assessment,
    api_is_up: bool,
}

/// What a renewal has found before it began.
pub struct Renewed {
    pub targets: Vec<Target>,
    pub dates: Vec<Dates>,
    pub config: ClusterConfig,
}

impl Renewed {
    pub fn of(targets: &[Target], inventory: &Inventory) -> Self {
        let included = targets.iter().filter(|target| target.is_included()).cloned().collect();
        Self { targets: included, dates: planner::renew::dates(targets, inventory), config: inventory.config.clone() }
    }
}

/// The operator's kubeconfig is often a copy of admin.conf, and has expired with it.
pub async fn borrow_credentials(view: View<'_>, plan: &Plan, progress: &Progress) {
    for node in control_planes(plan, progress).iter().filter(|node| node.is_included()) {
        if !view.cluster.credentials_have_expired() {
            return;
        }
        let Ok(admin_conf) = Scope::on(&node.name).over(view.machines.admin_conf(&node.login)).await else { continue };
        if view.cluster.use_credentials(&admin_conf).await.is_ok() && !view.cluster.credentials_have_expired() {
            let message =
                format!("the kubeconfig's certificate has expired, so this command uses {}'s admin.conf", node.name);
            view.events.emit(Event::Notice { node: None, message });
        }
    }
}

fn control_planes(plan: &Plan, progress: &Progress) -> Vec<Target> {
    let machines = planner::restore::machines(plan, progress, progress.past_runs().last(), &ClusterState::default());
    let unless_left_out = |node: Target| match node.is_dead() || plan.selection.holds_back(&node.name, node.pool()) {
        true => Target { standing: Standing::HeldBack, ..node },
        false => node,
    };
    machines.into_iter().filter(Target::is_control_plane).map(unless_left_out).collect()
}

/// If some control planes still serve, and so are left as they are while the API is down.
fn later_restarts(targets: &[Target], inventory: &Inventory) -> Option<String> {
    let read = || targets.iter().filter(|node| inventory.hosts.contains_key(&node.name));
    let names = words::some(read().map(|node| &node.name));
    read().any(|node| !node.is_included()).then(|| format!("Then {names} are all renewed, and restart one at a time."))
}

impl OfflineRenewal {
    /// If the API is down, unless that is an unfinished run's doing.
    pub async fn find(view: View<'_>, plan: &Plan, own: &Checkpoint) -> Result<Option<Self>, Error> {
        let progress = &own.progress;
        let patience = if view.cluster.credentials_have_expired() { Duration::from_secs(1) } else { SURELY_DOWN };
        if api_answers(view, patience).await {
            return Self::beside_another_run(view, plan, own).await;
        }
        let mut targets = control_planes(plan, progress);
        let included = targets.iter().filter(|node| node.is_included());
        let (config, version) = maintenance::config_of(view, included.clone()).await;
        let hosts = maintenance::machines(view, included, &config, false).await;
        let inventory = Inventory { config, hosts, now: jiff::Timestamp::now(), ..Inventory::default() };
        let has_expired = |node: &Target| {
            inventory.machine(&node.name).is_some_and(|own| own.certificates.has_expired(inventory.now))
        };
        match (check_api_is_down(view, &targets).await, targets.iter().any(has_expired)) {
            (Err(error), false) => return Err(error),
            // The way to the API leads to those that have expired. One that still serves does so until they are back.
            (Err(_), true) => {
                targets.iter_mut().filter(|node| !has_expired(node)).for_each(|node| node.standing = Standing::HeldBack)
            }
            (Ok(()), false) if targets.iter().any(|node| progress.is_unsettled(&node.name)) => return Ok(None),
            (Ok(()), _) => {}
        }
        let included = || targets.iter().filter(|node| node.is_included());

        let mut findings = preflight::renew::check(&targets, &inventory);
        findings.extend(included().filter_map(|node| hosts::access(node, &inventory, &Progress::default())));
        if included().next().is_none() {
            let message = "the API is down, and the plan names no control plane to log in to";
            findings.push(Finding::new(Id::CannotRenew, CLUSTER, message, "Name them all under `controlPlane`."));
        }
        let hop = planner::renew::offline_hop(version.unwrap_or(plan.version));
        let (dates, notes) =
            (planner::renew::dates(&targets, &inventory), preflight::renew::notes(&targets, &inventory));
        let mut execution = planner::renew::lay_out_offline(&hop, targets, &inventory);
        execution.notes.extend(notes.into_iter().chain(later_restarts(&execution.targets, &inventory)));
        let mut assessment = Assessment::of_steps(inventory, execution, preflight::weigh(plan, findings));
        assessment.preview = Some(Event::Certificates { certificates: dates });
        Ok(Some(Self { plan: plan.for_maintenance(Maintenance::Renew, hop.to), hop, assessment, api_is_up: false }))
    }

    /// A soak, or an upgrade over several windows, may outlast a certificate.
    async fn beside_another_run(view: View<'_>, plan: &Plan, own: &Checkpoint) -> Result<Option<Self>, Error> {
        let progress = startup::load_checkpoint(view, own.clone(), API_PATIENCE).await?.progress();
        let is_other =
            progress.hop.as_ref().is_some_and(|hop| !matches!(hop.kind, RunKind::Renewal | RunKind::Restore));
        if !is_other || progress.unsettled().any(|(_, upgrade)| upgrade.plan.role == Role::ControlPlane) {
            return Ok(None);
        }
        let inventory = gather_facts::cluster(view, plan).await?;
        let hop = planner::renew::offline_hop(inventory.starting_version());
        let mut plan = Plan { window: None, ..plan.for_maintenance(Maintenance::Renew, hop.to) };
        // An unfinished worker may have no Node.
        plan.members.retain(|member| !matches!(member, NodeEntry::Node(node) if progress.is_unsettled(&node.name)));
        plan.selection.skip.extend(progress.unsettled().map(|(name, _)| name.clone()));
        let mut assessment = Assessment::of_cluster(view, &plan, inventory, &progress.afresh()).await;
        assessment
            .execution
            .notes
            .push("Another run is unfinished, and stays so. This one keeps to no window or deadline.".to_owned());
        Ok(assessment.has_phases().then_some(Self { plan, hop, assessment, api_is_up: true }))
    }

    pub async fn confirm(&self, world: World<'_>) -> Result<(), Error> {
        self.assessment.report(world.events);
        self.assessment.check_blockers(UNCHANGED)?;
        let dates = planner::renew::dates(&self.assessment.execution.targets, &self.assessment.inventory);
        let names = words::some(dates.iter().map(|own| &own.node).collect::<BTreeSet<_>>());
        let state = if self.api_is_up { "" } else { "The API is down. " };
        let later = self.later_restarts().map(|later| format!(" {later}")).unwrap_or_default();
        world.operator.confirm(&format!("{state}Renew the certificates on {names}, and restart them?{later}")).await
    }

    fn later_restarts(&self) -> Option<String> {
        later_restarts(&self.assessment.execution.targets, &self.assessment.inventory).filter(|_| !self.api_is_up)
    }

    /// `own` is the checkpoint's progress, which knows the machines that have replaced the plan's.
    pub async fn run(&self, world: World<'_>, caller: &Caller, own: &Progress) -> Result<(Summary, Renewed), Error> {
        let (Self { plan, hop, assessment: Assessment { execution, inventory, .. }, api_is_up }, started) =
            (self, Instant::now());
        let open = || {
            let journal = Journal::in_memory(
                world.clock,
                Subject { cluster: String::new(), targets: vec![hop.to] },
                own.afresh(),
            );
            journal.record(Record::Opened(hop.clone())).map(|()| journal)
        };
        world.events.begin_run(&hop.run);
        let journal = &open()?;
        let revive = async |locks: &dyn Guard| {
            let targets = Targets::listed(&execution.targets);
            let cx = &Context::new((world, journal, locks), plan, hop.clone(), inventory.config.clone(), targets);
            for phase in &execution.phases {
                let Phase::Cluster(step) = phase else { continue };
                take_cluster_step(cx, *step).await?;
            }
            borrow_credentials(world.view(), plan, own).await;
            let is_back = async || {
                let live = world.cluster.config().await.map_err(not_yet)?;
                let is_same = live.ca_fingerprints.iter().any(|own| cx.config.ca_fingerprints.contains(own));
                if is_same { Ok(()) } else { Err(Cause::OtherApi.into()) }
            };
            cx.wait_for(None, COMEBACK).until(is_back).await.map_err(|error| error.during(During::ReadingCluster))
        };
        if !api_is_up {
            with_locks(world, caller, &Targets::listed(&execution.targets).included, revive).await?;
        }

        // Those that still served have yet to be renewed, so the rest is a whole renewal.
        let journal = if self.later_restarts().is_some() { &open()? } else { journal };
        let mut renewed = Renewed::of(&execution.targets, inventory);
        let finish = async |lease: &dyn Guard| {
            let rest = Assessment::take(world.view(), plan, &journal.progress()).await?;
            let Renewed { targets, dates, config } = Renewed::of(&rest.execution.targets, &rest.inventory);
            let is_new = |new: &Dates| renewed.dates.iter().all(|own| own.node != new.node);
            renewed.dates.extend(dates.into_iter().filter(is_new).collect::<Vec<_>>());
            (renewed.targets, renewed.config) = (targets, config);
            rest.report_findings(world.events);
            rest.check_blockers(if *api_is_up {
                UNCHANGED
            } else {
                "the control planes that were down have their new certificates"
            })?;
            if !api_is_up {
                rest.report_plan(world.events);
            }
            let targets = Targets::of(&rest.execution.targets, &rest.inventory, &journal.progress());
            let mut cx =
                Context::new((world, journal, lease), plan, hop.clone(), rest.inventory.config.clone(), targets);
            executor::execute(&mut cx, &StopConditions::default(), rest).await?;
            Ok(Summary::new(
                Outcome::Renewed,
                format!(
                    "renewed the certificates in {}{}",
                    words::span(started.elapsed()),
                    if *api_is_up { "" } else { ", and the API is back" }
                ),
            ))
        };
        let summary = with_lease(world, caller, startup::check_lease(world, caller).await?.0.as_ref(), finish).await?;
        Ok((summary, renewed))
    }
}
