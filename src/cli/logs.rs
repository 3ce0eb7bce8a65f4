use std::io;
use std::path::PathBuf;
use std::time::Duration;

use clap::ValueHint;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::options::log_directory;
use crate::log::{Entry, Kind, Reader};
use crate::model::output::{Cause, Error};
use crate::model::upgrade::Step;
use crate::ui;

const PAUSE: Duration = Duration::from_millis(200);

/// Print the last run's log: each command with its output, and each write to the API
///
/// It needs no cluster. The log is on the machine that ran `apply`, under XDG_STATE_HOME.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kupgrade logs plan.yaml --node w1 --step join\n  kupgrade logs plan.yaml --follow"
)]
pub struct Args {
    /// The plan whose log to read
    #[arg(value_hint = ValueHint::FilePath)]
    plan: PathBuf,
    /// Only what is about this node, or has run on it
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// Only this step
    #[arg(long, value_name = "STEP", value_parser = step_names(), hide_possible_values = true)]
    step: Option<Step>,
    /// Go on printing until the command that is running ends
    #[arg(short, long)]
    follow: bool,
    /// Include earlier runs, and each renewal of the Lease
    #[arg(long)]
    all: bool,
}

fn step_names() -> impl TypedValueParser<Value = Step> {
    let named =
        |name: String| Step::ALL.iter().copied().find(|step| step.name() == name).ok_or("there is no such step");
    PossibleValuesParser::new(Step::ALL.iter().map(|step| step.name())).try_map(named)
}

pub fn run(args: &Args) -> Result<(), Error> {
    let directory = log_directory(&args.plan).ok_or(Cause::NoStateDirectory)?;
    let (plan, path) = (args.plan.display().to_string(), || directory.display().to_string());
    let unreadable = |error: io::Error| Cause::LogUnreadable { path: path(), reason: error.to_string() };
    let mut reader =
        Reader::open(&directory, args.all).map_err(unreadable)?.ok_or_else(|| Cause::NoLog { plan, path: path() })?;
    let mut is_empty = true;
    loop {
        let goes_on = args.follow && reader.is_being_written();
        while let Some(entries) = reader.next_entries().map_err(unreadable)? {
            let text: String = entries.iter().filter(|entry| args.wants(entry)).map(ui::log::line).collect();
            is_empty &= text.is_empty();
            if !ui::is_taken(&text)? {
                return Ok(());
            }
        }
        if !goes_on {
            break;
        }
        std::thread::sleep(PAUSE);
    }
    if is_empty {
        return Err(Cause::NothingLogged.into());
    }
    Ok(())
}

impl Args {
    fn wants(&self, entry: &Entry) -> bool {
        let is_renewal = entry.kind == Kind::Request
            && entry.text.starts_with("PUT ")
            && entry.text.ends_with("/leases/kupgrade")
            && entry.status.as_ref().is_some_and(|status| status.starts_with("200"));
        self.node.as_ref().is_none_or(|node| entry.is_about(node))
            && self.step.is_none_or(|step| entry.scope.step == Some(step))
            && (self.all || !is_renewal)
    }
}
