//! What a run needs of the API, and whether the kubeconfig's user has it.

use futures::future::try_join_all;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};
use kube::Api;
use kube::api::PostParams;

use super::client::ApiClient;
use crate::ports::Answer;

/// A group, a resource, a namespace (empty for all) and verbs.
const NEEDS: &[(&str, &str, &str, &[&str])] = &[
    ("", "nodes", "", &["get", "list", "watch", "create", "patch", "delete"]),
    ("", "pods", "", &["list", "watch", "delete"]),
    ("", "pods/eviction", "", &["create"]),
    ("", "persistentvolumes", "", &["list"]),
    ("", "services", "", &["get"]),
    ("admissionregistration.k8s.io", "validatingwebhookconfigurations", "", &["list"]),
    ("admissionregistration.k8s.io", "mutatingwebhookconfigurations", "", &["list"]),
    ("", "namespaces", "", &["get"]),
    ("", "configmaps", "kube-system", &["get", "list", "create", "update", "delete", "deletecollection"]),
    ("", "configmaps", "kube-public", &["get"]),
    ("", "secrets", "kube-system", &["create", "deletecollection"]),
    ("apps", "deployments", "", &["list", "watch"]),
    ("apps", "statefulsets", "", &["list", "watch"]),
    ("apps", "daemonsets", "", &["list", "watch"]),
    ("apps", "replicasets", "", &["list", "watch"]),
    ("policy", "poddisruptionbudgets", "", &["list", "watch"]),
    ("storage.k8s.io", "csinodes", "", &["get"]),
    ("coordination.k8s.io", "leases", "kube-system", &["get", "create", "update", "patch", "delete"]),
];

pub async fn denied(api: &ApiClient) -> Answer<Vec<String>> {
    let mut denied = Vec::new();
    if !may(api, "*", "*", "", "*").await? {
        for (group, resource, namespace, verbs) in NEEDS {
            let answers = try_join_all(verbs.iter().map(|verb| may(api, group, resource, namespace, verb))).await?;
            denied.extend(verbs.iter().zip(answers).filter(|(_, allowed)| !allowed).map(
                |(verb, _)| match *namespace {
                    "" => format!("{verb} {resource}"),
                    _ => format!("{verb} {resource} in {namespace}"),
                },
            ));
        }
    }
    api.trusted.set(denied.is_empty());
    Ok(denied)
}

pub async fn may(api: &ApiClient, group: &str, resource: &str, namespace: &str, verb: &str) -> Answer<bool> {
    let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
    let [group, resource, subresource, namespace, verb] =
        [group, resource, subresource, namespace, verb].map(|text| Some(text.to_owned()));
    let resource_attributes =
        Some(ResourceAttributes { group, resource, subresource, namespace, verb, ..ResourceAttributes::default() });
    let review = SelfSubjectAccessReview {
        spec: SelfSubjectAccessReviewSpec { resource_attributes, non_resource_attributes: None },
        ..SelfSubjectAccessReview::default()
    };
    let reviewed = api.call(Api::all(api.client()).create(&PostParams::default(), &review)).await?;
    Ok(reviewed.status.is_some_and(|status| status.allowed))
}
