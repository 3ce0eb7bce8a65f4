//! Reads Kubernetes' documents as Kubernetes does: lists by their items' names, and defaults as unset.
//!
//! A path is written `spec.containers[etcd].command[--data-dir]`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Map, Value, json};

/// The end of a path, and the value there that means the same as none, as JSON.
#[rustfmt::skip]
const DEFAULTS: &[(&str, &str)] = &[
    (".readOnly", "false"), (".hostNetwork", "false"), (".hostPID", "false"), (".hostIPC", "false"),
    (".initialDelaySeconds", "0"), (".periodSeconds", "10"), (".timeoutSeconds", "1"), (".successThreshold", "1"),
    (".failureThreshold", "3"), (".scheme", r#""HTTP""#), (".protocol", r#""TCP""#), (".defaultMode", "420"),
    (".fieldRef.apiVersion", r#""v1""#), (".terminationMessagePath", r#""/dev/termination-log""#),
    (".terminationMessagePolicy", r#""File""#), (".restartPolicy", r#""Always""#), (".dnsPolicy", r#""ClusterFirst""#),
    (".schedulerName", r#""default-scheduler""#), (".terminationGracePeriodSeconds", "30"),
    (".revisionHistoryLimit", "10"), (".progressDeadlineSeconds", "600"), (".strategy.rollingUpdate.maxSurge", r#""25%""#),
    (".updateStrategy.rollingUpdate.maxSurge", "0"), (".updateStrategy.rollingUpdate.maxUnavailable", "1"),
    ("spec.type", r#""ClusterIP""#), (".sessionAffinity", r#""None""#), (".internalTrafficPolicy", r#""Cluster""#),
    (".apiGroup", r#""rbac.authorization.k8s.io""#),
    ("logging.flushFrequency", "0"), ("logging.verbosity", "0"), (".infoBufferSize", r#""0""#), ("readOnlyPort", "0"),
    ("podsPerCore", "0"), ("protectKernelDefaults", "false"), ("serverTLSBootstrap", "false"),
    ("rotateCertificates", "false"), ("kernelMemcgNotification", "false"), ("enableContentionProfiling", "false"),
];
/// In these, an empty string is a value.
const FREE_TEXT: [&str; 5] = [".labels.", ".annotations.", ".nodeSelector.", "data.", "resolvConf"];

pub type Items = Vec<(String, Value)>;

pub fn field(path: &str, key: &str) -> String {
    if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") }
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn keys<'a>(objects: impl IntoIterator<Item = &'a Value>) -> BTreeSet<&'a String> {
    objects.into_iter().filter_map(Value::as_object).flat_map(Map::keys).collect()
}

pub fn is_command(path: &str) -> bool {
    path.ends_with("].command") || path.ends_with("].args")
}

/// The items of a list that merges by name. A flag's item is the list of its words, over all its uses.
pub fn items(path: &str, value: &Value) -> Option<Items> {
    if !value.is_array() && !value.is_null() {
        return None;
    }
    if is_command(path) {
        return Some(flags(list(value)));
    }
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let name: &dyn Fn(&Value) -> String = match path.rsplit('.').next()? {
        "containers" | "initContainers" | "env" | "volumes" | "volumeMounts" | "imagePullSecrets" | "subjects" => {
            &|item| text(&item["name"])
        }
        "ports" => &|item| {
            let number = item.get("containerPort").unwrap_or(&item["port"]);
            format!("{number}/{}", item["protocol"].as_str().unwrap_or("TCP"))
        },
        "tolerations" => &|item| ["key", "effect"].map(|key| item[key].as_str().unwrap_or("*")).join(":"),
        "rules" => &|item| list(&item["resources"]).iter().map(text).collect::<Vec<_>>().join(","),
        _ => return None,
    };
    let mut uses = BTreeMap::<String, usize>::new();
    let named = |item: &Value| {
        let name = name(item);
        let count = *uses.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
        (if count == 1 { name } else { format!("{name} #{count}") }, item.clone())
    };
    Some(list(value).iter().map(named).collect())
}

fn flags(words: &[Value]) -> Items {
    let (mut flags, mut name) = (Vec::<(String, Vec<Value>)>::new(), "");
    for word in words {
        if let Some(flag) = word.as_str().filter(|word| word.starts_with('-')) {
            name = flag.split('=').next().unwrap_or(flag);
        }
        match flags.iter_mut().find(|(own, _)| own == name) {
            Some((_, own)) => own.push(word.clone()),
            None => flags.push((name.to_owned(), vec![word.clone()])),
        }
    }
    flags.into_iter().map(|(name, words)| (name, Value::Array(words))).collect()
}

pub fn item<'a>(items: &'a Items, name: &str) -> &'a Value {
    items.iter().find(|(own, _)| own == name).map_or(&Value::Null, |(_, value)| value)
}

fn is_unset(path: &str, value: &Value) -> bool {
    match value {
        Value::Null => true,
        // Empty, these turn the kubelet's defaults off.
        _ if matches!(path, "enforceNodeAllocatable" | "evictionHard") => false,
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => {
            !path.ends_with(']') && fields.iter().all(|(key, value)| is_unset(&field(path, key), value))
        }
        Value::String(text) if text.is_empty() || text == "0s" => !FREE_TEXT.iter().any(|part| path.contains(part)),
        _ => DEFAULTS
            .iter()
            .any(|(end, default)| path.ends_with(end) && default.parse().is_ok_and(|own: Value| own == *value)),
    }
}

/// Whether the two mean the same.
pub fn same(path: &str, one: &Value, other: &Value) -> bool {
    match (one, other) {
        _ if one == other => true,
        (Value::Object(_), Value::Object(_)) => {
            keys([one, other]).into_iter().all(|key| same(&field(path, key), &one[key], &other[key]))
        }
        (Value::Array(_), Value::Array(_)) => items(path, one).zip(items(path, other)).is_some_and(|(one, other)| {
            one.len() == other.len()
                && one.iter().all(|(name, value)| same(&format!("{path}[{name}]"), value, item(&other, name)))
        }),
        _ => is_unset(path, one) && is_unset(path, other),
    }
}

/// Each value that is set, by its path.
pub fn flatten(path: &str, value: &Value) -> BTreeMap<String, String> {
    match (value, items(path, value)) {
        _ if is_unset(path, value) => BTreeMap::new(),
        (Value::Object(fields), _) => {
            let is_its_name =
                |key: &str| key == "name" && fields.len() > 1 && path.ends_with(&format!("[{}]", text(&value[key])));
            let fields = fields.iter().filter(|(key, _)| !is_its_name(key));
            fields.flat_map(|(key, value)| flatten(&field(path, key), value)).collect()
        }
        (_, Some(items)) => items.iter().flat_map(|(name, item)| flatten(&format!("{path}[{name}]"), item)).collect(),
        _ => [(path.to_owned(), text(value))].into(),
    }
}

pub fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(words) if words.iter().all(Value::is_string) => {
            words.iter().map(text).collect::<Vec<_>>().join(" ")
        }
        _ => value.to_string(),
    }
}

/// The JSON merge patch that makes `to` of `from`.
pub fn merge_patch(from: &Value, to: &Value) -> Value {
    if !from.is_object() || !to.is_object() {
        return to.clone();
    }
    let changed = keys([from, to]).into_iter().filter(|key| from[*key] != to[*key]);
    json!(changed.map(|key| (key.clone(), merge_patch(&from[key], &to[key]))).collect::<Map<_, _>>())
}

pub fn remove(document: &mut Value, parent: &str, key: &str) {
    document.pointer_mut(parent).and_then(Value::as_object_mut).map(|fields| fields.remove(key));
}

/// Calls `change` on every string.
pub fn edit_strings(value: &mut Value, change: &impl Fn(&mut String)) {
    match value {
        Value::String(text) => change(text),
        Value::Array(items) => items.iter_mut().for_each(|item| edit_strings(item, change)),
        Value::Object(fields) => fields.values_mut().for_each(|value| edit_strings(value, change)),
        _ => {}
    }
}

pub fn documents(text: &str) -> impl Iterator<Item = Value> {
    // serde_yaml counts a byte order mark as indentation, and ends the document after its first key.
    let all = serde_yaml::Deserializer::from_str(text.trim_start_matches('\u{feff}'))
        .map_while(|document| Value::deserialize(document).ok());
    all.filter(|document| !document.is_null())
}

/// Go reads YAML 1.1, in which these words are booleans unless they are quoted.
pub fn to_yaml(document: &Value) -> Option<String> {
    // serde_yaml quotes any text with a control character.
    let mut marked = document.clone();
    edit_strings(&mut marked, &|text| {
        if ["y", "n", "yes", "no", "on", "off"].contains(&&*text.to_lowercase()) {
            text.insert(0, '\u{1}');
        }
    });
    Some(serde_yaml::to_string(&marked).ok()?.replace(r#""\x01"#, "\""))
}

/// The first document, as the kubelet reads a file.
pub fn yaml(text: &str) -> Value {
    documents(text).next().unwrap_or_default()
}
