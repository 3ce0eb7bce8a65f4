//! Whether the cluster outlives the reset of a control plane.

use std::net::IpAddr;

use super::case::Case;
use super::nodes;
use crate::model::host::Facts;
use crate::model::k8s::Node;
use crate::model::k8s::config::api_host_and_port;
use crate::model::output::{Finding, Id};
use crate::model::upgrade::Strategy;
use crate::planner::Target;

pub fn check(case: &Case<'_>) -> Vec<Finding> {
    let replaced = case.upcoming().filter(|(target, node)| {
        target.is_control_plane() && node.role() == target.role() && target.strategy() != Strategy::InPlace
    });
    let staying = case.inventory.state.control_planes().filter(|node| !case.is_excused(&node.name)).count();
    let returns = |target: &&Target| {
        target.is_control_plane()
            && case.is_excused(&target.name)
            && (!target.is_dead() || target.strategy() == Strategy::NewMachine)
    };
    let sole = staying + case.execution.due().filter(returns).count() == 1;
    let finding = |target: &Target, node: &Node| {
        let name = &node.name;
        if sole && target.strategy() == Strategy::Replace {
            let message = format!("{name} is the only control plane, and a reset would erase the cluster");
            let may_be_replaced = dependence(case, node).is_none() && case.plan.wanted.len() == 1;
            let otherwise = if may_be_replaced { " Or give it a `replacement`." } else { "" };
            return Some(Finding::new(Id::LastControlPlane, name, message, nodes::in_place_hint(target) + otherwise));
        }
        let hint = nodes::in_place_hint(target)
            + " Or put a load balancer or a virtual IP in front of the API servers, and point `controlPlaneEndpoint`, cluster-info, kube-proxy and every kubeconfig at it.";
        let message = format!("{name} cannot be replaced: {}", dependence(case, node)?);
        Some(Finding::new(Id::NoStableEndpoint, name, message, hint))
    };
    replaced.filter_map(|(target, node)| finding(target, node)).collect()
}

/// Something that would lose the API with this node.
fn dependence(case: &Case<'_>, node: &Node) -> Option<String> {
    let config = &case.inventory.config;
    let Some(endpoint) = config.endpoint() else { return Some("the cluster has no `controlPlaneEndpoint`".to_owned()) };
    let own = case.inventory.machine(&node.name).map(|machine| &machine.facts);
    let listens = own.and_then(|facts| facts.control_plane.as_ref());
    let is_own = |ip: &str| {
        node.has_address(ip)
            || listens.is_some_and(|listens| listens.advertise_address == ip && node.internal_ips.is_empty())
    };
    let leads_here = |url: &str, seen_from: Option<&Facts>, loopback: bool| {
        let (host, port) = api_host_and_port(url);
        let is_local = |ip: &str| {
            loopback
                && ip.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
                && listens.is_some_and(|listens| port == listens.port)
        };
        match seen_from.and_then(|facts| facts.resolves.get(host)).filter(|ips| !ips.is_empty()) {
            Some(ips) => ips.iter().all(|ip| is_own(ip) || is_local(ip)),
            None => is_own(host) || is_local(host),
        }
    };
    let shared = [
        ("`controlPlaneEndpoint`", Some(endpoint), true),
        ("cluster-info", Some(&*config.join_server), true),
        ("kube-proxy", config.proxy_server.as_deref(), false),
    ];
    let mut urls = shared.into_iter().filter_map(|(user, url, loopback)| Some((user, url?, loopback)));
    if let Some((user, url, _)) = urls.find(|(_, url, loopback)| leads_here(url, own, *loopback)) {
        return Some(format!("{user} names {url}, which is that node's own address"));
    }
    if !config.own_server_ips.is_empty() && config.own_server_ips.iter().all(|ip| is_own(ip)) {
        return Some(format!("kupgrade's kubeconfig names {}, which is that node's own address", config.own_server));
    }
    case.inventory.hosts.keys().filter(|other| **other != node.name).find_map(|other| {
        let facts = &case.inventory.machine(other)?.facts;
        let url = facts.kubelet_server.as_ref().filter(|url| leads_here(url, Some(facts), false))?;
        Some(format!("{other}'s kubelet uses {url}, which is that node's own address"))
    })
}
