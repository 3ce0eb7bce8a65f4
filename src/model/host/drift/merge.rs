//! The three-way merge.

use serde_json::{Map, Value};

use super::document::{Items, field, is_command, item, items, keys, list, same};

/// A place at which `live` is neither what kubeadm wrote nor what it is to write.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub path: String,
    pub base: Value,
    pub live: Value,
    pub new: Value,
}

type Resolve<'a> = &'a mut dyn FnMut(Change) -> Value;

/// `new`, with whatever `resolve` gives at each place that has been edited.
pub fn merge(base: &Value, live: &Value, new: &Value, resolve: Resolve<'_>) -> Value {
    at("", base, live, new, resolve)
}

fn at(path: &str, base: &Value, live: &Value, new: &Value, resolve: Resolve<'_>) -> Value {
    if same(path, live, new) {
        return live.clone();
    }
    if same(path, base, live) {
        return new.clone();
    }
    if let (Some(base), Some(live), Some(new)) = (items(path, base), items(path, live), items(path, new)) {
        return by_name(path, &base, &live, &new, resolve);
    }
    // Of an item that two sides have added, or that one has removed, no half would be valid.
    let is_added_to = base.is_null() && !path.ends_with(']') && (new.is_object() || new.is_null());
    if live.as_object().is_some_and(|fields| !fields.is_empty() || !base.is_null())
        && (is_added_to || (base.is_object() && new.is_object()))
    {
        let merged = |key: &String| (key.clone(), at(&field(path, key), &base[key], &live[key], &new[key], resolve));
        let fields: Map<_, _> =
            keys([base, live, new]).into_iter().map(merged).filter(|(_, value)| !value.is_null()).collect();
        return if fields.is_empty() && new.is_null() { Value::Null } else { Value::Object(fields) };
    }
    resolve(Change { path: path.to_owned(), base: base.clone(), live: live.clone(), new: new.clone() })
}

/// In the live order, on which an environment variable may depend.
fn by_name(path: &str, base: &Items, live: &Items, new: &Items, resolve: Resolve<'_>) -> Value {
    let mut names: Vec<&String> = Vec::new();
    for (name, _) in live.iter().chain(new).chain(base) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    let mut merged = Vec::new();
    for name in names {
        match at(&format!("{path}[{name}]"), item(base, name), item(live, name), item(new, name), resolve) {
            Value::Null => {}
            words if is_command(path) => merged.extend_from_slice(list(&words)),
            one => merged.push(one),
        }
    }
    if merged.is_empty() { Value::Null } else { Value::Array(merged) }
}
