//! From the bytes of a file to a plan.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::error::PlanError;
use super::reader::{Environment, Reader};
use super::resolved::Plan;
use super::{file, resolve, tree};
use crate::model::host::Address;
use crate::model::output::Error;
use crate::model::upgrade::minors::OLDEST;

/// A plan of 5,000 nodes, each with a host and a comment, is under 1 MiB.
pub const MAX_BYTES: usize = 8 << 20;

impl Plan {
    /// Reads the contents of the file at `path`, which also anchors the plan's relative paths.
    pub fn read(path: &Path, bytes: &[u8], environment: Environment<'_>) -> Result<Self, Error> {
        let source = decode(bytes).map_err(|error| error.explain(path, ""))?;
        let read = || {
            let tree = tree::parse(&source)?;
            let file =
                file::File::deserialize(Reader::new(&tree, environment)).map_err(|error| error.at(tree.position))?;
            resolve::resolve(file, path.parent().unwrap_or(Path::new("")), environment)
        };
        read().map_err(|error| error.or_pasted(&source).explain(path, &source))
    }

    /// A plan that says only how to reach a cluster: by a kubeconfig, or through a control plane.
    pub fn to_look_at(
        kubeconfig: Option<PathBuf>,
        context: Option<String>,
        through: Option<&Address>,
    ) -> Result<Self, Error> {
        let control_planes: Vec<_> =
            through.iter().map(|host| serde_json::json!({ "name": "entrance", "host": host })).collect();
        let text = serde_json::json!({ "version": OLDEST, "backupDir": ".", "ssh": { "tunnel": through.is_some() }, "controlPlane": control_planes });
        Ok(Self {
            kubeconfig,
            context,
            has_file: false,
            ..Self::read(Path::new("--ssh"), text.to_string().as_bytes(), &|_| None)?
        })
    }
}

/// YAML may be UTF-8 or UTF-16, with a byte order mark or without.
fn decode(bytes: &[u8]) -> Result<String, PlanError> {
    if bytes.len() > MAX_BYTES {
        let cause = format!("the file is larger than {} MiB", MAX_BYTES >> 20);
        return Err(PlanError::new(cause, "check that it is the plan"));
    }
    let encoding = match bytes {
        [0xff, 0xfe, ..] | [1..=0xff, 0, ..] => encoding_rs::UTF_16LE,
        [0xfe, 0xff, ..] | [0, 1..=0xff, ..] => encoding_rs::UTF_16BE,
        _ => encoding_rs::UTF_8,
    };
    // The YAML scanner takes a NUL for the end of the file, and would drop what follows.
    let text = encoding
        .decode_without_bom_handling_and_without_replacement(bytes)
        .filter(|text| !text.contains('\0'))
        .ok_or_else(|| PlanError::new("the file is not UTF-8 or UTF-16 text", "save it as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}
