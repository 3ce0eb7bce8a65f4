use std::path::PathBuf;

use clap::ValueHint;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;

use super::connect::{Connected, connect, connect_unattended};
use super::options::{PlanFile, checkpoint_of};
use super::signals::Signals;
use crate::cluster::{self, Credentials};
use crate::model::output::checkup::Checkup;
use crate::model::output::{Allowance, CLUSTER, Ending, Error, Event, Outcome, Summary, words};
use crate::model::upgrade::Progress;
use crate::plan::{Mirror, Plan};
use crate::ports::Events;
use crate::ui::checkup::Table;
use crate::ui::{self, Display};
use crate::{checkpoint, engine};

const EXAMPLES: &str = "\
Examples:
  kupgrade check                    the current context, with no SSH
  kupgrade check plan.yaml          and what only the machines can tell
  kupgrade check --all-contexts     a row for each cluster
  kupgrade check -o prometheus      for node_exporter's textfile collector";

/// Show what needs attention in a cluster, and what would block its next minor; changes nothing
///
/// It exits 0, or 3 if something needs attention. With no plan, it only reads the API.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A plan, by which to log in to the nodes; its `version` plays no part
    #[arg(value_name = "PLAN", value_hint = ValueHint::FilePath)]
    plan: Option<PathBuf>,
    /// The kubeconfig to use [default: the plan's, or as kubectl]
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    kubeconfig: Option<PathBuf>,
    /// Its context [default: the plan's, or the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Check every context of the kubeconfig, all at once
    #[arg(long, conflicts_with_all = ["plan", "context"])]
    all_contexts: bool,
    /// Accept a finding, as a plan's `allow` does
    #[arg(long, value_name = "ID[:OBJECT]", value_delimiter = ',')]
    allow: Vec<Allowance>,
    /// Ask this for the newest patch, in place of dl.k8s.io
    #[arg(long, value_name = "URL", conflicts_with = "plan")]
    mirror: Option<Mirror>,
    /// Ask for the nodes' sudo password; KUPGRADE_SUDO_PASSWORD gives it with no terminal
    #[arg(short = 'K', long, requires = "plan")]
    ask_sudo_password: bool,
    /// How to show it
    #[arg(short = 'o', long = "output", value_name = "FORMAT", default_value = "text")]
    format: Format,
    /// List every finding and every hand edit, for each cluster
    #[arg(short, long)]
    verbose: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// A page, or with --all-contexts a table
    Text,
    /// One JSON object a line: one for each cluster, and then the summary
    Json,
    /// Metrics, in Prometheus' text format
    Prometheus,
}

/// What is waited for on the way is of no interest.
struct Unheard;

impl Events for Unheard {
    fn emit(&self, _: Event) {}
}

impl Args {
    pub fn display(&self) -> Display {
        match self.format {
            Format::Text => Display::new(ui::Format::Text, self.verbose),
            Format::Json => Display::new(ui::Format::Json, self.verbose),
            Format::Prometheus => Display::silent(),
        }
    }

    fn plan(&self) -> Result<(Plan, Progress), Error> {
        let (mut plan, progress) = match self.plan.clone() {
            Some(path) => (PlanFile { path: path.clone() }.load()?, checkpoint::read(&checkpoint_of(&path))?.progress),
            None => (Plan::to_look_at(None, None, None)?, Progress::default()),
        };
        (plan.kubeconfig, plan.context) =
            (self.kubeconfig.clone().or(plan.kubeconfig), self.context.clone().or(plan.context));
        plan.allow.extend(self.allow.iter().cloned());
        Ok((plan, progress))
    }

    async fn check(&self, connected: &Connected<'_>, plan: &Plan, progress: &Progress) -> Checkup {
        let published = async |of| cluster::newest_patch(self.mirror.as_ref().map(|own| &*own.0), of).await;
        let context = connected.context.as_deref().unwrap_or(CLUSTER);
        Box::pin(engine::check(connected.view(&Unheard), (plan, context), progress, published, Timestamp::now())).await
    }

    async fn one(&self, plan: &Plan, progress: &Progress, display: &Display) -> Result<Vec<Checkup>, Error> {
        // Metrics that stop coming would leave the last good ones in place.
        let is_scraped = self.format == Format::Prometheus;
        let connected = match is_scraped && !plan.has_file {
            true => connect_unattended(plan).await,
            false => connect(self.ask_sudo_password, plan, progress).await,
        };
        let checkup = match connected {
            Ok(connected) => self.check(&connected, plan, progress).await,
            Err(error) if error.cause.outcome() == Outcome::Invalid && !is_scraped => return Err(error),
            Err(error) => engine::unchecked(plan, plan.context.as_deref().unwrap_or(CLUSTER), &error.to_string()),
        };
        display.emit(Event::Check(Box::new(checkup.clone())));
        Ok(vec![checkup])
    }

    /// Each is shown as soon as it has answered.
    async fn all(&self, plan: &Plan, display: &Display) -> Result<Vec<Checkup>, Error> {
        let (contexts, progress) = (Credentials::contexts(plan.kubeconfig.as_deref())?, &Progress::default());
        let check = async |context: &String| {
            let plan = Plan { context: Some(context.clone()), ..plan.clone() };
            match connect_unattended(&plan).await {
                Ok(connected) => self.check(&connected, &plan, progress).await,
                Err(error) => engine::unchecked(&plan, context, &error.to_string()),
            }
        };
        let table = (self.format == Format::Text && !self.verbose).then(|| Table::for_contexts(&contexts));
        table.iter().try_for_each(|table| ui::deliver(&table.head()))?;
        let (mut checks, mut checkups) = (contexts.iter().map(&check).collect::<FuturesUnordered<_>>(), Vec::new());
        while let Some(checkup) = checks.next().await {
            match &table {
                Some(table) => ui::deliver(&table.row(&checkup))?,
                None => display.emit(Event::Check(Box::new(checkup.clone()))),
            }
            checkups.push(checkup);
        }
        Ok(checkups)
    }
}

pub async fn run(args: &Args, display: &Display, signals: &Signals) -> Ending {
    let (plan, progress) = args.plan()?;
    let look = async {
        if args.all_contexts { args.all(&plan, display).await } else { args.one(&plan, &progress, display).await }
    };
    let checkups = signals.unless_received(look).await?;
    if args.format == Format::Prometheus {
        ui::deliver(&ui::prometheus::text(&checkups, Timestamp::now()))?;
    }
    Ok(summary(&checkups, args.all_contexts))
}

fn summary(checkups: &[Checkup], by_cluster: bool) -> Summary {
    let counts = checkups.iter().map(|checkup| checkup.needing_attention().count());
    let (count, what) =
        if by_cluster { (counts.filter(|count| *count > 0).count(), "cluster") } else { (counts.sum(), "finding") };
    if count == 0 {
        return Summary::new(Outcome::Clear, "nothing that could be seen needs attention");
    }
    let message = format!("{} {} attention", words::count(count, what), if count == 1 { "needs" } else { "need" });
    let hint = by_cluster.then(|| "`kupgrade check --context NAME` says why.".to_owned());
    Summary { hint, ..Summary::new(Outcome::NeedsAttention, message) }
}
