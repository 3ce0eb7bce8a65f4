use std::path::PathBuf;

use clap::ValueHint;

use super::options::checkpoint_of;
use crate::checkpoint;
use crate::model::problem::Problem;
use crate::ui::{self, report};

/// Print what a run did, from its checkpoint; it needs no cluster
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kupgrade report plan.yaml\n  kupgrade report plan.yaml --format html > report.html"
)]
pub struct Args {
    /// The plan whose checkpoint to read
    #[arg(value_hint = ValueHint::FilePath, required_unless_present = "checkpoint")]
    plan: Option<PathBuf>,
    /// What to write
    #[arg(long, value_name = "FORMAT", default_value = "markdown")]
    format: report::Format,
    /// The run's journal [default: PLAN.checkpoint]
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    checkpoint: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<(), Problem> {
    let path = args.checkpoint.clone().or_else(|| args.plan.as_deref().map(checkpoint_of)).unwrap_or_default();
    let hops = checkpoint::read(&path)?.history();
    if hops.is_empty() {
        let hint =
            "Name the file that `apply` wrote with --checkpoint. `kupgrade status` shows an unfinished run without it.";
        let what = if path.exists() { "no run in the checkpoint" } else { "no checkpoint" };
        return Err(Problem::new(format!("there is {what} {}", path.display())).hint(hint));
    }
    ui::deliver(&report::write(&hops, args.format))
}
