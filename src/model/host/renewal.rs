//! The certificates that a machine has, and which of them `renew` is for.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::certificate::Certificate;
use super::facts::Facts;

/// Anything that expires within this needs attention.
pub const SOON: SignedDuration = SignedDuration::from_hours(30 * 24);
pub const KUBELET_CLIENT: &str = "kubelet-client";
/// One that the kubelet has signed itself, and one that the cluster has.
pub const KUBELET_SERVING: &str = "kubelet-serving";
pub const KUBELET_APPROVED: &str = "kubelet-approved";
/// One at the same place that the kubelet is told to use, and so would not make again.
pub const KUBELET_NAMED: &str = "kubelet-named";
/// With any of these expired, a control plane serves nobody.
const VITAL: [&str; 4] = ["apiserver", "apiserver-etcd-client", "etcd/server", "etcd/peer"];

#[derive(Clone, Debug, Default)]
pub struct Installed {
    /// Its path below the certificates' directory less `.crt`, a kubeconfig's name, or one of the kubelet's.
    pub name: String,
    pub file: String,
    pub certificate: Certificate,
}

/// A row of the table that `renew` shows.
#[derive(Clone, Debug, Serialize)]
pub struct Dates {
    pub node: String,
    pub file: String,
    pub before: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<Timestamp>,
}

impl Installed {
    pub fn is_ca(&self) -> bool {
        self.name.ends_with("ca")
    }

    pub fn is_kubelets(&self) -> bool {
        self.name.starts_with("kubelet-")
    }

    pub fn is_vital(&self) -> bool {
        VITAL.contains(&&*self.name)
    }

    /// The name of the CA that kubeadm signs it with.
    pub fn signer(&self) -> &'static str {
        match &self.name {
            name if name.contains("etcd") => "etcd/ca",
            name if name.starts_with("front-proxy") => "front-proxy-ca",
            _ => "ca",
        }
    }

    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.certificate.expiry <= now
    }

    /// A kubelet rotates a certificate by itself, however short its life, before the last tenth of it.
    pub fn is_due(&self, now: Timestamp) -> bool {
        let Certificate { issued, expiry, .. } = self.certificate;
        let rotates = self.file.ends_with("-current.pem");
        expiry.duration_since(now) < if rotates { SOON.min(expiry.duration_since(issued) / 10) } else { SOON }
    }
}

/// By keyring, when the last of its keys for Kubernetes' repository expires; or why that cannot be told.
pub type RepositoryKeys = Result<BTreeMap<String, Timestamp>, String>;

/// All that one machine has.
#[derive(Clone, Debug, Default)]
pub struct Certificates(pub Vec<Installed>);

impl Certificates {
    pub fn get(&self, name: &str) -> Option<&Installed> {
        self.0.iter().find(|own| own.name == name)
    }

    /// The control plane's own, but for its CAs.
    pub fn of_control_plane(&self) -> impl Iterator<Item = &Installed> {
        self.0.iter().filter(|own| !own.is_ca() && !own.is_kubelets())
    }

    /// Those of them that kubeadm can renew. It would put its own CA in the place of any other.
    pub fn renewable<'a>(&'a self, ca_keys: &'a BTreeSet<String>) -> impl Iterator<Item = &'a Installed> {
        self.of_control_plane().filter(|own| {
            let ca = self.get(own.signer()).filter(|ca| ca_keys.contains(&ca.name));
            ca.is_some_and(|ca| ca.certificate.common_name == own.certificate.issuer)
        })
    }

    /// Those of the kubelet's that are due, and that need nobody's approval.
    pub fn of_kubelet_due(&self, now: Timestamp) -> impl Iterator<Item = &Installed> {
        [KUBELET_CLIENT, KUBELET_SERVING]
            .into_iter()
            .filter_map(|name| self.get(name))
            .filter(move |own| own.is_due(now))
    }

    /// As they are to that machine's kubelet.
    pub fn used_by(mut self, facts: &Facts) -> Self {
        for own in self.0.iter_mut().filter(|own| own.name == KUBELET_SERVING && facts.names_serving_certificate()) {
            KUBELET_NAMED.clone_into(&mut own.name);
        }
        self
    }

    pub fn kubelet_has_expired(&self, now: Timestamp) -> bool {
        self.get(KUBELET_CLIENT).is_some_and(|own| own.has_expired(now))
    }

    /// Of the control plane's own.
    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.of_control_plane().any(|own| own.has_expired(now))
    }
}
