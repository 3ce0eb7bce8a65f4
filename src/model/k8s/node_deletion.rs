//! What other projects' controllers destroy when a Node is deleted.

use super::local_volumes;
use super::node::Node;
use crate::model::upgrade::inventory::{Inventory, Volume};

struct Controller {
    name: &'static str,
    sign: Sign,
    destroys_machine: bool,
    /// Which of the node's local volumes it destroys.
    destroys: fn(&Volume) -> bool,
}

enum Sign {
    Finalizer(&'static [&'static str]),
    Annotation(&'static str),
    /// A part of its workload's image or name, for one that leaves no mark on a Node.
    Workload(&'static str),
}

const CONTROLLERS: &[Controller] = &[
    Controller {
        name: "TopoLVM",
        sign: Sign::Finalizer(&["topolvm.io/node", "topolvm.cybozu.com/node"]),
        destroys_machine: false,
        destroys: |volume| volume.affinity.iter().flat_map(|term| &term.0).any(|own| own.key.contains("topolvm")),
    },
    Controller {
        name: "Karpenter",
        sign: Sign::Finalizer(&["karpenter.sh/termination"]),
        destroys_machine: true,
        destroys: |_| true,
    },
    Controller {
        name: "a MachineHealthCheck of Cluster API",
        sign: Sign::Annotation("cluster.x-k8s.io/machine"),
        destroys_machine: true,
        destroys: |_| true,
    },
    Controller {
        name: "the local static provisioner's cleanup controller",
        sign: Sign::Workload("local-volume-node-cleanup"),
        destroys_machine: false,
        destroys: |volume| volume.local && !volume.affinity.is_empty(),
    },
    Controller {
        name: "local-pv-cleaner",
        sign: Sign::Workload("local-pv-cleaner"),
        destroys_machine: false,
        destroys: |volume| !volume.affinity.is_empty(),
    },
];

/// What one controller would destroy.
pub struct Loss<'a> {
    pub controller: &'static str,
    pub machine: bool,
    /// By claim. A controller that has marked the Node counts with none: it may make one there at any time.
    pub volumes: Vec<(&'a String, &'a Volume)>,
}

pub struct NodeDeletion<'a> {
    inventory: &'a Inventory,
    controllers: Vec<&'static Controller>,
}

impl<'a> NodeDeletion<'a> {
    pub fn new(inventory: &'a Inventory) -> Self {
        let may_run = |controller: &&Controller| match controller.sign {
            Sign::Workload(word) => inventory.state.workloads.values().any(|workload| {
                workload.replicas > 0 && (workload.image.contains(word) || workload.id.object().contains(word))
            }),
            _ => true,
        };
        Self { inventory, controllers: CONTROLLERS.iter().filter(may_run).collect() }
    }

    pub fn losses(&self, node: &'a Node) -> Vec<Loss<'a>> {
        let loss = |controller: &&Controller| {
            let is_marked = match controller.sign {
                Sign::Finalizer(names) => {
                    node.finalizers.iter().any(|own| names.contains(&own.as_str())).then_some(true)?
                }
                Sign::Annotation(key) => node.metadata.annotations.contains_key(key).then_some(true)?,
                Sign::Workload(_) => false,
            };
            let volumes: Vec<_> =
                local_volumes::on(self.inventory, node).filter(|(_, volume)| (controller.destroys)(volume)).collect();
            (is_marked || !volumes.is_empty()).then_some(Loss {
                controller: controller.name,
                machine: controller.destroys_machine,
                volumes,
            })
        };
        self.controllers.iter().filter_map(loss).collect()
    }
}

/// Such a finalizer does not hold a Node for long: its controller removes it when it has done.
pub fn is_known_finalizer(finalizer: &str) -> bool {
    CONTROLLERS.iter().any(|controller| matches!(controller.sign, Sign::Finalizer(names) if names.contains(&finalizer)))
}
