//! What each job does to a simulated machine, as kubeadm would: no more carefully than it does.

use std::collections::BTreeMap;

use serde_json::json;

use super::edits::{self, Edits};
use super::state::{Hang, Machine, SimState};
use crate::model::host::{JobName, JobState};
use crate::model::k8s::image::tag;
use crate::model::k8s::{CONTROL_PLANE_LABEL, Member, Node, Role, Taint, WorkloadId};
use crate::model::upgrade::{HOLDING_TAINT, Hop, RunKind, Trait, Version};
use crate::planner::Login;
use crate::ports::{Answer, Job, Join};

pub const KUBELET_MILLIS: u64 = 300;

pub const HANG_MILLIS: u64 = 60_000;

pub const LAST_LINE: &str = "(simulated)";

pub const MADE_TO_FAIL: &str = "it was made to fail";

pub struct RunningJob {
    pub host: String,
    pub name: JobName,
    run: String,
    pub to: Version,
    /// What the etcd runs that it moves to.
    pub etcd: Option<Version>,
    only_kubeadm: bool,
    /// In milliseconds.
    pub length: u64,
    pub fails: bool,
    pub serial: u64,
    hang: Option<Hang>,
    /// Its machine's count when it started.
    boots: usize,
}

/// The heart of each job.
pub fn command(job: JobName, to: Version) -> &'static str {
    match job {
        JobName::Advance | JobName::Addons if !to.has(Trait::UpgradePhases) => "kubeadm init phase",
        JobName::Prepare => "tar -xpf",
        JobName::Stop => "systemctl stop kubelet",
        JobName::Restore => "systemctl start kubelet",
        JobName::Retag | JobName::Etcd | JobName::Start => "mv /etc/kubernetes/manifests/.kupgrade",
        JobName::Stage => "kubeadm config images list",
        JobName::Snapshot => "maintenance/snapshot",
        JobName::Advance => "kubeadm upgrade apply",
        JobName::Upgrade => "kubeadm upgrade node --skip-phases",
        JobName::Addons => "kubeadm upgrade node phase addon",
        JobName::Reset | JobName::Clear => "kubeadm reset",
        JobName::Install => "systemctl daemon-reload",
        JobName::Restart => "systemctl start kubelet",
        JobName::Join => "kubeadm join",
        JobName::Configure => "",
        JobName::Renew => "kubeadm certs renew",
        JobName::Credentials => "systemctl restart kubelet",
        JobName::Reload => "mv /etc/kubernetes/manifests/.kupgrade",
    }
}

pub fn millis(job: JobName, role: Role) -> u64 {
    match job {
        JobName::Stage => 1200,
        JobName::Join if role == Role::ControlPlane => 1800,
        JobName::Advance | JobName::Upgrade | JobName::Join => 1100,
        _ => 500,
    }
}

impl SimState {
    /// Gives the time that the job will take.
    pub fn start_job(&mut self, login: &Login, job: Job<'_>, hop: &Hop, fails: bool) -> Answer<u64> {
        let (host, name, to) = (login.address.host.clone(), job.name(), hop.to);
        self.machine(login)?;
        self.take_up(&host, hop, name);
        let machine = self.machine(login)?.clone();
        match machine.jobs.get(&name) {
            Some(JobState::Running(_)) => return Ok(0),
            Some(JobState::Succeeded) if name.runs_once() => return Ok(0),
            _ => {}
        }
        let etcd = match job {
            Job::Etcd { images, .. } => images.iter().find_map(|image| self.etcd_tags.get(tag(image))).copied(),
            Job::Upgrade { etcd_image, .. } => etcd_image.and_then(|image| self.etcd_tags.get(tag(image))).copied(),
            _ => None,
        };
        let retag = if let Job::Retag { retag, .. } = job { Some(retag) } else { None };
        let only_kubeadm = matches!(job, Job::Install { only_kubeadm: true, .. });
        let begun = if name == JobName::Etcd && etcd.is_none() {
            Err("no image can be pulled")
        } else {
            self.begin(&host, &machine, job, to)
                .and_then(|()| if fails { Ok(()) } else { self.back_up_or_restore(&host, job, hop) })
        };
        self.machine(login)?.jobs.insert(name, JobState::Running(LAST_LINE.to_owned()));
        self.last_host = Some(host.clone());
        let spread = if name == JobName::Stage { self.serial() % 7 * 200 } else { 0 };
        let length = self.tempo * (millis(name, machine.role) + spread);
        let hang = self.hangs.remove(&self.jobs_started);
        self.jobs_started += 1;
        let running = RunningJob {
            host,
            name,
            run: hop.run.clone(),
            to,
            etcd,
            only_kubeadm,
            length,
            fails,
            hang,
            boots: machine.boots,
            serial: self.serial(),
        };
        let Some(job) = self.start_maintenance(running, job) else { return Ok(length) };
        // A kubelet of another minor restarts the static pods too.
        if let Some(retag) = retag {
            self.start_retag(job, retag);
        } else if matches!(name, JobName::Etcd | JobName::Upgrade | JobName::Restart)
            && machine.control_plane.is_some()
            && begun.is_ok()
        {
            self.start_swap(job, machine.edits.flags);
        } else {
            let ended = begun.and(if fails { Err(MADE_TO_FAIL) } else { Ok(()) });
            self.continue_job(job, length, move |sim, job| sim.end_job(&job, ended));
        }
        Ok(length)
    }

    /// Each run has a directory of its own, so it sees no other's jobs.
    fn take_up(&mut self, host: &str, hop: &Hop, job: JobName) {
        self.invariants.rolls_back |= hop.kind == RunKind::Rollback;
        let Some(machine) = self.machines.get_mut(host).filter(|machine| machine.jobs_of != hop.run) else { return };
        let is_busy = machine.jobs.values().any(JobState::is_running);
        (machine.jobs, machine.jobs_of) = (BTreeMap::new(), hop.run.clone());
        if is_busy && hop.kind != RunKind::Restore {
            self.broken(format!("{job:?} began on {host} while another run's job was running"));
        }
    }

    /// The job's next stage comes after `millis`, unless its machine has lost power by then.
    pub fn continue_job(
        &mut self,
        mut job: RunningJob,
        millis: u64,
        next: impl FnOnce(&mut Self, RunningJob) + 'static,
    ) {
        let hang = job.hang.take();
        self.after_as(job.serial, millis + hang.map_or(0, |_| HANG_MILLIS), move |sim| {
            match sim.machines.get(&job.host).filter(|machine| machine.boots == job.boots) {
                // A restore has ended it.
                Some(machine) if job.serial < machine.backup.stopped_at && machine.jobs_of != job.run => {}
                Some(machine) if machine.powered && hang == Some(Hang::LostInReboot) => sim.cut_power(&job.host),
                Some(machine) if machine.powered => next(sim, job),
                Some(_) => sim.lose_jobs(&job.host),
                None => {}
            }
        });
    }

    pub fn end_job(&mut self, job: &RunningJob, ended: Result<(), &str>) {
        if ended.is_ok() {
            self.finish(job);
        }
        let state = ended.map_or_else(|log| JobState::Failed(log.to_owned()), |()| JobState::Succeeded);
        self.edit(&job.host, |machine| machine.jobs.extend((machine.jobs_of == job.run).then_some((job.name, state))));
    }

    /// No trap runs in a power cut, so the disk stays as each job has left it.
    pub fn lose_jobs(&mut self, host: &str) {
        self.edit(host, |machine| {
            machine.swap_stage = None;
            for state in machine.jobs.values_mut().filter(|state| state.is_running()) {
                *state = JobState::Failed("the power failed".to_owned());
            }
        });
    }

    pub fn edit(&mut self, host: &str, change: impl FnOnce(&mut Machine)) {
        self.machines.get_mut(host).map(change);
    }

    /// The half of a job that happens even if it then fails.
    fn begin(&mut self, host: &str, machine: &Machine, job: Job<'_>, to: Version) -> Result<(), &'static str> {
        match job {
            Job::Reset(_) | Job::Clear(_) => {
                self.check_reset(host, machine, job.name(), to);
                self.edit(host, |machine| {
                    (machine.member_of, machine.control_plane, machine.stopped) = (None, None, false);
                    (machine.edits, machine.etcd_stopped, machine.restarting, machine.soaks_at) = Default::default();
                });
                if let Some(node) = machine.member_of.as_ref().and_then(|name| self.node(name)) {
                    node.ready = false;
                }
                Ok(())
            }
            Job::Restart(restart) => {
                restart.config.iter().for_each(|config| {
                    let max_pods = config["maxPods"].as_u64().filter(|_| *config != edits::kubelet_config(None));
                    self.configure(host, Edits { max_pods, ..machine.edits.clone() });
                });
                self.edit(host, |machine| machine.kubelet_flags.retain(|flag| !restart.dropped_flags.contains(flag)));
                self.check_restart(host);
                Ok(())
            }
            Job::Join(join) => self.begin_join(host, machine, join),
            Job::Advance { .. } if self.slow_health_checks > 0 => {
                self.slow_health_checks -= 1;
                Err("[ERROR CreateJob]: Job did not complete in 15s")
            }
            Job::Advance { .. } if !machine.staged && machine.installed == to => Ok(()),
            Job::Advance { .. } | Job::Upgrade { .. } | Job::Install { .. } if !machine.staged => {
                Err("nothing is staged")
            }
            Job::Advance { overrides, .. } => {
                self.configure(host, Edits { flags: machine.edits.flags.clone(), ..Edits::of(overrides) });
                Ok(())
            }
            Job::Upgrade { overrides, .. } => {
                self.check_kubeadm(host, to);
                self.configure(host, Edits::of(overrides));
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn begin_join(&mut self, host: &str, machine: &Machine, join: &Join<'_>) -> Result<(), &'static str> {
        if machine.member_of.is_some() {
            return Err("kubelet.conf already exists");
        }
        if self.api().is_err() {
            return Err("the API does not answer");
        }
        if !self.tokens.contains_key(&join.token.0) {
            return Err("the token is not valid");
        }
        if self.state.nodes.get(join.node).is_some_and(|node| node.ready) {
            return Err("a Ready Node has this name");
        }
        self.edit(host, |machine| machine.member_of = Some(join.node.to_owned()));
        self.edit(host, |machine| {
            machine.saved_settings = machine.saved_settings.take().or(machine.preserved_settings.clone())
        });
        self.configure(host, Edits::of(join.overrides));
        if join.kubelet_flags.iter().any(|flag| flag.value.starts_with(HOLDING_TAINT)) {
            let mut node = Node { name: join.node.to_owned(), ..Node::default() };
            node.metadata.add_taint(Taint::new(HOLDING_TAINT, "NoSchedule"));
            node.metadata.labels.extend(join.control_plane.map(|_| (CONTROL_PLANE_LABEL.to_owned(), String::new())));
            self.create_node(node);
        }
        if join.control_plane.is_some() {
            if !machine.preserved {
                return Err("the shared certificates are missing");
            }
            self.etcd().check_healthy().map_err(|_| "the etcd cluster is not healthy")?;
            let id = self.serial();
            self.members.0.push(Member {
                id,
                learner: true,
                name: join.node.to_owned(),
                peer_urls: vec![machine.peer_url()],
                ..Member::default()
            });
        }
        Ok(())
    }

    /// kubeadm never takes a member back.
    fn move_etcd(&mut self, host: &str, version: Option<Version>) {
        version.into_iter().for_each(|version| self.check_etcd(version));
        self.members
            .0
            .iter_mut()
            .filter(|member| member.name == host)
            .for_each(|member| member.version = member.version.max(version));
    }

    fn finish(&mut self, job: &RunningJob) {
        let (host, name, to) = (&*job.host, job.name, job.to);
        let Some(machine) = self.machines.get(host).cloned() else { return };
        // Both a join and `upgrade node` follow kubeadm-config, whatever the binary's version.
        let configured = self.config.version().filter(|_| machine.role == Role::ControlPlane);
        match name {
            JobName::Stage => self.edit(host, |machine| machine.staged = true),
            JobName::Snapshot => self.edit(host, |machine| machine.has_snapshot = true),
            JobName::Restart => self.kubelet_reports(host),
            JobName::Restore | JobName::Start if self.is_up() => self.kubelet_reports(host),
            JobName::Retag | JobName::Prepare | JobName::Stop | JobName::Restore | JobName::Start => {}
            JobName::Configure | JobName::Renew | JobName::Credentials | JobName::Reload => {}
            JobName::Advance => self.config.kubeadm["kubernetesVersion"] = json!(format!("v{to}")),
            JobName::Etcd => self.move_etcd(host, job.etcd),
            JobName::Upgrade => {
                self.edit(host, |machine| machine.kubeadm = to);
                self.move_etcd(host, job.etcd.or(configured.map(Version::first_etcd)));
                if let Some((node, version)) = machine.member_of.zip(machine.control_plane) {
                    self.mirror(&node, version);
                }
            }
            JobName::Addons if self.state.api_servers().any(|(_, version)| version != to) => {}
            JobName::Addons => self.roll_out(&WorkloadId::kube_proxy(), format!("kube-proxy:v{to}")),
            JobName::Reset => self.edit(host, |machine| {
                (machine.resets, machine.reset_for) = (machine.resets + 1, Some(to));
                machine.jobs.remove(&JobName::Join);
            }),
            JobName::Clear => self.edit(host, |machine| drop(machine.jobs.remove(&JobName::Join))),
            JobName::Install if job.only_kubeadm => {}
            JobName::Install => self.edit(host, |machine| machine.installed = to),
            JobName::Join => {
                self.edit(host, |machine| {
                    (machine.control_plane, machine.kubeadm, machine.kubelet_flags) =
                        (configured, to, edits::kubeadm_flags(to))
                });
                self.move_etcd(host, configured.map(Version::first_etcd));
                self.members
                    .0
                    .iter_mut()
                    .filter(|member| member.peer_urls == [machine.peer_url()])
                    .for_each(|member| member.learner = false);
                let host = host.to_owned();
                self.after(self.tempo * KUBELET_MILLIS, move |sim| sim.kubelet_reports(&host));
            }
        }
    }
}
