//! What a run keeps in kube-system: a Lease, and its journal as compressed ConfigMaps.

use std::collections::BTreeMap;
use std::io::Read;

use async_trait::async_trait;
use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{DeleteParams, ListParams, ObjectMeta, PostParams, Preconditions};
use kube::{Api, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::kubernetes::{Kubernetes, LEASE};
use crate::model::k8s::{Holder, LEASE_DURATION, LeaseRecord};
use crate::ports::{Answer, Fault, Page, Store, StoreView};

const CHECKPOINT: &str = "kupgrade/checkpoint";
const NODES: &str = "kupgrade/nodes";
const PAGE_LABEL: &str = "kupgrade/page";
const PAGE_KEY: &str = "journal.gz";
/// No page is as long, so this bounds only a forgery.
const LONGEST_PAGE: u64 = 1 << 20;

impl Kubernetes {
    fn config_maps(&self) -> Api<ConfigMap> {
        Api::namespaced(self.api.client(), "kube-system")
    }

    /// Creates the object, or replaces the version of it that its metadata names.
    async fn put<K>(&self, api: Api<K>, object: K) -> Answer<String>
    where
        K: Resource + Clone + std::fmt::Debug + Serialize + DeserializeOwned,
    {
        let written = match object.resource_version() {
            Some(_) => self.api.call(api.replace(&object.name_any(), &PostParams::default(), &object)).await?,
            None => self.api.call(api.create(&PostParams::default(), &object)).await?,
        };
        Ok(stamp_of(&written))
    }
}

#[async_trait(?Send)]
impl StoreView for Kubernetes {
    async fn lease(&self) -> Answer<Option<LeaseRecord>> {
        Ok(self.api.find(self.leases().get(LEASE)).await?.map(|lease| {
            let note = |key: &str| lease.annotations().get(key).cloned();
            let spec = lease.spec.clone().unwrap_or_default();
            let holder = Holder {
                identity: spec.holder_identity.unwrap_or_default(),
                checkpoint: note(CHECKPOINT),
                since: spec.acquire_time.map(|time| time.0).unwrap_or_default(),
                nodes: note(NODES),
            };
            LeaseRecord { holder, stamp: stamp_of(&lease) }
        }))
    }

    async fn pages(&self) -> Answer<BTreeMap<usize, Page>> {
        let listed = self.api.call(self.config_maps().list(&ListParams::default().labels(PAGE_LABEL))).await?;
        let numbered = listed.into_iter().filter_map(|map| Some((map.labels().get(PAGE_LABEL)?.parse().ok()?, map)));
        numbered.map(|(number, map)| Ok((number, unpack(&map)?))).collect()
    }
}

#[async_trait(?Send)]
impl Store for Kubernetes {
    async fn write_lease(&self, holder: &Holder, stamp: Option<&str>) -> Answer<String> {
        let notes = [(CHECKPOINT, &holder.checkpoint), (NODES, &holder.nodes)];
        let annotations = notes.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value.clone()?))).collect();
        let spec = LeaseSpec {
            holder_identity: Some(holder.identity.clone()),
            lease_duration_seconds: LEASE_DURATION.as_secs().try_into().ok(),
            acquire_time: Some(MicroTime(holder.since)),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        };
        let metadata = ObjectMeta { annotations: Some(annotations), ..named(LEASE.to_owned(), stamp) };
        self.put(self.leases(), Lease { metadata, spec: Some(spec) }).await
    }

    async fn delete_lease(&self, stamp: &str) -> Answer {
        let ObjectMeta { uid, resource_version, .. } = named(LEASE.to_owned(), Some(stamp));
        let only = DeleteParams::default().preconditions(Preconditions { uid, resource_version });
        self.api.find(self.leases().delete(LEASE, &only)).await.map(drop)
    }

    async fn write_page(&self, number: usize, bytes: &[u8], stamp: Option<&str>) -> Answer<String> {
        let (mut packer, mut packed) = (GzEncoder::new(bytes, Compression::new(3)), Vec::new());
        packer.read_to_end(&mut packed).map_err(|error| Fault::Refused(error.to_string()))?;
        let map = ConfigMap {
            metadata: ObjectMeta {
                labels: Some([(PAGE_LABEL.to_owned(), number.to_string())].into()),
                ..named(page_name(number), stamp)
            },
            binary_data: Some([(PAGE_KEY.to_owned(), ByteString(packed))].into()),
            ..ConfigMap::default()
        };
        self.put(self.config_maps(), map).await
    }

    async fn erase_pages(&self) -> Answer {
        let (maps, how) = (self.config_maps(), DeleteParams::default());
        self.api.find(maps.delete(&page_name(0), &how)).await?;
        self.api.call(maps.delete_collection(&how, &ListParams::default().labels(PAGE_LABEL))).await.map(drop)
    }
}

fn page_name(number: usize) -> String {
    format!("kupgrade-checkpoint-{number:05}")
}

/// The UID is part of it because an update creates a Lease that is not there, whatever version it names.
fn stamp_of(object: &impl ResourceExt) -> String {
    format!("{}/{}", object.uid().unwrap_or_default(), object.resource_version().unwrap_or_default())
}

fn named(name: String, stamp: Option<&str>) -> ObjectMeta {
    let parts = stamp.and_then(|stamp| stamp.split_once('/'));
    let (uid, resource_version) = parts.map(|(uid, version)| (uid.to_owned(), version.to_owned())).unzip();
    ObjectMeta { name: Some(name), uid, resource_version, ..ObjectMeta::default() }
}

fn unpack(map: &ConfigMap) -> Answer<Page> {
    let packed = map.binary_data.as_ref().and_then(|data| data.get(PAGE_KEY)).map_or(&[][..], |packed| &packed.0);
    let mut bytes = Vec::new();
    GzDecoder::new(packed).take(LONGEST_PAGE).read_to_end(&mut bytes).map_err(|error| {
        Fault::Refused(format!(
            "the ConfigMap kube-system/{} is damaged ({error}); if you have the checkpoint file, \
             `kubectl -n kube-system delete configmap -l {PAGE_LABEL}` removes the cluster's copy",
            map.name_any()
        ))
    })?;
    Ok(Page { bytes, stamp: stamp_of(map) })
}
