//! Reasons not to start, and things to know before starting.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize, Serializer};

use super::words;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weight {
    /// A blocker that nothing overrides.
    Fixed,
    /// A blocker that `allow` overrides.
    Overridable,
    /// A blocker that only an `allow` with its object overrides.
    OverridableByName,
    Warning,
}

macro_rules! ids {
    ($($variant:ident $name:literal $weight:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Id { $($variant),* }

        impl Id {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            pub fn weight(self) -> Weight {
                match self { $(Self::$variant => Weight::$weight),* }
            }
        }
    };
}

ids! {
    VersionDowngrade "version-downgrade" Fixed,
    VersionSkip "version-skip" Fixed,
    VersionSkew "version-skew" Fixed,
    UnknownNode "unknown-node" Fixed,
    WrongRole "wrong-role" Fixed,
    HostUnreachable "host-unreachable" Fixed,
    HostMismatch "host-mismatch" Fixed,
    Permission "permission" Fixed,
    LastControlPlane "last-control-plane" Fixed,
    NoStableEndpoint "no-stable-endpoint" Fixed,
    EtcdQuorum "etcd-quorum" Fixed,
    ColocatedEtcd "colocated-etcd" Fixed,
    PackageUnavailable "package-unavailable" Fixed,
    CannotSoak "cannot-soak" Fixed,
    CannotRehearse "cannot-rehearse" Fixed,
    CannotRollBack "cannot-roll-back" Fixed,
    CannotRestore "cannot-restore" Fixed,
    CannotConfigure "cannot-configure" Fixed,
    CannotRenew "cannot-renew" Fixed,
    PdbBlocksDrain "pdb-blocks-drain" Overridable,
    UnmanagedPod "unmanaged-pod" Overridable,
    PinnedReplicas "pinned-replicas" Overridable,
    NoRoom "no-room" Overridable,
    LocalVolume "local-volume" Overridable,
    RemovedApi "removed-api" Overridable,
    RemovedFlag "removed-flag" Overridable,
    ManifestDrift "manifest-drift" Overridable,
    EtcdVersion "etcd-version" Overridable,
    NodeNotReady "node-not-ready" Overridable,
    CertificateExpired "certificate-expired" Overridable,
    LowDisk "low-disk" Overridable,
    NodePrerequisite "node-prerequisite" Overridable,
    PinnedImage "pinned-image" Overridable,
    UpgradeRefused "upgrade-refused" Overridable,
    SettingLost "setting-lost" Overridable,
    DoesNotStart "does-not-start" Overridable,
    UnreadableObject "unreadable-object" Overridable,
    ApiUnreachable "api-unreachable" Overridable,
    EndOfLife "end-of-life" Overridable,
    NodeCordoned "node-cordoned" Overridable,
    NodePressure "node-pressure" Overridable,
    ComponentNotReady "component-not-ready" Overridable,
    CertificateExpiring "certificate-expiring" Overridable,
    KeyExpiring "key-expiring" Overridable,
    RebootDue "reboot-due" Overridable,
    NodeDeletion "node-deletion" OverridableByName,
    VersionUnknown "version-unknown" Warning,
    ServingCertificate "serving-certificate" Warning,
    PackageChange "package-change" Warning,
    SingleReplica "single-replica" Warning,
    NodeOmitted "node-omitted" Warning,
    TwoVoters "two-voters" Warning,
    Webhook "webhook" Warning,
    Emptydir "emptydir" Warning,
    NotRehearsed "not-rehearsed" Warning,
}

impl Id {
    /// The blockers that `allow` overrides.
    pub fn overridable() -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied().filter(|id| matches!(id.weight(), Weight::Overridable | Weight::OverridableByName))
    }
}

impl Serialize for Id {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Blocker,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub id: Id,
    pub severity: Severity,
    /// A node's name, `namespace/name`, or `cluster`.
    pub object: String,
    pub message: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<String>,
    pub hint: String,
    /// Whether it is a warning only because the operator allows it.
    pub allowed: bool,
}

/// The object of a finding about the cluster as a whole.
pub const CLUSTER: &str = "cluster";

impl Finding {
    pub fn new(id: Id, object: &str, message: impl Into<String>, hint: impl Into<String>) -> Self {
        let severity = if id.weight() == Weight::Warning { Severity::Warning } else { Severity::Blocker };
        let hint = hint.into();
        Self {
            id,
            severity,
            object: object.to_owned(),
            message: message.into(),
            details: Vec::new(),
            hint,
            allowed: false,
        }
    }

    pub fn with_details(self, details: Vec<String>) -> Self {
        Self { details, ..self }
    }

    /// What cannot be checked, or can be borne, is a warning.
    pub fn uncertain_if(self, uncertain: bool) -> Self {
        Self { severity: if uncertain { Severity::Warning } else { self.severity }, ..self }
    }

    pub fn uncertain(self) -> Self {
        self.uncertain_if(true)
    }

    pub fn blocks(&self) -> bool {
        self.severity == Severity::Blocker
    }
}

/// A finding that the operator accepts: `id`, or `id:object`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Allowance {
    id: Id,
    object: Option<String>,
}

impl Allowance {
    pub fn is_for(&self, id: Id) -> bool {
        self.id == id
    }

    pub fn overrides(&self, id: Id, object: &str) -> bool {
        self.id == id && self.object.as_deref().is_none_or(|own| own == object)
    }
}

impl fmt::Display for Allowance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.id)?;
        self.object.iter().try_for_each(|object| write!(f, ":{object}"))
    }
}

impl FromStr for Allowance {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, object) = text.split_once(':').map_or((text, None), |(name, object)| (name, Some(object.trim())));
        let overridable = || Id::overridable().map(Id::name);
        match Id::ALL.iter().find(|id| id.name() == name.trim()) {
            Some(id) if id.weight() == Weight::Fixed => {
                Err(format!("nothing overrides `{name}`; remove it, and fix what the finding names"))
            }
            Some(id) if id.weight() == Weight::OverridableByName && object.is_none_or(str::is_empty) => {
                Err(format!("`{id}` loses data, so it is allowed only node by node; write `{id}:NODE` for each"))
            }
            Some(_) if object == Some("") => {
                Err(format!("`{text}` names no object; write `{name}` or `{name}:OBJECT`"))
            }
            Some(&id) => Ok(Self { id, object: object.map(str::to_owned) }),
            None => Err(match words::closest(name, overridable()) {
                Some(near) => format!("there is no finding `{name}`; did you mean `{near}`?"),
                None => {
                    format!("there is no finding `{name}`; use one of {}", overridable().collect::<Vec<_>>().join(", "))
                }
            }),
        }
    }
}

impl TryFrom<String> for Allowance {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_deletion_is_allowed_only_by_name() {
        for text in ["node-deletion", "node-deletion:", " node-deletion : "] {
            assert!(text.parse::<Allowance>().unwrap_err().contains("write `node-deletion:NODE`"), "{text}");
        }
        assert!("node-deletions".parse::<Allowance>().unwrap_err().contains("did you mean `node-deletion`"));
    }

    #[test]
    fn the_manual_has_a_row_for_each_id() {
        let manual = ["docs/findings.md", "docs/check.md"].map(|page| std::fs::read_to_string(page).unwrap()).concat();
        for id in Id::ALL {
            assert!(manual.contains(&format!("\n| `{id}` |")), "{id}");
        }
    }
}
