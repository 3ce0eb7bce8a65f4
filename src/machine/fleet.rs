//! Each operation on a machine: a script, and the reading of its report.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;

use super::script::{QUICK, Report, Script, script};
use super::ssh::client::Connections;
use super::ssh::tunnel::{Opening, Tunnel};
use super::ssh::{connection, jobs};
use super::{archive, facts, failure, kubeadm, settings, supply, transfer};
use crate::log::Log;
use crate::model::host::drift::addons::{self, Addon};
use crate::model::host::drift::node::NodeSettings;
use crate::model::host::{
    APPLIED, DeprecatedApi, Facts, Generated, ImageSearch, Installation, JobName, JobState, MachineId, NoAccess,
    Offers, PodNetwork, Preserved, Supply,
};
use crate::model::k8s::config::host_and_port;
use crate::model::k8s::{ClusterConfig, Pod, Reply, Request};
use crate::model::output::Error;
use crate::model::output::secrets::redact;
use crate::model::upgrade::{Hop, RunKind, Trait, Version};
use crate::plan::Plan;
use crate::planner::Login;
use crate::planner::renew::OFFLINE_RUN;
use crate::ports::{Answer, Fault, Generate, Job, MachineView, Machines, Transfer};

/// For a script that downloads, or waits for processes to end.
pub(super) const SLOW: Duration = Duration::from_secs(240);
const OPEN_FILES: u64 = 4096;

pub struct Fleet<'a> {
    pub(super) ssh: Rc<Connections>,
    tunnel: Option<Rc<Tunnel>>,
    pub(super) plan: &'a Plan,
    /// By machine and job: when it started, and how many lines of its log have been fetched.
    cursors: RefCell<BTreeMap<(String, String), [String; 2]>>,
}

impl<'a> Fleet<'a> {
    pub fn new(plan: &'a Plan, sudo_password: Option<String>, log: Log) -> Self {
        // Each call holds four files open, and a shell's usual limit is 256 or 1,024.
        let files = getrlimit(Resource::Nofile);
        let wanted = files.current.map(|current| current.max(OPEN_FILES).min(files.maximum.unwrap_or(u64::MAX)));
        setrlimit(Resource::Nofile, Rlimit { current: wanted, ..files }).ok();
        Self { ssh: Rc::new(Connections::new(sudo_password, log)), tunnel: None, plan, cursors: RefCell::default() }
    }

    /// Opens a way to the API through whichever of these control planes answers.
    pub async fn open_tunnel(&mut self, control_planes: Vec<Login>) -> Result<Opening, Error> {
        let (tunnel, opening) = Tunnel::open(self.ssh.clone(), control_planes).await?;
        self.tunnel = Some(tunnel);
        Ok(opening)
    }

    pub(super) async fn act(&self, login: &Login, script: Script) -> Answer {
        self.ssh.run(login, script).await.map(drop)
    }

    /// Asks after a job, or first starts it as `job.sh` describes. `new` has only the lines that no earlier report had.
    pub(super) async fn poll(
        &self,
        login: &Login,
        hop: &Hop,
        name: &str,
        waits: bool,
        start: &[&str],
    ) -> Answer<Report> {
        let key = (login.address.to_string(), name.to_owned());
        let cursor = self.cursors.borrow().get(&key).cloned().unwrap_or_default();
        // Where connections are short, none is held for waiting.
        let wait = if waits && !self.ssh.is_crowded() { jobs::WATCH } else { Duration::ZERO };
        let mut script = script!("job", &hop.run, name, wait.as_secs()).args(cursor).args(start).within(wait + QUICK);
        script.is_unlogged = true;
        let report = self.ssh.run(login, script).await?;
        self.cursors.borrow_mut().insert(key, ["started", "lines"].map(|name| report.text(name).to_owned()));
        Ok(report)
    }

    pub(super) async fn let_others_in(&self) {
        if self.ssh.is_crowded() {
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
    }

    fn patches(&self) -> Option<&str> {
        self.plan.kubeadm.patches.as_ref().map(|directory| directory.0.as_str())
    }

    async fn requests(&self, login: &Login, requests: &[Request]) -> Answer<Vec<Reply>> {
        if requests.is_empty() {
            return Ok(Vec::new());
        }
        let script = script!("requests", jobs::request_lines(requests)).unseen().within(SLOW);
        // curl fails only where the API server has not answered.
        let report = self.ssh.run(login, script).await.map_err(|fault| Fault::Unknown(fault.to_string()))?;
        let reply = |number: usize| Reply {
            code: report.text(&format!("code:{number}")).parse().unwrap_or(0),
            body: serde_json::from_str(report.text(&format!("body:{number}"))).unwrap_or_default(),
        };
        Ok((0..requests.len()).map(reply).collect())
    }
}

fn list(paths: BTreeSet<PathBuf>) -> String {
    paths.iter().map(|path| format!("{}\n", path.display())).collect()
}

#[async_trait(?Send)]
impl MachineView for Fleet<'_> {
    async fn facts(&self, login: &Login, config: &ClusterConfig) -> Result<Facts, NoAccess> {
        self.ssh.connection(login).await?;
        let addresses = [config.endpoint(), Some(&config.join_server), config.proxy_server.as_deref()];
        let hosts: BTreeSet<&str> = addresses.into_iter().flatten().map(|address| host_and_port(address).0).collect();
        let report = self.ssh.run(login, script!("facts", config.certificates_dir(), APPLIED).args(hosts)).await;
        Ok(facts::facts(&report.map_err(|fault| NoAccess::Unreachable(fault.to_string()))?, config))
    }

    async fn identify(&self, login: &Login) -> Answer<MachineId> {
        Ok(facts::machine(&self.ssh.run(login, script!("identify")).await?))
    }

    async fn installation(&self, login: &Login, hop: &Hop) -> Answer<Installation> {
        let script = script!("installation", &hop.run).args(JobName::CHANGING.map(jobs::label));
        Ok(facts::installation(&self.ssh.run(login, script).await?))
    }

    async fn generated(&self, login: &Login, question: Generate<'_>) -> Answer<Generated> {
        let Generate { node, facts, config, version, .. } = question;
        let (listens, socket) = (facts.control_plane.as_ref(), facts.cri_socket.as_deref());
        let writer = question.kubeadm.or(facts.kubeadm).unwrap_or(version);
        let documents =
            kubeadm::init(node, listens, socket, self.patches(), &kubeadm::cluster_for(config, version, writer));
        let wanted = question.addons.iter().map(|addon| addon.name()).chain(question.manifests.then_some("manifests"));
        let wanted: Vec<&str> = wanted.filter(|_| documents.is_some()).collect();
        if wanted.is_empty() && self.patches().is_none() {
            return Ok(Generated::default());
        }
        let fetched = question.kubeadm.map(|version| version.to_string()).unwrap_or_default();
        let script = script!(
            "generate",
            self.patches().unwrap_or_default(),
            documents.unwrap_or_default(),
            wanted.join(" "),
            fetched
        );
        let is_old = !writer.has(Trait::UpgradePhases);
        let flags = |addon: Addon| is_old.then(|| kubeadm::addon_flags(addon, question));
        let script = jobs::with_source(script, self.plan)
            .args(question.trial)
            .set("coredns_flags", flags(Addon::CoreDns))
            .set("proxy_flags", flags(Addon::KubeProxy));
        let mut generated = facts::generated(&self.ssh.run(login, script.unseen().within(SLOW)).await?);
        // No flag says this.
        if let Some(tag) = config.text("/dns/imageTag").filter(|_| is_old) {
            addons::set_core_dns_tag(&mut generated.addons, tag);
        }
        Ok(generated)
    }

    async fn saved_settings(&self, login: &Login, hop: &Hop) -> Answer<Option<NodeSettings>> {
        let report = self.ssh.run(login, script!("saved-settings", &hop.run)).await?;
        // The parser's message would quote them.
        let damaged = |_| Fault::Refused(format!("{}/settings.json is damaged", jobs::private_dir(hop)));
        report.get("settings").map(serde_json::from_str).transpose().map_err(damaged)
    }

    async fn try_requests(&self, login: &Login, requests: &[Request]) -> Answer<Vec<Reply>> {
        let dry = |request: &Request| match request.method {
            "GET" => request.clone(),
            _ => Request { path: format!("{}?dryRun=All", request.path), ..request.clone() },
        };
        self.requests(login, &requests.iter().map(dry).collect::<Vec<_>>()).await
    }

    async fn supply(
        &self,
        login: &Login,
        all_images: bool,
        to: Version,
        facts: &Facts,
        config: &ClusterConfig,
    ) -> Answer<Supply> {
        let proxy = (!config.disables("proxy")).then(|| format!("{}/kube-proxy:v{to}", config.image_repository()));
        let cluster = all_images.then(|| kubeadm::cluster_at(config, to).to_string());
        let script = jobs::with_source(script!("supply", to), self.plan)
            .args([facts.cri_socket.clone(), proxy, cluster].map(Option::unwrap_or_default))
            .arg(settings::to_check(facts, config));
        supply::read(&self.ssh.run(login, script.unseen().within(SLOW)).await?, to).map_err(Fault::Refused)
    }

    async fn offers(&self, login: &Login, minors: &[Version]) -> Result<Offers, NoAccess> {
        self.ssh.connection(login).await?;
        let script = jobs::with_source(script!("newest"), self.plan).args(minors.iter().map(|minor| minor.series()));
        let report = self.ssh.run(login, script.unseen().within(SLOW)).await;
        let newest = |minor: Version| supply::newest(report.as_ref().map_err(ToString::to_string)?, minor);
        Ok(minors.iter().map(|minor| (*minor, newest(*minor))).collect())
    }

    async fn find_image(&self, login: &Login, cri_socket: Option<&str>, images: &[String]) -> Answer<ImageSearch> {
        let script = script!("find-image", cri_socket.unwrap_or_default()).args(images);
        Ok(supply::image_search(&self.ssh.run(login, script.unseen().within(SLOW)).await?))
    }

    async fn deprecated_apis(&self, login: &Login) -> Answer<Vec<DeprecatedApi>> {
        Ok(DeprecatedApi::all_in(self.ssh.run(login, script!("deprecated").unseen()).await?.text("requested")))
    }

    async fn api_server(&self, login: &Login) -> Answer<Version> {
        let report = self.ssh.run(login, script!("api", "/readyz", "/version")).await?;
        // Whichever control plane has just been seen to serve can carry the tunnel.
        self.tunnel.iter().for_each(|tunnel| tunnel.offer(login));
        let body: serde_json::Value = serde_json::from_str(report.text("body")).unwrap_or_default();
        let version = body["gitVersion"].as_str().and_then(Version::reported);
        version.ok_or_else(|| Fault::Unknown("it reports no version".to_owned()))
    }

    async fn probe(&self, login: &Login, server: &str) -> Answer {
        self.act(login, script!("api", format!("{}/readyz", server.trim_end_matches('/')))).await
    }

    async fn host_key(&self, login: &Login) -> Answer<String> {
        connection::host_key(login).await
    }

    async fn hang_up(&self, login: &Login) {
        self.ssh.hang_up(login);
    }

    async fn read_log(&self, login: &Login, pod: &Pod) -> Answer {
        let path = format!("/api/v1/namespaces/{}/pods/{}/log", pod.namespace, pod.name);
        self.act(login, script!("api", format!("{path}?limitBytes=1&container={}", pod.container))).await
    }

    async fn job(&self, login: &Login, hop: &Hop, name: JobName) -> Answer<JobState> {
        let name = jobs::label(name);
        let report = self.poll(login, hop, &name, false, &[]).await?;
        // It has gone on while no command was watching it.
        if let Some(new) = report.get("new") {
            let mut transcript = self.ssh.transcript(login, &format!("the {name} job, started earlier"));
            transcript.lines(new);
            transcript.end(jobs::status(&report));
        }
        Ok(jobs::state(&report))
    }

    async fn holds(&self, login: &Login, hop: &Hop, transfer: Transfer<'_>) -> Answer<bool> {
        transfer::is_on(&self.ssh, login, hop, transfer).await
    }

    fn has_backup(&self, hop: &Hop, transfer: Transfer<'_>, directory: &Path) -> bool {
        directory.join(transfer::places(transfer, hop).1).is_file()
    }

    fn has_directory(&self, directory: &Path) -> bool {
        directory.is_dir()
    }
}

#[async_trait(?Send)]
impl Machines for Fleet<'_> {
    async fn run(
        &self,
        login: &Login,
        hop: &Hop,
        job: Job<'_>,
        pauses: bool,
        last_line: &dyn for<'l> Fn(&'l str),
    ) -> Answer {
        let (name, body) = (jobs::label(job.name()), jobs::body(job, hop, self.plan).set_if("pauses", pauses));
        let once = if job.name().runs_once() { "once" } else { "" };
        let mut transcript = self.ssh.transcript(login, &body.headline());
        transcript.begin();
        let mut polled = self.poll(login, hop, &name, true, &[once, &body.text()]).await;
        while let Ok(report) = &polled
            && let JobState::Running(line) = jobs::state(report)
        {
            transcript.lines(report.text("new"));
            last_line(&line);
            self.let_others_in().await;
            polled = self.poll(login, hop, &name, true, &[]).await;
        }
        polled.iter().for_each(|report| transcript.lines(report.text("new")));
        transcript.end(polled.as_ref().map_or_else(ToString::to_string, jobs::status));
        match jobs::state(&polled?) {
            JobState::Succeeded => Ok(()),
            JobState::Failed(log) => Err(Fault::Refused(log)),
            JobState::NotStarted | JobState::Running(_) => Err(Fault::Unknown("the job has not started".to_owned())),
        }
    }

    async fn archive_files(&self, login: &Login, hop: &Hop, anew: bool) -> Answer<Vec<String>> {
        let mut paths = archive::paths(&self.ssh.run(login, script!("configuration")).await?);
        paths.directories.extend(self.plan.keep.iter().map(String::as_str).chain(self.patches()).map(PathBuf::from));
        let script =
            script!("archive", &hop.run, list(paths.files), list(paths.directories)).set_if("anew", anew).within(SLOW);
        Ok(self.ssh.run(login, script).await?.lines("large").map(str::to_owned).collect())
    }

    async fn preserve_files(&self, login: &Login, hop: &Hop, preserved: &Preserved, settings: &NodeSettings) -> Answer {
        let paths = archive::portable(archive::paths(&self.ssh.run(login, script!("configuration")).await?));
        let script =
            script!("keep", &hop.run, preserved.remade.join("\n"), preserved.required.join("\n"), json!(settings))
                .args([paths.files, paths.directories, paths.places].map(list));
        self.act(login, script.args(&preserved.paths).args(&self.plan.keep).args(self.patches()).within(SLOW)).await
    }

    async fn save_settings(&self, login: &Login, hop: &Hop, settings: &NodeSettings) -> Answer {
        self.act(login, script!("save-settings", &hop.run, json!(settings))).await
    }

    async fn send(&self, login: &Login, request: Request) -> Answer<Reply> {
        Ok(self.requests(login, &[request]).await?.pop().unwrap_or_default())
    }

    async fn try_pod_network(
        &self,
        login: &Login,
        hop: &Hop,
        config: &ClusterConfig,
        wanted: PodNetwork,
    ) -> Answer<Result<PodNetwork, String>> {
        let checks = wanted.service.then_some("service").into_iter().chain(wanted.dns.then_some("dns"));
        let script = script!("pod-network", &hop.run, config.image_repository()).args(checks);
        let report = self.ssh.run(login, script.unseen().within(SLOW)).await?;
        let works = PodNetwork { service: report.has("service"), dns: report.has("dns") };
        Ok(report.get("trouble").map_or(Ok(works), |trouble| Err(redact(trouble))))
    }

    async fn restore_files(&self, login: &Login, hop: &Hop) -> Answer {
        self.act(login, script!("restore-files", &hop.run)).await
    }

    async fn download(&self, login: &Login, hop: &Hop, transfer: Transfer<'_>, directory: &Path) -> Answer {
        transfer::download(&self.ssh, login, hop, transfer, directory).await
    }

    async fn upload(&self, login: &Login, hop: &Hop, transfer: Transfer<'_>, directory: &Path) -> Answer {
        transfer::upload(&self.ssh, login, hop, transfer, directory).await
    }

    async fn restore_volumes(&self, login: &Login) -> Answer {
        self.act(login, script!("restore-volumes")).await
    }

    async fn release_volumes(&self, login: &Login) -> Answer {
        self.act(login, script!("release-volumes")).await
    }

    async fn stop_control_plane(&self, login: &Login, hop: &Hop) -> Answer {
        self.act(login, script!("stop-control-plane", &hop.run).within(SLOW)).await
    }

    async fn start_control_plane(&self, login: &Login, hop: &Hop) -> Answer {
        self.act(login, script!("start-control-plane", &hop.run).within(SLOW)).await
    }

    async fn reboot(&self, login: &Login, boot_id: &str) -> Answer {
        self.act(login, script!("reboot", boot_id)).await
    }

    async fn complaints(&self, login: &Login, hop: &Hop) -> Answer<Vec<String>> {
        Ok(failure::complaints(&self.ssh.run(login, script!("complaints", &hop.run)).await?))
    }

    async fn clean_up(&self, login: &Login, hop: &Hop) -> Answer {
        let script = script!("clean-up", &hop.run).set_if("of_every_run", hop.undoes.is_some());
        self.act(login, script.set("other_run", (hop.kind == RunKind::Renewal).then_some(OFFLINE_RUN))).await
    }
}
