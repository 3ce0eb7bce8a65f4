//! Asks kubeadm what it has written, and what it is to write. Nothing here can write.

use serde_json::json;

use crate::engine::prelude::*;
use crate::model::host::Generated;
use crate::model::host::drift::addons::{self, Addon, Addons, Objects};
use crate::model::host::drift::document::remove;
use crate::model::host::drift::node::NodeSettings;
use crate::model::k8s::Request;
use crate::model::upgrade::{Trait, Trial, Version};
use crate::planner::{Login, arguments};
use crate::ports::{Answer, Generate, MachineView};

const SYSTEM: &str = "namespaces/kube-system";

/// What the kubeadm that wrote the node's manifests writes. Someone may have installed another since,
/// and then it is whichever of the two explains them better.
pub async fn base(
    machines: &dyn MachineView,
    node: &Target,
    facts: &Facts,
    config: &ClusterConfig,
) -> Answer<Generated> {
    let question = Generate { manifests: true, ..Generate::new(&node.name, facts, config) };
    let edits = |answer: &Answer<Generated>| match answer {
        Ok(base) => {
            NodeSettings { manifests: facts.manifests.clone(), base: base.manifests.clone(), ..NodeSettings::default() }
                .count_edits()
        }
        Err(_) => usize::MAX,
    };
    let installed = machines.generated(&node.login, question).await;
    let Some(running) =
        facts.api_server_version.filter(|version| Some(*version) != facts.kubeadm && edits(&installed) > 0)
    else {
        return installed;
    };
    match machines.generated(&node.login, question.by_kubeadm(running)).await {
        Err(Fault::Refused(_)) => installed,
        fetched if fetched.is_ok() && edits(&fetched) > edits(&installed) => installed,
        fetched => fetched,
    }
}

/// Those that kubeadm is to upgrade.
pub fn managed_addons(config: &ClusterConfig) -> Vec<Addon> {
    Addon::ALL.into_iter().filter(|addon| !config.disables(addon.key())).collect()
}

/// With no `base`, whatever differs from `new` counts as an edit.
pub async fn addons(
    machines: &dyn MachineView,
    login: &Login,
    [base, new]: [Objects; 2],
    to: Version,
) -> Answer<Addons> {
    let requests: Vec<Request> = new.keys().map(Request::get).collect();
    let replies = machines.try_requests(login, &requests).await?;
    if let Some(refused) = replies.iter().find(|reply| !reply.is_success() && reply.code != 404) {
        return Err(Fault::Unknown(format!("the addons cannot be read: {}", refused.message())));
    }
    let live = addons::objects(replies.into_iter().filter(|reply| reply.is_success()).map(|reply| reply.body));
    let mut addons = Addons {
        base: if base.is_empty() { new.clone() } else { base },
        live,
        new,
        has_old_kubeadm: !to.has(Trait::UpgradePhases),
    };
    addons.overlook_lag();
    Ok(addons)
}

/// Has the target's kubeadm and the API server try the cluster-wide changes.
pub async fn trial(
    machines: &dyn MachineView,
    (node, facts): (&Target, &Facts),
    (plan, execution): (&Plan, &ExecutionPlan),
    inventory: &Inventory,
    progress: &Progress,
) -> Trial {
    let (config, login) = (&inventory.config, &node.login);
    let managed = if execution.has_step(ClusterStep::Addons) { managed_addons(config) } else { Vec::new() };
    // kubeadm refuses a cluster in which a control plane is away, as it is until the run has dealt with it.
    let advances =
        execution.has_step(ClusterStep::Advance) && execution.urgent().next().is_none() && facts.kubelet_user.is_none();
    let arguments = if advances { arguments::trial_arguments(plan, config, plan.version) } else { Vec::new() };
    let question = Generate { addons: &managed, ..Generate::new(&node.name, facts, config) };
    let old = async {
        if let Some(saved) = progress.settings.as_ref().filter(|saved| !saved.addons.is_empty()) {
            return Ok(saved.addons.clone());
        }
        let from = inventory.starting_version();
        if !from.has(Trait::PrintsAddons) {
            // The next kubeadm's differ only in their images, and in an anti-affinity.
            let next =
                machines.generated(login, Generate { version: from, ..question.by_kubeadm(plan.version) }).await?;
            let mut objects = addons::objects(next.addons);
            objects.values_mut().for_each(|object| remove(object, "/spec/template/spec", "affinity"));
            return Ok(objects);
        }
        let is_installed = facts.kubeadm.is_some_and(|installed| installed.minors_above(from) == 0);
        let installed =
            Generate { version: if is_installed { from } else { facts.kubeadm.unwrap_or(from) }, ..question };
        let fetched = if is_installed { None } else { machines.generated(login, question.by_kubeadm(from)).await.ok() };
        let written = match fetched {
            Some(written) => written,
            None => machines.generated(login, installed).await?,
        };
        Ok(addons::objects(written.addons))
    };
    let target = Generate { manifests: true, trial: &arguments, ..question.by_kubeadm(plan.version) };
    let look = async {
        let (base, target) = tokio::join!(old, machines.generated(login, target));
        let mut failure = None;
        let (base, target): (Objects, Generated) = (noting(base, &mut failure), noting(target, &mut failure));
        let new = Some(addons::objects(target.addons)).filter(|new| !new.is_empty()).unwrap_or_else(|| base.clone());
        let addons = noting(addons(machines, login, [base, new], plan.version).await, &mut failure);
        let mut requests: Vec<Request> =
            managed.iter().flat_map(|addon| addons.upgrade(*addon, plan.overwrites(&addon.object())).trial).collect();
        requests.extend(advances.then(|| requests_of_advance(plan, config)).into_iter().flatten());
        let replies = noting(machines.try_requests(login, &requests).await, &mut failure);
        let refused =
            requests.iter().zip(replies).filter(|(_, reply)| (400..500).contains(&reply.code) && reply.code != 429);
        let api_refusals =
            refused.map(|(request, reply)| format!("{} {}: {}", request.method, request.path, reply.message()));
        Trial {
            node: node.name.clone(),
            failure,
            manifests: target.manifests,
            kubeadm_refusal: target.refusal,
            api_refusals: api_refusals.collect(),
            addons,
        }
    };
    Scope::on(&node.name).over(look).await
}

fn noting<T: Default>(answer: Answer<T>, failure: &mut Option<String>) -> T {
    answer.inspect_err(|fault| _ = failure.get_or_insert_with(|| fault.to_string())).unwrap_or_default()
}

/// kubeadm's own dry run sends the API server none of its writes.
fn requests_of_advance(plan: &Plan, config: &ClusterConfig) -> Vec<Request> {
    let update = |(name, key, document): (&str, &str, &serde_json::Value)| {
        let patch = json!({ "data": { key: document.to_string() } });
        (!document.is_null()).then(|| Request::patch(format!("/api/v1/{SYSTEM}/configmaps/{name}"), patch))
    };
    let maps =
        [("kubeadm-config", "ClusterConfiguration", &config.kubeadm), ("kubelet-config", "kubelet", &config.kubelet)];
    let pod = json!({
        "restartPolicy": "Never",
        "securityContext": { "runAsUser": 999, "runAsGroup": 999, "runAsNonRoot": true },
        "tolerations": [{ "key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule" }],
        "containers": [{ "name": "upgrade-health-check", "image": format!("{}/pause:3.10", config.image_repository()) }],
    });
    let job =
        json!({ "metadata": { "generateName": "upgrade-health-check-" }, "spec": { "template": { "spec": pod } } });
    let is_ignored = |check: &String| ["createjob", "all"].contains(&&*check.to_lowercase());
    let job = (!plan.kubeadm.ignore_preflight_errors.iter().any(is_ignored))
        .then(|| Request::post(format!("/apis/batch/v1/{SYSTEM}/jobs"), job));
    maps.into_iter().filter_map(update).chain(job).collect()
}
