//! Everything that is gathered before a run: the input of the findings and of the execution plan.

use std::collections::BTreeMap;
use std::rc::Rc;

use jiff::Timestamp;

use super::etcd::SafePatches;
use super::stored_apis::StoredApis;
use super::version::Version;
use crate::model::host::drift::addons::Addons;
use crate::model::host::facts::{DeprecatedApi, Facts, Generated, ImageSearch, Manifests, NoAccess, Supply};
use crate::model::host::renewal::Certificates;
use crate::model::k8s::cluster::ClusterState;
use crate::model::k8s::config::ClusterConfig;
use crate::model::k8s::placement;
use crate::model::k8s::quorum::Members;
use crate::model::k8s::selector::{Labels, Selector};

#[derive(Clone, Debug, Default)]
pub struct Inventory {
    pub state: Rc<ClusterState>,
    pub config: ClusterConfig,
    /// By Node name, for each machine that the run would log in to.
    pub hosts: BTreeMap<String, Result<Machine, NoAccess>>,
    /// Absent where etcd is external, or no control plane could be asked.
    pub etcd: Option<Result<Members, String>>,
    /// For an etcd that has to move to a later patch first.
    pub etcd_image: ImageSearch,
    /// The image that etcd gets in place of kubeadm's, because the next stop will need that patch.
    pub early_etcd: Option<String>,
    /// For `check`, and with `reboot: if-needed`: why a node has to be rebooted.
    pub reboots: BTreeMap<String, String>,
    /// What kube-proxy says against its ConfigMap, for `configure`.
    pub proxy_refusal: Option<String>,
    pub stored_apis: StoredApis,
    /// For `check`: those of whichever API server has answered.
    pub deprecated_apis: Vec<DeprecatedApi>,
    /// What the run needs of the API and may not do, such as `delete nodes`.
    pub denied: Vec<String>,
    /// Bound volumes, by their claims' `namespace/name`.
    pub volumes: BTreeMap<String, Volume>,
    pub webhooks: Vec<Webhook>,
    pub now: Timestamp,
    pub trial: Trial,
}

/// What the target's kubeadm, and the API server, have made of the upgrade on one control plane.
#[derive(Clone, Debug, Default)]
pub struct Trial {
    pub node: String,
    pub manifests: Manifests,
    pub addons: Addons,
    /// Why it could not all be tried.
    pub failure: Option<String>,
    pub kubeadm_refusal: Option<String>,
    pub api_refusals: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Volume {
    pub name: String,
    /// The nodes that can mount it: any, if this is empty.
    pub affinity: Vec<Selector>,
    /// Whether it is a path on a machine. A CSI driver's local disk shows only in the affinity.
    pub local: bool,
}

impl Volume {
    pub fn is_mountable_on(&self, name: &str, labels: &Labels) -> bool {
        placement::any_term_selects(&self.affinity, name, labels)
    }
}

/// An admission webhook that fails closed, and the Service behind it.
#[derive(Clone, Debug)]
pub struct Webhook {
    pub name: String,
    pub namespace: String,
    pub service: String,
    pub selector: Selector,
}

#[derive(Clone, Debug, Default)]
pub struct Machine {
    pub facts: Facts,
    pub generated: Generated,
    pub supply: Supply,
    pub deprecated_apis: Vec<DeprecatedApi>,
    /// For `renew` and `check`.
    pub certificates: Certificates,
}

impl Inventory {
    /// A control plane node that has no key for the cluster's CA.
    pub fn keyless_control_plane(&self) -> Option<&String> {
        self.hosts.iter().find(|(_, host)| host.as_ref().is_ok_and(|own| own.facts.external_ca)).map(|(name, _)| name)
    }

    /// The oldest running API server. `kubeadm-config` is no guide: it moves first.
    pub fn starting_version(&self) -> Version {
        self.state.api_servers().map(|(_, version)| version).min().unwrap_or(self.config.server_version)
    }

    /// The etcd that comes with a release: by the cluster's own choice, the target kubeadm's word or,
    /// where no machine could be asked, the first that the minor shipped with.
    pub fn etcd_of(&self, kubernetes: Version) -> Version {
        let named = || self.hosts.values().flatten().find_map(|machine| machine.supply.etcd);
        let early = self.early_etcd.as_deref().and_then(Version::of_image);
        self.config.pinned_etcd().or(early).or_else(named).unwrap_or(kubernetes.first_etcd())
    }

    pub fn has_unhealthy_member(&self, node: &str) -> bool {
        let mut members = self.etcd.iter().flatten().flat_map(|members| &members.0);
        members.any(|member| member.name == node && member.trouble.is_some())
    }

    /// By what the members run, whatever their images' tags say.
    pub fn oldest_etcd(&self) -> Option<Version> {
        self.etcd.as_ref()?.as_ref().ok()?.0.iter().filter_map(|member| member.version).min()
    }

    /// Those that etcd has yet to reach before it may move to that of `kubernetes`.
    pub fn etcd_patches_before(&self, kubernetes: Version) -> Option<SafePatches> {
        let oldest = self.oldest_etcd().filter(|_| self.starting_version() != kubernetes)?;
        SafePatches::between(oldest, self.etcd_of(kubernetes))
    }

    /// Those that etcd would have yet to reach after the stop `first`, before it may move to that of `next`.
    pub fn etcd_patches_between(&self, first: Version, next: Version) -> Option<SafePatches> {
        let oldest = self.oldest_etcd().filter(|_| self.config.pinned_etcd().is_none())?.max(self.etcd_of(first));
        SafePatches::between(oldest, next.first_etcd())
    }

    /// Whether some control plane or kubelet is cut off by a certificate's date.
    pub fn has_expired(&self) -> bool {
        let mut all = self.hosts.values().flatten().map(|machine| &machine.certificates);
        all.any(|own| own.has_expired(self.now) || own.kubelet_has_expired(self.now))
    }

    pub fn machine(&self, node: &str) -> Option<&Machine> {
        self.hosts.get(node)?.as_ref().ok()
    }
}
