//! One hand edit: what becomes of it, and how it is shown.

use serde::Serialize;
use serde_json::Value;

use super::document::{flatten, same};
use super::merge::{Change, merge};
use crate::model::k8s::image::{in_open_registry, tag, with_tag};
use crate::model::output::secrets::{HIDDEN, redact};
use crate::model::output::words;

/// A value is hidden if it, or its path, holds one of these.
const SECRET_WORDS: &[&str] =
    &["secret", "password", "token", "credential", "key=", "key]", "header", "last-applied", ".env["];
/// In kube-proxy's ConfigMap. Whatever else people put in an addon's may hold a key.
pub const KUBECONFIG: &str = "data.kubeconfig.conf";
const LONGEST_VALUE: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Ordinary,
    /// No reason to refuse a run.
    Harmless,
    /// Kept even under `drift: overwrite`, for this reason.
    Vital(&'static str),
    /// An image's tag, which the upgrade has to change.
    Pinned,
    /// kubeadm's own doing, by how or when it ran. It stays, and is no edit.
    Trace,
    /// The same, but the target's kubeadm has the say.
    Outdated,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    pub change: Change,
    pub kind: Kind,
    pub is_kept: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Merged {
    pub document: Value,
    pub edits: Vec<Edit>,
}

/// Something of the operator's that outlasts the upgrade, as the dry run lists it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct KeptEdit {
    /// None, for an object in the cluster.
    pub nodes: Vec<String>,
    /// A file, or an object.
    pub place: String,
    pub edit: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

impl Merged {
    pub fn of([base, live, new]: [&Value; 3], overwrite: bool, kind_of: impl Fn(&Change) -> Kind) -> Self {
        let (mut edits, [base, live]) = (Vec::new(), [base, live].map(|document| in_registry_of(new, document)));
        let document = merge(&base, &live, new, &mut |change| {
            let kind = kind_of(&change);
            let is_kept = match kind {
                Kind::Ordinary | Kind::Harmless => !overwrite,
                Kind::Vital(_) | Kind::Trace => true,
                Kind::Pinned | Kind::Outdated => false,
            };
            let has_own_registry = change.images().is_some_and(|[base, live, _]| tag(base) == tag(live));
            let value = match change.images() {
                Some([_, live, new]) if !overwrite && (kind == Kind::Pinned || has_own_registry) => {
                    with_tag(live, tag(new)).into()
                }
                _ if is_kept => change.live.clone(),
                _ => change.new.clone(),
            };
            if !matches!(kind, Kind::Trace | Kind::Outdated) {
                edits.push(Edit { change, kind, is_kept });
            }
            value
        });
        Self { document, edits }
    }

    pub fn kept(&self) -> impl Iterator<Item = &Edit> {
        self.edits.iter().filter(|edit| edit.is_kept)
    }
}

/// kubeadm's own move to another registry is no edit.
fn in_registry_of(new: &Value, document: &Value) -> Value {
    let mut document = document.clone();
    for place in ["/spec/containers/0/image", "/spec/template/spec/containers/0/image"] {
        if let Some((Value::String(image), new)) =
            document.pointer_mut(place).zip(new.pointer(place).and_then(Value::as_str))
            && in_open_registry(new) == new
        {
            *image = in_open_registry(image);
        }
    }
    document
}

impl Change {
    pub fn images(&self) -> Option<[&str; 3]> {
        self.path.ends_with("].image").then_some(())?;
        Some([self.base.as_str()?, self.live.as_str()?, self.new.as_str()?])
    }

    /// Whether both sides have changed an image's tag.
    pub fn is_pinned(&self) -> bool {
        self.images()
            .map(|images| images.map(tag))
            .is_some_and(|[base, live, new]| live != base && new != base && live != new)
    }

    pub fn flag(&self) -> Option<&str> {
        let (list, name) = self.path.strip_suffix(']')?.rsplit_once('[')?;
        (list.ends_with(".command") || list.ends_with(".args")).then_some(name)
    }

    /// `X, and the ConfigMaps have Y`.
    pub fn contrast(&self) -> String {
        let place = if self.flag().is_some() { String::new() } else { format!("{}: ", short(&self.path)) };
        let [live, new] = [&self.live, &self.new].map(|value| match same(&self.path, value, &Value::Null) {
            true => format!("no {}", self.flag().unwrap_or(short(&self.path))),
            false => format!("{place}{}", self.show(value)),
        });
        format!("{live}, and the ConfigMaps have {new}")
    }

    fn show(&self, value: &Value) -> String {
        let values = flatten(&self.path, value);
        let part = |(path, value): (&String, &String)| match path[self.path.len()..].trim_start_matches('.') {
            "" => shown(path, value),
            rest => format!("{rest}: {}", shown(path, value)),
        };
        let text = words::shortened(&values.iter().map(part).collect::<Vec<_>>().join(", "), LONGEST_VALUE);
        if values.is_empty() { value.to_string() } else { text }
    }
}

impl Edit {
    pub fn describe(&self) -> String {
        let Change { path, base, live, .. } = &self.change;
        let show = |value: &Value| self.change.show(value);
        let place = if self.change.flag().is_some() { String::new() } else { format!("{}: ", short(path)) };
        if let (Some(base), Some(live)) = (base.as_str().filter(|_| path == KUBECONFIG), live.as_str()) {
            let lines = live.lines().filter(|line| !base.lines().any(|own| own == *line));
            return format!("changed {place}{}", words::some(lines.map(|line| shown("", line.trim()))));
        }
        match [base, live].map(|value| same(path, value, &Value::Null)) {
            [true, _] => format!("added {place}{}", show(live)),
            [_, true] => format!("removed {place}{}", show(base)),
            _ => format!("changed {place}{} to {}", show(base), show(live)),
        }
    }

    /// For `configure`: what a ConfigMap has come to say at its place.
    pub fn overruled(&self) -> Option<String> {
        let Change { path, base, new, .. } = &self.change;
        let says =
            || if new.is_null() { "no longer has it".to_owned() } else { format!("now has {}", self.change.show(new)) };
        (!same(path, base, new)).then(|| format!("though the ConfigMap {}", says()))
    }

    /// What there is to say of one that is kept.
    pub fn note(&self, overwrite: bool) -> Option<String> {
        let Change { path, base, new, .. } = &self.change;
        match (self.kind, self.change.images()) {
            (Kind::Vital(reason), _) if overwrite => Some(format!("never overwritten: {reason}")),
            (_, Some([base, live, new])) if tag(base) == tag(live) => Some(format!("with the tag {}", tag(new))),
            _ if same(path, base, new) => None,
            _ if new.is_null() => Some("though the new kubeadm no longer writes it".to_owned()),
            _ => Some(format!("though the new kubeadm writes {}", self.change.show(new))),
        }
    }
}

pub fn short(path: &str) -> &str {
    path.trim_start_matches("spec.").trim_start_matches("template.spec.")
}

/// The value at a path, unless it may be a secret. The path of a file is none.
pub fn shown(path: &str, value: &str) -> String {
    if path.starts_with("data.") {
        let server = value.lines().map(str::trim).find(|line| path == KUBECONFIG && line.starts_with("server:"));
        return server.map_or(HIDDEN.to_owned(), redact);
    }
    let (flag, rest) = match value.split_once(['=', ' ']).filter(|_| value.starts_with('-')) {
        Some((flag, rest)) => (&value[..=flag.len()], rest),
        None => ("", value),
    };
    let lower = format!("{path} {value}").to_lowercase();
    let is_plain = rest.starts_with('/') && !path.contains(".env[") || ["true", "false"].contains(&rest);
    if !is_plain && SECRET_WORDS.iter().any(|word| lower.contains(word)) {
        format!("{flag}{HIDDEN}")
    } else {
        redact(value)
    }
}
