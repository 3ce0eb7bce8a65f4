use super::hold::{RunArgs, in_the_world, in_view};
use super::options::Output;
use super::signals::Signals;
use crate::engine::{self, Caller};
use crate::model::output::Ending;
use crate::ports::{View, World};
use crate::ui::Display;

const EXAMPLES: &str = "\
Examples:
  kupgrade restore plan.yaml --dry-run   check the snapshot and the machines
  kupgrade restore plan.yaml             restore, or resume
  kupgrade restore plan.yaml --dead cp3  without a control plane that is off for good";

/// Bring the cluster back to a run's snapshot, even with the API down; every later write is lost
///
/// etcd, the manifests, the packages and the kubelets all return to the old version. What is replaced is set aside on
/// each machine.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Check the snapshot and the machines, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    run: RunArgs,
    /// Leave these workers or pools as they are
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    skip: Vec<String>,
    /// The run whose snapshot to restore [default: the latest]
    #[arg(long = "run", value_name = "ID")]
    id: Option<String>,
    #[command(flatten)]
    pub output: Output,
}

pub async fn run(args: &Args, display: &Display, signals: &Signals) -> Ending {
    let mut plan = args.run.plan()?;
    plan.selection.skip.clone_from(&args.skip);
    if args.dry_run {
        let dry_run = async |view: View<'_>, own| {
            engine::restore_dry_run(view, &plan, own, args.id.as_deref(), args.output.verbose).await
        };
        return in_view(&args.run.cluster, &plan, (display, signals), dry_run).await;
    }
    let restore = async |world: World<'_>, caller: &Caller| {
        engine::restore(world, &plan, args.id.as_deref(), caller, signals.received()).await
    };
    in_the_world(&args.run.cluster, &args.run.authority, &plan, (display, signals), restore).await
}
