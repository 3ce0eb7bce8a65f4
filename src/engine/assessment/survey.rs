//! Looks at a cluster for `check`. What does not answer is noted, and the rest is still looked at.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::net::SocketAddr;

use futures::future::join_all;
use futures::{StreamExt, stream};

use super::gather_facts::{self, HOSTS_AT_ONCE};
use super::maintenance;
use crate::engine::prelude::*;
use crate::model::host::certificate::Certificate;
use crate::model::k8s::Node;
use crate::model::k8s::config::host_and_port;
use crate::model::output::checkup::Expiry;
use crate::model::upgrade::Version;
use crate::ports::Answer;
use crate::preflight::expiry::{self, SERVING, Seen};

/// A load balancer that takes its API servers in turn shows them all in so many connections.
const HANDSHAKES: usize = 7;
/// kubeadm puts it in every API server's certificate.
const API_NAME: &str = "kubernetes.default";
const PATIENCE: Duration = Duration::from_secs(6);
/// For all the objects of a large cluster.
const LISTING_LIMIT: Duration = Duration::from_mins(2);

pub struct Survey<'a> {
    view: View<'a>,
    plan: &'a Plan,
    /// By what could not be seen and why, the nodes on which.
    unseen: RefCell<BTreeMap<(String, String), Vec<String>>>,
}

impl<'a> Survey<'a> {
    pub fn new(view: View<'a>, plan: &'a Plan) -> Self {
        Self { view, plan, unseen: RefCell::default() }
    }

    /// The answer, or else a note that there is none.
    pub fn or_unseen<T>(&self, what: &str, node: Option<&String>, answer: Result<T, impl ToString>) -> Option<T> {
        answer.map_err(|why| self.misses(what, node, why)).ok()
    }

    pub fn misses(&self, what: &str, node: Option<&String>, why: impl ToString) {
        self.unseen.borrow_mut().entry((what.to_owned(), why.to_string())).or_default().extend(node.cloned());
    }

    pub fn unseen(self) -> Vec<String> {
        let line = |((what, why), nodes): ((String, String), Vec<String>)| match nodes.is_empty() {
            true => format!("{what}: {why}"),
            false => format!("{what} on {}: {why}", words::some(nodes)),
        };
        self.unseen.into_inner().into_iter().map(line).collect()
    }

    async fn ask<T>(&self, limit: Duration, call: impl AsyncFn() -> Answer<T>) -> Result<T, String> {
        let answer = Wait::new(self.view.events, None, limit).until(async || Ok(call().await?)).await;
        answer.map_err(|error| match &*error.cause {
            Cause::TimedOut { waiting_for, .. } => waiting_for.clone(),
            cause => cause.to_string(),
        })
    }

    pub async fn config(&self) -> Result<ClusterConfig, String> {
        self.ask(PATIENCE, async || self.view.cluster.config().await).await
    }

    pub async fn objects(&self, mut config: ClusterConfig) -> Result<Inventory, String> {
        let (cluster, next) = (self.view.cluster, config.server_version.next_minor());
        let (state, volumes, webhooks, stored, requested) = tokio::join!(
            self.ask(LISTING_LIMIT, async || cluster.state().await),
            cluster.volumes(),
            cluster.webhooks(),
            cluster.stored_apis(next),
            cluster.requested_deprecated_apis(),
        );
        let state = state?;
        gather_facts::leave_addons_alone(&mut config, self.plan, &state);
        Ok(Inventory {
            volumes: self.or_unseen("volumes", None, volumes).unwrap_or_default(),
            webhooks: self.or_unseen("webhooks", None, webhooks).unwrap_or_default(),
            stored_apis: self.or_unseen("removed APIs in Helm releases", None, stored).unwrap_or_default(),
            deprecated_apis: self.or_unseen("calls to removed APIs", None, requested).unwrap_or_default(),
            state,
            config,
            ..Inventory::default()
        })
    }

    /// Those that the kubeconfig's server shows.
    pub async fn handshakes(&self) -> Vec<Certificate> {
        let answers = join_all((0..HANDSHAKES).map(|_| self.view.cluster.serving_certificate(None))).await;
        let mut shown: Vec<Certificate> =
            answers.iter().flatten().filter(|own| own.names.contains(API_NAME)).cloned().collect();
        if let Some(answer) = answers.first().filter(|_| shown.is_empty()) {
            let why = answer.as_ref().map_or_else(ToString::to_string, |_| "a proxy shows its own".to_owned());
            self.misses(&format!("{SERVING} at the kubeconfig's server"), None, why);
        }
        shown.sort();
        shown.dedup();
        shown
    }

    /// Tells whose each is, by its names. A control plane that has shown none is asked at its own address.
    pub async fn serving_certificates(&self, mut shown: Vec<Certificate>, inventory: &Inventory) -> Vec<Seen> {
        let (state, cluster) = (&inventory.state, self.view.cluster);
        let names = |certificate: &Certificate, node: &Node| {
            certificate.names.iter().any(|name| *name == node.name || node.has_address(name))
        };
        // `certSANs` often lists every control plane.
        let owner = |certificate: &Certificate| {
            let named: Vec<&Node> = state.control_planes().filter(|node| names(certificate, node)).collect();
            (named.len() == 1).then(|| &named[0].name)
        };
        let port = host_and_port(&inventory.config.join_server).1.filter(|_| inventory.config.endpoint().is_none());
        let ask = async |node: &Node| {
            let address = SocketAddr::new(node.internal_ips.first()?.parse().ok()?, port.unwrap_or(6443)).to_string();
            let answer = cluster.serving_certificate(Some(&address)).await.ok().filter(|own| names(own, node));
            let answer = self.or_unseen(SERVING, Some(&node.name), answer.ok_or("it does not answer from here"));
            Some(expiry::seen(Some(&node.name), SERVING, answer?))
        };
        // One that has been logged in to has shown its file.
        let is_unseen = |node: &&Node| {
            let is_shown =
                shown.len() >= state.control_planes().count() || shown.iter().any(|own| owner(own) == Some(&node.name));
            !is_shown && inventory.machine(&node.name).is_none()
        };
        let asked: Vec<Seen> =
            join_all(state.control_planes().filter(is_unseen).map(&ask)).await.into_iter().flatten().collect();
        let files = inventory.hosts.values().flatten().flat_map(|machine| &machine.certificates.0);
        let known: Vec<&Certificate> =
            files.chain(asked.iter().map(|(_, own)| own)).map(|own| &own.certificate).collect();
        shown.retain(|certificate| !known.contains(&certificate));
        shown.iter().map(|own| expiry::seen(owner(own), SERVING, own.clone())).chain(asked).collect()
    }

    /// Adds what takes a login, and gives the repository keys. `is_up` is whether the inventory has come from the API.
    pub async fn machines(&self, targets: &[Target], inventory: &mut Inventory, is_up: bool) -> Vec<Expiry> {
        let (view, machines) = (self.view, self.view.machines);
        let known = targets.iter().filter(|target| !is_up || inventory.state.nodes.contains_key(&target.name));
        inventory.hosts =
            maintenance::machines(view, known.filter(|target| target.is_included()), &inventory.config, is_up).await;
        let ask = async |target: &Target| {
            let (login, name) = (&target.login, Some(&target.name));
            let apis =
                async { if target.is_control_plane() { machines.deprecated_apis(login).await.ok() } else { None } };
            let all = async { tokio::join!(machines.reboot_due(login), machines.repository_keys(login), apis) };
            let (reboot, keys, apis) = Scope::on(&target.name).over(all).await;
            let (reboot, keys) =
                (self.or_unseen("reboots", name, reboot), self.or_unseen("repository keys", name, keys));
            (target.name.clone(), reboot.flatten(), keys.unwrap_or_default(), apis.unwrap_or_default())
        };
        let is_right = |target: &&Target| {
            inventory
                .machine(&target.name)
                .is_some_and(|own| own.facts.mismatch(&target.name, &inventory.config, None).is_none())
        };
        let answers =
            stream::iter(targets.iter().filter(is_right).map(&ask)).buffered(HOSTS_AT_ONCE).collect::<Vec<_>>();
        let (answers, etcd) = tokio::join!(answers, async {
            if is_up { gather_facts::etcd(view, targets, inventory, &Progress::default()).await } else { None }
        });
        inventory.etcd = etcd;
        let mut all_keys = Vec::new();
        for (node, reboot, keys, apis) in answers {
            all_keys.extend(keys.into_iter().map(|(name, expiry)| Expiry {
                self_signed: false,
                expiry,
                node: Some(node.clone()),
                name,
            }));
            inventory
                .hosts
                .get_mut(&node)
                .into_iter()
                .flatten()
                .for_each(|machine| machine.deprecated_apis = apis.clone());
            inventory.reboots.extend(reboot.map(|reason| (node, reason)));
        }
        all_keys.sort();
        all_keys
    }

    /// What the first machine's own package source offers.
    pub async fn newest_patch(
        &self,
        targets: &[Target],
        inventory: &Inventory,
        of: Version,
    ) -> Result<Version, String> {
        let node =
            targets.iter().find(|target| inventory.machine(&target.name).is_some()).ok_or("no machine has answered")?;
        let minor = [Version { patch: 0, ..of }];
        let offers = Scope::on(&node.name).over(self.view.machines.offers(&node.login, &minor)).await;
        offers
            .map_err(|cause| cause.to_string())?
            .remove(&minor[0])
            .unwrap_or_else(|| Err("none is on offer".to_owned()))
    }
}
