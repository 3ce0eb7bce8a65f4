//! What follows from the facts: the findings, the execution plan, and whether a run may begin.

use std::collections::BTreeMap;
use std::time::Instant;

use futures::future::OptionFuture;

use super::{gather_facts, inspect, maintenance};
use crate::engine::prelude::*;
use crate::model::host::drift::applied::Place;
use crate::model::host::drift::edit::KeptEdit;
use crate::model::output::{Finding, Id, Outage, PlanView, StopView, UNCHANGED};
use crate::model::upgrade::Version;
use crate::planner::{self, canary::Canary};
use crate::ports::Events;
use crate::preflight::drain_simulation::DrainSimulation;
use crate::preflight::{Case, changes, chores, configure, forecast, nodes, preview, rehearsal, renew};

#[derive(Default)]
pub struct Assessment {
    pub inventory: Inventory,
    pub execution: ExecutionPlan,
    pub findings: Vec<Finding>,
    /// For `configure`: the question about each difference that may or may not be a hand edit.
    pub doubts: BTreeMap<Place, String>,
    /// What is shown before the execution plan of a command that changes no version.
    pub preview: Option<Event>,
    /// This stop, and each later one that has been checked.
    stops: Vec<StopView>,
    shows_path: bool,
    chores: Vec<String>,
    kept: Vec<KeptEdit>,
    drain_simulation: DrainSimulation,
}

impl Assessment {
    /// Assesses the first hop that has work in it, and checks every later one as well.
    pub async fn of_plan(view: View<'_>, plan: &Plan, progress: &Progress) -> Result<Self, Error> {
        let mut assessment = Self::of_next_hop(view, plan, progress, None).await?;
        nodes::check_selection(plan, &assessment.execution, progress)?;
        let fresh = progress.afresh();
        let (first, mut last) = (assessment.execution.to, None::<Self>);
        let mut canary = Canary::of(plan);
        assessment.execution.notes.extend(canary.note(&assessment.execution, &assessment.inventory.config));
        for stop in plan.stops.iter().filter(|stop| **stop > first) {
            if assessment.is_refused_jump() {
                break;
            }
            let before = last.as_ref().unwrap_or(&assessment);
            let inventory = forecast::after(&before.execution, &before.inventory);
            let mut later = Self::of_inventory(view, &plan.at(*stop), inventory, &fresh, true).await;
            later.findings.retain(|finding| forecast::is_trusted(finding, progress));
            if !forecast::begins_clean(progress) {
                later.drain_simulation.outages.clear();
            }
            assessment.take_in(&later);
            assessment.execution.notes.extend(canary.note(&later.execution, &later.inventory.config));
            last = Some(later);
        }
        assessment.findings.sort_by_key(|finding| finding.severity);
        assessment.shows_path = plan.picks_stops && assessment.stops.len() > 1;
        Ok(assessment)
    }

    /// What a later stop has to add.
    fn take_in(&mut self, later: &Self) {
        let new = later.findings.iter().filter(|finding| forecast::is_new(finding, &self.findings));
        self.findings.extend(new.cloned().collect::<Vec<_>>());
        let is_listed = |edit: &KeptEdit, node: &String| {
            self.kept.iter().any(|own| (&own.place, &own.edit) == (&edit.place, &edit.edit) && own.nodes.contains(node))
        };
        let kept = later.kept.iter().filter(|edit| edit.nodes.iter().any(|node| !is_listed(edit, node)));
        self.kept.extend(kept.cloned().collect::<Vec<_>>());
        let outages = &mut self.drain_simulation.outages;
        let is_new = |new: &&Outage| outages.iter().all(|own| (&own.workload, &own.node) != (&new.workload, &new.node));
        outages.extend(later.drain_simulation.outages.iter().filter(is_new).cloned().collect::<Vec<_>>());
        for note in &later.chores {
            if !self.chores.contains(note) {
                self.execution.notes.push(format!("At {}: {note}", later.execution.to));
                self.chores.push(note.clone());
            }
        }
        self.stops.extend(later.stops.iter().cloned());
    }

    /// The version that the command is to end at, and how many nodes it takes there.
    pub fn goal(&self) -> (Version, usize) {
        let last = self.stops.last().map(|stop| (stop.version, stop.drained.len() + stop.undrained.len()));
        last.unwrap_or((self.execution.to, 0))
    }

    pub async fn of_next_hop(
        view: View<'_>,
        plan: &Plan,
        progress: &Progress,
        after: Option<Version>,
    ) -> Result<Self, Error> {
        let (inventory, stop) = Self::next_stop(view, plan, progress, after).await?;
        Ok(Self::of_inventory(view, &plan.at(stop), inventory, progress, false).await)
    }

    /// The next hop, as far as it bears on a rehearsal. kubeadm is not tried, nor is etcd asked.
    pub async fn of_rehearsal(view: View<'_>, plan: &Plan, progress: &Progress) -> Result<Self, Error> {
        let (inventory, stop) = Self::next_stop(view, plan, progress, None).await?;
        let Self { inventory, execution, mut findings, .. } =
            Self::of_inventory(view, &plan.at(stop), inventory, &progress.afresh(), true).await;
        nodes::check_selection(plan, &execution, progress)?;
        findings.retain(|finding| rehearsal::PREVENTING.contains(&finding.id));
        let hop = Hop { from: execution.from, to: execution.to, kind: RunKind::Rehearsal, ..Hop::default() };
        let steps = [ClusterStep::Rehearse].into_iter().filter(|step| execution.has_step(*step));
        let later = (stop != plan.version).then(|| format!("Only the first stop can be rehearsed now. With `rehearse: true`, `apply` rehearses each on the way to {}.", plan.version));
        let execution = ExecutionPlan::of_steps(
            &hop,
            execution.targets.clone(),
            &steps.collect::<Vec<_>>(),
            later.into_iter().collect(),
        );
        Ok(Self::of_steps(inventory, execution, findings))
    }

    /// For an execution plan that drains no node.
    pub fn of_steps(inventory: Inventory, execution: ExecutionPlan, findings: Vec<Finding>) -> Self {
        Self { inventory, execution, findings, ..Self::default() }
    }

    async fn next_stop(
        view: View<'_>,
        plan: &Plan,
        progress: &Progress,
        after: Option<Version>,
    ) -> Result<(Inventory, Version), Error> {
        let started = Instant::now();
        let inventory = gather_facts::cluster(view, plan).await?;
        timed(view, "cluster", started);
        let has_work = |stop: &Version| {
            let plan = plan.at(*stop);
            let is_ahead = *stop >= inventory.starting_version() && Some(*stop) > after;
            let targets = || planner::targets(&plan, &inventory.state, progress);
            is_ahead && !ExecutionPlan::new(&plan, targets(), &inventory, progress).phases.is_empty()
        };
        let next = || plan.stops.iter().copied().filter(|stop| *stop != plan.version).find(has_work);
        let stop = progress.hop.as_ref().map(|hop| hop.to).or_else(next);
        Ok((inventory, stop.unwrap_or(plan.version)))
    }

    /// Assesses the hop to `plan.version`.
    pub async fn take(view: View<'_>, plan: &Plan, progress: &Progress) -> Result<Self, Error> {
        Ok(Self::of_cluster(view, plan, gather_facts::cluster(view, plan).await?, progress).await)
    }

    /// The same, once the API has been read.
    pub async fn of_cluster(view: View<'_>, plan: &Plan, mut inventory: Inventory, progress: &Progress) -> Self {
        if plan.maintenance.is_none() {
            return Self::of_inventory(view, plan, inventory, progress, false).await;
        }
        let targets = planner::maintenance::targets(plan, &inventory.state, progress);
        maintenance::look(view, plan, &targets, &mut inventory, progress).await;
        Self::of_maintenance(plan, inventory, progress)
    }

    /// For `configure` or `renew`, once the machines have been looked at.
    pub fn of_maintenance(plan: &Plan, inventory: Inventory, progress: &Progress) -> Self {
        let targets = planner::maintenance::targets(plan, &inventory.state, progress);
        let nodes =
            (plan.kind() == RunKind::Configuration).then(|| planner::configure::compare(plan, &targets, &inventory));
        let mut execution = match &nodes {
            Some(nodes) => planner::configure::lay_out(plan, targets, nodes, &inventory, progress),
            None => planner::renew::lay_out(plan, targets, &inventory, progress),
        };
        let drain_simulation = DrainSimulation::of(plan, &execution, &inventory, progress);
        let case =
            &Case { plan, inventory: &inventory, execution: &execution, progress, drain_simulation: &drain_simulation };
        let mut own = Self::default();
        let (findings, notes) = match &nodes {
            Some(nodes) => {
                (own.doubts, own.kept) = (changes::doubts(case, nodes), changes::kept(case, nodes));
                let diffs = changes::diffs(case, nodes);
                own.preview = (!diffs.is_empty()).then_some(Event::Diff { nodes: diffs });
                (configure::check(case, nodes), changes::notes(case, nodes))
            }
            None => {
                own.preview =
                    Some(Event::Certificates { certificates: planner::renew::dates(&execution.targets, &inventory) });
                (renew::check(&execution.targets, &inventory), renew::notes(&execution.targets, &inventory))
            }
        };
        let (findings, notes) = (case.maintenance_findings(findings), [notes, case.maintenance_notes()].concat());
        execution.notes.extend(notes);
        Self { inventory, execution, findings, drain_simulation, ..own }
    }

    async fn of_inventory(
        view: View<'_>,
        plan: &Plan,
        mut inventory: Inventory,
        progress: &Progress,
        is_forecast: bool,
    ) -> Self {
        let (started, mut progress) = (Instant::now(), progress.clone());
        let notes = inspect::anticipate(view, plan, &mut inventory, &mut progress).await;
        let progress = &progress;
        if !is_forecast {
            inventory.reboots = gather_facts::reboots(view, plan, &inventory.state, progress).await;
        }
        let lay_out = |inventory: &Inventory| {
            ExecutionPlan::new(plan, planner::targets(plan, &inventory.state, progress), inventory, progress)
        };
        let mut execution = lay_out(&inventory);
        if !execution.phases.is_empty() {
            let machines = gather_facts::machines(view, plan, &execution, &inventory, progress, is_forecast);
            let stored = OptionFuture::from(
                (!is_forecast).then(|| gather_facts::stored_apis(view, plan, &execution, &inventory)),
            );
            let ((hosts, trial), stored) = tokio::join!(machines, stored);
            (inventory.hosts, inventory.trial) = (hosts, trial);
            if let Some(stored) = stored {
                inventory.stored_apis = stored;
                inventory.etcd = gather_facts::etcd(view, &execution.targets, &inventory, progress).await;
            }
            // Only the machines know which etcd runs, and which is to come; and a mirror pod may lag behind a soak.
            if plan.rollback.is_some()
                || execution.moves_etcd_first()
                || inventory.etcd_patches_before(plan.version).is_some()
            {
                execution = lay_out(&inventory);
                inventory.etcd_image = gather_facts::etcd_image(view, &execution, &inventory).await;
            }
            inventory.early_etcd = gather_facts::early_etcd(view, plan, &execution, &inventory).await;
        }
        let started = timed(view, "machines", started);
        let drain_simulation = DrainSimulation::of(plan, &execution, &inventory, progress);
        let case =
            Case { plan, inventory: &inventory, execution: &execution, progress, drain_simulation: &drain_simulation };
        let (findings, kept, chores, stops) =
            (case.findings(), case.kept(), chores::notes(&case), vec![preview::stop(&case)]);
        timed(view, "rehearsal", started);
        execution.notes = [notes, execution.notes, chores.clone()].concat();
        Self { inventory, execution, findings, stops, chores, kept, drain_simulation, ..Self::default() }
    }

    /// In the middle of a run, nodes come and go, and the gates check their health.
    pub fn making_allowance_for_newcomers(mut self) -> Self {
        self.findings.retain(|finding| finding.id != Id::NodeNotReady);
        self
    }

    /// Findings, the hand edits that are kept, and then the execution plan.
    pub fn report(&self, events: &dyn Events) {
        self.report_findings(events);
        if !self.kept.is_empty() {
            events.emit(Event::KeptEdit { edits: self.kept.clone() });
        }
        self.preview.iter().for_each(|preview| events.emit(preview.clone()));
        self.report_plan(events);
    }

    pub fn report_findings(&self, events: &dyn Events) {
        self.findings.iter().for_each(|finding| events.emit(Event::Finding(finding.clone())));
    }

    pub fn report_plan(&self, events: &dyn Events) {
        if self.has_phases() {
            let (versions, outages) =
                (preview::versions(&self.execution, &self.inventory), self.drain_simulation.outages.clone());
            events.emit(Event::ExecutionPlan(PlanView {
                versions,
                outages,
                path: self.shows_path.then(|| preview::path(&self.stops)),
                ..self.execution.view(&self.drain_simulation.moves)
            }));
        }
    }

    /// For a command that is refused before there is anything to assess.
    pub fn refuse(events: &dyn Events, findings: Vec<Finding>) -> Error {
        let blockers = findings.iter().filter(|finding| finding.blocks()).count();
        findings.into_iter().for_each(|finding| events.emit(Event::Finding(finding)));
        Cause::blocked(blockers, UNCHANGED).into()
    }

    pub fn has_phases(&self) -> bool {
        !self.execution.phases.is_empty() && !self.is_refused_jump()
    }

    fn is_refused_jump(&self) -> bool {
        self.findings.iter().any(|finding| matches!(finding.id, Id::VersionDowngrade | Id::VersionSkip))
    }

    pub fn report_blockers(&self, events: &dyn Events) {
        self.findings.iter().filter(|own| own.blocks()).for_each(|own| events.emit(Event::Finding(own.clone())));
    }

    /// `state` says how a blocker leaves things.
    pub fn check_blockers(&self, state: &'static str) -> Result<(), Error> {
        match self.findings.iter().filter(|finding| finding.blocks()).count() {
            0 => Ok(()),
            blockers => Err(Cause::blocked(blockers, state).into()),
        }
    }

    pub fn check_may_begin(&self) -> Result<(), Error> {
        if self.can_settle() { Ok(()) } else { self.check_blockers(UNCHANGED) }
    }

    pub fn nothing_to_do(&self) -> Option<Summary> {
        let ExecutionPlan { targets, phases, to, kind, .. } = &self.execution;
        let is_limited = targets.iter().any(|target| target.standing == planner::Standing::HeldBack);
        let which = if is_limited { "chosen node" } else { "node in the plan" };
        let message = match kind {
            RunKind::Configuration => {
                let but = if self.kept.is_empty() { "" } else { ", but for its hand edits" };
                format!("nothing to do: every {which} runs what the ConfigMaps say{but}")
            }
            RunKind::Renewal => format!("nothing to do: no {which} is a control plane, or has a kubelet that is due"),
            _ => format!("nothing to do: every {which} runs {to}"),
        };
        // With no work in sight, the notes may say why.
        let details = if kind.keeps_versions() { self.execution.notes.clone() } else { Vec::new() };
        phases.is_empty().then(|| Summary { details, ..Summary::new(Outcome::NothingToDo, message) })
    }

    pub fn is_blocked(&self) -> bool {
        self.findings.iter().any(Finding::blocks)
    }

    /// An unfinished node is settled whatever else is in the way, so long as its machine can be trusted.
    fn can_settle(&self) -> bool {
        let blocked = |node: &str| self.findings.iter().any(|finding| finding.blocks() && finding.object == node);
        self.execution.urgent().any(|task| task.resumed)
            && self.execution.urgent().all(|task| !blocked(&task.target.name))
    }
}

/// Tells how long a phase has taken, and gives the start of the next.
fn timed(view: View<'_>, phase: &'static str, started: Instant) -> Instant {
    view.events.emit(Event::Timing { phase, seconds: started.elapsed().as_secs_f64() });
    Instant::now()
}
