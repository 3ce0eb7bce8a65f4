//! Runs the operator's hooks: where, with which variables, and how often.

use std::cell::RefCell;
use std::collections::VecDeque;

use tokio::time::{Instant, sleep};

use crate::engine::prelude::*;
use crate::engine::slow::Slow;
use crate::model::k8s::Role;
use crate::model::upgrade::Hook;
use crate::ports::HookCall;

const REPEAT_PAUSE: Duration = Duration::from_secs(2);
const LINES_SHOWN: usize = 20;
const LONGEST_LINE: usize = 400;

/// Gives the last line that the last of them printed.
pub async fn call(cx: &Context<'_>, moment: Moment, node: Option<&Target>) -> Result<String, Error> {
    call_in(cx, moment, node, node, None).await
}

/// For `attach` and `afterNode`.
pub async fn close(cx: &Context<'_>, moment: Moment, node: &Target, outcome: NodeOutcome) -> Result<(), Error> {
    let outcome = match (outcome, cx.hop.kind) {
        (NodeOutcome::Upgraded, RunKind::Rollback) => NodeOutcome::RolledBack,
        (NodeOutcome::Upgraded, RunKind::Configuration) => NodeOutcome::Configured,
        (NodeOutcome::Upgraded, RunKind::Renewal) => NodeOutcome::Renewed,
        _ => outcome,
    };
    call_in(cx, moment, Some(node), Some(node), Some(outcome)).await.map(drop)
}

/// For a hook that is about `node`, in a step that is `step_of`'s, or else the cluster's.
pub async fn call_in(
    cx: &Context<'_>,
    moment: Moment,
    node: Option<&Target>,
    step_of: Option<&Target>,
    outcome: Option<NodeOutcome>,
) -> Result<String, Error> {
    let mut last_line = String::new();
    for hook in cx.plan.hooks_at(moment, node.and_then(Target::pool)) {
        last_line = HookRun { cx, hook, node, outcome, shown_as: step_of.map(|node| node.original.clone()) }
            .until_it_passes()
            .await?;
    }
    Ok(last_line)
}

struct HookRun<'a> {
    cx: &'a Context<'a>,
    hook: &'a Hook,
    node: Option<&'a Target>,
    outcome: Option<NodeOutcome>,
    shown_as: Option<String>,
}

impl HookRun<'_> {
    async fn until_it_passes(&self) -> Result<String, Error> {
        let (hook, events) = (self.hook, self.cx.world.events);
        let replaced = self.node.filter(|node| node.strategy() == Strategy::NewMachine);
        let replacement = replaced.and_then(|node| node.replacement(&self.cx.progress()));
        // Once the new machine serves, what is said of serving is about it.
        let serves = self.node.is_some_and(|node| {
            self.cx.progress().nodes.get(&node.name).is_some_and(|upgrade| upgrade.replacement_in_service().is_some())
        });
        let is_of_service = matches!(hook.moment, Moment::Attach | Moment::AfterNode | Moment::Gate);
        let machine = replacement.as_ref().filter(|_| serves && is_of_service).or(self.node);
        if hook.remote && machine.is_none_or(|machine| machine.is_dead()) {
            return Ok(String::new());
        }
        let mut variables = variables(&self.cx.hop, hook, self.node, replacement.as_ref());
        variables.extend(self.outcome.map(|outcome| ("KUPGRADE_OUTCOME", outcome.to_string())));
        let own =
            self.outcome.and(self.node).and_then(|node| Some(self.cx.progress().nodes.get(&node.name)?.reboots()));
        variables.extend(own.map(|has_rebooted| ("KUPGRADE_REBOOTED", has_rebooted.to_string())));
        let slow = Slow {
            events,
            stopwatch: &self.cx.stopwatch,
            node: self.shown_as.clone(),
            what: format!("the {} hook", hook.moment),
        };
        let deadline = Instant::now() + hook.timeout;
        let mut told = None;
        loop {
            let (tail, last_line) = (RefCell::new(VecDeque::new()), RefCell::new(None));
            let output = |line: &str| {
                events.emit(Event::Output {
                    node: self.shown_as.clone(),
                    hook: hook.moment.to_string(),
                    line: line.to_owned(),
                });
                let mut tail = tail.borrow_mut();
                let line = words::shortened(line, LONGEST_LINE);
                last_line.replace(Some(line.clone()));
                tail.push_back(line);
                if tail.len() > LINES_SHOWN {
                    tail.pop_front();
                }
            };
            let limit = deadline.saturating_duration_since(Instant::now());
            let call = HookCall {
                hook,
                on: machine.filter(|_| hook.remote).map(|machine| &machine.login),
                variables: &variables,
                limit,
                output: &output,
            };
            let fault = match slow.watch(&last_line, self.cx.world.hooks.call(&self.cx.hop, call)).await {
                Ok(last_line) => return Ok(last_line),
                Err(fault) => fault,
            };
            let tail = tail.take();
            let again = hook.moment.repeats() || matches!(fault, Fault::Unknown(_));
            if !again || Instant::now() + 2 * REPEAT_PAUSE >= deadline {
                let (limit, reason) = (words::span(hook.timeout), fault.to_string());
                let error = Error::from(match hook.moment {
                    hook if hook.repeats() => Cause::HookTimedOut { hook, limit, reason },
                    hook => Cause::HookFailed { hook, reason },
                });
                return Err(tail.into_iter().fold(error, |error, line| error.detail(format!("| {line}"))));
            }
            let last_line = tail.back().cloned().unwrap_or_else(|| fault.to_string());
            let reason = Some(format!("the {} hook: {last_line}", hook.moment));
            if told != reason {
                told.clone_from(&reason);
                events.emit(Event::Waiting { node: self.shown_as.clone(), reason });
            }
            // What the hook prints is not for the checkpoint.
            self.cx.stopwatch.note(self.shown_as.clone(), Some(slow.what.clone()));
            sleep(REPEAT_PAUSE).await;
        }
    }
}

pub fn variables(
    hop: &Hop,
    hook: &Hook,
    node: Option<&Target>,
    replacement: Option<&Target>,
) -> Vec<(&'static str, String)> {
    let role = |node: &Target| if node.role() == Role::ControlPlane { "control-plane" } else { "worker" }.to_owned();
    let mut variables = vec![
        ("KUPGRADE_COMMAND", hop.kind.command().to_owned()),
        ("KUPGRADE_RUN", hop.run.clone()),
        ("KUPGRADE_FROM", hop.from.to_string()),
        ("KUPGRADE_TO", hop.to.to_string()),
        ("KUPGRADE_POOL", node.map_or(hook.pool.as_deref(), Target::pool).unwrap_or_default().to_owned()),
        ("KUPGRADE_NODE", node.map(|node| node.name.clone()).unwrap_or_default()),
        ("KUPGRADE_HOST", node.map(|node| node.login.address.host.clone()).unwrap_or_default()),
        ("KUPGRADE_ROLE", node.map(role).unwrap_or_default()),
    ];
    variables.extend(replacement.into_iter().flat_map(|new| {
        [("KUPGRADE_NEW_NODE", new.name.clone()), ("KUPGRADE_NEW_HOST", new.login.address.host.clone())]
    }));
    variables
}

/// For a node that has been through all its other steps.
pub fn final_outcome(node: &Target) -> NodeOutcome {
    if node.is_dead() && node.strategy() != Strategy::NewMachine { NodeOutcome::Removed } else { NodeOutcome::Upgraded }
}
