use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use super::options::Output;
use super::signals::Signals;
use crate::engine::{self, Assessment, Caller, Consent, StopConditions};
use crate::model::output::{Cause, Ending, Event, Outcome};
use crate::plan::Plan;
use crate::ports::{Disk, Events};
use crate::sim::{ClusterSpec, Sim};
use crate::ui::Display;

const PLAN: &str = "version: 1.33.4\ncontrolPlane: [cp1, cp2, cp3]\nworkers: [w1, w2, w3]\nbackupDir: (simulated)";
const LARGE_PLAN: &str = "version: 1.33.4\ncontrolPlane: [cp1, cp2, cp3]\nbackupDir: (simulated)
workers: [{pool: all, selector: example.com/rack, maxUnavailable: 10%}]";

/// Watch an upgrade of a simulated cluster; it needs nothing, and touches nothing
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kupgrade demo\n  kupgrade demo --workers 500 --checkpoint demo.checkpoint")]
pub struct Args {
    /// Upgrade a cluster of this many workers, a tenth at a time, without waiting for the simulated clock
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(2..=10_000))]
    workers: Option<u16>,
    /// Write the simulated run's journal to this new file, for `report`
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    checkpoint: Option<PathBuf>,

    #[command(flatten)]
    pub output: Output,
}

pub async fn run(args: &Args, display: &Display, signals: &Signals) -> Ending {
    let (spec, plan) =
        args.workers.map_or((ClusterSpec::demo(), PLAN), |workers| (ClusterSpec::large(workers.into()), LARGE_PLAN));
    let plan = Plan::read("demo".as_ref(), plan.as_bytes(), &|_| None)?;
    if args.workers.is_some() {
        tokio::time::pause();
    }
    let unwritable = |error: io::Error| Cause::DemoCheckpoint { reason: error.to_string() };
    let file = args.checkpoint.as_ref().map(File::create_new).transpose().map_err(unwritable)?;
    let sim = Sim::new(&spec);
    sim.allow_out(plan.settings_of(Some("all")).max_unavailable.of(spec.workers));
    let message = "Simulation: the real engine, on a cluster that exists only in memory.".to_owned();
    display.emit(Event::Notice { node: None, message });
    let (caller, consent) = (
        Caller { identity: "the demo".to_owned(), command: "kupgrade demo".to_owned(), takes_over: false },
        async |_: &Assessment| Ok(Consent::Beforehand),
    );
    let mut summary = engine::apply(
        sim.runner(0).world(display),
        &plan,
        &caller,
        &StopConditions::default(),
        consent,
        signals.received(),
    )
    .await?;
    if let Some(mut file) = file {
        file.write_all(&sim.runner(0).read()?).map_err(unwritable)?;
    }
    let faults = sim.faults(plan.version);
    if summary.outcome == Outcome::Upgraded && !faults.is_empty() {
        return Err(Cause::SimulatorFaults { faults: faults.join("\n") }.into());
    }
    if args.workers.is_some() && summary.outcome == Outcome::Upgraded {
        let score = sim.score(&spec);
        let (took, bound) = (score.took.as_secs_f64(), score.bound.as_secs_f64());
        summary.details = vec![
            format!(
                "the workers took {took:.0} s; maxUnavailable and the PodDisruptionBudgets allow no less than {bound:.0} s"
            ),
            format!("{:.3} evictions for each pod", score.evictions_of_a_pod),
        ];
    }
    summary.message += " (simulated)";
    Ok(summary)
}
