//! Reads the manifests that Helm and `kubectl apply` keep in the cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::read::GzDecoder;
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, ObjectMeta};
use kube::core::PartialObjectMeta;
use kube::{Api, Resource};
use serde::Deserialize;

use super::access::may;
use super::client::ApiClient;
use super::surroundings::each_page;
use crate::model::upgrade::Version;
use crate::model::upgrade::minors::POD_SECURITY_POLICY;
use crate::model::upgrade::stored_apis::{Place, StoredApi, StoredApis};
use crate::ports::Answer;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// The revisions that Helm's next upgrade or rollback starts from.
const REVISIONS: &str = "owner=helm,status notin (superseded,uninstalled)";
/// A release may take a megabyte.
const RELEASES_A_PAGE: u32 = 20;
const LARGEST_RELEASE: u64 = 64 << 20;

#[derive(Deserialize)]
struct Release {
    #[serde(default)]
    manifest: String,
    hooks: Option<Vec<Hook>>,
}

#[derive(Deserialize)]
struct Hook {
    #[serde(default)]
    manifest: String,
}

pub async fn read(api: &ApiClient, to: Version) -> Answer<StoredApis> {
    let kinds: BTreeSet<(&str, &str)> =
        to.removed_apis().filter_map(|removed| Some((removed.api_version.split_once('/')?.0, removed.kind))).collect();
    let (mut all, applied) = tokio::try_join!(helm(api, to), last_applied(api, kinds, to))?;
    all.uses.extend(applied.uses);
    all.unchecked.extend(applied.unchecked);
    Ok(all)
}

async fn helm(api: &ApiClient, to: Version) -> Answer<StoredApis> {
    let (mut unchecked, mut releases) = (Vec::new(), BTreeMap::new());
    let mut add = |metadata: &ObjectMeta, release: &[u8]| {
        let label =
            |key: &str| metadata.labels.as_ref().and_then(|labels| labels.get(key)).cloned().unwrap_or_default();
        let name = format!("{}/{}", metadata.namespace.as_deref().unwrap_or_default(), label("name"));
        let uses = manifests(release).map(|text| StoredApi::all_in(&text, &Place::HelmRelease(name.clone()), to));
        // Helm goes by the deployed revision, and without one by the last.
        let rank = (label("status") == "deployed", label("version").parse::<u64>().unwrap_or(0));
        releases.entry(name).or_insert_with(BTreeMap::new).insert(rank, uses);
    };
    let page = ListParams::default().labels(REVISIONS).limit(RELEASES_A_PAGE);
    if may(api, "", "secrets", "", "list").await? {
        each_page(api, Api::all(api.client()), page.clone(), |Secret { metadata, data, .. }| {
            data.unwrap_or_default().get("release").into_iter().for_each(|release| add(&metadata, &release.0));
        })
        .await?;
    } else {
        unchecked.push(
            "Helm releases were not checked for removed APIs: the kubeconfig's user may not list Secrets".to_owned(),
        );
    }
    // Helm can be told to keep them there instead.
    if may(api, "", "configmaps", "", "list").await? {
        each_page(api, Api::all(api.client()), page, |ConfigMap { metadata, data, .. }| {
            data.unwrap_or_default().get("release").into_iter().for_each(|release| add(&metadata, release.as_bytes()));
        })
        .await?;
    }
    let mut uses = Vec::new();
    for (name, mut revisions) in releases {
        match revisions.pop_last().and_then(|(_, uses)| uses) {
            Some(found) => uses.extend(found),
            None => unchecked
                .push(format!("the Helm release {name} was not checked for removed APIs: it is not in Helm's format")),
        }
    }
    Ok(StoredApis { uses, unchecked })
}

/// A release is JSON, gzipped, and then in base64. Its values, which may be secret, are not kept.
fn manifests(release: &[u8]) -> Option<String> {
    let (gzipped, mut json) = (BASE64_STANDARD.decode(release).ok()?, Vec::new());
    GzDecoder::new(&*gzipped).take(LARGEST_RELEASE).read_to_end(&mut json).ok()?;
    let Release { manifest, hooks } = serde_json::from_slice(&json).ok()?;
    Some(hooks.into_iter().flatten().fold(manifest, |all, hook| format!("{all}\n---\n{}", hook.manifest)))
}

/// `kinds` are groups and kinds. Their objects are read in whichever version the cluster serves.
async fn last_applied(api: &ApiClient, kinds: BTreeSet<(&str, &str)>, to: Version) -> Answer<StoredApis> {
    let groups = api.call(api.client().list_api_groups()).await?.groups;
    let served = groups.iter().filter(|group| kinds.iter().any(|(own, _)| *own == group.name));
    let versions = served.flat_map(|group| group.versions.iter().map(move |version| (&group.name, version)));
    let discovered = try_join_all(versions.map(async |(group, version)| {
        api.call(api.client().list_api_group_resources(&version.group_version))
            .await
            .map(|listed| (group, &version.version, listed))
    }))
    .await?;
    let mut resources = BTreeMap::new();
    for (group, version, listed) in &discovered {
        for own in listed.resources.iter().filter(|own| kinds.contains(&(group, &own.kind)) && !own.name.contains('/'))
        {
            let resource =
                || ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, &own.kind), &own.name);
            resources.entry(&own.name).or_insert_with(resource);
        }
    }
    let (mut uses, mut denied) = (Vec::new(), Vec::new());
    for resource in resources.into_values() {
        if !may(api, &resource.group, &resource.plural, "", "list").await? {
            denied.push(resource.plural);
            continue;
        }
        let objects: Api<PartialObjectMeta<DynamicObject>> = Api::all_with(api.client(), &resource);
        each_page(api, objects, ListParams::default().limit(500), |object| {
            let ObjectMeta { namespace, name, annotations, .. } = object.meta().clone();
            let name = namespace.into_iter().chain(name).collect::<Vec<_>>().join("/");
            if let Some(api) =
                to.removed_apis().find(|api| api.kind == POD_SECURITY_POLICY && api.kind == resource.kind)
            {
                return uses.push(StoredApi { place: Place::Object(name.clone()), api, name });
            }
            let place = Place::LastApplied(name);
            uses.extend(
                annotations
                    .unwrap_or_default()
                    .get(LAST_APPLIED)
                    .into_iter()
                    .flat_map(|text| StoredApi::all_in(text, &place, to)),
            );
        })
        .await?;
    }
    let message = format!(
        "last-applied annotations were not checked for removed APIs: the kubeconfig's user may not list {}",
        denied.join(", ")
    );
    Ok(StoredApis { uses, unchecked: (!denied.is_empty()).then_some(message).into_iter().collect() })
}
