//! What a pod asks of a node, beyond the node's labels and taints.

use std::collections::BTreeMap;

use super::placement::Placement;
use super::pod::Pod;
use super::selector::Selector;

/// Amounts by resource, in thousandths.
pub type Resources = BTreeMap<String, u128>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Demand {
    pub placement: Placement,
    pub requests: Resources,
    pub host_ports: Vec<String>,
    pub near: Vec<PodTerm>,
    pub apart: Vec<PodTerm>,
    pub priority: i32,
    /// A rule of its scheduling that kupgrade does not follow.
    pub unjudged: Option<&'static str>,
}

/// A required affinity, or anti-affinity, to other pods.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodTerm {
    pub selector: Selector,
    /// Empty means every namespace.
    pub namespaces: Vec<String>,
    pub topology_key: String,
}

impl PodTerm {
    pub fn matches(&self, pod: &Pod) -> bool {
        (self.namespaces.is_empty() || self.namespaces.contains(&pod.namespace)) && self.selector.matches(&pod.labels)
    }
}

/// A Kubernetes quantity, such as `250m`, `1.5Gi` or `1e3`, in thousandths.
pub fn quantity(text: &str) -> Option<u128> {
    const SUFFIXES: [(&str, f64); 15] = [
        ("Ki", 1024.0),
        ("Mi", 1_048_576.0),
        ("Gi", 1_073_741_824.0),
        ("Ti", 1_099_511_627_776.0),
        ("Pi", 1_125_899_906_842_624.0),
        ("Ei", 1_152_921_504_606_846_976.0),
        ("n", 1e-9),
        ("u", 1e-6),
        ("m", 1e-3),
        ("k", 1e3),
        ("M", 1e6),
        ("G", 1e9),
        ("T", 1e12),
        ("P", 1e15),
        ("E", 1e18),
    ];
    let (number, scale) =
        SUFFIXES.iter().find_map(|(suffix, scale)| Some((text.strip_suffix(suffix)?, *scale))).unwrap_or((text, 1.0));
    Some((number.parse::<f64>().ok()? * scale * 1000.0).round() as u128)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_in_every_notation() {
        let read = ["250m", "2", "1.5Ki", "1e3", "1M", "lots"].map(quantity);
        assert_eq!(read, [Some(250), Some(2000), Some(1_536_000), Some(1_000_000), Some(1_000_000_000), None]);
    }
}
