use std::path::PathBuf;

use clap::{CommandFactory, ValueHint};

use crate::model::problem::Problem;

/// Write the man pages into a directory
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kupgrade man ~/.local/share/man/man1")]
pub struct Args {
    /// It is made if it is not there
    #[arg(value_hint = ValueHint::DirPath)]
    directory: PathBuf,
}

pub fn run(Args { directory }: &Args) -> Result<(), Problem> {
    std::fs::create_dir_all(directory)
        .and_then(|()| clap_mangen::generate_to(super::Cli::command(), directory))
        .map_err(|error| {
            Problem::new(format!("cannot write to {}: {error}", directory.display()))
                .hint("Name a directory that you can write to.")
        })
}
