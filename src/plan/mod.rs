//! The plan: from the bytes of its file to settings with every default filled in.

mod error;
mod file;
mod reader;
mod resolve;
#[cfg(test)]
mod tests;
mod tree;
mod values;

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;

use self::error::PlanError;
pub use self::file::{AddressKind, HostKeys, Kubeadm, Ssh, Strategy};
use self::reader::{Environment, Reader};
use crate::model::address::Address;
use crate::model::finding::{Allowance, Id};
use crate::model::node::Role;
use crate::model::problem::Problem;
use crate::model::version::Version;

/// A plan of 5,000 nodes, each with a host and a comment, is under 1 MiB.
pub const MAX_BYTES: usize = 8 << 20;

#[derive(Clone, Debug)]
pub struct Plan {
    pub version: Version,
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub keep: Vec<String>,
    pub backup_dir: PathBuf,
    pub allow: Vec<Allowance>,
    pub timeouts: Timeouts,
    pub ssh: Ssh,
    pub kubeadm: Kubeadm,
    /// Control planes first, and otherwise in the file's order.
    pub nodes: Vec<PlannedNode>,
}

#[derive(Clone, Copy, Debug)]
pub struct Timeouts {
    pub drain: Duration,
    pub kubeadm: Duration,
    pub ready: Duration,
}

#[derive(Clone, Debug)]
pub struct PlannedNode {
    pub name: String,
    pub role: Role,
    pub host: Option<Address>,
    pub strategy: Option<Strategy>,
}

impl Plan {
    /// Reads the contents of the file at `path`, which also anchors the plan's relative paths.
    pub fn read(path: &Path, bytes: &[u8], environment: Environment<'_>) -> Result<Self, Problem> {
        let source = decode(bytes).map_err(|error| error.explain(path, ""))?;
        let read = || {
            let tree = tree::parse(&source)?;
            let file =
                file::File::deserialize(Reader::new(&tree, environment)).map_err(|error| error.at(tree.position))?;
            resolve::resolve(file, path.parent().unwrap_or(Path::new("")), environment)
        };
        read().map_err(|error| error.explain(path, &source))
    }

    pub fn allows(&self, id: Id, object: &str) -> bool {
        self.allow.iter().any(|allowance| allowance.lifts(id, object))
    }
}

/// YAML may be UTF-8 or UTF-16, with a byte order mark or without.
fn decode(bytes: &[u8]) -> Result<String, PlanError> {
    if bytes.len() > MAX_BYTES {
        return Err(PlanError::new(
            format!("the file is larger than {} MiB", MAX_BYTES >> 20),
            "check that it is the plan",
        ));
    }
    let utf16 = |unit: fn([u8; 2]) -> u16| match bytes.as_chunks::<2>() {
        (units, []) => String::from_utf16(&units.iter().copied().map(unit).collect::<Vec<_>>()).ok(),
        _ => None,
    };
    let text = match bytes {
        [0xff, 0xfe, ..] | [1..=0xff, 0, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0xff, ..] => utf16(u16::from_be_bytes),
        _ => String::from_utf8(bytes.to_vec()).ok(),
    };
    // The YAML scanner takes a NUL for the end of the file, and would drop what follows.
    let text = text
        .filter(|text| !text.contains('\0'))
        .ok_or_else(|| PlanError::new("the file is not UTF-8 or UTF-16 text", "save it as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}
