//! Every error: its outcome, which decides the exit code, its message, and its hint.

use std::rc::Rc;
use std::{fmt, io};

use super::outcome::Outcome;
use super::words;
use crate::model::host::address::Address;
use crate::model::k8s::lease::Holder;
use crate::model::upgrade::hook::Moment;
use crate::model::upgrade::record::RunKind;
use crate::model::upgrade::step::Step;
use crate::model::upgrade::version::Version;

/// Of a message, the lines after the first are details.
macro_rules! errors {
    ($(#[$doc:meta])* $name:ident: $(
        $variant:ident $({ $($field:ident: $kind:ty),* })? $(-> $outcome:ident)? =
            $message:literal $(hint $hint:literal)? $(hint_by $expression:expr)?;
    )*) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub enum $name {
            $($variant $({ $($field: $kind),* })?),*
        }

        #[allow(unused_variables, dead_code)]
        impl $name {
            pub fn outcome(&self) -> Outcome {
                match self { $(Self::$variant { .. } => [$(Outcome::$outcome,)? Outcome::Failed][0]),* }
            }

            pub fn hint(&self) -> Option<String> {
                match self {$(
                    Self::$variant { $($($field),*)? } => None$(.or(Some(format!($hint))))? $(.or($expression.into()))?
                ),*}
            }
        }

        #[allow(unused_variables)]
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self { $(Self::$variant { $($($field),*)? } => write!(f, $message)),* }
            }
        }
    };
}

errors! {
    /// What has gone wrong. With no outcome named, it is `Failed`.
    Cause:
    // The command line, and the plan.
    PlanUnreadable { path: String, reason: String } -> Invalid = "cannot read the plan {path}: {reason}"
        hint "Give the path of a YAML file.";
    InvalidPlan { place: String, reason: String, fix: Option<String> } -> Invalid = "{place}: {reason}" hint_by fix.clone();
    UnknownName { flag: &'static str, name: String, wanted: &'static str, near: Option<String> } -> Invalid =
        "{flag} names {name}, which is no {wanted}"
        hint_by near.as_ref().map_or("Correct it.".to_owned(), |near| format!("Did you mean {near}?"));
    NoTerminal -> Invalid = "there is no terminal to ask on, and nothing has been changed" hint "Pass --yes to go ahead.";
    NoTerminalForPassword -> Invalid = "there is no terminal to ask for the sudo password on"
        hint "Put it in KUPGRADE_SUDO_PASSWORD.";
    PasswordUnreadable { reason: String } -> Invalid = "cannot read the sudo password: {reason}";
    OutputUnwritable { reason: String } = "cannot write the output: {reason}" hint "Send it somewhere with room.";
    DirectoryUnwritable { path: String, reason: String } -> Invalid = "cannot write to {path}: {reason}"
        hint "Name a directory that you can write to.";
    DemoCheckpoint { reason: String } -> Invalid = "cannot write the checkpoint: {reason}"
        hint "Name a file that does not exist yet.";
    SimulatorFaults { faults: String } = "the simulator found faults\n{faults}";
    NoStateDirectory -> Invalid = "neither XDG_STATE_HOME nor HOME is set" hint "Set them as they were for `apply`.";
    LogUnreadable { path: String, reason: String } -> Invalid = "cannot read the log in {path}: {reason}";
    NoLog { plan: String, path: String } -> Invalid = "there is no log of {plan} in {path}"
        hint "Run this where `apply` ran, as the same user, with the plan at the same path.";
    NothingLogged -> Invalid = "the log has nothing of that node or step"
        hint "Leave out --node and --step to see what it has, or add --all for earlier runs.";
    NothingToReport { missing: &'static str, path: String } -> Invalid = "there is no {missing} {path}"
        hint "Name the file that `apply` wrote with --checkpoint. `kupgrade status` shows an unfinished run without it.";

    // Reaching the cluster.
    Kubeconfig { reason: String } -> Invalid = "cannot use the kubeconfig: {reason}"
        hint "Set `kubeconfig` and `context` in the plan, or pass --kubeconfig and --context. If the API cannot be reached from here, set `ssh.tunnel`.";
    SlowCredentialPlugin -> Invalid = "the kubeconfig's credential plugin did not end in time";
    NoTunnel = "no control plane can carry the tunnel"
        hint "Check that `ssh` reaches one of them, as root or with sudo. Give a sudo password with -K.";
    AdminConf { reason: String } = "cannot use the control plane's admin.conf: {reason}"
        hint "Fix /etc/kubernetes/admin.conf there, or reach the API with a kubeconfig instead of `ssh.tunnel`.";
    NoTunnelPort { reason: String } = "cannot open a local port for the tunnel: {reason}";

    // The checkpoint.
    CheckpointUnreadable { verb: &'static str, path: String, error: Rc<io::Error> } -> Invalid =
        "cannot {verb} the checkpoint {path}: {error}" hint_by checkpoint_hint(error);
    CheckpointUnwritable { path: String, error: Rc<io::Error> } = "cannot write the checkpoint {path}: {error}"
        hint_by checkpoint_hint(error);
    CheckpointDamaged { place: String, reason: String } -> Invalid = "cannot use {place}: {reason}"
        hint "Name the right file with --checkpoint, or move this one away: the cluster has a copy of any unfinished run. It has been left as it is.";
    CheckpointTooNew { place: String, reason: String } -> Invalid = "cannot use {place}: {reason}"
        hint "Use the kupgrade that wrote it, or a later one.";
    CopyDamaged { place: String, reason: String } -> Invalid = "cannot use {place}: {reason}" hint_by REMOVE_COPY.to_owned();
    CopyIncomplete -> Invalid = "the cluster's copy of the checkpoint has lost a page" hint_by REMOVE_COPY.to_owned();
    OtherCluster { place: String } -> Invalid = "{place} holds an unfinished run on another cluster"
        hint "Check the kubeconfig's context, or give this cluster a file of its own with --checkpoint.";
    OtherVersion { place: String, to: Version, versions: String } -> Invalid = "{place} holds an unfinished run to {to}"
        hint "Finish it, with the plan's versions as they were ({versions}), or end it with `kupgrade abort`.";
    OtherKind { kind: RunKind, aim: String } -> Invalid = "the {kind} {aim} is unfinished"
        hint_by format!("Finish it with `kupgrade {}`, or end it with `kupgrade abort`.", kind.command());
    RestoreUnfinished { to: Version } -> Invalid = "the restore to {to} is unfinished, and has stopped the control planes"
        hint "Finish it with `kupgrade restore`. If it has been finished from another machine, move this checkpoint away.";
    RecordOutOfOrder { reason: String } = "a record is out of order: {reason}";
    RecordUnwritable { reason: String } = "a record cannot be written: {reason}";

    // Reasons not to start, or not to go on.
    Blocked { blockers: String, state: &'static str } -> Blocked = "{blockers} in the way\n{state}";
    EtcdStillOld { runs: Version, needs: Version } = "its new etcd image runs {runs}, whatever its tag says, and {needs} or later is needed"
        hint "Put the right image in the registry, and remove this one from the node; or add `allow: [etcd-version]` to the plan.";
    VersionJump -> Blocked = "the version jump is refused";
    NotConfirmed -> Stopped = "not confirmed, and nothing has been changed";
    ExecutionPlanChanged -> Stopped = "the execution plan has changed since it was shown"
        hint "Run the same command to see the new one.";
    StopAfter { nodes: String } -> Stopped = "{nodes} done, as asked";
    Soaking { to: Version, since: String } -> Stopped = "the control planes are soaking at {to}, since {since}"
        hint "Go on with `kupgrade apply PLAN --finalize`, or go back with `kupgrade rollback PLAN`.";
    SoakOutlastsDeadline { until: String } -> Stopped = "the soak lasts until {until}, which is after the deadline or the window";
    Deadline { basis: &'static str, estimate: String } -> Stopped =
        "another node would end after the deadline, going by {basis} ({estimate})";
    WindowClosed { window: String, opens: String } -> Stopped = "the window {window} is closed until {opens}"
        hint "Wait until then, or pass --ignore-window.";
    WindowCloses { closes: String, basis: &'static str, estimate: String } -> Stopped =
        "another node would end after the window closes at {closes}, going by {basis} ({estimate})";
    Interrupted -> Interrupted = "interrupted";
    InterruptedAtStart -> Interrupted = "interrupted before anything was changed";
    InterruptedBetweenHops -> Interrupted = "interrupted between two hops";
    Locked { holder: Holder } -> Locked = "another run holds the cluster: {holder}"
        hint "Wait for it to end, or stop it; `kupgrade status` shows where it is. If it is stuck, pass --take-over.";
    CheckpointInUse { path: String } -> Locked = "another kupgrade is using the checkpoint {path}"
        hint "Wait for it to end, or stop it. If it is stuck, pass --take-over.";
    TakenOver { holder: Holder } -> Locked =
        "another run has taken the cluster over: {holder}\nthis command has stopped where it was"
        hint "`kupgrade status` shows where the run stands.";
    LeaseGone -> Locked =
        "this run's Lease is gone, so another may have taken the cluster over\nthis command has stopped where it was"
        hint "`kupgrade status` shows where the run stands.";
    LeftBehind { success: String } = "{success}" hint "Run the same command to remove it.";

    // Steps. A refusal is in the words of the API, of a machine or of kubeadm.
    Refused { reason: String } = "{reason}";
    TimedOut { waiting_for: String, limit: String } = "{waiting_for}\ngave up after {limit}";
    JobStillRunning { job: String, node: String, line: String } = "{job} is still running on {node}: {line}"
        hint "It goes on there, and the next command waits for it. If it only needs longer, raise `timeouts.kubeadm`.";
    HookFailed { hook: Moment, reason: String } = "the {hook} hook failed: {reason}";
    HookTimedOut { hook: Moment, limit: String, reason: String } = "the {hook} hook did not pass within {limit}: {reason}";
    NoControlPlane = "no control plane of the plan can be reached";
    NoOtherControlPlane = "no other control plane can be logged in to, to ask etcd"
        hint "List the others in the plan, with their hosts.";
    WrongHost { host: Address, node: String, mismatch: String } = "the host {host} is not {node}: {mismatch}";
    WrongHostAfterMaintain { host: Address, node: String, mismatch: String } =
        "after the hook, the host {host} cannot be {node}: {mismatch}"
        hint "A machine that is upgraded in place must keep its disk. One that is replaced must come back outside any cluster.";
    HostInUse { host: Address, node: String, prior_use: String } = "the host {host} cannot become {node}: {prior_use}";
    BadProvisionOutput { reason: String } = "the provision hook's last line is of no use: {reason}"
        hint r#"Its last line must be like {{"name": "w7", "host": "10.0.0.7"}}, with "hostKey" and "nodeIP" if it knows them."#;
    ProvisionedNameTaken { name: String, node: String } =
        "the provision hook's last line is of no use: {name} is a Node's name already, and a replacement needs a new one"
        hint "If {name} has been joined by hand to replace {node}, name it as {node}'s `replacement` in the plan.";
    AlreadyReplaced { node: String, replacement: String } = "{replacement} has already taken {node}'s place"
        hint "Let the run finish that node's upgrade, and pass --dead after it.";
    NoApiServerManifest = "it has no kube-apiserver manifest that says where it listens";
    NoPreservedFiles { path: String } = "its preserved files are neither on its disk nor here, and no other node is like it"
        hint "Copy {path} from the machine that began the run, or put an empty tar archive there.";
    UnmanagedPod { pod: String } = "pod {pod} has no controller, so nothing would bring it back"
        hint "Delete it, or add `allow: [unmanaged-pod:{pod}]` to the plan.";
    NoRoom { workloads: String } = "with so many nodes out, the pods of {workloads} fit nowhere";
    NoSnapshot { reason: String } = "the snapshot cannot be used: {reason}";
    NoManifests = "neither the backup nor the machine has its manifests" hint "Pass --dead for it, and join it with `kubeadm join` afterwards.";
    NoDataDirectory = "etcd's manifest keeps its data in no directory of the machine" hint "Give `--data-dir` a hostPath volume.";
    ApiOutOfReach { node: String } = "the API works on {node}, and the kubeconfig does not reach it"
        hint "Check the kubeconfig, its context and credentials, and the load balancer; or set `ssh.tunnel`.";
    OtherApi = "the kubeconfig leads to another cluster than that of the plan's machines" hint "Check its context.";
    NotRenewed { file: String, expiry: String } = "its new {file} expired at {expiry}" hint "Check the machine's clock.";
    NotConfigured { part: String } = "its {part} is still not as the ConfigMaps say" hint "Stop whatever else writes that file.";
    NeedsDrain { setting: &'static str } = "the change of {setting} has come to need a drain, and the node is as it was";
    ProxyEnds { said: String } = "kube-proxy keeps ending: {said}" hint "Correct the ConfigMap kube-system/kube-proxy.";
    NoSavedSettings = "the run has saved none from before";
    SettingsLost { settings: String, object: String } = "{settings} that should have been kept"
        hint "Restore it. To accept the loss, add `allow: [setting-lost:{object}]` to the plan.";
    NotBegun { node: String } = "the upgrade of {node} has not begun";
    NotSaved { node: String } = "the checkpoint has no record of the Node {node}";

    // What people have done in the middle of a node's upgrade.
    NodeGone { node: String } = "the Node {node} is gone";
    NodeAndMachineGone { node: String } = "the Node {node} has been deleted, and its machine does not answer"
        hint "Bring the machine back, or pass --dead {node} if it is off for good.";
    ResetByHand { node: String } = "{node} has been reset by hand, and an upgrade in place joins no node"
        hint "Join it with `kubeadm join`, or pass --dead {node}.";
    ChangedByHand { node: String } = "{node} has been changed by hand";
    ReturnedByHand { node: String } = "{node} has been returned to service";
    KeepsChanging { node: String } = "something keeps changing {node} in the middle of its upgrade"
        hint "Stop whatever uncordons it, or binds pods to it.";
}

errors! {
    /// What was being attempted. Its words go before the cause's, and its hint takes the place of the cause's.
    During:
    ClusterStep { step: Step } = "{step} failed: ";
    NodeStep { node: String, step: Step } = "{node}: {step} failed: ";
    OnMachine { node: String } = "on {node}: ";
    ReadingCluster = "cannot read the cluster: "
        hint "Check the kubeconfig and its context: `kubectl -n kube-system get configmap kubeadm-config` should work.";
    TakingLease = "cannot take the Lease kube-system/kupgrade: ";
    Locking { node: String } = "cannot lock {node}: ";
    CopyingCheckpoint = "cannot keep the checkpoint in the cluster: ";
    Configuring = "" hint "If a setting is at fault, correct its ConfigMap.";
    Soaking = "" hint "Fix that, or go back with `kupgrade rollback PLAN`.";
    ComparingAfterSoak = "the cluster is worse than before the soak: "
        hint "Go back with `kupgrade rollback PLAN`. From now on, --finalize accepts the cluster as it is.";
    ReadingClusterToRollBack = ""
        hint "`rollback` has no way to bring this API back. `kupgrade restore PLAN` needs none, and loses every write since the snapshot.";
    FinishingToRollBack = "a node that cannot go back has to be finished first: "
        hint "Fix that, and run the same command. Or use `kupgrade restore PLAN`, which loses every write since the snapshot.";
    CheckingDead { node: String } = "{node} is not dead: ";
    AwaitingNotReady = "" hint "Pass --dead only for a machine that is off for good.";
    Evicting = ""
        hint "Fix what holds the pod: add a replica, or relax its PodDisruptionBudget. If it only needs longer, raise `timeouts.drain`.";
    Unmounting = "" hint "Stop whatever holds that volume: a reset would erase its contents.";
    ProbingEndpoint = "" hint "Check that the load balancer, or the virtual IP, serves every control plane.";
    ProbingPodNetwork { node: String } = "" hint "{node} stays cordoned. Check its CNI plugin, kube-proxy and its firewall.";
}

pub const UNCHANGED: &str = "nothing has been changed";
const REMOVE_COPY: &str =
    "If you have the checkpoint file, remove the copy with `kubectl -n kube-system delete configmap -l kupgrade/page`.";

fn checkpoint_hint(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            "Free some space on that disk, or name a file on another with --checkpoint."
        }
        _ => "Name a file that you can read and write with --checkpoint.",
    }
    .to_owned()
}

impl Cause {
    /// `state` says how that leaves things.
    pub fn blocked(blockers: usize, state: &'static str) -> Self {
        Self::Blocked { blockers: words::count(blockers, "blocker"), state }
    }
}
