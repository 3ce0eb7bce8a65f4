//! What `configure` asks about, and how it shows what it would change.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::case::Case;
use super::configure::{edits, included};
use super::drift;
use crate::model::host::APPLIED;
use crate::model::host::drift::applied::{self, KUBELET, PROXY, Place, SettingChange, file_of};
use crate::model::host::drift::edit::{Edit, KeptEdit};
use crate::model::host::drift::pod;
use crate::model::k8s::{API_SERVER, ETCD};
use crate::model::output::{NodeDiff, words};
use crate::model::upgrade::Version;
use crate::planner::configure::{Configurations, NodeConfiguration};

/// For each difference that may be a hand edit or may be left from an earlier ConfigMap, the question that settles it.
pub fn doubts(case: &Case<'_>, nodes: &Configurations<'_>) -> BTreeMap<Place, String> {
    let mut doubts: BTreeMap<&Place, BTreeMap<&String, Vec<&String>>> = BTreeMap::new();
    for (name, node) in nodes {
        node.doubts
            .iter()
            .for_each(|(place, words)| doubts.entry(place).or_default().entry(words).or_default().push(name));
    }
    let question = |(place, by_words): (&Place, BTreeMap<&String, Vec<&String>>)| {
        let file = file_of(&place.0, &case.inventory.config);
        let each: String =
            by_words.iter().map(|(words, names)| format!("On {}, {file} has {words}. ", words::some(names))).collect();
        (place.clone(), each + "Take what they have?")
    };
    doubts.into_iter().map(question).collect()
}

pub fn kept(case: &Case<'_>, nodes: &Configurations<'_>) -> Vec<KeptEdit> {
    let mut kept: BTreeMap<_, Vec<String>> = BTreeMap::new();
    for (name, node) in included(case, nodes) {
        let is_listed = |edit: &Edit| {
            edit.is_kept && (edits(node).is_empty() || !drift::is_reported(case.plan, case.plan.overwrites(name), edit))
        };
        for (part, edit) in node.reconfiguration.edits.iter().filter(|(_, edit)| is_listed(edit)) {
            let entry = (file_of(part, &case.inventory.config), edit.describe(), edit.overruled());
            kept.entry(entry).or_default().push(name.clone());
        }
    }
    let mut kept: Vec<KeptEdit> =
        kept.into_iter().map(|((place, edit, note), nodes)| KeptEdit { nodes, place, edit, note }).collect();
    kept.sort_by(|one, other| (&one.place, &one.nodes).cmp(&(&other.place, &other.nodes)));
    kept
}

pub fn diffs(case: &Case<'_>, nodes: &Configurations<'_>) -> Vec<NodeDiff> {
    let config = &case.inventory.config;
    let diff = |(name, node): (&String, &NodeConfiguration<'_>)| {
        let mut changes = node.comparison.changes(&node.reconfiguration.documents);
        if node.stale_proxy.is_some() {
            let known = node
                .base
                .get(PROXY)
                .map(|old| applied::changes(PROXY, old, &config.proxy))
                .filter(|own| !own.is_empty());
            let unknown = || {
                [(
                    (PROXY.to_owned(), "its ConfigMap".to_owned()),
                    [None, Some("as changed since the pod started".to_owned())],
                )]
                .into()
            };
            changes.extend(known.unwrap_or_else(unknown));
        }
        let changes: Vec<SettingChange> = changes.into_iter().map(|change| SettingChange::of(change, config)).collect();
        (!changes.is_empty()).then(|| NodeDiff { node: name.clone(), changes })
    };
    included(case, nodes).filter_map(diff).collect()
}

pub fn notes(case: &Case<'_>, nodes: &Configurations<'_>) -> Vec<String> {
    let mut by_node: BTreeMap<String, BTreeSet<&String>> = BTreeMap::new();
    for (name, node) in included(case, nodes) {
        let (facts, documents) = (&node.machine.facts, &node.reconfiguration.documents);
        let mut note = |text: String| by_node.entry(text).or_default().insert(name);
        if facts.applied.is_none() && !documents.is_empty() {
            note(
                "Read the diff for hand edits that it would undo: there is no record yet of what was last applied"
                    .to_owned(),
            );
        }
        if facts.has_own_kubelet_config() {
            note("The kubelet reads a file of its own, which stays as it is,".to_owned());
        }
        node.drains_for.map(|setting| note(format!("The change of {setting} needs a drain")));
        let changed = |key: &&String| node.comparison.live[KUBELET][*key] != documents[KUBELET][*key];
        for key in
            documents.get(KUBELET).and_then(Value::as_object).into_iter().flat_map(|new| new.keys()).filter(changed)
        {
            let flag = facts.running_flags.iter().find(|flag| flag.name.replace('-', "").eq_ignore_ascii_case(key));
            flag.map(|flag| note(format!("The kubelet's flag --{} overrides {key}", flag.name)));
        }
        node.machine
            .generated
            .ignored
            .iter()
            .for_each(|said| _ = note(format!("kubeadm ignores an {said} of kubeadm-config")));
    }
    let mut notes: Vec<String> =
        by_node.into_iter().map(|(text, names)| format!("{text} on {}.", words::some(names))).collect();
    let config = &case.inventory.config;
    let running = case.inventory.state.versions();
    for (key, component) in [("/etcd/local/imageTag", ETCD), ("/dns/imageTag", "coredns")] {
        let tag = config.text(key).filter(|tag| {
            running.get(component).zip(Version::reported(tag)).is_some_and(|(all, own)| !all.contains(&own))
        });
        notes.extend(
            tag.map(|tag| format!("kubeadm-config gives {component} the tag {tag}, which only an upgrade rolls out.")),
        );
    }
    let encrypts = |pod: &Value| pod::flag(pod, pod::ENCRYPTION).is_some();
    let begins_to_encrypt = |(_, node): (&String, &NodeConfiguration<'_>)| {
        node.reconfiguration
            .documents
            .get(API_SERVER)
            .is_some_and(|new| encrypts(new) && !encrypts(&node.comparison.live[API_SERVER]))
    };
    if included(case, nodes).filter(|own| begins_to_encrypt(*own)).count() > 1 {
        notes.push("An API server cannot read what another has encrypted until it has the keys too. List `identity` first in their file for this run.".to_owned());
    }
    if case.execution.phases.is_empty() && !case.execution.records.is_empty() {
        let names = words::some(case.execution.records.iter().map(|(node, _)| &node.name));
        notes.push(format!("What {names} run is recorded in {APPLIED}, except in a dry run."));
    }
    notes
}
