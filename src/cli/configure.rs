use super::hold::{RunArgs, in_the_world, in_view};
use super::options::{NodeArgs, Output, TimeArgs};
use super::signals::Signals;
use crate::engine::{self, Caller, StopConditions};
use crate::model::output::Ending;
use crate::ports::{View, World};
use crate::ui::Display;

const EXAMPLES: &str = "\
Examples:
  kubectl -n kube-system edit configmap kubeadm-config
  kupgrade configure plan.yaml --dry-run   see each node's diff
  kupgrade configure plan.yaml             roll it out, or resume";

/// Roll out what kubeadm-config, kubelet-config and kube-proxy say, and the nodes do not yet run
///
/// Only what has changed restarts, a node at a time, and a node is drained only for a setting that needs it. If a
/// component does not come back, its node gets its old files again. The plan's `version` plays no part.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("dead", |dead| dead.help("These machines are off for good: leave them out")))]
pub struct Args {
    /// Show each node's diff and the execution plan, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    nodes: NodeArgs,
    /// Stop after this many nodes, as a canary
    #[arg(long, value_name = "N")]
    stop_after: Option<usize>,
    #[command(flatten)]
    time: TimeArgs,
    #[command(flatten)]
    pub output: Output,
}

pub async fn run(args: &Args, display: &Display, signals: &Signals) -> Ending {
    let plan = args.nodes.select(args.time.limit(args.run.plan()?));
    let time_left = args.time.start(display);
    if args.dry_run {
        let dry_run =
            async |view: View<'_>, own| engine::configure_dry_run(view, &plan, own, args.output.verbose).await;
        return in_view(&args.run.cluster, &plan, (display, signals), dry_run).await;
    }
    let stop = StopConditions::new(args.stop_after, time_left);
    let configure = async |world: World<'_>, caller: &Caller| {
        engine::configure(world, &plan, caller, &stop, signals.received()).await
    };
    in_the_world(&args.run.cluster, &args.run.authority, &plan, (display, signals), configure).await
}
