//! Compares the settings from before the run with those after it, for `verify`.

use futures::{StreamExt, stream};

use super::{nodes, settings};
use crate::engine::assessment::gather_facts::HOSTS_AT_ONCE;
use crate::engine::assessment::generate;
use crate::engine::prelude::*;
use crate::model::host::drift::addons::{self, Addon};
use crate::model::host::drift::differences::{self, Circumstances, Difference, LOST};
use crate::model::output::{CLUSTER, Id};
use crate::ports::Generate;

const PATIENCE: Duration = Duration::from_secs(60);
const MOST_RECORDED: usize = 1000;
const MOST_SHOWN: usize = 10;

/// Records every difference, and fails on a setting that was to be kept.
pub async fn run(cx: &Context<'_>) -> Result<(), Error> {
    let present = nodes::present(cx).await;
    let upgraded = present.iter().filter(|node| cx.progress().nodes.contains_key(&node.original));
    let compare = async |node: &Target| {
        let compared =
            Scope::on(&node.name).over(cx.wait_for(None, PATIENCE).until(async || of_node(cx, node).await)).await;
        compared.unwrap_or_else(|error| vec![not_compared(cx, Some(&node.name), &error)])
    };
    let of_nodes = stream::iter(upgraded.map(&compare)).buffered(HOSTS_AT_ONCE).concat();
    let wait = cx.wait_for(None, PATIENCE);
    let (of_nodes, of_addons) = tokio::join!(of_nodes, wait.until(async || of_addons(cx).await));
    let of_addons = of_addons.unwrap_or_else(|error| vec![not_compared(cx, None, &error)]);
    let all = [of_nodes, of_addons].concat();

    let object = |difference: &Difference| difference.nodes.first().map_or(CLUSTER, String::as_str).to_owned();
    let is_lost = |own: &&Difference| own.reason == LOST && !cx.plan.allows(Id::SettingLost, &object(own));
    let lost: Vec<Difference> = all.iter().filter(is_lost).cloned().collect();
    let mut differences = differences::grouped(all);
    differences.sort_by_key(|difference| difference.reason != LOST);
    differences.truncate(MOST_RECORDED);
    if !differences.is_empty() {
        let message =
            format!("{} changed; `kupgrade report` says how and why", words::count(differences.len(), "setting"));
        cx.notice(None, message);
    }
    cx.record(Record::Differences { differences })?;
    let Some(first) = lost.first() else { return Ok(()) };
    let error = Cause::SettingsLost { settings: words::count(lost.len(), "lost setting"), object: object(first) };
    Err(lost.iter().take(MOST_SHOWN).fold(error.into(), |error: Error, own| {
        let [before, after] = [&own.before, &own.after].map(|value| value.as_deref().unwrap_or("unset"));
        error.detail(format!("{}: {} was {before}, and is {after}", object(own), own.setting))
    }))
}

fn not_compared(cx: &Context<'_>, node: Option<&String>, error: &Error) -> Difference {
    let reason = format!("not compared: {error}");
    cx.notice(None, format!("the settings of {} are {reason}", node.map_or("the addons", String::as_str)));
    Difference {
        setting: "all".to_owned(),
        before: None,
        after: None,
        reason,
        nodes: node.into_iter().cloned().collect(),
    }
}

async fn of_node(cx: &Context<'_>, node: &Target) -> Result<Vec<Difference>, Halt> {
    let machines = cx.world.machines;
    let (before, facts) =
        tokio::join!(machines.saved_settings(&node.login, &cx.hop), machines.facts(&node.login, &cx.config));
    let Some(before) = before? else { return Err(Cause::NoSavedSettings.into()) };
    let after = settings::read_all(cx, node, &facts?).await?;
    let handled_by = cx.progress().nodes.get(&node.original).and_then(|upgrade| match upgrade.is_accepted {
        true => Some("whoever finished the node by hand"),
        false => {
            (upgrade.has_begun(NodeStep::Maintain) && !upgrade.has_begun(NodeStep::Join)).then_some("the maintain hook")
        }
    });
    let circumstances = Circumstances { to: cx.hop.to, overwrite: cx.plan.overwrites(&node.original), handled_by };
    Ok(differences::of_node(&before, &after, &circumstances))
}

async fn of_addons(cx: &Context<'_>) -> Result<Vec<Difference>, Halt> {
    let has_moved = cx.progress().cluster.done.contains(&ClusterStep::Addons);
    let saved = cx.progress().settings.clone().filter(|saved| has_moved && !saved.addon_settings.is_empty());
    let Some(saved) = saved else { return Ok(Vec::new()) };
    let (machines, first, managed) =
        (cx.world.machines, cx.first_control_plane()?, generate::managed_addons(&cx.config));
    let facts = machines.facts(&first.login, &cx.config).await?;
    let question =
        Generate { addons: &managed, ..Generate::new(&first.name, &facts, &cx.config).by_kubeadm(cx.hop.to) };
    let new = addons::objects(machines.generated(&first.login, question).await?.addons);
    let now = generate::addons(machines, &first.login, [saved.addons.clone(), new], cx.hop.to).await?;
    let overwrite = Addon::ALL.map(|addon| cx.plan.overwrites(&addon.object()));
    Ok(differences::of_addons(&saved.addon_settings, &now, cx.hop.to, overwrite))
}
