//! What `configure` refuses, what it asks about, and how it shows what it would change.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::case::Case;
use super::drift;
use crate::model::host::Facts;
use crate::model::host::drift::applied::{
    self, Comparison, KUBELET, PROXY, Place, Reconfiguration, SettingChange, file_of,
};
use crate::model::host::drift::edit::{Edit, KeptEdit, Kind};
use crate::model::host::drift::origin::SUBNET_FLAGS;
use crate::model::host::drift::pod;
use crate::model::k8s::config::host_and_port;
use crate::model::k8s::{API_SERVER, ClusterConfig, ETCD};
use crate::model::output::{CLUSTER, Finding, Id, NodeDiff, words};
use crate::planner::configure::{Configurations, NodeConfiguration};

const ASKS: &str =
    " Or, if it is left from an earlier ConfigMap, run `kupgrade configure` on a terminal with no --yes, and it asks.";

/// The nodes that the command is for.
fn included<'a>(
    case: &'a Case<'_>,
    nodes: &'a Configurations<'a>,
) -> impl Iterator<Item = (&'a String, &'a NodeConfiguration<'a>)> {
    let targets = case.execution.targets.iter().filter(|target| target.is_included());
    targets.filter_map(|target| nodes.get_key_value(&target.name))
}

/// The hand edits that bear on the run. On a node that has a record and nothing to do, none does.
fn edits<'a>(node: &'a NodeConfiguration<'_>) -> &'a [(String, Edit)] {
    let Reconfiguration { documents, edits } = &node.reconfiguration;
    let is_at_rest = node.machine.facts.applied.is_some() && documents.is_empty();
    if is_at_rest && edits.iter().all(|(_, edit)| edit.overruled().is_none()) { &[] } else { edits }
}

pub fn check(case: &Case<'_>, nodes: &Configurations<'_>) -> Vec<Finding> {
    let config = &case.inventory.config;
    let mut findings: Vec<Finding> = unreadable(case).into_iter().chain(endpoint(case)).collect();
    for (name, node) in included(case, nodes) {
        for finding in refusals(name, &node.machine.facts, &node.comparison, &node.reconfiguration, config) {
            let is_new = findings.iter().all(|own| own.message != finding.message);
            findings.extend(is_new.then_some(finding));
        }
        let overwrite = case.plan.overwrites(name);
        for of_part in edits(node).chunk_by(|one, other| one.0 == other.0).filter(|_| !case.is_excused(name)) {
            let reported =
                of_part.iter().map(|(_, edit)| edit).filter(|edit| drift::is_reported(case.plan, overwrite, edit));
            let finding =
                drift::drift(name, &format!("{name}'s {}", file_of(&of_part[0].0, config)), overwrite, reported);
            let asks = if node.machine.facts.applied.is_none() { ASKS } else { "" };
            findings.extend(finding.map(|finding| Finding { hint: finding.hint + asks, ..finding }));
        }
    }
    findings.extend(case.inventory.proxy_refusal.as_ref().map(|said| {
        let message = format!("kube-proxy refuses what its ConfigMap says: {said}");
        Finding::new(
            Id::DoesNotStart,
            "kube-system/kube-proxy",
            message,
            "Correct the ConfigMap kube-system/kube-proxy.",
        )
    }));
    findings
}

fn refusal(message: impl Into<String>, hint: impl Into<String>) -> Finding {
    Finding::new(Id::CannotConfigure, CLUSTER, message, hint)
}

fn unreadable(case: &Case<'_>) -> Vec<Finding> {
    let config = &case.inventory.config;
    let maps = [("kubelet-config", true, &config.kubelet), (PROXY, config.proxy_changed.is_some(), &config.proxy)];
    let maps = maps.into_iter().filter(|(_, is_needed, document)| *is_needed && !document.is_object());
    let maps = maps.map(|(name, ..)| {
        refusal(format!("the ConfigMap kube-system/{name} is missing, or is not YAML"), "Correct it.")
    });
    let failure = case.execution.targets.iter().filter(|target| target.is_included()).find_map(|target| {
        let failure = case.inventory.machine(&target.name)?.generated.failure.as_ref()?;
        let finding = refusal(
            format!("kubeadm cannot write {}'s files", target.name),
            "Fix what it complains of, in kubeadm-config or in the plan.",
        );
        Some(finding.with_details(failure.lines().map(str::to_owned).collect()))
    });
    maps.chain(failure).collect()
}

/// No manifest shows the endpoint. It has changed if nothing in the cluster uses it.
fn endpoint(case: &Case<'_>) -> Option<Finding> {
    let config = &case.inventory.config;
    let with_port = |url| (host_and_port(url).0, host_and_port(url).1.unwrap_or(6443));
    let kubelets =
        case.inventory.hosts.values().flatten().filter_map(|machine| machine.facts.kubelet_server.as_deref());
    let mut used = kubelets.chain([&*config.join_server]).chain(config.proxy_server.as_deref());
    let endpoint = config.endpoint().filter(|endpoint| !used.any(|url| with_port(url) == with_port(endpoint)))?;
    let (host, port) = with_port(&config.join_server);
    let message =
        format!("kubeadm-config changes controlPlaneEndpoint to {endpoint}, and every kubeconfig has {host}:{port}");
    Some(refusal(
        message,
        "Set it back. To have the API answer under a further name, add that to `apiServer.certSANs`.",
    ))
}

/// The changes on one node that no restart can carry out.
pub fn refusals(
    node: &str,
    facts: &Facts,
    comparison: &Comparison,
    reconfiguration: &Reconfiguration,
    config: &ClusterConfig,
) -> Vec<Finding> {
    let servers = [
        Some(&config.join_server),
        Some(&config.own_server),
        config.proxy_server.as_ref(),
        facts.kubelet_server.as_ref(),
    ];
    let is_in_use = |name: &str| servers.iter().flatten().any(|url| host_and_port(url).0.eq_ignore_ascii_case(name));
    let names_issuer = config.extra_args("/apiServer").iter().any(|(name, _)| *name == "service-account-issuer");
    let check = |((part, path), [before, after]): (Place, [Option<String>; 2])| {
        let is_flag = |flag: &str| path.ends_with(&format!("[{flag}]"));
        let is_local = |servers: &String| servers.contains("//127.0.0.1:") || servers.contains("//[::1]:");
        let (what, why) = match &*part {
            _ if applied::is_certificate(&part)
                && !facts.ca_keys.contains(if part == "apiserver" { "ca" } else { "etcd/ca" }) =>
            {
                let message = format!("{node} has no key for the CA that signs {}", file_of(&part, config));
                return Some(refusal(message, "Have your CA issue it with the new names, and put it there."));
            }
            "apiserver" if after.is_none() && is_in_use(&path) => {
                let message =
                    format!("the API server's certificate would lose the name {path}, which a kubeconfig uses");
                return Some(refusal(message, "Add it to `apiServer.certSANs` in kubeadm-config."));
            }
            _ if is_flag(pod::ENCRYPTION) && after.is_none() => {
                let message = "the API servers would lose their encryption keys, and with them any Secret that is still encrypted";
                return Some(Finding::new(Id::SettingLost, CLUSTER, message, "Put the flag back in kubeadm-config."));
            }
            _ if SUBNET_FLAGS.into_iter().any(is_flag) => {
                ("a subnet", "running pods and Services keep their addresses")
            }
            ETCD if pod::is_of_etcd_data(&path) && (is_flag("--data-dir") || !path.contains(".volumeMounts[")) => {
                ("etcd's directory", "etcd would start with no data")
            }
            API_SERVER if is_flag("--etcd-servers") && before.iter().chain(&after).any(is_local) => {
                ("where etcd runs", "its data would stay behind")
            }
            API_SERVER if is_flag("--service-account-issuer") && !names_issuer => {
                ("the tokens' issuer", "every pod's token would be refused")
            }
            _ => return None,
        };
        let [before, after] = [before, after].map(|value| value.unwrap_or_else(|| "none".to_owned()));
        let message = format!("kubeadm-config changes {what}, from {before} to {after}: {why}");
        Some(refusal(message, "Set it back in the kubeadm-config ConfigMap."))
    };
    comparison.changes(&reconfiguration.documents).into_iter().filter_map(check).collect()
}

/// For each difference that may be a hand edit or may be left from an earlier ConfigMap, the question that settles it.
pub fn doubts(case: &Case<'_>, nodes: &Configurations<'_>) -> BTreeMap<Place, String> {
    let mut doubts: BTreeMap<Place, (Vec<&String>, &Edit)> = BTreeMap::new();
    for (name, node) in nodes.iter().filter(|(_, node)| node.machine.facts.applied.is_none()) {
        let is_open = |(part, edit): &&(String, Edit)| {
            edit.is_kept && (edit.kind == Kind::Ordinary || applied::is_certificate(part))
        };
        for (part, edit) in node.reconfiguration.edits.iter().filter(is_open) {
            doubts.entry((part.clone(), edit.change.path.clone())).or_insert((Vec::new(), edit)).0.push(name);
        }
    }
    let question = |(place, (names, edit)): (Place, (Vec<&String>, &Edit))| {
        let (names, file) = (words::some(names), file_of(&place.0, &case.inventory.config));
        (place, format!("On {names}, {file} is not as the ConfigMaps say: {}. Undo that?", edit.describe()))
    };
    doubts.into_iter().map(question).collect()
}

pub fn kept(case: &Case<'_>, nodes: &Configurations<'_>) -> Vec<KeptEdit> {
    let mut kept: BTreeMap<_, Vec<String>> = BTreeMap::new();
    for (name, node) in included(case, nodes) {
        let is_listed = |edit: &Edit| edit.is_kept && !drift::is_reported(case.plan, case.plan.overwrites(name), edit);
        for (part, edit) in edits(node).iter().filter(|(_, edit)| is_listed(edit)) {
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
    let restarts_api =
        |(_, node): (&String, &NodeConfiguration<'_>)| node.reconfiguration.restarts().contains(&API_SERVER);
    if case.inventory.state.control_planes().count() == 1 && included(case, nodes).any(restarts_api) {
        notes.push("There is only one control plane, so the API is down while it restarts.".to_owned());
    }
    notes
}
