//! Runs the operator's hooks: where, with which variables, and how often.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::run::Run;
use super::slow::Slow;
use crate::model::event::Event;
use crate::model::hook::{Hook, Moment, NodeOutcome};
use crate::model::node::Role;
use crate::model::problem::Problem;
use crate::model::progress::Hop;
use crate::model::step::Way;
use crate::model::words;
use crate::route::Target;
use crate::world::{Fault, HookCall};

const REPEAT_PAUSE: Duration = Duration::from_secs(2);
const LINES_SHOWN: usize = 20;
const LONGEST_LINE: usize = 400;

/// Gives the last line that the last of them printed.
pub async fn call(run: &Run<'_>, moment: Moment, node: Option<&Target>) -> Result<String, Problem> {
    call_in(run, moment, node, node, None).await
}

/// For `attach` and `afterNode`.
pub async fn close(run: &Run<'_>, moment: Moment, node: &Target, outcome: NodeOutcome) -> Result<(), Problem> {
    call_in(run, moment, Some(node), Some(node), Some(outcome)).await.map(drop)
}

/// For a hook that is about `node`, in a step that is `step_of`'s, or else the cluster's.
pub async fn call_in(
    run: &Run<'_>,
    moment: Moment,
    node: Option<&Target>,
    step_of: Option<&Target>,
    outcome: Option<NodeOutcome>,
) -> Result<String, Problem> {
    let mut last_line = String::new();
    for hook in run.plan.hooks_at(moment, node.and_then(Target::pool)) {
        last_line = Caller { run, hook, node, outcome, shown_as: step_of.map(|node| node.turn.clone()) }
            .until_it_passes()
            .await?;
    }
    Ok(last_line)
}

struct Caller<'a> {
    run: &'a Run<'a>,
    hook: &'a Hook,
    node: Option<&'a Target>,
    outcome: Option<NodeOutcome>,
    shown_as: Option<String>,
}

impl Caller<'_> {
    async fn until_it_passes(&self) -> Result<String, Problem> {
        let (hook, events) = (self.hook, self.run.world.events);
        let successor = self.node.filter(|node| node.way() == Way::Successor).and_then(|node| self.run.successor(node));
        // Once the new machine serves, what is said of serving is about it.
        let serves = self
            .node
            .is_some_and(|node| self.run.progress().turns.get(&node.name).is_some_and(|turn| turn.heir().is_some()));
        let machine = successor
            .as_ref()
            .filter(|_| serves && matches!(hook.moment, Moment::Attach | Moment::AfterNode | Moment::Gate))
            .or(self.node);
        if hook.remote && machine.is_none_or(|machine| machine.course.dead) {
            return Ok(String::new());
        }
        let mut variables = variables(&self.run.hop, hook, self.node, successor.as_ref());
        variables.extend(self.outcome.map(|outcome| ("KUPGRADE_OUTCOME", outcome.to_string())));
        let slow = Slow {
            events,
            stopwatch: &self.run.stopwatch,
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
            let fault = match slow.watch(&last_line, self.run.world.hooks.call(&self.run.hop, call)).await {
                Ok(last_line) => return Ok(last_line),
                Err(fault) => fault,
            };
            let tail = tail.take();
            let again = hook.moment.repeats() || matches!(fault, Fault::Unknown(_));
            if !again || Instant::now() + 2 * REPEAT_PAUSE >= deadline {
                let verdict = if hook.moment.repeats() {
                    format!("did not pass within {}", words::span(hook.timeout))
                } else {
                    "failed".to_owned()
                };
                let problem = Problem::new(format!("the {} hook {verdict}: {fault}", hook.moment));
                return Err(tail.into_iter().fold(problem, |problem, line| problem.detail(format!("| {line}"))));
            }
            let reason = Some(format!(
                "the {} hook: {}",
                hook.moment,
                tail.back().cloned().unwrap_or_else(|| fault.to_string())
            ));
            if told != reason {
                told.clone_from(&reason);
                events.emit(Event::Waiting { node: self.shown_as.clone(), reason });
            }
            // What the hook prints is not for the checkpoint.
            self.run.stopwatch.note(self.shown_as.clone(), Some(slow.what.clone()));
            sleep(REPEAT_PAUSE).await;
        }
    }
}

pub fn variables(
    hop: &Hop,
    hook: &Hook,
    node: Option<&Target>,
    successor: Option<&Target>,
) -> Vec<(&'static str, String)> {
    let role = |node: &Target| if node.role() == Role::ControlPlane { "control-plane" } else { "worker" }.to_owned();
    let mut variables = vec![
        ("KUPGRADE_RUN", hop.run.clone()),
        ("KUPGRADE_FROM", hop.from.to_string()),
        ("KUPGRADE_TO", hop.to.to_string()),
        ("KUPGRADE_POOL", node.map_or(hook.pool.as_deref(), Target::pool).unwrap_or_default().to_owned()),
        ("KUPGRADE_NODE", node.map(|node| node.name.clone()).unwrap_or_default()),
        ("KUPGRADE_HOST", node.map(|node| node.login.address.host.clone()).unwrap_or_default()),
        ("KUPGRADE_ROLE", node.map(role).unwrap_or_default()),
    ];
    variables.extend(successor.into_iter().flat_map(|new| {
        [("KUPGRADE_NEW_NODE", new.name.clone()), ("KUPGRADE_NEW_HOST", new.login.address.host.clone())]
    }));
    variables
}
