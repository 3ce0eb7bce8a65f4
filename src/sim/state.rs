//! All that exists in a simulation, and the timeline of what is yet to happen.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use tokio::time::Instant;

use super::api_load::ApiLoad;
use super::app::App;
use super::edits::Edits;
use super::watches::Watches;
use crate::model::host::drift::node::NodeSettings;
use crate::model::host::rehearsal::Unreadable;
use crate::model::host::{ControlPlane, DeprecatedApi, Documents, JobName, JobState, MachineId, NoAccess};
use crate::model::k8s::{
    ClusterConfig, ClusterState, Holder, LeaseRecord, Member, Members, Node, NodeMetadata, Role, WorkloadId,
};
use crate::model::upgrade::stored_apis::StoredApis;
use crate::model::upgrade::{Hop, SnapshotInfo, Version};
use crate::planner::Login;
use crate::ports::{Answer, Fault, Page};

/// A component does not start with this in its flags or its configuration.
pub const UNKNOWN: &str = "no-such";
/// When the certificates of a simulated machine expire, unless a test has them expired.
pub const FAR_OFF: Timestamp = Timestamp::constant(4_000_000_000, 0);
pub const LONG_AGO: Timestamp = Timestamp::constant(1_700_000_000, 0);

type Happening = Box<dyn FnOnce(&mut SimState)>;

#[derive(Clone, Debug)]
pub struct Machine {
    pub ip: String,
    pub role: Role,
    pub powered: bool,
    /// The Node whose certificate it holds.
    pub member_of: Option<String>,
    pub installed: Version,
    /// The one that has last written its files.
    pub kubeadm: Version,
    /// The names of the flags in kubeadm-flags.env.
    pub kubelet_flags: Vec<&'static str>,
    /// The version in its manifests, and whether they are in place.
    pub control_plane: Option<Version>,
    /// The version that its components run while they emulate that one.
    pub soaks_at: Option<Version>,
    pub stopped: bool,
    /// Whether etcd's manifest has been set aside with the others.
    pub etcd_stopped: bool,
    /// Whether its static pods are down although their manifests are in place.
    pub restarting: bool,
    pub kubelet_stopped: bool,
    pub swap_stage: Option<SwapStage>,
    /// The versions and the flags of the manifests that a swap keeps for its roll-back.
    pub manifests_before: Option<(Version, Option<Version>, Vec<String>)>,
    /// Its control plane does not come up from manifests of this version on.
    pub control_plane_breaks_at: Option<Version>,
    /// Nor under a kubelet of this version on.
    pub kubelet_breaks_at: Option<Version>,
    pub staged: bool,
    pub preserved: bool,
    pub has_snapshot: bool,
    pub resets: usize,
    /// The target of the run that has last reset it.
    pub reset_for: Option<Version>,
    pub boots: usize,
    /// The boot in which it has got a new kernel.
    pub patched_in_boot: Option<usize>,
    /// How many are under way. It boots when the last has ended.
    pub power_cycles: usize,
    pub host_key: usize,
    /// Those of the last run that has started any here.
    pub jobs: BTreeMap<JobName, JobState>,
    pub jobs_of: String,
    /// With when it was last renewed.
    pub lock: Option<(Holder, Instant)>,
    pub backup: MachineBackup,
    pub edits: Edits,
    pub configured: Configured,
    /// What `configure` keeps for its way back: the flags, the rest, and whether the API server has restarted.
    pub configured_before: Option<Box<(Vec<String>, Configured, bool)>>,
    /// How often `configure` and `renew` have restarted its API server.
    pub restarts: usize,
    pub expiries: Expiries,
    pub has_ca_key: bool,
    /// Of the key for its package repository.
    pub key_expiry: Option<Timestamp>,
    pub saved_settings: Option<Rc<NodeSettings>>,
    pub preserved_settings: Option<Rc<NodeSettings>>,
    /// Its pods have no network from this version of its packages on.
    pub network_breaks_at: Option<Version>,
}

/// What `configure` has written on a machine.
#[derive(Clone, Debug, Default)]
pub struct Configured {
    pub applied: Option<Documents>,
    /// Those in the API server's certificate, where a test cares.
    pub names: Option<BTreeSet<String>>,
    pub kubelet: Option<Value>,
}

#[derive(Clone, Copy, Debug)]
pub struct Expiries {
    /// Of the control plane's files, and of what its components have loaded.
    pub control_plane: Timestamp,
    pub loaded: Timestamp,
    pub kubelet: Timestamp,
}

/// A machine's files, as an archive has them.
#[derive(Clone, Debug, Default)]
pub struct Files {
    pub member_of: Option<String>,
    pub control_plane: Option<Version>,
    pub edits: Edits,
    pub kubelet_flags: Vec<&'static str>,
}

/// What a machine has for a restore.
#[derive(Clone, Debug, Default)]
pub struct MachineBackup {
    /// The runs whose snapshots it keeps.
    pub snapshots: BTreeSet<String>,
    /// From before the run that has not been cleaned up yet.
    pub archive: Option<Files>,
    pub uploaded: Option<Files>,
    pub has_uploaded_snapshot: bool,
    pub prepared: Option<Files>,
    /// The serial number of the moment at which a restore has last ended the jobs of other runs.
    pub stopped_at: u64,
    /// The arguments with which its etcd's data has been restored, until it starts.
    pub restored_with: Option<Vec<String>>,
}

/// All that etcd held.
#[derive(Clone)]
pub struct Snapshot {
    pub state: Rc<ClusterState>,
    pub config: ClusterConfig,
    pub members: Members,
    pub lease: Option<LeaseRecord>,
    pub pages: BTreeMap<usize, Page>,
    pub info: Option<SnapshotInfo>,
}

/// How far the job that restarts a control plane in place has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SwapStage {
    /// The manifests are set aside, and the static pods stop.
    StoppingOld,
    /// The manifests are in place, and the job waits for health.
    StartingNew,
    StoppingNew,
    StartingOld,
}

impl Machine {
    /// Whether its control plane would start from what is on its disk.
    pub fn comes_up(&self) -> bool {
        !self.edits.flags.iter().any(|flag| flag.contains(UNKNOWN))
            && self.soaks_at.or(self.control_plane).is_none_or(|version| {
                self.control_plane_breaks_at.is_none_or(|broken| version < broken)
                    && self.kubelet_breaks_at.is_none_or(|broken| self.installed < broken)
            })
    }

    /// Puts back the manifests that were set aside.
    pub fn bring_back(&mut self) {
        if self.stopped {
            (self.stopped, self.etcd_stopped, self.restarting) = (false, false, !self.comes_up());
        }
    }

    pub fn jobs_of(&self, hop: &Hop) -> BTreeMap<JobName, JobState> {
        if self.jobs_of == hop.run { self.jobs.clone() } else { BTreeMap::new() }
    }

    pub fn runs_etcd(&self) -> bool {
        self.powered
            && self.control_plane.is_some()
            && !self.restarting
            && !self.etcd_stopped
            && self.expiries.loaded > LONG_AGO
    }

    pub fn id(&self, host: &str) -> MachineId {
        MachineId {
            hostname: host.to_owned(),
            id: format!("{}-{}", self.ip, self.host_key),
            boot_id: self.boots.to_string(),
        }
    }

    pub fn listens(&self) -> ControlPlane {
        ControlPlane { advertise_address: self.ip.clone(), port: 6443, etcd_peer_url: Some(self.peer_url()) }
    }

    pub fn peer_url(&self) -> String {
        format!("https://{}:2380", self.ip)
    }
}

/// What becomes of a job that hangs in its first stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(test), expect(dead_code, reason = "the demo has none"))]
pub enum Hang {
    EndsLate,
    LostInReboot,
}

type Rank = (usize, usize, u64);

#[derive(Default)]
pub struct SimScheduler {
    pub open: BTreeSet<(Rank, String)>,
    pub ranks: BTreeMap<String, Rank>,
    /// The nodes that have changed since they were ranked.
    pub stale: BTreeSet<String>,
    pub pending: BTreeSet<String>,
    /// Breaks ties as if by chance, as a real scheduler does. At zero, they go by name.
    pub dice: u64,
}

/// What the invariants are checked against.
#[derive(Default)]
pub struct Invariants {
    pub broken_promises: BTreeSet<String>,
    /// The nodes that have changed since the last check.
    pub unchecked: BTreeSet<String>,
    /// How many workers may be out beyond the first.
    pub more_workers_out: usize,
    pub evictions: usize,
    /// The workloads that may have one pod fewer than their PodDisruptionBudgets allow.
    pub deleted: BTreeSet<WorkloadId>,
    /// Whether a kubelet may restart under its pods, within its minor.
    pub patches_undrained: bool,
    pub out: BTreeSet<String>,
    /// When the first worker went out of service, and when the last was back.
    pub workers_phase: Option<(Instant, Instant)>,
    /// The nodes that a person has taken out of service, or left with no labels.
    pub tampered: BTreeSet<String>,
    /// The hand edits that each of the first nodes is to keep.
    pub edits: BTreeMap<String, Edits>,
    /// From a restore's `stop` to its clean-up, nothing is promised to stay up.
    pub is_restoring: bool,
    /// Whether a kubelet may be of a later patch release than an API server.
    pub rolls_back: bool,
    pub is_down: bool,
    pub last_outage: Option<Instant>,
}

pub struct SimState {
    pub state: Rc<ClusterState>,
    pub config: ClusterConfig,
    pub machines: BTreeMap<String, Machine>,
    pub members: Members,
    /// The newest patch of every minor.
    pub newest_patch: u64,
    /// The tags of etcd that the registry has beside kubeadm's own, and what each runs.
    pub etcd_tags: BTreeMap<String, Version>,
    pub stored_apis: StoredApis,
    /// What a rehearsal finds that it cannot read.
    pub unreadable: Vec<Unreadable>,
    /// How many objects a beta API has, if that is served.
    pub beta_objects: Option<usize>,
    /// By run.
    pub snapshots: BTreeMap<String, Snapshot>,
    /// The token of the etcd cluster that a restore has made. Empty for the first, and absent once its data is lost.
    pub etcd_token: Option<String>,
    pub apps: BTreeMap<WorkloadId, App>,
    /// Each token, with the node that it was issued for.
    pub tokens: BTreeMap<String, String>,
    /// What the Nodes were before the run.
    pub metadata: BTreeMap<String, NodeMetadata>,
    /// Each hook that has run: `moment:node`.
    pub hook_calls: Vec<String>,
    /// The same, with what each was told of how things have ended.
    pub hooks_told: Vec<String>,
    /// Each Kubernetes Event: `node:reason`.
    pub announcements: Vec<String>,
    /// The old node, and the new one that is meant to take its place.
    pub replacements: BTreeMap<String, String>,
    pub lease: Option<LeaseRecord>,
    pub pages: BTreeMap<usize, Page>,
    pub load_balancer_outages: usize,
    /// Of the certificate that a command reaches the API with, and of the one that the next will begin with.
    pub own_expiries: [Timestamp; 2],
    pub deprecated_apis: Vec<DeprecatedApi>,
    pub last_power_cut: Option<Instant>,
    pub api_load: ApiLoad,
    pub watches: Watches,
    /// Each node and volume that are still attached although the drained pod has gone.
    pub detaching: BTreeSet<(String, String)>,
    pub jobs_started: usize,
    /// By the number of the job that hangs.
    pub hangs: BTreeMap<usize, Hang>,
    /// How many times the Job of kubeadm's health check is yet to time out.
    pub slow_health_checks: usize,
    /// The machine that the run last acted on.
    pub last_host: Option<String>,
    pub scheduler: SimScheduler,
    pub invariants: Invariants,
    pub clock: Instant,
    pub tempo: u64,
    serial: u64,
    timeline: BTreeMap<(Instant, u64), Happening>,
}

impl SimState {
    pub fn new(config: ClusterConfig) -> Self {
        Self {
            state: Rc::default(),
            config,
            machines: BTreeMap::new(),
            members: Members::default(),
            newest_patch: 4,
            etcd_tags: [("3.5.31-0", Version::new(3, 5, 31)), ("v3.6.12", Version::new(3, 6, 12))]
                .map(|(tag, runs)| (tag.to_owned(), runs))
                .into(),
            stored_apis: StoredApis::default(),
            unreadable: Vec::new(),
            beta_objects: None,
            snapshots: BTreeMap::new(),
            etcd_token: Some(String::new()),
            apps: BTreeMap::new(),
            tokens: BTreeMap::new(),
            metadata: BTreeMap::new(),
            hook_calls: Vec::new(),
            hooks_told: Vec::new(),
            announcements: Vec::new(),
            replacements: BTreeMap::new(),
            lease: None,
            pages: BTreeMap::new(),
            load_balancer_outages: 0,
            own_expiries: [FAR_OFF; 2],
            deprecated_apis: Vec::new(),
            last_power_cut: None,
            api_load: ApiLoad::default(),
            watches: Watches::default(),
            detaching: BTreeSet::new(),
            jobs_started: 0,
            hangs: BTreeMap::new(),
            slow_health_checks: 0,
            last_host: None,
            scheduler: SimScheduler::default(),
            invariants: Invariants::default(),
            clock: Instant::now(),
            tempo: 1,
            serial: 0,
            timeline: BTreeMap::new(),
        }
    }

    pub fn state(&mut self) -> &mut ClusterState {
        Rc::make_mut(&mut self.state)
    }

    /// Every change to a Node, or to the pods on it, is told to the scheduler and the invariants.
    pub fn touch(&mut self, node: &str) {
        self.scheduler.stale.insert(node.to_owned());
        self.invariants.unchecked.insert(node.to_owned());
    }

    pub fn node(&mut self, name: &str) -> Option<&mut Node> {
        self.touch(name);
        self.state().nodes.get_mut(name)
    }

    pub fn delete_node(&mut self, name: &str) {
        self.touch(name);
        self.state().nodes.remove(name);
    }

    /// For what has to be in order, and no more.
    pub fn stamp(&mut self) -> Timestamp {
        Timestamp::from_second(self.serial().cast_signed()).unwrap_or_default()
    }

    pub fn serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub fn after(&mut self, millis: u64, happening: impl FnOnce(&mut Self) + 'static) {
        let serial = self.serial();
        self.after_as(serial, millis, happening);
    }

    /// For a chain of happenings that share a serial number, one of them on the timeline at a time.
    pub fn after_as(&mut self, serial: u64, millis: u64, happening: impl FnOnce(&mut Self) + 'static) {
        self.timeline.insert((self.clock + Duration::from_millis(millis), serial), Box::new(happening));
    }

    pub fn catch_up(&mut self) {
        let now = Instant::now();
        self.feed_watches();
        while let Some(next) = self.timeline.first_entry().filter(|next| next.key().0 <= now) {
            let ((time, _), happening) = next.remove_entry();
            self.clock = time;
            happening(self);
            self.check();
            self.feed_watches();
        }
        self.clock = now;
    }

    /// Only if they lag: a state that is kept has to be copied at its next change.
    fn feed_watches(&mut self) {
        if !self.watches.lag().is_zero() {
            let answers = self.api().is_ok();
            self.watches.record(self.clock, &self.state, answers);
        }
    }

    pub fn watched(&self) -> Answer<Rc<ClusterState>> {
        if self.watches.lag().is_zero() { Ok(self.state.clone()) } else { self.watches.state(self.clock) }
    }

    /// Lets all that is on the timeline happen at once.
    pub fn settle(&mut self) {
        while let Some((_, happening)) = self.timeline.pop_first() {
            happening(self);
        }
    }

    /// Does something simple on a machine.
    pub fn on<T>(&mut self, login: &Login, act: impl FnOnce(&mut Machine) -> T) -> Answer<T> {
        Ok(act(self.machine(login)?))
    }

    pub fn machine(&mut self, login: &Login) -> Result<&mut Machine, NoAccess> {
        let machine = self.machines.get_mut(&login.address.host).filter(|machine| machine.powered);
        let machine = machine.ok_or_else(|| NoAccess::Unreachable(format!("no route to host {}", login.address)))?;
        let trusted = machine.host_key == 0 || login.host_key == Some(machine.host_key.to_string());
        if trusted { Ok(machine) } else { Err(NoAccess::HostKeyMismatch("its host key has changed".to_owned())) }
    }

    /// etcd's members, each as healthy as its machine.
    pub fn etcd(&self) -> Members {
        let mut members = self.members.clone();
        for member in &mut members.0 {
            member.trouble = (!self.runs(member)).then(|| "it does not answer".to_owned());
        }
        members
    }

    fn runs(&self, member: &Member) -> bool {
        self.machines.get(&member.name).is_some_and(Machine::runs_etcd)
    }

    pub fn has_quorum(&self) -> bool {
        self.etcd_token.is_some()
            && self.members.voters().filter(|member| self.runs(member)).count() * 2 > self.members.voters().count()
    }

    pub fn serves_api(&self, machine: &Machine) -> bool {
        let votes = self.members.at(&machine.ip).is_some_and(|member| !member.learner);
        machine.powered
            && machine.control_plane.is_some()
            && !machine.stopped
            && !machine.restarting
            && machine.expiries.loaded > LONG_AGO
            && votes
    }

    pub fn is_up(&self) -> bool {
        let serves = |member: &Member| self.machines.get(&member.name).is_some_and(|machine| self.serves_api(machine));
        self.has_quorum() && self.members.0.iter().any(serves)
    }

    pub fn api(&mut self) -> Answer<&mut Self> {
        let answers = self.load_balancer_outages == 0 && self.is_up() && self.own_expiries[0] > LONG_AGO;
        if answers { Ok(self) } else { Err(Fault::Unknown("the API does not answer".to_owned())) }
    }
}
