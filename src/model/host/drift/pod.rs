//! The merge of a static pod's manifest.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::document::{edit_strings, list};
use super::edit::{Kind, Merged};
use super::merge::Change;
use crate::model::k8s::cluster::{API_SERVER, ETCD};
use crate::model::k8s::image::{tag, with_tag};
use crate::model::upgrade::version::Version;

/// kubeadm mounts whichever of the system's CA directories exist on the day that it runs.
const CA_VOLUMES: [&str; 7] = [
    "[etc-ca-certificates]",
    "[etc-pki]",
    "[etc-pki-ca-trust]",
    "[etc-pki-tls-certs]",
    "[usr-local-share-ca-certificates]",
    "[usr-share-ca-certificates]",
    "[ca-certificates]",
];
pub const ENCRYPTION: &str = "--encryption-provider-config";
const DATA_FLAGS: [&str; 2] = ["--data-dir", "--wal-dir"];

pub fn merge(component: &str, [base, live, new]: [&Value; 3], overwrite: bool) -> Merged {
    let [base, mut live] = [base, live].map(|pod| with_flags_of(new, pod));
    if component == ETCD {
        overlook_patch(&base, &mut live, new);
    }
    let mut merged = Merged::of([&base, &live, new], overwrite, |change| kind(component, &live, change));
    if let Some(spec) = merged.document.get_mut("spec") {
        repair(spec, &live["spec"], &new["spec"]);
    }
    merged
}

/// An etcd that the target's overtakes is no edit if it is ahead of kubeadm's, or is to leave its minor. It may
/// have been moved for that very step, or kept by a kubeadm whose own etcd is older, as that of 1.30 is.
fn overlook_patch(base: &Value, live: &mut Value, new: &Value) {
    let place = "/spec/containers/0/image";
    let [base, new] = [base, new].map(|pod| pod.pointer(place).and_then(Value::as_str).unwrap_or_default());
    if let Some(Value::String(image)) = live.pointer_mut(place)
        && let [Some(written), Some(own), Some(next)] = [base, image, new].map(Version::of_image)
        && own <= next
        && (own > written || next.minors_above(own) > 0)
    {
        *image = with_tag(image, tag(base));
    }
}

/// Gives each experimental flag the name that it has once it is stable: etcd refuses both together.
fn with_flags_of(new: &Value, pod: &Value) -> Value {
    let mut pod = pod.clone();
    edit_strings(&mut pod, &|word| {
        let Some(rest) = word.strip_prefix("--experimental-") else { return };
        if flag(new, &format!("--{}", rest.split('=').next().unwrap_or(rest))).is_some() {
            *word = format!("--{rest}");
        }
    });
    pod
}

pub fn kind(component: &str, live: &Value, change: &Change) -> Kind {
    let (path, flag) = (&change.path, change.flag().unwrap_or_default());
    let is_volume = path.contains(".volumes[") || path.contains(".volumeMounts[");
    let is_newer = |[_, live, new]: [&str; 3]| Version::of_image(live) > Version::of_image(new);
    let is_later_patch = |images @ [base, live, _]: [&str; 3]| {
        let is_of_same_minor = Version::of_image(base)
            .zip(Version::of_image(live))
            .is_some_and(|(base, live)| live.minors_above(base) == 0);
        is_newer(images) && is_of_same_minor && with_tag(live, tag(base)) == base
    };
    let is_held_back = |images: [&str; 3]| {
        let [base, live, new] = images.map(Version::of_image);
        live.is_some() && live != base && live < new
    };
    match component {
        ETCD if matches!(flag, "--initial-cluster" | "--initial-cluster-state") => Kind::Outdated,
        // It follows from the timeout of the command that wrote the manifest.
        _ if path.ends_with("startupProbe.failureThreshold") => {
            if change.live.as_u64() > change.new.as_u64() {
                Kind::Trace
            } else {
                Kind::Outdated
            }
        }
        _ if CA_VOLUMES.iter().any(|name| path.ends_with(name)) => Kind::Trace,
        _ if path.starts_with("status") || path.ends_with("creationTimestamp") => Kind::Outdated,
        ETCD if DATA_FLAGS.contains(&flag) || (is_volume && holds_data(live, change)) => {
            Kind::Vital("etcd's data is there")
        }
        ETCD if change.images().is_some_and(is_later_patch) => Kind::Trace,
        ETCD if change.images().is_some_and(is_newer) => Kind::Vital("etcd cannot go back to an older version"),
        API_SERVER if serves_encryption(live, change) => Kind::Vital("Secrets could not be read without it"),
        _ if change.is_pinned() || change.images().is_some_and(is_held_back) => Kind::Pinned,
        // kubeadm copies these from the environment, and derives a probe's host from a flag.
        _ if path.to_lowercase().ends_with("_proxy]") || path.ends_with("httpGet.host") => Kind::Harmless,
        _ => Kind::Ordinary,
    }
}

/// Whether a path is about where kubeadm's etcd keeps its data.
pub fn is_of_etcd_data(path: &str) -> bool {
    DATA_FLAGS.into_iter().chain(["etcd-data"]).any(|name| path.contains(&format!("[{name}]")))
}

/// The name of the volume that a change is about, and where the live pod mounts it.
fn mounts_of<'a>(live: &'a Value, change: &'a Change) -> (&'a str, impl Iterator<Item = &'a str>) {
    let rest = change.path.split_once(".volumes[").or(change.path.split_once(".volumeMounts[")).unwrap_or_default().1;
    let name = rest.split([']', ' ']).next().unwrap_or_default();
    let mounts = list(&live["spec"]["containers"][0]["volumeMounts"]).iter().filter(move |mount| mount["name"] == name);
    (name, mounts.filter_map(|mount| mount["mountPath"].as_str()))
}

fn holds_data(live: &Value, change: &Change) -> bool {
    let (name, mut mounts) = mounts_of(live, change);
    let directories = || DATA_FLAGS.iter().filter_map(|name| flag(live, name));
    name == "etcd-data" || mounts.any(|mount| directories().any(|directory| Path::new(directory).starts_with(mount)))
}

/// The flags, the file's volume, and whatever looks like a KMS plugin or its socket.
fn serves_encryption(live: &Value, change: &Change) -> bool {
    let Some(file) = flag(live, ENCRYPTION) else { return false };
    let is_needed = |mount: &str| {
        Path::new(file).starts_with(mount) || ["kms", "/run/", ".sock"].iter().any(|part| mount.contains(part))
    };
    change.flag().is_some_and(|flag| flag.starts_with(ENCRYPTION))
        || mounts_of(live, change).1.any(is_needed)
        || change.path.to_lowercase().contains("kms")
}

/// Each side's pod is valid, but one may refer to what the other has taken away.
pub fn repair(spec: &mut Value, live: &Value, new: &Value) {
    let named = |items: &Value, name: &Value| list(items).iter().find(|item| item["name"] == *name).cloned();
    let mut volumes = list(&spec["volumes"]).to_vec();
    for container in spec.get_mut("containers").and_then(Value::as_array_mut).into_iter().flatten() {
        let mut mounts: Vec<Value> = Vec::new();
        for mount in list(&container["volumeMounts"]) {
            if mounts.iter().all(|earlier| earlier["mountPath"] != mount["mountPath"]) {
                mounts.push(mount.clone());
            }
            if volumes.iter().all(|volume| volume["name"] != mount["name"]) {
                volumes.extend([live, new].into_iter().find_map(|side| named(&side["volumes"], &mount["name"])));
            }
        }
        container.get_mut("volumeMounts").into_iter().for_each(|own| *own = json!(mounts));
        let (own, written) =
            (container["ports"].clone(), named(&new["containers"], &container["name"]).unwrap_or_default());
        for probe in ["livenessProbe", "readinessProbe", "startupProbe"] {
            if let Some(port) = container.pointer_mut(&format!("/{probe}/httpGet/port"))
                && named(&own, port).is_none()
                && let Some(declared) = named(&written["ports"], port)
            {
                *port = declared["containerPort"].clone();
            }
        }
    }
    if let Some(spec) = spec.as_object_mut().filter(|_| !volumes.is_empty()) {
        spec.insert("volumes".to_owned(), json!(volumes));
    }
}

/// The words of the first container's command line.
pub fn words(pod: &Value) -> impl Iterator<Item = &str> {
    let container = &pod["spec"]["containers"][0];
    list(&container["command"]).iter().chain(list(&container["args"])).filter_map(Value::as_str)
}

/// The value that a flag has last.
pub fn flag<'a>(pod: &'a Value, name: &str) -> Option<&'a str> {
    let words: Vec<&str> = words(pod).collect();
    words.iter().enumerate().rev().find_map(|(index, word)| match word.strip_prefix(name)? {
        "" => words.get(index + 1).copied(),
        rest => rest.strip_prefix('='),
    })
}

/// Those words without any use of a flag that takes a value.
pub fn without_flag<'a>(words: impl IntoIterator<Item = &'a str>, name: &str) -> Vec<String> {
    let (mut words, mut others) = (words.into_iter().peekable(), Vec::new());
    while let Some(word) = words.next() {
        match word.strip_prefix(name) {
            Some("") => drop(words.next_if(|value| !value.starts_with("--"))),
            Some(value) if value.starts_with('=') => {}
            _ => others.push(word.to_owned()),
        }
    }
    others
}

pub fn image(pod: &Value) -> &str {
    pod["spec"]["containers"][0]["image"].as_str().unwrap_or_default()
}

/// Where etcd's data and its write-ahead log are on the machine.
pub fn data_directories(etcd: &Value) -> Vec<String> {
    let directories = DATA_FLAGS.iter().filter_map(|name| flag(etcd, name));
    let on_host = directories.filter_map(|path| on_host(&etcd["spec"], &etcd["spec"]["containers"][0], path));
    on_host.map(|path| path.display().to_string()).collect()
}

/// Where the API server's encryption configuration is on the machine.
pub fn encryption_file(api_server: &Value) -> Option<PathBuf> {
    on_host(&api_server["spec"], &api_server["spec"]["containers"][0], flag(api_server, ENCRYPTION)?)
}

/// Where a path in a container is on the machine.
pub fn on_host(spec: &Value, container: &Value, path: &str) -> Option<PathBuf> {
    let mounts = list(&container["volumeMounts"]).iter();
    let below =
        mounts.filter_map(|mount| Some((Path::new(path).strip_prefix(mount["mountPath"].as_str()?).ok()?, mount)));
    let (rest, mount) = below.min_by_key(|(rest, _)| rest.components().count())?;
    let volume = list(&spec["volumes"]).iter().find(|volume| volume["name"] == mount["name"])?;
    let source = Path::new(volume["hostPath"]["path"].as_str()?).join(mount["subPath"].as_str().unwrap_or_default());
    Some(source.join(rest).components().collect())
}
