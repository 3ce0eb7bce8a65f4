//! Gets a successor's machine: the spare that the plan names, or one that the hook makes.

use std::net::IpAddr;

use serde::Deserialize;

use super::{delete, leave, remember};
use crate::engine::run::Run;
use crate::engine::wait::require;
use crate::engine::{hooks, kept};
use crate::model::address::Address;
use crate::model::hook::Moment;
use crate::model::problem::Problem;
use crate::model::progress::Record;
use crate::model::step::Step;
use crate::model::turn::{Spare, Successor};
use crate::plan::NodeName;
use crate::route::Target;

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

pub async fn run(run: &Run<'_>, node: &Target) -> Result<(), Problem> {
    let recorded = run.progress().half_done(&node.name).and_then(|turn| turn.successor.clone());
    let mut successor = match (recorded, &node.course.spare) {
        (Some(Successor { memory: Some(_), .. }), _) => return Ok(()),
        (Some(successor), _) => successor,
        (None, Some(spare)) => Successor { spare: spare.clone(), node_ip: None, memory: None },
        (None, None) => make(run, node).await?,
    };
    let (new, name) = (node.successor(&successor.spare, &run.progress()), &successor.spare.name);
    let facts = run.meet(&new, node.course.spare.is_none() && new.login.host_key.is_none()).await?;
    let is_joined_by_hand = facts.mismatch(name, &run.config, None).is_none();
    if let Some(prior_use) = facts.prior_use().filter(|_| !is_joined_by_hand) {
        return Err(Problem::new(format!("the host {} cannot become {name}: {prior_use}", new.login.address)));
    }
    let is_free = async || {
        require(is_joined_by_hand || run.world.cluster.node(name).await?.is_none(), || {
            format!("a Node called {name} exists already")
        })
    };
    run.wait(node).until(is_free).await?;
    let memory = run.memory(node)?;
    if node.is_control_plane() && !memory.has_kept_files {
        // It died with its files, and every control plane has the same.
        let peer = run.first_control_plane()?;
        run.notice(
            Some(node),
            format!("{name} gets {}'s files and hand edits, since {}'s are gone", peer.name, node.name),
        );
        run.wait(node).until(async || kept::save(run, node, &peer).await).await?;
    }
    successor.memory = Some(memory.handed_to(&facts, successor.node_ip.as_deref()));
    run.record(Record::Successor { node: node.name.clone(), successor: Box::new(successor) })
}

async fn make(run: &Run<'_>, node: &Target) -> Result<Successor, Problem> {
    let line = hooks::call(run, Moment::Provision, Some(node)).await?;
    let hint = r#"Its last line must be like {"name": "w7", "host": "10.0.0.7"}, with "hostKey" and "nodeIP" if it knows them."#;
    let refuse =
        |cause: String| Problem::new(format!("the provision hook's last line is of no use: {cause}")).hint(hint);
    let made: Made = match serde_json::from_str(&line) {
        Ok(object @ serde_json::Value::Object(_)) => {
            serde_json::from_value(object).map_err(|error| refuse(error.to_string()))?
        }
        // The parser would quote the line, which might be a secret.
        _ => return Err(refuse("it is not a JSON object".to_owned())),
    };
    let name = made.name.0;
    if run.wait(node).until(async || Ok(run.world.cluster.node(&name).await?)).await?.is_some() || name == node.name {
        let hint = format!(
            "If {name} has been joined by hand to replace {0}, name it as {0}'s `replacement` in the plan.",
            node.name
        );
        return Err(refuse(format!("{name} is a Node's name already, and a successor needs a new one")).hint(hint));
    }
    let node_ip = made.node_ip.filter(|ips| !ips.is_empty());
    if let Some(ips) = node_ip.as_ref().filter(|ips| ips.split(',').any(|ip| ip.parse::<IpAddr>().is_err())) {
        return Err(refuse(format!("`{ips}` is not an IP address")));
    }
    if let Some(key) = made.host_key.filter(|key| !key.is_empty()) {
        let [kind, blob, ..] = key.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err(refuse("hostKey is not like `ssh-ed25519 AAAA…`".to_owned()));
        };
        run.record(Record::HostKey { node: name.clone(), key: format!("{kind} {blob}") })?;
    }
    let successor = Successor { spare: Spare { name, host: made.host }, node_ip, memory: None };
    run.commit(Some(node), Record::Successor { node: node.name.clone(), successor: Box::new(successor.clone()) })
        .await?;
    Ok(successor)
}

/// Takes a successor that is off for good out of the cluster, so that another can be made.
pub async fn abandon(run: &Run<'_>, node: &Target, mut successor: Target) -> Result<(), Problem> {
    if run.progress().has_begun(&node.name, Step::Leave) || run.progress().has_begun(&node.name, Step::Reset) {
        let problem = Problem::new(format!("{} has already taken {}'s place", successor.name, node.name));
        return Err(problem.hint("Let the run finish that turn, and pass --dead after it."));
    }
    successor.course.dead = true;
    remember::is_really_dead(run, &successor).await?;
    if run.progress().has_begun(&node.name, Step::Join) {
        leave::run(run, &successor).await?;
        delete::run(run, &successor).await?;
    }
    run.record(Record::Abandoned { node: node.name.clone() })?;
    run.notice(Some(node), format!("its successor {} is given up; that machine is yours to remove", successor.name));
    Ok(())
}
