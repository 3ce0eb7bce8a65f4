//! The plan's JSON Schema. Its descriptions are the comments in `file.rs`.

use std::borrow::Cow;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Map, Value};

use super::file::{File, Via};
use super::reader::{Placed, WordOrKeys};
use super::values::{
    Fingerprint, LabelKey, LabelQuery, Mirror, NodeName, NodePath, Reboot, Release, Share, Soak, Span, SshUser, Word,
    WorkloadName,
};
use crate::model::host::Address;
use crate::model::output::{Allowance, Id, Weight};
use crate::model::upgrade::window::Window;

const VERSION: &str = r"^[vV]?\d+\.\d+(\.\d+(-[\d.]+)?)?$|\$\{";

/// In the draft that editors know best.
pub fn schema() -> Value {
    let mut schema = SchemaSettings::draft07().into_generator().into_root_schema_for::<File>().to_value();
    allow_variables(&mut schema, false);
    schema
}

/// Any single value may be a `${NAME}`, and any list or table may be left empty.
fn allow_variables(schema: &mut Value, is_property: bool) {
    let Value::Object(fields) = schema else {
        return schema.as_array_mut().into_iter().flatten().for_each(|item| allow_variables(item, false));
    };
    for (key, value) in fields.iter_mut() {
        match value.as_object_mut().filter(|_| key == "properties") {
            Some(properties) => properties.values_mut().for_each(|property| allow_variables(property, true)),
            None => allow_variables(value, false),
        }
    }
    // `version` is the one key that must have a value, and its own pattern takes a variable.
    if is_property && fields.get("pattern").is_none_or(|pattern| pattern != VERSION) {
        let description = fields.remove("description");
        widen(fields);
        let own = Value::Object(std::mem::take(fields));
        fields.insert("anyOf".to_owned(), serde_json::json!([own, { "type": ["string", "null"], "pattern": r"\$\{" }]));
        fields.extend(description.map(|description| ("description".to_owned(), description)));
    }
}

/// A plan reads every single value as text, however YAML would type it.
fn widen(fields: &mut Map<String, Value>) {
    let Some(Value::Array(types)) = fields.get_mut("type").filter(|types| types[0] != "array" && types[0] != "object")
    else {
        return;
    };
    let more: &[&str] = if types.contains(&"string".into()) { &["number", "boolean"] } else { &["string"] };
    types.extend(more.iter().map(|more| Value::from(*more)).filter(|more| !types.contains(more)).collect::<Vec<_>>());
}

macro_rules! inline {
    ($($name:ty $(where $param:ident)? = |$generator:pat_param| $schema:tt;)*) => {$(
        impl$(<$param: JsonSchema>)? JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                std::any::type_name::<Self>().into()
            }

            fn json_schema($generator: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )*};
}

inline! {
    Release = |_| { "type": ["string", "number"], "pattern": VERSION };
    Via = |generator| { "anyOf": [{ "const": "auto" }, generator.subschema_for::<Vec<Release>>()] };
    Fingerprint = |_| { "type": ["string", "number"] };
    Share = |_| { "type": ["integer", "string"], "minimum": 1, "pattern": r"^\d+%?$" };
    Span = |_| { "type": "string", "examples": ["90s", "15m", "1h30m"] };
    Soak = |_| { "type": "string", "examples": ["30m", "12h", "manual"] };
    Reboot = |_| { "type": ["boolean", "string"], "examples": [true, false, "if-needed"] };
    Window = |_| { "type": "string", "examples": ["Sat 22:00-04:00 Europe/Berlin", "Mon-Fri 09:00-16:00 UTC"] };
    WorkloadName = |_| { "type": "string" };
    NodePath = |_| { "type": "string", "pattern": r"^/|^\$\{" };
    Word = |_| { "type": ["string", "number"] };
    NodeName = |_| { "type": ["string", "number"] };
    SshUser = |_| { "type": "string" };
    Mirror = |_| { "type": "string" };
    LabelKey = |_| { "type": "string" };
    LabelQuery = |_| { "type": "string" };
    Address = |_| { "type": "string" };
    Allowance = |_| { "type": "string", "examples": allowances(), "not": { "enum": allowed_by_name() } };
    Placed<T> where T = |generator| { "allOf": [generator.subschema_for::<T>()] };
    WordOrKeys<T> where T = |generator| { "anyOf": [{ "type": ["string", "number", "boolean"] }, generator.subschema_for::<T>()] };
}

fn allowances() -> Vec<String> {
    let example = |id: Id| if id.weight() == Weight::OverridableByName { format!("{id}:NODE") } else { id.to_string() };
    Id::overridable().map(example).collect()
}

fn allowed_by_name() -> Vec<&'static str> {
    Id::overridable().filter(|id| id.weight() == Weight::OverridableByName).map(Id::name).collect()
}
