//! Tries the target before anything changes: each control plane on a copy of its data, and the kubelets' settings.

use std::collections::BTreeMap;

use futures::future::{OptionFuture, join_all};
use futures::{StreamExt, stream};
use serde_json::Value;

use crate::engine::assessment::gather_facts::HOSTS_AT_ONCE;
use crate::engine::steps::prelude::*;
use crate::engine::steps::shared::pod_network;
use crate::model::host::Flag;
use crate::model::host::drift::document::list;
use crate::model::host::drift::pod;
use crate::model::host::rehearsal::{Rehearsal, Rehearsed, expanded};
use crate::model::k8s::{API_SERVER, Request};
use crate::model::output::Finding;
use crate::ports::{Generate, Host};
use crate::preflight::rehearsal::{self, Tried, Vanished};
use crate::preflight::weigh;

/// These differ from node to node, and mean the same to every version.
const OWN_FLAGS: [&str; 4] = ["node-ip", "hostname-override", "provider-id", "address"];

pub async fn run(cx: &Context<'_>) -> Result<(), Error> {
    let progress = cx.progress();
    let due =
        || cx.targets.included.iter().filter(|node| node.is_due() && !node.is_dead() && !progress.is_over(&node.name));
    let one = async |node: &Target| {
        let tried = Scope::on(&node.name).over(control_plane(cx, node)).await;
        tried.map_err(|error| rehearsal::could_not(&node.name, error.to_string(), error.details))
    };
    let (copies, mut findings) = tokio::join!(
        join_all(due().filter(|node| node.is_control_plane()).map(&one)),
        kubelets(cx, due().filter(|node| !node.plan.keeps_kubelet()).collect()),
    );
    let tried: Vec<Tried> =
        copies.into_iter().filter_map(|copy| copy.map_err(|finding| findings.push(finding)).ok()).collect();
    findings.extend(rehearsal::findings(cx.hop.to, &tried));
    for Tried { node, rehearsed, .. } in tried.iter().filter(|tried| !tried.rehearsed.served.is_empty()) {
        cx.notice(
            None,
            format!("the API server of {} on {node} has read {}", cx.hop.to, words::count(rehearsed.objects, "object")),
        );
    }
    pod_network::await_clearing(cx).await;
    let findings = weigh(cx.plan, findings);
    findings.iter().for_each(|finding| cx.world.events.emit(Event::Finding(finding.clone())));
    match findings.iter().filter(|finding| finding.blocks()).count() {
        0 => Ok(()),
        blockers => {
            Err(Cause::blocked(blockers, "the rehearsal has changed nothing, but for images that were pulled").into())
        }
    }
}

async fn control_plane(cx: &Context<'_>, node: &Target) -> Result<Tried, Error> {
    let (machines, facts) = (cx.world.machines, hosts::confirm(cx, node).await?);
    let prepare = async || {
        let question =
            Generate { manifests: true, ..Generate::new(&node.name, &facts, &cx.config).by_kubeadm(cx.hop.to) };
        let (settings, new) = tokio::join!(settings::read(cx, node, &facts), machines.generated(&node.login, question));
        let merged = settings?.merge_manifests(&new?.manifests, cx.plan.overwrites(&node.name));
        let manifests: BTreeMap<String, Value> = merged
            .into_iter()
            .map(|(name, own)| (name, expanded(own.document, &node.name, &facts.default_ip)))
            .collect();
        let file = manifests.get(API_SERVER).and_then(pod::encryption_file);
        let encryption =
            OptionFuture::from(file.as_deref().map(|file| machines.read_document(&node.login, file))).await;
        Ok(Rehearsal::of(&manifests, &encryption.transpose()?.unwrap_or_default(), facts.memory))
    };
    let rehearsal = cx.wait(None).until(prepare).await?;
    let (mut rehearsed, mut vanished) = Default::default();
    if !rehearsal.commands.is_empty() {
        let (on, limit) = (Host { node: &node.name, facts: &facts, config: &cx.config }, cx.deadline());
        let attempt = async || Ok(machines.rehearse(&node.login, on, &rehearsal, limit).await?);
        rehearsed = cx.wait_for(None, 2 * limit).until(attempt).await?;
        vanished = cx.wait(None).until(async || compare_apis(cx, node, &rehearsed).await).await?;
    }
    let not_tried = rehearsal.not_tried.iter().map(|what| format!("{what}, on {}", node.name)).collect();
    Ok(Tried { node: node.name.clone(), rehearsed, not_tried, vanished })
}

/// With those that the node's running API server serves. A stable version loses no resource while it is there.
async fn compare_apis(cx: &Context<'_>, node: &Target, copy: &Rehearsed) -> Result<Vec<Vanished>, Halt> {
    if copy.served.is_empty() {
        return Ok(Vec::new());
    }
    let get = async |paths: Vec<String>| {
        cx.world.machines.try_requests(&node.login, &paths.into_iter().map(Request::get).collect::<Vec<_>>()).await
    };
    let groups = get(vec!["/apis".to_owned()]).await?.pop().unwrap_or_default();
    require(groups.is_success(), || format!("{} does not list its APIs: {}", node.name, groups.message()))?;
    let versions = list(&groups.body["groups"]).iter().flat_map(|group| list(&group["versions"]));
    let may_differ = |api: &&str| {
        !copy.aggregated.contains(*api)
            && (api.contains("alpha") || api.contains("beta") || !copy.served.contains_key(*api))
    };
    let apis: Vec<&str> = versions.filter_map(|version| version["groupVersion"].as_str()).filter(may_differ).collect();
    let mut vanished = Vec::new();
    for (api, reply) in apis.iter().zip(get(apis.iter().map(|api| format!("/apis/{api}")).collect()).await?) {
        let resources = list(&reply.body["resources"]).iter().filter_map(|resource| resource["name"].as_str());
        for resource in resources.filter(|resource| !resource.contains('/')) {
            let serving = || copy.served.iter().filter(|(_, own)| own.contains(resource)).map(|(api, _)| api);
            if serving().all(|own| own != api) {
                let is_gone = serving().all(|own| own.split('/').next() != api.split('/').next());
                let stored =
                    if is_gone { get(vec![format!("/apis/{api}/{resource}?limit=1")]).await? } else { Vec::new() };
                let strands_objects = stored.iter().any(|reply| !list(&reply.body["items"]).is_empty());
                vanished.push(Vanished { api: (*api).to_owned(), resource: resource.to_owned(), strands_objects });
            }
        }
    }
    Ok(vanished)
}

/// One node stands for all that have the same settings.
async fn kubelets(cx: &Context<'_>, nodes: Vec<&Target>) -> Vec<Finding> {
    let read = async |node: &Target| {
        Scope::on(&node.name).over(cx.wait(None).until(async || kubelet_settings(cx, node).await)).await
    };
    let all: Vec<_> = stream::iter(nodes.iter().copied().map(&read)).buffered(HOSTS_AT_ONCE).collect().await;
    let (mut findings, mut alike) = (Vec::new(), BTreeMap::<String, (&Target, Vec<Flag>, Value, Vec<String>)>::new());
    for (node, settings) in nodes.into_iter().zip(all) {
        match settings {
            Ok((flags, config)) => {
                let shared: Vec<&Flag> = flags.iter().filter(|flag| !OWN_FLAGS.contains(&&*flag.name)).collect();
                // A file of its own has not been read.
                let key = format!("{shared:?} {config} {:?}", config.is_null().then_some(&node.name));
                alike.entry(key).or_insert((node, flags, config, Vec::new())).3.push(node.name.clone());
            }
            Err(error) => findings.push(rehearsal::could_not(&node.name, error.to_string(), error.details)),
        }
    }
    let try_one = async |(node, flags, config, names): (&Target, Vec<Flag>, Value, Vec<String>)| {
        let attempt = async || Ok(cx.world.machines.try_kubelet(&node.login, cx.hop.to, &flags, &config).await?);
        match Scope::on(&node.name).over(cx.wait(None).until(attempt)).await {
            Ok(refusal) => refusal.map(|error| rehearsal::does_not_start(cx.hop.to, "the kubelet", &names, &error)),
            Err(error) => Some(rehearsal::not_tried(&format!("the kubelet on {}: {error}", words::some(&names)))),
        }
    };
    let tried: Vec<_> = stream::iter(alike.into_values().map(&try_one)).buffered(HOSTS_AT_ONCE).collect().await;
    findings.extend(tried.into_iter().flatten());
    findings
}

/// As the upgrade would leave them.
async fn kubelet_settings(cx: &Context<'_>, node: &Target) -> Result<(Vec<Flag>, Value), Halt> {
    let facts = cx.world.machines.facts(&node.login, &cx.config).await?;
    let settings = settings::of_kubelet(cx, node, &facts).await?;
    let is_kept = |flag: &&Flag| facts.flags_dropped_by(cx.hop.to).all(|dropped| dropped != flag.name);
    let flags = facts.running_flags.iter().filter(is_kept).cloned().collect();
    Ok((flags, settings.merge_kubelet(&cx.config.kubelet, cx.plan.overwrites(&node.name)).document))
}

pub fn commands(list: &mut CommandList<'_>) {
    let (execution, has_copy) = (list.execution, list.inventory.config.has_local_etcd());
    for node in execution.due().filter(|node| !node.is_dead()) {
        list.packages(&node.name, true, |source| match source {
            "apt" => vec!["apt-get … update…".to_owned()],
            "binary" => vec![format!("curl …/release/v{}/bin/linux/…", execution.to)],
            _ => Vec::new(),
        });
    }
    for node in list.control_planes.clone().into_iter().filter(|node| has_copy && node.is_due()) {
        list.may_run(&node.name, "pull_image …");
        list.start_own_pod(&node.name, false);
        list.runs(&node.name, "systemd-run --scope --unit kupgrade-rehearsal unshare --net sh");
        list.restore_snapshot(&node.name);
    }
}
