use std::io::{self, IsTerminal, Write};

use super::Ending;
use super::options::{Output, Site, invalid};
use super::signals::Signals;
use crate::checkpoint::{Checkpoint, CheckpointError, Saved};
use crate::cluster::Kubernetes;
use crate::engine::{self, Survey};
use crate::machine::Fleet;
use crate::model::event::{Outcome, Summary};
use crate::model::finding::Allowance;
use crate::model::problem::Problem;
use crate::model::progress::Progress;
use crate::model::words;
use crate::plan::Plan;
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
    #[command(flatten)]
    site: Site,
    #[command(flatten)]
    pub output: Output,
}

pub async fn run(args: &Args, display: &Display, signals: &Signals) -> Ending {
    let mut plan = args.site.plan()?;
    plan.allow.extend(args.allow.iter().cloned());
    let cluster = Kubernetes::open(plan.kubeconfig.as_deref(), plan.context.as_deref()).await.map_err(invalid)?;
    let fleet = Fleet::new(&plan);
    let view = View { cluster: &cluster, machines: &fleet, etcd: &fleet, events: display };

    if args.dry_run {
        let saved = Saved::read(&args.site.checkpoint()).map_err(invalid)?;
        let (survey, _) = signals.unless_received(look(view, &plan, &saved)).await?;
        return Ok(survey.preview());
    }
    let checkpoint = Checkpoint::open(&args.site.checkpoint()).map_err(|error| match error {
        CheckpointError::InUse(_) => {
            Outcome::Locked.because(Problem::new(error.to_string()).hint("Wait for it to end, or stop it."))
        }
        CheckpointError::Unusable(problem) => invalid(problem),
    })?;
    let cleared = async {
        let (survey, progress) = look(view, &plan, &checkpoint.saved).await?;
        survey.clearance()?;
        if args.yes { Ok((survey, progress)) } else { Ok((confirm(view, &plan, &survey, &progress).await?, progress)) }
    };
    let (survey, progress) = signals.unless_received(cleared).await?;
    let world = World { cluster: &cluster, machines: &fleet, etcd: &fleet, journal: &checkpoint, events: display };
    Ok(engine::apply(world, &plan, survey, progress, signals.received()).await)
}

async fn look(view: View<'_>, plan: &Plan, saved: &Saved) -> Result<(Survey, Progress), Summary> {
    let progress = saved.progress_of(&engine::identify(view, plan).await?).map_err(invalid)?;
    let survey = Survey::take(view, plan, &progress).await?;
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
        write!(io::stderr(), "Upgrade {nodes} at {} to {}? [y/N] ", shown.inventory.config.own_server, shown.route.to)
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
    let survey = Survey::take(view, plan, progress).await?;
    survey.clearance().inspect_err(|_| survey.report_blockers(view.events))?;
    if survey.route.due().any(|target| shown.route.due().all(|agreed| agreed.name != target.name)) {
        return Err(Outcome::Stopped.because(
            Problem::new("the route has changed since it was shown").hint("Run the same command to see the new one."),
        ));
    }
    Ok(survey)
}
