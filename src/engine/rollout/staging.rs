//! When each machine is staged: two before anything changes, and the rest while others are upgraded.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use futures::future::join_all;
use futures::stream::FuturesUnordered;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::OnceCell;
use tokio::time::timeout;

use super::removed::unless_vanished;
use crate::engine::assessment::gather_facts::HOSTS_AT_ONCE;
use crate::engine::prelude::*;
use crate::engine::steps::cluster::clean_up;
use crate::engine::steps::runner::take_node_step;
use crate::planner::Concurrency;
use crate::preflight::hosts::unavailable;

/// Where downloads take longer than this, more of them go side by side.
const STAGGER: Duration = Duration::from_secs(20);

type Staged = OnceCell<Result<(), Error>>;

pub struct Staging<'a> {
    cx: &'a Context<'a>,
    execution: &'a ExecutionPlan,
    machines: BTreeMap<&'a str, (&'a Target, Staged)>,
    /// Those that `all` has started, which it does until the run is refused.
    started: RefCell<Vec<&'a str>>,
    is_refused: Cell<bool>,
}

impl<'a> Staging<'a> {
    pub fn of(cx: &'a Context<'a>, execution: &'a ExecutionPlan) -> Self {
        Self {
            cx,
            execution,
            machines: execution.staged().map(|target| (&*target.name, (target, OnceCell::new()))).collect(),
            started: RefCell::default(),
            is_refused: Cell::new(false),
        }
    }

    /// Returns once the machine is staged, if it is to be. Whoever asks first does the work.
    pub async fn machine(&self, name: &str) -> Result<(), Error> {
        let Some((node, result)) = self.machines.get(name) else { return Ok(()) };
        let stage = async || {
            unless_vanished(self.cx, node, take_node_step(self.cx, node, NodeStep::Stage)).await.unwrap_or_else(|| {
                self.cx.world.events.emit(Event::Vanished { node: node.name.clone() });
                Ok(())
            })
        };
        result.get_or_init(stage).await.clone()
    }

    /// A node's own machine, and the one that is to replace it.
    pub async fn node(&self, node: &Target) -> Result<(), Error> {
        self.machine(&node.name).await?;
        match &node.plan.new_machine {
            Some(new_machine) => self.machine(&new_machine.name).await,
            None => Ok(()),
        }
    }

    /// Those of the machines that are waited for together.
    pub async fn each(&self, is_wanted: impl Fn(&Target) -> bool) -> Result<(), Error> {
        let stagings =
            self.execution.staged().filter(|target| is_wanted(target)).map(|target| self.machine(&target.name));
        stream::iter(stagings).buffer_unordered(HOSTS_AT_ONCE).try_collect().await
    }

    /// Keeps ahead of the upgrades, a few at a time: unpacking competes with them for the network, and for
    /// any hardware that the machines share. A failure waits for its node's upgrade.
    pub async fn all(&self) {
        // Slow downloads would not keep ahead if they all began after the first two.
        let first: Vec<&str> = self.first_two().map(|node| &*node.name).collect();
        timeout(STAGGER, join_all(first.iter().map(|name| self.machine(name)))).await.ok();
        let limits = self.execution.staged().map(|target| self.execution.concurrency_at(target).of(target.strategy()));
        let (most_at_once, mut stagings) = (limits.max().unwrap_or(1), FuturesUnordered::new());
        for target in self.in_order().await.into_iter().filter(|target| !first.contains(&&*target.name)) {
            if stagings.len() >= most_at_once.max(HOSTS_AT_ONCE) {
                stagings.next().await;
            } else if stagings.len() >= most_at_once {
                timeout(STAGGER, stagings.next()).await.ok();
            }
            if self.is_refused.get() {
                break;
            }
            self.started.borrow_mut().push(&target.name);
            stagings.push(self.machine(&target.name));
        }
        while stagings.next().await.is_some() {}
    }

    /// As they will be upgraded: a pool that goes several at a time goes a failure domain at a time.
    async fn in_order(&self) -> Vec<&'a Target> {
        let (state, mut places) = (self.cx.state().await.ok(), BTreeMap::new());
        let domain_of = |target: &Target| {
            state.as_ref()?.nodes.get(&target.original)?.metadata.labels.get(&self.cx.plan.failure_domain)
        };
        let mut targets: Vec<(usize, &Target)> = self.execution.staged().enumerate().collect();
        for (place, target) in &mut targets {
            if self.execution.concurrency_at(target) != Concurrency::ONE {
                *place = *places.entry((target.pool(), domain_of(target))).or_insert(*place);
            }
        }
        targets.sort_by_key(|(place, _)| *place);
        targets.into_iter().map(|(_, target)| target).collect()
    }

    /// A control plane and a worker, which stand for the others.
    fn first_two(&self) -> impl Iterator<Item = &'a Target> {
        let execution = self.execution;
        let first = move |is_control_plane| execution.staged().find(|node| node.is_control_plane() == is_control_plane);
        [true, false].into_iter().filter_map(first)
    }

    /// While the cluster is untouched, a download that fails is a blocker like any other, and the run
    /// is closed as if it had never begun.
    pub async fn before_anything(&self) -> Result<(), Error> {
        let cx = self.cx;
        let stage = async |node: &'a Target| (node, self.machine(&node.name).await);
        let results = join_all(self.first_two().map(stage)).await;
        self.is_refused.set(results.iter().any(|(_, result)| result.is_err()));
        let untouched = cx.progress().cluster.begun.iter().all(|step| *step == ClusterStep::Rehearse)
            && cx.progress().nodes.is_empty();
        let mut findings = Vec::new();
        for (node, result) in results {
            let Err(error) = result else { continue };
            match cx.world.machines.job(&node.login, &cx.hop, JobName::Stage).await {
                Ok(JobState::Failed(log)) if untouched => findings.push(unavailable(&node.name, &log)),
                _ => return Err(error),
            }
        }
        if findings.is_empty() {
            return Ok(());
        }
        let refusal = Cause::blocked(findings.len(), "nothing has been changed, but for images that were pulled");
        findings.into_iter().for_each(|finding| cx.world.events.emit(Event::Finding(finding)));
        // They would go on writing after the clean-up.
        join_all(self.started.take().into_iter().map(|name| self.machine(name))).await;
        clean_up::machines(cx, &|_| false).await;
        cx.record(Record::Aborted)?;
        Err(refusal.into())
    }
}
