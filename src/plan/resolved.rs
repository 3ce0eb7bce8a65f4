//! The plan with every default filled in.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use super::file::{Deletion, Drain, Drift, Kubeadm, Packages, Source, Ssh, StrategyKey};
use super::values::{Reboot, Share, Soak};
use crate::model::host::Address;
use crate::model::host::drift::applied::Place;
use crate::model::k8s::{Labels, Role, Selector, WorkloadId};
use crate::model::output::{Allowance, Id};
use crate::model::upgrade::minors::OLDEST;
use crate::model::upgrade::window::Window;
use crate::model::upgrade::{Hook, Hop, Moment, NewMachine, RunKind, Version, Wanted};

/// No cluster is further behind.
const MOST_STOPS: usize = 30;

#[derive(Clone, Debug)]
pub struct Plan {
    /// The version of the hop at hand: the last of `stops`, unless `at` has picked another.
    pub version: Version,
    /// Until `with_stops`, the least that each of `wanted` can mean.
    pub stops: Vec<Version>,
    /// A list under `via`, and then `version`, as they are written.
    pub wanted: Vec<Wanted>,
    /// `via: auto`.
    pub picks_stops: bool,
    pub drain: Drain,
    pub rehearse: bool,
    pub soak: Option<Soak>,
    /// Whether the operator has ended the soak that is under way.
    pub finalizes: bool,
    pub rollback: Option<Rollback>,
    pub maintenance: Option<Maintenance>,
    pub revision: Option<String>,
    /// One that kupgrade has made up says how to reach a cluster, and no more.
    pub has_file: bool,
    pub directory: PathBuf,
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub window: Option<Window>,
    pub delete_pods: Vec<Deletion>,
    pub restart_daemon_sets: bool,
    pub drift: Option<Drift>,
    pub approve_serving_certificates: bool,
    /// The label whose value the workers that are out together share.
    pub failure_domain: String,
    pub keep: Vec<String>,
    pub backup_dir: PathBuf,
    /// Where the default `backupDir` is without XDG_STATE_HOME, which a run may have begun without.
    pub former_backup_dir: Option<PathBuf>,
    pub allow: Vec<Allowance>,
    pub timeouts: Timeouts,
    pub packages: Packages,
    pub kubeadm: Kubeadm,
    pub hooks: Vec<Hook>,
    /// For the nodes that are in no pool.
    pub settings: Settings,
    pub pools: BTreeMap<String, Settings>,
    /// Control planes first, and otherwise in the file's order.
    pub members: Vec<NodeEntry>,
    pub selection: Selection,
}

/// What a plan takes back, instead of upgrading.
#[derive(Clone, Debug)]
pub struct Rollback {
    pub undoes: Hop,
    /// Those that return to the plan's version. Every other node stays as it is.
    pub nodes: BTreeSet<String>,
}

/// What a plan does at the cluster's own version, instead of upgrading.
#[derive(Clone, Debug)]
pub enum Maintenance {
    Configure {
        /// For a difference on nodes with no record: whether the operator has chosen the ConfigMaps' side.
        answers: BTreeMap<Place, bool>,
    },
    Renew,
}

impl Maintenance {
    pub fn kind(&self) -> RunKind {
        match self {
            Self::Configure { .. } => RunKind::Configuration,
            Self::Renew => RunKind::Renewal,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Timeouts {
    pub drain: Duration,
    pub kubeadm: Duration,
    pub ready: Duration,
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub strategy: Option<StrategyKey>,
    pub reboot: Reboot,
    pub max_unavailable: Share,
    pub max_surge: Share,
    pub ssh: Ssh,
}

#[derive(Clone, Debug)]
pub enum NodeEntry {
    Node(PlannedNode),
    /// The Nodes of this role that match, less those that the plan names or an earlier pool has.
    Selected {
        role: Role,
        pool: String,
        selector: Selector,
    },
}

#[derive(Clone, Debug)]
pub struct PlannedNode {
    pub name: String,
    pub role: Role,
    pub pool: Option<String>,
    pub host: Option<Address>,
    pub strategy: Option<StrategyKey>,
    pub replacement: Option<NewMachine>,
}

impl PlannedNode {
    pub fn new(name: &str, role: Role, pool: Option<&str>) -> Self {
        Self {
            name: name.to_owned(),
            role,
            pool: pool.map(str::to_owned),
            host: None,
            strategy: None,
            replacement: None,
        }
    }
}

/// What the command line says about nodes and pools, by name.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub limit: Vec<String>,
    pub skip: Vec<String>,
    pub dead: Vec<String>,
    pub stop_after: Option<usize>,
}

impl Selection {
    pub fn holds_back(&self, node: &str, pool: Option<&str>) -> bool {
        let lists = |names: &[String]| names.iter().any(|name| name == node || Some(name.as_str()) == pool);
        lists(&self.skip) || !(self.limit.is_empty() || lists(&self.limit))
    }
}

impl Plan {
    /// The plan for one of its stops.
    pub fn at(&self, version: Version) -> Self {
        Self { version, ..self.clone() }
    }

    pub fn with_stops(&self, stops: Vec<Version>) -> Self {
        Self { version: stops.last().copied().unwrap_or(self.version), stops, ..self.clone() }
    }

    /// For a rollback to `version`, which changes no more than versions, and which no `gate` hook may hold up.
    pub fn rolling_back(&self, rollback: Rollback, version: Version) -> Self {
        let mut plan =
            Self { rollback: Some(rollback), window: None, drift: Some(Drift::Keep), ..self.in_place_at(version) };
        plan.hooks.retain(|hook| hook.moment != Moment::Gate);
        plan
    }

    pub fn for_maintenance(&self, maintenance: Maintenance, version: Version) -> Self {
        Self { maintenance: Some(maintenance), ..self.in_place_at(version) }
    }

    /// For `check`: as if it were for that version. With no file, it takes every node in place.
    pub fn tried_at(&self, version: Version) -> Self {
        let mut plan =
            Self { picks_stops: false, rehearse: false, soak: None, ..self.aimed_at(Wanted::Patch(version)) };
        if !plan.has_file {
            let all = |role: Role| NodeEntry::Selected { role, pool: role.to_string(), selector: Selector::default() };
            (plan.members, plan.settings.strategy) =
                ([Role::ControlPlane, Role::Worker].map(all).into(), Some(StrategyKey::InPlace));
        }
        plan
    }

    pub fn kind(&self) -> RunKind {
        let otherwise = if self.rollback.is_some() { RunKind::Rollback } else { RunKind::Upgrade };
        self.maintenance.as_ref().map_or(otherwise, Maintenance::kind)
    }

    pub fn answer(&self, place: &Place) -> Option<bool> {
        let Some(Maintenance::Configure { answers }) = &self.maintenance else { return None };
        answers.get(place).copied()
    }

    /// Unless the plan has its own word on hand edits.
    pub fn keep_edits(&mut self) {
        if !self.allow.iter().any(|allowance| allowance.is_for(Id::ManifestDrift)) {
            self.drift.get_or_insert(Drift::Keep);
        }
    }

    /// Without all that belongs to an upgrade alone.
    fn in_place_at(&self, version: Version) -> Self {
        let mut plan = Self {
            wanted: vec![Wanted::Patch(version)],
            picks_stops: false,
            rehearse: false,
            soak: None,
            revision: None,
            ..self.with_stops(vec![version])
        };
        use Moment::*;
        plan.hooks.retain(|hook| {
            matches!(hook.moment, Gate | BeforeDrain | Detach | Attach | AfterNode | OnFailure | OnFinish)
        });
        for settings in plan.pools.values_mut().chain([&mut plan.settings]) {
            (settings.strategy, settings.reboot) = (Some(StrategyKey::InPlace), Reboot::Never);
        }
        plan
    }

    /// Whether it could have been the plan of a run to that version.
    pub fn may_stop_at(&self, version: Version) -> bool {
        self.wanted.iter().any(|stop| stop.admits(version)) || (self.picks_stops && version < self.goal().least())
    }

    /// With that `version`, and `via: auto`.
    pub fn aimed_at(&self, goal: Wanted) -> Self {
        Self { wanted: vec![goal], picks_stops: true, ..self.with_stops(vec![goal.least()]) }
    }

    /// `version`, as it is written.
    pub fn goal(&self) -> Wanted {
        self.wanted.last().copied().unwrap_or(Wanted::Patch(self.version))
    }

    /// The stops for a cluster that runs `from`.
    pub fn wanted_from(&self, from: Version) -> Vec<Wanted> {
        let goal = self.goal().least();
        let minors = std::iter::successors(Some(from.next_minor()), |minor| Some(minor.next_minor()));
        let is_on_the_way = |minor: &Version| {
            self.picks_stops && *minor >= OLDEST && minor.major == goal.major && minor.minor < goal.minor
        };
        minors.take_while(is_on_the_way).take(MOST_STOPS).map(Wanted::Minor).chain(self.wanted.clone()).collect()
    }

    /// The least that the first of them can be.
    pub fn first_stop(&self, from: Version) -> Version {
        let mut stops = self.wanted_from(from).into_iter().map(|stop| stop.least_from(from));
        stops.find(|stop| *stop >= from).unwrap_or(self.version)
    }

    /// Whether the plan can mean those stops.
    pub fn admits(&self, stops: &[Version]) -> bool {
        let is_each = self.wanted.iter().rev().zip(stops.iter().rev()).all(|(wanted, stop)| wanted.admits(*stop));
        is_each && (stops.len() == self.wanted.len() || (self.picks_stops && !stops.is_empty()))
    }

    /// With `via: auto`, whether a kubelet can stay as it is through this stop and into the next.
    pub fn may_keep(&self, kubelet: Version) -> bool {
        let next = self.stops.iter().find(|stop| **stop > self.version).filter(|_| self.picks_stops);
        kubelet <= self.version && next.is_some_and(|next| next.minors_above(kubelet) <= next.kubelet_lag())
    }

    pub fn named(&self) -> impl Iterator<Item = &PlannedNode> {
        self.members.iter().filter_map(|member| if let NodeEntry::Node(node) = member { Some(node) } else { None })
    }

    pub fn has_selectors(&self) -> bool {
        self.members.iter().any(|member| matches!(member, NodeEntry::Selected { .. }))
    }

    pub fn selects(&self, role: Role, labels: &Labels) -> bool {
        let selects = |member: &NodeEntry| matches!(member, NodeEntry::Selected { role: own, selector, .. } if *own == role && selector.matches(labels));
        self.members.iter().any(selects)
    }

    pub fn settings_of(&self, pool: Option<&str>) -> &Settings {
        pool.and_then(|pool| self.pools.get(pool)).unwrap_or(&self.settings)
    }

    /// The plan's hooks for a moment, and the pool's, in the order in which they run. `before`,
    /// `after` and `onFinish` are about no node, so every pool's run. Only one hook can make a machine: the nearest.
    pub fn hooks_at(&self, moment: Moment, pool: Option<&str>) -> Vec<&Hook> {
        let applies = |hook: &&Hook| {
            hook.pool.is_none()
                || hook.pool.as_deref() == pool
                || matches!(moment, Moment::Before | Moment::After | Moment::OnFinish)
        };
        let mut hooks: Vec<&Hook> = self.hooks.iter().filter(|hook| hook.moment == moment).filter(applies).collect();
        if moment == Moment::Provision {
            hooks = hooks.pop().into_iter().collect();
        } else if moment.closes() {
            hooks.reverse();
        }
        hooks
    }

    pub fn has_hook(&self, moment: Moment, pool: Option<&str>) -> bool {
        !self.hooks_at(moment, pool).is_empty()
    }

    /// How long the eviction of one of its pods is to be blocked before the pod is deleted, if it ever is.
    pub fn deletes_after(&self, workload: Option<&WorkloadId>) -> Option<Duration> {
        let workload = workload?;
        self.delete_pods.iter().find(|entry| entry.workload.names(workload)).map(|entry| entry.after.0)
    }

    pub fn is_preinstalled(&self) -> bool {
        self.packages.source == Some(Source::Preinstalled)
    }

    pub fn allows(&self, id: Id, object: &str) -> bool {
        match self.drift {
            Some(drift) if id == Id::ManifestDrift => drift == Drift::Overwrite,
            _ => self.allow.iter().any(|allowance| allowance.overrides(id, object)),
        }
    }

    /// Whether hand edits are undone on a node, or in the addon of that `namespace/name`.
    pub fn overwrites(&self, object: &str) -> bool {
        self.allows(Id::ManifestDrift, object)
    }
}
