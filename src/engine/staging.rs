//! When each machine is staged: two before anything changes, and the rest while others have their turns.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use tokio::sync::OnceCell;
use tokio::time::timeout;

use super::observe::HOSTS_AT_ONCE;
use super::removed::unless_vanished;
use super::run::Run;
use super::steps;
use crate::model::event::{Event, Summary};
use crate::model::problem::Problem;
use crate::model::progress::Record;
use crate::model::step::Step;
use crate::preflight::hosts::unavailable;
use crate::route::{Route, Target};
use crate::world::{JobName, JobState};

/// Where downloads take longer than this, more of them go side by side.
const STAGGER: Duration = Duration::from_secs(20);

type Staged = OnceCell<Result<(), Problem>>;

pub struct Staging<'a> {
    run: &'a Run<'a>,
    route: &'a Route,
    machines: BTreeMap<&'a str, (&'a Target, Staged)>,
}

impl<'a> Staging<'a> {
    pub fn of(run: &'a Run<'a>, route: &'a Route) -> Self {
        Self { run, route, machines: route.staged().map(|target| (&*target.name, (target, OnceCell::new()))).collect() }
    }

    /// Returns once the machine is staged, if it is to be. Whoever asks first does the work.
    pub async fn machine(&self, name: &str) -> Result<(), Problem> {
        let Some((node, result)) = self.machines.get(name) else { return Ok(()) };
        let stage = async || {
            unless_vanished(self.run, node, steps::take(self.run, Some(node), Step::Stage)).await.unwrap_or_else(|| {
                self.run.world.events.emit(Event::Vanished { node: node.name.clone() });
                Ok(())
            })
        };
        result.get_or_init(stage).await.clone()
    }

    /// A node's own machine, and its spare.
    pub async fn turn(&self, node: &Target) -> Result<(), Problem> {
        self.machine(&node.name).await?;
        match &node.course.spare {
            Some(spare) => self.machine(&spare.name).await,
            None => Ok(()),
        }
    }

    /// Keeps ahead of the turns, and no further: unpacking competes with them for the network, and for
    /// any hardware that the machines share. A failure waits for its node's turn.
    pub async fn all(&self) {
        let widths = self.route.staged().map(|target| self.route.width_at(target).of(target.way()));
        let (widest, mut stagings) = (widths.max().unwrap_or(1), FuturesUnordered::new());
        for target in self.route.staged() {
            if stagings.len() >= widest.max(HOSTS_AT_ONCE) {
                stagings.next().await;
            } else if stagings.len() >= widest {
                timeout(STAGGER, stagings.next()).await.ok();
            }
            stagings.push(self.machine(&target.name));
        }
        while stagings.next().await.is_some() {}
    }

    /// A control plane and a worker stand for the others. While the cluster is untouched, a download
    /// that fails is a blocker like any other, and the run is closed as if it had never begun.
    pub async fn before_anything(&self) -> Result<(), Summary> {
        let run = self.run;
        let first =
            |is_control_plane: bool| self.route.staged().find(|node| node.is_control_plane() == is_control_plane);
        let stage = async |node: &'a Target| (node, self.machine(&node.name).await);
        let results = join_all([first(true), first(false)].into_iter().flatten().map(stage)).await;
        let untouched = run.progress().cluster.begun.is_empty() && run.progress().turns.is_empty();
        let mut findings = Vec::new();
        for (node, result) in results {
            let Err(problem) = result else { continue };
            match run.world.machines.job(&node.login, &run.hop, JobName::Stage).await {
                Ok(JobState::Failed(log)) if untouched => findings.push(unavailable(&node.name, &log)),
                _ => return Err(problem.into()),
            }
        }
        if findings.is_empty() {
            return Ok(());
        }
        let refusal = Summary::blocked(findings.len(), "nothing has been changed, but for images that were pulled");
        findings.into_iter().for_each(|finding| run.world.events.emit(Event::Finding(finding)));
        steps::clean_up::machines(run).await;
        run.record(Record::Aborted)?;
        Err(refusal)
    }
}
