//! The traits through which the engine looks and acts. The real cluster and the simulator both
//! implement them.
//!
//! Looking is kept apart from acting. A dry run holds only a [`View`], so it cannot write.

mod job;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use serde_json::Value;

pub use self::job::{Configuration, Credential, Host, Job, Join, Reset, Token};
use crate::model::host::backup::BackupFiles;
use crate::model::host::certificate::Certificate;
use crate::model::host::drift::addons::Addon;
use crate::model::host::drift::node::NodeSettings;
pub use crate::model::host::job::{JobName, JobState};
use crate::model::host::rehearsal::{Rehearsal, Rehearsed};
use crate::model::host::renewal::{Certificates, RepositoryKeys};
use crate::model::host::{
    DeprecatedApi, Documents, Facts, Flag, Generated, ImageSearch, Installation, MachineId, Manifests, NoAccess,
    Offers, PodNetwork, Preserved, Supply,
};
use crate::model::k8s::{
    Announcement, ClusterConfig, ClusterState, Holder, LeaseRecord, Members, Node, NodeMetadata, Pod, Reply, Request,
};
use crate::model::output::{Error, Event};
use crate::model::upgrade::stored_apis::StoredApis;
use crate::model::upgrade::{CsiDrivers, Hook, Hop, SnapshotInfo, Version, Volume, Webhook};
use crate::planner::Login;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// It did not happen, and asking again will not change that.
    #[error("{0}")]
    Refused(String),
    /// It may or may not have happened: look again.
    #[error("{0}")]
    Unknown(String),
}

impl From<NoAccess> for Fault {
    fn from(no_access: NoAccess) -> Self {
        match no_access {
            NoAccess::Unreachable(reason) => Self::Unknown(reason),
            NoAccess::HostKeyMismatch(reason) | NoAccess::Denied(reason) | NoAccess::NotRoot(reason) => {
                Self::Refused(reason)
            }
        }
    }
}

pub type Answer<T = ()> = Result<T, Fault>;

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub cluster: &'a dyn ClusterView,
    pub machines: &'a dyn MachineView,
    pub etcd: &'a dyn EtcdView,
    pub events: &'a dyn Events,
}

#[derive(Clone, Copy)]
pub struct World<'a> {
    pub cluster: &'a dyn Cluster,
    pub machines: &'a dyn Machines,
    pub etcd: &'a dyn Etcd,
    pub hooks: &'a dyn Hooks,
    pub disk: &'a dyn Disk,
    pub clock: &'a dyn Clock,
    pub operator: &'a dyn Operator,
    pub events: &'a dyn Events,
}

impl<'a> World<'a> {
    pub fn view(&self) -> View<'a> {
        View { cluster: self.cluster, machines: self.machines, etcd: self.etcd, events: self.events }
    }
}

pub trait Events {
    fn emit(&self, event: Event);
    /// What follows belongs to this run.
    fn begin_run(&self, _run: &str) {}
}

#[async_trait(?Send)]
pub trait Operator {
    /// Returns if the answer is yes, or was given beforehand.
    async fn confirm(&self, question: &str) -> Result<(), Error>;
    /// For a question with two good answers. None, if there is nobody to ask.
    async fn choose(&self, question: &str) -> Option<bool>;
}

pub trait Clock {
    /// The time of day. Unlike tokio's, it goes on while a laptop sleeps.
    fn now(&self) -> Timestamp;
}

/// The checkpoint file, with its lock held.
pub trait Disk {
    fn name(&self) -> String;
    /// The same for the very same file on this machine, and for no other.
    fn fingerprint(&self) -> Option<String>;
    fn read(&self) -> Result<Vec<u8>, Error>;
    /// Replaces all from `offset` on, and returns once that would survive a power cut.
    fn write(&self, offset: usize, bytes: &[u8]) -> Result<(), Error>;
    /// Keeps a copy of what is about to be replaced.
    fn set_aside(&self) -> Result<(), Error>;
}

/// A piece of the cluster's copy of the journal.
#[derive(Clone, Debug)]
pub struct Page {
    pub bytes: Vec<u8>,
    pub stamp: String,
}

/// What a run keeps in the cluster: its Lease, and a copy of its journal.
#[async_trait(?Send)]
pub trait StoreView {
    async fn lease(&self) -> Answer<Option<LeaseRecord>>;
    async fn pages(&self) -> Answer<BTreeMap<usize, Page>>;
}

/// A write holds only over the `stamp` that it names, or over nothing. It gives the new stamp.
#[async_trait(?Send)]
pub trait Store: StoreView {
    async fn write_lease(&self, holder: &Holder, stamp: Option<&str>) -> Answer<String>;
    async fn delete_lease(&self, stamp: &str) -> Answer;
    async fn write_page(&self, number: usize, bytes: &[u8], stamp: Option<&str>) -> Answer<String>;
    /// The first page goes first, and the others mean nothing without it.
    async fn erase_pages(&self) -> Answer;
}

#[async_trait(?Send)]
pub trait ClusterView: HealthView + StoreView {
    /// What the watches last reported. It is free to ask for, and may lag.
    async fn state(&self) -> Answer<Rc<ClusterState>>;
    async fn config(&self) -> Answer<ClusterConfig>;
    /// The Node as it is now. `None` only when the API server itself says that it is gone.
    async fn node(&self, name: &str) -> Answer<Option<Node>>;
    /// The pods bound to a node now.
    async fn pods_on(&self, node: &str) -> Answer<Vec<Pod>>;
    async fn volumes(&self) -> Answer<BTreeMap<String, Volume>>;
    async fn webhooks(&self) -> Answer<Vec<Webhook>>;
    /// The Helm releases and last-applied annotations that hold an API which `to` no longer serves.
    async fn stored_apis(&self, to: Version) -> Answer<StoredApis>;
    async fn csi_drivers(&self, node: &str) -> Answer<CsiDrivers>;
    async fn leadership(&self, component: &str) -> Answer<Option<Leadership>>;
    /// Whether the control plane endpoint leads to a ready API server, on a new connection.
    async fn probe(&self) -> Answer;
    /// What a run needs of the API and may not do.
    async fn denied(&self) -> Answer<Vec<String>>;
    fn credentials_have_expired(&self) -> bool {
        self.own_certificate().is_some_and(|own| own.expiry <= Timestamp::now())
    }
    /// From here on, the command is the user of that kubeconfig. No file changes.
    async fn use_credentials(&self, admin_conf: &Credential) -> Answer;
}

/// What `check` asks of the API beside its objects.
#[async_trait(?Send)]
pub trait HealthView {
    fn server(&self) -> String;
    /// The one in the kubeconfig, if its user has one.
    fn own_certificate(&self) -> Option<Certificate>;
    /// Of the API server at that `host:port`, or else of the kubeconfig's. It may have expired, or be a stranger's.
    async fn serving_certificate(&self, address: Option<&str>) -> Answer<Certificate>;
    async fn requested_deprecated_apis(&self) -> Answer<Vec<DeprecatedApi>>;
}

/// The lease by which one controller manager, or one scheduler, leads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leadership {
    pub hostname: String,
    /// Changes with every renewal.
    pub stamp: String,
}

#[async_trait(?Send)]
pub trait Cluster: ClusterView + Store {
    async fn create_node(&self, node: &Node) -> Answer;
    /// Makes the changes from `node`'s metadata to `metadata`, and no others.
    async fn edit_node(&self, node: &Node, metadata: &NodeMetadata) -> Answer;
    async fn delete_node(&self, name: &str, uid: &str) -> Answer;
    async fn evict(&self, pod: &Pod) -> Answer<Eviction>;
    /// Deletes a pod at once, with no kubelet to confirm it.
    async fn delete_pod(&self, pod: &Pod) -> Answer;
    /// Deletes a pod gracefully, for its DaemonSet to make anew.
    async fn restart_pod(&self, pod: &Pod) -> Answer;
    /// Frees a lease whose holder is known to have stopped, unless it has changed since.
    async fn free_leadership(&self, component: &str, held: &Leadership) -> Answer;
    async fn announce(&self, hop: &Hop, announcement: &Announcement) -> Answer;
    async fn issue_token(&self, hop: &Hop, node: &str) -> Answer<Token>;
    /// Revokes this hop's tokens: one node's, or all.
    async fn revoke_tokens(&self, hop: &Hop, node: Option<&str>) -> Answer;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Eviction {
    /// The pod is terminating, or gone.
    Accepted,
    /// Not now, with the API server's reason.
    Deferred(String),
}

#[async_trait(?Send)]
pub trait MachineView: BackupView + MaintenanceView {
    async fn facts(&self, login: &Login, config: &ClusterConfig) -> Result<Facts, NoAccess>;
    /// The part of its facts that tells a machine from another, at a fraction of their cost.
    async fn identify(&self, login: &Login) -> Answer<MachineId>;
    async fn installation(&self, login: &Login, hop: &Hop) -> Answer<Installation>;
    async fn generated(&self, login: &Login, question: Generate<'_>) -> Answer<Generated>;
    /// The node's settings from before its upgrade, if the run has saved them.
    async fn saved_settings(&self, login: &Login, hop: &Hop) -> Answer<Option<NodeSettings>>;
    /// Has this control plane's API server answer each request without making its change.
    async fn try_requests(&self, login: &Login, requests: &[Request]) -> Answer<Vec<Reply>>;
    /// With `all_images`, it has the target's kubeadm name a control plane's images.
    async fn supply(
        &self,
        login: &Login,
        all_images: bool,
        to: Version,
        facts: &Facts,
        config: &ClusterConfig,
    ) -> Answer<Supply>;
    async fn offers(&self, login: &Login, minors: &[Version]) -> Result<Offers, NoAccess>;
    /// The first of those that the machine has, or else that it can pull.
    async fn find_image(&self, login: &Login, cri_socket: Option<&str>, images: &[String]) -> Answer<ImageSearch>;
    async fn deprecated_apis(&self, login: &Login) -> Answer<Vec<DeprecatedApi>>;
    /// The version of this machine's own API server, if it is ready.
    async fn api_server(&self, login: &Login) -> Answer<Version>;
    /// Whether `server` leads to a ready API server, as seen from this control plane.
    async fn probe(&self, login: &Login, server: &str) -> Answer;
    /// The host key that the machine shows, whether or not it is known.
    async fn host_key(&self, login: &Login) -> Answer<String>;
    /// Drops the connection, which may lead to a machine that is no longer there.
    async fn hang_up(&self, login: &Login);
    /// Reads a line of a pod's log through this machine's own API server.
    async fn read_log(&self, login: &Login, pod: &Pod) -> Answer;
    async fn job(&self, login: &Login, hop: &Hop, name: JobName) -> Answer<JobState>;
    /// Whether the machine has the file on its disk.
    async fn holds(&self, login: &Login, hop: &Hop, transfer: Transfer<'_>) -> Answer<bool>;
    /// Whether `directory`, on this machine, holds the file.
    fn has_backup(&self, hop: &Hop, transfer: Transfer<'_>, directory: &Path) -> bool;
    fn has_directory(&self, directory: &Path) -> bool;
}

/// A directory on the machine that runs kupgrade, or a node's own disk.
#[derive(Clone, Copy)]
pub enum Place<'a> {
    Here(&'a Path),
    On(&'a Login),
}

/// What `rollback` and `restore` look at. None of it needs the API.
#[async_trait(?Send)]
pub trait BackupView {
    /// Of every run that has its snapshot there. Here, that is in `backupDir`.
    async fn snapshots(&self, place: Place<'_>) -> Answer<Vec<SnapshotInfo>>;
    /// It reads the snapshot to its end. Here, that is in the run's own directory.
    async fn backup_files(&self, place: Place<'_>, hop: &Hop) -> Answer<BackupFiles>;
    /// Those that the control plane is to start from, once `Job::Prepare` has run.
    async fn prepared_manifests(&self, login: &Login, hop: &Hop) -> Answer<Manifests>;
    /// Those of the pods' containers that have no process on the machine.
    async fn ended_containers(&self, login: &Login, pods: &[Pod]) -> Answer<BTreeSet<String>>;
}

/// What is looked at between upgrades.
#[async_trait(?Send)]
pub trait MaintenanceView {
    /// Why its operating system asks for a reboot, if it does.
    async fn reboot_due(&self, login: &Login) -> Answer<Option<String>>;
    async fn certificates(&self, login: &Login, config: &ClusterConfig) -> Answer<Certificates>;
    async fn repository_keys(&self, login: &Login) -> RepositoryKeys;
    async fn admin_conf(&self, login: &Login) -> Answer<Credential>;
    /// Why the kube-proxy that runs there would refuse that configuration, if it would.
    async fn try_proxy(&self, login: &Login, config: &Value) -> Answer<Option<String>>;
    /// That pod's last words, unless kube-proxy is healthy.
    async fn proxy_trouble(&self, login: &Login, pod: &Pod, config: &Value) -> Answer<Option<String>>;
}

#[async_trait(?Send)]
pub trait Maintenance {
    async fn record_applied(&self, login: &Login, applied: &Documents) -> Answer;
    /// Has this control plane sign a client certificate for the kubelet of `node`.
    async fn sign_kubelet(&self, login: &Login, hop: &Hop, on: Host<'_>, node: &str) -> Answer<Credential>;
}

/// A lock on a control plane stands in for the Lease while the API is down. It expires by that machine's own clock.
#[async_trait(?Send)]
pub trait Locks {
    /// Takes it or renews it, or else gives the other command's that is in the way.
    async fn lock(&self, login: &Login, holder: &Holder, takes_over: bool) -> Answer<Option<LeaseRecord>>;
    async fn unlock(&self, login: &Login, holder: &Holder) -> Answer;
}

#[async_trait(?Send)]
pub trait Rehearsals {
    async fn read_document(&self, login: &Login, path: &Path) -> Answer<Value>;
    /// Runs the copy, and removes it. It ends by itself within `limit`, whatever becomes of kupgrade.
    async fn rehearse(&self, login: &Login, on: Host<'_>, rehearsal: &Rehearsal, limit: Duration) -> Answer<Rehearsed>;
    /// Why the kubelet of `to` refuses those flags or that configuration, if it does.
    async fn try_kubelet(&self, login: &Login, to: Version, flags: &[Flag], config: &Value) -> Answer<Option<String>>;
}

#[async_trait(?Send)]
pub trait Machines: MachineView + Locks + Maintenance + Rehearsals {
    /// Runs a job detached, or attaches to it if it is running, and waits for its end. Every few
    /// seconds, `last_line` gets the last that it has printed. If it `pauses`, an API server that it
    /// restarts stays stopped until a load balancer has had time to notice.
    async fn run(
        &self,
        login: &Login,
        hop: &Hop,
        job: Job<'_>,
        pauses: bool,
        last_line: &dyn for<'l> Fn(&'l str),
    ) -> Answer;
    /// Archives, on the machine and once in a run unless it is `anew`, its manifests, its kubelet's files and the
    /// files that those refer to. Gives the directories that were too large to take whole.
    async fn archive_files(&self, login: &Login, hop: &Hop, anew: bool) -> Answer<Vec<String>>;
    /// Sets aside, on the machine, those files, the ones that its configuration refers to, and its settings.
    async fn preserve_files(&self, login: &Login, hop: &Hop, preserved: &Preserved, settings: &NodeSettings) -> Answer;
    /// For a node that has no kept files.
    async fn save_settings(&self, login: &Login, hop: &Hop, settings: &NodeSettings) -> Answer;
    /// To this control plane's API server.
    async fn send(&self, login: &Login, request: Request) -> Answer<Reply>;
    /// Runs a pod on the node. Gives what it can do of `wanted`, or why it has not started.
    async fn try_pod_network(
        &self,
        login: &Login,
        hop: &Hop,
        config: &ClusterConfig,
        wanted: PodNetwork,
    ) -> Answer<Result<PodNetwork, String>>;
    /// Restores those of the preserved files that the machine lacks.
    async fn restore_files(&self, login: &Login, hop: &Hop) -> Answer;
    async fn download(&self, login: &Login, hop: &Hop, transfer: Transfer<'_>, directory: &Path) -> Answer;
    /// Gives the machine a file from `directory`, unless it has its own.
    async fn upload(&self, login: &Login, hop: &Hop, transfer: Transfer<'_>, directory: &Path) -> Answer;
    /// Unmounts every data volume under the kubelet's directory, or names the one that is busy.
    async fn release_volumes(&self, login: &Login) -> Answer;
    /// Has the kubelet mount again whatever `release_volumes` took away.
    async fn restore_volumes(&self, login: &Login) -> Answer;
    /// Stops every static pod but etcd, and returns once their processes have ended.
    async fn stop_control_plane(&self, login: &Login, hop: &Hop) -> Answer;
    async fn start_control_plane(&self, login: &Login, hop: &Hop) -> Answer;
    /// Asks for a reboot, unless the machine has had one since `boot_id`.
    async fn reboot(&self, login: &Login, boot_id: &str) -> Answer;
    /// The errors of the kubelet, and of any component that is not running, since the run last started them.
    async fn complaints(&self, login: &Login, hop: &Hop) -> Answer<Vec<String>>;
    /// Removes all that the hop, or a run that it takes back, put on the machine, but for an etcd snapshot.
    async fn clean_up(&self, login: &Login, hop: &Hop) -> Answer;
}

/// Asks a machine what kubeadm would write there.
#[derive(Clone, Copy)]
pub struct Generate<'a> {
    pub node: &'a str,
    pub facts: &'a Facts,
    pub config: &'a ClusterConfig,
    /// Of Kubernetes.
    pub version: Version,
    /// None for the installed one. Any other is fetched, unless it is staged.
    pub kubeadm: Option<Version>,
    pub manifests: bool,
    pub addons: &'a [Addon],
    /// The arguments of a command for it to try, if any.
    pub trial: &'a [String],
}

impl<'a> Generate<'a> {
    /// For no more than the plan's patches of the kubelet's configuration.
    pub fn new(node: &'a str, facts: &'a Facts, config: &'a ClusterConfig) -> Self {
        let version = facts.api_server_version.or(config.version()).unwrap_or_default();
        Self { node, facts, config, version, kubeadm: None, manifests: false, addons: &[], trial: &[] }
    }

    pub fn by_kubeadm(self, version: Version) -> Self {
        Self { version, kubeadm: Some(version), ..self }
    }
}

/// A file that is copied between a machine and `backupDir`.
#[derive(Clone, Copy, Debug)]
pub enum Transfer<'a> {
    Snapshot,
    SnapshotInfo,
    Kubeadm,
    AdminConf,
    Pki { config: &'a ClusterConfig },
    PreservedFiles { node: &'a str },
    NodeFiles { node: &'a str },
}

/// etcd is reached through a control plane, with the client certificate on its disk.
#[async_trait(?Send)]
pub trait EtcdView {
    async fn members(&self, through: &Login, config: &ClusterConfig) -> Answer<Members>;
}

#[async_trait(?Send)]
pub trait Etcd: EtcdView {
    async fn transfer_leadership(&self, leader: &Login, to: u64, config: &ClusterConfig) -> Answer;
    async fn remove_member(&self, through: &Login, id: u64, config: &ClusterConfig) -> Answer;
}

#[async_trait(?Send)]
pub trait Hooks {
    /// Runs a hook once, and gives the last line of its standard output. When its time is up, its
    /// whole process group ends.
    async fn call(&self, hop: &Hop, call: HookCall<'_>) -> Answer<String>;
    /// Ends any hook that is still running on the machine, where a dropped call cannot reach it.
    async fn stop(&self, login: &Login) -> Answer;
}

pub struct HookCall<'a> {
    pub hook: &'a Hook,
    /// The machine to run it on, if not this one.
    pub on: Option<&'a Login>,
    pub variables: &'a [(&'static str, String)],
    pub limit: Duration,
    /// Gets each line that it prints.
    pub output: &'a dyn Fn(&str),
}
