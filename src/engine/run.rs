//! What every step is given: the world, the plan, the journal, and the questions that steps share.

use std::cell::{Ref, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use super::chronicle::{self, Stopwatch};
use super::observe::is_trusted_control_plane;
use super::survey::Survey;
use super::tenure::Tenure;
use super::traffic::Traffic;
use super::wait::{Halt, Wait, not_yet};
use crate::model::budget::Ledger;
use crate::model::cluster::ClusterState;
use crate::model::config::ClusterConfig;
use crate::model::event::Event;
use crate::model::host::{Facts, NoAccess};
use crate::model::inventory::Inventory;
use crate::model::memory::Memory;
use crate::model::node::Identity;
use crate::model::problem::Problem;
use crate::model::progress::{ClusterSettings, Hop, Progress, Record};
use crate::model::quorum::Members;
use crate::model::step::{Step, Way};
use crate::model::turn::Turn;
use crate::plan::Plan;
use crate::route::Target;
use crate::world::{Fault, World};

pub struct Run<'a> {
    pub world: World<'a>,
    pub plan: &'a Plan,
    pub hop: Hop,
    pub config: ClusterConfig,
    pub ledger: RefCell<Ledger>,
    pub traffic: RefCell<Traffic>,
    pub stopwatch: Stopwatch<'a>,
    /// What a gate has just learnt of a machine, for `remember`.
    pub fresh_facts: RefCell<BTreeMap<String, Facts>>,
    /// The nodes that this command may have left its steering taints on.
    pub steered: RefCell<BTreeSet<String>>,
    tenure: &'a Tenure<'a>,
    targets: RefCell<Rc<[Target]>>,
    /// Those that proved to be who the plan says, or will have to before they serve again.
    control_planes: RefCell<Rc<[Target]>>,
}

impl<'a> Run<'a> {
    pub fn open(tenure: &'a Tenure<'a>, plan: &'a Plan, survey: &Survey) -> Result<Self, Problem> {
        let resumed = tenure.journal.progress().hop.clone();
        let run = Self {
            world: tenure.world,
            plan,
            hop: resumed.clone().unwrap_or_else(|| Hop {
                run: new_run_id(),
                from: survey.route.from,
                to: survey.route.to,
            }),
            config: survey.inventory.config.clone(),
            ledger: RefCell::default(),
            traffic: RefCell::default(),
            stopwatch: Stopwatch::new(tenure.world.events),
            fresh_facts: RefCell::default(),
            steered: RefCell::default(),
            tenure,
            targets: RefCell::default(),
            control_planes: RefCell::default(),
        };
        run.set_targets(survey);
        run.world.events.begin_run(&run.hop.run);
        if resumed.is_none() {
            run.record(Record::Opened(run.hop.clone()))?;
        }
        tenure.attempt.borrow_mut().hop = Some(run.hop.clone());
        run.save_cluster_settings(&survey.inventory)?;
        chronicle::note_survey(&run, survey, tenure.caller)?;
        Ok(run)
    }

    /// Once in a run, or again when a later command is the first to take in the addons.
    fn save_cluster_settings(&self, inventory: &Inventory) -> Result<(), Problem> {
        let (saved, addons) = (self.progress().settings.clone(), &inventory.trial.addons);
        if saved.is_some_and(|saved| !saved.addons.is_empty() || addons.base.is_empty()) {
            return Ok(());
        }
        let settings = ClusterSettings::of(self.progress().kubelet_config(&inventory.config), addons);
        self.record(Record::Settings(Box::new(settings)))
    }

    pub fn set_targets(&self, survey: &Survey) {
        let (targets, progress) = (&survey.route.targets, self.progress());
        let trusted = |target: &&Target| {
            is_trusted_control_plane(target, &survey.inventory, &progress)
                || (target.is_control_plane() && target.is_due())
        };
        let mut control_planes: Vec<Target> = targets.iter().filter(trusted).cloned().collect();
        control_planes.sort_by_key(|target| !target.is_due());
        self.control_planes.replace(control_planes.into());
        self.targets.replace(targets.iter().filter(|target| target.is_included()).cloned().collect());
    }

    pub fn record(&self, record: Record) -> Result<(), Problem> {
        self.tenure.journal.record(record)
    }

    /// For a record that something is about to be done on: the cluster must have it too.
    pub async fn commit(&self, node: Option<&Target>, record: Record) -> Result<(), Problem> {
        let share = async || Ok(self.tenure.journal.share(self.world.cluster).await?);
        self.record(record)?;
        if let Some(node) = node.filter(|node| self.api_may_wait_for(node)) {
            let is_shared = self.wait_for(node, Duration::from_secs(2)).until(share).await.is_ok();
            // If the node says that its API server is up, it is this run that has been cut off.
            if is_shared || matches!(self.world.machines.api_server(&node.login).await, Err(Fault::Refused(_))) {
                return Ok(());
            }
        }
        self.wait(node)
            .until(share)
            .await
            .map_err(|problem| problem.during("cannot keep the checkpoint in the cluster"))
    }

    /// With fewer than three control planes, one that has begun to go in place takes the API down
    /// with it, and has to be finished without. None of its steps erases anything.
    pub fn api_may_wait_for(&self, node: &Target) -> bool {
        let is_changing = |turn: &Turn| turn.is_committed() || turn.steps.is_open(Step::Upgrade);
        node.is_control_plane()
            && node.way() == Way::InPlace
            && self.control_planes.borrow().len() < 3
            && self.progress().turns.get(&node.name).is_some_and(is_changing)
    }

    pub fn progress(&self) -> Ref<'_, Progress> {
        self.tenure.journal.progress()
    }

    pub fn memory(&self, node: &Target) -> Result<Memory, Problem> {
        self.progress()
            .memory(&node.name)
            .cloned()
            .ok_or_else(|| Problem::new(format!("nothing is remembered of {}", node.name)))
    }

    pub fn notice(&self, node: Option<&Target>, message: impl Into<String>) {
        self.world.events.emit(Event::Notice { node: node.map(|node| node.turn.clone()), message: message.into() });
    }

    /// It makes no attempt while the Lease is in doubt.
    pub fn wait_for<'w>(&'w self, node: impl Into<Option<&'w Target>>, limit: Duration) -> Wait<'w> {
        let node = node.into();
        let lease = (!node.is_some_and(|node| self.api_may_wait_for(node))).then_some(&self.tenure.lease);
        Wait::new(&self.stopwatch, node.map(|node| node.turn.as_str()), limit).under(lease)
    }

    /// A wait of the usual length.
    pub fn wait<'w>(&'w self, node: impl Into<Option<&'w Target>>) -> Wait<'w> {
        self.wait_for(node, self.plan.timeouts.ready)
    }

    pub async fn state(&self) -> Result<Rc<ClusterState>, Halt> {
        Ok(self.world.cluster.state().await?)
    }

    pub async fn facts(&self, node: &Target) -> Result<Facts, Problem> {
        self.wait(node).until(async || Ok(self.world.machines.facts(&node.login, &self.config).await?)).await
    }

    /// Waits for a machine that a hook has just made or remade. This is the one moment at which a
    /// host key may be new.
    pub async fn meet(&self, node: &Target, key_may_be_new: bool) -> Result<Facts, Problem> {
        let machines = self.world.machines;
        machines.hang_up(&node.login).await;
        let attempt = async || {
            let login = node.clone().with_host_key(&self.progress()).login;
            match machines.facts(&login, &self.config).await {
                Err(NoAccess::Stranger(_)) if key_may_be_new => {
                    let key = machines.host_key(&login).await?;
                    self.notice(
                        Some(node),
                        format!("{} has a new host key, which your known_hosts lacks: {key}", login.address.host),
                    );
                    self.record(Record::HostKey { node: node.name.clone(), key })?;
                    Err(not_yet("logging in"))
                }
                // Its first boot may not have set up the user yet.
                Err(no_access @ (NoAccess::Denied(_) | NoAccess::NotRoot(_))) => Err(not_yet(no_access)),
                facts => Ok(facts?),
            }
        };
        self.wait(node).until(attempt).await
    }

    /// The machine's facts, once it has proved to be this node of this cluster.
    pub async fn confirm_host(&self, node: &Target) -> Result<Facts, Problem> {
        let facts = self.facts(node).await?;
        refuse_mismatch(node, facts.mismatch(&node.name, &self.config, self.progress().memory(&node.name)))?;
        Ok(facts)
    }

    /// Sees that it is still the machine that is remembered.
    pub async fn recognise(&self, node: &Target) -> Result<(), Problem> {
        let machine = self.wait(node).until(async || Ok(self.world.machines.identify(&node.login).await?)).await?;
        refuse_mismatch(node, machine.mismatch(&self.memory(node)?.machine))
    }

    /// Applies `change` to the Node as it is now, and gives its UID.
    pub async fn edit_node(&self, node: &Target, change: impl FnOnce(&mut Identity)) -> Result<String, Halt> {
        let uid = self.edit_if_there(&node.name, change).await?;
        uid.ok_or_else(|| Problem::new(format!("the Node {} is gone", node.name)).into())
    }

    pub async fn edit_if_there(&self, name: &str, change: impl FnOnce(&mut Identity)) -> Result<Option<String>, Halt> {
        let Some(live) = self.world.cluster.node(name).await? else { return Ok(None) };
        let mut identity = live.identity.clone();
        change(&mut identity);
        if identity != live.identity {
            self.world.cluster.edit_node(&live, &identity).await?;
        }
        Ok(Some(live.uid))
    }

    /// The nodes that are to run the target version, as the last survey found them.
    pub fn targets(&self) -> Rc<[Target]> {
        self.targets.borrow().clone()
    }

    /// Those nodes as they are by now: each successor in its place, and none that has gone.
    pub async fn present(&self) -> Vec<Target> {
        let state = self.state().await.ok();
        let (targets, progress) = (self.targets(), self.progress());
        let has_vanished =
            |node: &Target| node.selected && state.as_ref().is_some_and(|state| !state.nodes.contains_key(&node.name));
        let present = |node: &Target| match progress.turns.get(&node.name).filter(|turn| turn.course.departs()) {
            Some(turn) => turn.heir().map(|heir| node.successor(heir, &progress)),
            None => Some(node.clone().with_host_key(&progress)),
        };
        targets.iter().filter_map(present).filter(|node| !has_vanished(node)).collect()
    }

    /// The new machine of a node that gives way, as soon as it is known.
    pub fn successor(&self, node: &Target) -> Option<Target> {
        let progress = self.progress();
        let recorded = progress.turns.get(&node.name).and_then(|turn| turn.successor.as_ref());
        let spare = recorded.map(|successor| &successor.spare).or(node.course.spare.as_ref());
        spare.filter(|_| !node.is_successor()).map(|spare| node.successor(spare, &progress))
    }

    /// The machine that one of a node's steps is about.
    pub fn subject_of(&self, node: &Target, step: Step) -> Target {
        let own = node.clone().with_host_key(&self.progress());
        self.successor(node).filter(|_| step.is_successors()).unwrap_or(own)
    }

    /// The control planes that serve and may be logged in to, those with a turn in this run first.
    pub fn control_planes(&self) -> Vec<Target> {
        let progress = self.progress();
        let mut serving = Vec::new();
        for node in self.control_planes.borrow().iter() {
            let turn = progress.turns.get(&node.name);
            serving.extend(
                (!node.course.dead && turn.is_none_or(|turn| turn.still_serves()))
                    .then(|| node.clone().with_host_key(&progress)),
            );
            serving.extend(turn.and_then(|turn| turn.heir()).map(|heir| node.successor(heir, &progress)));
        }
        serving
    }

    /// A node in service, of the same role and pool, to stand in for one that cannot tell what it had.
    pub async fn peer(&self, node: &Target) -> Result<Option<Target>, Problem> {
        if node.is_control_plane() {
            return Ok(self.control_planes().into_iter().find(|peer| peer.turn != node.turn));
        }
        let state = self.wait(node).until(async || self.state().await).await?;
        let is_alike = |peer: &&Target| {
            peer.pool() == node.pool()
                && peer.role() == node.role()
                && !peer.course.dead
                && !self.progress().is_unsettled(&peer.name)
                && state.nodes.get(&peer.name).is_some_and(|live| live.ready)
        };
        Ok(self.targets().iter().find(is_alike).map(|peer| peer.clone().with_host_key(&self.progress())))
    }

    /// Where cluster-wide kubeadm commands run. A resumed run picks the same one, and so finds its job.
    pub fn first_control_plane(&self) -> Result<Target, Problem> {
        self.control_planes()
            .into_iter()
            .find(Target::is_included)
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
        let (own, machines) = (self.plan.backup_dir.join(&self.hop.run), self.world.machines);
        let former = self.plan.former_backup_dir.as_ref().map(|former| former.join(&self.hop.run));
        former.filter(|former| !machines.has_directory(&own) && machines.has_directory(former)).unwrap_or(own)
    }

    pub fn note_failure(&self, node: Option<&Target>, step: Step, problem: &Problem) {
        self.tenure.attempt.borrow_mut().failures.push((node.cloned(), step, problem.message.clone()));
    }
}

pub fn refuse_mismatch(node: &Target, mismatch: Option<String>) -> Result<(), Problem> {
    mismatch.map_or(Ok(()), |mismatch| {
        Err(Problem::new(format!("the host {} is not {}: {mismatch}", node.login.address, node.name)))
    })
}

/// Sorts by time, and is safe in a path and as a label's value.
fn new_run_id() -> String {
    let now = jiff::Timestamp::now();
    let salt = getrandom::u32().unwrap_or(now.subsec_nanosecond().unsigned_abs());
    format!("{}-{:04x}", now.strftime("%Y%m%d-%H%M%S"), salt & 0xffff)
}
