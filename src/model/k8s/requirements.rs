//! What a pod asks of a node, beyond the node's labels and taints.

use std::collections::BTreeMap;

use super::placement::Placement;
use super::selector::Selector;

/// Amounts by resource, in thousandths.
pub type Resources = BTreeMap<String, u128>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodRequirements {
    pub placement: Placement,
    pub requests: Resources,
    pub host_ports: Vec<String>,
    pub near: Vec<PodTerm>,
    pub apart: Vec<PodTerm>,
    pub priority: i32,
    /// A rule of its scheduling that kupgrade does not follow.
    pub unchecked_rule: Option<&'static str>,
}

/// A required affinity, or anti-affinity, to other pods.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodTerm {
    pub selector: Selector,
    /// Empty means every namespace.
    pub namespaces: Vec<String>,
    pub topology_key: String,
}

/// A Kubernetes quantity, such as `250m`, `1.5Gi` or `1e3`, in thousandths.
pub fn quantity(text: &str) -> Option<u128> {
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].into_iter().zip(1..).map(|(own, n)| (own, 1024f64.powi(n)));
    let decimal = ["n", "u", "m", "k", "M", "G", "T", "P", "E"]
        .into_iter()
        .zip([1e-9, 1e-6, 1e-3, 1e3, 1e6, 1e9, 1e12, 1e15, 1e18]);
    let (number, scale) = binary
        .chain(decimal)
        .find_map(|(suffix, scale)| Some((text.strip_suffix(suffix)?, scale)))
        .unwrap_or((text, 1.0));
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
