//! The state in which a command that has stopped short leaves the nodes.

use crate::engine::prelude::*;

const NODES_SHOWN: usize = 10;

pub fn describe(mut error: Error, progress: &Progress) -> Error {
    if matches!(error.cause.outcome(), Outcome::Failed | Outcome::Interrupted | Outcome::Stopped) {
        let unsettled = progress.unsettled().count();
        error.details.extend(progress.unsettled().take(NODES_SHOWN).map(|(node, upgrade)| state_of(node, upgrade)));
        error.details.extend(match unsettled {
            0 => Some("every node is in service, and none is unfinished".to_owned()),
            1..=NODES_SHOWN => None,
            _ => Some(format!("{unsettled} nodes are unfinished in all; `kupgrade status` lists them")),
        });
        error.is_resumable = !matches!(*error.cause, Cause::Soaking { .. });
    }
    error
}

fn state_of(node: &str, upgrade: &NodeProgress) -> String {
    match upgrade.steps_left().first().filter(|_| upgrade.is_unfinished()) {
        None if upgrade.steps.is_open(NodeStep::Configure) || upgrade.steps.is_open(NodeStep::RestartProxy) => {
            format!("{node} is not configured yet")
        }
        None if upgrade.steps.is_open(NodeStep::Etcd) => {
            format!("{node} is in the middle of moving etcd to a later patch")
        }
        None if !upgrade.steps.is_open(NodeStep::Upgrade) => {
            format!("{node} is in the middle of restarting its static pods")
        }
        None => format!("{node} is in the middle of `kubeadm upgrade`"),
        Some(step) if upgrade.plan.strategy == Strategy::NewMachine => {
            format!("{node} is being replaced by a new machine, and resumes at its `{step}` step")
        }
        Some(step) if upgrade.has_done(NodeStep::Ready) => {
            format!("{node} is back in service, and its `{step}` step has yet to run")
        }
        Some(step) => format!("{node} is out of service until the run resumes, at its `{step}` step"),
    }
}
