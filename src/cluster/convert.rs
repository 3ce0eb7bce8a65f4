//! From the API's types to the model's trimmed ones, and back.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1 as apps;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::policy::v1 as policy;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::requirements::{placement, requirements};
use super::selector::selector;
use crate::model::k8s::{Amount, Budget, Node, NodeMetadata, Pod, PodPhase, Taint, Workload, WorkloadId};
use crate::model::upgrade::Version;

fn each<T>(list: &Option<Vec<T>>) -> impl Iterator<Item = &T> {
    list.iter().flatten()
}

pub fn node(node: core::Node) -> Node {
    let (meta, spec, status) = (node.metadata, node.spec.unwrap_or_default(), node.status.unwrap_or_default());
    let ready = status.conditions.iter().flatten().find(|condition| condition.type_ == "Ready");
    let addresses =
        |kind: &str| each(&status.addresses).filter(|own| own.type_ == kind).map(|own| own.address.clone()).collect();
    let taint = |taint: core::Taint| Taint { key: taint.key, value: taint.value, effect: taint.effect };
    Node {
        name: meta.name.unwrap_or_default(),
        uid: meta.uid.unwrap_or_default(),
        resource_version: meta.resource_version.unwrap_or_default(),
        metadata: NodeMetadata {
            labels: meta.labels.unwrap_or_default(),
            annotations: meta.annotations.unwrap_or_default(),
            taints: spec.taints.into_iter().flatten().map(taint).collect(),
            cordoned: spec.unschedulable == Some(true),
        },
        pod_cidrs: spec.pod_cidrs.unwrap_or_else(|| spec.pod_cidr.into_iter().collect()),
        provider_id: spec.provider_id,
        finalizers: meta.finalizers.unwrap_or_default(),
        internal_ips: addresses("InternalIP"),
        external_ips: addresses("ExternalIP"),
        allocatable: status
            .allocatable
            .iter()
            .flatten()
            .map(|(name, amount)| (name.clone(), amount.0.clone()))
            .collect(),
        ready: ready.is_some_and(|condition| condition.status == "True"),
        not_ready_reason: ready
            .and_then(|condition| condition.message.clone())
            .unwrap_or_else(|| "its kubelet has not reported".to_owned()),
        kubelet: status.node_info.as_ref().and_then(|info| Version::reported(&info.kubelet_version)),
        runtime: status.node_info.as_ref().map(|info| info.container_runtime_version.clone()).unwrap_or_default(),
        boot_id: status.node_info.as_ref().map(|info| info.boot_id.clone()).unwrap_or_default(),
        attached_volumes: status.volumes_attached.iter().flatten().map(|volume| volume.name.clone()).collect(),
        volumes_in_use: status.volumes_in_use.iter().flatten().cloned().collect(),
    }
}

pub fn new_node(node: &Node) -> core::Node {
    let Node { metadata, allocatable, .. } = node.clone();
    let room: BTreeMap<String, Quantity> =
        allocatable.into_iter().map(|(name, amount)| (name, Quantity(amount))).collect();
    let taint =
        |taint: Taint| core::Taint { key: taint.key, value: taint.value, effect: taint.effect, time_added: None };
    core::Node {
        metadata: ObjectMeta {
            name: Some(node.name.clone()),
            labels: Some(metadata.labels),
            annotations: Some(metadata.annotations),
            ..ObjectMeta::default()
        },
        spec: Some(core::NodeSpec {
            pod_cidr: node.pod_cidrs.first().cloned(),
            pod_cidrs: Some(node.pod_cidrs.clone()),
            provider_id: node.provider_id.clone(),
            taints: Some(metadata.taints.into_iter().map(taint).collect()),
            unschedulable: Some(metadata.cordoned),
            ..core::NodeSpec::default()
        }),
        status: Some(core::NodeStatus {
            capacity: Some(room.clone()),
            allocatable: Some(room),
            ..core::NodeStatus::default()
        }),
    }
}

pub fn pod(pod: core::Pod) -> Pod {
    let (meta, spec, status) = (pod.metadata, pod.spec.unwrap_or_default(), pod.status.unwrap_or_default());
    let condition = |kind: &str| status.conditions.iter().flatten().find(|condition| condition.type_ == kind);
    let unschedulable =
        condition("PodScheduled").is_some_and(|condition| condition.reason.as_deref() == Some("Unschedulable"));
    let first = spec.containers.first();
    let ready = condition("Ready").filter(|condition| condition.status == "True");
    let ready_since = ready.and_then(|ready| ready.last_transition_time.as_ref());
    let starts =
        each(&status.container_statuses).filter_map(|own| own.state.as_ref()?.running.as_ref()?.started_at.as_ref());
    let seconds_to_ready = ready_since
        .zip(starts.max())
        .and_then(|(ready, started)| ready.0.duration_since(started.0).as_secs().try_into().ok());
    Pod {
        workload: workload_of(&meta),
        mirror: meta
            .annotations
            .as_ref()
            .is_some_and(|annotations| annotations.contains_key("kubernetes.io/config.mirror")),
        phase: match status.phase.as_deref() {
            Some("Succeeded" | "Failed") => PodPhase::Finished,
            Some("Running") => PodPhase::Running,
            _ if unschedulable && spec.node_name.is_none() && status.nominated_node_name.is_none() => {
                PodPhase::Unschedulable
            }
            _ => PodPhase::Pending,
        },
        ready: ready.is_some(),
        seconds_to_ready,
        created: meta.creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default(),
        terminating: meta.deletion_timestamp.is_some(),
        claims: each(&spec.volumes)
            .filter_map(|own| Some(own.persistent_volume_claim.as_ref()?.claim_name.clone()))
            .collect(),
        empty_dirs: each(&spec.volumes)
            .filter(|volume| {
                volume.empty_dir.as_ref().is_some_and(|dir| dir.medium.as_deref().is_none_or(str::is_empty))
            })
            .map(|volume| volume.name.clone())
            .collect(),
        requirements: requirements(&spec, meta.namespace.as_deref().unwrap_or_default()).into(),
        container: first.map(|container| container.name.clone()).unwrap_or_default(),
        container_id: each(&status.container_statuses)
            .next()
            .and_then(|own| own.container_id.clone())
            .unwrap_or_default(),
        image: first.and_then(|container| container.image.clone()).unwrap_or_default(),
        node: spec.node_name,
        namespace: meta.namespace.unwrap_or_default(),
        name: meta.name.unwrap_or_default(),
        uid: meta.uid.unwrap_or_default(),
        labels: meta.labels.unwrap_or_default().into(),
    }
}

fn controller(meta: &ObjectMeta) -> Option<&OwnerReference> {
    meta.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))
}

/// A Deployment names each of its ReplicaSets after itself and the hash in the pods' labels.
fn workload_of(meta: &ObjectMeta) -> Option<WorkloadId> {
    let (owner, namespace) = (controller(meta)?, meta.namespace.as_deref()?);
    let hash = meta.labels.as_ref().and_then(|labels| labels.get("pod-template-hash"));
    let deployment =
        hash.filter(|_| owner.kind == "ReplicaSet").and_then(|hash| owner.name.strip_suffix(hash)?.strip_suffix('-'));
    // Other projects have kinds of the same names, which behave otherwise.
    let foreign = owner.api_version != "apps/v1"
        && matches!(&*owner.kind, "DaemonSet" | "StatefulSet" | "ReplicaSet" | "Deployment");
    Some(match deployment {
        Some(name) => WorkloadId::new("Deployment", namespace, name),
        None if foreign => WorkloadId::new(&format!("{}.{}", owner.kind, owner.api_version), namespace, &owner.name),
        None => WorkloadId::new(&owner.kind, namespace, &owner.name),
    })
}

pub fn workload_id(kind: &str, meta: &ObjectMeta) -> WorkloadId {
    WorkloadId::new(kind, meta.namespace.as_deref().unwrap_or_default(), meta.name.as_deref().unwrap_or_default())
}

fn workload(id: WorkloadId, replicas: Option<i32>, template: Option<&core::PodTemplateSpec>, rolls: bool) -> Workload {
    let image = template.and_then(|template| template.spec.as_ref()?.containers.first()?.image.clone());
    Workload {
        id,
        replicas: usize::try_from(replicas.unwrap_or(1)).unwrap_or(0),
        image: image.unwrap_or_default(),
        rolls,
        placement: template.and_then(|template| template.spec.as_ref()).map(placement).unwrap_or_default(),
    }
}

pub fn deployment(object: apps::Deployment) -> Option<Workload> {
    let spec = object.spec?;
    let rolls = spec.paused != Some(true);
    Some(workload(workload_id("Deployment", &object.metadata), spec.replicas, Some(&spec.template), rolls))
}

pub fn stateful_set(object: apps::StatefulSet) -> Option<Workload> {
    let spec = object.spec?;
    Some(workload(workload_id("StatefulSet", &object.metadata), spec.replicas, Some(&spec.template), false))
}

pub fn daemon_set(object: apps::DaemonSet) -> Option<Workload> {
    let spec = object.spec?;
    let rolls = spec.update_strategy.and_then(|strategy| strategy.type_).as_deref() != Some("OnDelete");
    Some(workload(workload_id("DaemonSet", &object.metadata), Some(0), Some(&spec.template), rolls))
}

/// Those of a Deployment count under it.
pub fn replica_set(object: apps::ReplicaSet) -> Option<Workload> {
    let spec = object.spec.filter(|_| controller(&object.metadata).is_none_or(|owner| owner.kind != "Deployment"))?;
    Some(workload(workload_id("ReplicaSet", &object.metadata), spec.replicas, spec.template.as_ref(), false))
}

pub fn budget(object: policy::PodDisruptionBudget) -> Budget {
    let spec = object.spec.unwrap_or_default();
    let amount = |amount: IntOrString| match amount {
        IntOrString::Int(count) => usize::try_from(count).ok().map(Amount::Count),
        IntOrString::String(percent) => percent.trim_end_matches('%').parse().ok().map(Amount::Percent),
    };
    Budget {
        namespace: object.metadata.namespace.unwrap_or_default(),
        name: object.metadata.name.unwrap_or_default(),
        selector: spec.selector.map(selector),
        min_available: spec.min_available.and_then(amount),
        max_unavailable: spec.max_unavailable.and_then(amount),
        always_evicts_unready: spec.unhealthy_pod_eviction_policy.as_deref() == Some("AlwaysAllow"),
        allowed_now: object.status.and_then(|status| usize::try_from(status.disruptions_allowed).ok()).unwrap_or(0),
    }
}
