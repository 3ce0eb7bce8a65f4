//! What only the preflight checks need of the API: bound volumes, and webhooks that fail closed.

use std::collections::BTreeMap;
use std::fmt::Debug;

use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use k8s_openapi::api::core::v1::{PersistentVolume, Service};
use kube::Api;
use kube::api::ListParams;
use serde::de::DeserializeOwned;

use super::client::ApiClient;
use super::selector::node_terms;
use crate::model::k8s::Selector;
use crate::model::upgrade::{Volume, Webhook};
use crate::ports::Answer;

async fn list<K: kube::Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned>(
    api: &ApiClient,
) -> Answer<Vec<K>> {
    let mut all = Vec::new();
    each_page(api, Api::all(api.client()), ListParams::default().limit(500), |object| all.push(object)).await?;
    Ok(all)
}

/// Holds no more than a page of objects at a time.
pub async fn each_page<K: Clone + Debug + DeserializeOwned>(
    api: &ApiClient,
    objects: Api<K>,
    mut page: ListParams,
    mut take: impl FnMut(K),
) -> Answer {
    loop {
        let listed = api.call(objects.list(&page)).await?;
        listed.items.into_iter().for_each(&mut take);
        match listed.metadata.continue_.filter(|token| !token.is_empty()) {
            Some(token) => page = page.continue_token(&token),
            None => return Ok(()),
        }
    }
}

pub async fn volumes(api: &ApiClient) -> Answer<BTreeMap<String, Volume>> {
    let bound = |volume: PersistentVolume| {
        let spec = volume.spec.filter(|_| volume.status.and_then(|status| status.phase).as_deref() == Some("Bound"))?;
        let claim = spec.claim_ref?;
        let affinity =
            spec.node_affinity.and_then(|affinity| affinity.required).as_ref().map(node_terms).unwrap_or_default();
        let local = spec.local.is_some() || spec.host_path.is_some();
        Some((format!("{}/{}", claim.namespace?, claim.name?), Volume { name: volume.metadata.name?, affinity, local }))
    };
    Ok(list(api).await?.into_iter().filter_map(bound).collect())
}

pub async fn webhooks(api: &ApiClient) -> Answer<Vec<Webhook>> {
    let (validating, mutating) =
        tokio::try_join!(list::<ValidatingWebhookConfiguration>(api), list::<MutatingWebhookConfiguration>(api))?;
    let validating = validating.into_iter().flat_map(|all| all.webhooks).flatten();
    let validating = validating.map(|hook| (hook.name, hook.failure_policy, hook.client_config));
    let mutating = mutating.into_iter().flat_map(|all| all.webhooks).flatten();
    let mutating = mutating.map(|hook| (hook.name, hook.failure_policy, hook.client_config));
    let closed = validating.chain(mutating).filter(|(_, policy, _)| policy.as_deref() != Some("Ignore"));
    let services: BTreeMap<(String, String), String> = closed
        .filter_map(|(name, _, client)| client.service.map(|service| ((service.namespace, service.name), name)))
        .collect();
    let mut webhooks = Vec::new();
    for ((namespace, service), name) in services {
        let found = api.find(Api::<Service>::namespaced(api.client(), &namespace).get(&service)).await?;
        let selector = found.and_then(|service| service.spec?.selector).map(|labels| Selector::equal_to(&labels));
        webhooks.extend(selector.map(|selector| Webhook { name, namespace, service, selector }));
    }
    Ok(webhooks)
}
