//! What a run leaves for people to read: Kubernetes Events, and the records that only a report needs.

use std::collections::HashSet;

use tokio::time::timeout;

use crate::engine::assessment::summary::Assessment;
use crate::engine::prelude::*;
use crate::engine::steps::preview;
use crate::model::k8s::{Announcement, Reason};
use crate::model::output::secrets::redact;
use crate::model::output::{API, Invocation};
use crate::model::upgrade::{ClusterSettings, Noted};

/// An Event is not worth holding a node up for.
const ANNOUNCE_LIMIT: Duration = Duration::from_secs(2);
const FINDINGS_KEPT: usize = 500;

pub fn record_assessment(
    cx: &Context<'_>,
    assessment: &Assessment,
    operator: &str,
    command: &str,
) -> Result<(), Error> {
    let mut seen = HashSet::new();
    let commands = preview::commands(&assessment.execution, cx.plan, &assessment.inventory, &cx.hop.run).into_iter();
    // A hook's own text is not for the checkpoint.
    let on_machines =
        commands.filter(|command| command.host != API && !command.if_needed && !command.command.starts_with("sh -c"));
    let invocation = Invocation {
        server: redact(&assessment.inventory.config.own_server),
        operator: operator.to_owned(),
        command: redact(command),
        allowed: cx.plan.allow.iter().map(ToString::to_string).collect(),
        commands: on_machines
            .filter(|own| seen.insert((own.step.to_string(), own.command.clone())))
            .map(|own| (own.step, own.command))
            .collect(),
    };
    cx.record(Record::Assessed {
        invocation: Some(invocation),
        due: assessment.execution.due().count(),
        findings: assessment.findings.iter().take(FINDINGS_KEPT).map(Noted::from).collect(),
    })?;
    cx.record(Record::Versions { versions: assessment.inventory.state.versions() })
}

pub async fn record_versions(cx: &Context<'_>) -> Result<(), Error> {
    match cx.state().await {
        Ok(state) => cx.record(Record::Versions { versions: state.versions() }),
        Err(_) => Ok(()),
    }
}

/// A cluster that is down, or a user who may not create Events, goes without.
pub async fn announce(cx: &Context<'_>, node: Option<&Target>, reason: Reason, message: String) {
    let announcement = Announcement { node: node.map(|node| node.name.clone()), reason, message };
    timeout(ANNOUNCE_LIMIT, cx.world.cluster.announce(&cx.hop, &announcement)).await.ok();
}

/// Once in a run, or again when a later command is the first to take in the addons.
pub fn record_settings(cx: &Context<'_>, inventory: &Inventory) -> Result<(), Error> {
    let (saved, addons) = (cx.progress().settings.clone(), &inventory.trial.addons);
    if cx.hop.kind.keeps_versions() || saved.is_some_and(|saved| !saved.addons.is_empty() || addons.base.is_empty()) {
        return Ok(());
    }
    let settings = ClusterSettings::of(cx.progress().kubelet_config(&inventory.config), addons);
    cx.record(Record::Settings(Box::new(settings)))
}
