//! What a restore would do, and whether it can. Nothing here can write, or needs the API.

use futures::future::join_all;
use futures::{StreamExt, stream};
use serde_json::json;

use super::gather_facts::{self, HOSTS_AT_ONCE};
use super::past_runs;
use super::summary::Assessment;
use crate::engine::context::backup_dir;
use crate::engine::prelude::*;
use crate::model::host::NoAccess;
use crate::model::host::backup::BackupFiles;
use crate::model::k8s::Member;
use crate::model::output::{Finding, Id};
use crate::model::upgrade::{KnownRun, Machine};
use crate::planner::restore::{WITH_API, WITHOUT_API};
use crate::planner::{self, Standing};
use crate::ports::{Place, Transfer};
use crate::preflight::restore::{self, refusal};
use crate::preflight::{self, hosts, nodes};

pub struct Restoration {
    pub known: KnownRun,
    pub hop: Hop,
    pub assessment: Assessment,
}

/// What is known of the cluster before its backup has been found.
pub struct Clues<'a> {
    pub progress: &'a Progress,
    /// The UID of kube-system.
    pub cluster: Option<&'a str>,
    /// If the API answers.
    pub config: Option<&'a ClusterConfig>,
    /// Empty, unless it does.
    pub state: &'a ClusterState,
    /// As `--run` names it.
    pub run: Option<&'a str>,
}

pub async fn assess(view: View<'_>, plan: &Plan, clues: Clues<'_>, now: jiff::Timestamp) -> Result<Restoration, Error> {
    let (progress, refuse) = (clues.progress, |findings| Assessment::refuse(view.events, findings));
    let mut runs = past_runs::find(view, plan, progress, clues.cluster).await;
    let open = progress.hop.as_ref().filter(|hop| hop.kind == RunKind::Restore).map(Hop::backup_run);
    if let Some(run) = open.or(clues.run).filter(|run| runs.iter().all(|known| known.run.hop.run != *run)) {
        runs.extend(past_runs::of_directory(view, plan, run).await);
    }
    let known = choose(runs, plan, open, &clues).map_err(|finding| refuse(vec![*finding]))?;
    let hop = planner::restore::hop(&known.run.hop);
    let machines = planner::restore::machines(plan, progress, Some(&known.run), clues.state);
    let mut resumed = if open.is_some() { progress.clone() } else { Progress::default() };
    resumed.apply(planner::restore::record(&machines)).ok();
    let is_left = |step: &ClusterStep| !resumed.cluster.done.contains(step) || *step == ClusterStep::CleanUp;
    let steps: Vec<ClusterStep> = WITHOUT_API.into_iter().chain(WITH_API).filter(is_left).collect();
    let notes = restore::notes(plan, &known, now, &machines, progress);
    let execution = ExecutionPlan::of_steps(&hop, machines.clone(), &steps, notes);
    if clues.config.is_none() && !progress.cluster.begun.contains(&ClusterStep::Stop) {
        gather_facts::check_api_is_down(view, &machines).await?;
    }
    nodes::check_selection(plan, &execution, progress)?;

    let directory = backup_dir(view.machines, plan, &hop);
    let files = view.machines.backup_files(Place::Here(&directory), &hop.undone()).await.unwrap_or_default();
    let mut inventory = Inventory { config: config_of(&known, &files, &clues), ..Inventory::default() };
    let mut findings = Vec::new();
    let mut megabytes = 0;
    if steps.contains(&ClusterStep::Prepare) {
        let copies =
            if matches!(files.snapshot, Some(Ok(_))) { Vec::new() } else { copies(view, &machines, &hop).await };
        megabytes = restore::check_backup(&directory, &files, &copies).map_err(refuse)?;
    }
    // A worker that only a selector or the run names may have gone since.
    let needed = machines.iter().filter(|node| node.standing == Standing::Due && !node.is_dead() && !node.selected);
    let look = async |node: &Target| Scope::on(&node.name).over(look(view, node, &hop, &inventory.config)).await;
    let looks = stream::iter(needed.clone().map(&look)).buffered(HOSTS_AT_ONCE).collect::<Vec<_>>();
    let (looks, undead) = tokio::join!(looks, check_dead(view, &machines, &inventory.config));
    findings.extend(undead);
    if inventory.config.ca_fingerprints.is_empty() {
        let first =
            looks.iter().flatten().map(|(machine, _)| &machine.facts.ca_fingerprints).find(|own| !own.is_empty());
        inventory.config.ca_fingerprints = first.cloned().unwrap_or_default();
    }
    for (node, looked) in needed.zip(looks) {
        let (name, saved) = (&node.name, planner::restore::before(progress).machine(&node.name));
        match &looked {
            Err(cause) if node.is_control_plane() => findings.push(hosts::no_access(node, cause)),
            Err(cause) => {
                let mut finding = hosts::no_access(node, cause);
                finding.hint += &format!(" To leave it as it is, pass `--skip {name}`.");
                findings.push(finding);
            }
            Ok((machine, holds_files)) => match restore::mismatch(node, &machine.facts, &inventory.config, saved) {
                Some(mismatch) => {
                    let message = format!("the host {} is not {name}: {mismatch}", node.login.address);
                    findings.push(Finding::new(
                        Id::HostMismatch,
                        name,
                        message,
                        format!("Correct {name}'s `host` in the plan."),
                    ));
                }
                None => findings.extend(restore::check_machine(
                    node,
                    machine,
                    *holds_files || files.nodes.contains(name),
                    megabytes,
                )),
            },
        }
        inventory.hosts.insert(name.clone(), looked.map(|(machine, _)| machine));
    }
    let knows_all = open.is_some() || known.info.is_some() || clues.config.is_some();
    findings.extend(check_control_planes(view, plan, &machines, &inventory, knows_all).await);
    Ok(Restoration {
        known,
        hop,
        assessment: Assessment::of_steps(inventory, execution, preflight::weigh(plan, findings)),
    })
}

fn choose(
    mut runs: Vec<KnownRun>,
    plan: &Plan,
    open: Option<&str>,
    clues: &Clues<'_>,
) -> Result<KnownRun, Box<Finding>> {
    runs.retain(|known| known.run.has_snapshot);
    let ids = || words::some(runs.iter().rev().map(|known| &known.run.hop.run));
    let Some(latest) = runs.last().filter(|_| clues.config.is_none_or(ClusterConfig::has_local_etcd)) else {
        let hint = "Only a run that has moved a control plane with a local etcd has one. Name that run's checkpoint with --checkpoint, or its directory in `backupDir` with --run.";
        return Err(refusal(
            "neither the checkpoint, `backupDir` nor a control plane knows of a snapshot from before a run",
            hint,
        )
        .into());
    };
    if let (Some(open), Some(_)) = (open, clues.run.filter(|run| Some(*run) != open)) {
        return Err(refusal(
            format!("the restore of run {open} is unfinished"),
            "Leave out --run, to finish it first.",
        )
        .into());
    }
    if let Some(run) = open.or(clues.run) {
        let named = runs.iter().find(|known| known.run.hop.run == run).cloned();
        return named.ok_or_else(|| {
            refusal(format!("no snapshot of a run {run} is known"), format!("Name one of {}.", ids())).into()
        });
    }
    let own = clues.progress.past_runs().into_iter().rfind(|run| run.has_snapshot);
    match past_runs::other_than_latest(latest, own.as_ref().map(|own| &own.hop), plan) {
        Some(doubt) => Err(refusal(doubt, format!("Choose with --run, among {}.", ids())).into()),
        None => Ok(latest.clone()),
    }
}

/// As it was at the snapshot, as far as that is known. kubeadm's defaults stand in for the rest.
fn config_of(known: &KnownRun, files: &BackupFiles, clues: &Clues<'_>) -> ClusterConfig {
    let live = clues.config.cloned().unwrap_or_else(|| ClusterConfig {
        id: clues.cluster.unwrap_or_default().to_owned(),
        kubeadm: json!({ "apiVersion": "kubeadm.k8s.io/v1beta4", "kind": "ClusterConfiguration" }),
        ..ClusterConfig::default()
    });
    match known.info.clone() {
        Some(info) => {
            ClusterConfig { id: info.cluster, kubeadm: info.kubeadm, ca_fingerprints: info.ca_fingerprints, ..live }
        }
        None if files.ca_fingerprints.is_empty() => live,
        None => ClusterConfig { ca_fingerprints: files.ca_fingerprints.clone(), ..live },
    }
}

/// The copy on each control plane that has one.
pub async fn copies(view: View<'_>, machines: &[Target], hop: &Hop) -> Vec<(String, Result<u64, String>)> {
    let copy = async |node: &Target| {
        let files = Scope::on(&node.name).over(view.machines.backup_files(Place::On(&node.login), &hop.undone())).await;
        Some((node.name.clone(), files.ok()?.snapshot?))
    };
    let control_planes = machines.iter().filter(|node| node.is_control_plane() && !node.is_dead());
    join_all(control_planes.map(&copy)).await.into_iter().flatten().collect()
}

/// With whether its own disk has its files from before the run.
async fn look(view: View<'_>, node: &Target, hop: &Hop, config: &ClusterConfig) -> Result<(Machine, bool), NoAccess> {
    let (machines, login, undone) = (view.machines, &node.login, hop.undone());
    let facts = machines.facts(login, config).await?;
    let more = async {
        let holds_files = machines.holds(login, &undone, Transfer::NodeFiles { node: &node.name }).await?;
        let mut machine = Machine { facts: facts.clone(), ..Machine::default() };
        if machines.installation(login, hop).await?.is_newer_than(facts.kubeadm, hop.to) {
            match machines.supply(login, false, hop.to, &facts, config).await {
                Err(Fault::Refused(reason)) => machine.supply.missing.push(reason),
                // It goes by the backup's images, and not by those that kubeadm would name.
                supply => machine.supply.source = supply?.source,
            }
        }
        Ok((machine, holds_files))
    };
    more.await.map_err(|fault: Fault| NoAccess::Unreachable(fault.to_string()))
}

async fn check_dead(view: View<'_>, machines: &[Target], config: &ClusterConfig) -> Vec<Finding> {
    let look = async |node: &Target| {
        restore::check_dead(node, &Scope::on(&node.name).over(view.machines.facts(&node.login, config)).await.ok()?)
    };
    join_all(machines.iter().filter(|node| node.is_dead()).map(&look)).await.into_iter().flatten().collect()
}

/// `knows_all` says whether the run, or the API, has named every one.
async fn check_control_planes(
    view: View<'_>,
    plan: &Plan,
    machines: &[Target],
    inventory: &Inventory,
    knows_all: bool,
) -> Vec<Finding> {
    let control_planes = || machines.iter().filter(|node| node.is_control_plane() && !node.is_dead());
    if control_planes().next().is_none() {
        let hint = "Name them under `controlPlane`, and leave one out of --dead.";
        return vec![refusal("no control plane is left to restore", hint)];
    }
    let facts: Vec<&Facts> = inventory.hosts.values().flatten().map(|machine| &machine.facts).collect();
    let list =
        async |node: &Target| Scope::on(&node.name).over(view.etcd.members(&node.login, &inventory.config)).await;
    let listed = join_all(control_planes().map(&list)).await.into_iter().flatten();
    let members: Vec<Member> = listed.flat_map(|members| members.0).collect();
    let doubts = if knows_all || !members.is_empty() { Vec::new() } else { restore::doubts(plan, machines, &facts) };
    restore::check_members(&members, machines, &facts).into_iter().chain(doubts).collect()
}
