//! `check`: what needs attention, and what would block the next minor. It holds only a `View`, so it cannot write.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::engine::assessment::maintenance;
use crate::engine::assessment::survey::Survey;
use crate::engine::prelude::*;
use crate::model::host::certificate;
use crate::model::host::renewal::KUBELET_SERVING;
use crate::model::k8s::{COMPONENTS, ETCD};
use crate::model::output::checkup::{Checkup, Expiry, NextMinor};
use crate::model::output::secrets::redact;
use crate::model::output::{Finding, Id};
use crate::model::upgrade::Version;
use crate::model::upgrade::minors::OLDEST;
use crate::plan::Drift;
use crate::planner;
use crate::preflight::drain_simulation::DrainSimulation;
use crate::preflight::expiry::{self, CA, OWN, Seen};
use crate::preflight::{self, Case, health, hosts};

/// `progress` knows the machines that have replaced the plan's. `published` looks up a minor's newest patch.
pub async fn check(
    view: View<'_>,
    (plan, context): (&Plan, &str),
    progress: &Progress,
    published: impl AsyncFn(Version) -> Result<Version, String>,
    now: Timestamp,
) -> Checkup {
    let (survey, progress) = (Survey::new(view, plan), &progress.afresh());
    let mut checkup =
        Checkup { context: context.to_owned(), server: redact(&view.cluster.server()), ..Checkup::default() };
    let read = async {
        let config = survey.config().await?;
        let version = config.server_version;
        let newest = async { if plan.has_file { None } else { Some(published(version).await) } };
        let (inventory, newest) = tokio::join!(survey.objects(config), newest);
        Ok::<_, String>((inventory?, newest))
    };
    let (read, shown) = tokio::join!(Box::pin(read), survey.handshakes());
    let (is_up, mut findings) =
        (read.is_ok(), Vec::from_iter(read.as_ref().err().map(|reason| unreachable(context, reason))));
    let (mut inventory, mut newest) = read.unwrap_or_default();
    inventory.now = now;

    let (version, next) = (inventory.starting_version(), &plan.tried_at(next_minor(&inventory)));
    let targets = match is_up {
        true => planner::targets(next, &inventory.state, progress),
        false => planner::restore::machines(plan, progress, progress.past_runs().last(), &inventory.state),
    };
    if plan.has_file {
        if !is_up {
            inventory.config =
                maintenance::config_of(view, targets.iter().filter(|node| node.is_control_plane())).await.0;
        }
        checkup.repository_keys = Box::pin(survey.machines(&targets, &mut inventory, is_up)).await;
        findings.extend(of_machines(&survey, &targets, &inventory));
        findings.extend(expiry::repository_keys(&checkup.repository_keys, now));
        checkup.reboots = inventory.hosts.values().any(Result::is_ok).then(|| inventory.reboots.clone());
        newest = if is_up { Some(survey.newest_patch(&targets, &inventory, version).await) } else { None };
    } else {
        let what =
            "etcd's members and alarms, other certificates, repository keys, hand edits and reboots that are due";
        survey.misses(what, None, "they take SSH, and so a plan, which `kupgrade init` writes");
    }
    let newest = newest.and_then(|newest| survey.or_unseen("the newest patch", None, newest));
    checkup.newest_patch = newest.filter(|newest| newest.minors_above(version) == 0);

    let certificates =
        [survey.serving_certificates(shown, &inventory).await, other_certificates(view, &inventory)].concat();
    findings.extend(expiry::certificates(&certificates, now));
    let dated = |(node, own): Seen| Expiry {
        self_signed: own.name == KUBELET_SERVING,
        expiry: own.certificate.expiry,
        node,
        name: own.file,
    };
    checkup.certificates = certificates.into_iter().map(dated).collect();
    checkup.certificates.sort();

    findings.extend(if is_up { health::check(&inventory, now.to_zoned(TimeZone::UTC).date()) } else { Vec::new() });
    // An `allow` in the plan would hold for an upgrade too, so these hints name the flag.
    checkup.findings = preflight::weigh(&Plan { has_file: false, ..plan.clone() }, findings);
    if is_up {
        describe(&survey, &inventory, &mut checkup);
        if next.version >= OLDEST {
            try_next_minor(next, targets, &inventory, progress, &mut checkup);
        }
    }
    for finding in &mut checkup.findings {
        finding.hint = finding.hint.replace("pass `--dead", "remove it with `kupgrade apply PLAN --dead");
    }
    checkup.findings.sort_by_key(|finding| (finding.severity, finding.id));
    Checkup { unseen: survey.unseen(), ..checkup }
}

/// For a cluster that could not even be asked.
pub fn unchecked(plan: &Plan, context: &str, reason: &str) -> Checkup {
    let findings = preflight::weigh(plan, vec![unreachable(context, reason)]);
    Checkup { context: context.to_owned(), findings, ..Checkup::default() }
}

fn unreachable(context: &str, reason: &str) -> Finding {
    let hint = "With this context, `kubectl get nodes,pods -A` and `kubectl -n kube-system get configmap kubeadm-config` should work.";
    Finding::new(
        Id::ApiUnreachable,
        context,
        format!("the cluster cannot be read: {}", words::shortened(&redact(reason), 300)),
        hint,
    )
}

/// Midway through an upgrade, it is the patch that some of the cluster already runs.
fn next_minor(inventory: &Inventory) -> Version {
    let next = inventory.starting_version().next_minor();
    let running =
        inventory.state.versions().into_iter().filter(|(name, _)| name.starts_with("kube")).flat_map(|own| own.1);
    running.filter(|version| version.minors_above(next) == 0).max().unwrap_or(next)
}

fn of_machines(survey: &Survey<'_>, targets: &[Target], inventory: &Inventory) -> Vec<Finding> {
    const ALL: &str = "all that takes SSH";
    for node in inventory.state.nodes.keys().filter(|node| !inventory.hosts.contains_key(*node)) {
        survey.misses(ALL, Some(node), "not in the plan");
    }
    let access = targets.iter().filter_map(|target| hosts::access(target, inventory, &Progress::default()));
    let access = access.inspect(|finding| survey.misses(ALL, Some(&finding.object), "no login"));
    let reboots = inventory.reboots.iter().map(|(node, reason)| {
        let hint = "Give the plan `reboot: if-needed` and the `version` that the cluster runs, and `kupgrade apply` drains and reboots it.";
        Finding::new(Id::RebootDue, node, format!("{node} asks for a reboot: {reason}"), hint)
    });
    access.chain(reboots).collect()
}

fn other_certificates(view: View<'_>, inventory: &Inventory) -> Vec<Seen> {
    let machines = inventory.hosts.iter().filter_map(|(node, host)| Some((node, host.as_ref().ok()?)));
    let files =
        machines.flat_map(|(node, machine)| machine.certificates.0.iter().map(|own| (Some(node.clone()), own.clone())));
    let mut all: Vec<Seen> = files.collect();
    let ca = certificate::longest_lived(&inventory.config.ca_pem).filter(|_| !all.iter().any(|(_, own)| own.is_ca()));
    let own = view.cluster.own_certificate().filter(|own| !expiry::is_of_a_session(own, inventory.now));
    all.extend([(CA, ca), (OWN, own)].into_iter().filter_map(|(what, own)| Some(expiry::seen(None, what, own?))));
    all
}

fn describe(survey: &Survey<'_>, inventory: &Inventory, checkup: &mut Checkup) {
    let (state, version) = (&inventory.state, inventory.starting_version());
    (checkup.version, checkup.versions, checkup.end_of_life) = (Some(version), state.versions(), version.end_of_life());
    checkup.nodes = Some(state.nodes.values().map(|node| node.ready).collect());
    checkup.control_plane = Some(health::readiness(state, &COMPONENTS));
    checkup.etcd = match &inventory.etcd {
        Some(Ok(members)) => Some(members.0.iter().map(|member| member.weakness().is_none()).collect()),
        _ if inventory.config.has_local_etcd() => Some(health::readiness(state, &[ETCD])),
        _ => survey.or_unseen("etcd's members", None, Err("it is external, though it does serve the API")),
    };
}

/// The dry run's findings, less those that take a download. Some are about the present.
fn try_next_minor(
    plan: &Plan,
    targets: Vec<Target>,
    inventory: &Inventory,
    progress: &Progress,
    checkup: &mut Checkup,
) {
    let execution = &ExecutionPlan::new(plan, targets, inventory, progress);
    let drain_simulation = &DrainSimulation::of(plan, execution, inventory, progress);
    let case = Case { plan, inventory, execution, progress, drain_simulation };
    let mut next = NextMinor { minor: plan.version.series(), findings: Vec::new() };
    for finding in case.findings() {
        let is_same = |own: &Finding| own.blocks() && (own.id, &own.object) == (finding.id, &finding.object);
        match finding.id {
            Id::EtcdQuorum | Id::TwoVoters | Id::UnknownNode | Id::WrongRole => checkup.findings.push(finding),
            Id::NodeNotReady | Id::CertificateExpired | Id::PackageUnavailable | Id::NodeOmitted => {}
            _ if checkup.findings.iter().any(is_same) => {}
            _ => next.findings.push(finding),
        }
    }
    let keeping = Plan { drift: Some(Drift::Keep), allow: Vec::new(), ..plan.clone() };
    checkup.edits = checkup.reboots.is_some().then(|| Case { plan: &keeping, ..case }.kept());
    checkup.next_minor = Some(next);
}
