//! Which volumes have their data on a node's own machine.

use super::node::Node;
use super::pod::Pod;
use crate::model::upgrade::inventory::{Inventory, Volume};

/// Each with its claim's `namespace/name`.
pub fn on<'a>(inventory: &'a Inventory, node: &'a Node) -> impl Iterator<Item = (&'a String, &'a Volume)> {
    let state = &inventory.state;
    inventory.volumes.iter().filter(move |(claim, volume)| {
        let selects = |node: &Node| volume.is_mountable_on(&node.name, &node.metadata.labels);
        let is_a_place = |key: &str| ["zone", "region", "rack"].iter().any(|place| key.contains(place));
        let names_a_node =
            || volume.affinity.iter().flat_map(|term| &term.0).any(|requirement| !is_a_place(&requirement.key));
        let is_local =
            || volume.local || (names_a_node() && state.nodes.values().filter(|node| selects(node)).nth(1).is_none());
        let is_mounted = || {
            let mounts = |pod: &Pod| pod.claims.iter().any(|own| **claim == format!("{}/{own}", pod.namespace));
            state.pods.on(&node.name).any(mounts)
        };
        if volume.affinity.is_empty() { volume.local && is_mounted() } else { selects(node) && is_local() }
    })
}
