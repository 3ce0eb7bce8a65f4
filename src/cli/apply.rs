use std::time::Duration;

use super::connect::connect;
use super::hold::{Authority, ask, in_the_world};
use super::options::{ClusterArgs, Output};
use super::signals::Signals;
use crate::checkpoint;
use crate::engine::{self, Assessment, Caller, Consent, StopConditions};
use crate::model::output::{Allowance, Ending, words};
use crate::plan::Selection;
use crate::ports::World;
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
    authority: Authority,
    /// Accept a finding, as the plan's `allow` does
    #[arg(long, value_name = "ID[:OBJECT]", value_delimiter = ',')]
    allow: Vec<Allowance>,
    /// Upgrade only these nodes or pools
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    limit: Vec<String>,
    /// Leave these nodes or pools for later
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    skip: Vec<String>,

    /// Stop after this many nodes, as a canary
    #[arg(long, value_name = "N")]
    stop_after: Option<usize>,
    /// Start no node that, going by the slowest so far or else a minute, would end later than this from now, such as 2h
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    deadline: Option<Duration>,
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    pub output: Output,
}

pub async fn run(args: &Args, display: &Display, signals: &Signals) -> Ending {
    let mut plan = args.cluster.plan()?;
    plan.allow.extend(args.allow.iter().cloned());
    plan.selection =
        Selection { limit: args.limit.clone(), skip: args.skip.clone(), dead: args.authority.dead.clone() };
    if args.dry_run {
        let own = checkpoint::read(&args.cluster.checkpoint())?;
        let preview = async {
            let connected = connect(args.cluster.ask_sudo_password, &plan, &own.progress).await?;
            engine::dry_run(connected.view(display), &plan, own, args.output.verbose).await
        };
        return signals.unless_received(preview).await;
    }
    let stop = StopConditions::new(args.stop_after, args.deadline);
    let consent = async |assessment: &Assessment| {
        if args.authority.yes {
            return Ok(Consent::Beforehand);
        }
        let ((to, nodes), server) = (assessment.goal(), &assessment.inventory.config.own_server);
        ask(&format!("Upgrade {} at {server} to {to}?", words::count(nodes, "node"))).await.map(|()| Consent::Asked)
    };
    let apply = async |world: World<'_>, caller: &Caller| {
        engine::apply(world, &plan, caller, &stop, consent, signals.received()).await
    };
    in_the_world(&args.cluster, &args.authority, &plan, (display, signals), apply).await
}
