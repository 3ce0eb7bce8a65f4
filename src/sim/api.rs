//! The simulated API server.

use std::collections::BTreeMap;
use std::rc::Rc;

use async_trait::async_trait;
use tokio::time::Instant;

use super::api_load::TOO_MANY_REQUESTS;
use super::simulator::Sim;
use crate::model::announcement::Announcement;
use crate::model::cluster::ClusterState;
use crate::model::command::API;
use crate::model::config::ClusterConfig;
use crate::model::inventory::{Volume, Webhook};
use crate::model::memory::CsiDrivers;
use crate::model::node::{Identity, Node, Taint};
use crate::model::pod::Pod;
use crate::model::progress::Hop;
use crate::world::{Answer, Cluster, ClusterView, Eviction, Fault, Leadership, Token};

/// How long a kubelet that is running takes to find a Node that has been created for it.
const STATUS_MILLIS: u64 = 3000;

#[async_trait(?Send)]
impl ClusterView for Sim {
    async fn state(&self) -> Answer<Rc<ClusterState>> {
        self.now().watched()
    }

    async fn config(&self) -> Answer<ClusterConfig> {
        self.api_read(|universe| Ok(universe.api()?.config.clone())).await
    }

    async fn node(&self, name: &str) -> Answer<Option<Node>> {
        self.api_read(|universe| Ok(universe.api()?.state.nodes.get(name).cloned())).await
    }

    async fn pods_on(&self, node: &str) -> Answer<Vec<Pod>> {
        self.api_read(|universe| Ok(universe.api()?.state.pods.on(node).cloned().collect())).await
    }

    async fn volumes(&self) -> Answer<BTreeMap<String, Volume>> {
        self.api_read(|universe| universe.api().map(|_| BTreeMap::new())).await
    }

    async fn webhooks(&self) -> Answer<Vec<Webhook>> {
        self.api_read(|universe| universe.api().map(|_| Vec::new())).await
    }

    async fn csi_drivers(&self, _: &str) -> Answer<CsiDrivers> {
        self.api_read(|universe| universe.api().map(|_| CsiDrivers::new())).await
    }

    async fn leadership(&self, _: &str) -> Answer<Option<Leadership>> {
        self.api_read(|universe| {
            let universe = universe.api()?;
            let leader = universe
                .members
                .0
                .iter()
                .map(|member| &member.name)
                .find(|host| universe.machines.get(*host).is_some_and(|machine| universe.serves_api(machine)));
            Ok(leader.map(|host| Leadership {
                hostname: host.clone(),
                process: host.clone(),
                stamp: format!("{:?}", Instant::now()),
            }))
        })
        .await
    }

    async fn probe(&self) -> Answer {
        self.api_read(|universe| universe.api().map(drop)).await
    }

    async fn denied(&self) -> Answer<Vec<String>> {
        self.api_read(|universe| universe.api().map(|_| Vec::new())).await
    }
}

#[async_trait(?Send)]
impl Cluster for Sim {
    async fn create_node(&self, node: &Node) -> Answer {
        self.ran(API, "POST /api/v1/nodes");
        self.api_write(|universe| {
            if universe.api()?.state.nodes.contains_key(&node.name) {
                return Err(Fault::Unknown("the Node exists".to_owned()));
            }
            universe.create_node(node.clone());
            let name = node.name.clone();
            if universe.machines.get(&name).is_some_and(|machine| machine.member_of.is_some()) {
                universe.after(STATUS_MILLIS, move |universe| universe.kubelet_reports(&name));
            }
            Ok(())
        })
        .await
    }

    async fn edit_node(&self, node: &Node, identity: &Identity) -> Answer {
        self.ran(API, "PATCH /api/v1/nodes/");
        self.api_write(|universe| {
            let live =
                universe.api()?.node(&node.name).filter(|live| live.uid == node.uid && live.identity == node.identity);
            live.ok_or_else(|| Fault::Unknown("the Node has changed".to_owned()))?.identity = identity.clone();
            let is_new = |taint: &Taint| taint.effect == "NoExecute" && !node.identity.taints.contains(taint);
            if identity.taints.iter().any(is_new) {
                let deleted: Vec<Pod> =
                    universe.state.pods.on(&node.name).filter(|pod| pod.is_to_evict()).cloned().collect();
                deleted.iter().for_each(|pod| universe.terminate(pod));
            }
            universe.schedule_pending();
            Ok(())
        })
        .await
    }

    async fn delete_node(&self, name: &str, uid: &str) -> Answer {
        self.ran(API, "DELETE /api/v1/nodes/");
        self.api_write(|universe| {
            if universe.api()?.state.nodes.get(name).is_some_and(|node| node.uid == uid) {
                universe.check_drained(name, "deleted");
                universe.check_detached(name, "deleted");
                universe.delete_node(name);
            }
            Ok(())
        })
        .await
    }

    async fn evict(&self, pod: &Pod) -> Answer<Eviction> {
        self.ran(API, "/eviction");
        let eviction = self.api_write(|universe| {
            let Some(live) = universe.api()?.state.pods.get(&pod.object()).filter(|live| !live.terminating).cloned()
            else {
                return Ok(Eviction::Accepted);
            };
            if let Some(app) = live.workload.as_ref().and_then(|id| universe.apps.get(id)).filter(|_| live.ready)
                && app.budget.is_some_and(|budget| universe.state.ready_replicas(&app.id()) + budget <= app.replicas)
            {
                return Ok(Eviction::Deferred(format!("The disruption budget {} allows no more", app.name)));
            }
            universe.judge.evictions += 1;
            universe.terminate(&live);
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
        self.api_write(|universe| universe.api().map(|universe| universe.remove_pod(pod))).await
    }

    async fn restart_pod(&self, pod: &Pod) -> Answer {
        self.ran(API, "DELETE /api/v1/namespaces/…/pods/");
        self.api_write(|universe| universe.api().map(|universe| universe.terminate(pod))).await
    }

    async fn free_leadership(&self, _: &str, _: &Leadership) -> Answer {
        self.ran(API, "PATCH /apis/coordination.k8s.io/");
        self.api_write(|universe| universe.api().map(drop)).await
    }

    /// Nothing hangs on it, so it is not among the actions that a mishap may befall.
    async fn announce(&self, _: &Hop, announcement: &Announcement) -> Answer {
        let entry = format!("{}:{:?}", announcement.node.as_deref().unwrap_or_default(), announcement.reason);
        self.api_read(|universe| universe.api().map(|universe| universe.announcements.push(entry))).await
    }

    async fn issue_token(&self, _: &Hop, node: &str) -> Answer<Token> {
        self.ran(API, "POST /api/v1/namespaces/kube-system/secrets");
        self.api_write(|universe| {
            let token = format!("token-{}", universe.api()?.serial());
            universe.tokens.insert(token.clone(), node.to_owned());
            Ok(Token(token))
        })
        .await
    }

    async fn revoke_tokens(&self, _: &Hop, node: Option<&str>) -> Answer {
        self.ran(API, "DELETE /api/v1/namespaces/kube-system/secrets");
        self.api_write(|universe| {
            universe.api().map(|universe| universe.tokens.retain(|_, own| node.is_some_and(|node| node != own)))
        })
        .await
    }
}
