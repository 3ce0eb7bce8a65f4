use super::hold::{RunArgs, in_the_world, in_view};
use super::options::Output;
use super::signals::Signals;
use crate::engine::{self, Caller};
use crate::model::output::Ending;
use crate::ports::{View, World};
use crate::ui::Display;

const EXAMPLES: &str = "\
Examples:
  kupgrade rollback plan.yaml --dry-run    see how much can be undone
  kupgrade rollback plan.yaml              roll back, or resume
  kupgrade rollback plan.yaml --limit w1   only that worker's kubelet";

/// Undo as much of the latest run as can be undone with no write lost
///
/// That is the whole of a minor that is still soaking, or of a patch release. Once a minor is final, it is the workers'
/// kubelets. For the rest there is `restore`.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Say how much can be undone, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    run: RunArgs,
    /// Return only these workers or pools to their previous kubelets
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    limit: Vec<String>,
    #[command(flatten)]
    pub output: Output,
}

pub async fn run(args: &Args, display: &Display, signals: &Signals) -> Ending {
    let mut plan = args.run.plan()?;
    plan.selection.limit.clone_from(&args.limit);
    if args.dry_run {
        let dry_run = async |view: View<'_>, own| engine::rollback_dry_run(view, &plan, own, args.output.verbose).await;
        return in_view(&args.run.cluster, &plan, (display, signals), dry_run).await;
    }
    let rollback =
        async |world: World<'_>, caller: &Caller| engine::rollback(world, &plan, caller, signals.received()).await;
    in_the_world(&args.run.cluster, &args.run.authority, &plan, (display, signals), rollback).await
}
