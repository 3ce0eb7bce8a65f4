//! `onFailure` and `onFinish`. They need neither the API nor the Lease, either of which may be what is missing.

use std::cell::RefCell;

use crate::engine::prelude::*;
use crate::engine::steps::shared::hooks::variables;
use crate::ports::HookCall;

/// A hook that fails here is worth a line in the summary, and changes no outcome.
pub async fn run(world: World<'_>, plan: &Plan, hop: &Hop, mut ending: Ending) -> Ending {
    let Summary { outcome, message, .. } = Summary::of(ending.clone());
    let has_failed = matches!(outcome, Outcome::Failed | Outcome::Blocked | Outcome::Locked);
    let failed = ending.as_ref().err().and_then(|error| error.step.clone());
    let told = [
        ("KUPGRADE_OUTCOME", outcome.to_string()),
        ("KUPGRADE_STEP", failed.as_ref().map(|failed| failed.step.to_string()).unwrap_or_default()),
        ("KUPGRADE_ERROR", if has_failed { message.replace('\0', "") } else { String::new() }),
    ];
    let node =
        failed.and_then(|failed| failed.node).map(|(name, own)| Target::of(&name, own, plan, &Progress::default()));
    let moments = has_failed.then_some(Moment::OnFailure).into_iter().chain([Moment::OnFinish]);
    for hook in moments.flat_map(|moment| plan.hooks_at(moment, node.as_ref().and_then(Target::pool))) {
        let last_line = RefCell::new(String::new());
        let output = |line: &str| {
            last_line.replace(format!(": {line}"));
            world.events.emit(Event::Output { node: None, hook: hook.moment.to_string(), line: line.to_owned() });
        };
        let variables = [&variables(hop, hook, node.as_ref(), None)[..], &told].concat();
        let call = HookCall { hook, on: None, variables: &variables, limit: hook.timeout, output: &output };
        if let Err(fault) = world.hooks.call(hop, call).await {
            let (Ok(Summary { details, .. }) | Err(Error { details, .. })) = &mut ending;
            details.push(format!("the {} hook failed: {fault}{}", hook.moment, last_line.take()));
        }
    }
    ending
}
