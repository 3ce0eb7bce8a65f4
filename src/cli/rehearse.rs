use super::hold::{RunArgs, in_the_world, in_view};
use super::options::Output;
use super::signals::Signals;
use crate::engine::{self, Caller};
use crate::model::output::Ending;
use crate::ports::{View, World};
use crate::ui::Display;

const EXAMPLES: &str = "\
Examples:
  kupgrade rehearse plan.yaml
  kupgrade rehearse plan.yaml --yes -o json";

/// Try the target on a copy of the cluster's own data, and change nothing
///
/// On each control plane, the target's etcd, API server, controller manager and scheduler start with the settings that
/// the upgrade would leave them, cut off from everything else, and every stored object is read. The target's kubelet
/// checks each node's settings.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Check that there is room, and start nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    pub output: Output,
}

pub async fn run(args: &Args, display: &Display, signals: &Signals) -> Ending {
    let plan = args.run.plan()?;
    if args.dry_run {
        let dry_run = async |view: View<'_>, own| engine::rehearse_dry_run(view, &plan, own, args.output.verbose).await;
        return in_view(&args.run.cluster, &plan, (display, signals), dry_run).await;
    }
    let rehearse =
        async |world: World<'_>, caller: &Caller| engine::rehearse(world, &plan, caller, signals.received()).await;
    in_the_world(&args.run.cluster, &args.run.authority, &plan, (display, signals), rehearse).await
}
