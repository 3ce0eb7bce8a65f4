//! Looks at the machines for `configure`, `renew` and `check`. Nothing here can write.

use std::collections::BTreeMap;

use futures::future::join_all;
use futures::{StreamExt, stream};
use serde_json::json;

use super::gather_facts::{self, HOSTS_AT_ONCE};
use super::generate;
use crate::engine::prelude::*;
use crate::model::host::NoAccess;
use crate::model::host::drift::pod;
use crate::model::k8s::API_SERVER;
use crate::model::upgrade::{Machine, Version};
use crate::planner::{Standing, configure};

pub async fn look(view: View<'_>, plan: &Plan, targets: &[Target], inventory: &mut Inventory, progress: &Progress) {
    let configures = plan.kind() == RunKind::Configuration;
    // To tell a hand edit from a change to a ConfigMap takes all the nodes.
    let matters = |target: &&Target| {
        let is_known = inventory.state.nodes.contains_key(&target.name) || progress.is_unsettled(&target.name);
        is_known && !target.is_dead() && (configures || target.is_included() || target.is_control_plane())
    };
    inventory.hosts = machines(view, targets.iter().filter(matters), &inventory.config, configures).await;
    inventory.etcd = gather_facts::etcd(view, targets, inventory, progress).await;

    let is_stale = |target: &&Target| {
        let proxy = configure::proxy_on(&inventory.state, &target.name).filter(|pod| pod.ready);
        target.is_included() && proxy.is_some_and(|pod| configure::is_stale(pod, &inventory.config))
    };
    if let Some(node) = targets.iter().find(is_stale).filter(|_| configures && inventory.config.proxy.is_object()) {
        let tried = Scope::on(&node.name).over(view.machines.try_proxy(&node.login, &inventory.config.proxy)).await;
        inventory.proxy_refusal = tried.unwrap_or_default();
    }
}

/// Their facts and their certificates. If it `generates`, also what kubeadm would write there.
pub async fn machines(
    view: View<'_>,
    targets: impl Iterator<Item = &Target>,
    config: &ClusterConfig,
    generates: bool,
) -> BTreeMap<String, Result<Machine, NoAccess>> {
    let look = async |target: &Target| {
        let mut machine = Machine { facts: view.machines.facts(&target.login, config).await?, ..Machine::default() };
        if target.standing == Standing::Omitted || machine.facts.mismatch(&target.name, config, None).is_some() {
            return Ok(machine);
        }
        if generates {
            let generated = generate::base(view.machines, target, &machine.facts, config).await;
            machine.generated = generated.or_else(gather_facts::not_generated)?;
        }
        let read = view.machines.certificates(&target.login, config).await;
        machine.certificates = read.map_err(|fault| NoAccess::Unreachable(fault.to_string()))?.used_by(&machine.facts);
        Ok(machine)
    };
    let looks = targets.map(async |target| (target.name.clone(), Scope::on(&target.name).over(look(target)).await));
    stream::iter(looks).buffer_unordered(HOSTS_AT_ONCE).collect().await
}

/// As much of kubeadm-config as the machines show, and their version.
pub async fn config_of(view: View<'_>, nodes: impl Iterator<Item = &Target>) -> (ClusterConfig, Option<Version>) {
    let mut config = ClusterConfig::default();
    let read = async |node: &Target| Scope::on(&node.name).over(view.machines.facts(&node.login, &config)).await;
    let all: Vec<Facts> = join_all(nodes.map(&read)).await.into_iter().flatten().collect();
    let directory = all.iter().find_map(|facts| {
        pod::flag(facts.manifests.get(API_SERVER)?, "--service-account-signing-key-file")?.strip_suffix("/sa.key")
    });
    config.kubeadm = json!({ "apiVersion": "kubeadm.k8s.io/v1beta4", "kind": "ClusterConfiguration" });
    directory.into_iter().for_each(|directory| config.kubeadm["certificatesDir"] = json!(directory));
    config.ca_fingerprints =
        all.iter().map(|facts| facts.ca_fingerprints.clone()).find(|own| !own.is_empty()).unwrap_or_default();
    (config, all.iter().filter_map(|facts| facts.api_server_version.or(facts.kubeadm)).min())
}
