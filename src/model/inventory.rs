//! Everything that is observed before a run: the input of the findings and of the route.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::cluster::ClusterState;
use super::config::ClusterConfig;
use super::host::{Facts, Generated, NoAccess, Supply};
use super::quorum::Members;
use super::version::Version;

#[derive(Clone, Debug, Default)]
pub struct Inventory {
    pub state: Rc<ClusterState>,
    pub config: ClusterConfig,
    /// By Node name, for each machine that the run would log in to.
    pub hosts: BTreeMap<String, Result<Machine, NoAccess>>,
    /// Absent where etcd is external, or no control plane could be asked.
    pub etcd: Option<Result<Members, String>>,
    /// What the run needs of the API and may not do, such as `delete nodes`.
    pub denied: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Machine {
    pub facts: Facts,
    pub generated: Generated,
    pub supply: Supply,
}

impl Inventory {
    /// The oldest running API server. `kubeadm-config` is no guide: it moves first.
    pub fn starting_version(&self) -> Version {
        self.state.api_servers().map(|(_, version)| version).min().unwrap_or(self.config.server_version)
    }

    pub fn machine(&self, node: &str) -> Option<&Machine> {
        self.hosts.get(node)?.as_ref().ok()
    }
}
