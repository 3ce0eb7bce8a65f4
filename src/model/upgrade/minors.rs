//! All that differs from one minor of Kubernetes to the next. A new minor is one more row.

use jiff::civil::{Date, date};

use super::version::Version;

/// What holds from some minor on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trait {
    /// kubeadm can print its addons' manifests.
    PrintsAddons,
    /// Control planes have no `node-role.kubernetes.io/master` taint.
    NoMasterTaint,
    /// The kubelet speaks only CRI v1, which containerd has from 1.6.
    OnlyCriV1,
    /// admin.conf is bound by RBAC, and super-admin.conf is not.
    SuperAdmin,
    ReadsV1Beta4,
    /// `kubeadm upgrade` can leave the control plane and the addons alone.
    UpgradePhases,
    /// A joining control plane's kubelet talks to its own API server, and not to older ones.
    LocalKubelet,
    /// The API server, the controller manager and the scheduler can emulate the minor before theirs.
    Emulates,
    /// The kubelet starts on cgroup v1 only with `failCgroupV1: false`.
    RefusesCgroupV1,
    /// kubeadm gives etcd flags that 3.5 lacks, whatever its image.
    NeedsEtcd36,
    /// kubeadm no longer moves the runtime's socket into instance-config.yaml.
    NeedsInstanceConfig,
    NoV1Beta3,
}

/// `group/version`, and the kinds that it no longer serves.
type Api = (&'static str, &'static [&'static str]);

struct Minor {
    minor: u64,
    /// The etcd of its first release.
    etcd: Version,
    /// How many minors older a kubelet may be, by the skew policy and by kubeadm's own.
    kubelet_lag: i128,
    /// As kubernetes.io/releases has it. Its last patch may have come some days later.
    end_of_life: Date,
    gains: &'static [Trait],
    removed_apis: &'static [Api],
    /// By component, with `*` for all of them: flags, or single values of one. The kubelet is not here: the target's own is asked.
    dropped_flags: &'static [(&'static str, &'static [&'static str])],
    /// The kubelet's flags that an earlier kubeadm wrote, and that this kubelet refuses.
    kubeadm_flags: &'static [&'static str],
}

const fn row(minor: u64, (etcd_minor, etcd_patch): (u64, u64), kubelet_lag: i128, end_of_life: Date) -> Minor {
    let etcd = Version::new(3, etcd_minor, etcd_patch);
    Minor {
        minor,
        etcd,
        kubelet_lag,
        end_of_life,
        gains: &[],
        removed_apis: &[],
        dropped_flags: &[],
        kubeadm_flags: &[],
    }
}

const FLOW_CONTROL: &[&str] = &["FlowSchema", "PriorityLevelConfiguration"];

#[rustfmt::skip]
const MINORS: &[Minor] = &[
    Minor { kubeadm_flags: &["network-plugin"], ..row(24, (5, 3), 1, date(2023, 7, 28)) },
    Minor {
        gains: &[Trait::PrintsAddons, Trait::NoMasterTaint],
        removed_apis: &[
            ("autoscaling/v2beta1", &["HorizontalPodAutoscaler"]), ("batch/v1beta1", &["CronJob"]),
            ("discovery.k8s.io/v1beta1", &["EndpointSlice"]), ("node.k8s.io/v1beta1", &["RuntimeClass"]),
            ("policy/v1beta1", &["PodDisruptionBudget", POD_SECURITY_POLICY]),
        ],
        dropped_flags: &[
            ("kube-apiserver", &["--enable-admission-plugins=PodSecurityPolicy", "--service-account-api-audiences"]),
            ("kube-controller-manager", &["--deleting-pods-qps", "--experimental-cluster-signing-duration", "--register-retry-count"]),
        ],
        ..row(25, (5, 4), 1, date(2023, 10, 28))
    },
    Minor {
        gains: &[Trait::OnlyCriV1],
        removed_apis: &[("autoscaling/v2beta2", &["HorizontalPodAutoscaler"]), ("flowcontrol.apiserver.k8s.io/v1beta1", FLOW_CONTROL)],
        dropped_flags: &[
            ("*", &[
                "--add-dir-header", "--alsologtostderr", "--log-backtrace-at", "--log-dir", "--log-file", "--log-file-max-size",
                "--logtostderr", "--one-output", "--skip-headers", "--skip-log-headers", "--stderrthreshold",
            ]),
            ("kube-apiserver", &["--identity-lease-duration-seconds", "--identity-lease-renew-interval-seconds"]),
            ("kube-proxy", &["--udp-timeout"]),
        ],
        ..row(26, (5, 6), 1, date(2024, 2, 28))
    },
    Minor {
        removed_apis: &[("storage.k8s.io/v1beta1", &["CSIStorageCapacity"])],
        dropped_flags: &[
            ("kube-apiserver", &["--master-service-namespace"]),
            ("kube-controller-manager", &["--enable-taint-manager", "--pod-eviction-timeout"]),
        ],
        kubeadm_flags: &["container-runtime"],
        ..row(27, (5, 7), 1, date(2024, 7, 16))
    },
    Minor { dropped_flags: &[("kube-scheduler", &["--lock-object-name", "--lock-object-namespace"])], ..row(28, (5, 9), 1, date(2024, 10, 22)) },
    Minor { gains: &[Trait::SuperAdmin], removed_apis: &[("flowcontrol.apiserver.k8s.io/v1beta2", FLOW_CONTROL)], ..row(29, (5, 10), 3, date(2025, 2, 28)) },
    row(30, (5, 12), 3, date(2025, 7, 15)),
    Minor {
        gains: &[Trait::ReadsV1Beta4],
        dropped_flags: &[
            ("kube-apiserver", &["--cloud-provider-gce-l7lb-src-cidrs"]),
            ("kube-controller-manager", &["--volume-host-allow-local-loopback", "--volume-host-cidr-denylist"]),
            ("kube-proxy", &["--proxy-port-range"]),
        ],
        ..row(31, (5, 15), 3, date(2025, 11, 11))
    },
    Minor { gains: &[Trait::UpgradePhases], removed_apis: &[("flowcontrol.apiserver.k8s.io/v1beta3", FLOW_CONTROL)], ..row(32, (5, 16), 3, date(2026, 2, 28)) },
    Minor {
        gains: &[Trait::LocalKubelet, Trait::Emulates],
        dropped_flags: &[("kube-apiserver", &["--cloud-config", "--cloud-provider"])],
        ..row(33, (5, 21), 3, date(2026, 6, 28))
    },
    Minor {
        removed_apis: &[("admissionregistration.k8s.io/v1beta1", &["ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"])],
        ..row(34, (6, 4), 3, date(2026, 10, 27))
    },
    Minor { gains: &[Trait::RefusesCgroupV1], kubeadm_flags: &["pod-infra-container-image"], ..row(35, (6, 6), 3, date(2027, 2, 28)) },
    Minor { gains: &[Trait::NeedsEtcd36, Trait::NeedsInstanceConfig], ..row(36, (6, 8), 3, date(2027, 6, 28)) },
    Minor {
        gains: &[Trait::NoV1Beta3],
        removed_apis: &[("networking.k8s.io/v1beta1", &["IPAddress", "ServiceCIDR"]), ("storage.k8s.io/v1beta1", &["VolumeAttributesClass"])],
        dropped_flags: &[("kube-controller-manager", &["--concurrent-service-syncs"])],
        ..row(37, (7, 0), 3, date(2027, 10, 28))
    },
];

/// The first minor that a cluster can be taken to, from the one before it.
pub const OLDEST: Version = MINORS[1].version();
pub const NEWEST: Version = MINORS[MINORS.len() - 1].version();
/// The first minor that has a trait.
pub fn first_with(wanted: Trait) -> Version {
    MINORS.iter().find(|row| row.gains.contains(&wanted)).map_or(NEWEST, Minor::version)
}
/// The one removed kind that has no later version. Controllers watch it until it goes, so only its objects show a use.
pub const POD_SECURITY_POLICY: &str = "PodSecurityPolicy";
/// Announced, for a minor that has no row yet.
pub const NO_CONTAINERD_1: Version = Version::new(1, 38, 0);

impl Minor {
    const fn version(&self) -> Version {
        Version::new(1, self.minor, 0)
    }
}

/// A kind that a minor has stopped serving in one version of its group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RemovedApi {
    pub api_version: &'static str,
    pub kind: &'static str,
    pub removed_in: Version,
}

/// For a release of Kubernetes. One that is newer than the table is taken to be like its last row.
impl Version {
    fn rows(self) -> impl DoubleEndedIterator<Item = &'static Minor> {
        MINORS.iter().filter(move |row| row.version() <= self)
    }

    fn row(self) -> &'static Minor {
        self.rows().next_back().unwrap_or(&MINORS[0])
    }

    pub fn has(self, wanted: Trait) -> bool {
        self.rows().any(|row| row.gains.contains(&wanted))
    }

    pub fn gains(self, from: Self, wanted: Trait) -> bool {
        self.has(wanted) && !from.has(wanted)
    }

    pub fn first_etcd(self) -> Version {
        self.row().etcd
    }

    pub fn kubelet_lag(self) -> i128 {
        self.row().kubelet_lag
    }

    /// None for a minor that has no row.
    pub fn end_of_life(self) -> Option<Date> {
        Some(self.row()).filter(|row| self.minors_above(row.version()) == 0).map(|row| row.end_of_life)
    }

    pub fn removed_apis(self) -> impl Iterator<Item = RemovedApi> {
        self.rows().flat_map(|row| {
            row.removed_apis.iter().flat_map(|(api_version, kinds)| {
                kinds.iter().map(|kind| RemovedApi { api_version, kind, removed_in: row.version() })
            })
        })
    }

    pub fn refuses_flag(self, component: &str, flag: &str) -> bool {
        let mut dropped = self.rows().flat_map(|row| row.dropped_flags);
        dropped.any(|(own, flags)| ["*", component].contains(own) && flags.contains(&flag))
    }

    /// Those that must go from a kubelet's kubeadm-flags.env, without their dashes.
    pub fn dropped_kubeadm_flags(self) -> impl Iterator<Item = &'static str> {
        self.rows().flat_map(|row| row.kubeadm_flags).copied()
    }
}

/// Whether some kubeadm writes this flag for a kubelet by itself.
pub fn is_kubeadms_flag(name: &str) -> bool {
    name == "container-runtime-endpoint" || NEWEST.dropped_kubeadm_flags().any(|own| own == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn there_is_a_row_for_each_minor_and_etcd_skips_none() {
        for pair in MINORS.windows(2) {
            assert_eq!(pair[1].minor, pair[0].minor + 1);
            assert!(pair[1].etcd >= pair[0].etcd && pair[1].etcd.minors_above(pair[0].etcd) <= 1);
            assert!(pair[1].end_of_life > pair[0].end_of_life);
        }
    }

    #[test]
    fn what_a_minor_has_dropped_stays_dropped() {
        let (old, later) = (Version::new(1, 25, 16), Version::new(1, 40, 0));
        assert!(
            !old.refuses_flag("kube-scheduler", "--log-file") && later.refuses_flag("kube-scheduler", "--log-file")
        );
        assert!(!later.refuses_flag("kube-controller-manager", "--cloud-provider"));
        assert_eq!(old.dropped_kubeadm_flags().collect::<Vec<_>>(), ["network-plugin"]);
        assert_eq!(later.dropped_kubeadm_flags().count(), 3);
    }
}
