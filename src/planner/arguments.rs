//! kubeadm's arguments, and the run's directories on a machine.

use crate::model::host::drift::addons::Addon;
use crate::model::k8s::ClusterConfig;
use crate::model::upgrade::{Trait, Version};
use crate::plan::Plan;

const CORE_DNS_CHECKS: [&str; 2] = ["CoreDNSUnsupportedPlugins", "CoreDNSMigration"];

/// For all that a run puts on a machine.
pub fn work_dir(run: &str) -> String {
    format!("/var/lib/kupgrade/{run}")
}

/// The plan's patches, and those that keep hand edits.
pub fn patches_dir(run: &str) -> String {
    format!("{}/private/patches", work_dir(run))
}

/// `kubeadm upgrade apply`. An older kubeadm would restart the control plane and overwrite the addons.
pub fn advance_arguments(plan: &Plan, config: &ClusterConfig, to: Version, patches: &str) -> Option<Vec<String>> {
    to.has(Trait::UpgradePhases).then(|| apply_arguments(plan, config, to, Some(patches)))
}

/// Whether `advance` has kubeadm write the kubeadm-config ConfigMap apart from that.
pub fn uploads_config(config: &ClusterConfig, to: Version) -> bool {
    !to.has(Trait::UpgradePhases) || config.names_frozen_registry()
}

/// A dry run of it. To ignore CoreDNS's checks would only put the failure off until `addons`.
pub fn trial_arguments(plan: &Plan, config: &ClusterConfig, to: Version) -> Vec<String> {
    let mut strict = plan.clone();
    let is_core_dns = |check: &String| CORE_DNS_CHECKS.iter().any(|own| own.eq_ignore_ascii_case(check));
    strict.kubeadm.ignore_preflight_errors.retain(|check| !is_core_dns(check));
    let patches = plan.kubeadm.patches.as_ref().map(|directory| &*directory.0);
    [apply_arguments(&strict, config, to, patches), vec!["--dry-run".to_owned()]].concat()
}

fn apply_arguments(plan: &Plan, config: &ClusterConfig, to: Version, patches: Option<&str>) -> Vec<String> {
    let skipped = to.has(Trait::UpgradePhases).then_some("--skip-phases=control-plane,addon");
    let fixed = ["upgrade", "apply", &format!("v{to}"), "--yes"].map(str::to_owned);
    // kubeadm checks even a CoreDNS that it is not to touch, and knows of none that a later patch has brought.
    let more: &[&str] =
        if config.disables(Addon::CoreDns.key()) || plan.rollback.is_some() { &CORE_DNS_CHECKS } else { &[] };
    let ignored = ignored_checks(plan, config, to, more);
    fixed.into_iter().chain(skipped.map(str::to_owned)).chain(upgrade_flags(patches, ignored)).collect()
}

pub fn upgrade_arguments(plan: &Plan, config: &ClusterConfig, to: Version, patches: &str) -> Vec<String> {
    // An older kubeadm upgrades the addons in its phase for the control plane, which has been restarted by then.
    let skipped = if to.has(Trait::UpgradePhases) { "--skip-phases=addon" } else { "--skip-phases=control-plane" };
    let flags = upgrade_flags(Some(patches), ignored_checks(plan, config, to, &[]));
    ["upgrade", "node", skipped].map(str::to_owned).into_iter().chain(flags).collect()
}

/// Whether kubeadm is to pass over its check of the system, which fails on cgroup v1 whatever the kubelet is told.
pub fn ignores_cgroup_v1(config: &ClusterConfig, to: Version) -> bool {
    to.has(Trait::RefusesCgroupV1) && config.tolerates_cgroup_v1()
}

/// The plan's, and `more`.
pub fn ignored_checks(plan: &Plan, config: &ClusterConfig, to: Version, more: &[&str]) -> Vec<String> {
    let mut ignored = plan.kubeadm.ignore_preflight_errors.clone();
    // kubeadm refuses any other beside `all`.
    if !ignored.iter().any(|check| check.eq_ignore_ascii_case("all")) {
        let system = ignores_cgroup_v1(config, to).then_some("SystemVerification");
        ignored.extend(more.iter().copied().chain(system).map(str::to_owned));
    }
    ignored
}

fn upgrade_flags(patches: Option<&str>, ignored: Vec<String>) -> impl Iterator<Item = String> {
    let ignored = ignored.into_iter().map(|check| format!("--ignore-preflight-errors={check}"));
    patches.map(|directory| format!("--patches={directory}")).into_iter().chain(ignored)
}
