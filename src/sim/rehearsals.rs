//! A simulated rehearsal finds what would break the machine in the upgrade itself.

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};

use super::simulator::Sim;
use super::state::{LONG_AGO, Machine, SimState};
use crate::model::host::Flag;
use crate::model::host::rehearsal::{Rehearsal, Rehearsed};
use crate::model::k8s::cluster::KUBEADM_CONFIG;
use crate::model::k8s::{API_SERVER, Reply};
use crate::model::upgrade::Version;
use crate::planner::Login;
use crate::ports::{Answer, Host, Rehearsals};

const BROKEN: &str = "it is simulated to break";

impl SimState {
    /// Of the machine's own API server, which has one beta API that no copy has.
    pub fn reply(&self, machine: &Machine, path: &str) -> Reply {
        let body = match (path, self.beta_objects) {
            (KUBEADM_CONFIG, _) if !self.is_up() || !self.serves_api(machine) => return Reply::default(),
            _ if path.contains("/kube-node-lease/") => {
                let kubelet = path.rsplit('/').next().and_then(|node| self.machines.get(node));
                let renews = kubelet.is_some_and(|own| own.powered && own.expiries.kubelet > LONG_AGO);
                json!({ "spec": { "renewTime": renews.then(|| format!("{:?}", self.clock)) } })
            }
            (KUBEADM_CONFIG, _) if machine.expiries.control_plane <= LONG_AGO => return Reply::default(),
            ("/apis", Some(_)) => json!({ "groups": [{ "versions": [{ "groupVersion": "example.k8s.io/v1beta1" }] }] }),
            ("/apis/example.k8s.io/v1beta1", _) => {
                json!({ "resources": [{ "name": "things" }, { "name": "things/status" }] })
            }
            ("/apis/example.k8s.io/v1beta1/things?limit=1", Some(count)) => json!({ "items": vec![json!({}); count] }),
            _ => Value::Null,
        };
        Reply { code: 200, body }
    }
}

#[async_trait(?Send)]
impl Rehearsals for Sim {
    async fn read_document(&self, login: &Login, _: &Path) -> Answer<Value> {
        self.look(|sim| sim.on(login, |_| Value::Null)).await
    }

    async fn rehearse(&self, login: &Login, _: Host<'_>, rehearsal: &Rehearsal, _: Duration) -> Answer<Rehearsed> {
        self.ran(&login.address.host, "kupgrade-rehearsal");
        let to = rehearsal.pod.images().find(|image| image.starts_with(API_SERVER)).and_then(Version::of_image);
        let rehearse = |sim: &mut SimState| {
            Ok(match sim.machine(login)?.control_plane_breaks_at.is_some_and(|broken| to >= Some(broken)) {
                true => {
                    Rehearsed { failures: [(API_SERVER.to_owned(), BROKEN.to_owned())].into(), ..Rehearsed::default() }
                }
                false => Rehearsed {
                    served: [("v1".to_owned(), ["pods".to_owned()].into())].into(),
                    objects: sim.state.nodes.len(),
                    unreadable: sim.unreadable.clone(),
                    ..Rehearsed::default()
                },
            })
        };
        self.act(rehearse).await
    }

    async fn try_kubelet(&self, login: &Login, to: Version, _: &[Flag], _: &Value) -> Answer<Option<String>> {
        let breaks_at = self.look(|sim| sim.on(login, |machine| machine.kubelet_breaks_at)).await?;
        Ok(breaks_at.filter(|broken| to >= *broken).map(|_| BROKEN.to_owned()))
    }
}
