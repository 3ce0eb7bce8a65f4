//! Long commands, which run detached under a name, with their log and exit status on the node's disk.

use std::time::Duration;

use super::kubeadm;
use super::script::{Report, Script, account, script};
use crate::model::node::Role;
use crate::model::progress::Hop;
use crate::model::version::Version;
use crate::plan::{Packages, Plan};
use crate::world::{Job, JobName, JobState};

/// One call waits no longer than this for a job. ssh would outlive a killed kupgrade for as long
/// as the call lasts.
pub const WATCH: Duration = Duration::from_secs(45);
const MARGIN: Duration = Duration::from_secs(30);
/// As long as kubeadm gives a control plane to come up.
const COMEBACK: Duration = Duration::from_mins(4);
const WORKER_IMAGES: &str = "/(kube-proxy|pause|coredns):";

pub fn work_dir(hop: &Hop) -> String {
    format!("/var/lib/kupgrade/{}", hop.run)
}

pub fn private_dir(hop: &Hop) -> String {
    format!("{}/private", work_dir(hop))
}

/// Outside the hop's own directory, so that it outlasts the clean-up.
pub fn snapshot_file(hop: &Hop) -> String {
    format!("/var/lib/kupgrade/snapshots/{}.db", hop.run)
}

/// The first arguments of every script that takes in `packages.sh`.
pub fn packages(plan: &Plan, version: Version) -> [String; 4] {
    let Packages { source, mirror, switch_repository } = plan.packages.clone();
    let switch = if switch_repository == Some(false) { "" } else { "switch" };
    [
        version.to_string(),
        format!("{:?}", source.unwrap_or_default()).to_lowercase(),
        mirror.map(|mirror| mirror.0).unwrap_or_default(),
        switch.to_owned(),
    ]
}

fn label(name: JobName) -> String {
    format!("{name:?}").to_lowercase()
}

fn body(job: Job<'_>, hop: &Hop, plan: &Plan) -> Script {
    let (run, to) = (&hop.run, hop.to);
    let kubeadm = || script!("kubeadm", run, to, "upgrade");
    // The rest of the job's time is for the way back.
    let patience = COMEBACK.min(plan.timeouts.kubeadm / 3).as_secs();
    match job {
        Job::Stage { role, cri_socket, config } => {
            let images = if role == Role::Worker { WORKER_IMAGES } else { "." };
            script!("stage")
                .args(packages(plan, to))
                .args([run, cri_socket.unwrap_or_default(), images])
                .arg(kubeadm::cluster_at(config, to))
        }
        Job::Snapshot { config } => script!("snapshot", config.certificates_dir(), snapshot_file(hop)),
        Job::Advance => kubeadm()
            .args(["apply", &format!("v{to}"), "--yes", "--skip-phases=control-plane,addon"])
            .args(kubeadm::upgrade_flags(&plan.kubeadm)),
        Job::Upgrade { node, facts, config } => {
            let manifests = kubeadm::manifests(node, facts, config, &plan.kubeadm, to).unwrap_or_default();
            script!("upgrade", run, to, manifests, patience).args(kubeadm::upgrade_flags(&plan.kubeadm))
        }
        Job::Addons => kubeadm().args(["node", "phase", "addon", "all"]).args(kubeadm::patch_flag(&plan.kubeadm)),
        Job::Reset(reset) | Job::Clear(reset) => {
            script!("reset", run, reset.cri_socket.unwrap_or_default(), reset.config.certificates_dir())
        }
        Job::Install => script!("install").args(packages(plan, to)).arg(run),
        Job::Restart => script!("restart", run, to, patience),
        Job::Join(join) => {
            let config = kubeadm::join(join, &format!("{}/joining/discovery.json", private_dir(hop)), &plan.kubeadm);
            script!("join", run, to, config, kubeadm::discovery(join.config), join.cri_socket.unwrap_or_default())
                .args(join.stale_ranges)
        }
    }
}

pub fn start(job: Job<'_>, hop: &Hop, plan: &Plan, wait: Duration) -> Script {
    let once = if job.name().runs_once() { "once" } else { "" };
    detached(hop, &label(job.name()), once, &body(job, hop, plan), wait)
}

pub fn detached(hop: &Hop, name: &str, once: &str, body: &Script, wait: Duration) -> Script {
    script!("job", &hop.run, name, once, wait.as_secs(), body.text()).within(wait + MARGIN)
}

pub fn look(name: JobName, hop: &Hop, wait: Duration) -> Script {
    script!("job-state", &hop.run, label(name), wait.as_secs()).within(wait + MARGIN)
}

pub fn state(report: &Report) -> JobState {
    match report.text("state") {
        "not-started" => JobState::NotStarted,
        "running" => JobState::Running,
        "0" => JobState::Succeeded,
        "lost" | "" => JobState::Failed(account(&format!(
            "{}\nerror: it was cut off, as by a restart of the machine",
            report.text("log")
        ))),
        _ => JobState::Failed(account(report.text("log"))),
    }
}
