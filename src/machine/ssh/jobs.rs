//! Long commands, which run detached under a name, with their log and exit status on the node's disk.

use std::time::Duration;

use serde_json::{Value, json};

use crate::machine::failure::{account, last_line};
use crate::machine::kubeadm;
use crate::machine::script::{Report, Script, script};
use crate::model::host::drift::applied::{KUBELET, file_of, is_certificate};
use crate::model::host::drift::document::{keys, to_yaml};
use crate::model::host::drift::node::Overrides;
use crate::model::host::facts::manifest_file;
use crate::model::host::{APPLIED, JobState};
use crate::model::k8s::{COMPONENTS, ETCD, Request, Role};
use crate::model::upgrade::{Hop, RunKind, Trait};
use crate::plan::{Packages, Plan};
use crate::planner::arguments;
use crate::ports::{Configuration, Host, Job};

/// One call waits no longer than this for a job, and brings back what it has printed meanwhile.
pub const WATCH: Duration = Duration::from_secs(4);
/// As long as kubeadm gives a control plane to come up.
const COMEBACK: Duration = Duration::from_mins(4);
const WORKER_IMAGES: &str = "/(kube-proxy|pause|coredns):";

pub fn private_dir(hop: &Hop) -> String {
    format!("{}/private", arguments::work_dir(&hop.run))
}

/// Outside the hop's own directory, so that it outlasts the clean-up.
pub fn snapshot_file(hop: &Hop, extension: &str) -> String {
    format!("/var/lib/kupgrade/snapshots/{}.{extension}", hop.run)
}

/// For a script that takes in `packages.sh`: its next arguments are the source, the mirror and whether to switch.
pub fn with_source(script: Script, plan: &Plan) -> Script {
    let Packages { source, mirror, switch_repository, signing_key } = plan.packages.clone();
    let switch = if switch_repository == Some(false) { "" } else { "switch" };
    let mirror = mirror.map(|mirror| mirror.0).unwrap_or_default();
    script.args([&label(source.unwrap_or_default()), &mirror, switch]).set("signing_key", signing_key.map(|key| key.0))
}

pub fn label(name: impl std::fmt::Debug) -> String {
    format!("{name:?}").to_lowercase()
}

pub fn body(job: Job<'_>, hop: &Hop, plan: &Plan) -> Script {
    let (run, to) = (&hop.run, hop.to);
    let patches = arguments::patches_dir(run);
    let plan_patches = plan.kubeadm.patches.as_ref().map_or("", |directory| &directory.0);
    let arguments = |overrides: &Overrides| {
        let lines = overrides.patches.iter().map(|(target, patch)| format!("{target} {patch}\n"));
        [plan_patches.to_owned(), lines.collect(), overrides.kubelet_server.clone().unwrap_or_default()]
    };
    // The rest of the job's time is for the way back.
    let patience = COMEBACK.min(plan.timeouts.kubeadm / 3).as_secs();
    let documents = |Host { node, facts, config }: Host<'_>| {
        let (listens, socket) = (facts.control_plane.as_ref(), facts.cri_socket.as_deref());
        kubeadm::init(node, listens, socket, Some(&patches), &kubeadm::cluster_at(config, to))
    };
    let script = match job {
        Job::Stage { role, cri_socket, config, only_kubeadm } => {
            let images = match role {
                // It goes by the manifests in its backup.
                _ if hop.kind == RunKind::Restore => "^$",
                Role::Worker => WORKER_IMAGES,
                Role::ControlPlane => ".",
            };
            with_source(script!("stage", to), plan)
                .args([run, cri_socket.unwrap_or_default(), images])
                .arg(kubeadm::cluster_at(config, to))
                .set_if("only_kubeadm", only_kubeadm)
        }
        Job::Snapshot { config, info } => script!("snapshot", config.certificates_dir(), snapshot_file(hop, "db"))
            .set("info", info.map(|info| json!(info))),
        Job::Retag { on: Host { node, facts, .. }, retag } => {
            let text = |component: &str| facts.files.get(&manifest_file(component)).map(|text| retag.text(text));
            script!("retag", run, facts.cri_socket.as_deref().unwrap_or_default(), patience, node)
                .args(COMPONENTS.map(|component| text(component).unwrap_or_default()))
                .set_if("may_go_back", retag.soaks_from.is_some())
        }
        Job::Prepare { on: Host { facts, config, .. }, manifests, tools } => {
            let text = |component: &str| to_yaml(manifests?.get(component)?);
            script!("prepare", run, facts.cri_socket.as_deref().unwrap_or_default(), config.certificates_dir())
                .args([ETCD].into_iter().chain(COMPONENTS).map(|component| text(component).unwrap_or_default()))
                .set("tools", tools)
        }
        Job::Stop => script!("stop", run, snapshot_file(hop, "replaced")),
        Job::Restore(etcd) => script!("restore", run, patience)
            .args(etcd.into_iter().flat_map(|etcd| [etcd.pod.manifest().to_string(), etcd.directories.join("\n")]))
            .args(etcd.into_iter().flat_map(|etcd| &etcd.arguments))
            .set("encryption", etcd.and_then(|etcd| Some(etcd.encryption.as_ref()?.display())))
            .set_if("loses_super_admin", hop.from.gains(to, Trait::SuperAdmin)),
        Job::Start => script!("start", run, patience),
        Job::Configure { node, new } => {
            new.into_iter().fold(script!("configure", run, patience, node), |script, new| configure(script, new, hop))
        }
        Job::Renew { on, certificates } => {
            script!("renew", run, kubeadm::for_certificates(on, to, &Default::default()), on.config.certificates_dir())
                .args(certificates.iter().map(|name| name.replace('/', "-")))
        }
        Job::Credentials { client, renews_serving } => {
            script!("credentials", patience, client.map_or("", |pem| &pem.0), renews_serving)
        }
        Job::Reload { is_down } => script!("reload", run, patience).set_if("is_down", is_down),
        Job::Etcd { cri_socket, images } => {
            script!("etcd-image", run, cri_socket.unwrap_or_default(), patience).args(images)
        }
        Job::Advance { on, stored, overrides } => script!("kubeadm", run, to)
            .args(arguments(overrides))
            .args(arguments::advance_arguments(plan, on.config, to, &patches).unwrap_or_default())
            .set("config", documents(Host { config: stored, ..on }).filter(|_| arguments::uploads_config(stored, to)))
            .set_if("adds_super_admin", to.gains(hop.from, Trait::SuperAdmin) && !on.facts.external_ca),
        Job::Upgrade { on, overrides, etcd_image } => {
            script!("upgrade", run, to, documents(on).unwrap_or_default(), patience, on.node)
                .args(arguments(overrides))
                .args(arguments::upgrade_arguments(plan, on.config, to, &patches))
                .set("socket", Some(on.facts.cri_socket.as_deref().unwrap_or_default()))
                .set("etcd_image", etcd_image)
                .set_if("needs_instance_config", to.has(Trait::NeedsInstanceConfig))
        }
        Job::Addons { on, upgrades: addons } => {
            let patch =
                addons.iter().filter_map(|(_, upgrade)| Some(format!("corednsdeployment {}", upgrade.patch.as_ref()?)));
            let by_kubeadm = |wanted: bool| addons.iter().filter(move |(_, upgrade)| upgrade.runs_kubeadm == wanted);
            let phases: Vec<&str> = by_kubeadm(true).map(|(addon, _)| addon.name()).collect();
            script!("addons", run, to, plan_patches, patch.collect::<String>(), phases.join(" "))
                .args(
                    [true, false]
                        .map(|wanted| request_lines(by_kubeadm(wanted).flat_map(|(_, upgrade)| &upgrade.requests))),
                )
                .set("config", documents(on).filter(|_| !to.has(Trait::UpgradePhases)))
        }
        Job::Reset(reset) | Job::Clear(reset) => {
            script!("reset", run, reset.cri_socket.unwrap_or_default(), reset.config.certificates_dir())
                .args(reset.etcd_directories)
        }
        Job::Install { config, only_kubeadm, is_drained } => with_source(script!("install", to), plan)
            .arg(run)
            .set_if("only_kubeadm", only_kubeadm)
            .set_if("is_drained", is_drained)
            .set("pause_config", Some(kubeadm::cluster_at(config, to))),
        Job::Restart(restart) => {
            let config = restart.config.as_ref().and_then(|config| serde_yaml::to_string(config).ok());
            script!("restart", run, to, patience, config.unwrap_or_default(), restart.is_control_plane)
                .args([restart.renews_client_certificate, restart.renews_serving_certificate])
                .args(&restart.dropped_flags)
        }
        Job::Join(join) => {
            let config =
                kubeadm::join(join, to, &format!("{}/joining/discovery.json", private_dir(hop)), &patches, plan);
            let renames = join.overrides.renames.0.iter().map(|(old, new)| format!("{old} {new}"));
            script!("join", run, to, config, kubeadm::discovery(join), join.cri_socket.unwrap_or_default())
                .args(arguments(join.overrides))
                .args(kubeadm::certificates(join, to))
                .arg(renames.collect::<Vec<_>>().join("\n"))
                .args(join.stale_cidrs)
        }
    };
    script.set_if("goes_back", hop.undoes.is_some()).set_if("goes_back_a_minor", hop.from.minors_above(to) > 0)
}

fn configure(
    script: Script,
    Configuration { on, documents, restarts, applied, is_drained }: Configuration<'_>,
    hop: &Hop,
) -> Script {
    let (certificates, others): (Vec<_>, Vec<_>) = documents.iter().partition(|(part, _)| is_certificate(part));
    let names = |(part, names): (&String, &Value)| (part.clone(), keys([names]).into_iter().cloned().collect());
    let reissued: Vec<&str> = certificates.iter().map(|(part, _)| part.as_str()).collect();
    let config = kubeadm::for_certificates(on, hop.to, &certificates.iter().copied().map(names).collect());
    // The ConfigMap's own text may have a `no` for false, which has been read as text.
    let text =
        |part: &str, document| if part == KUBELET { serde_yaml::to_string(document).ok() } else { to_yaml(document) };
    let files =
        others.into_iter().map(|(part, document)| [file_of(part, on.config), text(part, document).unwrap_or_default()]);
    script
        .arg(restarts.join(" "))
        .args(files.chain([[APPLIED.to_owned(), json!(applied).to_string()]]).flatten())
        .set("reissued", Some(reissued.join(" ")))
        .set("config", Some(config).filter(|_| !reissued.is_empty()))
        .set("directory", Some(on.config.certificates_dir()))
        .set("socket", on.facts.cri_socket.as_ref())
        .set_if("is_drained", is_drained)
}

pub fn request_lines<'a>(requests: impl IntoIterator<Item = &'a Request>) -> String {
    let lines = requests.into_iter().map(|Request { method, path, body }| format!("{method} {path} {body}"));
    lines.collect::<Vec<_>>().join("\n")
}

/// How it has ended, for the log.
pub fn status(report: &Report) -> String {
    match report.text("state") {
        status if status.parse::<u8>().is_ok() => format!("exit status {status}"),
        "running" => "still running".to_owned(),
        _ => "cut off".to_owned(),
    }
}

pub fn state(report: &Report) -> JobState {
    let (log, full) = (report.text("log"), report.get("full"));
    match report.text("state") {
        "not-started" => JobState::NotStarted,
        "running" => JobState::Running(last_line(log).unwrap_or_else(|| "it has printed nothing".to_owned())),
        "0" => JobState::Succeeded,
        // On a full disk, it cannot leave its status either.
        "lost" | "" if full.is_none() => {
            JobState::Failed(account(&format!("{log}\nerror: it was cut off, as by a restart of the machine"), None))
        }
        _ => JobState::Failed(account(log, full)),
    }
}
