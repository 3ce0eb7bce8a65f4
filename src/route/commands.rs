//! The commands that each step of a route will run. The scripts mark the same ones in the run's log.

use super::{Leg, Route, Target};
use crate::model::command::{API, Command, LOCAL};
use crate::model::config::ClusterConfig;
use crate::model::drift::addons::Addon;
use crate::model::hook::Moment;
use crate::model::inventory::Inventory;
use crate::model::step::{Step, Way};
use crate::model::version::Version;
use crate::plan::Plan;

/// A snapshot stays on this many control planes, where a reset does not reach.
pub const SNAPSHOT_COPIES: usize = 2;
const TOKENS: &str = "/api/v1/namespaces/kube-system/secrets";
const CORE_DNS_CHECKS: [&str; 2] = ["CoreDNSUnsupportedPlugins", "CoreDNSMigration"];

/// For all that a run puts on a machine.
pub fn work_dir(run: &str) -> String {
    format!("/var/lib/kupgrade/{run}")
}

/// The plan's patches, and those that keep hand edits.
pub fn patches_dir(run: &str) -> String {
    format!("{}/private/patches", work_dir(run))
}

/// kubeadm's arguments in `advance`.
pub fn advance_arguments(plan: &Plan, config: &ClusterConfig, to: Version, patches: Option<&str>) -> Vec<String> {
    let fixed = ["upgrade", "apply", &format!("v{to}"), "--yes", "--skip-phases=control-plane,addon"];
    // kubeadm checks even a CoreDNS that it is not to touch.
    let ignored = CORE_DNS_CHECKS.into_iter().filter(|_| config.disables(Addon::CoreDns.key()));
    fixed.map(str::to_owned).into_iter().chain(upgrade_flags(plan, patches, ignored)).collect()
}

/// The same as a dry run. To ignore CoreDNS's checks would only put the failure off until `addons`.
pub fn trial_arguments(plan: &Plan, config: &ClusterConfig, to: Version) -> Vec<String> {
    let mut strict = plan.clone();
    let is_core_dns = |check: &String| CORE_DNS_CHECKS.iter().any(|own| own.eq_ignore_ascii_case(check));
    strict.kubeadm.ignore_preflight_errors.retain(|check| !is_core_dns(check));
    let patches = plan.kubeadm.patches.as_ref().map(|directory| &*directory.0);
    [advance_arguments(&strict, config, to, patches), vec!["--dry-run".to_owned()]].concat()
}

pub fn upgrade_arguments(plan: &Plan, patches: &str) -> Vec<String> {
    let fixed = ["upgrade", "node", "--skip-phases=addon"].map(str::to_owned);
    fixed.into_iter().chain(upgrade_flags(plan, Some(patches), [].into_iter())).collect()
}

fn upgrade_flags<'a>(plan: &'a Plan, patches: Option<&str>, more: impl Iterator<Item = &'a str>) -> Vec<String> {
    let ignored = &plan.kubeadm.ignore_preflight_errors;
    // kubeadm refuses any other beside `all`.
    let more = more.filter(|_| !ignored.iter().any(|check| check.eq_ignore_ascii_case("all")));
    let ignored =
        ignored.iter().map(String::as_str).chain(more).map(|check| format!("--ignore-preflight-errors={check}"));
    patches.map(|directory| format!("--patches={directory}")).into_iter().chain(ignored).collect()
}

impl Route {
    /// `run` is the run's ID, or what stands for it before there is one.
    pub fn commands(&self, plan: &Plan, inventory: &Inventory, run: &str) -> Vec<Command> {
        let mut control_planes: Vec<&Target> = self
            .targets
            .iter()
            .filter(|node| node.is_control_plane() && node.is_included() && !node.course.dead)
            .collect();
        control_planes.sort_by_key(|node| !node.is_due());
        let (work, patches) = (work_dir(run), patches_dir(run));
        let mut list = List {
            plan,
            inventory,
            route: self,
            control_planes,
            work,
            patches,
            at: (None, Step::Before),
            commands: Vec::new(),
        };
        for leg in &self.legs {
            match leg {
                Leg::Stage(nodes) => nodes.iter().for_each(|node| list.node(node, Step::Stage)),
                Leg::Cluster(step) => list.cluster(*step),
                Leg::Node(visit) => visit.steps.iter().for_each(|step| list.node(&visit.target, *step)),
            }
        }
        list.commands
    }
}

struct List<'a> {
    plan: &'a Plan,
    inventory: &'a Inventory,
    route: &'a Route,
    /// In the order in which they are asked to act for the cluster.
    control_planes: Vec<&'a Target>,
    work: String,
    patches: String,
    at: (Option<String>, Step),
    commands: Vec<Command>,
}

impl List<'_> {
    fn add(&mut self, host: &str, command: impl Into<String>, if_needed: bool) {
        let ((node, step), host) = (self.at.clone(), host.to_owned());
        self.commands.push(Command { node, step, host, command: command.into(), if_needed });
    }

    fn runs(&mut self, host: &str, command: impl Into<String>) {
        self.add(host, command, false);
    }

    fn may_run(&mut self, host: &str, command: impl Into<String>) {
        self.add(host, command, true);
    }

    fn hooks(&mut self, moment: Moment, node: Option<&Target>, machine: &str) {
        for hook in self.plan.hooks_at(moment, node.and_then(Target::pool)) {
            if !hook.remote || node.is_some_and(|node| !node.course.dead) {
                self.runs(if hook.remote { machine } else { LOCAL }, hook.command_line());
            }
        }
    }

    fn cluster(&mut self, step: Step) {
        self.at = (None, step);
        let (plan, first) = (self.plan, self.control_planes.first().copied());
        match (step, first) {
            (Step::Snapshot, _) => {
                for (number, node) in self.control_planes.clone().into_iter().enumerate() {
                    self.runs(&node.name, self.archive());
                    if number < SNAPSHOT_COPIES && self.inventory.config.has_local_etcd() {
                        self.runs(&node.name, "curl …/v3/maintenance/snapshot");
                    }
                }
            }
            (Step::Advance, Some(first)) => {
                let arguments = advance_arguments(plan, &self.inventory.config, self.route.to, Some(&self.patches));
                self.runs(&first.name, kubeadm(&arguments));
                self.may_run(&first.name, "systemctl restart kubelet");
            }
            (Step::Addons, Some(first)) => self.addons(&machine_after(first)),
            (Step::Gate, _) => {
                let last = self.commands.iter().rev().find_map(|command| command.node.as_deref());
                let last = self.route.targets.iter().find(|node| Some(&*node.name) == last);
                self.hooks(Moment::Gate, last, &last.map(machine_after).unwrap_or_default());
            }
            (Step::CleanUp, _) => {
                self.runs(API, format!("DELETE {TOKENS}"));
                self.may_run(API, "PATCH /api/v1/nodes/…");
                let stays = |node: &&Target| !node.course.dead || node.way() == Way::Successor;
                let used = self
                    .route
                    .targets
                    .iter()
                    .filter(|node| node.is_due() || (node.is_control_plane() && node.is_included()));
                used.filter(stays).for_each(|node| self.clean_up(&machine_after(node)));
            }
            _ => step.hook().into_iter().for_each(|moment| self.hooks(moment, None, LOCAL)),
        }
    }

    fn node(&mut self, node: &Target, step: Step) {
        self.at = (Some(node.name.clone()), step);
        let (own, new, work) = (&*node.name, &machine_after(node), self.work.clone());
        let is_alive = !node.course.dead;
        match step {
            Step::Stage => self.stage(own, false),
            Step::Gate => self.hooks(Moment::Gate, Some(node), own),
            Step::Remember if is_alive => {
                self.add(own, self.archive(), node.is_control_plane());
                self.try_pod_network(own);
                if node.way() != Way::InPlace {
                    self.runs(own, format!("tar -cf {work}/private/kept.tar.new …"));
                }
            }
            Step::Provision if node.course.spare.is_none() => self.hooks(Moment::Provision, Some(node), own),
            Step::Upgrade => self.upgrade(node),
            Step::Drain => {
                self.runs(API, format!("PATCH /api/v1/nodes/{own}"));
                self.may_run(API, "POST /api/v1/namespaces/…/pods/…/eviction");
                if node.way() != Way::InPlace {
                    self.may_run(own, "umount …");
                }
            }
            Step::Leave => {
                if is_alive {
                    self.hand_over(node);
                    self.stop_static_pods(own, false);
                    self.free_leases();
                }
                if self.inventory.config.has_local_etcd() {
                    self.runs("(another control plane)", "curl …/v3/cluster/member/remove");
                }
            }
            Step::Reset => {
                self.runs(own, "systemctl stop kubelet");
                self.may_run(own, "umount …");
                let certificates = self.inventory.config.certificates_dir();
                self.runs(own, format!("kubeadm reset --force --kubeconfig {work}/no-kubeconfig --cert-dir {certificates} --cri-socket …"));
                if node.is_control_plane() {
                    self.may_run(own, "rm -r --one-file-system …");
                }
            }
            Step::Delete => {
                self.runs(API, format!("DELETE /api/v1/nodes/{own}"));
                self.may_run(API, "DELETE /api/v1/namespaces/…/pods/…");
            }
            Step::Register => self.runs(API, "POST /api/v1/nodes"),
            Step::Reboot => {
                self.hand_over(node);
                self.runs(own, "systemd-run … systemctl reboot");
            }
            Step::Install => self.install(node, new),
            Step::Join => {
                self.runs(API, format!("POST {TOKENS}"));
                self.may_run(new, "ip link delete …");
                self.add(new, format!("tar -xpf {work}/private/kept.tar …"), !is_alive);
                self.may_run(new, "systemctl daemon-reload");
                if node.is_control_plane() {
                    self.may_run(
                        new,
                        format!("kubeadm init phase certs … --config {work}/private/joining/certificates.yaml"),
                    );
                }
                self.runs(new, format!("kubeadm join --config {work}/private/joining/config.json"));
                self.may_run(new, "systemctl restart kubelet");
                if node.is_control_plane() {
                    self.may_run(new, "kubeadm certs renew super-admin.conf");
                }
            }
            Step::Restart => {
                if node.is_control_plane() {
                    self.hand_over(node);
                    self.stop_static_pods(own, true);
                }
                self.runs(own, "systemctl stop kubelet");
                self.may_run(own, "mv … /var/lib/kubelet/config.yaml");
                self.runs(own, "systemctl start kubelet");
                self.may_run(own, "systemctl restart kubelet");
            }
            Step::Ready => {
                if self.plan.restart_daemon_sets {
                    self.may_run(API, "DELETE /api/v1/namespaces/…/pods/…");
                }
                if self.plan.approve_serving_certificates {
                    self.may_run(
                        "(a control plane)",
                        "curl -X PATCH /apis/certificates.k8s.io/v1/certificatesigningrequests/…/approval",
                    );
                }
                self.try_pod_network(new);
                let name = if node.way() == Way::Successor && node.course.spare.is_none() { "…" } else { new };
                self.runs(API, format!("PATCH /api/v1/nodes/{name}"));
                self.runs(API, format!("DELETE {TOKENS}"));
            }
            Step::Destroy => {
                if is_alive {
                    self.clean_up(own);
                }
                self.hooks(Moment::Destroy, Some(node), own);
            }
            Step::Attach | Step::AfterNode => {
                step.hook().into_iter().for_each(|moment| self.hooks(moment, Some(node), new))
            }
            _ => step.hook().into_iter().for_each(|moment| self.hooks(moment, Some(node), own)),
        }
    }

    fn addons(&mut self, host: &str) {
        let (config, addons) = (&self.inventory.config, &self.inventory.trial.addons);
        for addon in Addon::ALL.into_iter().filter(|addon| !config.disables(addon.key())) {
            let upgrade = addons.upgrade(addon, self.plan.overwrites(&addon.object()));
            if upgrade.runs_kubeadm {
                self.runs(host, format!("kubeadm upgrade node phase addon {}…", addon.name()));
            }
            for request in upgrade.requests {
                self.runs(host, format!("curl -X {} {}", request.method, request.path));
            }
        }
    }

    fn try_pod_network(&mut self, host: &str) {
        self.may_run(host, "mv … /etc/kubernetes/manifests/kupgrade-probe-….json");
    }

    fn archive(&self) -> String {
        format!("tar -cf {}/private/before.tar.new …", self.work)
    }

    fn clean_up(&mut self, host: &str) {
        self.runs(host, format!("rm -rf --one-file-system … {}", self.work));
    }

    /// A machine that has not been asked, or that is yet to be made, may have any source.
    fn packages(&mut self, host: &str, if_needed: bool, commands: impl Fn(&str) -> Vec<String>) {
        let found = self.inventory.machine(host).and_then(|machine| machine.supply.source.clone());
        let named = self
            .plan
            .packages
            .source
            .map(|source| format!("{source:?}").to_lowercase())
            .filter(|source| source != "auto");
        let (sources, is_known) = match found.or(named) {
            Some(source) => (vec![source], true),
            None => (["apt", "dnf", "binary"].map(str::to_owned).into(), false),
        };
        for command in sources.iter().flat_map(|source| commands(source)) {
            self.add(host, command, if_needed || !is_known);
        }
    }

    fn stage(&mut self, host: &str, if_needed: bool) {
        let to = self.route.to;
        self.packages(host, if_needed, |source| match source {
            "apt" => vec![
                "apt-get … update".to_owned(),
                format!("apt-get … install … --download-only … kubeadm={to}-… kubelet={to}-…"),
            ],
            "dnf" => vec![format!("dnf … install --downloadonly kubeadm-…{to}-… kubelet-…{to}-…")],
            "binary" => vec![format!("curl …/release/v{to}/bin/linux/…")],
            _ => Vec::new(),
        });
        self.add(host, "kubeadm config images list --config …", if_needed);
        self.may_run(host, "pull_image …");
    }

    fn install(&mut self, node: &Target, host: &str) {
        let is_made = node.way() == Way::Successor && node.course.spare.is_none();
        if is_made || self.plan.has_hook(Moment::Maintain, node.pool()) {
            self.stage(host, !is_made);
        }
        let to = self.route.to;
        self.packages(host, false, |source| match source {
            "apt" => vec![format!("apt-get … install … kubeadm={to}-… kubelet={to}-…")],
            "dnf" => vec![format!("dnf … install kubeadm-…{to}-… kubelet-…{to}-…")],
            "binary" => vec!["install -D -m 755 …".to_owned()],
            _ => Vec::new(),
        });
        self.runs(host, "systemctl daemon-reload");
        self.may_run(host, "systemctl enable kubelet");
    }

    fn upgrade(&mut self, node: &Target) {
        let (own, detaches) =
            (&*node.name, node.is_control_plane() && self.inventory.state.control_planes().count() > 1);
        if detaches {
            self.hooks(Moment::Detach, Some(node), own);
        }
        if node.is_control_plane() {
            let config = format!("--config {}/private/upgrading/config.yaml", self.work);
            let is_current = self.inventory.state.component_version("kube-apiserver", own) == Some(self.route.to);
            self.hand_over(node);
            self.runs(own, format!("kubeadm init phase control-plane all {config}"));
            self.runs(own, format!("kubeadm init phase etcd local {config}"));
            self.add(own, format!("kubeadm certs renew all {config}"), is_current);
            self.stop_static_pods(own, is_current);
            self.add(own, "mv /etc/kubernetes/manifests/.kupgrade /etc/kubernetes/manifests/…", is_current);
        }
        self.runs(own, kubeadm(&upgrade_arguments(self.plan, &self.patches)));
        self.may_run(own, "systemctl restart kubelet");
        if node.is_control_plane() {
            self.free_leases();
        }
        if detaches {
            self.hooks(Moment::Attach, Some(node), own);
        }
    }

    fn hand_over(&mut self, node: &Target) {
        if node.is_control_plane() && self.inventory.config.has_local_etcd() {
            self.may_run(&node.name, "curl …/v3/maintenance/transfer-leadership");
        }
    }

    fn stop_static_pods(&mut self, host: &str, if_needed: bool) {
        self.add(host, format!("cp -a /etc/kubernetes/manifests/… {}/private/stopped/", self.work), if_needed);
        self.add(host, "rm -r /etc/kubernetes/manifests/…", if_needed);
    }

    fn free_leases(&mut self) {
        self.may_run(API, "PATCH /apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-…");
    }
}

/// The machine that is the node once it has been upgraded.
fn machine_after(node: &Target) -> String {
    match &node.course.spare {
        _ if node.way() != Way::Successor || !node.is_due() || node.is_successor() => node.name.clone(),
        Some(spare) => spare.name.clone(),
        None => format!("({}'s replacement)", node.name),
    }
}

fn kubeadm(arguments: &[String]) -> String {
    format!("kubeadm {}", arguments.join(" "))
}
