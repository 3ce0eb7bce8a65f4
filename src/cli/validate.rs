use super::options::{Output, PlanFile};
use crate::model::k8s::Role;
use crate::model::output::{Cause, Ending, Event, Outcome, Summary, words};
use crate::model::upgrade::Wanted;
use crate::ports::Events;
use crate::preflight::versions;

/// Check a plan, and the version jump, with no cluster
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kupgrade validate plan.yaml --from 1.32.3")]
pub struct Args {
    #[command(flatten)]
    plan: PlanFile,
    /// The version that the cluster runs now
    #[arg(long, value_name = "VERSION")]
    from: Option<Wanted>,
    #[command(flatten)]
    pub output: Output,
}

pub fn run(args: &Args, events: &dyn Events) -> Ending {
    let plan = args.plan.load()?;
    if let Some(finding) = args.from.and_then(|from| versions::jump(from.least(), plan.first_stop(from.least()))) {
        events.emit(Event::Finding(finding));
        return Err(Cause::VersionJump.into());
    }
    versions::unknown(plan.version).into_iter().for_each(|finding| events.emit(Event::Finding(finding)));
    let count = |role: Role| words::count(plan.named().filter(|node| node.role == role).count(), &role.to_string());
    let from = args.from.map(|from| format!(" from {from}")).unwrap_or_default();
    let selectors = plan.members.len() - plan.named().count();
    let counts = [count(Role::ControlPlane), count(Role::Worker)]
        .into_iter()
        .chain((selectors > 0).then(|| format!("the nodes of {}", words::count(selectors, "selector"))));
    Ok(Summary::new(Outcome::Clear, format!("the plan takes {}{from} to {}", words::some(counts), plan.goal())))
}
