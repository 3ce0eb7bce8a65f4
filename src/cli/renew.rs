use super::hold::{RunArgs, in_the_world, in_view};
use super::options::{NodeArgs, Output, TimeArgs};
use super::signals::Signals;
use crate::engine::{self, Caller, StopConditions};
use crate::model::output::Ending;
use crate::ports::{View, World};
use crate::ui::Display;

const EXAMPLES: &str = "\
Examples:
  kupgrade renew plan.yaml --dry-run   see when each certificate expires
  kupgrade renew plan.yaml             renew, or resume";

/// Renew the control planes' certificates and kubeconfigs, even if they have expired and the API is down
///
/// The control planes restart one at a time, with no drain. A kubelet that has failed to rotate its own certificate
/// gets a new one too. The plan's `version` plays no part.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("dead", |dead| dead.help("These machines are off for good: leave them out")))]
pub struct Args {
    /// Show the dates and the execution plan, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    nodes: NodeArgs,
    #[command(flatten)]
    time: TimeArgs,
    #[command(flatten)]
    pub output: Output,
}

pub async fn run(args: &Args, display: &Display, signals: &Signals) -> Ending {
    let plan = args.nodes.select(args.time.limit(args.run.plan()?));
    let time_left = args.time.start(display);
    if args.dry_run {
        let dry_run = async |view: View<'_>, own| engine::renew_dry_run(view, &plan, own, args.output.verbose).await;
        return in_view(&args.run.cluster, &plan, (display, signals), dry_run).await;
    }
    let stop = StopConditions::new(None, time_left);
    let renew =
        async |world: World<'_>, caller: &Caller| engine::renew(world, &plan, caller, &stop, signals.received()).await;
    in_the_world(&args.run.cluster, &args.run.authority, &plan, (display, signals), renew).await
}
