use super::hold::{RunArgs, ask, in_the_world, in_view};
use super::options::{NodeArgs, Output, TimeArgs};
use super::signals::Signals;
use crate::engine::{self, Assessment, Caller, Consent, StopConditions};
use crate::model::output::{Ending, words};
use crate::ports::{View, World};
use crate::ui::Display;

const EXAMPLES: &str = "\
Examples:
  kupgrade apply plan.yaml --dry-run      see what is in the way, and the execution plan
  kupgrade apply plan.yaml                upgrade, or resume
  kupgrade apply plan.yaml --yes -o json  the same, for a program to follow";

/// Check the cluster, show the execution plan, and upgrade; run again, it resumes
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Check and show the execution plan, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    nodes: NodeArgs,
    /// End the soak that is under way, and go on; after that there is no rollback of a minor
    #[arg(long)]
    finalize: bool,
    /// Stop after this many nodes, as a canary; the dry run says what else has changed by then
    #[arg(long, value_name = "N")]
    stop_after: Option<usize>,
    #[command(flatten)]
    time: TimeArgs,
    #[command(flatten)]
    pub output: Output,
}

pub async fn run(args: &Args, display: &Display, signals: &Signals) -> Ending {
    let mut plan = args.nodes.select(args.time.limit(args.run.plan()?));
    (plan.selection.stop_after, plan.finalizes) = (args.stop_after, args.finalize);
    let time_left = args.time.start(display);
    if args.dry_run {
        let dry_run = async |view: View<'_>, own| engine::dry_run(view, &plan, own, args.output.verbose).await;
        return in_view(&args.run.cluster, &plan, (display, signals), dry_run).await;
    }
    let stop = StopConditions::new(args.stop_after, time_left);
    let consent = async |assessment: &Assessment| {
        if args.run.authority.yes {
            return Ok(Consent::Beforehand);
        }
        let ((to, nodes), server) = (assessment.goal(), &assessment.inventory.config.own_server);
        ask(&format!("Upgrade {} at {server} to {to}?", words::count(nodes, "node"))).await.map(|()| Consent::Asked)
    };
    let apply = async |world: World<'_>, caller: &Caller| {
        engine::apply(world, &plan, caller, &stop, consent, signals.received()).await
    };
    in_the_world(&args.run.cluster, &args.run.authority, &plan, (display, signals), apply).await
}
