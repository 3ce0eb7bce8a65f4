//! A workload of the simulated cluster.

use crate::model::k8s::{Labels, WorkloadId};

#[derive(Clone, Debug)]
pub struct App {
    pub kind: &'static str,
    pub namespace: String,
    pub name: String,
    pub replicas: usize,
    pub start_millis: u64,
    /// Its PodDisruptionBudget's `maxUnavailable`, if it has one.
    pub budget: Option<usize>,
    /// If each of its pods has a volume: how long that stays attached once the pod has gone.
    pub detach_millis: Option<u64>,
}

impl App {
    pub fn new(kind: &'static str, namespace: &str, name: &str, replicas: usize) -> Self {
        Self {
            kind,
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            replicas,
            start_millis: 500,
            budget: None,
            detach_millis: None,
        }
    }

    pub fn id(&self) -> WorkloadId {
        WorkloadId::new(self.kind, &self.namespace, &self.name)
    }

    pub fn labels(&self) -> Labels {
        let (key, value) =
            if self.id() == WorkloadId::core_dns() { ("k8s-app", "kube-dns") } else { ("app", &*self.name) };
        Labels::from([(key.to_owned(), value.to_owned())])
    }
}
