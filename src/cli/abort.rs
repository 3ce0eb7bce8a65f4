use super::hold::{Authority, in_the_world};
use super::options::{ClusterArgs, Output};
use super::signals::Signals;
use crate::engine::{self, Caller};
use crate::model::output::{Ending, words};
use crate::model::upgrade::{Hop, Progress};
use crate::ports::{Operator, World};
use crate::ui::Display;

/// End an unfinished run: uncordon the unfinished nodes, and remove kupgrade's taints and annotations
///
/// A node that has been reset can only go forward, so its upgrade is finished. A soak is undone, and no other version is turned back.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kupgrade abort plan.yaml\n  kupgrade abort plan.yaml --yes --dead w2")]
pub struct Args {
    #[command(flatten)]
    authority: Authority,
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    pub output: Output,
}

pub async fn run(args: &Args, display: &Display, signals: &Signals) -> Ending {
    let mut plan = args.cluster.plan()?;
    plan.selection.dead.clone_from(&args.authority.dead);
    let consent = async |hop: &Hop, progress: &Progress| {
        let unfinished = words::some(progress.unsettled().map(|(node, _)| node));
        let soak = if progress.is_soaking() { " Its soak is undone." } else { "" };
        args.authority.confirm(&format!("Abort the run {}?{soak} Unfinished: {unfinished}.", hop.aim())).await
    };
    let abort = async |world: World<'_>, caller: &Caller| {
        engine::abort(world, &plan, caller, consent, signals.received()).await
    };
    in_the_world(&args.cluster, &args.authority, &plan, (display, signals), abort).await
}
