//! The new components may be the very reason that the API is down. Where the old ones can read all that they
//! have stored, the old ones start again over SSH. The rest of a rollback needs the API, and comes after.

use futures::future::{join_all, try_join_all};

use super::lease::Caller;
use super::locks::with_locks;
use super::offline_recovery::{self, COMEBACK};
use crate::engine::assessment::gather_facts::{SURELY_DOWN, api_answers, check_api_is_down};
use crate::engine::assessment::past_runs;
use crate::engine::prelude::*;
use crate::engine::steps::shared::hosts;
use crate::engine::wait::Guard;
use crate::model::host::soak::Retag;
use crate::model::k8s::API_SERVER;
use crate::model::upgrade::Version;
use crate::planner;
use crate::ports::Host;

pub struct OfflineRollback {
    /// The run that is taken back, and the one whose jobs may be running.
    undoes: Hop,
    hop: Hop,
    control_planes: Vec<Target>,
}

impl OfflineRollback {
    /// If the API is down, and some control plane can go back.
    pub async fn find(view: View<'_>, plan: &Plan, progress: &Progress) -> Result<Option<Self>, Error> {
        if !plan.selection.limit.is_empty() || api_answers(view, SURELY_DOWN).await {
            return Ok(None);
        }
        let machines =
            planner::restore::machines(plan, progress, progress.past_runs().last(), &ClusterState::default());
        check_api_is_down(view, &machines).await?;
        Ok(Self::of_latest_run(view, plan, progress).await)
    }

    async fn of_latest_run(view: View<'_>, plan: &Plan, progress: &Progress) -> Option<Self> {
        let latest = past_runs::find(view, plan, progress, None).await.pop()?;
        let own = progress.past_runs().pop().map(|own| own.hop);
        if !latest.run.moves_control_plane || past_runs::other_than_latest(&latest, own.as_ref(), plan).is_some() {
            return None;
        }
        let undoes = latest.run.hop.clone();
        let mut offline =
            Self { hop: progress.hop.clone().unwrap_or(undoes.clone()), undoes, control_planes: Vec::new() };
        let machines = planner::restore::machines(plan, progress, Some(&latest.run), &ClusterState::default());
        let may_go_back = async |node: &Target| {
            let facts = view.machines.facts(&node.login, &ClusterConfig::default()).await.ok()?;
            // A job may have set its manifests aside.
            let is_in_hand = !facts.manifests.contains_key(API_SERVER)
                && (offline.undoes.is_within_a_minor() || !progress.cluster.begun.contains(&ClusterStep::Advance))
                && progress.is_unsettled(&node.name);
            let is_right = facts.node_name.as_ref() == Some(&node.name);
            (is_right && (is_in_hand || offline.old_version(&facts).is_some())).then(|| node.clone())
        };
        let found =
            join_all(machines.iter().filter(|node| node.is_control_plane() && !node.is_dead()).map(&may_go_back)).await;
        offline.control_planes = found.into_iter().flatten().collect();
        Some(offline).filter(|offline| !offline.control_planes.is_empty())
    }

    fn old_version(&self, facts: &Facts) -> Option<Version> {
        let Hop { from, to, .. } = self.undoes;
        facts
            .soaks_from
            .or((self.undoes.is_within_a_minor() && from != to && facts.api_server_version == Some(to)).then_some(from))
    }

    pub fn extent(&self) -> String {
        let (names, from) = (words::some(self.control_planes.iter().map(|node| &node.name)), self.undoes.from);
        format!(
            "the API is down, so first the API server, the controller manager and the scheduler return to {from} on {names}, with no write lost"
        )
    }

    pub async fn run(&self, world: World<'_>, plan: &Plan, caller: &Caller) -> Result<(), Error> {
        world.events.emit(Event::Notice { node: None, message: self.extent() });
        world
            .operator
            .confirm(&format!(
                "Start the old components over SSH, and roll back the rest of the run to {}?",
                self.undoes.to
            ))
            .await?;
        let all = async |locks: &dyn Guard| {
            try_join_all(self.control_planes.iter().map(|node| self.one(world, plan, locks, node))).await
        };
        with_locks(world, caller, &self.control_planes, all).await?;
        api_answers(world.view(), COMEBACK.min(plan.timeouts.ready)).await;
        Ok(())
    }

    async fn one(&self, world: World<'_>, plan: &Plan, locks: &dyn Guard, node: &Target) -> Result<(), Error> {
        let (machines, config) = (world.machines, &ClusterConfig::default());
        let attempt = async || {
            machines.start_control_plane(&node.login, &self.hop).await?;
            let facts = &machines.facts(&node.login, config).await?;
            let Some(version) = self.old_version(facts) else { return Ok(()) };
            let job = Job::Retag { on: Host { node: &node.name, facts, config }, retag: Retag::back_to(version) };
            Ok(machines.run(&node.login, &self.hop, job, false, &|_| ()).await?)
        };
        let ended = async {
            offline_recovery::outlast_jobs(world, plan, &self.hop, node).await?;
            Wait::new(world.events, Some(&node.name), plan.timeouts.kubeadm).under(Some(locks)).until(attempt).await
        };
        hosts::on(node, ended).await
    }
}
