//! What the engine reads from a real cluster, and does to it.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use async_trait::async_trait;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::storage::v1::CSINode;
use kube::Api;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, Preconditions};
use serde_json::{Map, Value, json};

use super::client::{ApiClient, is_gone};
use super::credentials::Credentials;
use super::watch::Watches;
use super::{access, announce, config, convert, surroundings, tokens};
use crate::log::Log;
use crate::model::k8s::{Announcement, ClusterConfig, ClusterState, Labels, Node, NodeMetadata, Pod};
use crate::model::output::Error;
use crate::model::upgrade::stored_apis::StoredApis;
use crate::model::upgrade::{CsiDrivers, Hop, Version, Volume, Webhook};
use crate::ports::{Answer, Cluster, ClusterView, Credential, Eviction, Fault, Leadership, Token};

pub const LEASE: &str = "kupgrade";

pub struct Kubernetes {
    pub(super) api: Rc<ApiClient>,
    watches: OnceCell<Watches>,
}

impl Kubernetes {
    pub async fn open(credentials: Credentials, log: Log) -> Result<Self, Error> {
        Ok(Self { api: Rc::new(ApiClient::open(credentials, log).await?), watches: OnceCell::new() })
    }

    /// A kubeconfig for hooks, which knows no other cluster.
    pub fn kubeconfig(&self) -> Option<String> {
        self.api.kubeconfig()
    }

    fn nodes(&self) -> Api<core::Node> {
        Api::all(self.api.client())
    }

    pub(super) fn leases(&self) -> Api<Lease> {
        Api::namespaced(self.api.client(), "kube-system")
    }

    /// For a deletion by UID. A conflict means that another object has the name, so this one is gone.
    fn deleted<T>(&self, reply: kube::Result<T>) -> Answer {
        match reply {
            Err(kube::Error::Api(status)) if status.code == 409 && status.message.contains("UID") => Ok(()),
            Err(error) if !is_gone(&error) => Err(self.api.fault(&error)),
            _ => Ok(()),
        }
    }
}

#[async_trait(?Send)]
impl ClusterView for Kubernetes {
    async fn state(&self) -> Answer<Rc<ClusterState>> {
        self.watches.get_or_init(|| Watches::start(&self.api)).state()
    }

    async fn config(&self) -> Answer<ClusterConfig> {
        config::read(&self.api).await
    }

    async fn node(&self, name: &str) -> Answer<Option<Node>> {
        Ok(self.api.find(self.nodes().get(name)).await?.map(convert::node))
    }

    async fn pods_on(&self, node: &str) -> Answer<Vec<Pod>> {
        let bound = ListParams::default().fields(&format!("spec.nodeName={node}"));
        Ok(self.api.call(Api::all(self.api.client()).list(&bound)).await?.into_iter().map(convert::pod).collect())
    }

    async fn volumes(&self) -> Answer<BTreeMap<String, Volume>> {
        surroundings::volumes(&self.api).await
    }

    async fn webhooks(&self) -> Answer<Vec<Webhook>> {
        surroundings::webhooks(&self.api).await
    }

    async fn stored_apis(&self, to: Version) -> Answer<StoredApis> {
        super::stored_apis::read(&self.api, to).await
    }

    async fn csi_drivers(&self, node: &str) -> Answer<CsiDrivers> {
        let found = self.api.find(Api::<CSINode>::all(self.api.client()).get(node)).await?;
        let drivers = found.into_iter().flat_map(|node| node.spec.drivers);
        Ok(drivers.map(|driver| (driver.name, driver.topology_keys.unwrap_or_default())).collect())
    }

    async fn leadership(&self, component: &str) -> Answer<Option<Leadership>> {
        Ok(self.api.find(self.leases().get(component)).await?.and_then(|lease| {
            let holder = lease.spec?.holder_identity?;
            Some(Leadership {
                hostname: holder.rsplit_once('_')?.0.to_owned(),
                stamp: lease.metadata.resource_version?,
            })
        }))
    }

    async fn probe(&self) -> Answer {
        self.api.text(self.api.new_client().await?, "/readyz").await.map(drop)
    }

    async fn denied(&self) -> Answer<Vec<String>> {
        access::denied(&self.api).await
    }

    async fn use_credentials(&self, admin_conf: &Credential) -> Answer {
        self.api.use_user_of(&admin_conf.0).await.map_err(|error| Fault::Refused(error.to_string()))
    }
}

#[async_trait(?Send)]
impl Cluster for Kubernetes {
    async fn create_node(&self, node: &Node) -> Answer {
        self.api.call(self.nodes().create(&PostParams::default(), &convert::new_node(node))).await.map(drop)
    }

    async fn edit_node(&self, node: &Node, metadata: &NodeMetadata) -> Answer {
        let patch = Patch::Merge(node_patch(node, metadata));
        self.api.call(self.nodes().patch(&node.name, &PatchParams::default(), &patch)).await.map(drop)
    }

    async fn delete_node(&self, name: &str, uid: &str) -> Answer {
        self.deleted(self.api.send(self.nodes().delete(name, &only(uid))).await?)
    }

    async fn evict(&self, pod: &Pod) -> Answer<Eviction> {
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": { "name": pod.name, "namespace": pod.namespace },
            "deleteOptions": { "preconditions": { "uid": pod.uid } },
        });
        let pods = Api::<core::Pod>::namespaced(self.api.client(), &pod.namespace);
        match self
            .api
            .send(pods.create_subresource::<_, Value>("eviction", &pod.name, &PostParams::default(), &eviction))
            .await?
        {
            Err(kube::Error::Api(status)) if status.code == 429 || status.message.contains("being terminated") => {
                let cause = status.details.and_then(|details| details.causes.into_iter().next());
                Ok(Eviction::Deferred(cause.map_or(status.message, |cause| cause.message)))
            }
            Err(kube::Error::Api(status)) if status.message.contains("more than one PodDisruptionBudget") => {
                Err(Fault::Refused(format!(
                    "pod {} is covered by more than one PodDisruptionBudget, and Kubernetes never evicts such a pod",
                    pod.object()
                )))
            }
            reply => self.deleted(reply).map(|()| Eviction::Accepted),
        }
    }

    async fn delete_pod(&self, pod: &Pod) -> Answer {
        let pods = Api::<core::Pod>::namespaced(self.api.client(), &pod.namespace);
        self.deleted(self.api.send(pods.delete(&pod.name, &only(&pod.uid).grace_period(0))).await?)
    }

    async fn restart_pod(&self, pod: &Pod) -> Answer {
        let pods = Api::<core::Pod>::namespaced(self.api.client(), &pod.namespace);
        self.deleted(self.api.send(pods.delete(&pod.name, &only(&pod.uid))).await?)
    }

    async fn free_leadership(&self, component: &str, held: &Leadership) -> Answer {
        let patch =
            Patch::Merge(json!({ "metadata": { "resourceVersion": held.stamp }, "spec": { "holderIdentity": "" } }));
        self.api.call(self.leases().patch(component, &PatchParams::default(), &patch)).await.map(drop)
    }

    async fn announce(&self, hop: &Hop, announcement: &Announcement) -> Answer {
        announce::post(&self.api, LEASE, hop, announcement).await
    }

    async fn issue_token(&self, hop: &Hop, node: &str) -> Answer<Token> {
        tokens::issue(&self.api, hop, node).await
    }

    async fn revoke_tokens(&self, hop: &Hop, node: Option<&str>) -> Answer {
        tokens::revoke(&self.api, hop, node).await
    }
}

fn only(uid: &str) -> DeleteParams {
    DeleteParams::default().preconditions(Preconditions { uid: Some(uid.to_owned()), resource_version: None })
}

/// A merge patch replaces a list whole, so one that changes taints holds only for the Node as it was read.
fn node_patch(node: &Node, metadata: &NodeMetadata) -> Value {
    let changes = |old: &Labels, new: &Labels| -> Map<String, Value> {
        let changed = old.keys().chain(new.keys()).filter(|key| old.get(*key) != new.get(*key));
        changed.map(|key| (key.clone(), json!(new.get(key)))).collect()
    };
    let old = &node.metadata;
    let mut patch = json!({ "metadata": { "uid": node.uid, "labels": changes(&old.labels, &metadata.labels), "annotations": changes(&old.annotations, &metadata.annotations) } });
    if old.cordoned != metadata.cordoned {
        patch["spec"]["unschedulable"] = json!(metadata.cordoned);
    }
    if old.taints != metadata.taints {
        patch["spec"]["taints"] = json!(metadata.taints);
        patch["metadata"]["resourceVersion"] = json!(node.resource_version);
    }
    patch
}
