//! What `renew` refuses, and what it leaves as it is.

use std::collections::BTreeMap;

use super::{fitness, hosts};
use crate::model::host::renewal::{Installed, KUBELET_APPROVED, KUBELET_NAMED};
use crate::model::output::{Finding, Id, words};
use crate::model::upgrade::Inventory;
use crate::planner::{Standing, Target, renew};

const EXTERNAL_CA: &str = "Run `kubeadm certs generate-csr` there, have your CA sign the requests, put the certificates in place, and restart the static pods. If another control plane has the key, copy it from there instead.";

pub fn check(targets: &[Target], inventory: &Inventory) -> Vec<Finding> {
    let mut findings = Vec::new();
    for target in targets.iter().filter(|target| target.standing != Standing::Omitted) {
        let name = &target.name;
        let machine = match inventory.hosts.get(name) {
            Some(Ok(machine)) if target.is_control_plane() && target.is_included() => machine,
            Some(Err(cause)) if !target.is_control_plane() => {
                let finding = hosts::no_access(target, cause).uncertain();
                findings.push(finding.with_details(vec!["its kubelet keeps the certificates that it has".to_owned()]));
                continue;
            }
            _ => continue,
        };
        let certificates = &machine.certificates;
        // An external etcd's client certificate is that etcd's affair.
        let is_kubeadms =
            |ca: &&Installed| ca.is_ca() && (ca.name != "etcd/ca" || certificates.get("etcd/server").is_some());
        for ca in certificates.0.iter().filter(is_kubeadms) {
            let (message, hint) = match machine.facts.ca_keys.contains(&ca.name) {
                false => (format!("{name} has no key for {}, so that CA is external", ca.file), EXTERNAL_CA),
                true if ca.has_expired(inventory.now) => (
                    format!(
                        "{name}'s {} expired at {:.0}, so nothing that it signs is trusted",
                        ca.file, ca.certificate.expiry
                    ),
                    fitness::renewal_hint(&ca.file),
                ),
                true => continue,
            };
            findings.push(Finding::new(Id::CannotRenew, name, message, hint));
        }
        if certificates.get("ca").is_none() {
            let message = format!("{name} has no {}/ca.crt", inventory.config.certificates_dir());
            findings.push(Finding::new(
                Id::CannotRenew,
                name,
                message,
                "Check that it is a control plane, and its `host`.",
            ));
        }
    }
    findings
}

pub fn notes(targets: &[Target], inventory: &Inventory) -> Vec<String> {
    let mut notes = Vec::new();
    let machines = targets.iter().filter(|target| target.is_included());
    let (mut unapproved, mut others) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for (name, machine) in machines.filter_map(|target| Some((&target.name, inventory.machine(&target.name)?))) {
        let is_left = |own: &&Installed| renew::due(machine, inventory.now).all(|due| due.name != own.name);
        let cas = machine.certificates.0.iter().filter(|own| own.is_ca() && own.is_due(inventory.now));
        let named = machine.certificates.get(KUBELET_NAMED).filter(|own| own.is_due(inventory.now));
        for own in machine.certificates.of_control_plane().filter(is_left).chain(cas).chain(named) {
            let why = match own {
                _ if own.is_ca() => "it is a CA",
                _ if own.is_kubelets() => "the kubelet's settings name it",
                _ => "another CA has signed it",
            };
            others.entry((&own.file, why, own.certificate.expiry.strftime("%F").to_string())).or_default().push(name);
        }
        unapproved
            .extend(machine.certificates.get(KUBELET_APPROVED).filter(|own| own.is_due(inventory.now)).map(|_| name));
    }
    for ((file, why, expiry), names) in others {
        notes.push(format!("{file} on {} stays as it is, since {why}. It lasts until {expiry}.", words::some(names)));
    }
    if targets.iter().any(|target| target.is_control_plane() && target.is_included()) {
        notes.push(
            "Any other container that mounts one of these files by itself, such as kube-vip, restarts too.".to_owned(),
        );
    }
    if !unapproved.is_empty() {
        let names = words::some(unapproved);
        notes.push(format!("The kubelet's serving certificate is due on {names}, and a new one needs approval: see `kubectl get csr`, or add `approveServingCertificates: true` to the plan."));
    }
    notes
}
