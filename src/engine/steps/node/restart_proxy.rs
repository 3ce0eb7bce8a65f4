//! Replaces a node's kube-proxy pod, which reads its ConfigMap only when it starts. Its rules stay in place meanwhile.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::engine::steps::prelude::*;
use crate::model::host::APPLIED;
use crate::model::host::drift::applied::{self, PROXY, SettingChange};
use crate::model::k8s::Request;
use crate::planner::configure::{differs, is_stale, proxy_on};

const CONFIG_MAP: &str = "/api/v1/namespaces/kube-system/configmaps/kube-proxy";

pub async fn run(cx: &Context<'_>, node: &Target) -> Result<(), Error> {
    let mut applied = hosts::confirm(cx, node).await?.applied.unwrap_or_default();
    let first = own_pod(cx, node).await?.filter(|_| differs(&applied, &cx.config));
    let is_old = |pod: &Pod| is_stale(pod, &cx.config) || first.as_ref() == Some(&pod.uid);
    if let Err(error) = replace(cx, node, &cx.config.proxy, is_old).await {
        let old = applied
            .get(PROXY)
            .filter(|old| **old != cx.config.proxy && matches!(*error.cause, Cause::ProxyEnds { .. }));
        let Some(old) = old else {
            return Err(error.detail("its rules stay in place, and no longer follow the Services"));
        };
        return Err(match go_back(cx, node, old).await {
            Ok(()) => undone(cx, old).fold(error, Error::detail),
            Err(second) => error.detail(format!("its old configuration could not be put back: {second}")),
        });
    }
    applied.insert(PROXY.to_owned(), cx.config.proxy.clone());
    cx.wait(node).until(async || Ok(cx.world.machines.record_applied(&node.login, &applied).await?)).await
}

async fn own_pod(cx: &Context<'_>, node: &Target) -> Result<Option<String>, Error> {
    Ok(proxy_on(&*cx.await_state(Some(node)).await?, &node.name).map(|pod| pod.uid.clone()))
}

/// Returns once the node has a pod that works, and is not one of the old.
async fn replace(cx: &Context<'_>, node: &Target, config: &Value, is_old: impl Fn(&Pod) -> bool) -> Result<(), Error> {
    let mut containers = BTreeSet::new();
    let attempt = async || {
        let pod = proxy_on(&*cx.state().await?, &node.name)
            .cloned()
            .ok_or_else(|| not_yet("kube-proxy has no pod here yet"))?;
        if is_old(&pod) && !pod.terminating {
            cx.world.cluster.restart_pod(&pod).await?;
        }
        require(!is_old(&pod) && !pod.terminating && !pod.container_id.is_empty(), || {
            "kube-proxy has not started anew".to_owned()
        })?;
        containers.insert(pod.container_id.clone());
        // Its pod has no probe, and so is ready for as long as it takes to fail.
        match cx.world.machines.proxy_trouble(&node.login, &pod, config).await? {
            None => require(pod.ready, || "kube-proxy is not ready".to_owned()),
            Some(said) if containers.len() > 1 && !pod.ready => Err(Cause::ProxyEnds { said }.into()),
            Some(said) => Err(not_yet(format!("kube-proxy is not healthy: {said}"))),
        }
    };
    cx.wait(node).until(attempt).await
}

/// The ConfigMap is every node's file, and any kube-proxy that restarted would fail on it.
async fn go_back(cx: &Context<'_>, node: &Target, old: &Value) -> Result<(), Error> {
    let through = cx.control_planes().into_iter().next().ok_or(Cause::NoControlPlane)?;
    let patch = json!({ "data": { "config.conf": serde_yaml::to_string(old).unwrap_or_else(|_| old.to_string()) } });
    let put_back = async || {
        if ![old, &cx.config.proxy].contains(&&cx.world.cluster.config().await?.proxy) {
            return Err(Cause::Refused { reason: "the ConfigMap has been changed again since".to_owned() }.into());
        }
        let reply = cx.world.machines.send(&through.login, Request::patch(CONFIG_MAP, patch.clone())).await?;
        require(reply.is_success(), || reply.message())
    };
    cx.wait(node).until(put_back).await?;
    let failing = own_pod(cx, node).await?;
    replace(cx, node, old, |pod| Some(&pod.uid) == failing.as_ref()).await
}

fn undone(cx: &Context<'_>, old: &Value) -> impl Iterator<Item = String> {
    let changes =
        applied::changes(PROXY, old, &cx.config.proxy).into_iter().map(|change| SettingChange::of(change, &cx.config));
    let lines = changes.map(|own| format!("{}: {}", own.setting, own.after.as_deref().unwrap_or("(unset)")));
    ["kube-proxy runs again, and its ConfigMap is as it was before these:".to_owned()].into_iter().chain(lines)
}

pub fn commands(list: &mut CommandList<'_>, node: &Target) {
    list.runs(API, "DELETE /api/v1/namespaces/…/pods/…");
    list.may_run("(a control plane)", format!("curl -X PATCH {CONFIG_MAP}"));
    list.runs(&node.name, format!("mv … {APPLIED}"));
}
