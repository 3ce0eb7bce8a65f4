//! A call to the API that goes through a control plane's admin.conf, so that kupgrade's own user needs no right to it.

use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub method: &'static str,
    pub path: String,
    pub body: Value,
}

#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub code: u16,
    pub body: Value,
}

impl Request {
    pub fn get(path: impl Into<String>) -> Self {
        Self { method: "GET", path: path.into(), body: Value::Null }
    }

    pub fn post(path: impl Into<String>, body: Value) -> Self {
        Self { method: "POST", path: path.into(), body }
    }

    /// With a JSON merge patch.
    pub fn patch(path: impl Into<String>, body: Value) -> Self {
        Self { method: "PATCH", path: path.into(), body }
    }
}

impl Reply {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.code)
    }

    pub fn message(&self) -> String {
        self.body["message"].as_str().map_or_else(|| format!("status {}", self.code), str::to_owned)
    }
}
