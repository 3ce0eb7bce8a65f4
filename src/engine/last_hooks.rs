//! `onFailure` and `onFinish`. They need neither the API nor the Lease, either of which may be what is missing.

use std::cell::RefCell;

use super::hooks::variables;
use crate::model::event::{Event, Outcome, Summary};
use crate::model::hook::Moment;
use crate::model::progress::Hop;
use crate::model::step::Step;
use crate::plan::Plan;
use crate::route::Target;
use crate::world::{HookCall, World};

/// What a command has done, as far as these hooks are told.
#[derive(Default)]
pub struct Attempt {
    /// The last run that it has begun, or taken up.
    pub hop: Option<Hop>,
    /// Each step that has failed, with the message that it gave.
    pub failures: Vec<(Option<Target>, Step, String)>,
}

/// A hook that fails here is worth a line in the summary, and changes no outcome.
pub async fn run(world: World<'_>, plan: &Plan, attempt: Attempt, mut summary: Summary) -> Summary {
    let Some(hop) = &attempt.hop else { return summary };
    let has_failed = matches!(summary.outcome, Outcome::Failed | Outcome::Blocked | Outcome::Locked);
    let failure = attempt.failures.iter().rfind(|(.., message)| *message == summary.account.message);
    let node = failure.and_then(|(node, ..)| node.as_ref());
    let told = [
        ("KUPGRADE_OUTCOME", summary.outcome.to_string()),
        ("KUPGRADE_STEP", failure.map(|(_, step, _)| step.to_string()).unwrap_or_default()),
        ("KUPGRADE_ERROR", if has_failed { summary.account.message.replace('\0', "") } else { String::new() }),
    ];
    let moments = has_failed.then_some(Moment::OnFailure).into_iter().chain([Moment::OnFinish]);
    for hook in moments.flat_map(|moment| plan.hooks_at(moment, node.and_then(Target::pool))) {
        let last_line = RefCell::new(String::new());
        let output = |line: &str| {
            last_line.replace(format!(": {line}"));
            world.events.emit(Event::Output { node: None, hook: hook.moment.to_string(), line: line.to_owned() });
        };
        let variables = [&variables(hop, hook, node, None)[..], &told].concat();
        let call = HookCall { hook, on: None, variables: &variables, limit: hook.timeout, output: &output };
        if let Err(fault) = world.hooks.call(hop, call).await {
            summary.account.details.push(format!("the {} hook failed: {fault}{}", hook.moment, last_line.take()));
        }
    }
    summary
}
