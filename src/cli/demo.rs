use super::Ending;
use super::options::Output;
use super::signals::Signals;
use crate::engine::{self, Caller, Consent, Pace, Survey};
use crate::model::event::{Event, Outcome, Summary};

use crate::plan::Plan;
use crate::sim::{Sim, Site};
use crate::ui::Display;
use crate::world::Events;

const PLAN: &str = "version: 1.33.4\ncontrolPlane: [cp1, cp2, cp3]\nworkers: [w1, w2, w3]\nbackupDir: (simulated)";

/// Watch an upgrade of a simulated cluster; it needs nothing, and touches nothing
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub output: Output,
}

pub async fn run(display: &Display, signals: &Signals) -> Ending {
    let plan = Plan::read("demo".as_ref(), PLAN.as_bytes(), &|_| None).map_err(Summary::invalid)?;
    let sim = Sim::new(&Site::demo());
    let message = "Simulation: the real engine, on a cluster that exists only in memory.".to_owned();
    display.emit(Event::Notice { node: None, message });
    let (caller, consent) =
        (Caller { identity: "the demo".to_owned(), takes_over: false }, async |_: &Survey| Ok(Consent::Beforehand));
    let mut summary =
        engine::apply(sim.runner(0).world(display), &plan, &caller, &Pace::default(), consent, signals.received())
            .await?;
    let faults = sim.faults(plan.version);
    if summary.outcome == Outcome::Upgraded && !faults.is_empty() {
        summary = Outcome::Failed.saying(format!("the simulator found faults\n{}", faults.join("\n")));
    }
    summary.account.message += " (simulated)";
    Ok(summary)
}
