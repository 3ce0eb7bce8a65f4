//! The command line: one file a command, and the exit codes.

mod abort;
mod apply;
mod check;
mod completions;
mod configure;
mod connect;
mod demo;
mod hold;
mod init;
mod logs;
mod man;
mod options;
mod rehearse;
mod renew;
mod report;
mod restore;
mod rollback;
mod schema;
mod signals;
mod status;
mod validate;

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use clap::{CommandFactory, Parser, Subcommand};

use self::signals::Signals;
use crate::model::output::{Ending, Error, Event, Outcome, Summary};
use crate::ports::Events;
use crate::ui::Display;

const AFTER_HELP: &str = "\
A first look, which changes nothing:
  kupgrade check

A first upgrade:
  kupgrade init --to 1.33.4 > plan.yaml
  kupgrade apply plan.yaml --dry-run
  kupgrade apply plan.yaml

Exit codes:
  0         done, nothing to do, or a dry run or a rehearsal with no blocker
  1         a step failed; run again to resume
  2         a bad command line or plan; nothing changed
  3         a blocker, or `check` has found something; nothing changed
  4         stopped as asked, or soaking; run again to resume
  5         another run holds the cluster
  130, 143  interrupted; run again to resume";

/// Upgrades a kubeadm cluster from a YAML plan, over SSH
#[derive(Parser)]
#[command(name = "kupgrade", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Check(check::Args),
    Apply(Box<apply::Args>),
    Rehearse(rehearse::Args),
    Status(status::Args),
    Abort(abort::Args),
    Rollback(rollback::Args),
    Restore(restore::Args),
    Configure(configure::Args),
    Renew(renew::Args),
    Logs(logs::Args),
    Report(report::Args),
    Validate(validate::Args),
    Init(init::Args),
    Demo(demo::Args),
    Completions(completions::Args),
    Schema(schema::Args),
    Man(man::Args),
}

pub fn main() -> ExitCode {
    let ended = match Cli::parse().command {
        Command::Check(args) => {
            converse(args.display(), async |display, signals| check::run(&args, display, signals).await)
        }
        Command::Apply(args) => {
            converse(args.output.display(), async |display, signals| apply::run(&args, display, signals).await)
        }
        Command::Status(args) => {
            converse(args.output.display(), async |display, signals| status::run(&args, display, signals).await)
        }
        Command::Abort(args) => {
            converse(args.output.display(), async |display, signals| abort::run(&args, display, signals).await)
        }
        Command::Rehearse(args) => {
            converse(args.output.display(), async |display, signals| rehearse::run(&args, display, signals).await)
        }
        Command::Rollback(args) => {
            converse(args.output.display(), async |display, signals| rollback::run(&args, display, signals).await)
        }
        Command::Restore(args) => {
            converse(args.output.display(), async |display, signals| restore::run(&args, display, signals).await)
        }
        Command::Configure(args) => {
            converse(args.output.display(), async |display, signals| configure::run(&args, display, signals).await)
        }
        Command::Renew(args) => {
            converse(args.output.display(), async |display, signals| renew::run(&args, display, signals).await)
        }
        Command::Validate(args) => converse(args.output.display(), async |display, _| validate::run(&args, display)),
        Command::Init(args) => {
            converse(Display::aside(), async |display, signals| init::run(&args, display, signals).await)
        }
        Command::Demo(args) => {
            converse(args.output.display(), async |display, signals| demo::run(&args, display, signals).await)
        }
        Command::Logs(args) => Ok(quietly(logs::run(&args))),
        Command::Report(args) => Ok(quietly(report::run(&args))),
        Command::Man(args) => Ok(quietly(man::run(&args, Cli::command()))),
        Command::Schema(_) => Ok(quietly(schema::run())),
        Command::Completions(args) => Ok(quietly(completions::run(&args, Cli::command()))),
    };
    ExitCode::from(ended.unwrap_or_else(|error| {
        writeln!(std::io::stderr(), "error: {error:#}").ok();
        1
    }))
}

/// The exit code of a command that says nothing unless it fails.
fn quietly(result: Result<(), Error>) -> u8 {
    let Err(error) = result else { return 0 };
    Display::aside().emit(Event::Summary(Summary { outcome: Outcome::Invalid, ..Summary::of(Err(error)) }));
    Outcome::Invalid.exit_code()
}

/// Runs a command that speaks in events, ends them with its summary, and gives its exit code.
fn converse(display: Display, command: impl AsyncFnOnce(&Display, &Signals) -> Ending) -> anyhow::Result<u8> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().context("cannot start")?;
    let code = tokio::task::LocalSet::new().block_on(&runtime, async {
        let signals = Signals::listen().context("cannot listen for signals")?;
        let ticks = async {
            loop {
                tokio::time::sleep(Duration::from_secs(5)).await;
                display.tick();
            }
        };
        let summary = Summary::of(tokio::select! {ending = command(&display, &signals) => ending,
        never = ticks => never});
        let code = match summary.outcome {
            Outcome::Interrupted => signals.exit_code(),
            outcome => outcome.exit_code(),
        };
        display.emit(Event::Summary(summary));
        Ok(code)
    });
    // A prompt may still be waiting for its line.
    runtime.shutdown_background();
    code
}
