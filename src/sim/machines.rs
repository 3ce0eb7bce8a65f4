//! The simulated machines, and the etcd on them.

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::sleep;

use super::backups::file_name;
use super::simulator::Sim;
use super::state::{Machine, MachineBackup, SimState};
use super::{edits, jobs};
use crate::model::host::drift::document::yaml;
use crate::model::host::drift::node::NodeSettings;
use crate::model::host::{
    DeprecatedApi, Facts, Flag, Generated, ImageSearch, Installation, JobName, JobState, MachineId, NoAccess, Offers,
    PodNetwork, Preserved, Supply,
};
use crate::model::k8s::image::tag;
use crate::model::k8s::{ClusterConfig, Members, Pod, Reply, Request};
use crate::model::upgrade::{Hop, RunKind, Version};
use crate::planner::Login;
use crate::ports::{Answer, Etcd, EtcdView, Fault, Generate, Job, MachineView, Machines, Transfer};

pub const REBOOT_MILLIS: u64 = 3000;

#[async_trait(?Send)]
impl MachineView for Sim {
    async fn facts(&self, login: &Login, _: &ClusterConfig) -> Result<Facts, NoAccess> {
        let machine = self.look(|sim| sim.machine(login).cloned()).await?;
        Ok(Facts {
            machine: machine.id(&login.address.host),
            api_server_version: machine.control_plane.filter(|_| !machine.stopped),
            soaks_from: machine.control_plane.filter(|_| machine.soaks_at.is_some() && !machine.stopped),
            default_ip: machine.ip.clone(),
            kubeadm: Some(machine.installed),
            kubelet_flags: machine
                .kubelet_flags
                .iter()
                .map(|name| Flag { name: (*name).to_owned(), value: String::new() })
                .collect(),
            ca_fingerprints: self.now().config.ca_fingerprints.clone(),
            control_plane: machine.control_plane.filter(|_| !machine.stopped).map(|_| machine.listens()),
            manifests: machine
                .control_plane
                .filter(|_| !machine.stopped)
                .map(|own| edits::manifests(own, own, &machine.edits.flags))
                .unwrap_or_default(),
            kubelet_config: machine.configured.kubelet.unwrap_or_else(|| edits::kubelet_config(machine.edits.max_pods)),
            certificate_names: machine
                .configured
                .names
                .into_iter()
                .map(|names| ("apiserver".to_owned(), names))
                .collect(),
            ca_keys: machine.has_ca_key.then(|| "ca".to_owned()).into_iter().collect(),
            applied: machine.configured.applied,
            node_name: machine.member_of,
            ..Facts::default()
        })
    }

    async fn identify(&self, login: &Login) -> Answer<MachineId> {
        Ok(self.facts(login, &ClusterConfig::default()).await?.machine)
    }

    async fn installation(&self, login: &Login, hop: &Hop) -> Answer<Installation> {
        let machine = self.look(|sim| sim.machine(login).cloned()).await?;
        Ok(Installation {
            machine: machine.id(&login.address.host),
            is_joined: machine.member_of.is_some(),
            kubelet_runs: machine.member_of.is_some() && !machine.kubelet_stopped,
            kubelet: Some(machine.installed),
            api_server: machine.control_plane.filter(|_| !machine.stopped),
            jobs: machine.jobs_of(hop),
        })
    }

    async fn generated(&self, login: &Login, question: Generate<'_>) -> Answer<Generated> {
        if !question.manifests || question.facts.control_plane.is_none() {
            return Ok(Generated::default());
        }
        let flags: Vec<String> =
            question.config.extra_args("/apiServer").iter().map(|(name, value)| format!("--{name}={value}")).collect();
        let generate = |machine: &mut Machine| Generated {
            manifests: edits::manifests(question.kubeadm.unwrap_or(machine.installed), question.version, &flags),
            ..Generated::default()
        };
        self.look(|sim| sim.on(login, generate)).await
    }

    async fn saved_settings(&self, login: &Login, _: &Hop) -> Answer<Option<NodeSettings>> {
        let saved = |machine: &mut Machine| {
            machine.saved_settings.as_deref().or(machine.preserved_settings.as_deref()).cloned()
        };
        self.look(|sim| sim.on(login, saved)).await
    }

    async fn try_requests(&self, login: &Login, requests: &[Request]) -> Answer<Vec<Reply>> {
        self.look(|sim| {
            let machine = sim.machine(login)?.clone();
            Ok(requests.iter().map(|request| sim.reply(&machine, &request.path)).collect())
        })
        .await
    }

    async fn supply(&self, login: &Login, _: bool, _: Version, _: &Facts, _: &ClusterConfig) -> Answer<Supply> {
        self.look(|sim| sim.on(login, |_| Supply::default())).await
    }

    async fn offers(&self, login: &Login, minors: &[Version]) -> Result<Offers, NoAccess> {
        let patch = self.look(|sim| sim.machine(login).map(drop).map(|()| sim.newest_patch)).await?;
        Ok(minors.iter().map(|minor| (*minor, Ok(Version { patch, ..*minor }))).collect())
    }

    async fn find_image(&self, login: &Login, _: Option<&str>, images: &[String]) -> Answer<ImageSearch> {
        let found = |sim: &SimState| images.iter().find(|image| sim.etcd_tags.contains_key(tag(image))).cloned();
        self.look(|sim| sim.on(login, |_| ()).map(|()| found(sim).map_or(ImageSearch::Absent, ImageSearch::Found)))
            .await
    }

    async fn deprecated_apis(&self, login: &Login) -> Answer<Vec<DeprecatedApi>> {
        self.look(|sim| sim.on(login, |_| Vec::new())).await
    }

    async fn api_server(&self, login: &Login) -> Answer<Version> {
        self.look(|sim| {
            let machine = sim.machine(login)?.clone();
            (machine.soaks_at.or(machine.control_plane))
                .filter(|_| sim.serves_api(&machine))
                .ok_or_else(|| Fault::Refused("connection refused".to_owned()))
        })
        .await
    }

    async fn probe(&self, login: &Login, _: &str) -> Answer {
        self.look(|sim| sim.api()?.on(login, |_| ())).await
    }

    async fn host_key(&self, login: &Login) -> Answer<String> {
        let key =
            self.look(|sim| sim.machines.get(&login.address.host).map(|machine| machine.host_key.to_string())).await;
        key.ok_or_else(|| Fault::Unknown("no route to host".to_owned()))
    }

    async fn hang_up(&self, _: &Login) {}

    async fn read_log(&self, login: &Login, _: &Pod) -> Answer {
        self.api_server(login).await.map(drop)
    }

    async fn job(&self, login: &Login, hop: &Hop, name: JobName) -> Answer<JobState> {
        self.look(|sim| Ok(sim.machine(login)?.jobs_of(hop).remove(&name).unwrap_or(JobState::NotStarted))).await
    }

    async fn holds(&self, login: &Login, _: &Hop, transfer: Transfer<'_>) -> Answer<bool> {
        let holds = |machine: &mut Machine| match transfer {
            Transfer::Snapshot => machine.has_snapshot,
            Transfer::NodeFiles { .. } => machine.backup.archive.is_some(),
            _ => machine.preserved,
        };
        self.look(|sim| sim.on(login, holds)).await
    }

    fn has_backup(&self, hop: &Hop, transfer: Transfer<'_>, _: &Path) -> bool {
        self.backups.borrow().contains(&file_name(hop, transfer))
    }

    fn has_directory(&self, directory: &Path) -> bool {
        self.backups.borrow().contains(&*directory.to_string_lossy())
    }
}

#[async_trait(?Send)]
impl Machines for Sim {
    async fn run(
        &self,
        login: &Login,
        hop: &Hop,
        job: Job<'_>,
        pauses: bool,
        last_line: &dyn for<'l> Fn(&'l str),
    ) -> Answer {
        self.ran(&login.address.host, jobs::command(job.name(), hop.to));
        self.pauses.borrow_mut().extend(pauses.then(|| (login.address.host.clone(), job.name())));
        let length = self.act_or_fail(|sim, fails| sim.start_job(login, job, hop, fails)).await?;
        last_line(jobs::LAST_LINE);
        sleep(Duration::from_millis(length)).await;
        loop {
            match self.job(login, hop, job.name()).await? {
                JobState::Succeeded => return Ok(()),
                JobState::Failed(log) => return Err(Fault::Refused(log)),
                JobState::NotStarted => return Err(Fault::Unknown("the job has not started".to_owned())),
                JobState::Running(_) => sleep(Duration::from_millis(100)).await,
            }
        }
    }

    async fn archive_files(&self, login: &Login, _: &Hop, anew: bool) -> Answer<Vec<String>> {
        self.ran(&login.address.host, "before.tar");
        self.act(|sim| {
            sim.on(login, |machine| {
                machine.backup.archive = machine.backup.archive.take().filter(|_| !anew).or(Some(machine.files()))
            })
        })
        .await?;
        Ok(Vec::new())
    }

    async fn preserve_files(&self, login: &Login, _: &Hop, _: &Preserved, settings: &NodeSettings) -> Answer {
        self.ran(&login.address.host, "kept.tar");
        let keep = |machine: &mut Machine| {
            (machine.preserved, machine.preserved_settings) = (true, Some(Rc::new(settings.clone())));
            machine.jobs.retain(|name, _| !name.runs_once());
        };
        self.act(|sim| sim.on(login, keep)).await
    }

    async fn save_settings(&self, login: &Login, _: &Hop, settings: &NodeSettings) -> Answer {
        self.act(|sim| sim.on(login, |machine| machine.saved_settings = Some(Rc::new(settings.clone())))).await
    }

    async fn send(&self, login: &Login, request: Request) -> Answer<Reply> {
        self.act(|sim| {
            sim.api()?.machine(login)?;
            request.body["data"]["config.conf"].as_str().into_iter().for_each(|text| sim.set_proxy(yaml(text)));
            Ok(Reply { code: 200, ..Reply::default() })
        })
        .await
    }

    async fn try_pod_network(
        &self,
        login: &Login,
        _: &Hop,
        _: &ClusterConfig,
        wanted: PodNetwork,
    ) -> Answer<Result<PodNetwork, String>> {
        self.ran(&login.address.host, "kupgrade-probe");
        let works = |machine: &mut Machine| machine.network_breaks_at.is_none_or(|version| machine.installed < version);
        let works = self.act(|sim| sim.on(login, works)).await?;
        Ok(Ok(if works { wanted } else { PodNetwork::default() }))
    }

    async fn restore_files(&self, login: &Login, _: &Hop) -> Answer {
        self.act(|sim| sim.on(login, |_| ())).await
    }

    async fn download(&self, login: &Login, hop: &Hop, transfer: Transfer<'_>, _: &Path) -> Answer {
        self.act(|sim| {
            if !sim.machine(login)?.preserved && matches!(transfer, Transfer::PreservedFiles { .. }) {
                return Err(Fault::Refused("there is no such file".to_owned()));
            }
            self.backups.borrow_mut().insert(file_name(hop, transfer));
            if let (Transfer::NodeFiles { .. }, Some(files)) = (transfer, &sim.machine(login)?.backup.archive) {
                self.archives.borrow_mut().insert(file_name(hop, transfer), files.clone());
            }
            if let (Transfer::PreservedFiles { node }, Some(settings)) =
                (transfer, &sim.machine(login)?.preserved_settings)
            {
                self.preserved_settings.borrow_mut().insert(node.to_owned(), settings.clone());
            }
            Ok(())
        })
        .await
    }

    async fn upload(&self, login: &Login, hop: &Hop, transfer: Transfer<'_>, directory: &Path) -> Answer {
        self.act(|sim| {
            let machine = sim.machine(login)?;
            if hop.kind == RunKind::Restore {
                return self.upload_for_restore(machine, hop, transfer);
            }
            if let Transfer::PreservedFiles { node } = transfer
                && !machine.preserved
            {
                machine.preserved_settings = self.preserved_settings.borrow().get(node).cloned();
            }
            let has = if matches!(transfer, Transfer::Kubeadm) { &mut machine.staged } else { &mut machine.preserved };
            *has |= self.has_backup(hop, transfer, directory);
            if *has { Ok(()) } else { Err(Fault::Refused("it is not in backupDir".to_owned())) }
        })
        .await
    }

    async fn restore_volumes(&self, login: &Login) -> Answer {
        self.act(|sim| sim.on(login, |_| ())).await
    }

    async fn release_volumes(&self, login: &Login) -> Answer {
        self.act(|sim| sim.on(login, |_| ())).await
    }

    async fn stop_control_plane(&self, login: &Login, _: &Hop) -> Answer {
        self.ran(&login.address.host, "rm -r /etc/kubernetes/manifests/");
        self.act(|sim| {
            sim.last_host = Some(login.address.host.clone());
            sim.on(login, |machine| machine.stopped = true)
        })
        .await?;
        sleep(Duration::from_millis(600)).await;
        Ok(())
    }

    async fn start_control_plane(&self, login: &Login, _: &Hop) -> Answer {
        self.act(|sim| sim.on(login, Machine::bring_back)).await
    }

    async fn reboot(&self, login: &Login, boot_id: &str) -> Answer {
        self.ran(&login.address.host, "systemctl reboot");
        self.act(|sim| {
            if sim.machine(login)?.boots.to_string() == boot_id {
                sim.check_drained(&login.address.host, "rebooted");
                sim.power_cycle(&login.address.host, REBOOT_MILLIS);
            }
            Ok(())
        })
        .await
    }

    async fn complaints(&self, login: &Login, _: &Hop) -> Answer<Vec<String>> {
        self.look(|sim| sim.on(login, |_| vec!["kubelet: it is only simulated".to_owned()])).await
    }

    async fn clean_up(&self, login: &Login, hop: &Hop) -> Answer {
        self.ran(&login.address.host, "rm -rf");
        let is_busy = |machine: &mut Machine| machine.jobs.values().any(|job| job.is_running());
        while self.now().on(login, is_busy) == Ok(true) {
            sleep(Duration::from_millis(100)).await;
        }
        self.act(|sim| {
            sim.end_restore();
            sim.on(login, |machine| {
                let MachineBackup { snapshots, archive, .. } = std::mem::take(&mut machine.backup);
                machine.backup.snapshots = snapshots;
                // A restore that has been given up leaves the files of the run that it was to take back.
                if hop.kind == RunKind::Restore && hop.undoes.is_none() {
                    (machine.backup.archive, machine.staged) = (archive, machine.staged && machine.jobs_of != hop.run);
                    return;
                }
                (machine.manifests_before, machine.configured_before) = (None, None);
                (machine.staged, machine.preserved, machine.jobs, machine.saved_settings, machine.preserved_settings) =
                    Default::default()
            })
        })
        .await
    }
}

#[async_trait(?Send)]
impl EtcdView for Sim {
    async fn members(&self, through: &Login, _: &ClusterConfig) -> Answer<Members> {
        self.look(|sim| sim.etcd_through(through).map(|()| sim.etcd())).await
    }
}

#[async_trait(?Send)]
impl Etcd for Sim {
    async fn transfer_leadership(&self, leader: &Login, to: u64, _: &ClusterConfig) -> Answer {
        self.ran(&leader.address.host, "transfer-leadership");
        self.act(|sim| {
            sim.etcd_through(leader)
                .map(|()| sim.members.0.iter_mut().for_each(|member| member.leader = member.id == to))
        })
        .await
    }

    async fn remove_member(&self, through: &Login, id: u64, _: &ClusterConfig) -> Answer {
        self.ran(&through.address.host, "member/remove");
        self.act(|sim| sim.etcd_through(through).map(|()| sim.members.0.retain(|member| member.id != id))).await
    }
}

impl SimState {
    fn etcd_through(&mut self, login: &Login) -> Answer {
        let ip = self.machine(login)?.ip.clone();
        let answers = self.has_quorum() && self.etcd().at(&ip).is_some_and(|member| member.weakness().is_none());
        if answers { Ok(()) } else { Err(Fault::Refused("etcd does not answer".to_owned())) }
    }
}
