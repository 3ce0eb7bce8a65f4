use super::Ending;
use super::hold::{Authority, in_the_world};
use super::options::{Output, Site};
use super::signals::Signals;
use crate::engine::{self, Caller};
use crate::model::progress::{Hop, Progress};
use crate::model::words;
use crate::ui::Display;
use crate::world::{Operator, World};

/// End an unfinished run: put its half-done nodes back in service, and remove its marks
///
/// A node that has been reset can only go forward, so its turn is finished. No version is turned back.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kupgrade abort plan.yaml\n  kupgrade abort plan.yaml --yes --dead w2")]
pub struct Args {
    #[command(flatten)]
    authority: Authority,
    #[command(flatten)]
    site: Site,
    #[command(flatten)]
    pub output: Output,
}

pub async fn run(args: &Args, display: &Display, signals: &Signals) -> Ending {
    let mut plan = args.site.plan()?;
    plan.selection.dead.clone_from(&args.authority.dead);
    let consent = async |hop: &Hop, progress: &Progress| {
        let half_done = words::some(progress.unsettled().map(|(node, _)| node));
        args.authority.confirm(&format!("Abort the run to {}? Half-done: {half_done}.", hop.to)).await
    };
    let abort = async |world: World<'_>, caller: &Caller| {
        engine::abort(world, &plan, caller, consent, signals.received()).await
    };
    in_the_world(&args.site, &args.authority, &plan, (display, signals), abort).await
}
