//! Puts a replacement's own name and address where the old machine's were.

use serde_json::Value;

use super::document::edit_strings;

/// These name what a component writes, so the file need not be there.
const OUTPUT_FLAGS: [&str; 2] = ["--audit-log-path=", "--log-file="];

/// Each old name or address, with the new one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Renames(pub Vec<(String, String)>);

impl Renames {
    pub fn of<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let differ = pairs.into_iter().filter(|(old, new)| old != new && !old.is_empty() && !new.is_empty());
        Self(differ.map(|(old, new)| (old.to_owned(), new.to_owned())).collect())
    }

    /// A file keeps its path on the new machine, and so does whatever refers to it.
    pub fn text(&self, text: &str) -> String {
        let is_path = text.starts_with('/') || text.split_once('=').is_some_and(|(_, value)| value.starts_with('/'));
        let start = match text.rfind('/') {
            Some(last) if OUTPUT_FLAGS.iter().any(|flag| text.starts_with(flag)) => last,
            _ if is_path => text.len(),
            _ => 0,
        };
        let (mut renamed, mut rest) = (text[..start].to_owned(), &text[start..]);
        while let Some(next) = rest.chars().next() {
            let is_whole = |old: &str| {
                !renamed.ends_with(char::is_alphanumeric)
                    && rest.strip_prefix(old).is_some_and(|after| !after.starts_with(char::is_alphanumeric))
            };
            let found = self.0.iter().find(|(old, _)| is_whole(old));
            let (length, new) =
                found.map_or((next.len_utf8(), &rest[..next.len_utf8()]), |(old, new)| (old.len(), new));
            renamed += new;
            rest = &rest[length..];
        }
        renamed
    }

    /// In the values of a document, but for the words by which its parts refer to each other. A node may
    /// be called `etcd`, or `control-plane`, so whatever `written` has too is kubeadm's and stays.
    pub fn document(&self, document: &Value, written: &Value) -> Value {
        let (mut renamed, written) = (document.clone(), written.to_string());
        edit_strings(&mut renamed, &|text| {
            if !written.contains(&Value::from(&**text).to_string()) {
                *text = self.text(text);
            }
        });
        renamed
    }
}
