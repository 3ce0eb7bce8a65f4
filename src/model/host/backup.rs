//! What there is of a run's backup, and what a control plane restores etcd with.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};

use super::drift::pod;
use super::facts::Manifests;
use super::image_pod::{ImagePod, SCRATCH};
use crate::model::k8s::cluster::{API_SERVER, ETCD};
use crate::model::k8s::image::{in_open_registry, with_tag};
use crate::model::upgrade::version::Version;

/// An older etcd's tools cannot raise the revision. Those of `RESTORES_OLDER` restore its snapshots too.
const RAISES_REVISION: Version = Version::new(3, 5, 10);
const RESTORES_OLDER: &str = "3.5.16-0";
/// More than any etcd makes. So a restore's revision is above all that anyone has seen, even after an earlier restore.
const WRITES_A_SECOND: u64 = 100_000;

/// In `backupDir`, or on a machine.
#[derive(Clone, Debug, Default)]
pub struct BackupFiles {
    /// Its size in megabytes, or how it is damaged.
    pub snapshot: Option<Result<u64, String>>,
    /// The nodes whose files it has.
    pub nodes: BTreeSet<String>,
    /// The one in the snapshot's kubeadm-config. It is looked for only where no file beside the snapshot tells.
    pub version: Option<Version>,
    /// Of the CA in pki.tar.
    pub ca_fingerprints: Vec<String>,
    /// The node that pki.tar is from.
    pub pki_owner: Option<String>,
    /// Each archive that cannot be read to its end, and why.
    pub damaged: Vec<(String, String)>,
}

/// For one member.
#[derive(Clone, Debug)]
pub struct EtcdRestore {
    pub pod: ImagePod,
    /// Of `snapshot restore`.
    pub arguments: Vec<String>,
    /// On the machine: the data's directory, and then any that the write-ahead log has to itself.
    pub directories: Vec<String>,
    /// The API server's encryption configuration, on the machine.
    pub encryption: Option<PathBuf>,
}

impl EtcdRestore {
    /// `members` are etcd's manifests on all control planes, this one among them. All must be given the same `age` of the snapshot.
    pub fn of(manifests: &Manifests, members: &[Value], age: Duration) -> Self {
        let own = manifests.get(ETCD).unwrap_or(&Value::Null);
        let revisions = WRITES_A_SECOND * (age + Duration::from_hours(1)).as_secs();
        let directories = pod::data_directories(own);
        let container = json!({ "image": tool_image(own) });
        let mut pod = ImagePod::default();
        pod.add(ETCD, &json!({ "spec": { "containers": [container] } }), |_| false);
        let mut arguments = restore_arguments(own, members);
        arguments.extend([
            // With another token than before, no member that was left out can take part.
            format!("--initial-cluster-token=restored-{revisions}"),
            // Each watch finds its revision compacted, and lists again.
            format!("--bump-revision={revisions}"),
            "--mark-compacted".to_owned(),
        ]);
        Self { pod, arguments, directories, encryption: manifests.get(API_SERVER).and_then(pod::encryption_file) }
    }
}

/// The image whose tools restore the data of the etcd in that manifest.
pub fn tool_image(etcd: &Value) -> String {
    match pod::image(etcd) {
        own if Version::of_image(own).is_some_and(|version| version < RAISES_REVISION) => {
            with_tag(&in_open_registry(own), RESTORES_OLDER)
        }
        own => own.to_owned(),
    }
}

/// From `etcd.db` to `etcd`, both in the script's directory.
pub fn restore_arguments(own: &Value, members: &[Value]) -> Vec<String> {
    vec![
        format!("{SCRATCH}/etcd.db"),
        format!("--data-dir={SCRATCH}/etcd"),
        format!("--name={}", name(own)),
        format!("--initial-advertise-peer-urls={}", peer_urls(own)),
        format!("--initial-cluster={}", initial_cluster(members)),
    ]
}

pub fn initial_cluster(members: &[Value]) -> String {
    let entries = members.iter().flat_map(|etcd| peer_urls(etcd).split(',').map(|url| format!("{}={url}", name(etcd))));
    entries.collect::<Vec<_>>().join(",")
}

fn name(etcd: &Value) -> &str {
    pod::flag(etcd, "--name").unwrap_or("default")
}

fn peer_urls(etcd: &Value) -> &str {
    pod::flag(etcd, "--initial-advertise-peer-urls").unwrap_or("http://localhost:2380")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn etcd(name: &str, image: &str, urls: &str) -> Value {
        let command = ["etcd", "--name", name, &format!("--initial-advertise-peer-urls={urls}")];
        json!({ "spec": { "containers": [{ "image": image, "command": command }] } })
    }

    #[test]
    fn every_peer_url_of_every_member_is_in_the_new_cluster() {
        let members = [etcd("a", "", "https://a:2380,https://a2:2380"), etcd("b", "", "https://b:2380")];
        assert_eq!(initial_cluster(&members), "a=https://a:2380,a=https://a2:2380,b=https://b:2380");
    }

    #[test]
    fn an_etcd_that_cannot_raise_the_revision_borrows_the_tools_of_one_that_can() {
        assert_eq!(tool_image(&etcd("a", "k8s.gcr.io/etcd:3.5.3-0", "")), "registry.k8s.io/etcd:3.5.16-0");
        assert_eq!(tool_image(&etcd("a", "mirror/etcd:3.5.10-0", "")), "mirror/etcd:3.5.10-0");
    }
}
