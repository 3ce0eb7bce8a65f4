//! What etcd's own minors ask of an upgrade.

use super::version::Version;

/// The patches of a minor from which its members may go on to the next. Earlier ones can bring removed
/// members back, or turn voters into learners, and changing the membership provokes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SafePatches {
    pub first: Version,
    /// The newest that is known to have an image.
    last: u64,
}

const SAFE_PATCHES: [SafePatches; 2] =
    [SafePatches { first: Version::new(3, 5, 26), last: 32 }, SafePatches { first: Version::new(3, 6, 11), last: 13 }];

/// The first release without them, and the starts of the flags' names.
const DROPPED_FLAGS: [(Version, &[&str]); 2] = [
    (Version::new(3, 6, 0), &["--enable-v2", "--experimental-enable-v2v3", "--proxy"]),
    (Version::new(3, 7, 0), &["--experimental-"]),
];

impl SafePatches {
    /// Those that a member which runs `version` has yet to reach.
    pub fn ahead_of(version: Version) -> Option<Self> {
        SAFE_PATCHES.into_iter().find(|safe| safe.first.minors_above(version) == 0 && version < safe.first)
    }

    /// Those that it has yet to reach before it may move to `next`.
    pub fn between(version: Version, next: Version) -> Option<Self> {
        Self::ahead_of(version).filter(|_| next.minors_above(version) == 1)
    }

    /// Newest first, in both of the spellings that registries have.
    pub fn tags(self) -> impl Iterator<Item = String> {
        let versions = (self.first.patch..=self.last).rev().map(move |patch| Version { patch, ..self.first });
        versions.flat_map(|version| [format!("{version}-0"), format!("v{version}")])
    }
}

pub fn refuses_flag(etcd: Version, flag: &str) -> bool {
    DROPPED_FLAGS.iter().any(|(since, starts)| etcd >= *since && starts.iter().any(|start| flag.starts_with(start)))
}
