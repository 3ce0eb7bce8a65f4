use std::path::PathBuf;

use clap::ValueHint;

use crate::model::output::{Cause, Error};

/// Write the man pages into a directory
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kupgrade man ~/.local/share/man/man1")]
pub struct Args {
    /// It is made if it is not there
    #[arg(value_hint = ValueHint::DirPath)]
    directory: PathBuf,
}

pub fn run(Args { directory }: &Args, command: clap::Command) -> Result<(), Error> {
    std::fs::create_dir_all(directory).and_then(|()| clap_mangen::generate_to(command, directory)).map_err(|error| {
        Cause::DirectoryUnwritable { path: directory.display().to_string(), reason: error.to_string() }.into()
    })
}
