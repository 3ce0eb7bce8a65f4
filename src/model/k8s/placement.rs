//! Which nodes a pod may run on, going by the node alone.

use super::node::{NodeMetadata, Taint};
use super::selector::{Labels, Selector};

/// Stands for the Node's name in a selector. No label can have this key.
pub const NAME_FIELD: &str = "field metadata.name";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Placement {
    pub node_selector: Selector,
    /// Required node affinity: if there are any terms, one of them must match.
    pub affinity: Vec<Selector>,
    pub tolerations: Vec<Toleration>,
}

/// What is absent matches anything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Toleration {
    pub key: Option<String>,
    pub value: Option<String>,
    pub effect: Option<String>,
}

impl Toleration {
    fn covers(&self, taint: &Taint) -> bool {
        let fits = |own: &Option<String>, other: &str| own.as_deref().is_none_or(|own| own == other);
        fits(&self.key, &taint.key)
            && fits(&self.value, taint.value.as_deref().unwrap_or_default())
            && fits(&self.effect, &taint.effect)
    }
}

impl Placement {
    pub fn selects(&self, name: &str, labels: &Labels) -> bool {
        self.node_selector.matches(labels) && any_term_selects(&self.affinity, name, labels)
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        taint.effect == "PreferNoSchedule" || self.tolerations.iter().any(|toleration| toleration.covers(taint))
    }

    /// Whether a new pod may go there. One that is there already may have come before a taint did.
    pub fn admits(&self, name: &str, metadata: &NodeMetadata) -> bool {
        self.selects(name, &metadata.labels) && metadata.taints.iter().all(|taint| self.tolerates(taint))
    }
}

/// A required node affinity. With no terms, it selects every node.
pub fn any_term_selects(terms: &[Selector], name: &str, labels: &Labels) -> bool {
    let value_of = |key: &str| if key == NAME_FIELD { Some(name) } else { labels.get(key).map(String::as_str) };
    terms.is_empty() || terms.iter().any(|term| term.matches_by(value_of))
}
