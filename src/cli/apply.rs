use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use super::Ending;
use super::connect::{Connected, connect};
use super::options::{Output, Site, invalid};
use super::signals::Signals;
use crate::checkpoint::{Checkpoint, CheckpointError, Saved};
use crate::engine::{self, Pace, Survey};
use crate::machine::HookRunner;
use crate::model::event::{Outcome, Summary};
use crate::model::finding::Allowance;
use crate::model::problem::Problem;
use crate::model::progress::Progress;
use crate::model::words;
use crate::plan::{Plan, Selection};
use crate::ui::Display;
use crate::world::{View, World};

const EXAMPLES: &str = "\
Examples:
  kupgrade apply plan.yaml --dry-run      see what is in the way, and the route
  kupgrade apply plan.yaml                upgrade, or resume
  kupgrade apply plan.yaml --yes -o json  the same, for a program to follow";

/// Check the cluster, show the route, and upgrade; run again, it resumes
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Check and show the route, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask before starting; required with no terminal
    #[arg(short, long)]
    yes: bool,
    /// Accept a finding, as the plan's `allow` does
    #[arg(long, value_name = "ID[:OBJECT]", value_delimiter = ',')]
    allow: Vec<Allowance>,
    /// Upgrade only these nodes or pools
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    limit: Vec<String>,
    /// Leave these nodes or pools for later
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    skip: Vec<String>,
    /// These machines are off for good: remove their Nodes and etcd members without logging in
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    dead: Vec<String>,
    /// Stop after this many nodes, as a canary
    #[arg(long, value_name = "N")]
    stop_after: Option<usize>,
    /// Start no node that, going by the slowest so far, would end later than this from now, such as 2h
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    deadline: Option<Duration>,
    #[command(flatten)]
    site: Site,
    #[command(flatten)]
    pub output: Output,
}

pub async fn run(args: &Args, display: &Display, signals: &Signals) -> Ending {
    let mut plan = args.site.plan()?;
    plan.allow.extend(args.allow.iter().cloned());
    plan.selection = Selection { limit: args.limit.clone(), skip: args.skip.clone(), dead: args.dead.clone() };
    let pace = Pace::new(args.stop_after, args.deadline);
    if args.dry_run {
        let saved = Saved::read(&args.site.checkpoint()).map_err(invalid)?;
        let preview = async {
            let connected = connect(args.site.ask_sudo_password, &plan, saved.unverified()).await?;
            Ok(look(connected.view(display), &plan, &saved).await?.0.preview())
        };
        return signals.unless_received(preview).await;
    }
    let checkpoint = Checkpoint::open(&args.site.checkpoint()).map_err(|error| match error {
        CheckpointError::InUse(_) => {
            Outcome::Locked.because(Problem::new(error.to_string()).hint("Wait for it to end, or stop it."))
        }
        CheckpointError::Unusable(problem) => invalid(problem),
    })?;
    let connected =
        signals.unless_received(connect(args.site.ask_sudo_password, &plan, checkpoint.saved.unverified())).await?;
    let view = connected.view(display);
    let cleared = async {
        let (survey, progress) = look(view, &plan, &checkpoint.saved).await?;
        survey.clearance()?;
        if args.yes { Ok((survey, progress)) } else { Ok((confirm(view, &plan, &survey, &progress).await?, progress)) }
    };
    let (survey, progress) = signals.unless_received(cleared).await?;
    let Connected { cluster, fleet, kubeconfig, .. } = &connected;
    let hooks = HookRunner { fleet, kubeconfig: kubeconfig.clone() };
    let world = World { cluster, machines: fleet, etcd: fleet, hooks: &hooks, journal: &checkpoint, events: display };
    Ok(engine::apply(world, &plan, &pace, survey, progress, signals.received()).await)
}

async fn look(view: View<'_>, plan: &Plan, saved: &Saved) -> Result<(Survey, Progress), Summary> {
    let progress = saved.progress_of(&engine::identify(view, plan).await?).map_err(invalid)?;
    let survey = Survey::of_plan(view, plan, &progress).await?;
    survey.report(view.events);
    Ok((survey, progress))
}

/// Asks, and then looks again: the answer may have been an hour in coming.
async fn confirm(view: View<'_>, plan: &Plan, shown: &Survey, progress: &Progress) -> Result<Survey, Summary> {
    if !io::stdin().is_terminal() {
        return Err(invalid(
            Problem::new("there is no terminal to ask on, and nothing has been changed")
                .hint("Pass --yes to go ahead, or --dry-run to only look."),
        ));
    }
    loop {
        let nodes = words::count(shown.route.due().count(), "node");
        write!(io::stderr(), "Upgrade {nodes} at {} to {}? [y/N] ", shown.inventory.config.own_server, plan.version)
            .ok();
        let answer = tokio::task::spawn_blocking(|| io::stdin().lines().next())
            .await
            .ok()
            .flatten()
            .and_then(Result::ok)
            .unwrap_or_default();
        match answer.trim().to_lowercase().as_str() {
            "y" | "yes" => break,
            "" | "n" | "no" => return Err(Outcome::Stopped.saying("not confirmed, and nothing has been changed")),
            _ => {}
        }
    }
    let survey = Survey::of_plan(view, plan, progress).await?;
    survey.clearance().or_else(|ending| survey.refuse(view.events, "nothing has been changed").and(Err(ending)))?;
    if survey.route.due().any(|target| shown.route.due().all(|agreed| agreed.name != target.name)) {
        return Err(Outcome::Stopped.because(
            Problem::new("the route has changed since it was shown").hint("Run the same command to see the new one."),
        ));
    }
    Ok(survey)
}
