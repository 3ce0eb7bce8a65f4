//! Follows a route, and looks again whenever the cluster is no longer the one that was surveyed.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::future::pending;
use std::time::Duration;

use tokio::time::Instant;

use super::chronicle;
use super::pace::Pace;
use super::return_to_service;
use super::run::Run;
use super::staging::Staging;
use super::survey::Survey;
use super::wait::not_yet;
use super::{steering, window};
use super::{steps, visit};
use crate::model::budget::Baseline;
use crate::model::event::{Outcome, Summary};
use crate::model::hook::NodeOutcome;
use crate::model::node::{Node, Role};
use crate::model::problem::Problem;
use crate::model::progress::Record;
use crate::model::step::Step;
use crate::model::words;
use crate::route::Width;
use crate::route::{self, Leg, Route, Target, Visit};

const RECOVERY: Duration = Duration::from_mins(2);

/// Why a route is left before its end.
enum Detour {
    /// A selector has picked up these nodes.
    Arrivals(Vec<String>),
    End(Summary),
}

impl From<Problem> for Detour {
    fn from(problem: Problem) -> Self {
        Self::End(problem.into())
    }
}

/// Gives the number of nodes that it has upgraded.
pub async fn travel(run: &Run<'_>, pace: &Pace, mut survey: Survey) -> Result<usize, Summary> {
    let before = pace.done();
    visit::reconcile_all(run).await;
    if abandon_dead_successors(run, &survey.route).await? {
        survey = look_again(run).await?;
        survey.refuse(run.world.events, "the successor has been given up")?;
        survey.report_route(run.world.events);
    }
    if !survey.route.urgent().any(|visit| visit.resumed) {
        take_baseline(run).await?;
    }
    if survey.route.urgent().next().is_some() {
        let settle = async |visit: &Visit| {
            // With a blocker in the way, or no time for its drain, a node goes on only if it cannot go back.
            let is_late = pace.lateness().is_some() && visit.steps.contains(&Step::Drain);
            let outcome = if survey.is_blocked() { NodeOutcome::Failed } else { NodeOutcome::Interrupted };
            if (survey.is_blocked() || is_late) && return_to_service::put_back(run, &visit.target, outcome).await? {
                Ok(())
            } else {
                make(run, pace, visit).await
            }
        };
        window::settle(run, survey.route.urgent(), settle).await?;
        await_watch(run, &survey.route).await;
        survey = look_again(run).await?;
        survey.refuse(run.world.events, "the nodes that were half-done are back in service")?;
    }
    if survey.route.due().any(Target::is_control_plane) {
        steps::snapshot::secure(run).await?;
    }
    loop {
        match follow(run, pace, &survey.route).await {
            Ok(()) => break,
            Err(Detour::End(summary)) => return Err(summary),
            Err(Detour::Arrivals(nodes)) => {
                run.notice(None, format!("{} arrived, and will be upgraded too", words::some(nodes)))
            }
        }
        survey = look_again(run).await?.making_allowance_for_newcomers();
        survey.refuse(run.world.events, "every node is in service, and none is half-done")?;
        survey.report_route(run.world.events);
    }
    chronicle::note_versions(run).await?;
    run.record(Record::Closed)?;
    Ok(pace.done() - before)
}

/// Says whether `--dead` named any.
pub async fn abandon_dead_successors(run: &Run<'_>, route: &Route) -> Result<bool, Problem> {
    let mut abandoned = false;
    for node in
        route.due().filter(|node| run.progress().half_done(&node.name).is_some_and(|turn| turn.successor.is_some()))
    {
        if let Some(successor) =
            run.successor(node).filter(|successor| run.plan.selection.dead.contains(&successor.name))
        {
            steps::provision::abandon(run, node, successor).await?;
            return_to_service::put_back(run, node, NodeOutcome::Failed).await?;
            abandoned = true;
        }
    }
    Ok(abandoned)
}

/// A resumed run takes a new baseline, so that what has broken since does not hold it up for good.
/// But the pods that the last command evicted first get time to start, or they would count as broken.
async fn take_baseline(run: &Run<'_>) -> Result<(), Problem> {
    let has_recovered = async || {
        let state = run.state().await?;
        run.progress().baseline.check_workloads(&state, |_| 0).map_err(not_yet)
    };
    if let Err(problem) = run.wait_for(None, RECOVERY.min(run.plan.timeouts.ready)).until(has_recovered).await {
        run.notice(None, format!("going on from the cluster as it is now: {problem}"));
    }
    let state = run.wait(None).until(async || run.state().await).await?;
    run.record(Record::Baseline(Baseline::of(&state)))
}

/// A survey reads the watches, which may still show the nodes that have just been settled as out of service.
async fn await_watch(run: &Run<'_>, route: &Route) {
    let settled =
        route.urgent().flat_map(|visit| run.successor(&visit.target).into_iter().chain([visit.target.clone()]));
    let mut names: Vec<String> = settled.map(|node| node.name).collect();
    let has_caught_up = async || {
        let gist = |node: &Node| (node.uid.clone(), node.ready, node.identity.clone());
        while let Some(name) = names.last() {
            let live = run.world.cluster.node(name).await?;
            if run.state().await?.nodes.get(name).map(gist) != live.as_ref().map(gist) {
                return Err(not_yet(format!("the watch does not show {name} as it is yet")));
            }
            names.pop();
        }
        Ok(())
    };
    run.wait_for(None, RECOVERY).until(has_caught_up).await.ok();
}

pub async fn look_again(run: &Run<'_>) -> Result<Survey, Summary> {
    let progress = run.progress().clone();
    let survey = Survey::take(run.world.view(), run.plan, &progress).await?;
    run.set_targets(&survey);
    Ok(survey)
}

async fn follow(run: &Run<'_>, pace: &Pace, route: &Route) -> Result<(), Detour> {
    let journey = Journey { run, pace, route, staging: Staging::of(run, route), steered: Cell::new(None) };
    let (opening, rest) =
        route.legs.split_at(route.legs.iter().position(|leg| matches!(leg, Leg::Stage(_))).unwrap_or(0));
    journey.take(opening).await?;
    journey.staging.before_anything().await.map_err(Detour::End)?;
    let staging = async {
        journey.staging.all().await;
        pending().await
    };
    tokio::select! {
        biased;
        ended = journey.take(rest) => ended,
        never = staging => never,
    }
}

struct Journey<'a> {
    run: &'a Run<'a>,
    pace: &'a Pace,
    route: &'a Route,
    staging: Staging<'a>,
    /// The role whose nodes have been tainted last.
    steered: Cell<Option<Role>>,
}

impl Journey<'_> {
    async fn take(&self, legs: &[Leg]) -> Result<(), Detour> {
        let is_wide = |node: &Target| self.route.width_at(node) != Width::ONE;
        let go_together = |one: &Leg, other: &Leg| match (one, other) {
            (Leg::Node(one), Leg::Node(other)) => is_wide(&one.target) && one.target.pool() == other.target.pool(),
            _ => false,
        };
        for legs in legs.chunk_by(go_together) {
            match legs {
                [Leg::Cluster(step)] => self.cluster(*step).await?,
                legs => self.nodes(&legs.iter().filter_map(Leg::visit).collect::<Vec<_>>()).await?,
            }
        }
        Ok(())
    }

    async fn steer(&self, role: Role) {
        let is_over = |node: &&Target| self.run.progress().turns.get(&node.name).is_some_and(|turn| turn.is_over());
        let left = || self.route.due().filter(|node| !is_over(node)).count();
        // A canary should not draw every evicted pod to itself.
        if self.steered.replace(Some(role)) != Some(role) && self.pace.has_room_for(left()) {
            steering::begin(self.run, self.route, role).await;
        }
    }

    async fn cluster(&self, step: Step) -> Result<(), Detour> {
        let is_under_way = !self.run.progress().turns.is_empty() || self.route.visits().next().is_none();
        if matches!(step, Step::Before | Step::Snapshot | Step::Advance) && !is_under_way {
            stop_for(self.pace.lateness())?;
        }
        match step {
            Step::Gate | Step::Verify => look_for_arrivals(self.run, self.route).await?,
            // CoreDNS's new pods need not move at all.
            Step::Addons => self.steer(Role::Worker).await,
            Step::Advance => self.staging.machine(&self.run.first_control_plane()?.name).await?,
            _ => {}
        }
        Ok(steps::take(self.run, None, step).await?)
    }

    async fn nodes(&self, visits: &[&Visit]) -> Result<(), Detour> {
        let Self { run, pace, route, .. } = *self;
        let Some(first) = visits.first() else { return Ok(()) };
        if !run.progress().is_half_done(&first.target.name) {
            stop_for(pace.objection(0))?;
            look_for_arrivals(run, route).await?;
        }
        if first.steps.contains(&Step::Drain) {
            self.steer(first.target.role()).await;
        }
        let staged_turn = async |visit: &Visit| {
            self.staging.turn(&visit.target).await?;
            make(run, pace, visit).await
        };
        match visits {
            [only] => staged_turn(only).await?,
            _ => window::slide(run, pace, route, visits, staged_turn).await.map_err(Detour::End)?,
        }
        stop_for(pace.turned_away())
    }
}

fn stop_for(objection: Option<String>) -> Result<(), Detour> {
    objection.map_or(Ok(()), |objection| Err(Detour::End(Outcome::Stopped.saying(objection))))
}

async fn make(run: &Run<'_>, pace: &Pace, visit: &Visit) -> Result<(), Problem> {
    let started = Instant::now();
    visit::make(run, visit, &|| pace.may_begin()).await?;
    pace.note(started.elapsed(), run.progress().turns.get(&visit.target.name).is_some_and(|turn| turn.is_over()));
    Ok(())
}

async fn look_for_arrivals(run: &Run<'_>, route: &Route) -> Result<(), Detour> {
    if !run.plan.has_selectors() {
        return Ok(());
    }
    let state = run.wait(None).until(async || run.state().await).await?;
    let progress = run.progress();
    let known: BTreeSet<&String> = route
        .targets
        .iter()
        .map(|target| &target.name)
        .chain(progress.lineage.departed.values().flatten().map(|heir| &heir.name))
        .collect();
    let has_reported = |name: &String| state.nodes.get(name).is_some_and(|node| node.kubelet.is_some());
    let due = route::targets(run.plan, &state, &progress).into_iter().filter(Target::is_due).map(|target| target.name);
    let arrivals: Vec<String> = due.filter(|name| !known.contains(name) && has_reported(name)).collect();
    if arrivals.is_empty() { Ok(()) } else { Err(Detour::Arrivals(arrivals)) }
}
