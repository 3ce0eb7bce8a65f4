//! Fills in the defaults, and checks what no single value can.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::error::{PlanError, Position};
use super::file::{Deletion, Entries, Entry, File, Hooks, Ssh, StrategyKey, Via};
use super::reader::{Environment, Placed};
use super::resolved::{NodeEntry, Plan, PlannedNode, Selection, Settings, Timeouts};
use super::values::{Release, Share, Span};
use crate::model::host::Address;
use crate::model::k8s::Role;
use crate::model::upgrade::{Hook, Moment, NewMachine, Wanted};

const MAX_POOLS: usize = 10_000;

const HOME_STATE: &str = "~/.local/state/kupgrade";

/// For logs, and by default for backups. As the XDG specification has it, a relative path is ignored.
pub fn state_directory(environment: Environment<'_>) -> Option<PathBuf> {
    let state = environment("XDG_STATE_HOME").map(PathBuf::from).filter(|state| state.is_absolute());
    let home = Paths { directory: Path::new(""), home: environment("HOME") };
    state.map(|state| state.join("kupgrade")).or_else(|| home.resolve(HOME_STATE).ok())
}

pub fn resolve(file: File, directory: &Path, environment: Environment<'_>) -> Result<Plan, PlanError> {
    let paths = Paths { directory, home: environment("HOME") };
    let minutes = |span: Option<Span>, default: u64| span.map_or(Duration::from_mins(default), |span| span.0);
    let timeouts = &file.timeouts;
    let wanted = stops(if let Some(Via::Stops(stops)) = &file.via { stops } else { &[] }, file.version.0)?;
    let plan = Plan {
        version: file.version.0.least(),
        stops: wanted.iter().map(|stop| stop.least()).collect(),
        wanted,
        picks_stops: matches!(file.via, Some(Via::Auto)),
        drain: file.drain.unwrap_or_default(),
        rehearse: file.rehearse == Some(true),
        soak: file.soak,
        finalizes: false,
        has_file: true,
        rollback: None,
        maintenance: None,
        revision: file.revision.map(|revision| revision.0),
        directory: Path::new(".").join(directory),
        kubeconfig: file.kubeconfig.map(|path| paths.resolve(path)).transpose()?,
        context: file.context,
        window: file.window,
        delete_pods: Vec::new(),
        restart_daemon_sets: file.restart_daemon_sets == Some(true),
        drift: file.drift,
        approve_serving_certificates: file.approve_serving_certificates == Some(true),
        failure_domain: file.failure_domain.map_or_else(|| "topology.kubernetes.io/zone".to_owned(), |key| key.0),
        keep: file.keep.into_iter().map(|path| path.0).collect(),
        former_backup_dir: paths.resolve(HOME_STATE).ok().filter(|_| file.backup_dir.is_none()),
        backup_dir: match (file.backup_dir, state_directory(environment)) {
            (None, Some(state)) => state,
            (named, _) => paths.resolve(named.as_deref().unwrap_or(HOME_STATE))?,
        },
        allow: file.allow,
        timeouts: Timeouts {
            drain: minutes(timeouts.drain, 15),
            kubeadm: minutes(timeouts.kubeadm, 15),
            ready: minutes(timeouts.ready, 10),
        },
        packages: file.packages,
        kubeadm: file.kubeadm,
        hooks: Vec::new(),
        settings: Settings {
            strategy: file.strategy,
            reboot: file.reboot.unwrap_or_default(),
            max_unavailable: file.max_unavailable.unwrap_or(Share::Count(1)),
            max_surge: file.max_surge.unwrap_or(Share::Count(1)),
            ssh: paths.resolve_ssh(file.ssh)?,
        },
        pools: BTreeMap::new(),
        members: Vec::new(),
        selection: Selection::default(),
    };
    let mut builder = Builder { plan, paths, seen: Seen::default(), hook_timeout: minutes(timeouts.hook, 15) };
    builder.deletions(file.delete_pods)?;
    builder.hooks(file.hooks, None)?;
    builder.entries(file.control_plane, Role::ControlPlane, None)?;
    builder.entries(file.workers, Role::Worker, None)?;
    let plan = builder.plan;
    if plan.settings.ssh.tunnel == Some(true) && plan.named().all(|node| node.role != Role::ControlPlane) {
        let cause = "`ssh.tunnel` needs a control plane to go through";
        return Err(PlanError::new(cause, "name one under `controlPlane`"));
    }
    Ok(plan)
}

/// Only the step into the first stop depends on the cluster.
fn stops(via: &[Placed<Release>], version: Wanted) -> Result<Vec<Wanted>, PlanError> {
    let stops: Vec<Wanted> = via.iter().map(|stop| stop.value.0).chain([version]).collect();
    for (stop, next) in via.iter().zip(&stops[1..]) {
        let from = stop.value.0;
        if next.least() <= from.least() || from.admits(next.least()) || next.least().minors_above(from.least()) > 1 {
            let hint = "list the stops in rising order, one for each minor below `version`";
            return Err(PlanError::new(format!("there is no upgrade from {from} to {next}"), hint).at(stop.position));
        }
    }
    Ok(stops)
}

struct Builder<'a> {
    plan: Plan,
    paths: Paths<'a>,
    seen: Seen,
    hook_timeout: Duration,
}

impl Builder<'_> {
    fn entries(&mut self, entries: Entries, role: Role, pool: Option<&str>) -> Result<(), PlanError> {
        for Placed { position, value } in entries {
            let added = match (&value.0.pool, pool) {
                (None, _) => self.node(value.0, role, pool, position),
                (Some(_), None) => self.pool(value.0, role, position),
                (Some(_), Some(_)) => Err(PlanError::new("a pool cannot hold another", "list it beside the first")),
            };
            added.map_err(|error| error.at(position))?;
        }
        Ok(())
    }

    fn node(&mut self, entry: Entry, role: Role, pool: Option<&str>, position: Position) -> Result<(), PlanError> {
        let name = entry
            .name
            .ok_or_else(|| PlanError::new("this entry has neither `name` nor `pool`", "give it one of them"))?
            .0;
        let pools_keys = [
            ("selector", entry.selector.is_some()),
            ("nodes", entry.nodes.is_some()),
            ("reboot", entry.reboot.is_some()),
            ("maxUnavailable", entry.max_unavailable.is_some()),
            ("maxSurge", entry.max_surge.is_some()),
            ("ssh", entry.ssh.is_some()),
            ("hooks", entry.hooks.is_some()),
        ];
        refuse_keys(&pools_keys, "a pool", "put the node in a pool of its own")?;
        self.seen.machine(&name, entry.host.as_ref(), position)?;
        let replacement = entry.replacement.map(|new_machine| {
            let (name, host) = (new_machine.0.name.0, new_machine.0.host);
            NewMachine { host: host.unwrap_or_else(|| Address::of_host(&name)), name }
        });
        if let Some(new_machine) = &replacement {
            self.seen.machine(&new_machine.name, Some(&new_machine.host), position)?;
            if entry.strategy == Some(StrategyKey::InPlace) {
                let cause = format!("{name} cannot both go in place and have a replacement");
                return Err(PlanError::new(cause, "remove one of the two"));
            }
            if self.plan.stops.len() > 1 {
                let cause = "a list under `via` does not go with a `replacement`: a machine can replace a node for only one minor";
                return Err(PlanError::new(cause, "write `via: auto`, or use the `provision` hook"));
            }
        }
        self.plan.members.push(NodeEntry::Node(PlannedNode {
            host: entry.host,
            strategy: entry.strategy,
            replacement,
            ..PlannedNode::new(&name, role, pool)
        }));
        Ok(())
    }

    fn pool(&mut self, entry: Entry, role: Role, position: Position) -> Result<(), PlanError> {
        let pool = entry.pool.map(|pool| pool.0).unwrap_or_default();
        let keys = [
            ("name", entry.name.is_some()),
            ("host", entry.host.is_some()),
            ("replacement", entry.replacement.is_some()),
        ];
        refuse_keys(&keys, "a node", "move it under the pool's `nodes`")?;
        if role == Role::ControlPlane {
            let keys = [("maxUnavailable", entry.max_unavailable.is_some()), ("maxSurge", entry.max_surge.is_some())];
            refuse_keys(&keys, "a pool of workers", "remove it: control planes go one at a time")?;
        }
        if self.plan.pools.len() >= MAX_POOLS {
            let cause = format!("the plan has more than {MAX_POOLS} pools");
            return Err(PlanError::new(cause, "put nodes with the same settings in one"));
        }
        self.seen.once(format!("the pool {pool}"), position)?;
        let (base, ssh) = (self.plan.settings.clone(), self.paths.resolve_ssh(entry.ssh.unwrap_or_default())?);
        refuse_keys(&[("ssh.tunnel", ssh.tunnel.is_some())], "the whole plan", "move it to the top")?;
        let settings = Settings {
            strategy: entry.strategy.or(base.strategy),
            reboot: entry.reboot.unwrap_or(base.reboot),
            max_unavailable: entry.max_unavailable.unwrap_or(base.max_unavailable),
            max_surge: entry.max_surge.unwrap_or(base.max_surge),
            ssh: ssh.over(base.ssh),
        };
        self.plan.pools.insert(pool.clone(), settings);
        self.hooks(entry.hooks.unwrap_or_default(), Some(&pool))?;
        match (entry.selector, entry.nodes) {
            (Some(selector), None) => self.plan.members.push(NodeEntry::Selected { role, pool, selector: selector.0 }),
            (None, Some(nodes)) => self.entries(nodes, role, Some(&pool))?,
            _ => {
                let cause = format!("the pool {pool} needs either a `selector` that is not empty, or `nodes`");
                return Err(PlanError::new(cause, "give it exactly one of them"));
            }
        }
        Ok(())
    }

    fn deletions(&mut self, entries: Vec<Placed<Deletion>>) -> Result<(), PlanError> {
        for Placed { position, value } in entries {
            self.seen.once(format!("the workload {}", value.workload.0), position)?;
            if value.after.0 >= self.plan.timeouts.drain {
                let cause = format!("a drain would give up before it deleted a pod of {}", value.workload.0);
                return Err(PlanError::new(cause, "lower `after`, or raise `timeouts.drain`").at(position));
            }
            self.plan.delete_pods.push(value);
        }
        Ok(())
    }

    fn hooks(&mut self, hooks: Hooks, pool: Option<&str>) -> Result<(), PlanError> {
        for (moment, Placed { position, value }) in hooks.into_iter().filter_map(|(moment, hook)| Some((moment, hook?)))
        {
            let (entry, pool) = (value.0, pool.map(str::to_owned));
            let remote = entry.remote == Some(true);
            if entry.run.trim().is_empty() {
                return Err(PlanError::new(format!("the `{moment}` hook has no command"), "give it one, or remove it")
                    .at(position));
            }
            let is_local = matches!(
                moment,
                Moment::Before | Moment::After | Moment::Provision | Moment::OnFailure | Moment::OnFinish
            );
            if remote && is_local {
                let cause = format!("the `{moment}` hook has no node to run on");
                return Err(PlanError::new(cause, "remove `remote`, and use ssh in its command").at(position));
            }
            self.plan.hooks.push(Hook {
                moment,
                command: entry.run,
                remote,
                timeout: entry.timeout.map_or(self.hook_timeout, |span| span.0),
                pool,
            });
        }
        Ok(())
    }
}

fn refuse_keys(keys: &[(&str, bool)], owner: &str, hint: &str) -> Result<(), PlanError> {
    keys.iter()
        .find(|(_, given)| *given)
        .map_or(Ok(()), |(key, _)| Err(PlanError::new(format!("`{key}` belongs to {owner}"), hint)))
}

#[derive(Default)]
struct Seen(BTreeMap<String, Position>);

impl Seen {
    fn machine(&mut self, name: &str, host: Option<&Address>, position: Position) -> Result<(), PlanError> {
        self.once(format!("the node {name}"), position)?;
        host.map_or(Ok(()), |host| self.once(format!("the host {}", Address { user: None, ..host.clone() }), position))
    }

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
