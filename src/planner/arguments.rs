//! kubeadm's arguments, and the run's directories on a machine.

use crate::model::host::drift::addons::Addon;
use crate::model::k8s::ClusterConfig;
use crate::model::upgrade::Version;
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
