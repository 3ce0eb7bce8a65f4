use std::path::PathBuf;

use clap::ValueHint;

use super::options::PlanFile;
use crate::checkpoint;
use crate::model::problem::Problem;
use crate::ui::{self, report};

/// Print what a run did, from its checkpoint; it needs no cluster
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kupgrade report plan.yaml\n  kupgrade report plan.yaml --format html > report.html"
)]
pub struct Args {
    #[command(flatten)]
    plan: PlanFile,
    /// What to write
    #[arg(long, value_name = "FORMAT", default_value = "markdown")]
    format: report::Format,
    /// The run's journal [default: PLAN.checkpoint]
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    checkpoint: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<(), Problem> {
    let path = args.checkpoint.clone().unwrap_or_else(|| args.plan.checkpoint());
    let hops = checkpoint::read(&path)?.history();
    if hops.is_empty() {
        let hint =
            "Name the file that `apply` wrote with --checkpoint. `kupgrade status` shows an unfinished run without it.";
        return Err(Problem::new(format!("there is no run in the checkpoint {}", path.display())).hint(hint));
    }
    ui::print(&report::write(&hops, args.format));
    Ok(())
}
