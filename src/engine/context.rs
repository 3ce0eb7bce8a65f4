//! What a step is given: the ports, the plan, the journal, and waits that end at the step's deadline.

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use super::in_flight::InFlight;
use super::stopwatch::Stopwatch;
use super::targets::Targets;
use super::wait::{Guard, Halt, Wait};
use crate::checkpoint::Journal;
use crate::model::host::Documents;
use crate::model::k8s::{ClusterConfig, ClusterState};
use crate::model::output::{Cause, During, Error, Event};
use crate::model::upgrade::{Deadline, Hop, NodeProgress, Progress, Record, SavedNode, Step, Strategy};
use crate::plan::Plan;
use crate::planner::Target;
use crate::ports::{Fault, MachineView, World};

#[derive(Clone)]
pub struct Context<'a> {
    pub world: World<'a>,
    pub plan: &'a Plan,
    pub hop: Rc<Hop>,
    pub config: Rc<ClusterConfig>,
    pub targets: Rc<Targets>,
    /// As the execution plan has shown it.
    pub early_etcd: Option<Rc<str>>,
    pub has_external_ca: bool,
    pub records: Rc<[(Target, Documents)]>,
    pub in_flight: Rc<RefCell<InFlight>>,
    pub stopwatch: Rc<Stopwatch<'a>>,
    journal: &'a Journal<'a>,
    lease: &'a dyn Guard,
    deadline: Deadline,
}

impl<'a> Context<'a> {
    pub fn new(
        (world, journal, lease): (World<'a>, &'a Journal<'a>, &'a dyn Guard),
        plan: &'a Plan,
        hop: Hop,
        config: ClusterConfig,
        targets: Targets,
    ) -> Self {
        let (hop, config, targets, stopwatch) =
            (hop.into(), config.into(), targets.into(), Stopwatch::new(world.events).into());
        let (records, in_flight, deadline) = (Rc::default(), Rc::default(), Deadline::Ready);
        Self {
            world,
            plan,
            hop,
            config,
            targets,
            early_etcd: None,
            has_external_ca: false,
            records,
            in_flight,
            stopwatch,
            journal,
            lease,
            deadline,
        }
    }

    pub fn for_step(&self, step: impl Into<Step>) -> Self {
        Self { deadline: step.into().traits().deadline, ..self.clone() }
    }

    pub fn progress(&self) -> Rc<Progress> {
        self.journal.progress()
    }

    pub fn saved(&self, node: &Target) -> Result<SavedNode, Error> {
        Ok(self.progress().saved(&node.name).cloned().ok_or_else(|| Cause::NotSaved { node: node.name.clone() })?)
    }

    pub fn record(&self, record: Record) -> Result<(), Error> {
        self.journal.record(record)
    }

    /// For a record that something is about to be done on: the cluster must have it too.
    pub async fn commit(&self, node: Option<&Target>, record: Record) -> Result<(), Error> {
        let share = async || Ok(self.journal.share(self.world.cluster).await?);
        self.record(record)?;
        if !self.hop.kind.has_copy_in_cluster() {
            return Ok(());
        }
        if let Some(node) = node.filter(|node| self.api_may_wait_for(node)) {
            let is_shared = self.wait_for(node, Duration::from_secs(2)).until(share).await.is_ok();
            // If the node says that its API server is up, it is this run that has been cut off.
            if is_shared || matches!(self.world.machines.api_server(&node.login).await, Err(Fault::Refused(_))) {
                return Ok(());
            }
        }
        self.wait(node).until(share).await.map_err(|error| error.during(During::CopyingCheckpoint))
    }

    /// With fewer than three control planes, one that has begun to go in place takes the API down
    /// with it, and has to be finished without. None of its steps erases anything.
    pub fn api_may_wait_for(&self, node: &Target) -> bool {
        let is_changing = |upgrade: &NodeProgress| {
            (node.strategy() == Strategy::InPlace && upgrade.is_committed()) || upgrade.open_in_service().is_some()
        };
        node.is_control_plane()
            && self.targets.has_few_control_planes()
            && self.progress().nodes.get(&node.name).is_some_and(is_changing)
    }

    pub fn notice(&self, node: Option<&Target>, message: impl Into<String>) {
        self.world.events.emit(Event::Notice { node: node.map(|node| node.original.clone()), message: message.into() });
    }

    /// How long the step's jobs, or its drain, may take.
    pub fn deadline(&self) -> Duration {
        match self.deadline {
            Deadline::Kubeadm => self.plan.timeouts.kubeadm,
            Deadline::Drain => self.plan.timeouts.drain,
            Deadline::Ready | Deadline::Hook => self.plan.timeouts.ready,
        }
    }

    /// `timeouts.kubeadm` is for jobs alone, so the other waits of a step that has jobs get `timeouts.ready`.
    pub fn wait<'w>(&'w self, node: impl Into<Option<&'w Target>>) -> Wait<'w> {
        self.wait_for(node, if self.deadline == Deadline::Kubeadm { self.plan.timeouts.ready } else { self.deadline() })
    }

    /// It makes no attempt while the Lease is in doubt.
    pub fn wait_for<'w>(&'w self, node: impl Into<Option<&'w Target>>, limit: Duration) -> Wait<'w> {
        let node = node.into();
        let lease = (!node.is_some_and(|node| self.api_may_wait_for(node))).then_some(self.lease);
        Wait::new(&*self.stopwatch, node.map(|node| node.original.as_str()), limit).under(lease)
    }

    /// As the watches have it.
    pub async fn state(&self) -> Result<Rc<ClusterState>, Halt> {
        Ok(self.world.cluster.state().await?)
    }

    /// The same, once they work.
    pub async fn await_state(&self, node: Option<&Target>) -> Result<Rc<ClusterState>, Error> {
        self.wait(node).until(async || self.state().await).await
    }

    /// Those that serve, and may be logged in to.
    pub fn control_planes(&self) -> Vec<Target> {
        self.targets.control_planes(&self.progress())
    }

    /// Where cluster-wide kubeadm commands run. A resumed run picks the same one, and so finds its job.
    pub fn first_control_plane(&self) -> Result<Target, Error> {
        Ok(self.control_planes().into_iter().find(Target::is_included).ok_or(Cause::NoControlPlane)?)
    }

    pub fn backup_dir(&self) -> PathBuf {
        backup_dir(self.world.machines, self.plan, &self.hop)
    }
}

pub fn backup_dir(machines: &dyn MachineView, plan: &Plan, hop: &Hop) -> PathBuf {
    let own = plan.backup_dir.join(hop.backup_run());
    let former = plan.former_backup_dir.as_ref().map(|former| former.join(hop.backup_run()));
    former.filter(|former| !machines.has_directory(&own) && machines.has_directory(former)).unwrap_or(own)
}
