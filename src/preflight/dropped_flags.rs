//! Flags that a component no longer takes. The kubelet is not here: the target's own is asked.

use crate::model::upgrade::Version;

/// The first release without them, the component, and the flags. etcd's releases are its own, and `*`
/// stands for the rest of a name. Through 1.34 this is what the binaries refuse; the rest is from release notes.
pub const DROPPED_FLAGS: &[(Version, &str, &[&str])] = &[
    (Version::new(1, 33, 0), "kube-apiserver", &["--cloud-config", "--cloud-provider"]),
    (Version::new(1, 37, 0), "kube-controller-manager", &["--concurrent-service-syncs"]),
    (
        Version::new(3, 6, 0),
        "etcd",
        &[
            "--enable-v2",
            "--experimental-enable-v2v3",
            "--proxy",
            "--proxy-dial-timeout",
            "--proxy-failure-wait",
            "--proxy-read-timeout",
            "--proxy-refresh-interval",
            "--proxy-write-timeout",
        ],
    ),
    (Version::new(3, 7, 0), "etcd", &["--experimental-*"]),
];
