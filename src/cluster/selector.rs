//! From the API's label and node selectors to the model's.

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::model::k8s::{NAME_FIELD, Requirement, Selector, Test};

pub fn selector(selector: LabelSelector) -> Selector {
    let mut converted = Selector::equal_to(&selector.match_labels.unwrap_or_default());
    let expressions = selector.match_expressions.into_iter().flatten();
    converted.0.extend(expressions.map(|own| requirement(own.key, &own.operator, own.values)));
    converted
}

pub fn node_terms(selector: &core::NodeSelector) -> Vec<Selector> {
    let term = |term: &core::NodeSelectorTerm| {
        let labels = term.match_expressions.iter().flatten().map(|expression| (expression.key.clone(), expression));
        let fields = term.match_fields.iter().flatten().map(|expression| (NAME_FIELD.to_owned(), expression));
        Selector(labels.chain(fields).map(|(key, own)| requirement(key, &own.operator, own.values.clone())).collect())
    };
    selector.node_selector_terms.iter().map(term).collect()
}

fn requirement(key: String, operator: &str, values: Option<Vec<String>>) -> Requirement {
    let values = values.unwrap_or_default();
    let test = match (operator, values.first().and_then(|value| value.parse().ok())) {
        ("NotIn", _) => Test::NotIn(values),
        ("Exists", _) => Test::Exists,
        ("DoesNotExist", _) => Test::DoesNotExist,
        ("Gt", Some(bound)) => Test::Above(bound),
        ("Lt", Some(bound)) => Test::Below(bound),
        _ => Test::In(values),
    };
    Requirement { key, test }
}
