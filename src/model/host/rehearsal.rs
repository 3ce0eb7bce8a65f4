//! A control plane as the upgrade would leave it, changed just enough to run on a copy of the data, alone.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::{Value, json};

use super::backup::{initial_cluster, restore_arguments};
use super::drift::document::{edit_strings, list};
use super::drift::pod;
use super::facts::{Facts, Manifests, Memory};
use super::image_pod::{ImagePod, SCRATCH};
use crate::model::k8s::cluster::{API_SERVER, CONTROLLER_MANAGER, ETCD, SCHEDULER};

/// In megabytes: what a copy may need beyond what the real one uses, and what it leaves to the machine.
const SPARE_MEMORY: u64 = 256;
const WEBHOOKS: [&str; 2] = ["MutatingAdmissionWebhook", "ValidatingAdmissionWebhook"];

#[derive(Clone, Debug, Default)]
pub struct Rehearsal {
    pub pod: ImagePod,
    /// By component.
    pub commands: BTreeMap<String, Vec<String>>,
    /// The arguments of etcd's `snapshot restore`.
    pub restore: Vec<String>,
    /// In place of an encryption configuration that names a KMS plugin.
    pub encryption: Option<Value>,
    /// `resource` or `resource.group`, or a wildcard: what a KMS plugin may have encrypted.
    pub needs_kms: BTreeSet<String>,
    pub etcd_prefix: String,
    /// In megabytes.
    pub memory_limit: Option<u64>,
    /// What is left out, with the reason.
    pub not_tried: Vec<String>,
}

/// What a copy has shown.
#[derive(Clone, Debug, Default)]
pub struct Rehearsed {
    /// The components that have not come up, each with its own error.
    pub failures: BTreeMap<String, String>,
    /// The resources of each `group/version`. Empty if the API server has not answered.
    pub served: BTreeMap<String, BTreeSet<String>>,
    /// Each `group/version` that an aggregated API server has.
    pub aggregated: BTreeSet<String>,
    pub objects: usize,
    pub unreadable: Vec<Unreadable>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Unreadable {
    /// `resource` or `resource.group`.
    pub resource: String,
    /// `namespace/name` or `name`, unless only the list as a whole fails.
    pub object: Option<String>,
    pub error: String,
}

impl Memory {
    /// How much must be available for a rehearsal.
    pub fn to_rehearse(self) -> u64 {
        self.control_plane + 2 * SPARE_MEMORY
    }

    fn limit(self) -> u64 {
        self.available.saturating_sub(SPARE_MEMORY).min(2 * self.to_rehearse())
    }
}

/// In megabytes: the snapshot, the data that is restored from it, the write-ahead log, the logs and the images. And it must
/// not take the disk below a kubelet's default thresholds for eviction, unless the disk is below them already.
pub fn disk_to_rehearse(facts: &Facts, free: u64) -> u64 {
    let mut thresholds = [15, 10].into_iter().map(|percent| facts.disk_megabytes * percent / 100);
    2 * facts.etcd_megabytes + 1024 + thresholds.find(|threshold| free >= *threshold).unwrap_or(0)
}

/// A component's command line.
struct Words(Vec<String>);

impl Words {
    fn remove(&mut self, name: &str) {
        self.0 = pod::without_flag(self.0.iter().map(String::as_str), name);
    }

    fn set(&mut self, name: &str, value: &str) {
        self.remove(name);
        self.0.push(format!("{name}={value}"));
    }
}

impl Rehearsal {
    /// `encryption` is the API server's encryption configuration, if it has one.
    pub fn of(manifests: &Manifests, encryption: &Value, memory: Option<Memory>) -> Self {
        let mut rehearsal = Self { memory_limit: memory.map(Memory::limit), ..Self::default() };
        let (Some(etcd), Some(api_server)) = (manifests.get(ETCD), manifests.get(API_SERVER)) else {
            return rehearsal.without_control_plane("its etcd is external");
        };
        if pod::flag(api_server, "--service-account-signing-endpoint").is_some() {
            return rehearsal.without_control_plane("its API server needs an external signer of tokens");
        }
        rehearsal.restore = restore_arguments(etcd, std::slice::from_ref(etcd));
        rehearsal.leave_out_kms(encryption);
        for (component, manifest) in manifests {
            let mut words = Words(pod::words(manifest).map(str::to_owned).collect());
            match &**component {
                ETCD => alone(&mut words, etcd),
                API_SERVER => rehearsal.on_the_copy(&mut words, api_server, etcd),
                CONTROLLER_MANAGER
                    if pod::flag(manifest, "--cloud-provider").is_some_and(|own| !["", "external"].contains(&own)) =>
                {
                    rehearsal.not_tried.push(format!("{component}, which needs its cloud"));
                    continue;
                }
                CONTROLLER_MANAGER | SCHEDULER => as_a_client(&mut words),
                _ => continue,
            }
            rehearsal.pod.add(component, manifest, |path| may_be_seen(manifest, Path::new(path)));
            rehearsal.commands.insert(component.clone(), words.0);
        }
        rehearsal
    }

    fn without_control_plane(self, reason: &str) -> Self {
        Self { not_tried: vec![format!("the control plane and the stored objects, since {reason}")], ..self }
    }

    fn leave_out_kms(&mut self, encryption: &Value) {
        let mut copy = encryption.clone();
        for rule in copy.get_mut("resources").and_then(Value::as_array_mut).into_iter().flatten() {
            let providers = list(&rule["providers"]);
            let others: Vec<Value> = providers.iter().filter(|provider| provider["kms"].is_null()).cloned().collect();
            if others.len() < providers.len() {
                self.needs_kms.extend(list(&rule["resources"]).iter().filter_map(Value::as_str).map(str::to_owned));
                rule["providers"] = if others.is_empty() { json!([{ "identity": {} }]) } else { json!(others) };
            }
        }
        self.encryption = (copy != *encryption).then_some(copy);
        self.not_tried.extend(self.needs_kms.iter().map(|resource| format!("{resource}, which need KMS")));
    }

    fn on_the_copy(&mut self, words: &mut Words, api_server: &Value, etcd: &Value) {
        let flag = |name: &str| pod::flag(api_server, name);
        let client_urls = pod::flag(etcd, "--advertise-client-urls").unwrap_or_default();
        words.set("--etcd-servers", client_urls.split(',').next().unwrap_or_default());
        words.set("--token-auth-file", &format!("{SCRATCH}/tokens"));
        // Each read goes to etcd, and an object that cannot be read fails only the lists that it is in.
        words.set("--watch-cache", "false");
        words.remove("--etcd-servers-overrides");
        let elsewhere = flag("--etcd-servers-overrides").into_iter().flat_map(|all| all.split(','));
        let elsewhere = elsewhere.filter_map(|own| own.split_once('#'));
        self.not_tried.extend(elsewhere.map(|(resource, _)| format!("{resource}, which are in another etcd")));
        words.remove("--egress-selector-config-file");
        if flag("--audit-log-path").is_some() {
            words.set("--audit-log-path", "/dev/null");
        }
        if flag("--audit-webhook-config-file").is_some() {
            words.set("--audit-webhook-mode", "batch");
        }
        // It writes its roles as it starts, and no webhook can be reached to admit them.
        let enabled = flag("--enable-admission-plugins").unwrap_or_default().split(',');
        let enabled: Vec<&str> = enabled.filter(|plugin| !WEBHOOKS.contains(plugin)).collect();
        words.set("--enable-admission-plugins", &enabled.join(","));
        words.0.push(format!("--disable-admission-plugins={}", WEBHOOKS.join(",")));
        if self.encryption.is_some() {
            words.set(pod::ENCRYPTION, &format!("{SCRATCH}/encryption.json"));
        }
        // It could not read even its own roles.
        let is_all_encrypted =
            ["*.*", "*.", "*.rbac.authorization.k8s.io"].iter().any(|all| self.needs_kms.contains(*all));
        self.not_tried
            .extend(is_all_encrypted.then(|| "any stored object, since the API server's own need KMS".to_owned()));
        let prefix = if is_all_encrypted { "/empty" } else { flag("--etcd-prefix").unwrap_or("/registry") };
        self.etcd_prefix = format!("/{}", prefix.trim_matches('/'));
        words.set("--etcd-prefix", &self.etcd_prefix);
    }
}

/// Of a volume. A socket can be written to through a read-only mount, so one in /run is there only for a flag's file.
fn may_be_seen(manifest: &Value, path: &Path) -> bool {
    let (spec, values) = (&manifest["spec"], pod::words(manifest).filter_map(|word| word.rsplit('=').next()));
    let mut files = values.filter_map(|value| pod::on_host(spec, &spec["containers"][0], value));
    let may_have_sockets = ["/run", "/var/run"].iter().any(|sockets| path.starts_with(sockets));
    (!may_have_sockets || files.any(|file| file.starts_with(path)))
        && pod::data_directories(manifest).iter().all(|data| Path::new(data) != path)
}

/// With each `$(NAME)` in its command as the kubelet fills it in.
pub fn expanded(mut manifest: Value, node: &str, address: &str) -> Value {
    let Some(container) = manifest.pointer_mut("/spec/containers/0") else { return manifest };
    for variable in list(&container["env"]).to_vec().iter().rev() {
        let value = match variable["valueFrom"]["fieldRef"]["fieldPath"].as_str() {
            Some("status.podIP" | "status.hostIP") => Some(address),
            Some("spec.nodeName") => Some(node),
            _ => variable["value"].as_str(),
        };
        let Some((name, value)) = variable["name"].as_str().zip(value) else { continue };
        edit_strings(container, &|text| *text = text.replace(&format!("$({name})"), value));
    }
    manifest
}

fn alone(words: &mut Words, etcd: &Value) {
    ["--wal-dir", "--log-outputs", "--enable-log-rotation"].into_iter().for_each(|flag| words.remove(flag));
    words.set("--data-dir", &format!("{SCRATCH}/etcd"));
    words.set("--initial-cluster", &initial_cluster(std::slice::from_ref(etcd)));
}

fn as_a_client(words: &mut Words) {
    for flag in ["--kubeconfig", "--authentication-kubeconfig", "--authorization-kubeconfig"] {
        words.set(flag, &format!("{SCRATCH}/kubeconfig"));
    }
    // The real leader's Lease is in the copy.
    words.0.push("--leader-elect=false".to_owned());
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::host::drift::document::yaml;

    fn manifests() -> Manifests {
        let etcd =
            "spec: {containers: [{image: etcd, command: [etcd, --name=cp1, --data-dir, /data, --quota-backend-bytes=9,
            '--advertise-client-urls=https://10.0.0.1:2379', '--initial-cluster=cp0=https://other:2380'],
            volumeMounts: [{name: data, mountPath: /data}]}], volumes: [{name: data, hostPath: {path: /srv/etcd/}}]}";
        let api_server = "spec: {containers: [{image: api, command: [kube-apiserver, --audit-log-path=/audit/log,
            '--etcd-servers=https://other:2379', '--enable-admission-plugins=NodeRestriction,MutatingAdmissionWebhook',
            --encryption-provider-config=/keys/config],
            volumeMounts: [{name: audit, mountPath: /audit}, {name: kms, mountPath: /kms}]}],
            volumes: [{name: audit, hostPath: {path: /var/log/audit}}, {name: kms, hostPath: {path: /var/run/kms}}]}";
        let manager =
            "spec: {containers: [{image: manager, command: [kube-controller-manager, --cloud-provider=aws]}]}";
        [(ETCD, etcd), (API_SERVER, api_server), (CONTROLLER_MANAGER, manager)]
            .map(|(name, text)| (name.to_owned(), yaml(text)))
            .into()
    }

    #[test]
    fn the_copy_can_write_to_nothing_of_the_real_ones() {
        let rehearsal = Rehearsal::of(&manifests(), &Value::Null, None);
        let (all, pod) =
            (rehearsal.commands.values().flatten().cloned().collect::<Vec<_>>().join(" "), rehearsal.pod.manifest());
        assert!(
            all.contains("--quota-backend-bytes=9") && all.contains("--enable-admission-plugins=NodeRestriction "),
            "{all}"
        );
        assert!(!["other", " /data", "/audit/log", "aws"].iter().any(|real| all.contains(real)), "{all}");
        let paths = list(&pod["spec"]["volumes"]).iter().map(|volume| &volume["hostPath"]["path"]);
        assert_eq!(paths.collect::<Vec<_>>(), ["/var/log/audit", "@SCRATCH@", "@KUBEADM@"]);
        let mounts = list(&pod["spec"]["containers"]).iter().flat_map(|container| list(&container["volumeMounts"]));
        assert!(mounts.into_iter().all(|mount| mount["readOnly"] == true || mount["mountPath"] == SCRATCH));
        assert_eq!(rehearsal.not_tried, ["kube-controller-manager, which needs its cloud"]);
    }

    #[test]
    fn only_a_wildcard_over_the_api_servers_own_objects_leaves_all_unread() {
        for (wildcard, prefix) in [("*.apps", "/registry"), ("*.", "/empty"), ("*.*", "/empty")] {
            let encryption = json!({ "resources": [{ "resources": [wildcard], "providers": [{ "kms": {} }] }] });
            let rehearsal = Rehearsal::of(&manifests(), &encryption, None);
            let says_so = rehearsal.not_tried.iter().any(|what| what.starts_with("any stored object"));
            assert_eq!((&*rehearsal.etcd_prefix, says_so), (prefix, prefix == "/empty"));
        }
    }

    #[test]
    fn a_flag_may_use_a_variable_or_a_file_in_run() {
        let pod = yaml(
            "spec: {containers: [{command: [api, '--bind=$(IP)', '--keys=$(KEYS)'], volumeMounts: [{name: keys, mountPath: /keys}],
              env: [{name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}, {name: KEYS, value: /keys/$(IP)}]}],
              volumes: [{name: keys, hostPath: {path: /run/keys}}]}",
        );
        let pod = expanded(pod, "cp1", "10.0.0.1");
        assert_eq!(pod::words(&pod).collect::<Vec<_>>(), ["api", "--bind=10.0.0.1", "--keys=/keys/10.0.0.1"]);
        assert!(may_be_seen(&pod, Path::new("/run/keys")) && !may_be_seen(&pod, Path::new("/run/kms")));
    }

    #[test]
    fn the_copy_takes_no_disk_into_eviction() {
        let facts = Facts { disk_megabytes: 100_000, etcd_megabytes: 500, ..Facts::default() };
        let fits = [17_100, 16_000, 13_000, 11_000, 9_000, 2_000].map(|free| free >= disk_to_rehearse(&facts, free));
        assert_eq!(fits, [true, false, true, false, true, false]);
    }

    #[test]
    fn only_what_a_kms_plugin_encrypts_is_left_out() {
        let encryption = yaml(
            "resources: [{resources: [secrets], providers: [{kms: {endpoint: 'unix:///kms/socket'}}]},
              {resources: [configmaps], providers: [{aescbc: {keys: []}}]}]",
        );
        let rehearsal = Rehearsal::of(&manifests(), &encryption, None);
        let copy = rehearsal.encryption.unwrap();
        assert_eq!(
            (&copy["resources"][0]["providers"], &copy["resources"][1]),
            (&json!([{ "identity": {} }]), &encryption["resources"][1])
        );
        assert_eq!(
            (Vec::from_iter(rehearsal.needs_kms), &*rehearsal.etcd_prefix),
            (vec!["secrets".to_owned()], "/registry")
        );
        assert_eq!(Rehearsal::of(&manifests(), &copy, None).encryption, None);
    }
}
