//! Observing a cluster and its machines, all at once, and what follows from it. Nothing here can write.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, stream};

use super::wait::Wait;
use crate::model::config::ClusterConfig;
use crate::model::event::{Event, Outcome, Summary};
use crate::model::finding::{Finding, Id};
use crate::model::host::{Generated, NoAccess, Supply};
use crate::model::inventory::{Inventory, Machine};
use crate::model::problem::Problem;
use crate::model::progress::{Progress, Subject};
use crate::model::quorum::Members;
use crate::model::words;
use crate::plan::Plan;
use crate::preflight::{Case, nodes, versions};
use crate::route::{self, Route, Target};
use crate::world::{Answer, Events, Fault, View};

/// How long the API may stay silent before a command that has not begun gives up.
const API_PATIENCE: Duration = Duration::from_secs(20);
pub const HOSTS_AT_ONCE: usize = 32;

pub struct Survey {
    pub subject: Subject,
    pub inventory: Inventory,
    pub route: Route,
    pub findings: Vec<Finding>,
}

/// What a checkpoint must be about to be this plan's.
pub async fn identify(view: View<'_>, plan: &Plan) -> Result<Subject, Summary> {
    Ok(subject(&read(view, API_PATIENCE, async || view.cluster.config().await).await?, plan))
}

fn subject(config: &ClusterConfig, plan: &Plan) -> Subject {
    Subject { cluster: config.id.clone(), targets: vec![plan.version] }
}

/// A first read of the cluster. Where RBAC is what stops it, that is a finding.
async fn read<T>(view: View<'_>, limit: Duration, call: impl AsyncFn() -> Answer<T>) -> Result<T, Summary> {
    let problem = match (Wait { events: view.events, node: None, limit }).until(async || Ok(call().await?)).await {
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

impl Survey {
    pub async fn take(view: View<'_>, plan: &Plan, progress: &Progress) -> Result<Self, Summary> {
        let cluster = view.cluster;
        let (config, denied) =
            read(view, API_PATIENCE, async || tokio::try_join!(cluster.config(), cluster.denied())).await?;
        let state = read(view, plan.timeouts.ready, async || cluster.state().await).await?;
        let mut inventory = Inventory { state, config, denied, ..Inventory::default() };
        let targets = route::targets(plan, &inventory.state, progress);
        if !Route::new(plan, targets.clone(), &inventory, progress).legs.is_empty() {
            inventory.hosts = hosts(view, plan, &targets, &inventory, progress).await;
            inventory.etcd = etcd(view, &targets, &inventory, progress).await;
        }
        let route = Route::new(plan, targets, &inventory, progress);
        let findings = Case { plan, inventory: &inventory, route: &route, progress }.findings();
        Ok(Self { subject: subject(&inventory.config, plan), inventory, route, findings })
    }

    /// Findings, then the route. A refused jump has no route worth showing.
    pub fn report(&self, events: &dyn Events) {
        for finding in &self.findings {
            events.emit(Event::Finding(finding.clone()));
        }
        let refused = self.findings.iter().any(|finding| matches!(finding.id, Id::VersionDowngrade | Id::VersionSkip));
        if !self.route.legs.is_empty() && !refused {
            events.emit(Event::Route(self.route.itinerary()));
        }
    }

    pub fn report_blockers(&self, events: &dyn Events) {
        for finding in self.findings.iter().filter(|finding| finding.blocks()) {
            events.emit(Event::Finding(finding.clone()));
        }
    }

    pub fn refusal(&self) -> Option<Problem> {
        let blockers = self.findings.iter().filter(|finding| finding.blocks()).count();
        (blockers > 0).then(|| Problem::new(format!("{} in the way", words::count(blockers, "blocker"))))
    }

    /// How a dry run ends.
    pub fn preview(&self) -> Summary {
        self.ending().unwrap_or_else(|| Outcome::Clear.saying("dry run: no blocker, and nothing has been changed"))
    }

    /// Whether there is a run to make, and it may begin.
    pub fn clearance(&self) -> Result<(), Summary> {
        self.ending().filter(|_| !self.can_settle()).map_or(Ok(()), Err)
    }

    fn ending(&self) -> Option<Summary> {
        let refused =
            self.refusal().map(|refusal| Outcome::Blocked.because(refusal.detail("nothing has been changed")));
        refused.or_else(|| {
            self.route.legs.is_empty().then(|| {
                Outcome::NothingToDo.saying(format!("nothing to do: every node in the plan runs {}", self.route.to))
            })
        })
    }

    /// A half-done node is finished whatever else is in the way, so long as its machine can be trusted.
    fn can_settle(&self) -> bool {
        let blocked = |node: &str| self.findings.iter().any(|finding| finding.blocks() && finding.object == node);
        self.route.resumed().next().is_some() && self.route.resumed().all(|visit| !blocked(&visit.target.name))
    }
}

async fn hosts(
    view: View<'_>,
    plan: &Plan,
    targets: &[Target],
    inventory: &Inventory,
    progress: &Progress,
) -> BTreeMap<String, Result<Machine, NoAccess>> {
    let config = &inventory.config;
    let may_jump = versions::jump(inventory.starting_version(), plan.version).is_none();
    let look = async |target: &Target| {
        let (name, login) = (&target.name, &target.login);
        let facts = view.machines.facts(login, config).await?;
        if !target.due || progress.is_unsettled(name) || !may_jump || facts.mismatch(name, config, None).is_some() {
            return Ok(Machine { facts, ..Machine::default() });
        }
        let (generated, supply) = tokio::join!(
            view.machines.generated(login, name, &facts, config),
            view.machines.supply(login, target.role, plan.version, &facts, config)
        );
        let generated = generated.or_else(|fault| {
            refusal(fault).map(|reason| Generated { failure: Some(reason), ..Generated::default() })
        })?;
        let supply = supply
            .or_else(|fault| refusal(fault).map(|reason| Supply { missing: vec![reason], ..Supply::default() }))?;
        Ok(Machine { facts, generated, supply })
    };
    let known = |target: &&Target| {
        target.due || (target.is_control_plane() && inventory.state.nodes.contains_key(&target.name))
    };
    let looks = targets.iter().filter(known).map(async |target| (target.name.clone(), look(target).await));
    stream::iter(looks).buffer_unordered(HOSTS_AT_ONCE).collect().await
}

fn refusal(fault: Fault) -> Result<String, NoAccess> {
    match fault {
        Fault::Refused(reason) => Ok(reason),
        Fault::Unknown(reason) => Err(NoAccess::Unreachable(reason)),
    }
}

async fn etcd(
    view: View<'_>,
    targets: &[Target],
    inventory: &Inventory,
    progress: &Progress,
) -> Option<Result<Members, String>> {
    let mut answer = None;
    let settled = |target: &&Target| inventory.config.has_local_etcd() && !progress.is_unsettled(&target.name);
    for target in trusted_control_planes(targets, inventory, progress).filter(settled) {
        match view.etcd.members(&target.login, &inventory.config).await {
            Ok(members) => return Some(Ok(members)),
            Err(fault) => answer = Some(Err(fault.to_string())),
        }
    }
    answer
}

/// The control planes whose machines answered, and proved to be who the plan says.
pub fn trusted_control_planes<'a>(
    targets: &'a [Target],
    inventory: &'a Inventory,
    progress: &'a Progress,
) -> impl Iterator<Item = &'a Target> {
    targets.iter().filter(|target| target.is_control_plane()).filter(|target| {
        let machine = inventory.machine(&target.name);
        machine.is_some_and(|machine| {
            machine.facts.mismatch(&target.name, &inventory.config, progress.memory(&target.name)).is_none()
        })
    })
}
