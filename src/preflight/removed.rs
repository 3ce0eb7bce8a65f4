//! APIs, flags and feature gates that are in use, and gone in the target.

use std::collections::BTreeMap;

use serde_json::Value;

use super::case::Case;
use super::merges::{self, KUBELET, NodeMerge};
use crate::model::host::drift::applied::PROXY;
use crate::model::host::drift::pod;
use crate::model::k8s::ETCD;
use crate::model::output::{CLUSTER, Finding, Id, words};
use crate::model::upgrade::etcd;
use crate::model::upgrade::stored_apis::{Place, StoredApi};

/// kubeadm itself stops writing these in time.
const KUBEADMS_OWN: [&str; 2] =
    ["--experimental-initial-corrupt-check=true", "--experimental-watch-progress-notify-interval=5s"];

pub fn check(case: &Case<'_>) -> Vec<Finding> {
    let (mut findings, to) = (apis(case).chain(stored_apis(case)).collect::<Vec<_>>(), case.plan.version);
    for node in merges::nodes(case) {
        let of_manifests =
            node.merged.iter().flat_map(|(component, merged)| dropped(case, component, &merged.document));
        let refusals = of_manifests.chain(node.machine.supply.refused.iter().cloned());
        findings.extend(refusals.filter_map(|refusal| refused(case, &node, &refusal)));
    }
    for new_machine in case.execution.staged().filter(|target| target.is_replacement()) {
        for refusal in case.inventory.machine(&new_machine.name).iter().flat_map(|machine| &machine.supply.refused) {
            let message = format!("Kubernetes {to} would not start on {}: {refusal}", new_machine.name);
            let hint = "Take it out of the kubelet-config or kubeadm-config ConfigMap.";
            findings.push(Finding::new(Id::RemovedFlag, &new_machine.name, message, hint));
        }
    }
    for (_, upgrade) in merges::addons(case) {
        let template = upgrade.merged.get("DaemonSet kube-proxy").map(|merged| &merged.document["spec"]["template"]);
        findings.extend(template.into_iter().flat_map(|pod| dropped(case, PROXY, pod)).map(|refusal| {
            let hint = "Take it out of the DaemonSet kube-system/kube-proxy.";
            Finding::new(Id::RemovedFlag, CLUSTER, format!("Kubernetes {to} would not start {refusal}"), hint)
        }));
    }
    findings
}

/// A control plane's components come in images, so they cannot be asked beforehand as the kubelet is.
pub(super) fn dropped(case: &Case<'_>, component: &str, pod: &Value) -> Vec<String> {
    let (inventory, to) = (case.inventory, case.plan.version);
    let is_dropped = |flag: &str| match component {
        ETCD => etcd::refuses_flag(inventory.etcd_of(to), flag),
        _ => to.refuses_flag(component, flag),
    };
    let extra = inventory.config.extra_args("/etcd/local");
    let is_kubeadms = |word: &str| {
        KUBEADMS_OWN.contains(&word) && extra.iter().all(|(name, _)| !word.starts_with(&format!("--{name}=")))
    };
    let refusal = |word: &str| {
        let (name, values) = word.split_once('=').unwrap_or((word, ""));
        let value = || values.split(',').find(|value| is_dropped(&format!("{name}={value}")));
        match is_dropped(name) {
            true => Some(format!("{component}: unknown flag: {name}")),
            false => Some(format!("{component}: {name} no longer takes {}", value()?)),
        }
    };
    pod::words(pod).filter(|word| !is_kubeadms(word)).filter_map(refusal).collect()
}

/// `refusal` is `COMPONENT: WORDS`, in which the flag or the gate is named.
fn refused(case: &Case<'_>, node: &NodeMerge<'_>, refusal: &str) -> Option<Finding> {
    let (name, (component, said)) = (&node.target.name, refusal.split_once(": ").unwrap_or_default());
    let setting = said
        .strip_prefix("cannot set feature gate ")
        .map_or_else(|| said.rsplit(' ').next(), |rest| rest.split(' ').next())?;
    let has_it = |document: &Value| document.to_string().contains(setting);
    let (settings, facts) = (&node.settings, &node.machine.facts);
    let (base, live) = match component {
        KUBELET => (&settings.kubelet.shared, &settings.kubelet.live),
        _ => (
            settings.base.get(component).unwrap_or(&Value::Null),
            settings.manifests.get(component).unwrap_or(&Value::Null),
        ),
    };
    let is_flag = component == KUBELET
        && facts.running_flags.iter().any(|flag| format!("--{}={}", flag.name, flag.value).contains(setting));
    let merged = node.merged.get(component).filter(|merged| !merged.document.is_null());
    if (has_it(base) || has_it(live)) && !is_flag && merged.is_some_and(|merged| !has_it(&merged.document)) {
        return None;
    }
    let file = facts.locate(component, setting);
    let map = match component {
        KUBELET => "kubelet-config",
        PROXY => PROXY,
        _ => "kubeadm-config",
    };
    let places = file.iter().cloned().chain((has_it(base) || file.is_none()).then(|| format!("the {map} ConfigMap")));
    let restart = if component == KUBELET && file.is_some() { ", and restart the kubelet" } else { "" };
    let hint = format!("Take it out of {}{restart}.", places.collect::<Vec<_>>().join(" and of "));
    let place = file.map(|file| format!(" ({file})")).unwrap_or_default();
    let message = format!("Kubernetes {} would not start on {name}: {refusal}{place}", case.plan.version);
    Some(Finding::new(Id::RemovedFlag, name, message, hint))
}

fn apis<'a>(case: &'a Case<'_>) -> impl Iterator<Item = Finding> + 'a {
    let (from, to) = (case.inventory.starting_version(), case.plan.version);
    let mut seen_by: BTreeMap<_, Vec<&String>> = BTreeMap::new();
    for (name, host) in case.inventory.hosts.iter().filter(|_| case.moves_a_control_plane()) {
        for api in host.iter().flat_map(|machine| &machine.deprecated_apis) {
            seen_by.entry(api).or_default().push(name);
        }
    }
    for api in &case.inventory.deprecated_apis {
        seen_by.entry(api).or_default();
    }
    seen_by
        .retain(|api, _| api.removed_in > from && api.removed_in <= to && !api.name.ends_with("/podsecuritypolicies"));
    seen_by.into_iter().map(|(api, mut servers)| {
        servers.dedup();
        let message = format!("{} is still in use, and Kubernetes {} no longer serves it", api.name, api.removed_in.series());
        let hint = "Move its callers on; the audit log marks them with k8s.io/deprecated. An API server remembers a call until it restarts.";
        let asked = (!servers.is_empty()).then(|| format!("asked of {}", words::some(servers)));
        Finding::new(Id::RemovedApi, &api.name, message, hint).with_details(asked.into_iter().collect())
    })
}

/// One that the cluster has stopped serving already gets no worse, so it is a warning.
fn stored_apis(case: &Case<'_>) -> Vec<Finding> {
    let (stored, from) = (&case.inventory.stored_apis, case.inventory.starting_version());
    let mut uses: Vec<&StoredApi> = stored.uses.iter().filter(|own| own.api.removed_in <= case.plan.version).collect();
    uses.sort();
    let finding = |alike: &[&StoredApi]| {
        let StoredApi { place, api, .. } = alike[0];
        let (object, holder, hint) = match place {
            Place::HelmRelease(release) => {
                let fix = if api.removed_in > from {
                    "Upgrade it to a chart that has the new API"
                } else {
                    "Run `helm mapkubeapis` on it"
                };
                (
                    release,
                    format!("the Helm release {release} holds"),
                    format!("{fix}: Helm cannot upgrade a release with an API that is gone."),
                )
            }
            Place::Object(object) => {
                (object, format!("{object} is a"), "Move to Pod Security admission, and delete it.".to_owned())
            }
            Place::LastApplied(object) => (
                object,
                format!("{object} was last applied as"),
                "Change its manifest to the new API, and apply that.".to_owned(),
            ),
        };
        let message = format!(
            "{holder} {} {}, which Kubernetes {} no longer serves",
            api.api_version,
            api.kind,
            api.removed_in.series()
        );
        let names = format!("{} {}", api.kind, words::some(alike.iter().map(|own| &own.name)));
        let details = matches!(place, Place::HelmRelease(_)).then_some(names).into_iter().collect();
        let may_be_unserved = api.removed_in > from && !matches!(place, Place::Object(_));
        let hint = hint
            + if may_be_unserved { " If the cluster does not serve it yet, go to an earlier minor first." } else { "" };
        Finding::new(Id::RemovedApi, object, message, hint).with_details(details).uncertain_if(api.removed_in <= from)
    };
    let hint = "Run a dry run as a user who may read them, or check them with another tool.";
    let unchecked =
        stored.unchecked.iter().map(|message| Finding::new(Id::RemovedApi, CLUSTER, message, hint).uncertain());
    uses.chunk_by(|one, other| (&one.place, one.api) == (&other.place, other.api))
        .map(finding)
        .chain(unchecked)
        .collect()
}
