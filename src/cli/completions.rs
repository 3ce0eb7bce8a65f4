use clap_complete::Shell;

use crate::model::output::Error;

/// Print completions for a shell
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(kupgrade completions bash)")]
pub struct Args {
    shell: Shell,
}

pub fn run(args: &Args, mut command: clap::Command) -> Result<(), Error> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "kupgrade", &mut script);
    crate::ui::deliver(&String::from_utf8_lossy(&script))
}
