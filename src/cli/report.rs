use std::path::PathBuf;

use clap::ValueHint;

use super::options::checkpoint_of;
use crate::checkpoint;
use crate::model::output::{Cause, Error};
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

pub fn run(args: &Args) -> Result<(), Error> {
    let path = args.checkpoint.clone().or_else(|| args.plan.as_deref().map(checkpoint_of)).unwrap_or_default();
    let hops = checkpoint::read(&path)?.history();
    if hops.is_empty() {
        let missing = if path.exists() { "run in the checkpoint" } else { "checkpoint" };
        return Err(Cause::NothingToReport { missing, path: path.display().to_string() }.into());
    }
    ui::deliver(&report::write(&hops, args.format))
}
