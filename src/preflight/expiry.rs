//! The certificates and the repository keys that have expired, or soon will.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::fitness::renewal_hint;
use crate::model::host::certificate::Certificate;
use crate::model::host::renewal::{Installed, KUBELET_APPROVED, KUBELET_NAMED, KUBELET_SERVING, SOON};
use crate::model::output::checkup::Expiry;
use crate::model::output::{CLUSTER, Finding, Id, words};

/// The certificates that can be seen with no login.
pub const SERVING: &str = "the API's serving certificate";
pub const OWN: &str = "the kubeconfig's client certificate";
pub const CA: &str = "the cluster's ca.crt";

/// With the node that has it, if that is known.
pub type Seen = (Option<String>, Installed);

pub fn seen(node: Option<&String>, what: &str, certificate: Certificate) -> Seen {
    (node.cloned(), Installed { name: what.to_owned(), file: what.to_owned(), certificate })
}

/// One that comes with each login is meant to expire.
pub fn is_of_a_session(own: &Certificate, now: Timestamp) -> bool {
    own.expiry > now && own.expiry.duration_since(own.issued) < SignedDuration::from_hours(2 * 24)
}

fn when(expiry: Timestamp, now: Timestamp) -> String {
    let (date, left) = (expiry.strftime("%F %H:%M UTC"), expiry.duration_since(now));
    match (left.as_hours() + 12) / 24 {
        _ if expiry <= now => format!("expired at {date}"),
        0 => format!("expires at {date}"),
        days => format!("expires in {}, at {date}", words::count(days as usize, "day")),
    }
}

/// One finding for each node and way out. It names the first to expire, and lists the others.
pub fn certificates(all: &[Seen], now: Timestamp) -> Vec<Finding> {
    let mut due: BTreeMap<_, Vec<&Installed>> = BTreeMap::new();
    for (node, own) in all.iter().filter(|(_, own)| own.is_due(now)) {
        let hint = match &*own.name {
            OWN => "Get a new kubeconfig. If it is a copy of admin.conf, `kupgrade renew PLAN` saves a new one.",
            KUBELET_APPROVED => "Approve the kubelet's request for a new one: see `kubectl get csr`.",
            KUBELET_NAMED => "The kubelet's settings name it: issue a new one, and restart the kubelet.",
            _ => renewal_hint(&own.file),
        };
        due.entry((node, hint)).or_default().push(own);
    }
    let finding = |((node, hint), mut due): ((&Option<String>, &str), Vec<&Installed>)| {
        due.sort_by_key(|own| {
            (own.name == KUBELET_SERVING, !own.has_expired(now), own.name != SERVING, own.certificate.expiry)
        });
        let line = |own: &&Installed| format!("{} {}", own.file, when(own.certificate.expiry, now));
        due.dedup_by_key(|own| line(own));
        let id = if due[0].has_expired(now) { Id::CertificateExpired } else { Id::CertificateExpiring };
        let message = node.iter().fold(line(&due[0]), |line, node| format!("on {node}, {line}"));
        let finding = Finding::new(id, node.as_deref().unwrap_or(CLUSTER), message, hint);
        finding.with_details(due[1..].iter().map(line).collect()).uncertain_if(due[0].name == KUBELET_SERVING)
    };
    due.into_iter().map(finding).collect()
}

pub fn repository_keys(all: &[Expiry], now: Timestamp) -> impl Iterator<Item = Finding> {
    all.iter().filter(move |key| key.expiry.duration_since(now) < SOON).map(
        move |Expiry { expiry, node, name, .. }| {
            let node = node.as_deref().unwrap_or(CLUSTER);
            let message = format!("on {node}, the key for Kubernetes' repository in {name} {}", when(*expiry, now));
            let hint =
                "An upgrade renews it once it has expired. For updates before then, fetch the repository's key again.";
            Finding::new(Id::KeyExpiring, node, message, hint)
        },
    )
}
