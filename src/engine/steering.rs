//! Moves each pod once, by tainting the nodes that have yet to be drained.

use std::future::ready;
use std::time::Duration;

use futures::{StreamExt, stream};

use super::observe::HOSTS_AT_ONCE;
use super::run::Run;
use crate::model::node::{Identity, Role};
use crate::model::problem::Problem;
use crate::model::steering;
use crate::model::step::Step;
use crate::route::Route;

const LIMIT: Duration = Duration::from_secs(30);

/// It only saves time, so a failure is worth a word and no more.
pub async fn begin(run: &Run<'_>, route: &Route, role: Role) {
    let Ok(state) = run.state().await else { return };
    let drained = route.visits().filter(|visit| visit.target.role() == role && visit.steps.contains(&Step::Drain));
    let nodes: Vec<_> = drained.filter_map(|visit| state.nodes.get(&visit.target.name)).collect();
    let weight = steering::weight(nodes.iter().map(|node| &node.identity));
    let open = nodes.iter().filter(|node| nodes.len() > 1 && !node.identity.cordoned);
    let names: Vec<String> = open.map(|node| node.name.clone()).collect();
    drop(state);
    run.steered.borrow_mut().extend(names.iter().cloned());
    if let Err(problem) = edit_all(run, names, |identity| steering::add(identity, weight)).await {
        run.notice(None, format!("pods may move twice, since a node could not be tainted: {problem}"));
    }
}

/// Takes off this command's taints, which the watch may not show yet, and any earlier command's.
pub async fn end(run: &Run<'_>) -> Result<(), Problem> {
    let mut names = run.steered.borrow().clone();
    let state = run.wait_for(None, LIMIT).until(async || run.state().await).await?;
    names.extend(state.nodes.values().filter(|node| steering::is_on(&node.identity)).map(|node| node.name.clone()));
    drop(state);
    edit_all(run, names, steering::remove).await?;
    run.steered.borrow_mut().clear();
    Ok(())
}

async fn edit_all(
    run: &Run<'_>,
    names: impl IntoIterator<Item = String>,
    change: impl Fn(&mut Identity),
) -> Result<(), Problem> {
    let edit = async |name: String| {
        run.wait_for(None, LIMIT).until(async || run.edit_if_there(&name, &change).await.map(drop)).await
    };
    let failures =
        stream::iter(names).map(&edit).buffer_unordered(HOSTS_AT_ONCE).filter(|edited| ready(edited.is_err()));
    // One node's refusal must not strand the others, but so many mean that the API is gone.
    failures.take(HOSTS_AT_ONCE).collect::<Vec<_>>().await.into_iter().collect()
}
