//! The simulated machines, and the etcd on them.

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::sleep;

use super::simulator::Sim;
use super::universe::{Machine, Universe};
use super::{edits, jobs};
use crate::model::config::ClusterConfig;
use crate::model::drift::node::NodeSettings;
use crate::model::host::{DeprecatedApi, Facts, Generated, Installation, NoAccess, PodNetwork, Supply};
use crate::model::memory::MachineId;
use crate::model::pod::Pod;
use crate::model::preserved::Preserved;
use crate::model::progress::Hop;
use crate::model::quorum::Members;
use crate::model::request::{Reply, Request};
use crate::model::version::Version;
use crate::route::Login;
use crate::world::{Answer, Etcd, EtcdView, Fault, Generate, Job, JobName, JobState, MachineView, Machines, Parcel};

pub const REBOOT_MILLIS: u64 = 3000;

fn file_name(hop: &Hop, parcel: Parcel<'_>) -> String {
    match parcel {
        Parcel::Pki { .. } => format!("{}/pki", hop.run),
        _ => format!("{}/{parcel:?}", hop.run),
    }
}

#[async_trait(?Send)]
impl MachineView for Sim {
    async fn facts(&self, login: &Login, config: &ClusterConfig) -> Result<Facts, NoAccess> {
        let machine = self.look(|universe| universe.machine(login).cloned()).await?;
        Ok(Facts {
            machine: machine.id(&login.address.host),
            api_server_version: machine.control_plane.filter(|_| !machine.stopped),
            default_ip: machine.ip.clone(),
            kubeadm: Some(machine.installed),
            ca_fingerprints: config.ca_fingerprints.clone(),
            control_plane: machine.control_plane.filter(|_| !machine.stopped).map(|_| machine.listens()),
            manifests: machine
                .control_plane
                .filter(|_| !machine.stopped)
                .map(|own| edits::manifests(own, own, &machine.edits.flags))
                .unwrap_or_default(),
            kubelet_config: edits::kubelet_config(machine.edits.max_pods),
            node_name: machine.member_of,
            ..Facts::default()
        })
    }

    async fn identify(&self, login: &Login) -> Answer<MachineId> {
        Ok(self.facts(login, &ClusterConfig::default()).await?.machine)
    }

    async fn installation(&self, login: &Login, _: &Hop) -> Answer<Installation> {
        let machine = self.look(|universe| universe.machine(login).cloned()).await?;
        Ok(Installation {
            machine: machine.id(&login.address.host),
            is_joined: machine.member_of.is_some(),
            kubelet_runs: machine.member_of.is_some() && !machine.kubelet_stopped,
            kubelet: Some(machine.installed),
            api_server: machine.control_plane.filter(|_| !machine.stopped),
            jobs: machine.jobs,
        })
    }

    async fn generated(&self, login: &Login, question: Generate<'_>) -> Answer<Generated> {
        if !question.manifests || question.facts.control_plane.is_none() {
            return Ok(Generated::default());
        }
        let generate = |machine: &mut Machine| Generated {
            manifests: edits::manifests(question.kubeadm.unwrap_or(machine.installed), question.version, &[]),
            ..Generated::default()
        };
        self.look(|universe| universe.on(login, generate)).await
    }

    async fn saved_settings(&self, login: &Login, _: &Hop) -> Answer<Option<NodeSettings>> {
        let saved =
            |machine: &mut Machine| machine.saved_settings.as_deref().or(machine.kept_settings.as_deref()).cloned();
        self.look(|universe| universe.on(login, saved)).await
    }

    async fn try_requests(&self, login: &Login, requests: &[Request]) -> Answer<Vec<Reply>> {
        self.look(|universe| universe.on(login, |_| vec![Reply { code: 200, ..Reply::default() }; requests.len()]))
            .await
    }

    async fn supply(&self, login: &Login, _: bool, _: Version, _: &Facts, _: &ClusterConfig) -> Answer<Supply> {
        self.look(|universe| universe.on(login, |_| Supply::default())).await
    }

    async fn deprecated_apis(&self, login: &Login) -> Answer<Vec<DeprecatedApi>> {
        self.look(|universe| universe.on(login, |_| Vec::new())).await
    }

    async fn api_server(&self, login: &Login) -> Answer<Version> {
        self.look(|universe| {
            let machine = universe.machine(login)?.clone();
            machine
                .control_plane
                .filter(|_| universe.serves_api(&machine))
                .ok_or_else(|| Fault::Refused("connection refused".to_owned()))
        })
        .await
    }

    async fn probe(&self, login: &Login, _: &str) -> Answer {
        self.look(|universe| universe.api()?.on(login, |_| ())).await
    }

    async fn host_key(&self, login: &Login) -> Answer<String> {
        let key = self
            .look(|universe| universe.machines.get(&login.address.host).map(|machine| machine.host_key.to_string()))
            .await;
        key.ok_or_else(|| Fault::Unknown("no route to host".to_owned()))
    }

    async fn hang_up(&self, _: &Login) {}

    async fn read_log(&self, login: &Login, _: &Pod) -> Answer {
        self.api_server(login).await.map(drop)
    }

    async fn job(&self, login: &Login, _: &Hop, name: JobName) -> Answer<JobState> {
        self.look(|universe| Ok(universe.machine(login)?.jobs.get(&name).cloned().unwrap_or(JobState::NotStarted)))
            .await
    }

    async fn holds(&self, login: &Login, _: &Hop, parcel: Parcel<'_>) -> Answer<bool> {
        let holds = |machine: &mut Machine| {
            if matches!(parcel, Parcel::Snapshot) { machine.has_snapshot } else { machine.kept }
        };
        self.look(|universe| universe.on(login, holds)).await
    }

    fn has_backup(&self, hop: &Hop, parcel: Parcel<'_>, _: &Path) -> bool {
        self.backups.borrow().contains(&file_name(hop, parcel))
    }

    fn has_directory(&self, directory: &Path) -> bool {
        self.backups.borrow().contains(&*directory.to_string_lossy())
    }
}

#[async_trait(?Send)]
impl Machines for Sim {
    async fn run(&self, login: &Login, hop: &Hop, job: Job<'_>, last_line: &dyn for<'l> Fn(&'l str)) -> Answer {
        self.ran(&login.address.host, jobs::command(job.name()));
        let length = self.act_or_fail(|universe, fails| universe.start_job(login, job, hop.to, fails)).await?;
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

    async fn archive_files(&self, login: &Login, _: &Hop) -> Answer<Vec<String>> {
        self.ran(&login.address.host, "before.tar");
        self.act(|universe| universe.on(login, |_| Vec::new())).await
    }

    async fn keep_files(&self, login: &Login, _: &Hop, _: &Preserved, settings: &NodeSettings) -> Answer {
        self.ran(&login.address.host, "kept.tar");
        let keep = |machine: &mut Machine| {
            (machine.kept, machine.kept_settings) = (true, Some(Rc::new(settings.clone())));
            machine.jobs.retain(|name, _| !name.runs_once());
        };
        self.act(|universe| universe.on(login, keep)).await
    }

    async fn save_settings(&self, login: &Login, _: &Hop, settings: &NodeSettings) -> Answer {
        self.act(|universe| universe.on(login, |machine| machine.saved_settings = Some(Rc::new(settings.clone()))))
            .await
    }

    async fn send(&self, login: &Login, _: Request) -> Answer<Reply> {
        self.act(|universe| universe.api()?.on(login, |_| Reply { code: 200, ..Reply::default() })).await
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
        let works = self.act(|universe| universe.on(login, works)).await?;
        Ok(Ok(if works { wanted } else { PodNetwork::default() }))
    }

    async fn restore_files(&self, login: &Login, _: &Hop) -> Answer {
        self.act(|universe| universe.on(login, |_| ())).await
    }

    async fn download(&self, login: &Login, hop: &Hop, parcel: Parcel<'_>, _: &Path) -> Answer {
        self.act(|universe| {
            if !universe.machine(login)?.kept && matches!(parcel, Parcel::KeptFiles { .. }) {
                return Err(Fault::Refused("there is no such file".to_owned()));
            }
            self.backups.borrow_mut().insert(file_name(hop, parcel));
            if let (Parcel::KeptFiles { node }, Some(settings)) = (parcel, &universe.machine(login)?.kept_settings) {
                self.kept_settings.borrow_mut().insert(node.to_owned(), settings.clone());
            }
            Ok(())
        })
        .await
    }

    async fn upload(&self, login: &Login, hop: &Hop, parcel: Parcel<'_>, directory: &Path) -> Answer {
        self.act(|universe| {
            let machine = universe.machine(login)?;
            if let Parcel::KeptFiles { node } = parcel
                && !machine.kept
            {
                machine.kept_settings = self.kept_settings.borrow().get(node).cloned();
            }
            let has = if matches!(parcel, Parcel::Kubeadm) { &mut machine.staged } else { &mut machine.kept };
            *has |= self.has_backup(hop, parcel, directory);
            if *has { Ok(()) } else { Err(Fault::Refused("it is not in backupDir".to_owned())) }
        })
        .await
    }

    async fn restore_volumes(&self, login: &Login) -> Answer {
        self.act(|universe| universe.on(login, |_| ())).await
    }

    async fn release_volumes(&self, login: &Login) -> Answer {
        self.act(|universe| universe.on(login, |_| ())).await
    }

    async fn stop_control_plane(&self, login: &Login, _: &Hop) -> Answer {
        self.ran(&login.address.host, "rm -r /etc/kubernetes/manifests/");
        self.act(|universe| {
            universe.last_host = Some(login.address.host.clone());
            universe.on(login, |machine| machine.stopped = true)
        })
        .await?;
        sleep(Duration::from_millis(600)).await;
        Ok(())
    }

    async fn start_control_plane(&self, login: &Login, _: &Hop) -> Answer {
        self.act(|universe| universe.on(login, Machine::bring_back)).await
    }

    async fn reboot(&self, login: &Login, boot_id: &str) -> Answer {
        self.ran(&login.address.host, "systemctl reboot");
        self.act(|universe| {
            if universe.machine(login)?.boots.to_string() == boot_id {
                universe.check_drained(&login.address.host, "rebooted");
                universe.power_cycle(&login.address.host, REBOOT_MILLIS);
            }
            Ok(())
        })
        .await
    }

    async fn complaints(&self, login: &Login, _: &Hop) -> Answer<Vec<String>> {
        self.look(|universe| universe.on(login, |_| vec!["kubelet: it is only simulated".to_owned()])).await
    }

    async fn clean_up(&self, login: &Login, _: &Hop) -> Answer {
        self.ran(&login.address.host, "rm -rf");
        let is_busy = |machine: &mut Machine| machine.jobs.values().any(|job| job.is_running());
        while self.now().on(login, is_busy) == Ok(true) {
            sleep(Duration::from_millis(100)).await;
        }
        self.act(|universe| {
            universe.on(login, |machine| {
                machine.manifests_before = None;
                (machine.staged, machine.kept, machine.jobs, machine.saved_settings, machine.kept_settings) =
                    Default::default()
            })
        })
        .await
    }
}

#[async_trait(?Send)]
impl EtcdView for Sim {
    async fn members(&self, through: &Login, _: &ClusterConfig) -> Answer<Members> {
        self.look(|universe| universe.etcd_through(through).map(|()| universe.etcd())).await
    }
}

#[async_trait(?Send)]
impl Etcd for Sim {
    async fn transfer_leadership(&self, leader: &Login, to: u64, _: &ClusterConfig) -> Answer {
        self.ran(&leader.address.host, "transfer-leadership");
        self.act(|universe| {
            universe
                .etcd_through(leader)
                .map(|()| universe.members.0.iter_mut().for_each(|member| member.leader = member.id == to))
        })
        .await
    }

    async fn remove_member(&self, through: &Login, id: u64, _: &ClusterConfig) -> Answer {
        self.ran(&through.address.host, "member/remove");
        self.act(|universe| {
            universe.etcd_through(through).map(|()| universe.members.0.retain(|member| member.id != id))
        })
        .await
    }
}

impl Universe {
    fn etcd_through(&mut self, login: &Login) -> Answer {
        let ip = self.machine(login)?.ip.clone();
        let answers = self.has_quorum() && self.etcd().at(&ip).is_some_and(|member| member.weakness().is_none());
        if answers { Ok(()) } else { Err(Fault::Refused("etcd does not answer".to_owned())) }
    }
}
