//! The commands that steps will run, as a dry run lists them.

use crate::engine::prelude::*;
use crate::model::output::{API, Command, LOCAL};
use crate::model::upgrade::Step;
use crate::planner::arguments::{patches_dir, work_dir};

pub const TOKENS: &str = "/api/v1/namespaces/kube-system/secrets";

pub struct CommandList<'a> {
    pub plan: &'a Plan,
    pub inventory: &'a Inventory,
    pub execution: &'a ExecutionPlan,
    /// In the order in which they are asked to act for the cluster.
    pub control_planes: Vec<&'a Target>,
    pub work: String,
    pub patches: String,
    /// The node and the step that commands are being added for.
    pub at: (Option<String>, Step),
    pub commands: Vec<Command>,
}

impl<'a> CommandList<'a> {
    pub fn new(execution: &'a ExecutionPlan, plan: &'a Plan, inventory: &'a Inventory, run: &str) -> Self {
        let serves = |node: &&Target| node.is_control_plane() && node.is_included() && !node.is_dead();
        let mut control_planes: Vec<&Target> = execution.targets.iter().filter(serves).collect();
        control_planes.sort_by_key(|node| !node.is_due());
        let (work, patches, at) = (work_dir(run), patches_dir(run), (None, Step::Before));
        Self { plan, inventory, execution, control_planes, work, patches, at, commands: Vec::new() }
    }

    pub fn add(&mut self, host: &str, command: impl Into<String>, if_needed: bool) {
        let ((node, step), host) = (self.at.clone(), host.to_owned());
        self.commands.push(Command { node, step, host, command: command.into(), if_needed });
    }

    pub fn runs(&mut self, host: &str, command: impl Into<String>) {
        self.add(host, command, false);
    }

    pub fn may_run(&mut self, host: &str, command: impl Into<String>) {
        self.add(host, command, true);
    }

    pub fn hooks(&mut self, moment: Moment, node: Option<&Target>, machine: &str) {
        for hook in self.plan.hooks_at(moment, node.and_then(Target::pool)) {
            if !hook.remote || node.is_some_and(|node| !node.is_dead()) {
                self.runs(if hook.remote { machine } else { LOCAL }, hook.command_line());
            }
        }
    }

    pub fn try_pod_network(&mut self, host: &str) {
        self.start_own_pod(host, true);
    }

    pub fn start_own_pod(&mut self, host: &str, if_needed: bool) {
        self.add(host, "mv … /etc/kubernetes/manifests/kupgrade-probe-….json", if_needed);
    }

    /// With etcdutl, or with the etcdctl of an image that has none.
    pub fn restore_snapshot(&mut self, host: &str) {
        self.runs(host, "etcd… snapshot restore /kupgrade/etcd.db …");
    }

    pub fn archive(&self) -> String {
        format!("tar -cf {}/private/before.tar.new …", self.work)
    }

    pub fn clean_up(&mut self, host: &str) {
        self.runs(host, format!("rm -rf --one-file-system … {}", self.work));
    }

    /// A machine that has not been asked, or that is yet to be made, may have any source.
    pub fn packages(&mut self, host: &str, if_needed: bool, commands: impl Fn(&str) -> Vec<String>) {
        let found = self.inventory.machine(host).and_then(|machine| machine.supply.source.clone());
        let named = self.plan.packages.source.map(|source| format!("{source:?}").to_lowercase());
        let named = named.filter(|source| source != "auto");
        let (sources, is_known) = match found.or(named) {
            Some(source) => (vec![source], true),
            None => (["apt", "dnf", "binary"].map(str::to_owned).into(), false),
        };
        for command in sources.iter().flat_map(|source| commands(source)) {
            self.add(host, command, if_needed || !is_known);
        }
    }

    /// For apt, and for dnf.
    pub fn package_names(&self, node: &Target) -> [String; 2] {
        let keeps_kubelet = node.plan.keeps_kubelet() && self.execution.kind != RunKind::Restore;
        let (to, names) = (self.execution.to, &["kubeadm", "kubelet"][..if keeps_kubelet { 1 } else { 2 }]);
        ["=", "-…"].map(|joint| names.iter().map(|name| format!("{name}{joint}{to}-…")).collect::<Vec<_>>().join(" "))
    }

    pub fn stage(&mut self, host: &str, node: &Target, if_needed: bool) {
        let (to, [apt, dnf]) = (self.execution.to, self.package_names(node));
        self.packages(host, if_needed, |source| match source {
            "apt" => vec!["apt-get … update…".to_owned(), format!("apt-get … install … --download-only … {apt}")],
            "dnf" => vec![format!("dnf … install --downloadonly {dnf}")],
            "binary" => vec![format!("curl …/release/v{to}/bin/linux/…")],
            _ => Vec::new(),
        });
        self.add(host, "kubeadm config images list --config …", if_needed);
        self.may_run(host, "pull_image …");
    }

    pub fn hand_over(&mut self, node: &Target) {
        if node.is_control_plane() && self.inventory.config.has_local_etcd() {
            self.may_run(&node.name, "curl …/v3/maintenance/transfer-leadership");
        }
    }

    pub fn stop_static_pods(&mut self, host: &str, if_needed: bool) {
        self.add(host, format!("cp -a /etc/kubernetes/manifests/… {}/private/stopped/", self.work), if_needed);
        self.add(host, "rm -r /etc/kubernetes/manifests/…", if_needed);
    }

    pub fn restart_static_pods(&mut self, host: &str, if_needed: bool) {
        self.stop_static_pods(host, if_needed);
        self.free_leases(host);
        self.add(host, "mv /etc/kubernetes/manifests/.kupgrade /etc/kubernetes/manifests/…", if_needed);
    }

    /// `host` is the API itself, or a control plane that calls it.
    pub fn free_leases(&mut self, host: &str) {
        let program = if host == API { "" } else { "curl -X " };
        self.may_run(host, format!("{program}PATCH /apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-…"));
    }
}

/// The machine that is the node once it has been upgraded.
pub fn machine_after(node: &Target) -> String {
    match &node.plan.new_machine {
        _ if node.strategy() != Strategy::NewMachine || !node.is_due() || node.is_replacement() => node.name.clone(),
        Some(new_machine) => new_machine.name.clone(),
        None => format!("({}'s replacement)", node.name),
    }
}

pub fn kubeadm(arguments: &[String]) -> String {
    format!("kubeadm {}", arguments.join(" "))
}
