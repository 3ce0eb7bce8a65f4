//! What `configure` and `renew` find on a simulated machine, and what their jobs do to it.

use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::jobs::{MADE_TO_FAIL, RunningJob};
use super::simulator::Sim;
use super::state::{Configured, FAR_OFF, Machine, SimState, SwapStage, UNKNOWN};
use crate::model::host::certificate::Certificate;
use crate::model::host::drift::applied::KUBELET;
use crate::model::host::drift::pod;
use crate::model::host::renewal::{Certificates, Installed, KUBELET_CLIENT, RepositoryKeys};
use crate::model::host::{DeprecatedApi, Documents, JobName};
use crate::model::k8s::config::host_and_port;
use crate::model::k8s::{API_SERVER, ClusterConfig, ETCD, Node, Pod, Role};
use crate::model::upgrade::Hop;
use crate::planner::Login;
use crate::ports::{Answer, Configuration, Credential, Fault, HealthView, Host, Job, Maintenance, MaintenanceView};

const YEAR: SignedDuration = SignedDuration::from_hours(365 * 24);

fn has_unknown(document: &Value) -> bool {
    document.to_string().contains(UNKNOWN)
}

fn certificate(name: &str, expiry: Timestamp) -> Certificate {
    let (common_name, issuer, names) =
        (Some(name.to_owned()), Some("ca".to_owned()), [name.to_owned(), "kubernetes.default".to_owned()].into());
    Certificate { common_name, issuer, names, issued: expiry - YEAR, expiry, ..Certificate::default() }
}

#[async_trait(?Send)]
impl HealthView for Sim {
    fn server(&self) -> String {
        self.now().config.own_server.clone()
    }

    fn own_certificate(&self) -> Option<Certificate> {
        Some(certificate("admin", self.now().own_expiries[0]))
    }

    /// The load balancer always picks the first.
    async fn serving_certificate(&self, address: Option<&str>) -> Answer<Certificate> {
        let sim = self.now();
        let is_there = |node: &&Node| address.is_none_or(|address| node.has_address(host_and_port(address).0));
        let shown = |node: &Node| {
            let machine = sim.machines.get(&node.name).filter(|machine| machine.powered)?;
            Some(certificate(&node.name, machine.expiries.control_plane))
        };
        sim.state
            .control_planes()
            .filter(is_there)
            .find_map(shown)
            .ok_or_else(|| Fault::Unknown("no answer came".to_owned()))
    }

    async fn requested_deprecated_apis(&self) -> Answer<Vec<DeprecatedApi>> {
        self.api_read(|sim| Ok(sim.api()?.deprecated_apis.clone())).await
    }
}

#[async_trait(?Send)]
impl MaintenanceView for Sim {
    async fn reboot_due(&self, login: &Login) -> Answer<Option<String>> {
        let is_due = |machine: &mut Machine| machine.patched_in_boot == Some(machine.boots);
        Ok(self.look(|sim| sim.on(login, is_due)).await?.then(|| "it has a new kernel".to_owned()))
    }

    async fn certificates(&self, login: &Login, _: &ClusterConfig) -> Answer<Certificates> {
        let machine = self.look(|sim| sim.machine(login).cloned()).await?;
        let installed = |(name, file, expiry): (&str, &str, Timestamp)| Installed {
            name: name.to_owned(),
            file: file.to_owned(),
            certificate: certificate(if name == "apiserver" { &login.address.host } else { name }, expiry),
        };
        let own = machine.expiries;
        let all = [
            (KUBELET_CLIENT, "/var/lib/kubelet/pki/kubelet-client-current.pem", own.kubelet),
            ("ca", "/etc/kubernetes/pki/ca.crt", FAR_OFF + YEAR * 9),
            ("apiserver", "/etc/kubernetes/pki/apiserver.crt", own.control_plane),
            ("admin.conf", "/etc/kubernetes/admin.conf", own.control_plane),
        ];
        Ok(Certificates(
            all.into_iter().take(if machine.role == Role::Worker { 1 } else { 4 }).map(installed).collect(),
        ))
    }

    async fn repository_keys(&self, login: &Login) -> RepositoryKeys {
        let keys = |machine: &mut Machine| {
            machine.key_expiry.iter().map(|expiry| ("/etc/apt/keyrings/kubernetes.gpg".to_owned(), *expiry)).collect()
        };
        self.look(|sim| sim.on(login, keys)).await.map_err(|fault| fault.to_string())
    }

    async fn admin_conf(&self, login: &Login) -> Answer<Credential> {
        self.look(|sim| sim.on(login, |machine| Credential(machine.expiries.control_plane.to_string()))).await
    }

    async fn try_proxy(&self, login: &Login, config: &Value) -> Answer<Option<String>> {
        self.look(|sim| sim.on(login, |_| has_unknown(&config["mode"]).then(|| "it has no such mode".to_owned()))).await
    }

    async fn proxy_trouble(&self, login: &Login, pod: &Pod, _: &Value) -> Answer<Option<String>> {
        self.look(|sim| sim.on(login, |_| (!pod.ready).then(|| "it has not started".to_owned()))).await
    }
}

#[async_trait(?Send)]
impl Maintenance for Sim {
    async fn record_applied(&self, login: &Login, applied: &Documents) -> Answer {
        self.ran(&login.address.host, "kupgrade-applied.json");
        self.act(|sim| sim.on(login, |machine| machine.configured.applied = Some(applied.clone()))).await
    }

    async fn sign_kubelet(&self, login: &Login, _: &Hop, _: Host<'_>, node: &str) -> Answer<Credential> {
        self.ran(&login.address.host, "kubeadm kubeconfig user");
        let sign = |machine: &mut Machine| {
            (machine.role == Role::ControlPlane && machine.has_ca_key).then(|| Credential(node.to_owned()))
        };
        self.act(|sim| sim.on(login, sign)?.ok_or_else(|| Fault::Refused("it has no ca.key".to_owned()))).await
    }
}

impl SimState {
    /// Gives the job back if it is none of these.
    pub fn start_maintenance(&mut self, running: RunningJob, job: Job<'_>) -> Option<RunningJob> {
        let (host, length) = (running.host.clone(), running.length);
        let renewed = FAR_OFF + YEAR;
        let ended = if running.fails { Err(MADE_TO_FAIL) } else { Ok(()) };
        match job {
            Job::Configure { new, .. } => self.start_configure(running, new),
            Job::Reload { .. } => self.restart_control_plane(running, true, move |sim, job| {
                sim.edit(&job.host, |machine| machine.expiries.loaded = machine.expiries.control_plane);
                sim.await_quorum(job, ended, 600);
            }),
            Job::Renew { .. } => self.continue_job(running, length, move |sim, job| {
                if ended.is_ok() {
                    sim.edit(&job.host, |machine| machine.expiries.control_plane = renewed);
                    sim.edit(&job.host, |machine| drop(machine.jobs.remove(&JobName::Reload)));
                }
                sim.end_job(&job, ended);
            }),
            Job::Credentials { client, .. } => {
                let is_its_own = client.is_some_and(|pem| pem.0 == host);
                self.edit(&host, |machine| {
                    machine.expiries.kubelet = if is_its_own { renewed } else { machine.expiries.kubelet }
                });
                self.continue_job(running, length, move |sim, job| {
                    sim.kubelet_reports(&job.host);
                    sim.end_job(&job, ended);
                });
            }
            _ => return Some(running),
        }
        None
    }

    /// `then` comes once the manifests are back.
    fn restart_control_plane(
        &mut self,
        job: RunningJob,
        with_etcd: bool,
        then: impl FnOnce(&mut Self, RunningJob) + 'static,
    ) {
        self.edit(&job.host, |machine| {
            (machine.stopped, machine.etcd_stopped, machine.swap_stage) =
                (true, with_etcd, Some(SwapStage::StoppingOld));
            machine.restarts += 1;
        });
        let half = job.length / 2;
        self.continue_job(job, half, move |sim, job| {
            sim.edit(&job.host, |machine| {
                (machine.stopped, machine.etcd_stopped, machine.restarting) = Default::default()
            });
            then(sim, job);
        });
    }

    fn await_quorum(&mut self, job: RunningJob, ended: Result<(), &'static str>, tries: usize) {
        self.continue_job(job, 100, move |sim, job| {
            let serves = sim.has_quorum() && sim.machines.get(&job.host).is_some_and(|machine| sim.serves_api(machine));
            if !serves && tries > 0 {
                return sim.await_quorum(job, ended, tries - 1);
            }
            sim.edit(&job.host, |machine| machine.swap_stage = None);
            sim.end_job(&job, if serves { ended } else { Err("the control plane did not come up") });
        });
    }

    /// `configure.sh`.
    fn start_configure(&mut self, job: RunningJob, new: Option<Configuration<'_>>) {
        let Some(machine) = self.machines.get_mut(&job.host) else { return };
        machine.bring_back();
        let Some(Configuration { documents, restarts, applied, is_drained, .. }) = new else {
            let ended = if job.fails { Err(MADE_TO_FAIL) } else { Ok(()) };
            return self.go_back(job, ended);
        };
        if machine.configured.applied.as_ref() == Some(applied) && machine.configured_before.is_some() && !job.fails {
            return self.continue_job(job, 10, |sim, job| sim.end_job(&job, Ok(())));
        }
        let restarts_api = restarts.contains(&API_SERVER);
        machine.configured_before =
            Some(Box::new((machine.edits.flags.clone(), machine.configured.clone(), restarts_api)));
        let Configured { names, kubelet, .. } = &mut machine.configured;
        let changes_policy = documents
            .get(KUBELET)
            .is_some_and(|new| new["cpuManagerPolicy"] != kubelet.clone().unwrap_or_default()["cpuManagerPolicy"]);
        *names = documents
            .get("apiserver")
            .and_then(Value::as_object)
            .map(|own| own.keys().cloned().collect())
            .or(names.take());
        *kubelet = documents.get(KUBELET).cloned().or(kubelet.take());
        machine.configured.applied = Some(applied.clone());
        if let Some(manifest) = documents.get(API_SERVER) {
            machine.edits.flags = pod::words(manifest)
                .skip(1)
                .filter(|word| !word.starts_with("--written-by"))
                .map(str::to_owned)
                .collect();
        }
        let failure =
            documents.iter().find(|(_, document)| has_unknown(document)).map(|_| "unknown flag: --no-such-flag");
        let failure = failure.or(job.fails.then_some(MADE_TO_FAIL));
        if changes_policy || is_drained {
            self.check_drained(&job.host, "given another CPU policy");
        }
        let then = move |sim: &mut Self, job: RunningJob| match failure {
            Some(failure) => sim.go_back(job, Err(failure)),
            None => {
                sim.edit(&job.host, |machine| machine.swap_stage = None);
                sim.end_job(&job, Ok(()));
            }
        };
        match (restarts_api, job.length) {
            (true, _) => self.restart_control_plane(job, restarts.contains(&ETCD), then),
            (false, length) => self.continue_job(job, length, then),
        }
    }

    fn go_back(&mut self, job: RunningJob, ended: Result<(), &'static str>) {
        let Some(machine) = self.machines.get_mut(&job.host) else { return };
        let before = machine.configured_before.clone();
        let restarts_api = before.as_ref().is_some_and(|before| before.2);
        let then = move |sim: &mut Self, job: RunningJob| {
            sim.edit(&job.host, |machine| {
                before.into_iter().for_each(|before| (machine.edits.flags, machine.configured, _) = *before);
                (machine.configured_before, machine.swap_stage) = (None, None);
            });
            sim.end_job(&job, ended);
        };
        if restarts_api { self.restart_control_plane(job, false, then) } else { self.continue_job(job, 100, then) }
    }
}
