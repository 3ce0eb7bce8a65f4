//! The table of all steps. The types here, and the engine's calls of each step's file, are made from it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::hook::Moment;

/// A row gives a step's type name, its published name, its summary and its `Traits`. It ends with its
/// file, in `engine/steps/cluster/` or in `engine/steps/node/`. Reports list steps in this order.
macro_rules! step_table {
    ($declare:ident) => { $declare! {
        Rehearse "rehearse" "try the target on a copy of the cluster's data" (None, Kubeadm, NotNeeded, Any) cluster rehearse;
        Before "before" "run the before hook" (Some(Before), Hook, NotNeeded, Any) cluster before;
        Stage "stage" "download packages and images" (None, Kubeadm, NotNeeded, Any) node stage;
        Snapshot "snapshot" "back up etcd, the PKI and the control planes' files" (None, Kubeadm, NotNeeded, Any) cluster snapshot;
        Emulate "emulate" "start the new API server, controller manager and scheduler, as the old version" (None, Kubeadm, NotNeeded, Any) node emulate;
        Soak "soak" "let the new control plane run, and see the cluster no worse" (None, Ready, NotNeeded, Any) cluster soak;
        RollBack "roll-back" "start the old API server, controller manager and scheduler again" (None, Kubeadm, NotNeeded, Any) node roll_back;
        Etcd "etcd" "move etcd to a patch that its next minor needs" (None, Kubeadm, NotNeeded, Any) node etcd;
        Advance "advance" "move kubeadm's cluster-wide state, restarting nothing" (None, Kubeadm, Impossible, Any) cluster advance;
        Record "record" "note on each machine what it was last given" (None, Ready, NotNeeded, Any) cluster record;
        Renew "renew" "write each control plane's new certificates and kubeconfigs" (None, Kubeadm, NotNeeded, Any) cluster renew;
        RenewKubelets "credentials" "give a new certificate to each kubelet that is due for one" (None, Kubeadm, NotNeeded, Any) cluster renew_kubelets;
        Gate "gate" "check that it is safe to go on" (None, Ready, NotNeeded, Any) cluster gate node gate;
        Remember "remember" "record labels, taints, settings and files" (None, Ready, NotNeeded, Any) node remember;
        Provision "provision" "get the new machine" (None, Ready, NotNeeded, Any) node provision;
        Upgrade "upgrade" "kubeadm upgrade node" (None, Kubeadm, NotNeeded, Any) node upgrade;
        Reload "reload" "restart the control plane, with its new certificates" (None, Kubeadm, NotNeeded, Any) cluster reload node reload;
        BeforeDrain "before-drain" "run the beforeDrain hook" (Some(BeforeDrain), Hook, Possible, Any) node before_drain;
        Drain "drain" "cordon, and evict its pods" (None, Drain, Possible, Any) node drain;
        Detach "detach" "run the detach hook" (Some(Detach), Hook, Possible, Any) node detach;
        Configure "configure" "write its new files, and restart what reads them" (None, Kubeadm, NotNeeded, Drained) node configure;
        RestartProxy "kube-proxy" "restart its kube-proxy" (None, Ready, NotNeeded, Any) node restart_proxy;
        Leave "leave" "stop its API server and leave etcd" (None, Ready, Possible, Drained) node leave;
        Reset "reset" "kubeadm reset" (None, Kubeadm, Impossible, Drained) node reset;
        Delete "delete" "delete the Node" (None, Ready, Impossible, Drained) node delete;
        Register "register" "create the Node as it was" (None, Ready, Impossible, Any) node register;
        Maintain "maintain" "run the maintain hook" (Some(Maintain), Hook, Impossible, Drained) node maintain;
        Install "install" "install the packages" (None, Kubeadm, Impossible, Drained) node install;
        Join "join" "kubeadm join" (None, Kubeadm, Impossible, Any) node join;
        Restart "restart" "restart the kubelet, with new certificates" (None, Kubeadm, Impossible, Drained) node restart;
        Reboot "reboot" "reboot the machine" (None, Ready, Impossible, Drained) node reboot;
        Ready "ready" "see it healthy, and uncordon" (None, Ready, NotNeeded, Any) node ready;
        Attach "attach" "run the attach hook" (Some(Attach), Hook, NotNeeded, Any) node attach;
        Destroy "destroy" "give up the old machine" (None, Ready, Impossible, Any) node destroy;
        AfterNode "after-node" "run the afterNode hook" (Some(AfterNode), Hook, NotNeeded, Any) node after_node;
        Addons "addons" "upgrade CoreDNS and kube-proxy" (None, Kubeadm, Impossible, Any) cluster addons;
        Kubeadm "kubeadm" "upgrade kubeadm alone where the kubelet waits for a later stop" (None, Kubeadm, NotNeeded, Any) cluster kubeadm;
        Prepare "prepare" "give each control plane the backup, and the old packages and images" (None, Kubeadm, NotNeeded, Any) cluster prepare;
        Stop "stop" "stop every control plane" (None, Kubeadm, Impossible, Any) cluster stop;
        Restore "restore" "set etcd's data aside, and restore the snapshot, the files and the packages" (None, Kubeadm, Impossible, Any) cluster restore;
        Start "start" "start every control plane" (None, Kubeadm, Impossible, Any) cluster start;
        Kubelets "kubelets" "restart each worker's kubelet, with its old packages and files" (None, Kubeadm, Impossible, Any) cluster kubelets;
        Verify "verify" "check what is running, and compare its settings" (None, Ready, NotNeeded, Any) cluster verify;
        After "after" "run the after hook" (Some(After), Hook, NotNeeded, Any) cluster after;
        CleanUp "clean-up" "remove tokens and staged files" (None, Ready, NotNeeded, Any) cluster clean_up;
    }};
}
pub(crate) use step_table;

pub struct Traits {
    /// The hook that the step exists for. A plan without that hook leaves the step out.
    pub hook: Option<Moment>,
    pub deadline: Deadline,
    pub undo: Undo,
    pub pods: NodePods,
}

/// Which of the plan's timeouts limits a step's work. A step that runs a job needs `Kubeadm`.
/// A hook has a timeout of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Deadline {
    Ready,
    Drain,
    Kubeadm,
    Hook,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Undo {
    /// The node can return to service with the step done.
    NotNeeded,
    /// Returning the node to service undoes it.
    Possible,
    /// Once it has begun, the only way is forward.
    Impossible,
}

/// What a step needs of the node's pods.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NodePods {
    Any,
    /// It may stop them, so a node that has pods again is drained first.
    Drained,
}

/// `ClusterStep` or `NodeStep`: those of the steps that have a file of that kind.
macro_rules! step_kind {
    ($kind:ident: $($step:ident $name:literal $file:ident)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum $kind {
            $(#[serde(rename = $name)] $step),*
        }

        impl $kind {
            pub fn of(step: Step) -> Option<Self> {
                match step { $(Step::$step => Some(Self::$step),)* _ => None }
            }

            pub fn traits(self) -> Traits {
                Step::from(self).traits()
            }
        }

        impl From<$kind> for Step {
            fn from(step: $kind) -> Self {
                match step { $($kind::$step => Self::$step),* }
            }
        }

        impl fmt::Display for $kind {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                Step::from(*self).fmt(f)
            }
        }
    };
}

macro_rules! step_types {
    ($(
        $step:ident $name:literal $summary:literal ($hook:expr, $deadline:ident, $undo:ident, $pods:ident)
        $(cluster $cluster:ident)? $(node $node:ident)?;
    )*) => {
        /// A step of either kind, as events, logs and the journal name it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Step {
            $(#[serde(rename = $name)] $step),*
        }

        impl Step {
            pub const ALL: &[Self] = &[$(Self::$step),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$step => $name),* }
            }

            /// What it does, in the operator's words.
            pub fn summary(self) -> &'static str {
                match self { $(Self::$step => $summary),* }
            }

            pub fn traits(self) -> Traits {
                use Moment::*;
                match self {$(
                    Self::$step => {
                        Traits { hook: $hook, deadline: Deadline::$deadline, undo: Undo::$undo, pods: NodePods::$pods }
                    }
                )*}
            }
        }

        step_kind!(ClusterStep: $($($step $name $cluster)?)*);
        step_kind!(NodeStep: $($($step $name $node)?)*);
        $(const _: () = assert!(!stringify!($($cluster)? $($node)?).is_empty(), "a step needs a file");)*
    };
}

step_table!(step_types);

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
