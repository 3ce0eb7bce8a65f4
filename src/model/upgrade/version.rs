//! Versions of Kubernetes and etcd.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Version {
    pub major: u64,
    pub minor: u64,
    pub patch: u64,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum VersionError {
    #[error("`{0}` has no patch number; write all three, as in {0}.1")]
    NoPatch(String),
    #[error("`{0}` is a pre-release or a vendor's build; name a release, such as 1.33.4")]
    NotARelease(String),
    #[error("`{0}` is not a version; write it like 1.33.4, or 1.33 for its newest patch")]
    Malformed(String),
}

impl Version {
    pub const fn new(major: u64, minor: u64, patch: u64) -> Self {
        Self { major, minor, patch }
    }

    /// A version as a running component reports it, whatever its builder appended.
    pub fn reported(text: &str) -> Option<Self> {
        text.split(['-', '+', '_']).next()?.parse().ok()
    }

    /// The version in an image's tag.
    pub fn of_image(image: &str) -> Option<Self> {
        let (_, tag) = image.split('@').next()?.rsplit_once(':')?;
        Self::reported(tag)
    }

    /// `1.33`.
    pub fn series(self) -> String {
        format!("{}.{}", self.major, self.minor)
    }

    /// `1.34.0`, for any 1.33.
    pub fn next_minor(self) -> Self {
        Self::new(self.major, self.minor.saturating_add(1), 0)
    }

    /// How many minors this is above `other`; negative if below. Another major is very far.
    pub fn minors_above(self, other: Self) -> i128 {
        let rank = |v: Self| i128::from(v.major) * 1000 + i128::from(v.minor);
        rank(self) - rank(other)
    }
}

impl FromStr for Version {
    type Err = VersionError;

    /// Accepts a leading `v`, and a package revision such as `-1.1` or `-00`.
    fn from_str(text: &str) -> Result<Self, VersionError> {
        let numeric = |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_digit() || c == '.');
        let bare = text.trim().trim_start_matches(['v', 'V']);
        let core = match bare.split_once('-') {
            Some((core, revision)) if numeric(revision) => core,
            _ => bare,
        };
        match semver::Version::parse(core) {
            Ok(v) if v.pre.is_empty() && v.build.is_empty() => Ok(Self::new(v.major, v.minor, v.patch)),
            Ok(_) => Err(VersionError::NotARelease(text.to_owned())),
            Err(_) if semver::Version::parse(&format!("{core}.0")).is_ok() && numeric(core) => {
                Err(VersionError::NoPatch(core.to_owned()))
            }
            Err(_) => Err(VersionError::Malformed(text.to_owned())),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}

impl TryFrom<String> for Version {
    type Error = VersionError;

    fn try_from(text: String) -> Result<Self, VersionError> {
        text.parse()
    }
}

impl From<Version> for String {
    fn from(version: Version) -> Self {
        version.to_string()
    }
}

/// A version as people name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wanted {
    Patch(Version),
    /// The newest patch of the minor that starts with this one.
    Minor(Version),
}

impl Wanted {
    /// The least that it can mean.
    pub fn least(self) -> Version {
        let (Self::Patch(version) | Self::Minor(version)) = self;
        version
    }

    /// The same, for a cluster that runs `from`.
    pub fn least_from(self, from: Version) -> Version {
        if self.admits(from) { from } else { self.least() }
    }

    pub fn admits(self, version: Version) -> bool {
        match self {
            Self::Patch(own) => own == version,
            Self::Minor(own) => own.minors_above(version) == 0,
        }
    }
}

impl FromStr for Wanted {
    type Err = VersionError;

    fn from_str(text: &str) -> Result<Self, VersionError> {
        match text.parse() {
            Err(VersionError::NoPatch(minor)) if !text.contains('-') => format!("{minor}.0").parse().map(Self::Minor),
            version => version.map(Self::Patch),
        }
    }
}

impl fmt::Display for Wanted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Patch(version) => version.fmt(f),
            Self::Minor(version) => f.write_str(&version.series()),
        }
    }
}

/// By component.
pub type Versions = BTreeMap<String, BTreeSet<Version>>;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prefixes_and_package_revisions_mean_the_same_release() {
        for text in ["1.33.4", "v1.33.4", "1.33.4-1.1", "1.33.4-00", "1.33.4-150500.1.1"] {
            assert_eq!(text.parse(), Ok(Version::new(1, 33, 4)), "{text}");
        }
    }

    #[test]
    fn anything_but_a_full_release_is_refused() {
        assert_eq!("1.30".parse::<Version>(), Err(VersionError::NoPatch("1.30".into())));
        assert!(matches!("1.34.0-rc.1".parse::<Version>(), Err(VersionError::NotARelease(_))));
        assert!(matches!("latest".parse::<Version>(), Err(VersionError::Malformed(_))));
    }

    #[test]
    fn minors_compare_as_numbers() {
        assert!(Version::new(1, 10, 0) > Version::new(1, 9, 11));
        assert_eq!(Version::new(1, 10, 0).minors_above(Version::new(1, 9, 11)), 1);
    }

    #[test]
    fn an_image_tag_is_found_past_a_port_and_before_a_digest() {
        let version = Version::of_image("mirror:5000/etcd:3.5.16-0@sha256:ab");
        assert_eq!(version, Some(Version::new(3, 5, 16)));
        assert_eq!(Version::of_image("mirror:5000/etcd@sha256:ab"), None);
    }
}
