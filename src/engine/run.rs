//! What every step is given: the world, the plan, the journal, and the questions that steps share.

use std::cell::{Ref, RefCell};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use super::survey::{Survey, trusted_control_planes};
use super::wait::{Halt, Wait, not_yet};
use crate::model::budget::Ledger;
use crate::model::cluster::ClusterState;
use crate::model::config::ClusterConfig;
use crate::model::event::Event;
use crate::model::host::Facts;
use crate::model::memory::Memory;
use crate::model::node::Identity;
use crate::model::problem::Problem;
use crate::model::progress::{Hop, Progress, Record, Subject};
use crate::model::quorum::Members;
use crate::plan::Plan;
use crate::route::Target;
use crate::world::{Job, World};

pub struct Run<'a> {
    pub world: World<'a>,
    pub plan: &'a Plan,
    pub hop: Hop,
    pub config: ClusterConfig,
    pub ledger: RefCell<Ledger>,
    subject: Subject,
    progress: RefCell<Progress>,
    targets: RefCell<Rc<[Target]>>,
    control_planes: RefCell<Rc<[Target]>>,
}

impl<'a> Run<'a> {
    pub fn open(world: World<'a>, plan: &'a Plan, survey: &Survey, progress: Progress) -> Result<Self, Problem> {
        let resumed = progress.hop.clone();
        let run = Self {
            world,
            plan,
            hop: resumed.clone().unwrap_or_else(|| Hop {
                run: new_run_id(),
                from: survey.route.from,
                to: survey.route.to,
            }),
            config: survey.inventory.config.clone(),
            ledger: RefCell::default(),
            subject: survey.subject.clone(),
            progress: RefCell::new(progress),
            targets: RefCell::default(),
            control_planes: RefCell::default(),
        };
        run.set_targets(survey);
        if resumed.is_none() {
            run.record(Record::Opened(run.hop.clone()))?;
        }
        Ok(run)
    }

    pub fn set_targets(&self, survey: &Survey) {
        let trusted =
            trusted_control_planes(&survey.route.targets, &survey.inventory, &self.progress()).cloned().collect();
        self.control_planes.replace(trusted);
        self.targets.replace(survey.route.targets.iter().filter(|target| target.planned).cloned().collect());
    }

    /// Makes a record durable, and only then lets it count.
    pub fn record(&self, record: Record) -> Result<(), Problem> {
        self.world.journal.append(&self.subject, &record)?;
        self.progress
            .borrow_mut()
            .apply(record)
            .map_err(|error| Problem::new(format!("a record is out of order: {error}")))
    }

    pub fn progress(&self) -> Ref<'_, Progress> {
        self.progress.borrow()
    }

    pub fn memory(&self, node: &Target) -> Result<Memory, Problem> {
        self.progress()
            .memory(&node.name)
            .cloned()
            .ok_or_else(|| Problem::new(format!("nothing is remembered of {}", node.name)))
    }

    pub fn notice(&self, node: Option<&Target>, message: impl Into<String>) {
        self.world.events.emit(Event::Notice { node: node.map(|node| node.name.clone()), message: message.into() });
    }

    pub fn wait_for<'w>(&'w self, node: impl Into<Option<&'w Target>>, limit: Duration) -> Wait<'w> {
        Wait { events: self.world.events, node: node.into().map(|node| node.name.as_str()), limit }
    }

    /// A wait of the usual length.
    pub fn wait<'w>(&'w self, node: impl Into<Option<&'w Target>>) -> Wait<'w> {
        self.wait_for(node, self.plan.timeouts.ready)
    }

    /// Runs a job on `machine` to its end, across any number of lost connections.
    pub async fn job(&self, about: Option<&Target>, machine: &Target, job: Job<'_>) -> Result<(), Problem> {
        let attempt = async || Ok(self.world.machines.run(&machine.login, &self.hop, job).await?);
        self.wait_for(about, self.plan.timeouts.kubeadm).until(attempt).await
    }

    pub async fn state(&self) -> Result<Rc<ClusterState>, Halt> {
        Ok(self.world.cluster.state().await?)
    }

    /// The machine's facts, once it has proved to be this node of this cluster.
    pub async fn confirm_host(&self, node: &Target) -> Result<Facts, Problem> {
        let facts =
            self.wait(node).until(async || Ok(self.world.machines.facts(&node.login, &self.config).await?)).await?;
        match facts.mismatch(&node.name, &self.config, self.progress().memory(&node.name)) {
            Some(mismatch) => {
                Err(Problem::new(format!("the host {} is not {}: {mismatch}", node.login.address, node.name)))
            }
            None => Ok(facts),
        }
    }

    /// Applies `change` to the Node as it is now.
    pub async fn edit_node(&self, node: &Target, change: impl FnOnce(&mut Identity)) -> Result<(), Halt> {
        let live = self
            .world
            .cluster
            .node(&node.name)
            .await?
            .ok_or_else(|| Problem::new(format!("the Node {} is gone", node.name)))?;
        let mut identity = live.identity.clone();
        change(&mut identity);
        if identity != live.identity {
            self.world.cluster.edit_node(&live, &identity).await?;
        }
        Ok(())
    }

    /// The plan's nodes.
    pub fn targets(&self) -> Rc<[Target]> {
        self.targets.borrow().clone()
    }

    /// The control planes that may be logged in to and are not half-done, the plan's first.
    pub fn control_planes(&self) -> Vec<Target> {
        self.control_planes
            .borrow()
            .iter()
            .filter(|target| !self.progress().is_half_done(&target.name))
            .cloned()
            .collect()
    }

    /// Where cluster-wide kubeadm commands run. A resumed run picks the same one, and so finds its job.
    pub fn first_control_plane(&self) -> Result<Target, Problem> {
        self.control_planes()
            .into_iter()
            .find(|target| target.planned)
            .ok_or_else(|| Problem::new("no control plane of the plan can be reached"))
    }

    /// etcd's members, from whichever control plane other than `except` answers first.
    pub async fn members(&self, except: Option<&Target>) -> Result<(Target, Members), Halt> {
        let mut halt = Halt::Failed(
            Problem::new("no other control plane can be logged in to, to ask etcd")
                .hint("List the others in the plan, with their hosts."),
        );
        for through in
            self.control_planes().into_iter().filter(|target| except.is_none_or(|except| except.name != target.name))
        {
            match self.world.etcd.members(&through.login, &self.config).await {
                Ok(members) => return Ok((through, members)),
                Err(fault) => halt = not_yet(format!("etcd does not answer on {}: {fault}", through.name)),
            }
        }
        Err(halt)
    }

    pub fn backup_dir(&self) -> PathBuf {
        self.plan.backup_dir.join(&self.hop.run)
    }
}

/// Sorts by time, and is safe in a path and as a label's value.
fn new_run_id() -> String {
    let now = jiff::Timestamp::now();
    let salt = getrandom::u32().unwrap_or(now.subsec_nanosecond().unsigned_abs());
    format!("{}-{:04x}", now.strftime("%Y%m%d-%H%M%S"), salt & 0xffff)
}
