use super::hold::{Authority, in_the_world, in_view};
use super::options::{ClusterArgs, Output};
use super::signals::Signals;
use crate::engine::{self, Caller};
use crate::model::output::{Allowance, Ending};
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
    authority: Authority,
    /// Accept a finding, as the plan's `allow` does
    #[arg(long, value_name = "ID[:OBJECT]", value_delimiter = ',')]
    allow: Vec<Allowance>,
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    pub output: Output,
}

pub async fn run(args: &Args, display: &Display, signals: &Signals) -> Ending {
    let mut plan = args.cluster.plan()?;
    plan.allow.extend(args.allow.iter().cloned());
    plan.selection.dead.clone_from(&args.authority.dead);
    if args.dry_run {
        let dry_run = async |view: View<'_>, own| engine::rehearse_dry_run(view, &plan, own, args.output.verbose).await;
        return in_view(&args.cluster, &plan, (display, signals), dry_run).await;
    }
    let rehearse =
        async |world: World<'_>, caller: &Caller| engine::rehearse(world, &plan, caller, signals.received()).await;
    in_the_world(&args.cluster, &args.authority, &plan, (display, signals), rehearse).await
}
