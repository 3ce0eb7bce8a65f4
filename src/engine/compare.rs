//! Compares the settings from before the run with those after it, for `verify`.

use std::time::Duration;

use futures::{StreamExt, stream};

use super::observe::HOSTS_AT_ONCE;
use super::run::Run;
use super::wait::Halt;
use super::{generate, settings};
use crate::log::Scope;
use crate::model::drift::addons::{self, Addon};
use crate::model::drift::differences::{self, Circumstances, Difference, LOST};
use crate::model::finding::{CLUSTER, Id};
use crate::model::problem::Problem;
use crate::model::progress::Record;
use crate::model::step::Step;
use crate::model::words;
use crate::route::Target;
use crate::world::Generate;

const PATIENCE: Duration = Duration::from_secs(60);
const MOST_RECORDED: usize = 1000;
const MOST_SHOWN: usize = 10;

/// Records every difference, and fails on a setting that was to be kept.
pub async fn run(run: &Run<'_>) -> Result<(), Problem> {
    let present = run.present().await;
    let upgraded = present.iter().filter(|node| run.progress().turns.contains_key(&node.turn));
    let compare = async |node: &Target| {
        let compared =
            Scope::on(&node.name).over(run.wait_for(None, PATIENCE).until(async || of_node(run, node).await)).await;
        compared.unwrap_or_else(|problem| vec![not_compared(run, Some(&node.name), &problem)])
    };
    let of_nodes = stream::iter(upgraded.map(&compare)).buffered(HOSTS_AT_ONCE).concat();
    let wait = run.wait_for(None, PATIENCE);
    let (of_nodes, of_addons) = tokio::join!(of_nodes, wait.until(async || of_addons(run).await));
    let of_addons = of_addons.unwrap_or_else(|problem| vec![not_compared(run, None, &problem)]);
    let all = [of_nodes, of_addons].concat();

    let object = |difference: &Difference| difference.nodes.first().map_or(CLUSTER, String::as_str).to_owned();
    let lost: Vec<Difference> = all
        .iter()
        .filter(|own| own.reason == LOST && !run.plan.allows(Id::SettingLost, &object(own)))
        .cloned()
        .collect();
    let mut differences = differences::grouped(all);
    differences.sort_by_key(|difference| difference.reason != LOST);
    differences.truncate(MOST_RECORDED);
    if !differences.is_empty() {
        run.notice(
            None,
            format!("{} changed; `kupgrade report` says how and why", words::count(differences.len(), "setting")),
        );
    }
    run.record(Record::Differences { differences })?;
    let Some(first) = lost.first() else { return Ok(()) };
    let hint = format!("Put it back. To accept the loss, add `allow: [setting-lost:{}]` to the plan.", object(first));
    let problem =
        Problem::new(format!("{} that should have been kept", words::count(lost.len(), "lost setting"))).hint(hint);
    Err(lost.iter().take(MOST_SHOWN).fold(problem, |problem, own| {
        let [before, after] = [&own.before, &own.after].map(|value| value.as_deref().unwrap_or("unset"));
        problem.detail(format!("{}: {} was {before}, and is {after}", object(own), own.setting))
    }))
}

fn not_compared(run: &Run<'_>, node: Option<&String>, problem: &Problem) -> Difference {
    let reason = format!("not compared: {problem}");
    run.notice(None, format!("the settings of {} are {reason}", node.map_or("the addons", String::as_str)));
    Difference {
        setting: "all".to_owned(),
        before: None,
        after: None,
        reason,
        nodes: node.into_iter().cloned().collect(),
    }
}

async fn of_node(run: &Run<'_>, node: &Target) -> Result<Vec<Difference>, Halt> {
    let machines = run.world.machines;
    let (before, facts) =
        tokio::join!(machines.saved_settings(&node.login, &run.hop), machines.facts(&node.login, &run.config));
    let Some(before) = before? else { return Err(Problem::new("the run has saved none from before").into()) };
    let after = settings::read_all(run, node, &facts?).await?;
    let handled_by = run.progress().turns.get(&node.turn).and_then(|turn| match turn.is_accepted {
        true => Some("whoever finished the node by hand"),
        false => (turn.has_begun(Step::Maintain) && !turn.has_begun(Step::Join)).then_some("the maintain hook"),
    });
    let circumstances = Circumstances { to: run.hop.to, overwrite: run.plan.overwrites(&node.turn), handled_by };
    Ok(differences::of_node(&before, &after, &circumstances))
}

async fn of_addons(run: &Run<'_>) -> Result<Vec<Difference>, Halt> {
    let has_moved = run.progress().cluster.done.contains(&Step::Addons);
    let saved = run.progress().settings.clone().filter(|saved| has_moved && !saved.addon_settings.is_empty());
    let Some(saved) = saved else { return Ok(Vec::new()) };
    let (machines, first, managed) =
        (run.world.machines, run.first_control_plane()?, generate::managed_addons(&run.config));
    let facts = machines.facts(&first.login, &run.config).await?;
    let question =
        Generate { addons: &managed, ..Generate::new(&first.name, &facts, &run.config).by_kubeadm(run.hop.to) };
    let new = addons::objects(machines.generated(&first.login, question).await?.addons);
    let now = generate::addons(machines, &first.login, saved.addons.clone(), new).await?;
    let overwrite = Addon::ALL.map(|addon| run.plan.overwrites(&addon.object()));
    Ok(differences::of_addons(&saved.addon_settings, &now, run.hop.to, overwrite))
}
