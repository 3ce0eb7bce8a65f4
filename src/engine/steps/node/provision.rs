//! Gets a replacement's machine: the one that the plan names, or one that the hook makes.

use std::net::IpAddr;

use serde::Deserialize;

use super::{delete, leave, remember};
use crate::engine::steps::prelude::*;
use crate::model::host::Address;
use crate::model::upgrade::{NewMachine, Replacement};
use crate::plan::NodeName;

/// The hook's last line.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Made {
    name: NodeName,
    host: Address,
    host_key: Option<String>,
    #[serde(rename = "nodeIP")]
    node_ip: Option<String>,
}

pub async fn run(cx: &Context<'_>, node: &Target) -> Result<(), Error> {
    let recorded = cx.progress().unfinished(&node.name).and_then(|upgrade| upgrade.replacement.clone());
    let mut replacement = match (recorded, &node.plan.new_machine) {
        (Some(Replacement { saved: Some(_), .. }), _) => return Ok(()),
        (Some(replacement), _) => replacement,
        (None, Some(new_machine)) => Replacement { new_machine: new_machine.clone(), node_ip: None, saved: None },
        (None, None) => make(cx, node).await?,
    };
    let (new, name) = (node.on_machine(&replacement.new_machine, &cx.progress()), &replacement.new_machine.name);
    let facts = hosts::await_new(cx, &new, node.plan.new_machine.is_none() && new.login.host_key.is_none()).await?;
    let is_joined_by_hand = facts.mismatch(name, &cx.config, None).is_none();
    if let Some(prior_use) = facts.prior_use().filter(|_| !is_joined_by_hand) {
        return Err(Cause::HostInUse { host: new.login.address, node: name.clone(), prior_use }.into());
    }
    let is_free = async || {
        require(is_joined_by_hand || cx.world.cluster.node(name).await?.is_none(), || {
            format!("a Node called {name} exists already")
        })
    };
    cx.wait(node).until(is_free).await?;
    let saved = cx.saved(node)?;
    if node.is_control_plane() && !saved.has_preserved_files {
        // It died with its files, and every control plane has the same.
        let peer = cx.first_control_plane()?;
        let message = format!("{name} gets {}'s files and hand edits, since {}'s are gone", peer.name, node.name);
        cx.notice(Some(node), message);
        cx.wait(node).until(async || preserved_files::save(cx, node, &peer).await).await?;
    }
    replacement.saved = Some(saved.handed_to(&facts, replacement.node_ip.as_deref()));
    cx.record(Record::Replacement { node: node.name.clone(), replacement: Box::new(replacement) })
}

async fn make(cx: &Context<'_>, node: &Target) -> Result<Replacement, Error> {
    let line = hooks::call(cx, Moment::Provision, Some(node)).await?;
    let refuse = |reason: String| Error::from(Cause::BadProvisionOutput { reason });
    let made: Made = match serde_json::from_str(&line) {
        Ok(object @ serde_json::Value::Object(_)) => {
            serde_json::from_value(object).map_err(|error| refuse(error.to_string()))?
        }
        // The parser would quote the line, which might be a secret.
        _ => return Err(refuse("it is not a JSON object".to_owned())),
    };
    let name = made.name.0;
    if cx.wait(node).until(async || Ok(cx.world.cluster.node(&name).await?)).await?.is_some() || name == node.name {
        return Err(Cause::ProvisionedNameTaken { name, node: node.name.clone() }.into());
    }
    let node_ip = made.node_ip.filter(|ips| !ips.is_empty());
    if let Some(ips) = node_ip.as_ref().filter(|ips| ips.split(',').any(|ip| ip.parse::<IpAddr>().is_err())) {
        return Err(refuse(format!("`{ips}` is not an IP address")));
    }
    if let Some(key) = made.host_key.filter(|key| !key.is_empty()) {
        let [kind, blob, ..] = key.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err(refuse("hostKey is not like `ssh-ed25519 AAAA…`".to_owned()));
        };
        cx.record(Record::HostKey { node: name.clone(), key: format!("{kind} {blob}") })?;
    }
    let replacement = Replacement { new_machine: NewMachine { name, host: made.host }, node_ip, saved: None };
    cx.commit(Some(node), Record::Replacement { node: node.name.clone(), replacement: Box::new(replacement.clone()) })
        .await?;
    Ok(replacement)
}

/// Takes a replacement that is off for good out of the cluster, so that another can be made.
pub async fn abandon(cx: &Context<'_>, node: &Target, mut replacement: Target) -> Result<(), Error> {
    if cx.progress().has_begun(&node.name, NodeStep::Leave) || cx.progress().has_begun(&node.name, NodeStep::Reset) {
        return Err(Cause::AlreadyReplaced { node: node.name.clone(), replacement: replacement.name }.into());
    }
    replacement.plan.dead = true;
    remember::is_really_dead(cx, &replacement).await?;
    if cx.progress().has_begun(&node.name, NodeStep::Join) {
        leave::run(cx, &replacement).await?;
        delete::run(cx, &replacement).await?;
    }
    cx.record(Record::Abandoned { node: node.name.clone() })?;
    cx.notice(Some(node), format!("its replacement {} is given up; that machine is yours to remove", replacement.name));
    Ok(())
}

pub fn commands(list: &mut CommandList<'_>, node: &Target) {
    if node.plan.new_machine.is_none() {
        list.hooks(Moment::Provision, Some(node), &node.name);
    }
}
