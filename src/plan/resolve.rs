//! Fills in the defaults, and checks what no single value can.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::error::{PlanError, Position};
use super::file::{File, Ssh};
use super::reader::Environment;
use super::values::Span;
use super::{Plan, PlannedNode, Timeouts};
use crate::model::node::Role;

pub fn resolve(file: File, directory: &Path, environment: Environment<'_>) -> Result<Plan, PlanError> {
    let paths = Paths { directory, home: environment("HOME") };
    let minutes = |span: Option<Span>, default: u64| span.map_or(Duration::from_mins(default), |span| span.0);
    let mut seen = Seen::default();
    let mut nodes = Vec::new();
    for (role, entries) in [(Role::ControlPlane, file.control_plane), (Role::Worker, file.workers)] {
        for entry in entries {
            let (position, entry) = (entry.position, entry.value.0);
            seen.once(format!("the node {}", entry.name.0), position)?;
            if let Some(host) = &entry.host {
                seen.once(
                    format!("the host {}{}", host.host, host.port.map(|port| format!(":{port}")).unwrap_or_default()),
                    position,
                )?;
            }
            nodes.push(PlannedNode { name: entry.name.0, role, host: entry.host, strategy: file.strategy });
        }
    }
    Ok(Plan {
        version: file.version.0,
        kubeconfig: file.kubeconfig.map(|path| paths.resolve(path)).transpose()?,
        context: file.context,
        keep: file.keep.into_iter().map(|path| path.0).collect(),
        backup_dir: paths.resolve(file.backup_dir.as_deref().unwrap_or("~/.local/state/kupgrade"))?,
        allow: file.allow,
        timeouts: Timeouts {
            drain: minutes(file.timeouts.drain, 15),
            kubeadm: minutes(file.timeouts.kubeadm, 15),
            ready: minutes(file.timeouts.ready, 10),
        },
        ssh: paths.resolve_ssh(file.ssh)?,
        kubeadm: file.kubeadm,
        nodes,
    })
}

#[derive(Default)]
struct Seen(BTreeMap<String, Position>);

impl Seen {
    fn once(&mut self, what: String, position: Position) -> Result<(), PlanError> {
        match self.0.insert(what.clone(), position) {
            Some(first) => {
                Err(PlanError::new(format!("{what} is listed twice, also on line {}", first.line), "keep one of them")
                    .at(position))
            }
            None => Ok(()),
        }
    }
}

struct Paths<'a> {
    directory: &'a Path,
    home: Option<String>,
}

impl Paths<'_> {
    fn resolve(&self, path: impl AsRef<Path>) -> Result<PathBuf, PlanError> {
        let path = path.as_ref();
        match (path.strip_prefix("~"), &self.home) {
            (Ok(rest), Some(home)) => Ok(Path::new(home).join(rest)),
            (Ok(_), None) => Err(PlanError::new(
                format!("HOME is not set, so `{}` leads nowhere", path.display()),
                "export HOME, or give the plan full paths, `backupDir` included",
            )),
            (Err(_), _) => Ok(self.directory.join(path)),
        }
    }

    fn resolve_ssh(&self, ssh: Ssh) -> Result<Ssh, PlanError> {
        let resolve = |path: &Option<PathBuf>| path.as_ref().map(|path| self.resolve(path)).transpose();
        Ok(Ssh { identity_file: resolve(&ssh.identity_file)?, config_file: resolve(&ssh.config_file)?, ..ssh })
    }
}
