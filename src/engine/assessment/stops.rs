//! Settles which versions a plan means: each minor's newest patch, and the stops of `via: auto`.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;

use super::gather_facts::{self, HOSTS_AT_ONCE};
use crate::checkpoint::Checkpoint;
use crate::engine::prelude::*;
use crate::model::output::UNCHANGED;
use crate::model::upgrade::minors::OLDEST;
use crate::model::upgrade::{Version, Wanted};
use crate::planner;
use crate::preflight::{hosts, versions};

/// A run that has begun keeps the versions that its checkpoint has.
pub async fn settle(view: View<'_>, plan: &Plan, saved: &Checkpoint, cluster: &str) -> Result<Plan, Error> {
    let pinned = saved.stops_on(cluster).filter(|stops| plan.admits(stops));
    let is_exact = !plan.picks_stops && plan.wanted.iter().all(|stop| matches!(stop, Wanted::Patch(_)));
    if is_exact || saved.progress.hop.is_some() {
        return Ok(pinned.map_or_else(|| plan.clone(), |stops| plan.with_stops(stops.to_vec())));
    }
    let inventory = gather_facts::cluster(view, plan).await?;
    let from = inventory.starting_version();
    if let Some(stops) = pinned.filter(|stops| saved.progress.is_on_the_way_to(stops) && stops.last() >= Some(&from)) {
        return Ok(plan.with_stops(stops.to_vec()));
    }
    if versions::jump(from, plan.first_stop(from)).is_some() {
        return Ok(plan.clone());
    }
    let progress = if pinned.is_some() { &saved.progress } else { &Progress::default() };
    let targets = planner::targets(plan, &inventory.state, progress);
    let wanted = plan.wanted_from(from);
    let is_ahead = |stop: &&Wanted| matches!(stop, Wanted::Minor(_)) && stop.least_from(from) >= from;
    let minors: Vec<Version> = wanted.iter().filter(is_ahead).map(|stop| stop.least()).collect();
    let newest = newest_patches(view, &sample(&targets, &inventory, progress), &minors).await?;
    let patch = |stop: &Wanted| newest.get(&stop.least()).copied().filter(|_| is_ahead(&stop)).unwrap_or(stop.least());
    let mut stops: Vec<Version> = wanted.iter().map(patch).collect();
    // Kubelets that are too old for the first minor catch up with the control plane before it moves.
    let lags = |target: &Target| {
        let kubelet = inventory.state.nodes.get(&target.name).and_then(|node| node.kubelet);
        kubelet.is_some_and(|kubelet| stops[0].minors_above(kubelet) > stops[0].kubelet_lag())
    };
    if plan.picks_stops && from >= OLDEST && stops[0].minors_above(from) > 0 && targets.iter().any(lags) {
        stops.insert(0, from);
    }
    // The same checkpoint goes on, since it knows which machines have replaced which.
    let same = pinned.filter(|pinned| {
        pinned.last() == stops.last() && pinned.ends_with(&stops[stops.partition_point(|stop| *stop < from)..])
    });
    Ok(plan.with_stops(same.map_or(stops, <[Version]>::to_vec)))
}

/// The machines to ask: one of each role and pool first, and then others, up to a limit.
fn sample(targets: &[Target], inventory: &Inventory, progress: &Progress) -> Vec<Target> {
    let known = targets.iter().filter(|target| {
        target.standing != planner::Standing::Omitted
            && !target.is_dead()
            && inventory.state.nodes.contains_key(&target.name)
    });
    let mut seen = BTreeSet::new();
    let (first, rest): (Vec<&Target>, Vec<&Target>) =
        known.partition(|target| seen.insert((target.is_control_plane(), target.pool())));
    let machine = |target: &Target| target.replacement(progress).unwrap_or_else(|| target.clone());
    first.into_iter().chain(rest).take(HOSTS_AT_ONCE).map(machine).collect()
}

/// By minor, the newest that all of them have. One that has none is left to the findings.
async fn newest_patches(
    view: View<'_>,
    machines: &[Target],
    minors: &[Version],
) -> Result<BTreeMap<Version, Version>, Error> {
    if minors.is_empty() || machines.is_empty() {
        return Ok(BTreeMap::new());
    }
    let answers = join_all(
        machines.iter().map(|machine| Scope::on(&machine.name).over(view.machines.offers(&machine.login, minors))),
    )
    .await;
    let mut newest = BTreeMap::new();
    for minor in minors {
        let offered = answers.iter().flatten().filter_map(|offers| offers.get(minor)?.as_ref().ok()).min();
        let Some(patch) = offered else {
            for (machine, answer) in machines.iter().zip(&answers) {
                view.events.emit(Event::Finding(match answer {
                    Err(cause) => hosts::no_access(machine, cause),
                    Ok(offers) => {
                        let reason = offers.get(minor).and_then(|offer| offer.clone().err()).unwrap_or_default();
                        hosts::unavailable(
                            &machine.name,
                            &format!("no release of {} is to be had: {reason}", minor.series()),
                        )
                    }
                }));
            }
            return Err(Cause::blocked(machines.len(), UNCHANGED).into());
        };
        newest.insert(*minor, *patch);
    }
    Ok(newest)
}
