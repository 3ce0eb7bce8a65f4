//! The simulated API server.

use std::collections::BTreeMap;
use std::rc::Rc;

use async_trait::async_trait;
use tokio::time::Instant;

use super::api_load::TOO_MANY_REQUESTS;
use super::simulator::Sim;
use crate::model::k8s::{Announcement, ClusterConfig, ClusterState, Node, NodeMetadata, Pod, Taint};
use crate::model::output::API;
use crate::model::upgrade::stored_apis::StoredApis;
use crate::model::upgrade::{CsiDrivers, Hop, Version, Volume, Webhook};
use crate::ports::{Answer, Cluster, ClusterView, Credential, Eviction, Fault, Leadership, Token};

/// How long a kubelet that is running takes to find a Node that has been created for it.
const STATUS_MILLIS: u64 = 3000;

#[async_trait(?Send)]
impl ClusterView for Sim {
    async fn state(&self) -> Answer<Rc<ClusterState>> {
        self.now().watched()
    }

    async fn config(&self) -> Answer<ClusterConfig> {
        self.api_read(|sim| Ok(sim.api()?.config.clone())).await
    }

    async fn node(&self, name: &str) -> Answer<Option<Node>> {
        self.api_read(|sim| Ok(sim.api()?.state.nodes.get(name).cloned())).await
    }

    async fn pods_on(&self, node: &str) -> Answer<Vec<Pod>> {
        self.api_read(|sim| Ok(sim.api()?.state.pods.on(node).cloned().collect())).await
    }

    async fn volumes(&self) -> Answer<BTreeMap<String, Volume>> {
        self.api_read(|sim| sim.api().map(|_| BTreeMap::new())).await
    }

    async fn webhooks(&self) -> Answer<Vec<Webhook>> {
        self.api_read(|sim| sim.api().map(|_| Vec::new())).await
    }

    async fn stored_apis(&self, _: Version) -> Answer<StoredApis> {
        self.now().api().map(|sim| sim.stored_apis.clone())
    }

    async fn csi_drivers(&self, _: &str) -> Answer<CsiDrivers> {
        self.api_read(|sim| sim.api().map(|_| CsiDrivers::new())).await
    }

    async fn leadership(&self, _: &str) -> Answer<Option<Leadership>> {
        self.api_read(|sim| {
            let sim = sim.api()?;
            let leader = sim
                .members
                .0
                .iter()
                .map(|member| &member.name)
                .find(|host| sim.machines.get(*host).is_some_and(|machine| sim.serves_api(machine)));
            Ok(leader.map(|host| Leadership { hostname: host.clone(), stamp: format!("{:?}", Instant::now()) }))
        })
        .await
    }

    async fn probe(&self) -> Answer {
        self.api_read(|sim| sim.api().map(drop)).await
    }

    async fn denied(&self) -> Answer<Vec<String>> {
        self.api_read(|sim| sim.api().map(|_| Vec::new())).await
    }

    async fn use_credentials(&self, admin_conf: &Credential) -> Answer {
        self.now().own_expiries[0] = admin_conf.0.parse().unwrap_or_default();
        Ok(())
    }
}

#[async_trait(?Send)]
impl Cluster for Sim {
    async fn create_node(&self, node: &Node) -> Answer {
        self.ran(API, "POST /api/v1/nodes");
        self.api_write(|sim| {
            if sim.api()?.state.nodes.contains_key(&node.name) {
                return Err(Fault::Unknown("the Node exists".to_owned()));
            }
            sim.create_node(node.clone());
            let name = node.name.clone();
            if sim.machines.get(&name).is_some_and(|machine| machine.member_of.is_some()) {
                sim.after(STATUS_MILLIS, move |sim| sim.kubelet_reports(&name));
            }
            Ok(())
        })
        .await
    }

    async fn edit_node(&self, node: &Node, metadata: &NodeMetadata) -> Answer {
        self.ran(API, "PATCH /api/v1/nodes/");
        self.api_write(|sim| {
            let live =
                sim.api()?.node(&node.name).filter(|live| live.uid == node.uid && live.metadata == node.metadata);
            live.ok_or_else(|| Fault::Unknown("the Node has changed".to_owned()))?.metadata = metadata.clone();
            let is_new = |taint: &Taint| taint.effect == "NoExecute" && !node.metadata.taints.contains(taint);
            if metadata.taints.iter().any(is_new) {
                let deleted: Vec<Pod> =
                    sim.state.pods.on(&node.name).filter(|pod| pod.is_to_evict()).cloned().collect();
                deleted.iter().for_each(|pod| sim.terminate(pod));
            }
            sim.schedule_pending();
            Ok(())
        })
        .await
    }

    async fn delete_node(&self, name: &str, uid: &str) -> Answer {
        self.ran(API, "DELETE /api/v1/nodes/");
        self.api_write(|sim| {
            if sim.api()?.state.nodes.get(name).is_some_and(|node| node.uid == uid) {
                sim.check_drained(name, "deleted");
                sim.check_detached(name, "deleted");
                sim.delete_node(name);
            }
            Ok(())
        })
        .await
    }

    async fn evict(&self, pod: &Pod) -> Answer<Eviction> {
        self.ran(API, "/eviction");
        let eviction = self.api_write(|sim| {
            let Some(live) = sim.api()?.state.pods.get(&pod.object()).filter(|live| !live.terminating).cloned() else {
                return Ok(Eviction::Accepted);
            };
            if let Some(app) = live.workload.as_ref().and_then(|id| sim.apps.get(id)).filter(|_| live.ready)
                && app.budget.is_some_and(|budget| sim.state.ready_replicas(&app.id()) + budget <= app.replicas)
            {
                return Ok(Eviction::Deferred(format!("The disruption budget {} allows no more", app.name)));
            }
            sim.invariants.evictions += 1;
            sim.terminate(&live);
            Ok(Eviction::Accepted)
        });
        match eviction.await {
            // A PodDisruptionBudget answers with the same status.
            Err(Fault::Unknown(reason)) if reason == TOO_MANY_REQUESTS => Ok(Eviction::Deferred(reason)),
            answer => answer,
        }
    }

    async fn delete_pod(&self, pod: &Pod) -> Answer {
        self.ran(API, "DELETE /api/v1/namespaces/…/pods/");
        self.api_write(|sim| sim.api().map(|sim| sim.remove_pod(pod))).await
    }

    async fn restart_pod(&self, pod: &Pod) -> Answer {
        self.ran(API, "DELETE /api/v1/namespaces/…/pods/");
        self.api_write(|sim| sim.api().map(|sim| sim.terminate(pod))).await
    }

    async fn free_leadership(&self, _: &str, _: &Leadership) -> Answer {
        self.ran(API, "PATCH /apis/coordination.k8s.io/");
        self.api_write(|sim| sim.api().map(drop)).await
    }

    /// Nothing hangs on it, so it is not among the actions that a fault may befall.
    async fn announce(&self, _: &Hop, announcement: &Announcement) -> Answer {
        let entry = format!("{}:{:?}", announcement.node.as_deref().unwrap_or_default(), announcement.reason);
        self.api_read(|sim| sim.api().map(|sim| sim.announcements.push(entry))).await
    }

    async fn issue_token(&self, _: &Hop, node: &str) -> Answer<Token> {
        self.ran(API, "POST /api/v1/namespaces/kube-system/secrets");
        self.api_write(|sim| {
            let token = format!("token-{}", sim.api()?.serial());
            sim.tokens.insert(token.clone(), node.to_owned());
            Ok(Token(token))
        })
        .await
    }

    async fn revoke_tokens(&self, _: &Hop, node: Option<&str>) -> Answer {
        self.ran(API, "DELETE /api/v1/namespaces/kube-system/secrets");
        self.api_write(|sim| sim.api().map(|sim| sim.tokens.retain(|_, own| node.is_some_and(|node| node != own))))
            .await
    }
}
