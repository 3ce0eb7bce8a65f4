//! What a restore does on one machine. Each part may be done again.

use super::command_list::CommandList;
use super::{hooks, hosts, jobs, settings};
use crate::engine::prelude::*;
use crate::engine::steps::node::install;
use crate::model::host::backup::{BackupFiles, EtcdRestore, tool_image};
use crate::model::host::drift::pod;
use crate::model::host::{Manifests, soak};
use crate::model::k8s::{API_SERVER, ETCD};
use crate::model::upgrade::Version;
use crate::planner;
use crate::ports::{Generate, Host, Transfer};
use crate::preflight;

/// Gives the machine all that it needs, and changes nothing that runs. `backup` is what `backupDir` has.
pub async fn prepare(cx: &Context<'_>, node: &Target, backup: &BackupFiles) -> Result<(), Error> {
    let (machines, facts, directory) = (cx.world.machines, confirm(cx, node).await?, cx.backup_dir());
    let (login, undone, files) = (&node.login, cx.hop.undone(), Transfer::NodeFiles { node: &node.name });
    let upload = async || {
        if !machines.has_backup(&undone, files, &directory) && machines.holds(login, &undone, files).await? {
            machines.download(login, &undone, files, &directory).await?;
        }
        let has_files = machines.has_backup(&undone, files, &directory);
        let has_pki = !has_files && backup.pki_owner.as_ref() == Some(&node.name);
        let wanted = [
            (has_files, files),
            (has_pki, Transfer::Pki { config: &cx.config }),
            (node.is_control_plane(), Transfer::Snapshot),
        ];
        for (_, transfer) in wanted.into_iter().filter(|(is_wanted, _)| *is_wanted) {
            machines.upload(login, &cx.hop, transfer, &directory).await?;
        }
        Ok(has_files)
    };
    let stage = async {
        let Some(only_kubeadm) = packages_due(cx, node).await? else { return Ok(()) };
        let job =
            Job::Stage { role: node.role(), cri_socket: facts.cri_socket.as_deref(), config: &cx.config, only_kubeadm };
        jobs::run(cx, None, node, job).await
    };
    let wait = cx.wait_for(None, cx.deadline());
    let (has_files, ()) = tokio::try_join!(wait.until(upload), stage)?;
    let manifests = match node.is_control_plane() && !has_files {
        true => wait.until(async || old_manifests(cx, node).await).await?,
        false => None,
    };
    let on = Host { node: &node.name, facts: &facts, config: &cx.config };
    jobs::run(cx, None, node, Job::Prepare { on, manifests: manifests.as_ref(), tools: None }).await?;
    if !node.is_control_plane() {
        return Ok(());
    }
    let (prepared, wanted) = wait.until(async || correct_manifests(cx, node).await).await?;
    let (etcd, tools) = wanted.get(ETCD).map(|etcd| (etcd, tool_image(etcd))).ok_or(Cause::NoManifests)?;
    if pod::data_directories(etcd).is_empty() {
        return Err(Cause::NoDataDirectory.into());
    }
    if prepared == wanted && tools == pod::image(etcd) {
        return Ok(());
    }
    let manifests = Some(&wanted).filter(|_| prepared != wanted);
    jobs::run(cx, None, node, Job::Prepare { on, manifests, tools: Some(&tools) }).await
}

/// Those that have been prepared, and as they should be. An archive may be from a soak, or from after the node had moved.
async fn correct_manifests(cx: &Context<'_>, node: &Target) -> Result<(Manifests, Manifests), Halt> {
    let prepared = cx.world.machines.prepared_manifests(&node.login, &cx.hop).await?;
    let old: Manifests = prepared.iter().map(|(name, own)| (name.clone(), soak::as_before(own.clone()))).collect();
    let version = Version::of_image(pod::image(old.get(API_SERVER).ok_or(Cause::NoManifests)?));
    match version.is_none_or(|version| cx.hop.may_end_at(version)) {
        true => Ok((prepared, old)),
        false => Ok((prepared, old_manifests(cx, node).await?.ok_or(Cause::NoManifests)?)),
    }
}

/// Of those that the node is owed, the ones that are wanted now.
pub async fn close_hooks(cx: &Context<'_>, node: &Target, is_wanted: impl Fn(&Moment) -> bool) -> Result<(), Error> {
    for moment in planner::restore::owed_hooks(&cx.progress(), node).into_iter().filter(is_wanted) {
        hooks::call_in(cx, moment, Some(node), None, Some(NodeOutcome::RolledBack)).await?;
    }
    Ok(())
}

/// Its packages, its files and its kubelet; and on a control plane, etcd's data.
pub async fn restore(cx: &Context<'_>, node: &Target, etcd: Option<&EtcdRestore>) -> Result<(), Error> {
    if let Some(only_kubeadm) = packages_due(cx, node).await? {
        jobs::run(cx, None, node, Job::Install { config: &cx.config, only_kubeadm, is_drained: false }).await?;
    }
    jobs::run(cx, None, node, Job::Restore(etcd)).await
}

/// The machine's facts, once it has proved to be that node.
pub async fn confirm(cx: &Context<'_>, node: &Target) -> Result<Facts, Error> {
    let facts = cx.wait(None).until(async || Ok(cx.world.machines.facts(&node.login, &cx.config).await?)).await?;
    let progress = cx.progress();
    let saved = planner::restore::before(&progress).machine(&node.name);
    hosts::refuse_mismatch(node, preflight::restore::mismatch(node, &facts, &cx.config, saved))?;
    Ok(facts)
}

/// If it needs the old packages: whether its kubelet is older still, and stays.
async fn packages_due(cx: &Context<'_>, node: &Target) -> Result<Option<bool>, Error> {
    let (machines, old) = (cx.world.machines, cx.hop.to);
    let look = async || {
        let (installation, facts) =
            tokio::join!(machines.installation(&node.login, &cx.hop), machines.facts(&node.login, &cx.config));
        let installation = installation?;
        Ok(installation.is_newer_than(facts?.kubeadm, old).then(|| installation.kubelet.is_some_and(|own| own < old)))
    };
    cx.wait(None).until(look).await
}

/// For a backup that has none: the old kubeadm's, with all in which the present ones differ from the present kubeadm's.
async fn old_manifests(cx: &Context<'_>, node: &Target) -> Result<Option<Manifests>, Halt> {
    let machines = cx.world.machines;
    let mut facts = machines.facts(&node.login, &cx.config).await?;
    if !facts.manifests.contains_key(API_SERVER) {
        machines.start_control_plane(&node.login, &cx.hop.undone()).await?;
        facts = machines.facts(&node.login, &cx.config).await?;
    }
    if !facts.manifests.contains_key(API_SERVER) {
        return Ok(None);
    }
    let question = Generate { manifests: true, ..Generate::new(&node.name, &facts, &cx.config).by_kubeadm(cx.hop.to) };
    let old = machines.generated(&node.login, question).await?.manifests;
    let merged = settings::read(cx, node, &facts).await?.merge_manifests(&old, false);
    Ok(Some(merged.into_iter().map(|(component, own)| (component, own.document)).collect()))
}

pub fn prepare_commands(list: &mut CommandList<'_>, node: &Target) {
    list.stage(&node.name, node, true);
    list.may_run(&node.name, "tar -xpf …");
}

pub fn restore_commands(list: &mut CommandList<'_>, node: &Target) {
    install::packages(list, &node.name, node, true);
    list.may_run(&node.name, "systemctl enable kubelet");
    list.may_run(&node.name, "tar -xpf …/private/kept.tar --skip-old-files");
    for action in ["stop kubelet", "daemon-reload", "start kubelet"] {
        list.runs(&node.name, format!("systemctl {action}"));
    }
}
