//! What follows from an observation: the findings, the route, and whether a run may begin.

use std::time::Instant;

use super::{inspect, observe};
use crate::model::drift::edit::Kept;
use crate::model::event::{Event, Itinerary, Outcome, Summary};
use crate::model::finding::{Finding, Id};
use crate::model::inventory::Inventory;

use crate::model::progress::Progress;
use crate::model::version::Version;

use crate::plan::Plan;
use crate::preflight::rehearsal::Rehearsal;
use crate::preflight::{Case, forecast, nodes, preview};
use crate::route::{self, Route};
use crate::world::{Events, View};

pub struct Survey {
    pub inventory: Inventory,
    pub route: Route,
    pub findings: Vec<Finding>,
    kept: Vec<Kept>,
    rehearsal: Rehearsal,
}

impl Survey {
    /// Surveys the first hop that has work in it, and checks every later one as well.
    pub async fn of_plan(view: View<'_>, plan: &Plan, progress: &Progress) -> Result<Self, Summary> {
        let mut survey = Self::of_next_hop(view, plan, progress, None).await?;
        nodes::check_selection(plan, &survey.route, progress).map_err(Summary::invalid)?;
        let mut later: Option<Self> = None;
        let progress = Progress { lineage: progress.lineage.clone(), ..Progress::default() };
        let first = survey.route.to;
        for stop in plan.stops.iter().filter(|stop| **stop > first && !survey.is_refused_jump()) {
            let last = later.as_ref().unwrap_or(&survey);
            let next = Self::of_inventory(
                view,
                &plan.at(*stop),
                forecast::after(&last.route, &last.inventory),
                &progress,
                true,
            )
            .await;
            let findings = later.take().map(|later| later.findings).unwrap_or_default();
            later = Some(Self { findings: [findings, next.findings].concat(), ..next });
        }
        for finding in later.into_iter().flat_map(|later| later.findings).filter(forecast::depends_on_version) {
            if survey.findings.iter().all(|known| known.message != finding.message) {
                survey.findings.push(finding);
            }
        }
        survey.findings.sort_by_key(|finding| finding.severity);
        Ok(survey)
    }

    pub(super) async fn of_next_hop(
        view: View<'_>,
        plan: &Plan,
        progress: &Progress,
        after: Option<Version>,
    ) -> Result<Self, Summary> {
        let started = Instant::now();
        let inventory = observe::cluster(view, plan).await?;
        timed(view, "cluster", started);
        let has_work = |stop: &Version| {
            let plan = plan.at(*stop);
            let is_ahead = *stop >= inventory.starting_version() && Some(*stop) > after;
            is_ahead
                && !Route::new(&plan, route::targets(&plan, &inventory.state, progress), &inventory, progress)
                    .legs
                    .is_empty()
        };
        let stop = progress
            .hop
            .as_ref()
            .map(|hop| hop.to)
            .or_else(|| plan.stops.iter().copied().filter(|stop| *stop != plan.version).find(has_work));
        Ok(Self::of_inventory(view, &plan.at(stop.unwrap_or(plan.version)), inventory, progress, false).await)
    }

    /// Surveys the hop to `plan.version`.
    pub(super) async fn take(view: View<'_>, plan: &Plan, progress: &Progress) -> Result<Self, Summary> {
        Ok(Self::of_inventory(view, plan, observe::cluster(view, plan).await?, progress, false).await)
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
        let mut route = Route::new(plan, route::targets(plan, &inventory.state, progress), &inventory, progress);
        route.notes.splice(..0, notes);
        if !route.legs.is_empty() {
            (inventory.hosts, inventory.trial) =
                observe::machines(view, plan, &route, &inventory, progress, is_forecast).await;
            if !is_forecast {
                inventory.etcd = observe::etcd(view, &route.targets, &inventory, progress).await;
            }
        }
        let started = timed(view, "machines", started);
        let rehearsal = Rehearsal::of(&route, &inventory, progress);
        let case = Case { plan, inventory: &inventory, route: &route, progress, rehearsal: &rehearsal };
        let (findings, kept) = (case.findings(), case.kept());
        timed(view, "rehearsal", started);
        Self { inventory, route, findings, kept, rehearsal }
    }

    /// In the middle of a run, nodes come and go, and the gates judge their health.
    pub(super) fn making_allowance_for_newcomers(mut self) -> Self {
        self.findings.retain(|finding| finding.id != Id::NodeNotReady);
        self
    }

    /// Findings, the hand edits that are kept, and then the route.
    pub fn report(&self, events: &dyn Events) {
        for finding in &self.findings {
            events.emit(Event::Finding(finding.clone()));
        }
        if !self.kept.is_empty() {
            events.emit(Event::Kept { edits: self.kept.clone() });
        }
        self.report_route(events);
    }

    pub(super) fn report_route(&self, events: &dyn Events) {
        if self.has_route() {
            let (versions, outages) = (preview::versions(&self.route, &self.inventory), self.rehearsal.outages.clone());
            events.emit(Event::Route(Itinerary { versions, outages, ..self.route.itinerary(&self.rehearsal.moves) }));
        }
    }

    pub(super) fn has_route(&self) -> bool {
        !self.route.legs.is_empty() && !self.is_refused_jump()
    }

    fn is_refused_jump(&self) -> bool {
        self.findings.iter().any(|finding| matches!(finding.id, Id::VersionDowngrade | Id::VersionSkip))
    }

    /// For a second look, whose findings have not been shown: shows any blockers, and ends on them.
    pub fn refuse(&self, events: &dyn Events, standing: &str) -> Result<(), Summary> {
        for finding in self.findings.iter().filter(|finding| finding.blocks()) {
            events.emit(Event::Finding(finding.clone()));
        }
        self.refusal(standing).map_or(Ok(()), Err)
    }

    pub(super) fn is_blocked(&self) -> bool {
        self.findings.iter().any(Finding::blocks)
    }

    fn refusal(&self, standing: &str) -> Option<Summary> {
        let blockers = self.findings.iter().filter(|finding| finding.blocks()).count();
        (blockers > 0).then(|| Summary::blocked(blockers, standing))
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
        let refused = self.refusal("nothing has been changed");
        let which = if self.route.targets.iter().any(|target| target.standing == route::Standing::HeldBack) {
            "chosen node"
        } else {
            "node in the plan"
        };
        refused.or_else(|| {
            self.route
                .legs
                .is_empty()
                .then(|| Outcome::NothingToDo.saying(format!("nothing to do: every {which} runs {}", self.route.to)))
        })
    }

    /// A half-done node is settled whatever else is in the way, so long as its machine can be trusted.
    fn can_settle(&self) -> bool {
        let blocked = |node: &str| self.findings.iter().any(|finding| finding.blocks() && finding.object == node);
        self.route.urgent().any(|visit| visit.resumed) && self.route.urgent().all(|visit| !blocked(&visit.target.name))
    }
}

/// Tells how long a phase has taken, and gives the start of the next.
fn timed(view: View<'_>, phase: &'static str, started: Instant) -> Instant {
    view.events.emit(Event::Timing { phase, seconds: started.elapsed().as_secs_f64() });
    Instant::now()
}
