//! The arguments that several commands share.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::ValueHint;

use crate::log;
use crate::model::output::{Cause, Error, Event};
use crate::model::upgrade::window::EndBy;
use crate::plan::{self, Plan};
use crate::ports::Events;
use crate::ui::{Display, Format};

#[derive(clap::Args)]
pub struct Output {
    /// How to show what happens
    #[arg(short = 'o', long = "output", value_name = "FORMAT", default_value = "text")]
    pub format: Format,
    /// Show what hooks print, the whole of a long execution plan, how long the checks took, and a dry run's commands
    #[arg(short, long)]
    pub verbose: bool,
}

impl Output {
    pub fn display(&self) -> Display {
        Display::new(self.format, self.verbose)
    }
}

/// Which of the plan's nodes.
#[derive(clap::Args)]
pub struct NodeArgs {
    /// Only these nodes or pools
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    limit: Vec<String>,
    /// Leave these nodes or pools for later
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    skip: Vec<String>,
}

impl NodeArgs {
    pub fn select(&self, mut plan: Plan) -> Plan {
        (plan.selection.limit, plan.selection.skip) = (self.limit.clone(), self.skip.clone());
        plan
    }
}

/// By when a command is to have ended.
#[derive(clap::Args)]
pub struct TimeArgs {
    /// Start no node that, going by the slowest so far or else a minute, would end later than this: 2h, or 04:00
    #[arg(long, value_name = "TIME")]
    deadline: Option<EndBy>,
    /// Go on outside the plan's `window`
    #[arg(long)]
    ignore_window: bool,
}

impl TimeArgs {
    pub fn limit(&self, plan: Plan) -> Plan {
        Plan { window: plan.window.filter(|_| !self.ignore_window), ..plan }
    }

    /// Says when the deadline is, and returns the time until then.
    pub fn start(&self, display: &Display) -> Option<Duration> {
        let (deadline, now) = (self.deadline.as_ref()?, jiff::Timestamp::now());
        if let Some(message) = deadline.note(now) {
            display.emit(Event::Notice { node: None, message });
        }
        Some(deadline.time_left(now))
    }
}

#[derive(clap::Args)]
pub struct PlanFile {
    /// The plan, a YAML file
    #[arg(value_name = "PLAN", value_hint = ValueHint::FilePath)]
    pub path: PathBuf,
}

impl PlanFile {
    pub fn load(&self) -> Result<Plan, Error> {
        let mut bytes = Vec::new();
        File::open(&self.path).and_then(|file| file.take(plan::MAX_BYTES as u64 + 1).read_to_end(&mut bytes)).map_err(
            |error| Cause::PlanUnreadable { path: self.path.display().to_string(), reason: error.to_string() },
        )?;
        Plan::read(&self.path, &bytes, &|name| std::env::var(name).ok())
    }
}

/// Which cluster, and which checkpoint.
#[derive(clap::Args)]
pub struct ClusterArgs {
    #[command(flatten)]
    plan: PlanFile,
    /// The run's journal [default: PLAN.checkpoint]
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    checkpoint: Option<PathBuf>,
    /// Overrides the plan's `kubeconfig`
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    kubeconfig: Option<PathBuf>,
    /// Overrides the plan's `context`
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Ask for the nodes' sudo password; KUPGRADE_SUDO_PASSWORD gives it with no terminal
    #[arg(short = 'K', long)]
    pub ask_sudo_password: bool,
}

impl ClusterArgs {
    pub fn plan(&self) -> Result<Plan, Error> {
        let plan = self.plan.load()?;
        Ok(Plan {
            kubeconfig: self.kubeconfig.clone().or(plan.kubeconfig),
            context: self.context.clone().or(plan.context),
            ..plan
        })
    }

    pub fn log_directory(&self) -> Option<PathBuf> {
        log_directory(&self.plan.path)
    }

    pub fn checkpoint(&self) -> PathBuf {
        self.checkpoint.clone().unwrap_or_else(|| checkpoint_of(&self.plan.path))
    }
}

pub fn checkpoint_of(plan: &Path) -> PathBuf {
    plan.with_added_extension("checkpoint")
}

pub fn log_directory(plan: &Path) -> Option<PathBuf> {
    Some(log::directory(&plan::state_directory(&|name| std::env::var(name).ok())?, plan))
}
