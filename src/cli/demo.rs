use super::Ending;
use super::options::{Output, invalid};
use super::signals::Signals;
use crate::engine::{self, Pace, Survey};
use crate::model::event::{Event, Outcome};
use crate::model::progress::Progress;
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
    let plan = Plan::read("demo".as_ref(), PLAN.as_bytes(), &|_| None).map_err(invalid)?;
    let sim = Sim::new(&Site::demo());
    let message = "Simulation: the real engine, on a cluster that exists only in memory.".to_owned();
    display.emit(Event::Notice { node: None, message });
    let (world, progress) = (sim.world(display), Progress::default());
    let survey = signals.unless_received(Survey::of_plan(world.view(), &plan, &progress)).await?;
    survey.report(display);
    survey.clearance()?;
    let mut summary = engine::apply(world, &plan, &Pace::default(), survey, progress, signals.received()).await;
    let faults = sim.faults(plan.version);
    if summary.outcome == Outcome::Upgraded && !faults.is_empty() {
        summary = Outcome::Failed.saying(format!("the simulator found faults\n{}", faults.join("\n")));
    }
    summary.account.message += " (simulated)";
    Ok(summary)
}
