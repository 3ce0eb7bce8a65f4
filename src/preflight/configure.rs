//! What `configure` refuses.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::case::Case;
use super::drift;
use crate::model::host::drift::applied::{self, Comparison, KUBELET, PROXY, Place, Reconfiguration, file_of};
use crate::model::host::drift::edit::Edit;
use crate::model::host::drift::origin::SUBNET_FLAGS;
use crate::model::host::drift::pod;
use crate::model::host::{Documents, Facts};
use crate::model::k8s::config::{api_host_and_port, host_and_port};
use crate::model::k8s::{API_SERVER, ClusterConfig, ETCD};
use crate::model::output::{CLUSTER, Finding, Id};
use crate::planner::configure::{Configurations, NodeConfiguration};

const BY_YOUR_CA: &str = "Have your CA issue it with the new names, and put it there.";
const ASKS: &str =
    " Or, if it is left from an earlier ConfigMap, run `kupgrade configure` on a terminal with no --yes, and it asks.";

/// The nodes that the command is for.
pub(super) fn included<'a>(
    case: &'a Case<'_>,
    nodes: &'a Configurations<'a>,
) -> impl Iterator<Item = (&'a String, &'a NodeConfiguration<'a>)> {
    let targets = case.execution.targets.iter().filter(|target| target.is_included());
    targets.filter_map(|target| nodes.get_key_value(&target.name))
}

/// The hand edits that bear on the run. On a node that has a record and nothing to do, none does.
pub(super) fn edits<'a>(node: &'a NodeConfiguration<'_>) -> &'a [(String, Edit)] {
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
        findings.extend(certificates(name, node, case.inventory.now));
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

fn certificates(name: &str, node: &NodeConfiguration<'_>, now: Timestamp) -> Option<Finding> {
    let (all, ca_keys, documents) =
        (&node.machine.certificates, &node.machine.facts.ca_keys, &node.reconfiguration.documents);
    if !documents.is_empty() && (all.has_expired(now) || all.kubelet_has_expired(now)) {
        let message = format!("{name} has a certificate that has expired, so what restarts there would not come back");
        return Some(Finding::new(Id::CertificateExpired, name, message, "Run `kupgrade renew PLAN`."));
    }
    let mut reissued =
        all.of_control_plane().filter(|own| documents.contains_key(&own.name) && ca_keys.contains(own.signer()));
    let foreign = reissued.find(|own| all.renewable(ca_keys).all(|other| other.name != own.name))?;
    Some(refusal(format!("another CA than kubeadm's has signed {name}'s {}", foreign.file), BY_YOUR_CA))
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
    let kubelets =
        case.inventory.hosts.values().flatten().filter_map(|machine| machine.facts.kubelet_server.as_deref());
    let mut used = kubelets.chain([&*config.join_server]).chain(config.proxy_server.as_deref());
    let endpoint =
        config.endpoint().filter(|endpoint| !used.any(|url| api_host_and_port(url) == api_host_and_port(endpoint)))?;
    let (host, port) = api_host_and_port(&config.join_server);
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
    let issuers = |documents: &Documents| {
        let words = documents.get(API_SERVER).into_iter().flat_map(pod::words);
        words.filter(|word| word.starts_with("--service-account-issuer=")).map(str::to_owned).collect::<BTreeSet<_>>()
    };
    let keeps_issuers = issuers(&comparison.live).is_subset(&issuers(&reconfiguration.documents));
    let check = |((part, path), [before, after]): (Place, [Option<String>; 2])| {
        let is_flag = |flag: &str| path.ends_with(&format!("[{flag}]"));
        let is_local = |servers: &String| servers.contains("//127.0.0.1:") || servers.contains("//[::1]:");
        let (what, why) = match &*part {
            _ if applied::is_certificate(&part)
                && !facts.ca_keys.contains(if part == "apiserver" { "ca" } else { "etcd/ca" }) =>
            {
                let message = format!("{node} has no key for the CA that signs {}", file_of(&part, config));
                return Some(refusal(message, BY_YOUR_CA));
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
            KUBELET if path == "staticPodPath" && facts.control_plane.is_some() => {
                let message =
                    format!("kubelet-config changes staticPodPath, so {node}'s kubelet would stop its control plane");
                return Some(refusal(message, "Set it back in the kubelet-config ConfigMap."));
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
            API_SERVER if is_flag("--service-account-issuer") && !keeps_issuers => {
                ("the tokens' issuer", "every pod's token would be refused, unless the old one is listed after the new")
            }
            _ => return None,
        };
        let [before, after] = [before, after].map(|value| value.unwrap_or_else(|| "none".to_owned()));
        let message = format!("kubeadm-config changes {what}, from {before} to {after}: {why}");
        Some(refusal(message, "Set it back in the kubeadm-config ConfigMap."))
    };
    comparison.changes(&reconfiguration.documents).into_iter().filter_map(check).collect()
}
